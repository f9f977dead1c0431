"""Estimates the sampling period and the gaps of a signal from its timestamps."""

from collections.abc import Iterator

import numpy as np

from pirlink.samples import BoolArray, Float64Array, Int64Array
from pirlink.sources.recording import RangeReader
from pirlink.sources.segments import SegmentMap

BLOCK_ROWS = 1 << 18
# The rows on each side of a long step that distinguish lost samples from delayed delivery.
_CONTEXT_ROWS = 512
# This many consecutive long steps are a lower rate, not gaps.
_MIN_RATE_CHANGE_STEPS = 50
# A timestamp may deviate from the fit by its jitter, plus this time and this fraction of the
# elapsed time.
_MAX_DEVIATION_S = 0.25
_MAX_DRIFT_FRACTION = 5e-4
# Long steps are the pauses between bursts of delivery, not lost samples, if there are at least this
# many, they are at most this far apart, and they are regular or take this fraction of the time.
_MIN_BURST_COUNT = 8
_MAX_BURST_INTERVAL_S = 2.5
_MAX_BURST_ROWS = 256
_MIN_PAUSE_FRACTION = 0.45
# A stated rate applies if jittered timestamps agree with it within this fraction.
_STATED_RATE_TOLERANCE = 0.01
# Keeps the gap before a corrupt timestamp within int64, so that the duration limit rejects it.
_MAX_GAP_SAMPLES = 2.0**44

NOT_ADVANCING = "does not advance"
_RATE_CHANGE = "changes its rate"
_REPEATED_TIME = "repeats a time"


class NonUniformTimeError(Exception):
    """The timestamps fit no constant rate, for `reason`, at `elapsed` after the first one."""

    def __init__(self, reason: str, elapsed: float) -> None:
        self.reason, self.elapsed = reason, elapsed


class TimestampFit:
    """Fits a constant sampling period to non-decreasing timestamps in any unit.

    The timestamps may be rounded, jittered, or shared by the samples of a packet. Steps above a
    threshold divide them into segments, and one least-squares slope is fitted to all segments.

    Args:
        read_times: Reads the timestamps.
        row_count: Their number.
        unit_s: Seconds per unit of the timestamps, if known.
        stated_period: The sampling period that the file or the user states, in that unit.

    Attributes:
        period: The sampling period, in the timestamps' unit.
        max_deviation: The largest distance of a timestamp from the fit, in samples. It is set by
            `find_segments`.

    Raises:
        NonUniformTimeError: The timestamps fit no constant rate.
    """

    def __init__(
        self,
        read_times: RangeReader,
        row_count: int,
        unit_s: float | None = None,
        stated_period: float | None = None,
    ) -> None:
        self._read_times, self._row_count = read_times, row_count
        self.max_deviation = 0.0
        first_block = read_times(0, min(row_count, BLOCK_ROWS))
        steps = np.diff(first_block)
        self._is_jitter_free, self._max_step = _classify_steps(steps)
        if _are_pauses_between_bursts(steps, self._max_step, unit_s, stated_period):
            pauses = steps[steps > self._max_step]
            self._is_jitter_free = False
            self._max_step = 1.75 * float(np.quantile(pauses, 0.8, method="lower"))
        try:
            self._fit_period()
        except NonUniformTimeError:
            if not self._is_linear():
                raise
            # Timestamps with a fixed number of significant digits lose resolution as they grow.
            self._is_jitter_free = False
            self._max_step = 1.5 * max(np.diff(times).max() for _, times in self._read_blocks())
            self._fit_period()

    def estimate_rate_hz(self, unit_s: float) -> float:
        """Return the rate with the fewest decimals that is within the fit's uncertainty."""
        rate_hz = 1 / (self.period * unit_s)
        uncertainty = 0.25 * (self._max_step / self.period - 1) / self._row_count
        candidates = (round(rate_hz, decimals) for decimals in range(7))
        return next(
            (rounded for rounded in candidates if abs(rounded / rate_hz - 1) <= uncertainty),
            rate_hz,
        )

    def matches_rate(self, rate_hz: float, unit_s: float) -> bool:
        """Whether the timestamps are jittered, and agree with `rate_hz`, which is then better."""
        error = abs(rate_hz * self.period * unit_s - 1)
        return not self._is_jitter_free and error <= _STATED_RATE_TOLERANCE

    def find_segments(self, rate_hz: float) -> SegmentMap:
        """Return the contiguous segments. Raises NonUniformTimeError if the rate changes."""
        first_rows = np.append(0, self._rows_after_long_steps)
        if self._is_jitter_free:
            gap_lengths = self._measure_gaps_by_step()
        else:
            gap_lengths = self._measure_gaps_by_delay(first_rows)
        lost_counts = np.rint(np.minimum(gap_lengths, _MAX_GAP_SAMPLES)).astype(np.int64)
        first_samples = first_rows + np.append(0, np.cumsum(lost_counts))
        segments = SegmentMap(first_rows, first_samples, self._row_count)

        first_time = self._read_times(0, 1)[0]
        tolerance = 2 * self._max_step + _MAX_DEVIATION_S * rate_hz * self.period
        for start, times in self._read_blocks():
            elapsed = times - first_time
            expected = segments.get_sample_indices(start, start + len(times)) * self.period
            deviations = np.abs(elapsed - expected)
            self.max_deviation = max(self.max_deviation, float(deviations.max()) / self.period)
            # A delivery delay affects few rows, whereas a rate change affects all later rows.
            if np.mean(deviations > tolerance + _MAX_DRIFT_FRACTION * elapsed) > 0.1:
                raise NonUniformTimeError(_RATE_CHANGE, elapsed[deviations.argmax()])
        return segments

    def _fit_period(self) -> None:
        segment_starts, covariance, variance = [], 0.0, 0.0
        for start, times in self._read_blocks():
            steps = np.diff(times)
            is_long = steps > self._max_step
            self._check_steps(times, steps, is_long)
            segment_starts.append(start + 1 + np.flatnonzero(is_long))
            # Center the row indices within each segment, so that each has its own intercept.
            segment_ids = np.append(0, np.cumsum(is_long))
            rows = np.arange(len(times), dtype=np.float64)
            rows -= (np.bincount(segment_ids, rows) / np.bincount(segment_ids))[segment_ids]
            covariance += float((rows * (times - times[0])).sum())
            variance += float((rows * rows).sum())
        if covariance <= 0:
            raise NonUniformTimeError(NOT_ADVANCING, 0)
        self._rows_after_long_steps = np.concatenate(segment_starts)
        self.period = covariance / variance

    def _check_steps(self, times: Float64Array, steps: Float64Array, is_long: BoolArray) -> None:
        first_time = self._read_times(0, 1)[0]
        if self._is_jitter_free and (is_short := steps < self._max_step / 2.5).any():
            index = is_short.argmax()
            reason = _RATE_CHANGE if steps[index] else _REPEATED_TIME
            raise NonUniformTimeError(reason, times[index] - first_time)
        long_counts: Int64Array = np.cumsum(is_long)
        run_length = _MIN_RATE_CHANGE_STEPS
        is_lower_rate = long_counts[run_length:] - long_counts[:-run_length] == run_length
        if is_lower_rate.any():
            raise NonUniformTimeError(_RATE_CHANGE, times[is_lower_rate.argmax() + 1] - first_time)

    def _is_linear(self) -> bool:
        """Whether the block means of the timestamps are within 0.2 samples of a straight line."""
        block_rows = min(2 * _CONTEXT_ROWS, max(1, self._row_count // 8))
        starts = np.arange(0, self._row_count - block_rows + 1, block_rows)
        means = np.array(
            [self._read_times(start, start + block_rows).mean() for start in starts.tolist()]
        )
        slope, intercept = np.polyfit(starts, means, 1)
        return bool(np.abs(intercept + slope * starts - means).max() < 0.2 * slope)

    def _read_blocks(self) -> Iterator[tuple[int, Float64Array]]:
        """Yield each block's first row and its times. Blocks overlap by one row."""
        for start in range(0, self._row_count - 1, BLOCK_ROWS):
            yield start, self._read_times(start, min(start + BLOCK_ROWS + 1, self._row_count))

    def _measure_gaps_by_step(self) -> Float64Array:
        """Return the number of samples that each long step skips."""
        block_steps = (np.diff(times) for _, times in self._read_blocks())
        long_steps = np.concatenate([steps[steps > self._max_step] for steps in block_steps])
        return long_steps / self.period - 1

    def _measure_gaps_by_delay(self, first_rows: Int64Array) -> Float64Array:
        """Return the lasting change of the median delay at each long step, in samples.

        Lost samples delay all later timestamps, whereas a late packet delays only its own.
        """

        def compute_delay(start: int, stop: int) -> float:
            delays = self._read_times(start, stop) / self.period - np.arange(start, stop)
            return float(np.median(delays))

        edges = np.append(first_rows, self._row_count)
        shifts = np.array(
            [
                compute_delay(row, min(stop, row + _CONTEXT_ROWS))
                - compute_delay(max(start, row - _CONTEXT_ROWS), row)
                for start, row, stop in zip(edges, edges[1:], edges[2:], strict=False)
            ]
        )
        return np.where(shifts > (self._max_step / self.period - 1) / 2, shifts, 0)


def _are_pauses_between_bursts(
    steps: Float64Array, max_step: float, unit_s: float | None, stated_period: float | None
) -> bool:
    """Whether the steps above `max_step` come from a receiver that stamps samples on arrival."""
    rows = np.flatnonzero(steps > max_step)
    if rows.size < _MIN_BURST_COUNT:
        return False
    burst_rows, pause = np.diff(rows), float(np.median(steps[rows]))
    median_rows, short_step = float(np.median(burst_rows)), float(steps[steps <= max_step].mean())
    interval = pause + (median_rows - 1) * short_step
    if stated_period:
        return abs(interval / median_rows - stated_period) < abs(short_step - stated_period)
    if (interval * unit_s > _MAX_BURST_INTERVAL_S) if unit_s else median_rows > _MAX_BURST_ROWS:
        return False
    is_regular = median_rows > 1 and np.mean(np.abs(burst_rows / median_rows - 1) < 0.1) > 0.9
    pause_fraction = (pause - short_step) / interval
    return bool(pause_fraction > _MIN_PAUSE_FRACTION or (is_regular and pause_fraction > 0.1))


def _classify_steps(steps: Float64Array) -> tuple[bool, float]:
    """Return whether the timestamps are free of jitter, and the longest step that is no gap."""
    if not steps.any():
        raise NonUniformTimeError(NOT_ADVANCING, 0)
    short_step, median_step = np.quantile(steps, (0.05, 0.5), method="lower")
    if short_step > 0.5 * median_step:
        # Double steps at regular intervals come from rounding, not from lost samples.
        intervals = np.diff(np.flatnonzero(np.abs(steps / median_step - 2) < 0.3))
        if intervals.size >= 8 and np.mean(np.abs(intervals - np.median(intervals)) <= 1) > 0.8:
            return False, 2.5 * float(median_step)
        # A loss only lengthens a step, so the short steps measure the jitter.
        margin = max(median_step / 2, 2 * (median_step - short_step))
        return bool(short_step > 0.99 * median_step), float(median_step + margin)
    # The timestamps arrive in bursts. Only the longest steps between bursts may be gaps.
    positive_steps = steps[steps > 0]
    mean_step = steps[steps <= np.quantile(positive_steps, 0.98, method="lower")].mean()
    burst_steps = positive_steps[positive_steps >= min(mean_step, positive_steps.max())]
    return False, 1.75 * float(np.quantile(burst_steps, 0.8, method="lower"))
