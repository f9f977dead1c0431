"""Text and time-axis formatting shared by the reports and the viewer."""

import math
from pathlib import PurePath

from pirlink.runfile.clock import DAY_S, RunClock

_TICK_STEPS_S = (
    *(0.2, 0.5, 1, 2, 5, 10, 15, 30),
    *(60 * minutes for minutes in (1, 2, 5, 10, 15, 30)),
    *(3600 * hours for hours in (1, 2, 3, 6)),
)
_HALF_DAY_S = 43200


def format_elapsed_time(time_s: float) -> str:
    """Format a duration with units, as "2h 1m 5.5s", so that it is not read as a time of day."""
    minutes, tenths = divmod(round(10 * abs(time_s)), 600)
    fields = zip((*divmod(minutes, 60), tenths / 10), "hms", strict=True)
    text = " ".join(f"{value:g}{unit}" for value, unit in fields if value)
    return f"-{text}" if text and time_s < 0 else text or "0s"


def format_run_time(clock: RunClock, time_s: float) -> str:
    """Format the clock time, with the date in a run of over a day; if unknown, the elapsed time."""
    if (clock_time := clock.get_clock_time(time_s)) is None:
        return format_elapsed_time(time_s)
    return clock_time.strftime("%Y-%m-%d %H:%M:%S" if clock.end_s > DAY_S else "%H:%M:%S")


def choose_tick_step(span_s: float, max_tick_count: float) -> float:
    """Return the smallest round step, in seconds, that gives at most `max_tick_count` ticks."""
    min_step_s = span_s / max_tick_count
    long_step_s = _HALF_DAY_S * math.ceil(min_step_s / _HALF_DAY_S)
    return next((step_s for step_s in _TICK_STEPS_S if step_s >= min_step_s), long_step_s)


def format_label(text: str, max_length: int = 40) -> str:
    """Return a user's `text` as one printable line of at most `max_length` characters."""
    line = "".join(character if character.isprintable() else " " for character in text)
    return line if len(line) <= max_length else f"{line[: max_length - 1]}…"


def strip_directories(path: str) -> str:
    """Return the file name only, so that a shared report does not disclose local paths."""
    return PurePath(path).name
