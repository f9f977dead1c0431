"""Builds the network's input tensors for one window."""

from collections.abc import Sequence
from math import log
from statistics import median_high, median_low
from typing import NamedTuple, Protocol

import numpy as np

from pirlink.rhythm import intervals
from pirlink.rhythm.host_analyzer import WindowAnalysis
from pirlink.rhythm.preprocessing import (
    BAND_COUNT,
    ECG_CONFIG,
    EPSILON,
    PPG_CONFIG,
    BeatSummary,
    ChannelConfig,
    FilteredSignal,
    compute_upper_median,
    normalize_rows,
)
from pirlink.samples import WINDOW_S, BoolArray, Float32Array, Float64Array
from pirnode.analysis import compute_piv
from pirnode.assessment import ABSENT, NO_BEATS, OFF
from pirnode.window import NOMINAL_SAMPLES, RATE_HZ

# One channel's beats in the preceding windows, oldest first; None where they are unavailable.
BeatHistory = Sequence[BeatSummary | None]

NODES = ("ecg", "ppg", "ecg_beats", "ppg_beats", "pulse_arrival")
# The network reads the current window and the five before it.
CONTEXT_WINDOW_COUNT = 6
MAX_MODEL_BEATS = 32
# Each beat has four timing features, followed by this many shape features.
SHAPE_FEATURE_COUNT = 7
_BEAT_FEATURE_COUNT = 4 + SHAPE_FEATURE_COUNT
_STATE_COUNT = NO_BEATS + 1


class Vitals(Protocol):
    """The node's vitals for a window, in the units of `pirnode.assessment.Assessment`."""

    @property
    def hr(self) -> int: ...
    @property
    def state_ecg(self) -> int: ...
    @property
    def state_ppg(self) -> int: ...


class ModelInputs(NamedTuple):
    """The network's inputs. The field names and their order are those of the ONNX model."""

    ecg_wave: Float32Array
    ecg_quality: Float32Array
    ecg_beats: Float32Array
    ecg_timing: Float32Array
    ppg_wave: Float32Array
    ppg_quality: Float32Array
    ppg_beats: Float32Array
    ppg_timing: Float32Array
    arrival: Float32Array
    context: Float32Array
    # 1 for each of NODES that has a signal, otherwise 0.
    present: Float32Array


def _create_empty_channel_inputs(config: ChannelConfig) -> list[Float32Array]:
    timing = (
        intervals.RATE_FEATURE_COUNT
        + 3 * intervals.IRREGULARITY_FEATURE_COUNT
        + 2
        + SHAPE_FEATURE_COUNT
    )
    shapes = (
        (2, NOMINAL_SAMPLES // config.decimation),
        BAND_COUNT + 8,
        (_BEAT_FEATURE_COUNT, MAX_MODEL_BEATS),
        timing,
    )
    return [np.zeros(shape, np.float32) for shape in shapes]


def create_empty_inputs() -> ModelInputs:
    """Return all-zero inputs of the shapes that the model requires."""
    other_sizes = (
        intervals.ARRIVAL_FEATURE_COUNT,
        3 + intervals.RATE_FEATURE_COUNT + 2 * _STATE_COUNT,
        len(NODES),
    )
    return ModelInputs(
        *_create_empty_channel_inputs(ECG_CONFIG),
        *_create_empty_channel_inputs(PPG_CONFIG),
        *(np.zeros(size, np.float32) for size in other_sizes),
    )


def build_model_inputs(
    ecg: FilteredSignal | None,
    ppg: FilteredSignal | None,
    ecg_history: BeatHistory,
    ppg_history: BeatHistory,
    vitals: Vitals,
    analysis: WindowAnalysis,
) -> ModelInputs:
    """Compute the network's inputs for one window.

    Args:
        ecg: The filtered ECG, or None if it is unusable.
        ppg: The filtered PPG, or None if it is unusable.
        ecg_history: The ECG's beats in the preceding windows.
        ppg_history: The PPG's beats in the preceding windows.
        vitals: The node's vitals for this window.
        analysis: The host's analysis of this window, for each sensor's confidence in its rate.
    """
    arrival_features = [0.0] * intervals.ARRIVAL_FEATURE_COUNT
    if ecg and ppg and len(ecg.beats.times_s):
        arrival_features = intervals.compute_arrival_features(ecg.beats.times_s, ppg.beats.times_s)
    present = [bool(ecg), bool(ppg), bool(ecg), bool(ppg), bool(ecg and ppg)]
    inputs = [
        *_build_channel_inputs(ECG_CONFIG, ecg, ecg_history),
        *_build_channel_inputs(PPG_CONFIG, ppg, ppg_history),
        arrival_features,
        _compute_context_features(vitals, analysis),
        present,
    ]
    return ModelInputs(*(np.asarray(values, np.float32) for values in inputs))


def _compute_context_features(vitals: Vitals, analysis: WindowAnalysis) -> list[float]:
    """Return both confidences, their fusion by the PIV formula, the rate and the sensor states."""
    confidences = analysis.assessment.confidence_ecg, analysis.assessment.confidence_ppg
    scores = *confidences, compute_piv(*confidences, analysis.rate_difference)
    states = [0.0] * (2 * _STATE_COUNT)
    for offset, state in (0, vitals.state_ecg), (_STATE_COUNT, vitals.state_ppg):
        states[offset + (ABSENT if state == OFF else state)] = 1.0
    rate_features = intervals.compute_rate_features(vitals.hr / 10)
    return [*(score / 100 for score in scores), *rate_features, *states]


def _build_channel_inputs(
    config: ChannelConfig, current: FilteredSignal | None, history: BeatHistory
) -> Sequence[Float64Array | Float32Array]:
    if current is None:
        return _create_empty_channel_inputs(config)
    summaries = [beats for beats in (*history, current.beats) if beats]
    # Normalize by the median amplitude of recent windows, so that the noise in a pause is not
    # amplified.
    scale = max(median_high(beats.amplitude for beats in summaries), 4.0)
    table = _build_beat_table(
        current, history, [beats for beats in summaries if len(beats.times_s)]
    )
    return (
        _build_wave_input(config, current, scale),
        _compute_quality_features(current, scale),
        table,
        _compute_timing_features(current, history, table),
    )


def _build_wave_input(config: ChannelConfig, current: FilteredSignal, scale: float) -> Float64Array:
    """Return two rows: the arcsinh-compressed wave, and 1 at beats and -1 in invalid blocks."""
    samples = current.wave[:: config.decimation]
    rows = np.zeros((2, len(samples)))
    rows[0] = np.arcsinh(samples * (3 / scale))
    if current.invalid_blocks.any():
        is_invalid = current.invalid_blocks.repeat(NOMINAL_SAMPLES // len(current.invalid_blocks))
        rows[1, is_invalid[:: config.decimation]] = -1
    beat_indices = (current.beats.times_s * (RATE_HZ / config.decimation)).astype(np.intp)
    rows[1].put(beat_indices, 1, mode="clip")
    return rows


def _compute_quality_features(current: FilteredSignal, scale: float) -> Float64Array:
    squares = current.wave * current.wave
    power = squares.sum() + EPSILON
    # The lowest peak over any 1.6 s and any 3.2 s distinguishes a pause from a missed beat.
    peaks_short = current.block_peaks / scale
    peaks_short = np.maximum(peaks_short[1:], peaks_short[:-1])
    peaks_short = np.maximum(peaks_short[2:], peaks_short[:-2])
    peaks_long = np.maximum(peaks_short[4:], peaks_short[:-4])
    features = [
        log(current.amplitude / scale + 0.02),
        min(log(scale / 30), 0.0),
        log(peaks_short.min() + 0.02),
        log(peaks_long.min() + 0.02),
        log(len(squares) * (squares @ squares) / power**2 + 1) - 2,
        2 * current.periodicity,
        log(current.period_s),
        3 * np.count_nonzero(current.invalid_blocks) / len(current.invalid_blocks),
    ]
    power_fractions = current.band_power / (current.band_power[1:].sum() + EPSILON)
    return np.concatenate((features, np.log(power_fractions + 1e-3) / 2 + 1))


def _build_beat_table(
    current: FilteredSignal, history: BeatHistory, summaries: Sequence[BeatSummary]
) -> Float64Array:
    """Return one column per beat: timing features, then shape relative to other recent beats."""
    times_s = current.beats.times_s
    table = np.zeros((_BEAT_FEATURE_COUNT, max(len(times_s), MAX_MODEL_BEATS)))
    if len(times_s):
        previous_beat_s = (
            history[-1].times_s[-1:] - WINDOW_S if history and history[-1] else times_s[:0]
        )
        intervals_s = _compute_intervals(np.concatenate((previous_beat_s, times_s)))
        reference_shape = normalize_rows(
            sum((beats.mean_shape for beats in summaries[1:]), summaries[0].mean_shape)
        )
        reference_norm = median_high(beats.median_norm for beats in summaries)
        reference_width = median_low(beats.median_width for beats in summaries)
        log_intervals = np.log(intervals_s)
        rows = table[:, : len(times_s)]
        timed_rows = rows[:, len(times_s) - len(intervals_s) :]
        # Rows 0 to 3: a presence flag, the interval, and its ratio to the median and the previous.
        rows[0] = 1
        timed_rows[1] = 2 * log_intervals + 0.6
        timed_rows[2] = np.arcsinh(15 * (log_intervals - compute_upper_median(log_intervals)))
        timed_rows[3, 1:] = np.arcsinh(15 * (log_intervals[1:] - log_intervals[:-1]))
        # Rows 4 to 6: correlation with this window's mean, the recent mean and the previous beat.
        rows[4] = current.beats.template_correlations
        rows[5] = current.shapes @ reference_shape
        rows[6] = 1
        rows[6, 1:] = (current.shapes[1:] * current.shapes[:-1]).sum(1)
        rows[4:7] = np.log(1.03 - rows[4:7]) + 2
        # Rows 7 to 10: relative amplitude, width, relative width and P-wave consistency.
        rows[7] = 2 * np.log(current.norms / reference_norm + 0.05)
        rows[8] = 2 * current.widths - 1.5
        rows[9] = 4 * (current.widths - reference_width)
        rows[10] = 2 * (
            normalize_rows(current.pre_beat_segments)
            * normalize_rows(current.pre_beat_segments.sum(0) - current.pre_beat_segments)
        ).sum(1)
    return table[:, :MAX_MODEL_BEATS]


def _compute_timing_features(
    current: FilteredSignal, history: BeatHistory, table: Float64Array
) -> Float64Array:
    times_s = current.beats.times_s
    intervals_s = _compute_intervals(times_s[times_s >= 0])
    recent_intervals_s, is_normal_pair = _compute_recent_intervals([*history[-3:], current.beats])
    recent_features = intervals.compute_irregularity_features(recent_intervals_s)
    features = [
        *intervals.compute_rate_features(
            60 * len(intervals_s) / intervals_s.sum() if len(intervals_s) else 0
        ),
        *intervals.compute_irregularity_features(intervals_s),
        *recent_features,
        *(
            recent_features
            if is_normal_pair.all()
            else intervals.compute_irregularity_features(recent_intervals_s[is_normal_pair])
        ),
        log(compute_longest_gap_s(current.beats, history[-1])),
        len(times_s) / 10 - 1,
    ]
    return np.concatenate((features, table[4:].sum(1) / max(len(times_s), 1)))


def compute_longest_gap_s(current: BeatSummary, previous: BeatSummary | None) -> float:
    """Return the longest time without a beat that ends in the current window."""
    last_beat_s = previous.times_s[-1] - WINDOW_S if previous and len(previous.times_s) else 0.0
    return float(
        _compute_intervals(np.concatenate(([last_beat_s], current.times_s, [WINDOW_S]))).max()
    )


def _compute_recent_intervals(windows: BeatHistory) -> tuple[Float64Array, BoolArray]:
    """Return the intervals that span no missing window, and which lie between two normal beats."""
    times_s = np.concatenate(
        [
            beats.times_s + index * WINDOW_S if beats else [np.nan]
            for index, beats in enumerate(windows)
        ]
    )
    is_normal = (
        np.concatenate([beats.template_correlations if beats else [0] for beats in windows]) > 0.8
    )
    intervals_s = _compute_intervals(times_s)
    is_complete = ~np.isnan(intervals_s)
    return intervals_s[is_complete], (is_normal[1:] & is_normal[:-1])[is_complete]


def _compute_intervals(times_s: Float64Array) -> Float64Array:
    # The lower limit handles a beat on a window boundary that was detected in both windows.
    return np.maximum(times_s[1:] - times_s[:-1], 0.1)
