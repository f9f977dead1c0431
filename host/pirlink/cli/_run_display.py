"""The progress display and the summary of `pirlink run`."""

import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rich.progress import Progress

from pirlink import viewer
from pirlink.cli._console import print_notice, print_table, stdout_console
from pirlink.presentation.metrics import METRIC_FORMATS
from pirlink.runner.run import Observer, Result
from pirlink.samples import Source
from pirlink.settings import Settings

_MAX_LISTED_SPANS = 8
_PROFILE_COLUMNS = {
    "instructions": "Mean instructions",
    "most_instructions": "Maximum",
    "allocated_bytes": "Allocated, B",
    "peak_heap_bytes": "Peak heap, B",
}


class ProgressObserver(Observer):
    """Updates `progress_bar`, prints notices, and launches the viewer if `show_viewer` is set."""

    def __init__(self, progress_bar: Progress, show_viewer: bool) -> None:
        if show_viewer:
            viewer.check_display()
        self._show_viewer = show_viewer
        self._pending_viewer_path: Path | None = None
        self._progress_bar = progress_bar
        self._task_id = progress_bar.add_task("", total=None)

    def started(self, source: Source, path: Path | None) -> None:
        for notice in source.notices:
            print_notice(notice)
        self._progress_bar.update(self._task_id, total=source.window_count or None)

    def file_opened(self, path: Path) -> None:
        # Wait for a window, because a run that fails to start removes its file again.
        self._pending_viewer_path = path if self._show_viewer else None

    def advanced(self, windows: int) -> None:
        if self._pending_viewer_path:
            viewer.launch_viewer(self._pending_viewer_path)
            self._pending_viewer_path = None
        self._progress_bar.update(self._task_id, completed=windows)

    def noticed(self, message: str) -> None:
        print_notice(message)


def build_json_document(result: Result) -> dict[str, Any]:
    """Return the output of `pirlink run --json`."""
    details = {
        "file": result.path and str(result.path),
        "channel": result.channel,
        "energy_origin": result.energy_origin,
        "meter_origin": result.meter_origin,
        "battery_spent_s": result.battery_spent_s,
        "lost_windows": result.lost,
        "rhythms": result.rhythms,
        "interrupted": result.interrupted,
    }
    return dataclasses.asdict(result.summary) | details | result.extras


def print_result(result: Result, settings: Settings, as_json: bool) -> None:
    """Print the summary on standard output, as JSON or as a table with notes."""
    if as_json:
        print(json.dumps(build_json_document(result), indent=2))
        return
    metrics = dataclasses.asdict(result.summary)
    rows = [
        (metric_format.label, metric_format.format_with_unit(metrics[key]))
        for key, metric_format in METRIC_FORMATS.items()
        if metrics[key] is not None
    ]
    print_table(("", ""), rows)
    if profile := result.extras.get("profile"):
        _print_profile(profile)
    if "board_energy_j" in result.extras:
        _print_board_energy(result.extras)
    for note in _format_notes(result, settings):
        stdout_console.print(note, soft_wrap=True)


def _print_profile(profile: Any) -> None:
    rows = profile["stages"] | {"whole window": profile["window"]}
    print()
    print_table(
        ("Counted on the emulated M4", *_PROFILE_COLUMNS.values()),
        ((name, *(f"{row[key]:,}" for key in _PROFILE_COLUMNS)) for name, row in rows.items()),
    )
    print(f"Minimum free heap: {profile['heap_free_bytes']:,} of {profile['heap_bytes']:,} B.")


def _print_board_energy(extras: Any) -> None:
    rows = extras["board_energy_parts"] | {"whole board": extras["board_energy_j"]}
    print()
    print_table(
        ("Modelled on the virtual board", "mJ per window"),
        ((name, f"{1000 * energy_j:.2f}") for name, energy_j in rows.items()),
    )
    print(f"Modelled battery life: {extras['battery_days']:.1f} days on 100 mAh.")


def _format_notes(result: Result, settings: Settings) -> Iterator[str]:
    yield f"Energy is {result.energy_origin} ({settings.cost_table.name})."
    effect = "no packets are erased" if result.channel == "none" else "its packet loss is simulated"
    yield f"The channel model is {result.channel}: {effect}."
    if result.meter_origin:
        yield f"Metered energy is {result.meter_origin}."
    if result.rhythms:
        counts = ", ".join(f"{name} {count}" for name, count in result.rhythms.items())
        yield f"Windows by rhythm: {counts}."
    if result.battery_spent_s is not None:
        yield f"The modelled battery was empty after {result.battery_spent_s:,.0f} s."
    if result.lost:
        yield format_lost_spans(result.lost)
    if result.path is None:
        yield "No window was stored, so the existing run file is unchanged."
    elif result.interrupted:
        yield f"Interrupted; --resume continues it. The run is in {result.path}."
    else:
        yield f"The run is in {result.path}."


def format_lost_spans(spans: list[tuple[int, int]]) -> str:
    window_count = sum(last - first + 1 for first, last in spans)
    labels = [
        str(first) if first == last else f"{first}-{last}"
        for first, last in spans[:_MAX_LISTED_SPANS]
    ]
    if len(spans) > _MAX_LISTED_SPANS:
        labels.append("... (the windows export lists all)")
    return f"Windows whose waveform was lost ({window_count}): {', '.join(labels)}."
