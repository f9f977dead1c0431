"""Runs the energy trials on a board while a meter records its current."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from pirlink.choices import VIRTUAL_DEVICE
from pirlink.energy.meter import SIMULATED_METER, resolve_meter_port
from pirlink.energy.ppk2.device import BlockSink, check_supply_voltage, open_capture
from pirlink.energy.ppk2.protocol import SAMPLE_RATE_HZ
from pirlink.energy.ppk2.timing import LossDetector
from pirlink.energy.schedule import (
    DEFAULT_ROUND_COUNT,
    RADIO_OFF_S,
    BoardSession,
    create_schedule,
    run_trial,
)
from pirlink.energy.trace_analysis import TraceAnalysis, analyze_trace
from pirlink.energy.traces.block import CurrentBlock
from pirlink.energy.traces.profiler import open_profiler_writer
from pirlink.energy.traces.trace import TraceBuilder
from pirlink.errors import SettingsError
from pirlink.models.cost_table import Origin
from pirlink.models.costs import check_battery_capacity
from pirlink.models.nrf52840_costs import BATTERY_MAH, VOLTS
from pirlink.models.validation import require_integer

# Called with the number of finished trials and the total.
ProgressCallback = Callable[[int, int], None]


def _ignore_progress(finished_count: int, total_count: int) -> None:
    pass


def measure_energy(
    meter: str = "ppk2",
    device: str = "ble",
    volts: float = VOLTS,
    *,
    ampere_mode: bool = False,
    rounds: int = DEFAULT_ROUND_COUNT,
    seed: int = 0,
    battery_mah: float = BATTERY_MAH,
    trace: str | os.PathLike[str] | None = None,
    progress: ProgressCallback = _ignore_progress,
) -> TraceAnalysis:
    """Power a board from a meter, run the energy trials on it, and fit a cost table.

    Args:
        meter: `ppk2`, `ppk2:PORT`, or `simulated`, which also simulates the board.
        device: `ble` or `ble:NAME`. With the simulated meter, `virtual` runs the flashed firmware
            on the virtual board.
        volts: Supply voltage, 1.8 to 3.6.
        ampere_mode: The board has its own supply of `volts`, wired through the meter.
        rounds: Repetitions of each trial, 3 to 300.
        seed: Determines the order of the trials, and a simulated board's costs.
        battery_mah: Battery capacity for the cost table.
        trace: Path of a .ppk2 file in which to save the samples.
        progress: Called with the number of finished trials and the total.

    Returns:
        The trace's totals and phases. `table` is the fit, or None with the reason in `notices`.

    Raises:
        SettingsError: An argument is invalid.
        DeviceError: The meter or the board is missing, or stopped responding.
    """
    check_supply_voltage(volts)
    check_battery_capacity(battery_mah)
    is_virtual = (meter, device) == (SIMULATED_METER, VIRTUAL_DEVICE)
    if not is_virtual:
        _check_device(device)
    volts, seed = float(volts), require_integer("--seed", seed, 0)
    commands = create_schedule(rounds, seed)
    port = None if meter == SIMULATED_METER else resolve_meter_port(meter)
    origin: Origin = "measured" if port else "simulated"
    builder = TraceBuilder()
    sinks: list[BlockSink] = [builder.add_block]

    def handle_block(block: CurrentBlock) -> None:
        for sink in sinks:
            sink(block)

    with ExitStack() as stack:
        if trace:
            writer = open_profiler_writer(Path(trace), SAMPLE_RATE_HZ, volts, origin)
            sinks.append(stack.enter_context(writer))
        if port:
            _capture_board(port, device, volts, ampere_mode, commands, handle_block, progress)
        elif is_virtual:
            _capture_virtual_board(volts, seed, commands, handle_block, progress)
        else:
            _capture_simulation(volts, seed, commands, handle_block, progress)
    return analyze_trace(builder.build_trace(), volts, origin, battery_mah)


def run_energy_trials(
    device: str = "ble",
    *,
    rounds: int = DEFAULT_ROUND_COUNT,
    seed: int = 0,
    progress: ProgressCallback = _ignore_progress,
) -> None:
    """Run the trials while another program records the current and the marker pins.

    The arguments are those of `measure_energy`.
    """
    _check_device(device)
    _run_on_board(device, create_schedule(rounds, seed), progress)


def _check_device(device: str) -> None:
    if device.partition(":")[0] != "ble":
        raise SettingsError(
            f"--device must be ble or ble:NAME, got {device!r}: energy is measured over the radio, "
            "with USB disconnected. With --meter simulated, omit --device or use virtual."
        )


def _run_schedule(session: BoardSession, commands: list[bytes], progress: ProgressCallback) -> None:
    for index, command in enumerate(commands):
        progress(index, len(commands))
        run_trial(session, command)


def _run_connected_trials(device: str, commands: list[bytes], progress: ProgressCallback) -> None:
    from pirlink.transport.command_session import open_command_session

    with open_command_session(device) as session:
        _run_schedule(session, commands, progress)


def _run_on_board(device: str, commands: list[bytes], progress: ProgressCallback) -> None:
    _run_connected_trials(device, commands, progress)
    time.sleep(RADIO_OFF_S)


def _capture_board(
    port: str,
    device: str,
    volts: float,
    ampere_mode: bool,
    commands: list[bytes],
    sink: BlockSink,
    progress: ProgressCallback,
) -> None:
    loss_detector = LossDetector()

    def handle_block(block: CurrentBlock) -> None:
        for checked_block in loss_detector.process_block(block, time.monotonic()):
            sink(checked_block)

    def handle_progress(finished_count: int, total_count: int) -> None:
        reader.raise_if_failed()
        progress(finished_count, total_count)

    with open_capture(port, volts, handle_block, ampere_mode) as reader:
        reader.wait_for_bytes(1)
        _run_on_board(device, commands, handle_progress)
        reader.raise_if_failed()
    for block in loss_detector.flush():
        sink(block)


def _capture_virtual_board(
    volts: float, seed: int, commands: list[bytes], sink: BlockSink, progress: ProgressCallback
) -> None:
    from pirlink.emulation.virtual_board import check_installation

    check_installation()
    from pirlink.energy.simulated.virtual_fixture import open_virtual_fixture

    with open_virtual_fixture(volts, seed, sink) as testbed:
        _run_connected_trials("ble", commands, progress)
        testbed.advance_time(RADIO_OFF_S)


def _capture_simulation(
    volts: float, seed: int, commands: list[bytes], sink: BlockSink, progress: ProgressCallback
) -> None:
    from pirlink.energy.simulated.board import SimulatedBoard
    from pirlink.energy.simulated.fixture import open_fixture

    with open_fixture(volts, seed, sink) as fixture:
        board = SimulatedBoard(fixture.circuit, seed)
        _run_schedule(board, commands, progress)
        board.disconnect(RADIO_OFF_S)
        fixture.flush()
