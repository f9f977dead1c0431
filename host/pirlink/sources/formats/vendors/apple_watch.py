"""Reads an Apple Watch ECG export in any language.

The header's keys are localized, so it is parsed by position: the device model, the sample rate, the
lead and the unit, in that order. The name and date of birth, which precede them, are not read.
"""

import re
from dataclasses import replace
from datetime import datetime

from pirlink.fileio.delimited.dialect import FilePreview
from pirlink.sources.channels import ReadRequest
from pirlink.sources.formats.table import read_converted_table
from pirlink.sources.formats.vendors import header
from pirlink.sources.recording import Recording

_DEVICE_MODEL = r"\bWatch\d+\W\d+"
_RECORDED_TIME = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d [-+]\d{4}"
# Groups: the integer part, which may have grouped digits, and the fraction. A spreadsheet splits a
# value at its decimal comma, and saves the two cells with its own separator.
_SAMPLE = re.compile(r"\"?([-\u2212]?\d[\d.,\s'\u2019]*?)(?:\"?[.,;\t|] ?\"?(\d+))?\"?[,;|\"\s]*")


def is_apple_watch(preview: FilePreview) -> bool:
    device = header.search_header(preview, _DEVICE_MODEL)
    # A table with a column of device models has no single-column samples.
    return bool(device) and any(map(_SAMPLE.fullmatch, preview.lines[-5:]))


def read_apple_watch(preview: FilePreview, request: ReadRequest) -> Recording:
    device_index, _ = header.require_header(preview, _DEVICE_MODEL, "the device model")
    rate_index, rate = header.require_header(
        preview, rf"^\D+({header.NUMBER_PATTERN})\s*[^\W\d]", "the sample rate", device_index + 1
    )
    rate_hz = header.parse_decimal(rate[1])
    request.check_requested_rate([rate_hz], f"line {rate_index + 1}")
    data_start, _ = header.require_header(
        preview, f"^{_SAMPLE.pattern}$", "samples", rate_index + 1
    )
    recording = read_converted_table(
        replace(request, fs=rate_hz), preview, data_start, ["ECG lead I (uV)"], _convert_sample
    )
    recorded = header.search_header(preview, _RECORDED_TIME)
    start_time = datetime.strptime(recorded[1][0], "%Y-%m-%d %H:%M:%S %z") if recorded else None
    return replace(recording, start_time=start_time)


def _convert_sample(line: str) -> list[str]:
    match = _SAMPLE.fullmatch(line)
    if not match:
        return [line]
    integer = re.sub(r"[^-\d]", "", match[1].replace("\u2212", "-"))
    return [f"{integer}.{match[2] or 0}"]
