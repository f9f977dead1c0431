"""Runs seven emulated days under MicroPython's Unix port, with a limited heap and many outages.

Fails if a received sample differs from the source, if a window is lost although the log had
room for it, or if the heap in use grows.
"""

import struct
import sys
import zlib
from collections.abc import Iterable
from contextlib import closing
from typing import NamedTuple

import click

from pirlink.emulation.launcher import start_unix_port
from pirlink.emulation.subprocess_device import SubprocessDevice
from pirlink.models.channel import ChannelModel, Outage
from pirlink.pipeline.context import RunContext
from pirlink.receiver import WindowReceived
from pirlink.runfile.writer import RunWriter
from pirlink.runner.emulated import EmulatedRunner
from pirlink.samples import WINDOW_S, CodeArray, Source
from pirlink.settings import Settings
from pirlink.sources import open_source
from pirlink.toolchain.romfs import Program
from pirnode import ticks
from pirnode.wire import vitals
from tools.markdown import print_table, write_table

_HOUR_S = 3600
_DAY_S = 86400
_WINDOWS_PER_DAY = int(_DAY_S / WINDOW_S)
_DOCUMENTED_DAYS = 7.0
_DOCUMENTED_FRAME_BYTES = 20
# The heap in use varies by this much with the node's lists and generators.
_MAX_HEAP_GROWTH_BYTES = 2048
# A long outage can also evict windows from this long before or after it.
_OUTAGE_MARGIN_S = 300
# The node's main module. Every 450 windows (one hour), it reports a `_HeapSample`.
_NODE_PROGRAM = """
import gc, struct
from pirboards.console_server import serve_console
from pirboards.unix.main import create_node
from pirnode.emulation.server import EmulationServer

server, next_report_number = EmulationServer(create_node), 10

def report_heap():
    global next_report_number
    if server.node is None or server.node.next_window_number < next_report_number:
        return b""
    next_report_number += 450
    gc.collect()
    used_bytes = gc.mem_alloc()
    for block_bytes in range(gc.mem_free(), 0, -512):
        try:
            bytearray(block_bytes)
            break
        except MemoryError:
            pass
    gc.collect()
    return struct.pack("<III", server.node.next_window_number, used_bytes, block_bytes)

serve_console(server, report_heap)
"""


class _HeapSample(NamedTuple):
    window_number: int
    used_bytes: int
    largest_free_block_bytes: int


class _HeapReportingDevice(SubprocessDevice):
    def __init__(self) -> None:
        self.heap_samples: list[_HeapSample] = []
        program = Program(("import soak_main",), {"soak_main": _NODE_PROGRAM})
        super().__init__(start_unix_port(program), "under MicroPython")

    def _handle_report(self, report: bytes) -> None:
        if report:
            self.heap_samples.append(_HeapSample(*struct.unpack("<III", report)))


class _DeliveryChecker:
    """Records which windows are received, and compares each waveform with `source`."""

    def __init__(self, source: Source) -> None:
        self._checksums = [_compute_crc((window.ecg, window.ppg)) for window in source.windows()]
        self.vitals_indices: set[int] = set()
        self.waveform_indices: set[int] = set()
        self.mismatch_count = 0

    def check_window(self, index: int, window: WindowReceived) -> None:
        self.vitals_indices.add(index)
        if window.waveform:
            self.waveform_indices.add(index)
            self.mismatch_count += _compute_crc(window.waveform.codes) != self._checksums[index]


def _compute_crc(channels: Iterable[CodeArray | None]) -> int:
    return zlib.crc32(b"".join(codes.tobytes() for codes in channels if codes is not None))


def _create_short_outages(days: float, clock_wrap_s: float) -> list[Outage]:
    """Return outages that fit in the log, including one across each counter's wraparound."""
    number_wrap_s = (vitals.NUMBER_MASK + 1) * WINDOW_S
    periodic_starts_s = range(_HOUR_S, int(days * _DAY_S), 4 * _HOUR_S)
    starts_s = [*periodic_starts_s, clock_wrap_s - 60, number_wrap_s - 60]
    return [Outage(start_s, 120) for start_s in starts_s]


def _create_long_outages(days: float) -> list[Outage]:
    """Return outages that may overflow the log. In the last, the node abandons its session."""
    daily_outages = [Outage(day * _DAY_S + 11 * _HOUR_S, 1200) for day in range(int(days))]
    return [*daily_outages, Outage(6.6 * _DAY_S, 3 * _HOUR_S)]


def _is_near_outage(index: int, outages: Iterable[Outage]) -> bool:
    return any(
        -_OUTAGE_MARGIN_S < index * WINDOW_S - outage.start_s < outage.duration_s + _OUTAGE_MARGIN_S
        for outage in outages
    )


def _compute_heap_growth(samples: list[_HeapSample]) -> int:
    """Return the last day's minimum heap in use less the first day's, in bytes."""
    used_bytes_by_day: dict[int, list[int]] = {}
    for sample in samples:
        day = sample.window_number // _WINDOWS_PER_DAY
        used_bytes_by_day.setdefault(day, []).append(sample.used_bytes)
    daily_minima = [min(values) for values in used_bytes_by_day.values()]
    return daily_minima[-1] - daily_minima[0]


def _print_progress(window_count: int) -> None:
    if window_count % _WINDOWS_PER_DAY == 0:
        click.echo(f"Finished day {window_count // _WINDOWS_PER_DAY}.", err=True)


@click.command(help=__doc__)
@click.option("--days", default=_DOCUMENTED_DAYS, help="The emulated duration.")
@click.option("--frame", "frame_bytes", default=_DOCUMENTED_FRAME_BYTES, help="The frame size.")
def main(days: float, frame_bytes: int) -> None:
    window_count = int(days * _WINDOWS_PER_DAY)
    # Without an offset, the node's millisecond clock would take twelve days to wrap around.
    clock_wrap_s = 0.4 * days * _DAY_S
    clock_offset_s = (ticks.MASK + 1) / 1000 - clock_wrap_s
    long_outages = _create_long_outages(days)
    channel = ChannelModel(outages=(*_create_short_outages(days, clock_wrap_s), *long_outages))
    settings = Settings(device="micropython", frame=frame_bytes, channel=channel, rhythm=False)
    source = open_source("synthetic", windows=window_count)
    checker = _DeliveryChecker(source)
    with closing(RunWriter.create_temporary()) as writer, closing(_HeapReportingDevice()) as device:
        EmulatedRunner(
            RunContext(settings, source, writer, on_progress=_print_progress),
            device,
            on_window_received=checker.check_window,
            node_clock_offset_s=clock_offset_s,
        ).run()

    lost_indices = set(range(window_count)) - checker.waveform_indices
    dropped_count = sum(_is_near_outage(index, long_outages) for index in lost_indices)
    error_counts = {
        "Vitals lost": window_count - len(checker.vitals_indices),
        "Waveforms that differ from the source": checker.mismatch_count,
        "Waveforms lost outside the long outages": len(lost_indices) - dropped_count,
    }
    _, used_bytes, free_block_bytes = zip(*device.heap_samples, strict=True)
    rows = {
        "Windows": f"{window_count:,}",
        **{label: f"{count:,}" for label, count in error_counts.items()},
        "Waveforms dropped in the long outages": f"{dropped_count:,}",
        "Minimum heap in use, kB": f"{min(used_bytes) / 1000:.1f}",
        "Maximum heap in use, kB": f"{max(used_bytes) / 1000:.1f}",
        "Minimum of the largest free block, bytes": f"{min(free_block_bytes):,}",
    }
    if (days, frame_bytes) == (_DOCUMENTED_DAYS, _DOCUMENTED_FRAME_BYTES):
        write_table("soak", ("Metric", "Value"), rows.items())
    else:
        print_table(("Metric", "Value"), rows.items())
    if any(error_counts.values()):
        sys.exit("Failed: windows were lost or altered; see the table.")
    if (growth_bytes := _compute_heap_growth(device.heap_samples)) > _MAX_HEAP_GROWTH_BYTES:
        sys.exit(f"Failed: the heap grew by {growth_bytes} bytes (limit {_MAX_HEAP_GROWTH_BYTES}).")


if __name__ == "__main__":
    main()
