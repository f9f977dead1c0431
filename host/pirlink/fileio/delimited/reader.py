"""Streams the columns of a table in blocks, and reports errors by line and column."""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, TextIO

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pirlink.errors import SourceError
from pirlink.fileio.delimited.columns import ColumnParser
from pirlink.fileio.delimited.dialect import PREVIEW_BYTES, split_line
from pirlink.fileio.delimited.layout import TableLayout

BLOCK_CHARACTERS = 1 << 21
_MAX_FOOTER_LINES = 50
# More invalid rows than this are a wrong format, not interruptions of a log.
_MAX_INVALID_FRACTION = 0.05
# A serial log's marker for a sample that was not taken, as the AD8232's example sketch prints it.
_LEAD_OFF_ROW = re.compile(r"(?i)(.*\W)?(!|leads?[ _-]?off)\W*")
# Without a time column, this many consecutive empty rows are missing samples, not spacing.
_MIN_GAP_ROWS = 4
# A spreadsheet error such as #DIV/0! is not a comment.
_COMMENT = re.compile(r"\s*(#(?![A-Z/0]+[!?])|//|%)")


class RowBlock(NamedTuple):
    """Consecutive data rows. `values` has the shape (columns, rows), with NaN if missing."""

    line_numbers: NDArray[np.intp]
    values: NDArray[np.float64]


@dataclass
class _TextBlock:
    """Complete lines of the file. Most blocks are parsed without being split into `lines`."""

    text: str
    first_line_number: int
    is_last: bool

    @cached_property
    def line_count(self) -> int:
        return self.text.count("\n") + (not self.text.endswith("\n"))

    @cached_property
    def lines(self) -> list[str]:
        return self.text.removesuffix("\n").split("\n")


class TableReader:
    """Iterates over the `RowBlock`s of a table, skipping comments and repeated headers.

    Args:
        layout: The table's structure.
        parsers: One parser for each column to read.
        has_time_column: If True, empty rows are skipped. If False, they may be missing samples.
        allow_footer: Whether invalid lines after the last data row are ignored, with a notice.
        allow_invalid_rows: Whether a few invalid rows, and any number of lead-off markers, are
            missing samples, with a notice. Otherwise each is an error.
        is_truncated: Given a last line that has no line ending, and the lines before it, returns
            whether it is incomplete. An incomplete line is ignored, with a notice.

    Attributes:
        notices: Messages for the user, complete once the iteration has ended.
    """

    def __init__(
        self,
        layout: TableLayout,
        parsers: list[ColumnParser],
        *,
        has_time_column: bool,
        allow_footer: bool = True,
        allow_invalid_rows: bool = False,
        is_truncated: Callable[[str, list[str]], bool] | None = None,
    ) -> None:
        self._layout, self._parsers = layout, parsers
        self._has_time_column, self._allow_footer = has_time_column, allow_footer
        self._is_truncated, self._allow_invalid_rows = is_truncated, allow_invalid_rows
        self._invalid_row_count = self._first_invalid_line = 0
        self.notices: list[str] = []

    def __iter__(self) -> Iterator[RowBlock]:
        preview = self._layout.preview
        with preview.path.open(encoding=preview.encoding, errors="replace") as file:
            line_number = 1 + sum(1 for _ in islice(file, self._layout.data_start))
            text = _read_complete_lines(file)
            while text:
                next_text = _read_complete_lines(file)
                # Keep a footer in the same block as the last data row.
                if _has_at_most_lines(next_text, _MAX_FOOTER_LINES):
                    text, next_text = text + next_text, _read_complete_lines(file)
                if next_text:
                    end = _find_end_of_last_data_line(text)
                    text, next_text = text[:end], text[end:] + next_text
                else:
                    text = self._remove_truncated_line(text)
                block = _TextBlock(text, line_number, is_last=not next_text)
                yield self._parse_block(block)
                line_number += block.line_count
                text = next_text
        if count := self._invalid_row_count:
            self.notices.append(
                f"{count:,} row{'s have' if count > 1 else ' has'} no valid sample, from line "
                f"{self._first_invalid_line:,} on; each is read as a gap."
            )

    def _remove_truncated_line(self, text: str) -> str:
        previous_text, _, last_line = text.rpartition("\n")
        if not (self._is_truncated and previous_text and last_line):
            return text
        if not self._is_truncated(last_line, previous_text.split("\n")):
            return text
        self.notices.append("The file ends inside a row, so it may be truncated.")
        return previous_text + "\n"

    def _parse_block(self, block: _TextBlock) -> RowBlock:
        frame = self._tokenize_block(block)
        row_count = len(frame)
        values = np.empty((len(self._parsers), row_count))
        # Error messages by row index, each to follow the file name and line number.
        errors: dict[int, str] = {}
        for output, parser in zip(values, self._parsers, strict=True):
            output[:] = self._parse_column(frame, parser, errors)
        for row in np.flatnonzero(frame[frame.columns[-1]].notna()).tolist():
            if (cell := str(frame.iat[row, -1]).strip()) and not _COMMENT.match(cell):
                errors[row] = f": the row has more than {len(self._layout.labels)} cells"

        is_kept = np.ones(row_count, bool)
        is_kept[list(errors)] = False
        is_all_missing = np.isnan(values).all(axis=0) & is_kept
        data_rows = np.flatnonzero(is_kept & ~is_all_missing)
        data_end = int(data_rows[-1]) + 1 if data_rows.size else 0
        invalid_rows = self._find_invalid_rows(block, errors, data_end)
        values[:, invalid_rows] = np.nan
        is_kept[invalid_rows] = not self._has_time_column
        if self._has_time_column:
            is_kept &= ~is_all_missing
        elif is_all_missing.any():
            end = data_end if block.is_last else row_count
            is_kept &= ~self._find_spacing_rows(block, is_all_missing, end)
        line_numbers = block.first_line_number + np.flatnonzero(is_kept)
        return RowBlock(line_numbers, values if is_kept.all() else values[:, is_kept])

    def _find_invalid_rows(
        self, block: _TextBlock, errors: dict[int, str], data_end: int
    ) -> list[int]:
        """Return the rows of `errors` that are missing samples, or raise the first of them.

        Comments, repeated headers and the footer are neither.
        """
        may_have_footer = self._allow_footer and block.is_last and data_end
        rows, unexplained_rows = [], []
        for row in sorted(errors):
            if may_have_footer and row >= max(data_end, block.line_count - _MAX_FOOTER_LINES):
                line_number = block.first_line_number + row
                self.notices.append(f"The text from line {line_number:,} on is not read.")
                break
            if not self._is_comment_or_header(block.lines[row]):
                rows.append(row)
                if not (self._allow_invalid_rows and _LEAD_OFF_ROW.fullmatch(block.lines[row])):
                    unexplained_rows.append(row)
        if (
            len(unexplained_rows)
            > self._allow_invalid_rows * _MAX_INVALID_FRACTION * block.line_count
        ):
            row = unexplained_rows[0]
            raise SourceError(
                f"{self._layout.file_name}, line {block.first_line_number + row:,}{errors[row]}; "
                "correct or remove that line."
            )
        if rows and not self._invalid_row_count:
            self._first_invalid_line = block.first_line_number + rows[0]
        self._invalid_row_count += len(rows)
        return rows

    def _tokenize_block(self, block: _TextBlock) -> pd.DataFrame:
        """Return one row for each line of `block`."""
        try:
            frame = self._read_csv(block.text)
            if len(frame) != block.line_count:
                _join_quoted_lines(block.lines)
                frame = self._read_csv("\n".join(block.lines) + "\n")
        except pd.errors.ParserError:
            frame = None
        if frame is None or len(frame) != block.line_count:
            row = next((row for row, line in enumerate(block.lines) if line.count('"') % 2), 0)
            raise SourceError(
                f"{self._layout.file_name}, line {block.first_line_number + row:,}: unmatched "
                "quotation mark; remove it."
            )
        return frame

    def _read_csv(self, text: str) -> pd.DataFrame:
        """Parse `text` with one extra column, which reveals rows that have too many cells."""
        separator = self._layout.separator
        column_count = len(self._layout.labels) + 1
        has_decimal_comma = any(parser.decimal_separator == "," for parser in self._parsers)
        decimal_separator = "," if has_decimal_comma and separator != "," else "."
        dtypes: dict[Any, Any] = {}
        for parser in self._parsers:
            if parser.decimal_separator != decimal_separator:
                dtypes[parser.index] = "category" if parser.is_categorical else object
            if parser.prefix_index is not None:
                dtypes[parser.prefix_index] = object
        # A placeholder header fixes the column count, whatever the first row contains.
        header = separator.join("." * (column_count + 1))
        # pandas warns when it drops the cells after the extra column.
        with warnings.catch_warnings(action="ignore"):
            return pd.read_csv(
                io.BytesIO(f"{header}\n{text}".encode()),
                sep=r"\s+" if separator == " " else separator,
                header=0,
                names=range(column_count + 1),
                usecols=range(column_count),
                index_col=False,
                decimal=decimal_separator,
                dtype=dtypes,
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
            )

    def _parse_column(
        self, frame: pd.DataFrame, parser: ColumnParser, errors: dict[int, str]
    ) -> NDArray[np.float64]:
        """Return a column's values, and add its invalid cells to `errors`."""
        cells = frame[parser.index]
        if cells.dtype.kind in "fiu":
            return cells.to_numpy(np.float64)
        if parser.prefix_index is not None:
            cells = frame[parser.prefix_index].fillna("") + " " + cells
        if parser.parse_block and (values := parser.parse_block(cells)) is not None:
            return values
        # Parse each distinct cell once, in row order, because a parser may have state. An empty
        # cell has the code -1, which selects the final NaN.
        codes, distinct_cells = pd.factorize(cells)
        distinct_values = [np.nan] * (len(distinct_cells) + 1)
        invalid_codes = []
        for code, cell in enumerate(distinct_cells.tolist()):
            try:
                distinct_values[code] = parser.parse_cell(str(cell))
            except (ValueError, OverflowError):
                invalid_codes.append(code)
        name = self._layout.labels[parser.index].name
        for row in np.flatnonzero(np.isin(codes, invalid_codes)).tolist():
            cell = str(distinct_cells[codes[row]])[:40]
            errors.setdefault(row, f", column {name!r}: expected {parser.expected}, got {cell!r}")
        return np.array(distinct_values, np.float64)[codes]

    def _is_comment_or_header(self, line: str) -> bool:
        if _COMMENT.match(line):
            return True
        header = self._layout.header_cells
        could_be_header = bool(header) and len(line) < PREVIEW_BYTES
        return could_be_header and split_line(line, self._layout.separator) == header

    def _find_spacing_rows(
        self, block: _TextBlock, is_all_missing: NDArray[np.bool_], data_end: int
    ) -> NDArray[np.bool_]:
        """Flag the empty rows that are not missing samples, in a table without a time column."""
        layout = self._layout
        # A blank line has no separator; an empty row has nothing except separators.
        is_blank, is_empty = np.zeros((2, block.line_count), bool)
        for row in np.flatnonzero(is_all_missing):
            line = block.lines[row]
            is_blank[row] = not line.strip() and "\t" not in line
            is_empty[row] = not line.replace(layout.separator, "").strip()
        # A blank line is a missing sample only in a single column that is not double-spaced.
        is_double_spaced = is_blank[::2].all() or is_blank[1::2].all()
        is_spacing = is_blank & (len(layout.labels) > 1 or is_double_spaced)
        is_spacing[data_end:] |= is_empty[data_end:]
        ambiguous_rows = np.flatnonzero(is_empty & ~is_spacing)
        for run in np.split(ambiguous_rows, 1 + np.flatnonzero(np.diff(ambiguous_rows) > 1)):
            if 0 < len(run) < _MIN_GAP_ROWS:
                line_number = block.first_line_number + run[0]
                if line_number > layout.data_start + 1:
                    raise SourceError(
                        f"{layout.file_name}, line {line_number:,} is empty, which without a time "
                        "column could be a missing sample or spacing; write NaN or delete it."
                    )
                is_spacing[run] = True
        return is_spacing


def _read_complete_lines(file: TextIO) -> str:
    # Concatenated exports repeat U+FEFF at the start of each part.
    return (file.read(BLOCK_CHARACTERS) + file.readline()).replace("\ufeff", "")


def _has_at_most_lines(text: str, line_count: int) -> bool:
    return len(text.split("\n", line_count + 1)) <= line_count + 1


def _find_end_of_last_data_line(text: str) -> int:
    """Return the offset after the last line with a digit, so that no run of empty rows is split."""
    end = len(text)
    while end:
        start = text.rfind("\n", 0, end - 1) + 1
        if re.search(r"\d", text[start:end]):
            return end
        end = start
    return len(text)


def _join_quoted_lines(lines: list[str]) -> None:
    """Join each multi-line quoted cell in place. Blank lines preserve the line numbers."""
    opening_index = None
    for index, line in enumerate(lines):
        if opening_index is not None:
            lines[opening_index] = f"{lines[opening_index].rstrip()} {line}"
            lines[index] = ""
        if line.count('"') % 2:
            opening_index = index if opening_index is None else None
