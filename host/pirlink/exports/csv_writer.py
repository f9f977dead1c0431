"""Writes CSV and TSV files that are safe to open in a spreadsheet."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import TextIO

from pirlink.runfile.clock import RunClock

# In some locales a spreadsheet also starts a cell after a semicolon or a tab.
_FORMULA_START = re.compile(r"(^|[;\t\n])(?=[\s\"]*[-=+@])")


def escape_formulas(text: str) -> str:
    """Insert an apostrophe wherever a spreadsheet could evaluate `text` as a formula."""
    return _FORMULA_START.sub(r"\1'", text.replace("\r\n", "\n").replace("\r", "\n"))


def format_clock_time(clock: RunClock, time_s: float) -> str | None:
    """Return the clock time at `time_s` in ISO 8601, or None if it is unknown."""
    clock_time = clock.get_clock_time(time_s)
    return clock_time.isoformat(timespec="milliseconds") if clock_time else None


class CsvWriter:
    def __init__(self, file: TextIO, delimiter: str) -> None:
        self.file, self.delimiter = file, delimiter
        # `writerow` returns the result of its file's `write`, which here is the formatted line.
        self.format_row: Callable[[Sequence[object]], str] = csv.writer(
            SimpleNamespace(write=str), delimiter=delimiter, lineterminator="\n"
        ).writerow

    def write_rows(self, rows: Iterable[Sequence[object]]) -> None:
        self.file.writelines(map(self.format_row, rows))


@contextmanager
def open_csv(path: Path, header: Sequence[str]) -> Iterator[CsvWriter]:
    """Create `path` with a header row. The delimiter is a tab if the suffix is .tsv."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = CsvWriter(file, "\t" if path.suffix.lower() == ".tsv" else ",")
        writer.write_rows([header])
        yield writer
