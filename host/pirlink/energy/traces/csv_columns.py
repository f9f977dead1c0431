"""Identifies the time, current and logic columns of a CSV trace, and their units."""

import re
import unicodedata
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from pirlink.errors import SettingsError, SourceError
from pirlink.fileio.delimited.columns import create_number_parser
from pirlink.fileio.delimited.layout import TableLayout
from pirlink.fileio.delimited.numbers import is_number, is_timestamp

_SI_PREFIXES = {"": 1.0, "m": 1e-3, "u": 1e-6, "μ": 1e-6, "n": 1e-9, "p": 1e-12}
_SI_PREFIXES |= {"milli": 1e-3, "micro": 1e-6, "nano": 1e-9}


def _add_si_prefixes(*units: str) -> dict[str, float]:
    return {prefix + unit: scale for prefix, scale in _SI_PREFIXES.items() for unit in units}


_TIME_UNITS_S = _add_si_prefixes("s", "sec", "secs", "second", "seconds")
_TIME_UNITS_S |= {"min": 60.0, "minutes": 60.0, "h": 3600.0, "hours": 3600.0}
_CURRENT_UNITS_A = _add_si_prefixes("a", "amp", "amps", "ampere", "amperes")
_TIME_NAME = re.compile(r"time|elapsed|^t\b")
_CURRENT_NAME = re.compile(r"curr|^i\b")
_VOLTAGE_UNITS_V = _add_si_prefixes("v", "volt", "volts")
_VOLTAGE_NAME = re.compile(r"volt|^(v|u|vbat|vdd|vcc)\b")
# A Joulescope's exports have these columns, in SI units that they do not name.
_JOULESCOPE_TITLES = {"#time": "time (s)", "current": "current (A)", "voltage": "voltage (V)"}
# PyMonsoon writes seconds under this title. The meter takes at most 5,000 samples per second.
_PYMONSOON_NAMES = {("timems", "mainma"), ("timems", "usbma"), ("timems", "auxma")}
_MIN_MONSOON_STEP_MS = 0.15


class TraceOptions(NamedTuple):
    """The values of --current, --time-unit and --current-unit."""

    current_name: str | None = None
    time_unit: str | None = None
    current_unit: str | None = None


@dataclass(frozen=True)
class TraceColumns:
    """Column indices, and the factors that convert their values to seconds and amperes."""

    time_index: int
    time_unit_s: float
    current_index: int
    current_unit_a: float
    # The numbers of the inputs in each logic column, by column index.
    logic_inputs: dict[int, range]
    is_profiler_export: bool
    # Whether the time column holds times of day instead of numbers.
    has_timestamps: bool
    voltage_index: int | None
    voltage_unit_v: float
    notices: list[str]


def is_trace_column_name(cell: str) -> bool:
    name = " ".join(_split_words(cell))
    return bool(_TIME_NAME.search(name) or _CURRENT_NAME.search(name))


def find_trace_columns(layout: TableLayout, options: TraceOptions) -> TraceColumns:
    """Select the columns by name and unit. A unit in `options` overrides the header's.

    Raises:
        SourceError: A column is missing or ambiguous, or its unit is unknown.
    """
    cell_pairs = zip_longest(layout.header_cells, layout.unit_cells, fillvalue="")
    titles = [_append_unit(name, unit) for name, unit in cell_pairs][: len(layout.labels)]
    if _JOULESCOPE_TITLES.keys() <= {title.casefold() for title in titles}:
        titles = [_JOULESCOPE_TITLES.get(title.casefold(), title) for title in titles]
    current_name = options.current_name
    time_indices = _find_candidates(titles, _TIME_UNITS_S, _TIME_NAME)
    current_indices = _find_candidates(titles, _CURRENT_UNITS_A, _CURRENT_NAME)
    if not current_indices and time_indices and (current_name or len(titles) == 2):
        # A single-channel export, such as an Otii's, calls its other column "Value".
        is_voltage = _find_candidates(titles, _VOLTAGE_UNITS_V, _VOLTAGE_NAME)
        current_indices = [index for index in range(len(titles)) if index not in is_voltage]
    if not time_indices or not current_indices or time_indices == current_indices:
        raise SourceError(
            f"{layout.file_name} has no header that names a time and a current with their units; "
            "add a header such as `Time (s),Current (mA)`."
        )
    time_index = time_indices[0]
    if current_name is None:
        current_indices = [index for index in current_indices if index != time_index]
    else:
        requested = _split_words(current_name)
        current_indices = [
            index
            for index, words in enumerate(map(_split_words, titles))
            if words and requested in (words, words[:-1])
        ]
    if len(current_indices) != 1:
        raise SourceError(
            f"{len(current_indices)} columns of {layout.file_name} match the current; choose one "
            f"of {', '.join(repr(title) for title in titles if title)} with --current."
        )
    current_index = current_indices[0]
    names = ["".join(_split_words(title)) for title in titles]
    has_timestamps = any(map(is_timestamp, layout.preview_columns[time_index][:1]))
    time_unit, notices = "s" if has_timestamps else options.time_unit, []
    if not time_unit and (names[time_index], names[current_index]) in _PYMONSOON_NAMES:
        _check_times_are_seconds(layout, time_index)
        time_unit = "s"
        notices.append("The times under 'Time(ms)' are read as seconds, as PyMonsoon writes them.")
    voltage_index = _find_voltage_column(layout, titles, current_index)
    voltage_words = _split_words("" if voltage_index is None else titles[voltage_index])
    return TraceColumns(
        time_index=time_index,
        time_unit_s=_parse_unit(layout, titles[time_index], "time", time_unit),
        current_index=current_index,
        current_unit_a=_parse_unit(layout, titles[current_index], "current", options.current_unit),
        logic_inputs=_find_logic_inputs(names),
        is_profiler_export=(names[time_index], names[current_index])
        == ("timestampms", "currentua"),
        has_timestamps=has_timestamps,
        voltage_index=voltage_index,
        voltage_unit_v=_VOLTAGE_UNITS_V[voltage_words[-1]] if voltage_words else 1.0,
        notices=notices,
    )


def _check_times_are_seconds(layout: TableLayout, time_index: int) -> None:
    parse_cell = create_number_parser(
        layout, time_index, allow_thousands_separator=False
    ).parse_cell
    times = [parse_cell(cell) for cell in layout.preview_columns[time_index] if is_number(cell)]
    if len(times) < 2 or np.ptp(times) / (len(times) - 1) >= _MIN_MONSOON_STEP_MS:
        raise SourceError(
            f"{layout.file_name} has PyMonsoon's header, which labels seconds as 'Time(ms)', but "
            "its times could be either; give --time-unit s or --time-unit ms."
        )


def _find_voltage_column(layout: TableLayout, titles: list[str], current_index: int) -> int | None:
    """Return the column with the voltage of the current's own supply, if exactly one matches."""

    def get_prefix(index: int) -> list[str]:
        words = _split_words(titles[index])[:-1]
        return [word for word in words if not re.search("curr|volt|avg|^[ivu]$", word)]

    indices = [
        index
        for index in _find_candidates(titles, _VOLTAGE_UNITS_V, _VOLTAGE_NAME)
        if _split_words(titles[index])[-1] in _VOLTAGE_UNITS_V
        and get_prefix(index) in (get_prefix(current_index), ["supply"], ["bus"], ["vbat"], ["vdd"])
        and any(map(is_number, layout.preview_columns[index]))
    ]
    return indices[0] if len(indices) == 1 else None


def _split_words(title: str) -> list[str]:
    # An undecodable character stays in its word, so that it cannot turn µA into A.
    return re.findall(r"[^\W_]+|\ufffd\w*", unicodedata.normalize("NFKC", title).casefold())


def _append_unit(name: str, unit: str) -> str:
    return name if _split_words(unit) in ([], _split_words(name)[-1:]) else f"{name} {unit}".strip()


def _find_candidates(
    titles: list[str], units: dict[str, float], name_pattern: re.Pattern[str]
) -> list[int]:
    """Return the columns that match by name and unit, else by name alone, else by unit alone."""
    columns = list(enumerate(map(_split_words, titles)))
    by_name = [index for index, words in columns if name_pattern.search(" ".join(words))]
    by_unit = [index for index, words in columns if words and words[-1] in units]
    return [index for index in by_name if index in by_unit] or by_name or by_unit


def _find_logic_inputs(names: list[str]) -> dict[int, range]:
    if "d0d7" in names:
        return {names.index("d0d7"): range(8)}
    return {
        index: range(int(name[1]), int(name[1]) + 1)
        for index, name in enumerate(names)
        if re.fullmatch("d[0-7]", name)
    }


def _parse_unit(layout: TableLayout, title: str, quantity: str, requested: str | None) -> float:
    """Return the factor of the `requested` unit of "time" or "current", or else of the title's."""
    units, symbol = (_TIME_UNITS_S, "s") if quantity == "time" else (_CURRENT_UNITS_A, "A")
    symbols = f"{symbol}, m{symbol}, u{symbol} or n{symbol}"
    if requested:
        if (unit := "".join(_split_words(requested))) not in units:
            raise SettingsError(f"--{quantity}-unit must be {symbols}, not {requested!r}.")
        return units[unit]
    last_word = _split_words(title)[-1]
    # "(10 uA)" and "(mA/s)" end in a unit that is not the column's unit.
    bracketed = re.search(r"[(\[]([^(\[]*)$", title)
    if last_word not in units or (bracketed and len(_split_words(bracketed[1])) > 1):
        raise SourceError(
            f"The column {title!r} of {layout.file_name} has unknown units; give --{quantity}-unit "
            f"{symbols}, or end its name with the unit."
        )
    return units[last_word]
