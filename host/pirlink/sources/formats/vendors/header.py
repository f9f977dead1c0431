"""Helpers for the lines above a vendor's table."""

import re

from pirlink.errors import SourceError
from pirlink.fileio.delimited.dialect import FilePreview, split_line
from pirlink.fileio.delimited.numbers import is_number

NUMBER_PATTERN = r"\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?"
_MAX_HEADER_LINES = 100


def search_header(
    preview: FilePreview, pattern: str, start: int = 0
) -> tuple[int, re.Match[str]] | None:
    """Return the index and the match of the first header line from `start` that has `pattern`."""
    for index, line in enumerate(preview.lines[start:_MAX_HEADER_LINES], start):
        if match := re.search(pattern, line, re.IGNORECASE):
            return index, match
    return None


def require_header(
    preview: FilePreview, pattern: str, description: str, start: int = 0
) -> tuple[int, re.Match[str]]:
    """Like `search_header`, but raises SourceError, naming `description`, if there is no match."""
    if result := search_header(preview, pattern, start):
        return result
    raise SourceError(f"{preview.path.name} lacks {description}; export the recording again.")


def parse_decimal(text: str) -> float:
    return float(text.replace(",", "."))


def split_cells(line: str, separator: str) -> list[str]:
    """Return the cells of `line`, without trailing empty ones."""
    cells = split_line(line, separator)
    while cells and not cells[-1]:
        cells.pop()
    return cells


def find_data_start(preview: FilePreview, separator: str, start: int) -> int:
    """Return the index of the first line from `start` whose first cell is a number."""
    for index, line in enumerate(preview.lines[start:], start):
        if any(map(is_number, split_line(line, separator)[:1])):
            return index
    raise SourceError(f"{preview.path.name} has a header but no samples; export it again.")
