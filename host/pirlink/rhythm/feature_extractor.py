"""Extracts the network's inputs and the sensor checks from a window and its predecessors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pirlink.rhythm.decision import SensorContact
from pirlink.rhythm.host_analyzer import HostAnalyzer, WindowAnalysis, WindowSamples
from pirlink.rhythm.model_inputs import (
    CONTEXT_WINDOW_COUNT,
    ModelInputs,
    Vitals,
    build_model_inputs,
    compute_longest_gap_s,
)
from pirlink.rhythm.preprocessing import (
    ECG_CONFIG,
    PPG_CONFIG,
    BeatSummary,
    ChannelConfig,
    FilteredSignal,
    preprocess_channel,
)
from pirlink.samples import CodeArray, Float32Array, Float64Array
from pirnode.assessment import GOOD, NOISY, SATURATED, Assessment, is_present
from pirnode.window import RATE_HZ

# 34 minutes. `FeatureExtractor` evicts older windows, in order of arrival.
MAX_HISTORY_WINDOWS = 256
# Above this fraction of invalid blocks, a pause may be a sensor fault.
_MAX_INVALID_FRACTION = 0.2
# A 4 s pause appears as at least 2.4 s (6 blocks) in which the ECG stays below
# _QUIET_AMPLITUDE_RATIO of the beat amplitude. The search includes the previous window's last 4 s.
_PAUSE_OVERLAP_BLOCKS = 10
_MIN_QUIET_BLOCKS = 6
_QUIET_AMPLITUDE_RATIO = 0.3
# A baseline shift of this many beat amplitudes indicates electrode movement.
_MAX_BASELINE_SHIFT_RATIO = 1.4
# A channel with at least this confidence in its rate and no gap this long rules out asystole.
_MIN_BEATING_CONFIDENCE = 80
_MAX_BEATING_GAP_S = 2.5


@dataclass
class WindowHistory:
    """What later windows need from a window. `RhythmReader` fills in the network's `summary`."""

    ecg: BeatSummary | None
    ppg: BeatSummary | None
    is_continuous: bool
    # Two rows: the ECG's block peaks and block means.
    ecg_envelope: Float64Array
    # In ADC codes; 0 unless the ECG has had beats since it was last invalid.
    beat_amplitude: float
    summary: Float32Array | None = None


class WindowFeatures(NamedTuple):
    inputs: ModelInputs
    contact: SensorContact
    history: WindowHistory
    # The preceding windows, oldest first; None for one that is missing or precedes a discontinuity.
    context: list[WindowHistory | None]


class FeatureExtractor:
    """Extracts features from a stream of windows, keeping the history that later windows need."""

    def __init__(self) -> None:
        self._analyzer = HostAnalyzer()
        self._analyzer_states: dict[int, bytes] = {}
        self._histories: dict[int, WindowHistory] = {}

    def extract_window(self, index: int, samples: WindowSamples, vitals: Vitals) -> WindowFeatures:
        """Analyze window `index`, and extract its features using its stored predecessors."""
        analysis = self._analyzer.analyze_window(samples, self._analyzer_states.get(index - 1))
        previous = [self._histories.get(i) for i in range(index - CONTEXT_WINDOW_COUNT + 1, index)]
        features = extract_features(samples, analysis, vitals, previous)
        self._analyzer_states[index], self._histories[index] = analysis.state, features.history
        if len(self._histories) > MAX_HISTORY_WINDOWS:
            oldest_index = next(iter(self._histories))
            del self._histories[oldest_index], self._analyzer_states[oldest_index]
        return features


def extract_features(
    samples: WindowSamples,
    analysis: WindowAnalysis,
    vitals: Vitals,
    previous: Sequence[WindowHistory | None],
) -> WindowFeatures:
    """Compute the network's inputs for one window.

    Args:
        samples: The window's ADC codes.
        analysis: The host's beat detection on `samples`.
        vitals: The node's vitals for the window.
        previous: The five preceding windows, oldest first; None for a missing one.
    """
    context = _mask_before_discontinuity(previous, samples.is_continuous)
    ecg_history = [entry.ecg if entry else None for entry in context]
    ppg_history = [entry.ppg if entry else None for entry in context]
    ecg = _preprocess_if_usable(
        ECG_CONFIG, samples.ecg, samples.ecg_bits, vitals.state_ecg, analysis.ecg_beats, ecg_history
    )
    ppg = _preprocess_if_usable(
        PPG_CONFIG, samples.ppg, samples.ppg_bits, vitals.state_ppg, analysis.ppg_beats, ppg_history
    )

    latest = next(filter(None, reversed(context)), None)
    amplitude = _update_beat_amplitude(
        ecg, vitals.state_ecg, latest.beat_amplitude if latest else 0
    )
    summaries = [signal.beats if signal else None for signal in (ecg, ppg)]
    ecg_envelope = np.array((ecg.block_peaks, ecg.block_means) if ecg else ((), ()))
    history = WindowHistory(
        summaries[0], summaries[1], samples.is_continuous, ecg_envelope, amplitude
    )
    assessment = analysis.assessment
    has_beats = (ecg is not None and assessment.confidence_ecg > 0) or (
        ppg is not None and assessment.confidence_ppg > 0 and assessment.state_ppg != NOISY
    )
    asystole_rejection_reason = _find_asystole_rejection_reason(history, context[-1], assessment)
    contact = SensorContact(bool(ecg), bool(ppg), asystole_rejection_reason, has_beats)
    inputs = build_model_inputs(ecg, ppg, ecg_history, ppg_history, vitals, analysis)
    return WindowFeatures(inputs, contact, history, context)


def _mask_before_discontinuity(
    previous: Sequence[WindowHistory | None], is_continuous: bool
) -> list[WindowHistory | None]:
    masked: list[WindowHistory | None] = []
    for history in reversed(previous):
        masked.insert(0, history if is_continuous else None)
        is_continuous = is_continuous and (history is None or history.is_continuous)
    return masked


def _preprocess_if_usable(
    config: ChannelConfig,
    codes: CodeArray | None,
    bits: int,
    state: int,
    beats: Float64Array,
    context: list[BeatSummary | None],
) -> FilteredSignal | None:
    if codes is None or not is_present(state) or np.count_nonzero(codes > 0) < RATE_HZ:
        return None
    signal = preprocess_channel(
        config, codes, bits, beats, next(filter(None, reversed(context)), None)
    )
    return None if signal.invalid_blocks.all() else signal


def _update_beat_amplitude(
    ecg: FilteredSignal | None, state: int, previous_amplitude: float
) -> float:
    if (
        ecg is None
        or state == SATURATED
        or np.count_nonzero(ecg.invalid_blocks) > _MAX_INVALID_FRACTION * len(ecg.invalid_blocks)
    ):
        return 0
    # Limit the decay to 10 % per window, so that P waves without QRS complexes do not become the
    # reference.
    return max(ecg.amplitude, 0.9 * previous_amplitude) if state == GOOD else previous_amplitude


def _find_asystole_rejection_reason(
    current: WindowHistory, previous: WindowHistory | None, assessment: Assessment
) -> str | None:
    """Return why the signals do not support asystole, or None if they do."""
    if not current.beat_amplitude:
        return "the ECG electrodes may be detached"
    if _has_continuing_beats(
        current.ecg, previous.ecg if previous else None, assessment.confidence_ecg
    ):
        return "the ECG amplitude is low, but beats continue"
    if _has_continuing_beats(
        current.ppg, previous.ppg if previous else None, assessment.confidence_ppg
    ):
        return "the ECG has no beats, but the PPG has a pulse"
    # A pause that ends early in this window lies mostly in the previous one.
    overlap = [previous.ecg_envelope[:, -_PAUSE_OVERLAP_BLOCKS:]] if previous else []
    peaks, baseline = np.hstack([*overlap, current.ecg_envelope])
    # Electrode movement shifts the baseline, and the amplifier passes no beats until it recovers.
    if np.ptp(baseline) > _MAX_BASELINE_SHIFT_RATIO * current.beat_amplitude:
        return "an electrode has moved"
    quiet_counts = np.convolve(
        peaks < _QUIET_AMPLITUDE_RATIO * current.beat_amplitude, np.ones(_MIN_QUIET_BLOCKS)
    )
    return None if quiet_counts.max() == _MIN_QUIET_BLOCKS else "noise"


def _has_continuing_beats(
    current: BeatSummary | None, previous: BeatSummary | None, confidence: int
) -> bool:
    return (
        current is not None
        and confidence >= _MIN_BEATING_CONFIDENCE
        and compute_longest_gap_s(current, previous) < _MAX_BEATING_GAP_S
    )
