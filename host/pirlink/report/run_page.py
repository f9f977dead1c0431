"""Builds the template context of a run's report."""

import dataclasses
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from pirlink import choices
from pirlink.errors import RunFileError
from pirlink.exports.physiology_tables import RunPhysiology
from pirlink.fileio.atomic_write import check_output_available
from pirlink.presentation.formatting import format_elapsed_time, format_run_time, strip_directories
from pirlink.presentation.metrics import METRIC_FORMATS
from pirlink.report import physiology_context, run_charts, window_charts
from pirlink.report.examples import Example, select_reading_example, select_waveform_examples
from pirlink.report.origins import describe_metric_origins
from pirlink.report.page import describe_channel_model, write_page
from pirlink.report.plotting import encode_data_url, use_chart_style
from pirlink.report.time_series import Lane, TimeSeriesPlotter, label_clock_times
from pirlink.runfile.clock import RunClock
from pirlink.runfile.reader import Run
from pirlink.samples import WINDOW_S

_KEY_METRICS = (
    "energy_j",
    "meter_j",
    "vitals_on_time",
    "waveform_delivered",
    "hr_coverage",
    "hr_mae_bpm",
)


def write_report(
    run: str | os.PathLike[str], out: str | os.PathLike[str] | None = None, *, force: bool = False
) -> Path:
    """Write a self-contained HTML report of a run.

    Args:
        run: Path of the run file. A live run is reported up to its last commit.
        out: Output path. The default is `run` with the suffix .html.
        force: Whether to replace an existing file. A run file or an input of the run is never
            replaced.

    Returns:
        The path of the report.

    Raises:
        RunFileError: `run` is missing or corrupt, or has no finished window.
        OutputError: `out` exists or cannot be written.
    """
    with Run(run) as reader, reader.queries.open_snapshot(), use_chart_style():
        output_path = Path(run).with_suffix(".html") if out is None else Path(out)
        input_paths = reader.list_input_files()
        check_output_available(output_path, force, input_paths)
        context = _build_context(reader)
    write_page("run.html", context, output_path, force, input_paths)
    return output_path


def _build_context(run: Run) -> dict[str, object]:
    metadata, windows, summary = run.meta, run.windows(), dataclasses.asdict(run.compute_summary())
    if not summary["windows"]:
        raise RunFileError(f"{run.path} has no finished window; record for longer, then retry.")
    plotter, markers = TimeSeriesPlotter(windows), run.get_markers()
    is_emulated = metadata["settings"]["device"].partition(":")[0] not in choices.BOARD_DEVICES
    meter_origin = metadata.get("meter_origin")
    origins = describe_metric_origins(is_emulated, metadata["costs"]["origin"], meter_origin)
    metrics = {
        name: {"format": metric_format, "value": summary[name], "origin": origins[name]}
        for name, metric_format in METRIC_FORMATS.items()
        if summary[name] is not None
    }
    start_times_s = dict(zip(windows.window, windows.start_s, strict=True))
    charts = {
        "heart_rate": run_charts.plot_heart_rate(plotter, markers),
        "signal_quality": run_charts.plot_signal_quality(plotter, list(run.channels)),
        "link": run_charts.plot_link(plotter),
        "energy": run_charts.plot_energy(plotter, origins["energy_j"], meter_origin),
    }
    clock, physiology = run.clock, RunPhysiology(run)
    physiology_values = physiology_context.build_physiology_context(physiology, windows)
    if physiology_values["hrv_segment_count"]:
        charts["hrv"] = physiology_context.plot_hrv(plotter, physiology_values["hrv_table"])
    examples = {
        "rates": physiology_context.select_rate_examples(windows),
        "episodes": physiology_context.select_episode_examples(windows, physiology.episodes),
        "events": physiology_context.select_event_examples(windows, physiology.beat_events),
        "waveforms": select_waveform_examples(run, windows),
    }
    return {
        "format_time": partial(format_run_time, clock),
        "has_clock_time": clock.start_time is not None,
        "physiology": physiology_values,
        "title": strip_directories(metadata["source"]),
        "file_name": run.path.name,
        "is_live": run.live,
        "is_emulated": is_emulated,
        "warnings": run.get_warnings(),
        "metadata": metadata,
        "properties": _describe_run(run, plotter.stop_s - plotter.start_s),
        "key_metrics": [metrics[name] for name in _KEY_METRICS if name in metrics],
        "metrics": metrics,
        "windows_per_bin": plotter.windows_per_bin,
        "rate_statistics": windows.hr_bpm.dropna().astype(float).describe().to_dict(),
        "markers": markers,
        "lost_spans": [
            (first, last, start_times_s[first], start_times_s[last] + WINDOW_S)
            for first, last in run.queries.find_lost_spans()
        ],
        "energy": _build_energy_context(windows, metadata["costs"]),
        "profile": (metadata.get("extras") or {}).get("profile"),
        "charts": {name: _encode_time_chart(figure, clock) for name, figure in charts.items()},
        "examples": {
            name: [_build_example_context(run, clock, windows, example) for example in selected]
            for name, selected in examples.items()
        },
        "rhythm": _build_rhythm_context(run, clock, plotter),
    }


def _describe_run(run: Run, duration_s: float) -> dict[str, object]:
    """Return the labels and values of the page header."""
    metadata, start_time = run.meta, run.start_time
    settings = metadata["settings"]
    properties = {
        "Duration": format_elapsed_time(duration_s),
        "Start": start_time and start_time.isoformat(" ", "seconds"),
        "Device": settings["device"],
        "Policy": strip_directories(settings["policy"]),
        "Waveform": settings["waveform"],
        "Channel model": describe_channel_model(
            settings["channel"], settings["device"] in choices.EMULATED_DEVICES
        ),
        "Cost table": strip_directories(metadata["costs"]["name"]),
        "Frame size": settings["frame"] and f"{settings['frame']} B",
        "Seed": str(settings["seed"]),
    }
    for channel, info in run.channels.items():
        properties[channel.upper()] = f"{info.name}, {info.bits} bits"
    return {name: value for name, value in properties.items() if value}


def _build_energy_context(windows: pd.DataFrame, costs: Mapping[str, Any]) -> dict[str, object]:
    mean_j = windows.energy_j.mean()
    return {
        "components": [
            {"label": label.text, "color": label.color, "mean_j": windows[column].mean()}
            for column, label in run_charts.ENERGY_COMPONENT_LABELS.items()
        ],
        "mean_j": mean_j,
        "total_j": windows.energy_j.sum(),
        "power_w": mean_j / WINDOW_S,
        "battery_j": costs["battery_j"],
        "idle_components": [(name, power_w * WINDOW_S) for name, power_w in costs["idle_parts"]],
    }


def _encode_time_chart(figure: Figure, clock: RunClock) -> str:
    label_clock_times(figure, clock)
    return encode_data_url(figure)


def _build_example_context(
    run: Run, clock: RunClock, windows: pd.DataFrame, example: Example
) -> dict[str, object]:
    rows = windows[windows.window.between(example.first, example.stop - 1)]
    return {
        "title": example.title,
        "rows": rows.astype(object).where(rows.notna(), None).to_dict("records"),
        "chart": _encode_time_chart(
            window_charts.plot_waveforms(run, example.first, example.stop), clock
        ),
    }


def _build_rhythm_context(
    run: Run, clock: RunClock, plotter: TimeSeriesPlotter
) -> dict[str, object] | None:
    if not (lanes := run_charts.build_rhythm_lanes(plotter.windows)):
        return None
    return {
        "chart": _encode_time_chart(run_charts.plot_rhythm(plotter, lanes), clock),
        "classes": [
            _build_rhythm_class_context(run, clock, plotter.windows, lane) for lane in lanes
        ],
    }


def _build_rhythm_class_context(
    run: Run, clock: RunClock, windows: pd.DataFrame, lane: Lane
) -> dict[str, object]:
    example = select_reading_example(windows, lane)
    explanation = run.explanation(example.first) or {}
    # The probabilities of a deferred reading would suggest a rhythm, so they are not shown.
    explanation_chart = None
    if (windows.level[lane.mask] != "deferred").all():
        explanation_chart = encode_data_url(window_charts.plot_explanation(explanation))
    return _build_example_context(run, clock, windows, example) | {
        "color": lane.color,
        "window_count": int(lane.mask.sum()),
        "duration_s": lane.mask.sum() * WINDOW_S,
        "first_start_s": windows.start_s[lane.mask].min(),
        "reason": explanation.get("reason"),
        "trust": explanation.get("trust"),
        "explanation_chart": explanation_chart,
    }
