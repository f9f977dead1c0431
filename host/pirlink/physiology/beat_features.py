"""Describes each ECG beat relative to the dominant normal beat of the surrounding minutes.

Every feature is a ratio or a correlation, so none depends on the lead's gain or polarity.
"""

from typing import NamedTuple

import numpy as np

from pirlink.samples import BoolArray, Float64Array, IndexArray
from pirnode.window import RATE_HZ

FEATURE_COUNT = 33
# Fewer beats do not define a dominant shape.
MIN_BEAT_COUNT = 8

_EPSILON = 1e-9
# Sample offsets from a beat, and the parts of that segment.
_SEGMENT_OFFSETS = np.arange(-32, 45)
_P_WAVE, _QRS, _T_WAVE, _QRS_AND_T = slice(0, 24), slice(21, 47), slice(44, 77), slice(21, 77)
# The detector can mark any peak of a complex, so beats are aligned within 48 ms.
_ALIGNMENT_SHIFTS = np.arange(-6, 7)
_MIN_SIMILAR_CORRELATION = 0.9
_NEIGHBOUR_RADIUS = 6
# A beat is early if the logarithm of its interval over the local one is lower.
_MIN_ON_TIME_LOG_RATIO = -0.08
_LOW_HZ, _HIGH_HZ = 0.8, 35


class BeatSeries(NamedTuple):
    """Some minutes of ECG, and the beats in it.

    Attributes:
        ecg: Samples at 125 Hz in any unit, with NaN where they are missing.
        positions: The beats in time order, as fractional indices into `ecg`.
        follows_previous: For each beat, whether the signal since the previous beat is unbroken.
    """

    ecg: Float64Array
    positions: Float64Array
    follows_previous: BoolArray


def compute_beat_features(series: BeatSeries) -> Float64Array:
    """Return `FEATURE_COUNT` features for each of at least `MIN_BEAT_COUNT` beats."""
    wave = _filter_ecg(series.ecg)
    indices = np.rint(series.positions).astype(np.intp)
    intervals_s = np.diff(series.positions, prepend=np.nan).clip(0.2 * RATE_HZ) / RATE_HZ
    intervals_s[~series.follows_previous] = np.nan
    # The mean of two intervals is constant in bigeminy, where a median of single ones alternates.
    next_intervals_s = np.append(intervals_s[1:], np.nan)
    local_s = np.nan_to_num(_compute_moving_median((intervals_s + next_intervals_s) / 2), nan=0.8)
    before = np.nan_to_num(np.log(intervals_s / local_s))
    after = np.nan_to_num(np.log(next_intervals_s / local_s))

    segments = wave.take(indices[:, None] + _SEGMENT_OFFSETS, mode="clip")
    shapes = _normalize_rows(segments[:, _QRS])
    is_similar = shapes @ shapes.T > _MIN_SIMILAR_CORRELATION
    np.fill_diagonal(is_similar, True)
    is_dominant = _find_dominant_beats(is_similar, before, _compute_widths(shapes))
    template = np.median(segments[is_dominant], 0)
    segments = _align_segments(wave, indices, template)

    qrs_distance, total_distance, p_distance = (
        np.log(1.02 - _normalize_rows(segments[:, part]) @ _normalize_rows(template[part]))
        for part in (_QRS, _QRS_AND_T, _P_WAVE)
    )
    qrs_norm = _compute_norms(template[_QRS])
    residual = np.log(_compute_norms((segments - template)[:, _QRS_AND_T]) / qrs_norm + 0.05)
    amplitude = np.log(_compute_norms(segments[:, _QRS]) / qrs_norm + 0.05)
    width = _compute_widths(shapes)
    width_change = width - np.median(width[is_dominant])
    p_noise = np.log(_compute_norms((segments - template)[:, _P_WAVE]) / qrs_norm + 0.02)
    similar_counts = is_similar.sum(1)
    irregularity = _compute_moving_median(np.abs(after - before))
    t_residual = np.log(_compute_norms((segments - template)[:, _T_WAVE]) / qrs_norm + 0.02)
    qrs_excess, t_excess, residual_excess = (
        values - np.median(values[is_dominant]) for values in (qrs_distance, t_residual, residual)
    )
    # Inside a run of ectopic beats, the local interval is the run's own.
    sinus_intervals_s = intervals_s[
        is_dominant & (before > _MIN_ON_TIME_LOG_RATIO) & ~np.isnan(intervals_s)
    ]
    sinus_s = np.median(sinus_intervals_s) if len(sinus_intervals_s) else local_s
    features = (
        qrs_excess,
        t_excess,
        is_similar @ qrs_excess / similar_counts,
        is_similar @ t_excess / similar_counts,
        is_similar @ p_distance / similar_counts - np.median(p_distance[is_dominant]),
        np.roll(residual_excess, 1),
        np.roll(residual_excess, -1),
        np.abs(amplitude),
        np.arcsinh(8 * (after + np.log(local_s / sinus_s))),
        qrs_distance,
        total_distance,
        p_distance - np.median(p_distance[is_dominant]),
        residual,
        residual - _compute_moving_median(residual),
        residual_excess,
        amplitude,
        width,
        width_change,
        p_noise,
        _compute_moving_median(p_noise),
        np.arcsinh(8 * before),
        np.arcsinh(8 * after),
        np.arcsinh(8 * np.roll(before, 1)),
        np.arcsinh(8 * (before - np.roll(before, 1))),
        np.arcsinh(8 * (before + np.log(local_s / sinus_s))),
        np.isnan(intervals_s),
        np.log(irregularity + 0.02),
        np.log(similar_counts / len(indices)),
        similar_counts == 1,
        # Beats of one ectopic focus share their shape, so their mean timing classifies them all.
        np.arcsinh(8 * (is_similar @ before) / similar_counts),
        np.arcsinh(8 * (is_similar @ after) / similar_counts),
        is_similar @ width_change / similar_counts,
        is_similar @ is_dominant.astype(float) / similar_counts,
    )
    return np.column_stack(features)


def _filter_ecg(ecg: Float64Array) -> Float64Array:
    """Interpolate the missing samples, and apply a zero-phase band-pass filter."""
    valid_indices = np.flatnonzero(~np.isnan(ecg))
    if len(valid_indices) < len(ecg):
        ecg = np.interp(np.arange(len(ecg)), valid_indices, ecg[valid_indices])
    frequencies_hz = np.fft.rfftfreq(len(ecg), 1 / RATE_HZ)
    high_pass = np.square(np.square(frequencies_hz / _LOW_HZ))
    gain = high_pass / (1 + high_pass) / (1 + np.square(np.square(frequencies_hz / _HIGH_HZ)))
    detrended = ecg - np.linspace(ecg[0], ecg[-1], len(ecg))
    return np.fft.irfft(np.fft.rfft(detrended) * gain, len(ecg))


def _find_dominant_beats(
    is_similar: BoolArray, log_prematurity: Float64Array, widths: Float64Array
) -> BoolArray:
    """Return the largest cluster of similar beats, counting early and wide beats for less."""
    weights = np.where(log_prematurity > _MIN_ON_TIME_LOG_RATIO, 1, 0.1) * np.exp(-2 * widths)
    return np.asarray(is_similar[(is_similar @ weights).argmax()])


def _align_segments(
    wave: Float64Array, indices: IndexArray, template: Float64Array
) -> Float64Array:
    """Return each beat's segment at the shift that matches the template's QRS complex best."""
    offsets = _ALIGNMENT_SHIFTS[:, None] + _SEGMENT_OFFSETS[_QRS]
    candidates = wave.take(indices[:, None, None] + offsets, mode="clip")
    shifts = _ALIGNMENT_SHIFTS[(candidates @ _normalize_rows(template[_QRS])).argmax(1)]
    return np.asarray(wave.take((indices + shifts)[:, None] + _SEGMENT_OFFSETS, mode="clip"))


def _compute_moving_median(values: Float64Array) -> Float64Array:
    """Return the upper median of each value's neighbourhood, ignoring NaN."""
    padded = np.pad(values, _NEIGHBOUR_RADIUS, constant_values=np.nan)
    rows = np.sort(np.lib.stride_tricks.sliding_window_view(padded, 2 * _NEIGHBOUR_RADIUS + 1))
    return np.asarray(rows[np.arange(len(rows)), (~np.isnan(rows)).sum(1) // 2])


def _compute_widths(shapes: Float64Array) -> Float64Array:
    """Return the logarithmic width of unit-norm shapes, estimated from their slopes."""
    return np.asarray(-0.5 * np.log(np.square(np.diff(shapes)).sum(1) + 1e-3))


def _compute_norms(rows: Float64Array) -> Float64Array:
    return np.asarray(rows.std(-1) * rows.shape[-1] ** 0.5 + _EPSILON)


def _normalize_rows(rows: Float64Array) -> Float64Array:
    return np.asarray((rows - rows.mean(-1, keepdims=True)) / _compute_norms(rows)[..., None])
