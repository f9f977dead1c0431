"""Reads a CSV trace of time and current in blocks."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pirlink.energy.traces.block import (
    UNKNOWN_LOGIC,
    CurrentBlock,
    check_current_range,
    format_overload_notice,
)
from pirlink.energy.traces.csv_columns import (
    TraceColumns,
    TraceOptions,
    find_trace_columns,
    is_trace_column_name,
)
from pirlink.energy.traces.profiler import mask_lost_samples
from pirlink.errors import SourceError
from pirlink.fileio.delimited.columns import ColumnParser, create_number_parser
from pirlink.fileio.delimited.dialect import read_preview
from pirlink.fileio.delimited.layout import TableLayout, detect_layout
from pirlink.fileio.delimited.reader import TableReader
from pirlink.models.cost_table import Origin
from pirlink.samples import (
    Float64Array,
    IndexArray,
    Int16Array,
    create_run_mask,
    find_true_runs,
    mask_overloads,
)
from pirlink.sources.text.timestamp_parser import TimestampParser

# The last row is compared with up to this many previous rows to detect truncation.
_COMPARED_ROW_COUNT = 32
# This many consecutive long steps are a lower sample rate, not lost rows.
_MIN_RATE_CHANGE_STEPS = 8


class _Readings(NamedTuple):
    line_numbers: IndexArray
    times_s: Float64Array
    amps: Float64Array
    logic: Int16Array


class CsvTraceReader:
    """Reads a CSV trace. Each reading holds until the time of the next row.

    Attributes:
        volts: Once the trace is read, the mean of its voltage column weighted by the current, so
            that the charge times this is the energy. None without such a column.
    """

    origin: Origin = "measured"
    volts: float | None = None

    def __init__(self, path: Path, options: TraceOptions) -> None:
        self._path = path
        self._layout = detect_layout(
            read_preview(path, "a CSV or .ppk2 file"), is_trace_column_name
        )
        self._columns = find_trace_columns(self._layout, options)
        self._step_s = 0.0
        self._max_step_s = 0.0
        self.notices = list(self._columns.notices)

    @property
    def has_voltage(self) -> bool:
        return self._columns.voltage_index is not None

    def read_blocks(self) -> Iterator[CurrentBlock]:
        times_s, amps, logic = np.empty(0), np.empty(0), np.empty(0, np.int16)
        for readings in self._read_rows():
            readings = self._spread_repeated_times(readings, times_s[-1:])
            # The previous block's last row is carried over: its duration is known only now.
            times_s = np.append(times_s[-1:], readings.times_s)
            amps, logic = np.append(amps[-1:], readings.amps), np.append(logic[-1:], readings.logic)
            steps_s = np.diff(times_s)
            if (steps_s < 0).any():
                row = int(np.argmax(steps_s < 0)) - len(steps_s)
                raise SourceError(
                    f"{self._locate_row(readings.line_numbers, row)}: the time decreases; sort the "
                    "rows by time, or keep one recording per file."
                )
            if len(steps_s):
                yield self._insert_gaps(steps_s, amps[:-1], logic[:-1])
        if not self._step_s:
            raise SourceError(f"{self._path} has fewer than two samples; export a longer trace.")
        yield CurrentBlock(amps[-1:], logic[-1:], self._step_s)

    def _spread_repeated_times(self, readings: _Readings, previous_s: Float64Array) -> _Readings:
        """If most rows share a time with their batch, space each batch evenly up to that time."""
        times_s = readings.times_s
        steps_s = np.diff(times_s)
        last_rows = np.flatnonzero(np.append(steps_s > 0, True))
        if not 1 < last_rows.size <= times_s.size / 2 or (steps_s < 0).any():
            return readings
        if not previous_s.size:
            self.notices.append("Rows that share a time are spaced evenly up to that time.")
            period_s = np.median(np.diff(times_s[last_rows]) / np.diff(last_rows))
            previous_s = times_s[:1] - (last_rows[0] + 1) * period_s
        anchor_rows, anchors_s = np.append(-1, last_rows), np.append(previous_s, times_s[last_rows])
        return readings._replace(times_s=np.interp(np.arange(times_s.size), anchor_rows, anchors_s))

    def _insert_gaps(
        self, steps_s: Float64Array, amps: Float64Array, logic: Int16Array
    ) -> CurrentBlock:
        """Split each overlong step into one sampling period and a gap."""
        if not self._step_s:
            self._estimate_period(steps_s)
        is_long = steps_s > self._max_step_s
        if is_long.any():
            starts, stops = find_true_runs(is_long)
            is_loss = stops - starts < _MIN_RATE_CHANGE_STEPS
            gap_rows = np.flatnonzero(create_run_mask(starts[is_loss], stops[is_loss], len(amps)))
            lost_s = steps_s[gap_rows] - self._step_s
            steps_s[gap_rows] = self._step_s
            steps_s = np.insert(steps_s, gap_rows + 1, lost_s)
            amps = np.insert(amps, gap_rows + 1, np.nan)
            logic = np.insert(logic, gap_rows + 1, UNKNOWN_LOGIC)
        return CurrentBlock(amps, logic, self._step_s, steps_s)

    def _estimate_period(self, steps_s: Float64Array) -> None:
        """Set the sampling period, and the longest step that is not a gap."""
        median_step_s = float(np.quantile(steps_s, 0.5, method="lower"))
        if median_step_s == 0:
            raise SourceError(
                f"Most rows of {self._path} repeat the time of the previous row; "
                "export the times with more digits."
            )
        multiples = steps_s / median_step_s
        # At a constant rate, lost rows leave steps that are integer multiples of the median.
        is_on_grid = (np.abs(multiples - np.rint(multiples)) < 0.05).mean() > 0.95
        is_near_median = np.abs(multiples - 1) < 0.3
        self._step_s = float(steps_s[is_near_median].mean())
        if is_on_grid or is_near_median.mean() > 0.9:
            self._max_step_s = 1.75 * median_step_s
        else:
            self._max_step_s = 10 * float(np.quantile(steps_s, 0.95))
            self.notices.append(
                "The rows are unevenly spaced, so each reading holds until the next row, and only "
                "long gaps count as lost samples."
            )

    def _read_rows(self) -> Iterator[_Readings]:
        """Yield the rows that have a time, in seconds from the first row and in amperes."""
        columns = self._columns
        table_reader = _create_table_reader(self._layout, columns)
        power_sum = current_sum = 0.0
        first_time, untimed_count, overload_count = None, 0, 0
        for line_numbers, values in table_reader:
            locate_row = partial(self._locate_row, line_numbers)
            if (is_infinite := np.isinf(values).any(axis=0)).any():
                raise SourceError(
                    f"{locate_row(int(is_infinite.argmax()))}: expected a finite number, got "
                    "infinity; correct or remove that line."
                )
            times, amps = values[:2]
            mask_overloads(times)
            overload_count += mask_overloads(amps)
            amps *= columns.current_unit_a
            check_current_range(amps, locate_row)
            if self.has_voltage:
                values, volts = values[:-1], values[-1]
                mask_overloads(volts)
                power_sum += float(np.nansum(volts * amps)) * columns.voltage_unit_v
                current_sum += float(np.nansum(amps[~np.isnan(volts)]))
                self.volts = power_sum / current_sum if current_sum else None
            # UNKNOWN_LOGIC has every bit set, so one unknown input makes the sample unknown.
            inputs = np.nan_to_num(values[2:], nan=UNKNOWN_LOGIC).astype(np.int16)
            logic = np.bitwise_or.reduce(inputs, axis=0)
            has_time = ~np.isnan(times)
            if not has_time.all():
                untimed_count += int(np.count_nonzero(~has_time & ~np.isnan(amps)))
                line_numbers, times = line_numbers[has_time], times[has_time]
                amps, logic = amps[has_time], logic[has_time]
            if not len(times):
                continue
            if columns.is_profiler_export:
                mask_lost_samples(amps, logic)
            first_time = times[0] if first_time is None else first_time
            yield _Readings(line_numbers, (times - first_time) * columns.time_unit_s, amps, logic)
        self.notices += table_reader.notices
        if untimed_count:
            self.notices.append(f"Rows skipped because they have no time: {untimed_count:,}.")
        if overload_count:
            self.notices.append(format_overload_notice(overload_count))

    def _locate_row(self, line_numbers: IndexArray, row: int) -> str:
        return f"{self._path.name}, line {line_numbers[row]:,}"


def _create_table_reader(layout: TableLayout, columns: TraceColumns) -> TableReader:
    """Return a reader of the time, the current, the logic columns and any voltage."""
    create_parser = partial(create_number_parser, layout, allow_thousands_separator=False)
    if columns.has_timestamps:
        clock = TimestampParser()
        time_parser = ColumnParser(
            columns.time_index, clock.parse_cell, "a time", parse_block=clock.parse_block
        )
    else:
        time_parser = create_parser(columns.time_index)
    parsers = [time_parser, create_parser(columns.current_index)]
    parsers += [
        ColumnParser(index, partial(_parse_logic, inputs), "a logic level", is_categorical=True)
        for index, inputs in columns.logic_inputs.items()
    ]
    if columns.voltage_index is not None:
        parsers.append(create_parser(columns.voltage_index))
    return TableReader(
        layout,
        parsers,
        has_time_column=True,
        allow_footer=False,
        is_truncated=partial(_is_truncated_row, layout.separator, columns),
    )


def _parse_logic(inputs: range, cell: str) -> int:
    """Parse one character per input, lowest input first: 0, 1, - (unused) or X (changing)."""
    # A spreadsheet that treats the cell as a number drops its leading zeros.
    levels = cell.strip().removesuffix(".0").upper().rjust(len(inputs), "0")
    if len(levels) > len(inputs) or levels.strip("01X-"):
        raise ValueError(cell)
    if "X" in levels:
        return UNKNOWN_LOGIC
    return int(levels[::-1].replace("-", "0"), 2) << inputs.start


def _is_truncated_row(
    separator: str, columns: TraceColumns, last_line: str, previous_lines: list[str]
) -> bool:
    """Whether `last_line` has fewer cells, or fewer final digits, than the previous rows."""

    def measure_row(line: str) -> tuple[int, int]:
        cells = line.split(separator)
        last_cell = cells[-1].strip()
        if len(cells) - 1 not in columns.logic_inputs:
            last_cell = "".join(re.split("[.,]", last_cell, maxsplit=1)[1:])
        return len(cells), len(last_cell)

    if re.search(r"(\d[eE][-+]?|[-+])$", last_line) and not columns.logic_inputs:
        return True
    lines = [line for line in previous_lines[-_COMPARED_ROW_COUNT + 1 :] if line]
    sizes = set(map(measure_row, lines))
    if len(sizes) == 1 and len(lines) >= _COMPARED_ROW_COUNT // 2:
        return measure_row(last_line) < sizes.pop()
    min_cell_count = min(sizes, default=(0, 0))[0]
    return last_line.endswith(separator) or measure_row(last_line)[0] < min_cell_count
