"""Streams a virtual XIAO over BLE: latency and throughput by central, and disconnections.

The clock is virtual, so the results do not depend on this computer. The exit status is non-zero if
a sample is lost.
"""

import tempfile
from pathlib import Path
from typing import Any

import click
import numpy as np

from pirlink.emulation.virtual_board.radio.central import CENTRAL_PROFILES
from pirlink.emulation.virtual_board.testbed import Testbed
from pirlink.models.latency import VITALS_DEADLINE_S
from pirlink.models.nrf52840_costs import VOLTS
from pirlink.runfile.reader import Run
from pirlink.samples import WINDOW_S, Source
from pirlink.sources import open_source
from pirlink.toolchain.wiring import WiringOverrides
from tools.datasets import get_dataset_directory
from tools.markdown import write_table
from tools.stress.reconnection import schedule_disconnections, stream_and_verify

_CLOCK_PPM = 250
_OUTAGE_S = 160
# A 99th percentile needs more windows than the other rows get.
_WINDOW_COUNTS = {"`default`": 100}


def _report_delivery(
    source: Source, minutes: int, disconnection_count: int, seed: int, directory: Path
) -> bool:
    """Write the delivery table, and return whether every sample arrived."""
    window_count = round(60 * minutes / WINDOW_S)
    with Testbed() as testbed:
        board = testbed.add_board(source, clock_ppm=_CLOCK_PPM)
        schedule_disconnections(testbed, board, 60 * minutes, disconnection_count, seed)
        result = stream_and_verify(board, window_count, directory / "delivery.db")
    max_error_ms = 1000 * np.abs(result.time_errors_s).max(initial=0)
    is_contiguous = all(result.is_contiguous.values())
    rows = [
        ("Duration", f"{minutes} min"),
        ("Disconnections", result.disconnection_count),
        ("Windows delivered", f"{result.windows_delivered} of {window_count}"),
        ("ECG samples received", f"{result.sample_counts['ecg']:,}"),
        ("PPG samples received", f"{result.sample_counts['ppg']:,}"),
        ("Samples identical to the sensors' output", "Yes" if is_contiguous else "No"),
        (f"Maximum timestamp error, clock {_CLOCK_PPM} ppm fast", f"{max_error_ms:.0f} ms"),
        ("Board resets", board.chip.boot_count - 1),
        ("Minimum free heap after a collection", f"{board.runtime.min_free_heap_bytes:,} B"),
        (
            "Maximum stack, without the SoftDevice's share",
            f"{board.chip.softdevice.get_used_stack_bytes():,} B",
        ),
    ]
    write_table("board-delivery", ("Metric", "Value"), rows)
    return result.windows_delivered == window_count and is_contiguous


def compute_drain_rate(run_path: Path) -> float:
    """Return the compressed samples' bytes per second while the run's one backlog drained.

    Headers, vitals, tags and padding are not counted.
    """
    with Run(run_path) as recorded_run:
        windows = recorded_run.windows()
    backlog = windows[windows["waveform_ms"] > 1000 * WINDOW_S]
    arrival_times_s = backlog["start_s"] + backlog["waveform_ms"] / 1000
    later_bytes = backlog["payload_bytes"][arrival_times_s > arrival_times_s.min()].sum()
    return float(later_bytes / (arrival_times_s.max() - arrival_times_s.min()))


def _measure_link(
    source: Source, window_count: int, directory: Path, **options: Any
) -> tuple[list[str], bool]:
    """Return a row of the link table for a board with `options`, and whether no sample was lost."""
    with Testbed() as testbed, tempfile.TemporaryDirectory(dir=directory) as run_directory:
        board = testbed.add_board(source, is_plugged_in=False, **options)
        steady = stream_and_verify(board, window_count, Path(run_directory, "steady.db"))
        radio_c = sum(c for part, c in board.get_charges().items() if part.startswith("radio"))
        radio_j = radio_c * VOLTS * WINDOW_S / testbed.loop.time()
        testbed.call_later(2 * WINDOW_S, lambda: board.radio.leave_range(_OUTAGE_S))
        outage_path = Path(run_directory, "outage.db")
        outage_window_count = round(_OUTAGE_S / WINDOW_S) + 5
        outage = stream_and_verify(board, outage_window_count, outage_path)
        drain_rate = compute_drain_rate(outage_path)
    is_complete = all(
        result.windows_delivered == count and all(result.is_contiguous.values())
        for result, count in ((steady, window_count), (outage, outage_window_count))
    )
    latencies_ms = 1000 * steady.waveform_latencies_s
    row = [
        f"{1000 * steady.vitals_latencies_s.max():.0f}",
        f"{np.median(latencies_ms):.0f}",
        f"{latencies_ms.max():.0f}",
        f"{np.sum(steady.waveform_latencies_s <= VITALS_DEADLINE_S)} of {window_count}",
        f"{drain_rate / 1000:.1f}",
        f"{1000 * radio_j:.2f}",
    ]
    return row, is_complete


def _report_links(source: Source, directory: Path) -> bool:
    """Write the link table, with a row per central, and return whether every sample arrived."""
    cases: dict[str, dict[str, Any]] = {
        f"`{name}`": {"central": central} for name, central in CENTRAL_PROFILES.items()
    }
    cases["`default`, in safe mode"] = {"wiring": WiringOverrides(safe_mode=True)}
    results = {
        label: _measure_link(source, _WINDOW_COUNTS.get(label, 10), directory, **options)
        for label, options in cases.items()
    }
    header = (
        "Central",
        "Vitals, maximum (ms)",
        "Waveform, median (ms)",
        "Waveform, maximum (ms)",
        "Waveforms within 150 ms",
        "Backlog (kB/s)",
        "Radio (mJ per window)",
    )
    write_table("board-link", header, [(label, *row) for label, (row, _) in results.items()])
    return all(is_complete for _, is_complete in results.values())


@click.command()
@click.argument("recording", required=False)
@click.option("--minutes", default=60, help="Virtual duration of the delivery test; 0 skips it.")
@click.option("--disconnections", default=20, help="Number of disconnections in that time.")
@click.option("--seed", default=0, help="Seed of the disconnection times.")
def main(recording: str | None, minutes: int, disconnections: int, seed: int) -> None:
    """Stream RECORDING, which has an ECG and a PPG, in a loop. The default is BIDMC record 01."""
    source = open_source(recording or get_dataset_directory() / "bidmc" / "bidmc01")
    with tempfile.TemporaryDirectory() as directory:
        is_complete = _report_links(source, Path(directory))
        if minutes:
            is_complete &= _report_delivery(source, minutes, disconnections, seed, Path(directory))
    if not is_complete:
        raise SystemExit("Samples were lost.")


if __name__ == "__main__":
    main()
