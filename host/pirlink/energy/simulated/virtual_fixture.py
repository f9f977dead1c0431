"""Supplies the virtual board from a simulated PPK2, which the real driver reads."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import numpy as np

from pirlink.emulation.virtual_board.board import VirtualBoard
from pirlink.emulation.virtual_board.testbed import Testbed
from pirlink.energy.ppk2.device import BlockSink, open_capture
from pirlink.energy.ppk2.protocol import SAMPLE_RATE_HZ
from pirlink.energy.simulated.ppk2 import SimulatedPpk2
from pirlink.errors import SettingsError
from pirlink.models.nrf52840_costs import VOLTS

# The meter sees the board's mean current in each step.
_STEP_S = 2e-3
_STEPS_PER_CHUNK = 128


class _CurrentProbe:
    """Streams the board's supply current and marker pins to `meter`, as virtual time advances."""

    def __init__(self, board: VirtualBoard, meter: SimulatedPpk2) -> None:
        self._board, self._meter = board, meter
        self._charges_c = [sum(board.get_charges().values())]
        self._markers: list[int] = []
        self._step_end_s = board.chip.clock.time_s
        self._schedule_step()

    def _schedule_step(self) -> None:
        self._step_end_s += _STEP_S
        self._board.chip.clock.call_at(self._step_end_s, self._record_step)

    def _record_step(self) -> None:
        board = self._board
        levels = board.hardware.gpio.output_levels
        self._charges_c.append(sum(board.get_charges().values()))
        self._markers.append(
            sum(levels.get(pin, 0) << bit for bit, pin in enumerate(board.wiring.MARKERS))
        )
        if len(self._markers) == _STEPS_PER_CHUNK:
            samples_per_step = round(_STEP_S * SAMPLE_RATE_HZ)
            amps = np.repeat(np.diff(self._charges_c) / _STEP_S, samples_per_step)
            self._meter.send_samples(
                amps, np.array(self._markers, np.uint8).repeat(samples_per_step)
            )
            self._charges_c, self._markers = self._charges_c[-1:], []
        self._schedule_step()


@contextmanager
def open_virtual_fixture(volts: float, seed: int, sink: BlockSink) -> Iterator[Testbed]:
    """Stream the current of a flashed virtual XIAO to `sink`. `seed` sets the meter's noise."""
    if volts != VOLTS:
        raise SettingsError(f"--volts must be {VOLTS} with --device virtual, got {volts:g}.")
    with (
        closing(SimulatedPpk2(seed)) as meter,
        open_capture(meter.port, volts, sink) as reader,
        Testbed() as testbed,
    ):
        board = testbed.add_board(is_plugged_in=False)
        testbed.wait_until_booted(board)
        _CurrentProbe(board, meter)
        yield testbed
        reader.wait_for_bytes(meter.bytes_sent)
