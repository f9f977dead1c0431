"""Parses a column of dates and times of day as seconds."""

import re
from datetime import date, datetime, time, timedelta
from functools import lru_cache

import numpy as np
import pandas as pd
from dateutil import parser

from pirlink.fileio.delimited.numbers import is_missing
from pirlink.samples import Float64Array
from pirlink.sources.recording import DAY_S

# Groups: the text before the time, hour, minute, second, fraction, and the text after the time.
_TIME_OF_DAY = re.compile(r"([^:]*?)(\d+):(\d\d?)(?::(\d\d?))?(?:[.,:](\d+))?(.*)")
_ISO_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d")
_NUMERIC_DATE = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d\d(?:\d\d)?)")


def contains_date(cell: str) -> bool:
    """Whether `cell` has a date before or after its time of day."""
    match = _TIME_OF_DAY.match(cell)
    return bool(match and re.search(r"\d[-/. ]\w+[-/. ,]+\d", match[1] + match[6]))


class TimestampParser:
    """Converts timestamps to seconds from the start of the first day. Cells must be in row order.

    Attributes:
        start_time: The first timestamp, if it has an unambiguous date.
        ambiguous_date: The first date, if the order of its day and month is unknown.
    """

    def __init__(self) -> None:
        self.start_time: datetime | None = None
        self.ambiguous_date: str | None = None
        self._first_date_candidates: list[date] = []
        self._previous_s = self._rollover_s = 0.0
        self._parse_minute_cached = lru_cache(maxsize=8)(self._parse_minute)

    def parse_cell(self, cell: str) -> float:
        """Return the time in seconds, or NaN if it is missing. Raises ValueError if invalid."""
        match = _TIME_OF_DAY.match(cell)
        if match is None:
            if is_missing(cell.strip()):
                return float("nan")
            raise ValueError(cell)
        date_text, hour, minute, second, fraction, suffix = match.groups()
        # Two fields are minutes and seconds, unless they follow a date and have no fraction.
        if second is None and (fraction or not date_text.strip(" ['")):
            hour, minute, second = None, hour, minute
        time_s = float(f"{second or 0}.{fraction or 0}")
        minute_start_s, rollover_period_s = self._parse_minute_cached(
            date_text, hour, minute, suffix
        )
        if self.start_time is None and self._first_date_candidates and not self.ambiguous_date:
            self.start_time = self._first_minute + timedelta(seconds=time_s)
        time_s += minute_start_s
        # A time without a date rolls over at midnight, and one without an hour every hour.
        if rollover_period_s and self._previous_s - time_s > rollover_period_s / 2:
            self._rollover_s += rollover_period_s
        self._previous_s = time_s
        return time_s + self._rollover_s

    def parse_block(self, cells: "pd.Series[str]") -> Float64Array | None:
        """Parse ISO 8601 timestamps with pandas. Return None if any cell has another format."""
        first_index = cells.first_valid_index()
        if first_index is None or not _ISO_TIMESTAMP.match(first_cell := cells[first_index]):
            return None
        try:
            timestamps = pd.to_datetime(cells, format="ISO8601", utc=True, cache=False)
            offsets_s = (timestamps - timestamps[first_index]).dt.total_seconds()
            return np.asarray(self.parse_cell(first_cell) + offsets_s)
        except (ValueError, OverflowError):
            return None

    def _parse_minute(
        self, date_text: str, hour: str | None, minute: str, suffix: str
    ) -> tuple[float, int]:
        """Return the start of the minute and the rollover period (0 for none), in seconds."""
        if hour is None:
            return 60 * int(minute), 3600
        date_text, suffix = date_text.strip(" ['T,_"), suffix.strip(" ]'")
        if _NUMERIC_DATE.fullmatch(suffix):
            date_text, suffix = suffix, ""
        if day_count := re.fullmatch(r"(\d+) days?", date_text):
            return DAY_S * int(day_count[1]) + 3600 * int(hour) + 60 * int(minute), 0
        if not date_text and not suffix:
            return 3600 * int(hour) + 60 * int(minute), DAY_S
        # Time zone abbreviations other than UTC and GMT are ambiguous, so they are ignored.
        suffix = re.sub(r"\b(?!UTC|GMT)[A-Z]{3,5}\b", "", suffix)
        parsed = parser.parse(f"{hour}:{minute}:00 {suffix}")
        time_s = 3600 * parsed.hour + 60 * parsed.minute
        time_s -= int((parsed.utcoffset() or timedelta()).total_seconds())
        if not date_text:
            return time_s, DAY_S
        candidates = _parse_date_candidates(date_text)
        if not self._first_date_candidates:
            self._first_date_candidates = candidates
            time_of_day = time(parsed.hour, parsed.minute)
            self._first_minute = datetime.combine(candidates[0], time_of_day, parsed.tzinfo)
            self.ambiguous_date = date_text if len(candidates) > 1 else None
        # Of the interpretations of an ambiguous date, use the nearest to the first date.
        day_offsets = (
            (candidate - first_date).days
            for candidate in candidates
            for first_date in self._first_date_candidates
        )
        return min(day_offsets, key=abs) * DAY_S + time_s, 0


def _parse_date_candidates(date_text: str) -> list[date]:
    """Return the dates that the text can mean: two for `01/02/2024`, one for `01.02.2024`."""
    match = _NUMERIC_DATE.fullmatch(date_text)
    orders = [False] if match is None else [True] if match[2] == "." else [False, True]
    return sorted(
        {parser.parse(date_text, dayfirst=is_day_first).date() for is_day_first in orders}
    )
