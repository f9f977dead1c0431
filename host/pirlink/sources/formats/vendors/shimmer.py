"""Reads a Shimmer Consensys export: a row of names, a row of units, then the table."""

from pirlink.fileio.delimited.dialect import FilePreview, detect_separators
from pirlink.fileio.delimited.layout import create_layout
from pirlink.sources.channels import ReadRequest
from pirlink.sources.formats.table import read_described_table
from pirlink.sources.formats.vendors import header
from pirlink.sources.recording import ChannelLabel, Recording

_SIGNATURE = r"_Timestamp\w*_(?:UN)?CAL\b"
# The standard lead that each pair of electrodes measures.
_LEADS = {"_LL-RA": "II", "_LA-RA": "I", "_LL-LA": "III"}


def is_shimmer(preview: FilePreview) -> bool:
    return bool(header.search_header(preview, _SIGNATURE))


def read_shimmer(preview: FilePreview, request: ReadRequest) -> Recording:
    names_index, name_row = header.require_header(preview, _SIGNATURE, "its column names")
    separator = detect_separators(preview)[0]
    units_index, unit_row = header.require_header(preview, r"\w", "units", names_index + 1)
    names = header.split_cells(name_row.string, separator)
    is_unit_row = not unit_row.string.lstrip('" ')[:1].isdigit()
    units = header.split_cells(unit_row.string, separator) if is_unit_row else []
    labels = [
        ChannelLabel(
            name,
            "" if unit == "no_units" else unit,
            next((lead for pair, lead in _LEADS.items() if pair in name.upper()), ""),
        )
        for name, unit in zip(names, units + [""] * len(names), strict=False)
    ]
    data_start = units_index + is_unit_row
    layout = create_layout(preview, separator, data_start, [label[:2] for label in labels])
    return read_described_table(layout, labels, request)
