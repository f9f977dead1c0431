"""Reads a table whose rows belong to different sensors, named in one of its columns."""

import re
from dataclasses import replace
from itertools import pairwise

from pirlink.errors import SourceError
from pirlink.fileio.delimited.dialect import split_line
from pirlink.fileio.delimited.layout import TableLayout
from pirlink.fileio.delimited.numbers import is_number, is_text
from pirlink.sources.channel_names import infer_signal_kinds, split_words
from pirlink.sources.channels import ReadRequest, format_names
from pirlink.sources.formats.table import read_converted_table
from pirlink.sources.recording import Recording
from pirlink.sources.text.time_column import find_time_column

_SENSOR_WORD = re.compile(r"sensor|channel|ch|device|source|stream|signal|type|id|lead|name")
_MAX_SENSOR_COUNT = 16
# A column of events or activities changes less often than this fraction of rows.
_MIN_CHANGE_FRACTION = 0.005
_MIN_ROWS_PER_SENSOR = 8


def find_sensor_column(layout: TableLayout) -> int | None:
    """Return the index of a column that alternates between a few sensors, or None."""
    for index, (label, column) in enumerate(
        zip(layout.labels, layout.preview_columns, strict=True)
    ):
        sensors = _list_sensors(column)
        cells = [cell for cell in column if cell in sensors]
        change_count = sum(first != second for first, second in pairwise(cells))
        is_named = all(map(_SENSOR_WORD.fullmatch, split_words(label.name) or [""]))
        if (
            1 < len(sensors) <= _MAX_SENSOR_COUNT
            and len(layout.labels) > 1
            and 2 * len(cells) > len(column)
            and change_count > max(2, _MIN_CHANGE_FRACTION * len(cells))
            and (is_named or any(is_text(name) and _is_signal(name) for name in sensors))
        ):
            return index
    return None


def read_long_table(layout: TableLayout, sensor_index: int, request: ReadRequest) -> Recording:
    """Give each sensor its own column, beside the time column."""
    sensors = _list_sensors(layout.preview_columns[sensor_index])
    time_column = find_time_column(layout, [sensor_index])
    time_index = time_column.parser.index if time_column else None
    value_indices = [
        index
        for index, cells in enumerate(layout.preview_columns)
        if index not in (sensor_index, time_index) and any(map(is_number, cells))
    ]
    if time_index is None or len(value_indices) != 1:
        raise SourceError(
            f"The column {layout.labels[sensor_index].name!r} of {layout.file_name} alternates "
            f"between the sensors {format_names(sensors)}; give each sensor its own column or file."
        )
    (value_index,) = value_indices
    value_name, sensor_name = layout.labels[value_index].name, layout.labels[sensor_index].name
    if value_name in (request.ecg, request.ppg) and not any(map(_is_signal, sensors)):
        raise SourceError(
            f"The column {value_name!r} of {layout.file_name} mixes the sensors in the column "
            f"{sensor_name!r}; choose one of {format_names(sensors)} instead."
        )

    def convert_line(line: str) -> list[str]:
        cells = split_line(line, layout.separator)
        if len(cells) <= max(time_index, value_index, sensor_index):
            return [line]
        sensor = cells[sensor_index].casefold()
        values = (cells[value_index] if sensor == name.casefold() else "" for name in sensors)
        return [*values, cells[time_index]]

    # Each sensor's rows count as a channel, so naming the shared column selects nothing.
    ecg, ppg = (None if name == value_name else name for name in (request.ecg, request.ppg))
    time_name, time_unit = layout.labels[time_index]
    names = [*sensors, f"{time_name} [{time_unit}]" if time_unit else time_name]
    recording = read_converted_table(
        replace(request, ecg=ecg, ppg=ppg), layout.preview, layout.data_start, names, convert_line
    )
    notice = f"The rows are split into channels by the column {sensor_name!r}."
    return replace(recording, notices=(notice, *recording.notices))


def _list_sensors(cells: list[str]) -> list[str]:
    distinct_cells = [cell for cell in dict.fromkeys(cells) if cell]
    if len(distinct_cells) > 2 * _MAX_SENSOR_COUNT:
        return []
    return [cell for cell in distinct_cells if cells.count(cell) >= _MIN_ROWS_PER_SENSOR]


def _is_signal(name: str) -> bool:
    # "V" alone is more likely a beat label than a lead.
    return len(name) > 1 and bool(infer_signal_kinds(name))
