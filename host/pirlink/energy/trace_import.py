"""Imports a current trace that another program recorded."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

from pirlink.energy.trace_analysis import TraceAnalysis, analyze_trace
from pirlink.energy.traces.profiler import ProfilerReader
from pirlink.energy.traces.trace import reduce_blocks
from pirlink.errors import SettingsError, SourceError
from pirlink.models.costs import check_battery_capacity
from pirlink.models.nrf52840_costs import BATTERY_MAH

if TYPE_CHECKING:
    from pirlink.energy.traces.csv_reader import CsvTraceReader

logger = logging.getLogger(__name__)

_MAX_VOLTS = 60
# A nominal voltage may differ from the recorded one by this fraction.
_VOLTAGE_TOLERANCE = 0.05


def import_trace(
    trace: str | os.PathLike[str],
    volts: float | None = None,
    *,
    current: str | None = None,
    time_unit: str | None = None,
    current_unit: str | None = None,
    battery_mah: float = BATTERY_MAH,
) -> TraceAnalysis:
    """Compute the energy of a current trace of any length, in bounded memory.

    Args:
        trace: The path of a Power Profiler `.ppk2` file, or of a CSV file of time and current.
        volts: The supply voltage in V. Required unless the file records it, in which case the
            two must agree.
        current: The name of the current column, if a CSV file has several.
        time_unit: "s", "ms", "us" or "ns", if a CSV file's header lacks or mislabels it.
        current_unit: "A", "mA", "uA" or "nA", likewise.
        battery_mah: The capacity for the battery life estimate, in mAh.

    Returns:
        The trace's duration, mean current, energy and phases, and a fitted cost table if the trace
        contains the energy trials.

    Raises:
        SettingsError: `volts` is missing or out of range, or `battery_mah` is out of range.
        SourceError: The file is unreadable, malformed or ambiguous.
    """
    path = Path(trace)
    check_battery_capacity(battery_mah)
    try:
        reader = _open_trace(path, current, time_unit, current_unit)
        has_voltage_column = not isinstance(reader, ProfilerReader) and reader.has_voltage
        if not has_voltage_column:
            volts = _check_volts(path, reader.volts if volts is None else volts)
        logger.debug("Reading %s with %s", path, type(reader).__name__)
        current_trace = reduce_blocks(reader.read_blocks())
    except OSError as error:
        raise SourceError(f"Cannot read {path} ({error.strerror}); check its path.") from error
    if has_voltage_column and reader.volts:
        if volts is not None and not abs(volts / reader.volts - 1) <= _VOLTAGE_TOLERANCE:
            raise SettingsError(
                f"--volts {volts:g} contradicts the {reader.volts:.3g} V in the voltage column of "
                f"{path.name}; omit --volts, or delete that column."
            )
        if volts != round(reader.volts, 6):
            volts = round(reader.volts, 6)
            reader.notices.append(f"The supply of {volts:.4g} V comes from the voltage column.")
    volts = _check_volts(path, volts)
    return analyze_trace(current_trace, volts, reader.origin, battery_mah, reader.notices)


def _check_volts(path: Path, volts: float | None) -> float:
    if volts is None:
        raise SettingsError(f"{path} does not record the supply voltage; give it with --volts.")
    if not 0 < volts <= _MAX_VOLTS:
        raise SettingsError(f"--volts must be above 0 and at most {_MAX_VOLTS}, not {volts:g}.")
    return volts


def _open_trace(
    path: Path, current_name: str | None, time_unit: str | None, current_unit: str | None
) -> "ProfilerReader | CsvTraceReader":
    path.stat()  # Report a missing file before a missing --volts.
    if path.suffix.lower() == ".ppk2":
        if time_unit or current_unit:
            raise SettingsError(f"{path} has fixed units; omit --time-unit and --current-unit.")
        return ProfilerReader(path)
    if path.suffix.lower() == ".ppk":
        raise SourceError(f"{path} has the Power Profiler's old .ppk format; export it as CSV.")
    # These import pandas.
    from pirlink.energy.traces.csv_columns import TraceOptions
    from pirlink.energy.traces.csv_reader import CsvTraceReader

    return CsvTraceReader(path, TraceOptions(current_name, time_unit, current_unit))
