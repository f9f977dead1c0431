"""Converts between a run's elapsed seconds and the times that users type and read."""

import math
import re
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import NamedTuple

from pirlink.errors import SettingsError

# Seconds from the start, text in one of the forms of `RunClock.parse_time`, or a date and time.
TimeArgument = float | str | datetime

_NUMBER = r"(\d+(?:\.\d+)?)"
_ELAPSED_TIME = re.compile(rf"(?:{_NUMBER}h)? *(?:{_NUMBER}m)? *(?:{_NUMBER}s)?")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?")
DAY_S = 86400


class TimeRange(NamedTuple):
    """A span in seconds from the start of a run, without its end. The default is the whole run."""

    start_s: float = -math.inf
    end_s: float = math.inf


WHOLE_RUN = TimeRange()


@dataclass(frozen=True)
class RunClock:
    """The clock time of a run.

    Attributes:
        start_time: The date and time of the first sample, or None if unknown.
        end_s: The end of the last window.
        unknown_spans_s: The start and end of each span whose clock time a reset left unknown.
    """

    start_time: datetime | None
    end_s: float
    unknown_spans_s: tuple[tuple[float, float], ...] = ()

    def get_clock_time(self, time_s: float) -> datetime | None:
        """Return the date and time at `time_s` from the start, or None if it is unknown."""
        if self.start_time is None or any(
            start_s <= time_s < end_s for start_s, end_s in self.unknown_spans_s
        ):
            return None
        try:
            return self.start_time + timedelta(seconds=time_s)
        except OverflowError:  # A marker can lie any time after the end.
            return None

    def parse_time(self, value: TimeArgument, option_name: str) -> float:
        """Return `value` in seconds from the start of the run.

        Args:
            value: Seconds (90), an elapsed time ("1h 5m 30s"), a time of day ("14:05", "14:05:30")
                or an ISO 8601 date and time. A time of day means its first occurrence in the run,
                or else the nearest one.
            option_name: The option to name in an error.

        Raises:
            SettingsError: `value` has none of these forms, or is a clock time in a run whose start
                time is unknown.
        """
        try:
            parsed = _parse_time_text(value.strip()) if isinstance(value, str) else value
        except ValueError:
            parsed = math.nan
        if isinstance(parsed, datetime | time):
            return self._convert_clock_time(parsed, f"{option_name} {value}")
        if not math.isfinite(parsed):
            raise SettingsError(
                f"{option_name} must be seconds (90), an elapsed time (1h5m30s), a time of day "
                f"(14:05:30) or a date and time (2026-03-01T14:05), got {value!r}."
            )
        return float(parsed)

    def parse_range(self, start: TimeArgument | None, end: TimeArgument | None) -> TimeRange:
        """Parse the options --start and --end, and check that they select part of the run."""
        start_s = -math.inf if start is None else self.parse_time(start, "--start")
        end_s = math.inf if end is None else self.parse_time(end, "--end")
        if start_s >= self.end_s:
            raise SettingsError(
                f"--start {start} is at {start_s:g} s, but the run ends at {self.end_s:g} s; give "
                "an earlier time."
            )
        if end_s <= max(start_s, 0):
            raise SettingsError(
                f"--end {end} is at {end_s:g} s; give a time after the start, at "
                f"{max(start_s, 0):g} s."
            )
        return TimeRange(start_s, end_s)

    def check_inside_run(self, value: TimeArgument, option_name: str, is_live: bool) -> None:
        """Raise SettingsError if a valid `value` is a clock time outside the run."""
        parsed = _parse_time_text(value.strip()) if isinstance(value, str) else value
        time_s = self.parse_time(value, option_name)
        if isinstance(parsed, datetime | time) and (
            time_s < 0 or (time_s > self.end_s and not is_live)
        ):
            assert self.start_time
            end_time = self.start_time + timedelta(seconds=self.end_s)
            raise SettingsError(
                f"{option_name} {value} is outside the run; give a time from "
                f"{self.start_time:%Y-%m-%dT%H:%M:%S} to {end_time:%Y-%m-%dT%H:%M:%S}."
            )

    def _convert_clock_time(self, value: datetime | time, argument_text: str) -> float:
        start_time = self.start_time
        if start_time is None:
            raise SettingsError(
                f"{argument_text} is a clock time, but the run's start time is unknown; give "
                "seconds (90) or an elapsed time (1h5m30s)."
            )
        if isinstance(value, time):
            moment = datetime.combine(start_time.date(), value, start_time.tzinfo)
            next_s = (moment - start_time).total_seconds() % DAY_S
            return next_s if next_s - self.end_s <= DAY_S - next_s else next_s - DAY_S
        # If either has no time zone, both are taken to be in the same one.
        if value.tzinfo is None or start_time.tzinfo is None:
            value = value.replace(tzinfo=start_time.tzinfo)
        return (value - start_time).total_seconds()


def _parse_time_text(text: str) -> float | time | datetime:
    if text and (match := _ELAPSED_TIME.fullmatch(text)):
        hours, minutes, seconds = (float(field or 0) for field in match.groups())
        return 3600 * hours + 60 * minutes + seconds
    if _TIME_OF_DAY.fullmatch(text):
        return time.fromisoformat(text if text[2] == ":" else f"0{text}")
    return datetime.fromisoformat(text) if ":" in text else float(text)
