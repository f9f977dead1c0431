"""Reads the first lines of a text file and detects the separator between its cells."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

from charset_normalizer import from_bytes

from pirlink.errors import SourceError

PREVIEW_BYTES = 1 << 17
_PREVIEW_LINES = 1000
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
# In order of preference. The comma is late because it may be a decimal separator. The space
# represents any run of whitespace.
_SEPARATORS = "\t;|, "


@dataclass(frozen=True)
class FilePreview:
    """A text file's encoding and its first complete lines, without line endings."""

    path: Path
    encoding: str
    lines: list[str]


def read_preview(path: Path, supported_formats: str) -> FilePreview:
    """Read up to 1,000 lines or 128 KiB of `path`.

    Args:
        path: The file.
        supported_formats: The formats that the error for a binary file suggests.

    Raises:
        SourceError: The file is binary or empty.
    """
    with path.open("rb") as file:
        prefix = file.read(PREVIEW_BYTES)
    decoded = from_bytes(prefix, cp_isolation=_ENCODINGS, threshold=1).best()
    if decoded is None or "\0" in str(decoded):
        raise SourceError(
            f"{path.name} is not text (it contains NUL or other binary bytes); "
            f"give {supported_formats}."
        )
    lines = re.split(r"\r\n|\r|\n", str(decoded), maxsplit=_PREVIEW_LINES)
    if len(lines) > _PREVIEW_LINES or len(prefix) == PREVIEW_BYTES:
        lines.pop()
    if not any(line.strip() for line in lines):
        reason = "is empty" if len(prefix) < PREVIEW_BYTES else "has no row in its first 128 KiB"
        raise SourceError(f"{path.name} {reason}; give a table with one sample per row.")
    return FilePreview(path, decoded.encoding, lines)


def split_line(line: str, separator: str) -> list[str]:
    """Return the cells of `line`, without quotes or surrounding whitespace."""
    line = line.strip().replace("\t", " ") if separator == " " else line
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip().strip("'") for cell in cells]


def detect_separators(preview: FilePreview) -> list[str]:
    """Return the separators that split most data rows, best first.

    The list always ends with ";", which leaves a single column of decimal commas unsplit.
    """
    lines = [line for line in preview.lines if re.search(r"\d", line) and not line.startswith("#")]
    lines = lines[len(lines) // 2 :]
    separators = [
        separator
        for separator in _SEPARATORS
        if 2 * sum(len(split_line(line, separator)) > 1 for line in lines) > len(lines)
    ]
    return [*separators, ";"]
