"""Finds a table's time column or sample counter, and its unit."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import numpy as np

from pirlink.fileio.delimited.columns import ColumnParser, create_number_parser
from pirlink.fileio.delimited.layout import ColumnLabel, TableLayout
from pirlink.fileio.delimited.numbers import is_missing, is_number, is_timestamp
from pirlink.samples import Float64Array
from pirlink.sources.channel_names import split_words
from pirlink.sources.recording import DAY_S
from pirlink.sources.text.timestamp_parser import TimestampParser, contains_date

# Seconds per unit, by a regular expression of the unit's spellings.
_TIME_UNITS_S = {
    "s|secs?|seconds?|sek|sekunden": 1.0,
    "ms|msecs?|millis|milliseconds?": 1e-3,
    "[uµμ]s|usecs?|micros|microseconds?": 1e-6,
    "ns|nsecs?|nanos|nanoseconds?": 1e-9,
    "mins?|minutes?": 60.0,
    "h|hours?": 3600.0,
    "days?": float(DAY_S),
}
_TIME_WORD = re.compile(
    r"t|ts|(date|unix|elapsed)?time(stamps?|s|r)?|elapsed|epoch|unix|utc|zeit|temps|tiempo|tempo"
)
_COUNTER_WORD = re.compile(r"n|i|samples?|index|idx|count|counter|seq|frame|row")
# The years 2001 to 2096 as Unix time.
_MIN_UNIX_TIME_S, _MAX_UNIX_TIME_S = 1e9, 4e9
# The years 2000 to 2099 as spreadsheet serial dates, which count days from the epoch.
_MIN_SERIAL_DATE, _MAX_SERIAL_DATE = 36526, 73050
_SERIAL_DATE_EPOCH = datetime(1899, 12, 30)
# A device's own clock has at least this fraction of steps near the median, unlike arrivals.
_MIN_REGULAR_FRACTION = 0.9
# A time that is this many ordinary steps from its neighbours is a torn number, not a gap.
TORN_STEP_RATIO = 100


@dataclass(frozen=True)
class TimeColumn:
    """A column that orders the rows in time.

    Attributes:
        parser: Reads the column's values.
        unit_s: Seconds per unit of those values, or None if the file does not state a unit.
        is_counter: Whether the column counts samples. A counter may wrap around.
        counter_modulus: The value at which the counter wraps around, if known.
        start_time: The time of the first row, if known.
        notices: Messages for the user.
    """

    parser: ColumnParser
    unit_s: float | None
    is_counter: bool = False
    counter_modulus: int | None = None
    start_time: datetime | None = None
    notices: tuple[str, ...] = ()


def is_time_name(name: str) -> bool:
    return any(map(_TIME_WORD.fullmatch, split_words(name)))


def find_time_column(
    layout: TableLayout, excluded: Collection[int] = (), has_stated_rate: bool = False
) -> TimeColumn | None:
    """Return the best time column whose index is not in `excluded`, or None.

    The order of preference is: numbers with a unit, timestamps, numbers without a unit, a counter.
    A clock with regular steps, or with `has_stated_rate` a counter that does not wrap, is
    preferred to an irregular one, which records arrivals rather than samples.
    """
    columns = {
        index: [cell for cell in cells if not is_missing(cell)]
        for index, cells in enumerate(layout.preview_columns)
        if index not in excluded
    }
    timestamp_columns = {
        index: cells
        for index, cells in columns.items()
        if 2 * sum(map(is_timestamp, cells)) > len(cells)
    }
    numeric_columns = [
        column
        for index, cells in columns.items()
        if index not in timestamp_columns and 2 * sum(map(is_number, cells)) > len(cells)
        if (column := _detect_numeric_column(layout, index))
    ]
    timestamps = _select_timestamp_column(timestamp_columns)
    candidates = [column for column in numeric_columns if column.unit_s]
    candidates += [timestamps] if timestamps else []
    without_unit = (column for column in numeric_columns if not column.unit_s)
    candidates += sorted(without_unit, key=lambda column: column.is_counter)
    if len(candidates) < 2:
        return next(iter(candidates), None)
    eligible = (column for column in candidates if has_stated_rate or not column.is_counter)
    best = next((column for column in eligible if _is_regular(layout, column)), candidates[0])
    dated = next((column for column in candidates if column.start_time or column.notices), None)
    if dated and not best.start_time:
        return replace(best, start_time=dated.start_time, notices=dated.notices)
    return best


def has_torn_first_time(layout: TableLayout, column: TimeColumn) -> bool:
    """Whether the first row's time is far from the others, as when a log starts inside a line."""
    steps = np.diff(_parse_preview(layout, column))
    if column.is_counter or steps.size < 3 or not (positive_steps := steps[steps > 0]).size:
        return False
    return bool(
        abs(steps[0]) > TORN_STEP_RATIO * np.quantile(positive_steps[1:].tolist() or [0], 0.9) > 0
    )


def convert_serial_date(days: float) -> datetime | None:
    """Return the time of a spreadsheet's serial date, or None outside the years 2000 to 2099."""
    if not _MIN_SERIAL_DATE <= days < _MAX_SERIAL_DATE:
        return None
    return _SERIAL_DATE_EPOCH + timedelta(milliseconds=round(days * DAY_S * 1000))


def _is_regular(layout: TableLayout, column: TimeColumn) -> bool:
    steps = np.diff(_parse_preview(layout, column))
    if not steps.size or (steps < 0).any() or (median_step := np.median(steps)) <= 0:
        return False
    return bool(np.mean(np.abs(steps / median_step - 1) < 0.4) >= _MIN_REGULAR_FRACTION)


def _parse_preview(layout: TableLayout, column: TimeColumn) -> list[float]:
    """Return the valid values of the preview. TableReader reports the others, by line number."""
    parser = column.parser
    # A timestamp parser has state, so the column's own must not be advanced.
    parse_cell = parser.parse_cell if parser.decimal_separator else TimestampParser().parse_cell
    values = []
    for cell in layout.preview_columns[parser.index]:
        with suppress(ValueError, OverflowError):
            values += [] if is_missing(cell) else [parse_cell(cell)]
    return values


def _select_timestamp_column(columns: dict[int, list[str]]) -> TimeColumn | None:
    """Select the time of day with the most distinct values, joined to a date column if needed."""
    time_indices = [index for index, cells in columns.items() if ":" in cells[0]]
    if not time_indices:
        return None
    time_index = max(time_indices, key=lambda index: len(set(columns[index])))
    first_cell = columns[time_index][0]
    date_index = None
    if not contains_date(first_cell):
        date_index = next((index for index in columns if index not in time_indices), None)
    if date_index is not None:
        first_cell = f"{columns[date_index][0]} {first_cell}"
    first_row_parser = TimestampParser()
    # TableReader reports an invalid cell later, with its line number.
    with suppress(ValueError, OverflowError):
        first_row_parser.parse_cell(first_cell)
    notices: tuple[str, ...] = ()
    if first_row_parser.ambiguous_date:
        notices = (
            f"The order of day and month in {first_row_parser.ambiguous_date!r} is ambiguous, so "
            "the run has no start time; write dates as 2024-01-31 to keep it.",
        )
    timestamp_parser = TimestampParser()
    parser = ColumnParser(
        time_index,
        timestamp_parser.parse_cell,
        "a time",
        prefix_index=date_index,
        parse_block=timestamp_parser.parse_block,
    )
    return TimeColumn(parser, 1.0, start_time=first_row_parser.start_time, notices=notices)


def _detect_numeric_column(layout: TableLayout, index: int) -> TimeColumn | None:
    """Return column `index` as a time or a counter, or None if it is neither."""
    label = layout.labels[index]
    words = split_words(label.name)
    unit_s = _parse_time_unit(label)
    has_sample_unit = "sample" in label.unit.lower()
    has_counter_name = has_sample_unit or any(map(_COUNTER_WORD.fullmatch, words))
    has_time_name = not has_sample_unit and is_time_name(label.name)
    if not (has_time_name or has_counter_name or unit_s):
        return None
    parser = create_number_parser(layout, index)
    values = _parse_preview(layout, TimeColumn(parser, unit_s))
    steps = np.diff(values)
    if not has_time_name:
        # Only the values show that "sample" is a counter, or that "RR [ms]" is not a time.
        if has_counter_name and steps.size and np.mean(steps == 1) > 0.9:
            return TimeColumn(parser, None, is_counter=True)
        # A slowly changing duration, such as "RR [ms]", is not a clock either.
        min_advancing = 0 if len(words) == 1 else _MIN_REGULAR_FRACTION
        if (
            not unit_s
            or np.sum(steps > 0) <= min_advancing * steps.size
            or np.mean(steps < 0) > 0.01
        ):
            return None
    return _detect_epoch(TimeColumn(parser, unit_s), values[0], steps) if values else None


def _parse_time_unit(label: ColumnLabel) -> float | None:
    for word in split_words(label.unit) + split_words(label.name)[::-1]:
        for pattern, unit_s in _TIME_UNITS_S.items():
            # "ts" abbreviates "timestamp"; it is not "t" in seconds.
            if word != "ts" and re.fullmatch(f"(?:time|t)?(?:{pattern})", word):
                return unit_s
    return None


def _detect_epoch(column: TimeColumn, first_value: float, steps: Float64Array) -> TimeColumn:
    """Add the unit and the start time to `column` if it holds Unix times or serial dates."""
    for unit_s in (column.unit_s,) if column.unit_s else (1, 1e-3, 1e-6, 1e-9):
        is_unix_time = _MIN_UNIX_TIME_S <= first_value * unit_s < _MAX_UNIX_TIME_S
        if is_unix_time and (column.unit_s or _is_waveform_rate(steps, unit_s)):
            start_time = datetime.fromtimestamp(first_value * unit_s, UTC)
            return replace(column, unit_s=unit_s, start_time=start_time)
    serial_date = convert_serial_date(first_value)
    if serial_date and column.unit_s in (None, DAY_S) and _is_waveform_rate(steps, DAY_S):
        return replace(column, unit_s=DAY_S, start_time=serial_date)
    return column


def _is_waveform_rate(steps: Float64Array, unit_s: float) -> bool:
    """Whether `steps`, in units of `unit_s`, imply more than 10 rows per second."""
    return bool(steps.size) and float(np.median(steps)) * unit_s < 0.1
