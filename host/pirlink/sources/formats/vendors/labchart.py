"""Reads a text export of ADInstruments LabChart: `Key=` lines above a table with no header row."""

from dataclasses import replace

from pirlink.fileio.delimited.dialect import FilePreview, detect_separators
from pirlink.fileio.delimited.layout import create_layout
from pirlink.fileio.delimited.numbers import is_value
from pirlink.sources.channels import ReadRequest
from pirlink.sources.formats.table import read_described_table
from pirlink.sources.formats.vendors import header
from pirlink.sources.recording import ChannelLabel, Recording
from pirlink.sources.text.time_column import convert_serial_date

_INTERVAL = rf"^\W*Interval=\W*?({header.NUMBER_PATTERN})\s*(m?)s\b"
_CHANNEL_TITLES = r"^\W*ChannelTitle="


def is_labchart(preview: FilePreview) -> bool:
    return all(header.search_header(preview, pattern) for pattern in (_INTERVAL, _CHANNEL_TITLES))


def read_labchart(preview: FilePreview, request: ReadRequest) -> Recording:
    interval_index, interval = header.require_header(preview, _INTERVAL, "its interval")
    interval_s = header.parse_decimal(interval[1]) * (1e-3 if interval[2] else 1)
    separator = detect_separators(preview)[0]
    titles_index, titles = header.require_header(preview, _CHANNEL_TITLES, "its channel titles")
    names = header.split_cells(titles.string, separator)[1:]
    unit_line = header.search_header(preview, r"^\W*UnitName=")
    units = header.split_cells(unit_line[1].string, separator)[1:] if unit_line else []
    units = [unit.strip("*") for unit in units] + [""] * len(names)
    labels = list(map(ChannelLabel, names, units))

    data_start, first_row = header.require_header(
        preview, r"^[^=]*\d[^=]*$", "samples", titles_index + 1
    )
    extra_count = sum(map(is_value, header.split_cells(first_row.string, separator))) - len(names)
    leading_labels = [ChannelLabel("Time", "s"), ChannelLabel("Date")][: max(extra_count, 0)]
    labels = leading_labels + labels
    layout = create_layout(preview, separator, data_start, [label[:2] for label in labels])
    rate_hz = 1 / interval_s if interval_s else 0
    recording = read_described_table(layout, labels, request, rate_hz, f"line {interval_index + 1}")
    if start := header.search_header(preview, rf"^\W*ExcelDateTime=\W*({header.NUMBER_PATTERN})"):
        return replace(recording, start_time=convert_serial_date(header.parse_decimal(start[1][1])))
    return recording
