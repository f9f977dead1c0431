"""Measures the energy of each window of a run, with a PPK2 or a simulated meter."""

import threading
import time
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pirlink.energy.ppk2.device import find_port, open_capture
from pirlink.energy.traces.block import CurrentBlock
from pirlink.errors import SettingsError
from pirlink.models.cost_table import Origin
from pirlink.models.costs import OperationCounts
from pirlink.samples import WINDOW_S

SIMULATED_METER = "simulated"
# About ten minutes, at one entry per read.
_MAX_LOG_ENTRY_COUNT = 30_000
# An interval with a smaller fraction of valid samples has no result.
_MIN_MEASURED_FRACTION = 0.95


@dataclass(frozen=True)
class Meter:
    """An open meter.

    Attributes:
        origin: "measured" or "simulated".
        measure_window_energy: Takes a window's operation counts, and its start and end as
            `time.time` values. Returns joules, or None if too many samples were lost.
    """

    origin: Origin
    measure_window_energy: Callable[[OperationCounts, float, float], float | None]


class _ChargeTotals(NamedTuple):
    time_s: float
    measured_s: float
    charge_c: float


class ChargeLog:
    """A thread-safe history of cumulative charge, timestamped by `clock` as blocks arrive."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._entries = deque([_ChargeTotals(clock(), 0.0, 0.0)], maxlen=_MAX_LOG_ENTRY_COUNT)

    def add_block(self, block: CurrentBlock) -> None:
        valid_amps = block.amps[~np.isnan(block.amps)]
        previous = self._entries[-1]
        entry = _ChargeTotals(
            self._clock(),
            previous.measured_s + len(valid_amps) * block.step_s,
            previous.charge_c + valid_amps.sum() * block.step_s,
        )
        with self._lock:
            self._entries.append(entry)

    def compute_charge(self, start_s: float, end_s: float) -> float | None:
        """Return the interval's coulombs, or None if under 95 % of it was measured.

        Lost and unread samples count at the mean current of the others.
        """
        with self._lock:
            first, last = self._find_entry(start_s), self._find_entry(end_s)
        measured_s = last.measured_s - first.measured_s
        if measured_s <= 0 or measured_s < _MIN_MEASURED_FRACTION * (end_s - start_s):
            return None
        return float((last.charge_c - first.charge_c) / measured_s * (end_s - start_s))

    def _find_entry(self, time_s: float) -> _ChargeTotals:
        index = bisect_right(self._entries, time_s, key=lambda entry: entry.time_s)
        return self._entries[max(0, index - 1)]


def resolve_meter_port(name: str) -> str:
    """Return the serial port for the --meter value `ppk2` or `ppk2:PORT`."""
    kind, _, port = name.partition(":")
    if kind != "ppk2":
        raise SettingsError(f"Unknown --meter {name!r}; use ppk2, ppk2:PORT or simulated.")
    return port or find_port()


def open_meter(name: str, volts: float, frame_bytes: int) -> AbstractContextManager[Meter]:
    """Open `ppk2[:PORT]` or `simulated`. The board has `volts` until the context exits."""
    if name == SIMULATED_METER:
        return _open_simulated_meter(volts, frame_bytes)
    return _open_ppk2(name, volts)


@contextmanager
def _open_ppk2(name: str, volts: float) -> Iterator[Meter]:
    charge_log = ChargeLog(time.time)

    def measure_energy(counts: OperationCounts, start_s: float, end_s: float) -> float | None:
        reader.raise_if_failed()
        charge_c = charge_log.compute_charge(start_s, end_s)
        return None if charge_c is None else volts * charge_c

    with open_capture(resolve_meter_port(name), volts, charge_log.add_block) as reader:
        yield Meter("measured", measure_energy)


@contextmanager
def _open_simulated_meter(volts: float, frame_bytes: int) -> Iterator[Meter]:
    from pirlink.energy.simulated.board import simulate_window
    from pirlink.energy.simulated.fixture import open_fixture

    virtual_time_s = 0.0
    charge_log = ChargeLog(lambda: virtual_time_s)

    def measure_energy(counts: OperationCounts, start_s: float, end_s: float) -> float | None:
        nonlocal virtual_time_s
        # Advance the clock first, so that all of the window's samples are timestamped at its end.
        window_start_s, virtual_time_s = virtual_time_s, virtual_time_s + WINDOW_S
        simulate_window(fixture.circuit, counts, frame_bytes)
        fixture.flush()
        charge_c = charge_log.compute_charge(window_start_s, virtual_time_s)
        return None if charge_c is None else volts * charge_c

    with open_fixture(volts, 0, charge_log.add_block) as fixture:
        yield Meter("simulated", measure_energy)
