"""Measures the delay from each QRS complex to the foot of its PPG pulse."""

import numpy as np

from pirlink.samples import WINDOW_S, CodeArray, Float64Array
from pirnode.window import MISSING

# In samples, around a detected pulse: the search for its steepest rise, then for the trough.
_RISE_OFFSETS = np.arange(-20, 9)
_TROUGH_OFFSETS = np.arange(-30, 1)
_SMOOTHING_KERNEL = np.array([1, 2, 3, 2, 1]) / 9
# The heart ejects no blood sooner, so an earlier foot belongs to the previous beat.
_MIN_DELAY_S = 0.06
_MAX_DELAY_S = 1.0
_MIN_PULSE_COUNT = 3
# If the median deviation of the delays is larger, the pulses do not follow the beats.
_MAX_DEVIATION_S = 0.03


def compute_pulse_arrival_ms(
    qrs_times_s: Float64Array, pulse_times_s: Float64Array, ppg: CodeArray, is_inverted: bool
) -> float | None:
    """Return a window's median delay, or None if fewer than three pulses give a consistent one.

    Args:
        qrs_times_s: The ECG's beats, from the start of the window.
        pulse_times_s: The PPG's beats, likewise.
        ppg: The window's PPG codes.
        is_inverted: Whether a pulse lowers the codes.
    """
    feet_s = _find_pulse_feet(pulse_times_s, ppg, is_inverted)
    beat_indices = np.searchsorted(qrs_times_s, feet_s - _MIN_DELAY_S) - 1
    delays_s = feet_s[beat_indices >= 0] - qrs_times_s[beat_indices[beat_indices >= 0]]
    delays_s = np.sort(delays_s[delays_s < _MAX_DELAY_S])
    if len(delays_s) < _MIN_PULSE_COUNT:
        return None
    median_s = float(delays_s[len(delays_s) // 2] + delays_s[(len(delays_s) - 1) // 2]) / 2
    consistent_count = np.count_nonzero(np.abs(delays_s - median_s) <= _MAX_DEVIATION_S)
    return round(1000 * median_s, 1) if 2 * consistent_count > len(delays_s) else None


def _find_pulse_feet(
    pulse_times_s: Float64Array, ppg: CodeArray, is_inverted: bool
) -> Float64Array:
    """Return the times at which each pulse's steepest tangent meets the level of its trough."""
    rate_hz = len(ppg) / WINDOW_S
    values = np.where(ppg == MISSING, np.nan, -ppg if is_inverted else ppg)
    wave = np.convolve(values, _SMOOTHING_KERNEL, "same")
    indices = np.rint(pulse_times_s * rate_hz).astype(np.intp)
    margin = len(_SMOOTHING_KERNEL)
    is_inside = (indices + _RISE_OFFSETS[0] + _TROUGH_OFFSETS[0] >= margin) & (
        indices + _RISE_OFFSETS[-1] < len(ppg) - margin
    )
    searched = indices[is_inside, None] + _RISE_OFFSETS
    slopes = (wave[searched + 1] - wave[searched - 1]) / 2
    rises, max_slopes = searched[:, 0] + slopes.argmax(1), slopes.max(1)
    heights = wave[rises] - wave[rises[:, None] + _TROUGH_OFFSETS].min(1)
    # A missing sample makes either term NaN, for which both comparisons are false.
    is_valid = (max_slopes > 0) & (heights > 0)
    return np.asarray((rises[is_valid] - heights[is_valid] / max_slopes[is_valid]) / rate_hz)
