"""Reads a text file of the OpenBCI GUI: `%` lines, then a table, with a header from GUI 5 on."""

from pirlink.fileio.delimited.dialect import FilePreview, detect_separators
from pirlink.fileio.delimited.layout import create_layout
from pirlink.sources.channels import ReadRequest
from pirlink.sources.formats.table import read_described_table
from pirlink.sources.formats.vendors import header
from pirlink.sources.recording import ChannelLabel, Recording

_SIGNATURE = r"^\W*OpenBCI Raw"


def is_openbci(preview: FilePreview) -> bool:
    return bool(header.search_header(preview, _SIGNATURE))


def read_openbci(preview: FilePreview, request: ReadRequest) -> Recording:
    rate_index, rate = header.require_header(
        preview, rf"Sample Rate\s*=\s*({header.NUMBER_PATTERN})", "the sample rate"
    )
    separator = detect_separators(preview)[0]
    data_start = header.find_data_start(preview, separator, rate_index + 1)
    if name_row := header.search_header(preview, r"^[\"\s]*Sample Index"):
        names = header.split_cells(name_row[1].string, separator)
    else:
        column_count = len(header.split_cells(preview.lines[data_start], separator))
        names = ["Sample Index", *(f"Channel {number}" for number in range(1, column_count))]
    labels = [ChannelLabel(name, "uV" if name.startswith("EXG") else "") for name in names]
    layout = create_layout(preview, separator, data_start, [label[:2] for label in labels])
    rate_hz = header.parse_decimal(rate[1])
    return read_described_table(layout, labels, request, rate_hz, f"line {rate_index + 1}")
