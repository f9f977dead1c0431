"""Measures the flash log: long outages, resets, a day without a host, and the energy of logging."""

import random
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from itertools import cycle, islice
from pathlib import Path

import click
import numpy as np

import pirlink
from pirlink.emulation.virtual_board.board import VirtualBoard
from pirlink.emulation.virtual_board.testbed import Testbed
from pirlink.models.channel import ChannelModel, Outage
from pirlink.models.nrf52840_costs import VOLTS
from pirlink.runner.sample_messages import encode_window_messages
from pirlink.samples import WINDOW_S, Source, SourceWindow
from pirlink.toolchain.wiring import WiringOverrides
from pirnode.log.block_device import MemoryBlockDevice
from pirnode.node import Node
from pirnode.window import Window
from pirnode.wire.sample_messages import SampleMessageParser
from tools.datasets import get_dataset_directory
from tools.markdown import write_table

_DAY_WINDOW_COUNT = 10800
# A W25Q128 on the XIAO's D8, D6, D10 and D9.
_W25Q128_WIRING = WiringOverrides(log_flash=(45, 43, 47, 46))
_RESET_COUNT = 10
_RESET_OUTAGE_S = 400
_ENERGY_WINDOW_COUNT = 40


@contextmanager
def _open_testbed() -> Iterator[Testbed]:
    with tempfile.TemporaryDirectory() as directory, chdir(directory), Testbed() as testbed:
        yield testbed


def _open_recording() -> Source:
    return pirlink.open_source(str(get_dataset_directory() / "bidmc" / "bidmc01"))


def _list_day_windows(source: Source) -> list[SourceWindow]:
    """Return the recording in a loop, with one window in a hundred at twice its heart rate."""
    windows = list(islice(cycle(list(source.windows())), _DAY_WINDOW_COUNT))
    for index in range(50, _DAY_WINDOW_COUNT, 100):
        first, second = windows[index : index + 2]
        ecg, ppg = (
            np.concatenate([getattr(first, name), getattr(second, name)])[::2]
            for name in ("ecg", "ppg")
        )
        windows[index] = SourceWindow(ecg=ecg, ppg=ppg)
    return windows


def _fill_chip(board: VirtualBoard, source: Source, windows: list[SourceWindow]) -> list[bool]:
    """Log `windows` under CPython into the chip's cells. Return which were emergencies."""
    assert board.log_flash
    memory = bytearray(board.log_flash.cells.data)
    node = Node(bytes(32), bytes(32), log_device=MemoryBlockDevice(memory))
    parser, emergencies = SampleMessageParser(Window()), []
    for index, window in enumerate(windows):
        for message in encode_window_messages(source, window, index > 0, 100, 8192):
            parser.parse_message(message)
        node.submit_window(parser.window, 0)
        node.log.finish_work()
        emergencies.append(node.situation.found.emergency)
    board.log_flash.cells.data[:] = np.frombuffer(memory, np.uint8)
    return emergencies


def _find_exact_windows(path: Path, windows: list[SourceWindow]) -> set[int]:
    """Return the indices whose stored ECG and PPG equal those of `windows`."""
    with pirlink.Run(path) as run:
        ecg, ppg = (
            {
                block.window
                for block in run.iter_blocks(name)
                if block.window < len(windows)
                and np.array_equal(block.codes, getattr(windows[block.window], name))
            }
            for name in ("ecg", "ppg")
        )
    return ecg & ppg


def _measure_day(wiring: WiringOverrides | None) -> list[str]:
    source = _open_recording()
    windows = _list_day_windows(source)
    with _open_testbed() as testbed:
        board = testbed.add_board(source, is_plugged_in=False, wiring=wiring)
        emergencies = set(np.flatnonzero(_fill_chip(board, source, windows)).tolist())
        testbed.wait_until_booted(board)
        start_s = testbed.loop.time()
        (file,) = pirlink.sync("ble", rhythm=False).files
        duration_s = testbed.loop.time() - start_s
        exact = _find_exact_windows(file.path, windows)
        with pirlink.Run(file.path) as run:
            table = run.windows()[: len(windows)]
    return [
        f"{(table.vitals != 'missing').sum():,}",
        f"{len(exact):,}",
        f"{len(exact & emergencies)} of {len(emergencies)}",
        f"{table.payload_bytes.sum() / 1e6:.1f}",
        f"{duration_s:.0f}",
    ]


def _measure_logging(wiring: WiringOverrides | None, is_full: bool) -> tuple[float, int]:
    """Return the joules per window without a host, and the overruns at worst-case timing."""
    source = _open_recording()
    with _open_testbed() as testbed:
        board = testbed.add_board(source, is_plugged_in=False, wiring=wiring)
        if is_full:
            _fill_chip(board, source, _list_day_windows(source)[:3000])
        testbed.advance_time(5 * WINDOW_S)
        charge_c = _get_logging_charge_c(board)
        testbed.advance_time(_ENERGY_WINDOW_COUNT * WINDOW_S)
        energy_j = (_get_logging_charge_c(board) - charge_c) * VOLTS / _ENERGY_WINDOW_COUNT
        assert board.log_flash
        board.log_flash.is_worst_case = True
        testbed.advance_time(20 * WINDOW_S)
        (file,) = pirlink.sync("ble", rhythm=False).files
        with pirlink.Run(file.path) as run:
            return energy_j, int(run.windows().overruns.sum())


def _get_logging_charge_c(board: VirtualBoard) -> float:
    charges_c = board.get_charges()
    return sum(charges_c.get(part, 0.0) for part in ("log flash", "cpu", "tick", "I2C and SPI"))


def _measure_baseline_j() -> float:
    """Return the same parts' joules per window for a board that deletes each window unwritten."""
    path = "pirnode/log/window_log.py"
    text = (Path(__file__).parents[2] / "firmware" / path).read_text()
    text += "\nWindowLog.store_newest = lambda self: None\n"
    with _open_testbed() as testbed:
        overrides = {path: text}
        board = testbed.add_board(
            _open_recording(), is_plugged_in=False, source_overrides=overrides
        )
        testbed.advance_time(5 * WINDOW_S)
        charge_c = _get_logging_charge_c(board)
        testbed.advance_time(_ENERGY_WINDOW_COUNT * WINDOW_S)
        return (_get_logging_charge_c(board) - charge_c) * VOLTS / _ENERGY_WINDOW_COUNT


def _count_exact_blocks(board: VirtualBoard, path: Path) -> int:
    """Count the windows that have a PPG, and an ECG that occurs in the ADC's own output."""
    output = np.asarray(board.hardware.saadc.codes, "<i4").tobytes()
    with pirlink.Run(path) as run:
        # The firmware resamples the PPG, so its samples are not the sensor's codes.
        ppg_indices = {block.window for block in run.iter_blocks("ppg")}
        return sum(
            block.window in ppg_indices and block.codes.astype("<i4").tobytes() in output
            for block in run.iter_blocks("ecg")
        )


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
def outages() -> None:
    """A 90-minute outage on the emulator, and an outage with ten resets on a virtual board."""
    windows = list(pirlink.open_source("synthetic", windows=1200).windows())
    with _open_testbed() as testbed:
        channel = ChannelModel(outages=(Outage(600, 5400),))
        pirlink.run(pirlink.Settings(windows=1200, channel=channel), "emulator.db")
        exact_count = len(_find_exact_windows(Path("emulator.db"), windows))
        rows = [("Emulator, 90 minutes", 0, len(windows), exact_count)]

        board, rng = testbed.add_board(is_plugged_in=False), random.Random(0)
        testbed.call_later(30, lambda: board.radio.leave_range(_RESET_OUTAGE_S))
        reset_times_s = sorted(rng.uniform(30, 30 + _RESET_OUTAGE_S) for _ in range(_RESET_COUNT))
        sample_counts: list[int] = []

        def cut_power() -> None:
            sample_counts.append(len(board.hardware.saadc.codes))
            board.chip.power_cycle()

        for time_s in reset_times_s:
            testbed.call_later(time_s, cut_power)
        window_count = int(_RESET_OUTAGE_S / WINDOW_S) + 8
        pirlink.run(pirlink.Settings("sensors", "ble", windows=window_count), "virtual.db")
        sample_counts.append(len(board.hardware.saadc.codes))
        closed_count = int(sum(np.diff([0, *sample_counts]) // 1000))
        exact_count = _count_exact_blocks(board, Path("virtual.db"))
        rows.append((f"Virtual XIAO, {_RESET_OUTAGE_S} s", _RESET_COUNT, closed_count, exact_count))
    header = "Device and outage", "Power cuts", "Windows sampled in full", "Delivered exactly"
    write_table("log-outages", header, rows)


@main.command()
def day() -> None:
    """Sync 24 hours of ECG and PPG from a virtual board, over BLE."""
    header = "Chip", "Vitals", "Exact waveforms", "Emergencies kept", "MB", "Sync, s"
    rows = []
    for name, wiring in (("16 MiB", _W25Q128_WIRING), ("2 MiB", None)):
        rows.append([name, *_measure_day(wiring)])
        print(rows[-1], flush=True)
    write_table("log-day", header, rows)


@main.command()
def energy() -> None:
    """The energy that logging adds on a virtual board, and sensor overruns."""
    baseline_j, rows = _measure_baseline_j(), []
    for name, wiring, is_full in (
        ("P25Q16H (XIAO)", None, False),
        ("P25Q16H, full", None, True),
        ("W25Q128", _W25Q128_WIRING, False),
    ):
        energy_j, overrun_count = _measure_logging(wiring, is_full)
        rows.append((name, f"{1000 * (energy_j - baseline_j):.2f}", overrun_count))
    write_table("log-energy", ("Chip", "Added per window, mJ", "Samples lost"), rows)


if __name__ == "__main__":
    main()
