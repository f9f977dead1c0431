"""Reads BVP.csv from an Empatica E4: the start time, the sample rate, then one sample per line."""

import re
from dataclasses import replace
from datetime import UTC, datetime

from pirlink.fileio.delimited.dialect import FilePreview
from pirlink.fileio.delimited.layout import create_layout
from pirlink.sources.channels import ReadRequest
from pirlink.sources.formats.table import read_described_table
from pirlink.sources.formats.vendors import header
from pirlink.sources.recording import ChannelLabel, Recording

_START_TIME = r"^\"?(?:([123]\d{9}(?:[.,]\d+)?)|(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d))\"?\W*$"
# The rates of the E4's one-column files. Only the blood volume pulse is a waveform.
_SAMPLE_RATE = re.compile(r"\"?(1|4|64)(?:[.,]0+)?\"?\W*")


def is_empatica(preview: FilePreview) -> bool:
    return _find_header(preview) is not None


def read_empatica(preview: FilePreview, request: ReadRequest) -> Recording:
    found_header = _find_header(preview)
    assert found_header
    start, rate_index, rate_hz = found_header
    layout = create_layout(preview, ";", rate_index + 1, [("BVP", "")])
    recording = read_described_table(
        layout, [ChannelLabel("BVP")], request, rate_hz, f"line {rate_index + 1}"
    )
    if start[1]:
        start_time = datetime.fromtimestamp(header.parse_decimal(start[1]), UTC)
    else:
        start_time = datetime.fromisoformat(start[2]).replace(tzinfo=UTC)
    return replace(recording, start_time=start_time)


def _find_header(preview: FilePreview) -> tuple[re.Match[str], int, float] | None:
    """Return the match of the start time, the index of the rate's line, and the rate in Hz."""
    if start := header.search_header(preview, _START_TIME):
        following = header.search_header(preview, r"\w", start[0] + 1)
        if following and (rate := _SAMPLE_RATE.fullmatch(following[1].string)):
            return start[1], following[0], float(rate[1])
    return None
