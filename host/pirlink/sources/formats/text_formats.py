"""Selects the reader of a text recording: a vendor format by its signature, or the generic table.

A vendor reader does not parse rows itself. It describes its table to `read_described_table`, or
maps each line to cells for `read_converted_table`.
"""

import logging
from collections.abc import Callable
from typing import NamedTuple

from pirlink.fileio.delimited.dialect import FilePreview, read_preview
from pirlink.sources.channels import ReadRequest
from pirlink.sources.formats.long_table import find_sensor_column, read_long_table
from pirlink.sources.formats.table import detect_table_layout, read_table
from pirlink.sources.formats.vendors import (
    apple_watch,
    biopac,
    empatica,
    labchart,
    openbci,
    opensignals,
    serial_log,
    shimmer,
)
from pirlink.sources.recording import Recording

logger = logging.getLogger(__name__)


class VendorFormat(NamedTuple):
    name: str
    has_signature: Callable[[FilePreview], bool]
    read_recording: Callable[[FilePreview, ReadRequest], Recording]


VENDOR_FORMATS = (
    VendorFormat("OpenSignals", opensignals.is_opensignals, opensignals.read_opensignals),
    VendorFormat("Apple Watch", apple_watch.is_apple_watch, apple_watch.read_apple_watch),
    VendorFormat("OpenBCI", openbci.is_openbci, openbci.read_openbci),
    VendorFormat("LabChart", labchart.is_labchart, labchart.read_labchart),
    VendorFormat("Shimmer", shimmer.is_shimmer, shimmer.read_shimmer),
    VendorFormat("BIOPAC", biopac.is_biopac, biopac.read_biopac),
    VendorFormat("Empatica", empatica.is_empatica, empatica.read_empatica),
    VendorFormat("serial log", serial_log.is_serial_log, serial_log.read_serial_log),
)


def read_text_recording(request: ReadRequest) -> Recording:
    preview = read_preview(request.path, "a recording in one of the documented formats")
    for vendor_format in VENDOR_FORMATS:
        if vendor_format.has_signature(preview):
            logger.debug("%s has the %s format", request.path, vendor_format.name)
            return vendor_format.read_recording(preview, request)
    layout = detect_table_layout(preview)
    if (sensor_index := find_sensor_column(layout)) is not None:
        return read_long_table(layout, sensor_index, request)
    return read_table(layout, request)
