"""Reads a text export of BIOPAC AcqKnowledge.

The header has the sample interval, the channel count, and a description and a unit for each
channel. A row of column names and a row of sample counts may follow.
"""

import re

from pirlink.fileio.delimited.dialect import FilePreview, detect_separators
from pirlink.fileio.delimited.layout import create_layout
from pirlink.sources.channels import ReadRequest
from pirlink.sources.formats.table import read_described_table
from pirlink.sources.formats.vendors import header
from pirlink.sources.recording import ChannelLabel, Recording

_SAMPLE_INTERVAL = rf"^\W*({header.NUMBER_PATTERN})\s+(m?)sec/sample"
_SAMPLE_COUNT = re.compile(r"\d\d+( samples)?|samples")


def is_biopac(preview: FilePreview) -> bool:
    return bool(header.search_header(preview, _SAMPLE_INTERVAL))


def read_biopac(preview: FilePreview, request: ReadRequest) -> Recording:
    interval_index, interval = header.require_header(preview, _SAMPLE_INTERVAL, "its interval")
    interval_s = header.parse_decimal(interval[1]) * (1e-3 if interval[2] else 1)
    count_index, count = header.require_header(
        preview, r"^\W*(\d+)\s+channels?", "the channel count", interval_index
    )
    separator, channel_count = detect_separators(preview)[0], int(count[1])
    header_end = count_index + 1 + 2 * channel_count
    fields = [
        line.strip(f'" \t{separator}') for line in preview.lines[count_index + 1 : header_end]
    ]

    data_start = header.find_data_start(preview, separator, header_end)
    header_rows = (
        header.split_cells(line, separator) for line in preview.lines[header_end:data_start]
    )
    names = [cell for row in header_rows for cell in row if re.fullmatch(r"(?i)CH\d+", cell)]
    names = names or [f"CH{number}" for number in range(1, channel_count + 1)]
    # Samples are scaled to physical units, so they are not all integers above 9.
    if all(map(_SAMPLE_COUNT.fullmatch, header.split_cells(preview.lines[data_start], separator))):
        data_start = header.find_data_start(preview, separator, data_start + 1)
    labels = list(map(ChannelLabel, names, fields[1::2], fields[::2]))
    if len(header.split_cells(preview.lines[data_start], separator)) > channel_count:
        # The optional horizontal scale is often in minutes, rounded too coarsely to be useful.
        labels.insert(0, ChannelLabel("Horizontal scale"))
    layout = create_layout(preview, separator, data_start, [label[:2] for label in labels])
    rate_hz = 1 / interval_s if interval_s else 0
    return read_described_table(layout, labels, request, rate_hz, f"line {interval_index + 1}")
