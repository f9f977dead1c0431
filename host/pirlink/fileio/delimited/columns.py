"""Describes how to parse a column, and infers a numeric column's number format."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pirlink.errors import SourceError
from pirlink.fileio.delimited.layout import TableLayout
from pirlink.fileio.delimited.numbers import (
    OTHER_SEPARATOR,
    NumberFormat,
    find_decimal_separators,
    is_grouped,
    is_number,
)


@dataclass(frozen=True)
class ColumnParser:
    """Converts the cells of one column to floats.

    Attributes:
        index: The column's index, from 0.
        parse_cell: Returns a cell's value, or raises ValueError.
        expected: Describes a valid cell in error messages, such as "a number".
        decimal_separator: If set, pandas parses blocks of plain numbers without `parse_cell`.
        prefix_index: A column whose text is prepended to each cell, such as the date of a time.
        parse_block: Parses a block of cells at once, or returns None to defer to `parse_cell`.
        is_categorical: Whether the column has few distinct values, which pandas reads faster.
    """

    index: int
    parse_cell: Callable[[str], float]
    expected: str
    decimal_separator: str | None = None
    prefix_index: int | None = None
    parse_block: Callable[["pd.Series[str]"], NDArray[np.float64] | None] | None = None
    is_categorical: bool = False


def create_number_parser(
    layout: TableLayout, index: int, *, allow_thousands_separator: bool = True
) -> ColumnParser:
    """Return a parser for the number format of column `index` in the layout's preview.

    Raises:
        SourceError: A separator could be either a decimal or a thousands separator.
    """
    cells = layout.preview_columns[index]
    column_separators = find_decimal_separators(cells)
    separators = column_separators or find_decimal_separators(chain(*layout.preview_columns))
    if len(separators) == 1:
        (decimal_separator,) = separators
    else:
        # Use the more frequent separator. The reader rejects a cell that has the other one.
        decimal_separator = max(".,", key=lambda symbol: sum(symbol in cell for cell in cells))
        if not any(decimal_separator in cell for cell in cells):
            decimal_separator = "," if layout.separator == ";" else "."
        elif not column_separators:
            _check_separator_unambiguous(layout, index, decimal_separator)
    if not any("." in cell or "," in cell for cell in cells):
        return ColumnParser(index, _parse_with_any_separator, "a number", decimal_separator)
    other_separator = OTHER_SEPARATOR[decimal_separator]
    has_thousands_separator = (
        allow_thousands_separator
        and len(column_separators) < 2
        and any(is_grouped(cell, other_separator) for cell in filter(is_number, cells))
    )
    return ColumnParser(
        index,
        NumberFormat(decimal_separator, has_thousands_separator).parse_number,
        f"a number with the decimal separator {decimal_separator!r}",
        decimal_separator,
    )


def _parse_with_any_separator(cell: str) -> float:
    """Parse a cell of a column whose preview contains only integers."""
    has_decimal_comma = find_decimal_separators([cell.strip()]) == {","}
    return NumberFormat("," if has_decimal_comma else ".").parse_number(cell)


def _check_separator_unambiguous(layout: TableLayout, index: int, separator: str) -> None:
    cells = layout.preview_columns[index]
    # Values such as 987 and 1.012 in one column suggest a thousands separator.
    spans_one_thousand = any(re.fullmatch(r"-?\d{3}", cell) for cell in cells) and any(
        re.fullmatch(r"-?\d[.,]\d{3}", cell) for cell in cells
    )
    if spans_one_thousand or (separator == "," and layout.separator != ";"):
        example = next(cell for cell in cells if separator in cell)
        raise SourceError(
            f"{layout.file_name}, column {layout.labels[index].name!r}: {separator!r} in "
            f"{example!r} could be a decimal or thousands separator; save the numbers with a "
            "decimal point and no thousands separator."
        )
