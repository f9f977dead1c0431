"""Decides from the samples whether an inter-beat interval could contain an undetected beat.

A sensor state covers a whole window, so it cannot reveal one missed beat or a short dropout.
"""

from collections import defaultdict, deque
from itertools import groupby
from statistics import median

import numpy as np

from pirlink.runfile.reader import SampleBlock
from pirnode.window import NOMINAL_SAMPLES, RATE_HZ

# All durations are in samples at RATE_HZ.
_QRS_HALF_WIDTH = round(0.1 * RATE_HZ)
_REFRACTORY_PERIOD = round(0.2 * RATE_HZ)
_T_WAVE_END = round(0.45 * RATE_HZ)
_SLOPE_SPAN = 3
_LONG_INTERVAL = round(1.5 * RATE_HZ)
_MAX_INTERVAL = 60 * RATE_HZ
_MIN_FLAT_LINE = RATE_HZ
_BUFFER_LENGTH = _MAX_INTERVAL + 3 * NOMINAL_SAMPLES

# The slope and the peak-to-peak amplitude between two beats, as fractions of the smaller beat's,
# that give an activity of 1.
_SLOPE_FRACTION = 0.5
_AMPLITUDE_FRACTION = 0.6
# The limit for an interval that is longer than _LONG_INTERVAL or than its predecessors.
_MAX_PAUSE_ACTIVITY = 0.8
# A value is an outlier above this multiple of the median of the last _HISTORY_LENGTH values.
_OUTLIER_FACTOR = 1.5
_HISTORY_LENGTH = 16


class MissedBeatDetector:
    """Tests consecutive intervals of a run. Call `append_window` one window ahead of the tests."""

    def __init__(self) -> None:
        self._ecg = [0.0] * NOMINAL_SAMPLES
        self._slopes = [0.0] * NOMINAL_SAMPLES
        self._activities: deque[float] = deque([0.0], _HISTORY_LENGTH)
        self._lengths: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=_HISTORY_LENGTH))

    def append_window(self, ecg_block: SampleBlock | None) -> None:
        """Buffer the next window's ECG, with its gaps interpolated."""
        values = np.empty(0) if ecg_block is None else ecg_block.values
        if (valid_indices := np.flatnonzero(~np.isnan(values))).size:
            positions = np.arange(NOMINAL_SAMPLES) * len(values) / NOMINAL_SAMPLES
            values = np.interp(positions, valid_indices, values[valid_indices])
        else:
            values = np.full(NOMINAL_SAMPLES, self._ecg[-1])
        delayed_values = np.concatenate([self._ecg[-_SLOPE_SPAN:], values[:-_SLOPE_SPAN]])
        self._ecg += values.tolist()
        self._slopes += np.abs(values - delayed_values).tolist()
        del self._ecg[:-_BUFFER_LENGTH], self._slopes[:-_BUFFER_LENGTH]

    def could_contain_beat(self, channel: str, start_offset: float, stop_offset: float) -> bool:
        """Return whether a beat could lie between two detected beats.

        Args:
            channel: "ecg" or "ppg".
            start_offset: The first beat, in samples from the start of the current window, which is
                the one before the last appended. Negative in an earlier window.
            stop_offset: The second beat, in the same unit.
        """
        if stop_offset - start_offset > _MAX_INTERVAL:
            return True
        length, lengths = stop_offset - start_offset, self._lengths[channel]
        is_prolonged = length > (_OUTLIER_FACTOR * median(lengths) if lengths else _LONG_INTERVAL)
        lengths.append(length)
        if channel == "ppg":
            # A weak beat can produce no pulse, so a PPG cannot confirm a pause.
            return is_prolonged
        origin = len(self._ecg) - 2 * NOMINAL_SAMPLES
        start, stop = origin + round(start_offset), origin + round(stop_offset)
        activity = self._compute_activity(start, stop)
        # Tall T waves or steady noise raise the activity of every interval, not of one.
        background = max(median(self._activities), self._activities[-1])
        self._activities.append(activity)
        if is_prolonged or length >= _LONG_INTERVAL:
            return activity > _MAX_PAUSE_ACTIVITY or self._has_flat_line(start, stop)
        return activity > max(1, _OUTLIER_FACTOR * background)

    def _compute_activity(self, start: int, stop: int) -> float:
        """Return the ECG's slope or amplitude between two beats, relative to its threshold."""
        complexes = [slice(i - _QRS_HALF_WIDTH, i + _QRS_HALF_WIDTH + 1) for i in (start, stop)]
        qrs_slope = min(max(self._slopes[qrs]) for qrs in complexes)
        qrs_amplitude = min(_compute_range(self._ecg[qrs]) for qrs in complexes)
        if not (qrs_slope and qrs_amplitude):
            return np.inf
        end = stop - _REFRACTORY_PERIOD
        slope = max(self._slopes[start + _REFRACTORY_PERIOD + _SLOPE_SPAN : end + 1], default=0)
        amplitude = _compute_range(self._ecg[start + _T_WAVE_END : end])
        return max(
            slope / (_SLOPE_FRACTION * qrs_slope), amplitude / (_AMPLITUDE_FRACTION * qrs_amplitude)
        )

    def _has_flat_line(self, start: int, stop: int) -> bool:
        """A connected electrode always records noise; constant samples mean a dropout."""
        return any(len(list(run)) >= _MIN_FLAT_LINE for _, run in groupby(self._ecg[start:stop]))


def _compute_range(values: list[float]) -> float:
    return max(values) - min(values) if values else 0
