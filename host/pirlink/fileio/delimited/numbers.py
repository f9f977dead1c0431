"""Classifies and parses single cells: numbers, timestamps and missing values."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

OTHER_SEPARATOR = {".": ",", ",": "."}

# Compared in lower case.
_MISSING_VALUES = {
    *("", "-", "--", "\u2013", "\u2014", ".", "?", "na", "n/a", "#n/a", "<na>", "nan", "-nan"),
    *("null", "none", "nil", "missing", "\\n", "inf", "-inf", "infinity", "-infinity"),
}
# Spaces and apostrophes that group digits, as in 1'234.
_GROUPING_CHARACTERS = " \u00a0\u202f\u2009'\u2019"
_NUMBER = re.compile(rf"[-+\u2212]?[.,]?\d[\d.,{_GROUPING_CHARACTERS}]*(?:[eE][-+\u2212]?\d+)?")
_TIMESTAMP = re.compile(r".{0,32}\d:\d\d.{0,32}|\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}")


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING_VALUES


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_timestamp(cell: str) -> bool:
    """Whether `cell` is a date or a time of day, with no word longer than a month's name."""
    return _TIMESTAMP.fullmatch(cell) is not None and not re.search(r"[^\W\d]{10}|: |=", cell)


def is_value(cell: str) -> bool:
    return is_number(cell) or is_timestamp(cell)


def is_text(cell: str) -> bool:
    return not is_missing(cell) and not is_value(cell)


def is_grouped(cell: str, separator: str) -> bool:
    """Whether `separator` could be a thousands separator in `cell`."""
    pattern = rf"[-+\u2212]?[1-9]\d{{0,2}}([{separator}]\d{{3}})+(?![\deE])"
    return re.match(pattern, cell) is not None


def find_decimal_separators(cells: Iterable[str]) -> set[str]:
    """Return the decimal separators of the unambiguous numbers in `cells`; `1,234` is ambiguous."""
    separators = set()
    for cell in filter(is_number, cells):
        if "." in cell and "," in cell:
            separators.add(max(".,", key=cell.rfind))
            continue
        for separator, other_separator in OTHER_SEPARATOR.items():
            if is_grouped(cell, separator):
                if cell.count(separator) > 1:
                    separators.add(other_separator)
            elif cell.count(separator) == 1:
                separators.add(separator)
    return separators


@dataclass(frozen=True)
class NumberFormat:
    """A column's decimal separator, and whether the other of `.` and `,` separates thousands."""

    decimal_separator: str = "."
    has_thousands_separator: bool = False

    def parse_number(self, cell: str) -> float:
        """Return the value of `cell`, or NaN if it is missing. Raises ValueError for text."""
        cell = cell.strip().strip("'")
        if is_missing(cell):
            return float("nan")
        other_separator = OTHER_SEPARATOR[self.decimal_separator]
        for character in _GROUPING_CHARACTERS + other_separator * self.has_thousands_separator:
            if character in cell and is_grouped(cell, character):
                cell = cell.replace(character, "")
        if not is_number(cell) or other_separator in cell:
            raise ValueError(cell)
        return float(cell.replace(self.decimal_separator, ".").replace("\u2212", "-"))
