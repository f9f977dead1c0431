"""Runs a session with a virtual board, whose sensors measure the run's source."""

import itertools
from dataclasses import replace
from typing import Any, NamedTuple

from pirlink.emulation.virtual_board.board import VirtualBoard
from pirlink.emulation.virtual_board.supply import BoardEnergy, summarize_energy
from pirlink.emulation.virtual_board.testbed import Testbed
from pirlink.errors import DeviceError, SettingsError
from pirlink.pipeline.context import RunContext
from pirlink.runner.board import run_on_board
from pirlink.runner.sensor_monitor import create_board_source
from pirlink.samples import WINDOW_S

# These have been applied to the source or to the board, so the session with the board omits them.
_APPLIED_SETTINGS = ("wiring", "ecg", "ppg", "accel", "fs", "bits")


class _ChargeReading(NamedTuple):
    time_s: float
    charges_c: dict[str, float]


def run_on_virtual_board(context: RunContext) -> dict[str, object]:
    """Flash and boot a virtual XIAO, receive its windows over BLE, and return `Result.extras`.

    Raises:
        DeviceError: The firmware did not start, or did something that no model implements.
    """
    settings, source, writer = context.settings, context.source, context.writer
    if writer.count_finished_windows():
        raise SettingsError(
            "--resume cannot continue a run of --device virtual, because the board's state was "
            "not stored; repeat the run with --force."
        )
    with Testbed() as testbed:
        board = testbed.add_board(
            source,
            is_plugged_in=False,
            policy_text=settings.node_policy_source,
            wiring=settings.wiring,
        )
        board.chip.fault_callbacks.append(lambda _: testbed.loop.stop())
        testbed.wait_until_booted(board)
        if board.runtime.stage == "repl":
            raise DeviceError(
                "The firmware did not start on the virtual board; to see why, flash `pirlink "
                "virtual-board` with the same --wiring and --policy, and run `pirlink doctor`."
            )
        board.radio.set_channel(settings.channel_model, settings.seed, testbed.loop.time())
        monitor = _ProgressMonitor(context, board)
        board_source = create_board_source("sensors", source.window_count)
        # The host's clock aligns the windows, as with a real board, but does not date the run.
        writer.set_metadata({"ecg": board_source.ecg, "ppg": board_source.ppg, "start_time": None})
        changes: dict[str, Any] = dict.fromkeys(_APPLIED_SETTINGS)
        changes.update(source="sensors", device=f"ble:{board.name}", channel="none", params={})
        try:
            run_on_board(
                replace(
                    context,
                    settings=replace(settings, **changes),
                    source=board_source,
                    on_progress=monitor.handle_progress,
                )
            )
        finally:
            writer.set_metadata({"start_time": source.start_time})
        return {
            **monitor.summarize_energy(),
            "board_energy_origin": "modelled",
            "board_heap_free_bytes": board.runtime.min_free_heap_bytes,
            "board_stack_bytes": board.chip.softdevice.get_used_stack_bytes(),
        }


def _summarize_interval(start: _ChargeReading, end: _ChargeReading) -> BoardEnergy:
    return summarize_energy(start.charges_c, end.charges_c, end.time_s - start.time_s)


class _ProgressMonitor:
    """Stores each window's ground truth, and reads the board's charge as windows close."""

    def __init__(self, context: RunContext, board: VirtualBoard) -> None:
        self._context, self._board = context, board
        self._windows = enumerate(context.source.windows())
        self._window_count = 0
        self._boot_reading = self._first_reading = self._last_reading = self._read_charges()

    def handle_progress(self, window_count: int) -> None:
        previous, self._last_reading = self._last_reading, self._read_charges()
        energy_j = None
        if not self._window_count:
            self._first_reading = self._last_reading
        elif self._last_reading.time_s - previous.time_s > WINDOW_S / 2:
            energy_j = _summarize_interval(previous, self._last_reading)["board_energy_j"]
        for index, window in itertools.islice(self._windows, window_count - self._window_count):
            columns = {"reference_bpm": window.reference_bpm, "regime": window.regime}
            self._context.writer.update_window(index, columns | {"board_j": energy_j})
        self._window_count = window_count
        self._context.on_progress(window_count)

    def summarize_energy(self) -> BoardEnergy:
        """Summarize the time from the first window's end to the last one's.

        If that is empty, or a backlog was still being sent, the time since the boot is used.
        """
        start, end, final = self._first_reading, self._last_reading, self._read_charges()
        if end.time_s < start.time_s + WINDOW_S / 2 or final.time_s > end.time_s + WINDOW_S:
            start, end = self._boot_reading, final
        return _summarize_interval(start, end)

    def _read_charges(self) -> _ChargeReading:
        return _ChargeReading(self._board.chip.clock.time_s, self._board.get_charges())
