"""Reads the selected columns of a table as uniformly sampled signals."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pirlink.errors import SourceError
from pirlink.fileio.delimited.columns import create_number_parser
from pirlink.fileio.delimited.layout import TableLayout
from pirlink.fileio.delimited.reader import TableReader
from pirlink.samples import OVERLOAD_THRESHOLD, Float64Array, mask_overloads
from pirlink.sources.channels import ChannelSelection, ReadRequest, format_names
from pirlink.sources.recording import ChannelLabel, Recording, SignalReader
from pirlink.sources.segments import SegmentMap
from pirlink.sources.text.quantization import MAX_DISTINCT_VALUES, detect_quantization_grid
from pirlink.sources.text.sample_rate import SampleRateEstimator
from pirlink.sources.text.temp_column import TempFileColumn
from pirlink.sources.text.time_column import TimeColumn, is_time_name

_MAX_FILE_BYTES = 16 << 30
# A column with this many regularly empty cells has its own sample rate; they are not gaps.
_MIN_INTERLEAVED_SAMPLES = 50


class _ParsedTable(NamedTuple):
    columns: list[TempFileColumn]
    distinct_values: list[Float64Array]
    notices: list[str]


class _TimedColumn(NamedTuple):
    column: TempFileColumn
    rate_hz: float
    segments: SegmentMap


def read_table_signals(
    layout: TableLayout,
    selection: ChannelSelection,
    time_column: TimeColumn | None,
    rate_hz: float | None,
    request: ReadRequest,
) -> Recording:
    """Parse a table once, into temporary files. Every text format's reader ends with this call.

    Args:
        layout: The table's structure.
        selection: The column indices of the ECG and the PPG.
        time_column: The time column or sample counter, if any.
        rate_hz: The rate of the rows from the file's header or from --fs, if any.
        request: The user's options, whose --fs must match the time column.

    Raises:
        SourceError: The table is malformed or too large, or its rate is unknown.
    """
    if rate_hz is None and (time_column is None or time_column.is_counter):
        raise SourceError(_format_missing_rate_error(layout))
    if layout.preview.path.stat().st_size > _MAX_FILE_BYTES:
        raise SourceError(f"{layout.file_name} exceeds the limit of 16 GiB for text; split it.")
    estimator = SampleRateEstimator(layout, time_column) if time_column else None
    table = _parse_table(layout, selection.indices, time_column, estimator)

    if estimator is None:
        assert rate_hz is not None
        timed_columns = [_align_by_row_index(column, rate_hz) for column in table.columns]
    else:
        timed_columns = _align_by_time(table.columns, estimator, rate_hz)
        if time_column and time_column.unit_s:
            rates_hz = [timed.rate_hz for timed in timed_columns]
            request.check_requested_rate(rates_hz, "the time column")
    signals: dict[int | None, SignalReader] = {
        index: SignalReader(
            ChannelLabel(*layout.labels[index]),
            timed.rate_hz,
            timed.segments.sample_count,
            partial(timed.segments.read_with_gaps, timed.column.read_range),
            detect_quantization_grid(distinct_values),
        )
        for index, timed, distinct_values in zip(
            selection.indices, timed_columns, table.distinct_values, strict=True
        )
    }
    rate_notices = dict.fromkeys(estimator.notices if estimator else ())
    return Recording(
        ecg=signals.get(selection.ecg_index),
        ppg=signals.get(selection.ppg_index),
        accel=tuple(signals[index] for index in selection.accel_indices),
        start_time=estimator.start_time if estimator else None,
        notices=(selection.notice, *table.notices, *rate_notices),
    )


def _parse_table(
    layout: TableLayout,
    indices: list[int],
    time_column: TimeColumn | None,
    estimator: SampleRateEstimator | None,
) -> _ParsedTable:
    """Store the columns at `indices`, and pass the values of `time_column` to `estimator`."""
    parsers = [create_number_parser(layout, index) for index in indices]
    if time_column:
        parsers.append(time_column.parser)
    reader = TableReader(
        layout, parsers, has_time_column=time_column is not None, allow_invalid_rows=True
    )
    columns = [TempFileColumn() for _ in indices]
    distinct_values = [np.empty(0) for _ in indices]
    overload_counts = np.zeros(len(parsers), np.int64)
    for line_numbers, block in reader:
        overload_counts += [mask_overloads(values) for values in block]
        if estimator:
            block[:, estimator.find_torn_rows(line_numbers, block[-1])] = np.nan
        for channel, (column, values) in enumerate(zip(columns, block, strict=False)):
            column.append_values(values)
            if len(distinct_values[channel]) <= MAX_DISTINCT_VALUES:
                valid_values = values[~np.isnan(values)]
                distinct_values[channel] = np.union1d(distinct_values[channel], valid_values)
        if estimator and line_numbers.size:
            estimator.append_times(line_numbers, block[-1])

    names = [layout.labels[parser.index].name for parser in parsers]
    if columns[0].row_count < 2 or not any(map(len, distinct_values)):
        raise SourceError(
            f"{layout.file_name} has fewer than two samples under "
            f"{format_names(names[: len(indices)])}; give one sample per row."
        )
    overload_notices = [
        f"{name!r} has {count:,} overload value{'s' * (count > 1)} (magnitude "
        f"{OVERLOAD_THRESHOLD:g} or more), read as missing."
        for name, count in zip(names, overload_counts.tolist(), strict=True)
        if count
    ]
    return _ParsedTable(columns, distinct_values, reader.notices + overload_notices)


def _format_missing_rate_error(layout: TableLayout) -> str:
    for label, cells in zip(layout.labels, layout.preview_columns, strict=True):
        if is_time_name(label.name) and any(cells):
            return (
                f"{layout.file_name}, column {label.name!r}: expected a number or a time, got "
                f"{next(filter(None, cells))[:40]!r}; correct it, or give the rate with --fs HZ."
            )
    return (
        f"{layout.file_name} states no rate and has no time column: it has "
        f"{format_names([label.name for label in layout.labels])}; give the rate with --fs HZ."
    )


def _align_by_row_index(column: TempFileColumn, row_rate_hz: float) -> _TimedColumn:
    """Use the rate of the rows, divided by n if the column fills only every nth row."""
    stride, first_row = 0, None
    for start, values in column.read_blocks():
        rows = start + np.flatnonzero(~np.isnan(values))
        if rows.size:
            first_row = int(rows[0]) if first_row is None else first_row
            stride = int(np.gcd.reduce(rows - first_row, initial=stride))
    if stride < 2 or first_row is None or column.row_count < _MIN_INTERLEAVED_SAMPLES * stride:
        return _TimedColumn(column, row_rate_hz, SegmentMap.create_contiguous(column.row_count))
    samples = TempFileColumn()
    for start, values in column.read_blocks():
        samples.append_values(values[(first_row - start) % stride :: stride])
    segments = SegmentMap.create_contiguous(samples.row_count)
    return _TimedColumn(samples, row_rate_hz / stride, segments)


def _align_by_time(
    columns: list[TempFileColumn], estimator: SampleRateEstimator, row_rate_hz: float | None
) -> list[_TimedColumn]:
    """Fit one rate to all columns, or one to each column if they are interleaved."""
    if not _are_interleaved(columns):
        rate_hz, segments = estimator.fit_rate(estimator.row_times, row_rate_hz)
        return [_TimedColumn(column, rate_hz, segments) for column in columns]
    timed_columns = []
    for column in columns:
        samples, sample_times = TempFileColumn(), TempFileColumn()
        blocks = zip(column.read_blocks(), estimator.row_times.read_blocks(), strict=True)
        for (_, values), (_, times) in blocks:
            has_value = ~np.isnan(values)
            samples.append_values(values[has_value])
            sample_times.append_values(times[has_value])
        rate_hz, segments = estimator.fit_rate(sample_times, row_rate_hz)
        assert estimator.unit_s is not None
        start_offset = round(sample_times.read_range(0, 1)[0] * estimator.unit_s * rate_hz)
        segments = replace(segments, first_samples=segments.first_samples + start_offset)
        timed_columns.append(_TimedColumn(samples, rate_hz, segments))
    return timed_columns


def _are_interleaved(columns: list[TempFileColumn]) -> bool:
    """Whether the columns are sampled at different times, so that an empty cell is not a gap."""
    min_count = _MIN_INTERLEAVED_SAMPLES
    for blocks in zip(*(column.read_blocks() for column in columns), strict=True):
        has_value = np.array([~np.isnan(values) for _, values in blocks])
        if not has_value.any(axis=1).all():
            continue
        are_exclusive = len(has_value) > 1 and not has_value.all(axis=0).any()
        for column_has_value in has_value:
            # The cumulative number of values that are followed by an empty cell.
            skip_counts = np.cumsum(np.diff(np.flatnonzero(column_has_value)) > 1)
            if (skip_counts[min_count:] - skip_counts[:-min_count] == min_count).any():
                return True
            if are_exclusive and skip_counts[-1:].sum() >= min_count:
                return True
    return False
