"""Collects a table's time column, and derives the sample rate and the gaps from it."""

import numpy as np

from pirlink.errors import SourceError
from pirlink.fileio.delimited.layout import TableLayout
from pirlink.samples import Float64Array, IndexArray
from pirlink.sources.recording import MIN_RATE_HZ, check_duration, check_sample_rate
from pirlink.sources.segments import SegmentMap
from pirlink.sources.text.temp_column import TempFileColumn
from pirlink.sources.text.time_column import TORN_STEP_RATIO, TimeColumn
from pirlink.sources.timestamps import NOT_ADVANCING, NonUniformTimeError, TimestampFit

# Less than 1,000 times MIN_RATE_HZ, so that at most one of _INFERRED_UNITS gives a valid rate.
_MAX_INFERRED_RATE_HZ = 2100
_INFERRED_UNITS = {1.0: "seconds", 1e-3: "milliseconds", 1e-6: "microseconds", 1e-9: "nanoseconds"}
# A larger deviation of a timestamp from the fit gives a notice.
_MAX_SILENT_DEVIATION_SAMPLES = 3


class SampleRateEstimator:
    """Stores the time of each row, and fits sample rates to those times.

    Attributes:
        row_times: Each row's time since the first row, or its unwrapped counter value.
        unit_s: Seconds per unit of `row_times`, once known.
        start_time: The time of the first row, if known.
        notices: Messages for the user.
    """

    def __init__(self, layout: TableLayout, column: TimeColumn) -> None:
        self._column = column
        self._subject = f"{layout.labels[column.parser.index].name!r} in {layout.file_name}"
        self._first_time = self._last_time = self._last_count = 0.0
        self.row_times = TempFileColumn()
        self.unit_s, self.start_time = column.unit_s, column.start_time
        self.notices = list(column.notices)

    def find_torn_rows(self, line_numbers: IndexArray, times: Float64Array) -> IndexArray:
        """Return the rows whose time is far outside those of both neighbours, with a notice."""
        steps = np.diff(times)
        if self._column.is_counter or not (steps < 0).any():
            return np.empty(0, np.intp)
        before, after = steps[:-1], steps[1:]
        span = np.maximum(before + after, np.nanmedian(np.abs(steps)))
        is_torn = (before + after >= 0) & (np.minimum(before, after) < -TORN_STEP_RATIO * span)
        rows = 1 + np.flatnonzero(is_torn)
        if rows.size:
            self.notices.append(
                f"{rows.size:,} of the times in {self._subject} are torn, from line "
                f"{line_numbers[rows[0]]:,} on; each such row is read as a gap."
            )
        return rows

    def append_times(self, line_numbers: IndexArray, times: Float64Array) -> None:
        """Add a block of the column. Raises SourceError if the time decreases."""
        times = self._interpolate_missing(line_numbers, times)
        if not self.row_times.row_count:
            self._first_time = self._last_time = times[0]
        steps = np.diff(times, prepend=self._last_time)
        self._last_time = times[-1]
        if self._column.is_counter:
            modulus = self._column.counter_modulus
            steps = (steps - 1) % modulus + 1 if modulus else np.maximum(steps, 1)
            counts = self._last_count + np.cumsum(steps)
            self._last_count = counts[-1]
            self.row_times.append_values(counts)
            return
        if (steps < 0).any():
            raise SourceError(
                f"{self._subject} decreases at line {line_numbers[(steps < 0).argmax()]:,}; sort "
                "the rows by time, or split the file there."
            )
        self.row_times.append_values(times - self._first_time)
        if self._column.unit_s:
            duration_s = (self._last_time - self._first_time) * self._column.unit_s
            check_duration(self._subject, duration_s)

    def fit_rate(
        self, times: TempFileColumn, row_rate_hz: float | None
    ) -> tuple[float, SegmentMap]:
        """Return the sample rate in Hz and the contiguous segments.

        Args:
            times: `row_times`, or the subset at which one channel has a value.
            row_rate_hz: The stated rate of the rows. It applies if the column has no unit or does
                not advance.

        Raises:
            SourceError: The times fit no constant rate.
        """
        has_all_rows = times is self.row_times
        try:
            stated_period = None
            if self.unit_s and row_rate_hz and has_all_rows:
                stated_period = 1 / (row_rate_hz * self.unit_s)
            fit = TimestampFit(times.read_range, times.row_count, self.unit_s, stated_period)
            rate_hz = self._compute_rate_hz(fit, has_all_rows, row_rate_hz)
            segments = fit.find_segments(rate_hz)
        except NonUniformTimeError as error:
            if error.reason != NOT_ADVANCING or row_rate_hz is None or not has_all_rows:
                raise SourceError(self._format_error(error)) from None
            self.notices.append(f"{self._subject} {error.reason}, and is not used.")
            self.start_time = None
            return row_rate_hz, SegmentMap.create_contiguous(times.row_count)
        if fit.max_deviation > _MAX_SILENT_DEVIATION_SAMPLES:
            self.notices.append(
                f"{self._subject} deviates up to {fit.max_deviation / rate_hz:.3f} s from a "
                "constant rate; the samples are assumed to be evenly spaced."
            )
        return rate_hz, segments

    def _format_error(self, error: NonUniformTimeError) -> str:
        if error.reason == NOT_ADVANCING:
            return f"{self._subject} {error.reason}; give --fs HZ."
        elapsed = f"{error.elapsed * self.unit_s:,.3f} s" if self.unit_s else f"{error.elapsed:g}"
        return (
            f"{self._subject} {error.reason}, {elapsed} after its first row; correct or split the "
            "file there, or delete the column and give --fs HZ."
        )

    def _interpolate_missing(self, line_numbers: IndexArray, times: Float64Array) -> Float64Array:
        """Fill missing times linearly. Some devices timestamp only the first row of a packet."""
        timed_rows = np.flatnonzero(~np.isnan(times))
        if len(timed_rows) == len(times):
            return times
        if len(timed_rows) < 2:
            raise SourceError(
                f"{self._subject} is empty from line {line_numbers[np.isnan(times).argmax()]:,}; "
                "add the times, or delete the column and give --fs HZ."
            )
        rows = np.arange(len(times))
        period = np.median(np.diff(times[timed_rows]) / np.diff(timed_rows))
        extrapolated_rows = rows - rows.clip(timed_rows[0], timed_rows[-1])
        interpolated = np.interp(rows, timed_rows, times[timed_rows])
        return np.asarray(interpolated + period * extrapolated_rows)

    def _compute_rate_hz(
        self, fit: TimestampFit, has_all_rows: bool, row_rate_hz: float | None
    ) -> float:
        if self.unit_s is None and row_rate_hz is not None:
            if has_all_rows:
                return row_rate_hz
            row_fit = TimestampFit(self.row_times.read_range, self.row_times.row_count)
            self.unit_s = 1 / (row_rate_hz * row_fit.period)
        self.unit_s = self.unit_s or self._infer_unit_s(fit.period)
        rate_hz = fit.estimate_rate_hz(self.unit_s)
        if row_rate_hz and has_all_rows and fit.matches_rate(row_rate_hz, self.unit_s):
            return row_rate_hz
        check_sample_rate(self._subject, rate_hz)
        self.notices.append(f"The rate of {rate_hz:g} Hz comes from {self._subject}.")
        return rate_hz

    def _infer_unit_s(self, period: float) -> float:
        # A period of 1 could be a sample counter as well as milliseconds.
        if abs(period - 1) > 0.01:
            for unit_s, unit_name in _INFERRED_UNITS.items():
                if MIN_RATE_HZ * 0.999 <= 1 / (period * unit_s) <= _MAX_INFERRED_RATE_HZ:
                    self.notices.append(
                        f"{self._subject} names no unit; only {unit_name} give a valid rate."
                    )
                    return unit_s
        raise SourceError(
            f"{self._subject} names no unit, and its step of {period:g} does not imply one; give "
            "the rate with --fs HZ, or name the unit, as in 'time [ms]'."
        )
