"""Finds a table's header, unit row and first data row in a file's preview."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pirlink.errors import SourceError
from pirlink.fileio.delimited.dialect import FilePreview, detect_separators, split_line
from pirlink.fileio.delimited.numbers import is_text, is_value

logger = logging.getLogger(__name__)

# Tests whether a header cell names a quantity that the caller reads.
NamePredicate = Callable[[str], bool]

# This many data rows with no text row between them start the table's body.
_MIN_BODY_ROWS = 6
_UNIT = r"[munµμ]?(?:v|s|secs?)|(?:milli|micro|nano)?(?:volts?|seconds?)|min(?:utes?)?|hours?"
_UNIT_CELL = re.compile(
    rf"[(\[]?(?:{_UNIT}|[munµμ]a|nu|a\.?u\.?|adu|counts?|[hms:.]+|mmhg|%|-|pm)[)\]]?", re.I
)
_NAME_AND_UNIT = re.compile(rf"(.+?)(?:\s*[(\[](.*)[)\]]|(?:[ _/]+|\s+in\s+)({_UNIT}))", re.I)
# In "Lead V" the V is not a unit, nor is the II in "ECG (II)".
_LEAD_PREFIX = re.compile("lead|.*ecg.*lead", re.I)
_NAME_QUALIFIER = re.compile(r"\b(ecg|ekg|ppg|pleth|ir|red|green|lead|i+|raw|filt\w*)\b", re.I)


class ColumnLabel(NamedTuple):
    name: str
    unit: str = ""


@dataclass(frozen=True)
class TableLayout:
    """The structure of a table.

    Attributes:
        preview: The file and its first lines.
        separator: The character between cells.
        data_start: The number of lines before the first data row.
        labels: Each column's name and unit. An unnamed column's name is its number, from 1.
        preview_columns: The data cells of `preview`, by column.
        header_cells: The unparsed header row; empty if there is none.
        unit_cells: The unparsed row of units below the header; empty if there is none.
    """

    preview: FilePreview
    separator: str
    data_start: int
    labels: list[ColumnLabel]
    preview_columns: list[list[str]]
    header_cells: list[str] = field(default_factory=list)
    unit_cells: list[str] = field(default_factory=list)

    @property
    def file_name(self) -> str:
        return self.preview.path.name


def create_layout(
    preview: FilePreview, separator: str, data_start: int, labels: Sequence[tuple[str, str]]
) -> TableLayout:
    """Return the layout of a table whose structure, and each name and unit, the caller knows."""
    rows = [split_line(line, separator) for line in preview.lines[data_start:]]
    columns = [[row[index] for row in rows if index < len(row)] for index in range(len(labels))]
    return TableLayout(
        preview, separator, data_start, list(map(ColumnLabel._make, labels)), columns
    )


def detect_layout(preview: FilePreview, is_known_name: NamePredicate) -> TableLayout:
    """Infer the layout of a table of unknown format.

    Raises:
        SourceError: The preview has no data row, or more columns than its header names.
    """
    separators = detect_separators(preview)
    layout = _LayoutDetector(preview, separators[0], is_known_name).build_layout()
    if layout.separator == "," and (
        len(layout.header_cells) == 1 or _is_decimal_comma_column(layout, is_known_name)
    ):
        layout = _LayoutDetector(preview, separators[1], is_known_name).build_layout()
    named_count, column_count = _count_cells(layout.header_cells), len(layout.labels)
    if named_count and len(layout.header_cells) < column_count:
        raise SourceError(
            f"The header of {layout.file_name} names {named_count} columns but its rows have "
            f"{column_count}; name every column, and use semicolons with decimal commas."
        )
    logger.debug(
        "%s: encoding %s, separator %r, %d columns, data from line %d",
        layout.file_name,
        preview.encoding,
        layout.separator,
        column_count,
        layout.data_start + 1,
    )
    return layout


class _LayoutDetector:
    """Classifies the lines of a preview as data or text, for one candidate separator."""

    def __init__(self, preview: FilePreview, separator: str, is_known_name: NamePredicate) -> None:
        self._preview, self._separator, self._is_known_name = preview, separator, is_known_name
        self._rows = rows = [split_line(line, separator) for line in preview.lines]
        self._value_rows = [index for index, row in enumerate(rows) if any(map(is_value, row))]
        if not self._value_rows:
            raise SourceError(
                f"The first {len(rows)} lines of {preview.path.name} contain no rows of numbers; "
                "give a table with one sample per row."
            )
        # The second half of the preview is assumed to be below any title.
        body = [rows[index] for index in self._value_rows[len(self._value_rows) // 2 :]]
        self._column_count = Counter(map(_count_cells, body)).most_common(1)[0][0]
        self._numeric_columns = [
            column
            for column in range(self._column_count)
            if 2 * sum(is_text(row[column]) for row in body if column < len(row)) < len(body)
        ]
        # For each row, the number of numeric columns in which it has text.
        self._text_counts = [
            sum(is_text(row[column]) for column in self._numeric_columns if column < len(row))
            for row in rows
        ]
        self._data_rows = [
            index
            for index in self._value_rows
            if not self._text_counts[index] and not preview.lines[index].startswith("#")
        ]
        self._body_start = self._find_body_start()
        self._leading_text_rows = [
            index for index in range(self._body_start) if self._text_counts[index]
        ]

    def build_layout(self) -> TableLayout:
        candidates = [
            index
            for index in self._leading_text_rows
            if self._column_count > 1 or not _is_key_value_row(self._rows[index])
        ]
        header_index = self._select_header(candidates)
        if header_index is None:
            return self._build_layout_without_header()

        header = self._rows[header_index]
        if self._separator == " ":
            header = _join_bracketed_units(header)
        if self._column_count <= 1 and _count_cells(header) <= 1:
            header = header[:1]
        has_unit_row = header_index + 1 in candidates and self._is_unit_row(header_index + 1)
        units = self._rows[header_index + 1] if has_unit_row else []
        names = header[: max(self._column_count, _count_cells(header))]
        names += [""] * (self._column_count - len(header))
        labels = [
            parse_label(name, index, units[index] if index < len(units) else "")
            for index, name in enumerate(names)
        ]
        data_start = self._find_data_start(header_index)
        layout = create_layout(self._preview, self._separator, data_start, labels)
        return replace(layout, header_cells=header, unit_cells=units)

    def _build_layout_without_header(self) -> TableLayout:
        labels = [ColumnLabel(str(index + 1)) for index in range(self._column_count)]
        title_end = max(self._leading_text_rows, default=-1)
        data_rows = (index for index in self._data_rows if index > title_end)
        data_start = next(data_rows, self._body_start)
        return create_layout(self._preview, self._separator, data_start, labels)

    def _find_body_start(self) -> int:
        data_rows = self._data_rows
        for first, last in zip(data_rows, data_rows[_MIN_BODY_ROWS - 1 :], strict=False):
            if not any(self._text_counts[first:last]):
                return first
        return data_rows[-1] if data_rows else len(self._rows)

    def _select_header(self, candidates: list[int]) -> int | None:
        """Return the last of the rows that name the most columns, or None if that is a title."""
        candidates = [index for index in candidates if not self._is_unit_row(index)] or candidates
        if not candidates:
            return None
        best = max(candidates, key=lambda index: (self._text_counts[index], index))
        names_few_columns = 2 * self._text_counts[best] < len(self._numeric_columns)
        row = self._rows[best]
        # A header may number most of its columns, as in `Time,1,2`.
        is_numbered = _count_cells(row) == self._column_count and self._is_known_name(row[0])
        return None if len(row) > 1 and names_few_columns and not is_numbered else best

    def _is_unit_row(self, index: int) -> bool:
        row = self._rows[index]
        are_units = [_UNIT_CELL.fullmatch(cell) is not None for cell in row if cell]
        if all(are_units):
            return True
        # Directly below a known name, only the first unit must be recognized, as in `s,mA,degC`.
        # A row that starts with a key, such as `Unit,mV`, is metadata.
        previous_row = self._rows[index - 1] if index else []
        return (
            are_units[0]
            and _count_cells(previous_row) >= _count_cells(row)
            and any(map(self._is_known_name, previous_row))
            and not any(self._is_known_name(cell) or " " in cell for cell in row)
        )

    def _find_data_start(self, header_index: int) -> int:
        """Skip the text and empty lines below the header, but not a row of missing values."""
        index = header_index + 1
        # A single row of dashes above the first values means that the columns have no units.
        if index + 1 in self._value_rows and set(self._rows[index]) == {"-"}:
            index += 1
        while (
            index < self._body_start
            and index not in self._value_rows
            and (self._text_counts[index] or not self._rows[index])
        ):
            index += 1
        return index


def _is_decimal_comma_column(layout: TableLayout, is_known_name: NamePredicate) -> bool:
    """Whether two columns are really one, such as `-0,025`: `-0` and `025` are not integers."""
    if len(layout.labels) != 2 or is_known_name(layout.labels[1].name):
        return False
    integer_parts, fractions = layout.preview_columns
    return all(re.fullmatch(r"(-?(0|[1-9]\d*))?", cell) for cell in integer_parts) and (
        "-0" in integer_parts or any(re.fullmatch(r"0\d+", cell) for cell in fractions)
    )


def parse_label(cell: str, column_index: int, unit_cell: str) -> ColumnLabel:
    """Split a header cell such as `ECG [mV]` into its name and its unit."""
    name = " ".join(cell.lstrip("#%").split())
    unit = unit_cell.strip("()[]")
    match = _NAME_AND_UNIT.fullmatch(name)
    if match and not _LEAD_PREFIX.fullmatch(match[1]):
        suffix = match[2] or match[3] or ""
        if not _NAME_QUALIFIER.search(suffix):
            name, unit = match[1], suffix
    return ColumnLabel(name or str(column_index + 1), unit)


def _join_bracketed_units(header: list[str]) -> list[str]:
    """In a whitespace-separated header, join `Time` and `[s]`, and drop a leading `#`."""
    return re.findall(r"[^\s#%]\S*(?: [(\[][^)\]]*[)\]])?", " ".join(header))


def _is_key_value_row(row: list[str]) -> bool:
    """Whether a row above a single column is metadata, such as `Unit,mV` or `Rate: 250`."""
    return _count_cells(row) <= 1 and re.search(r"[,:=]\s*\S|,$", row[0]) is not None


def _count_cells(row: list[str]) -> int:
    """Return the length of `row` without its trailing empty cells."""
    return max((index + 1 for index, cell in enumerate(row) if cell), default=0)
