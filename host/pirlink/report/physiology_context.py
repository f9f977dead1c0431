"""Builds the template context of the report's opening sections: rates, episodes, ectopy and HRV."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from pirlink.exports.physiology_tables import RunPhysiology
from pirlink.physiology.ectopy import BeatEvent
from pirlink.physiology.episodes import Episode
from pirlink.physiology.hrv import HrvMeasures
from pirlink.presentation import style
from pirlink.report import plotting
from pirlink.report.examples import Example, select_span_example
from pirlink.report.time_series import TimeSeriesPlotter
from pirlink.runfile.queries import Table
from pirlink.runfile.reader import build_data_frame
from pirlink.samples import WINDOW_S

_STRIPS_PER_RHYTHM = 2
_EVENT_TITLES = {
    "v_run": "Longest ventricular run",
    "s_run": "Longest supraventricular run",
    "pause": "Longest pause",
}


def build_physiology_context(physiology: RunPhysiology, windows: pd.DataFrame) -> dict[str, Any]:
    hrv_table = build_data_frame(physiology.build_hrv_table())
    measures = hrv_table[list(HrvMeasures._fields)].astype(float)
    arrivals_ms = windows.pulse_arrival_ms.dropna()
    return {
        "total": physiology.summarize_span(0, physiology.end_s),
        "hours": _list_records(physiology.build_hourly_table()),
        "episodes": [
            episode | {"label": style.get_usable_reading_label(episode["rhythm"])}
            for episode in _list_records(physiology.build_episode_table())
        ],
        "burden_text": physiology.describe_af_burden(),
        "hrv_table": hrv_table,
        "hrv_segment_count": int(measures.rmssd_ms.count()),
        "hrv_quartiles": measures.dropna(axis=1, how="all")
        .quantile([0.25, 0.5, 0.75])
        .to_dict("list"),
        "pulse_arrival_ms": float(arrivals_ms.median()) if len(arrivals_ms) else None,
    }


def select_rate_examples(windows: pd.DataFrame) -> list[Example]:
    """Return the windows with the lowest and the highest heart rate."""
    rates_bpm = windows.set_index("window").hr_bpm.dropna().astype(float)
    if rates_bpm.empty:
        return []
    lowest, highest = rates_bpm.agg(["idxmin", "idxmax"]).tolist()
    indices = {"Lowest rate": lowest, "Highest rate": highest}
    return [Example(title, index, index + 1) for title, index in indices.items()]


def select_episode_examples(windows: pd.DataFrame, episodes: Sequence[Episode]) -> list[Example]:
    """Return the onsets of the longest episodes of each rhythm, in time order."""
    selected: list[Episode] = []
    for episode in sorted(episodes, key=lambda item: item.start_s - item.end_s):
        if sum(other.rhythm == episode.rhythm for other in selected) < _STRIPS_PER_RHYTHM:
            selected.append(episode)
    return [
        select_span_example(
            windows,
            f"Onset of {style.get_usable_reading_label(episode.rhythm).text}",
            episode.start_s - WINDOW_S / 2,
            episode.start_s + WINDOW_S / 2,
        )
        for episode in sorted(selected, key=lambda item: item.start_s)
    ]


def select_event_examples(windows: pd.DataFrame, events: Sequence[BeatEvent]) -> list[Example]:
    """Return the start of the longest run of each type, and of the longest pause."""
    examples = []
    for kind, title in _EVENT_TITLES.items():
        if candidates := [event for event in events if event.kind == kind]:
            _, start_s, end_s, beat_count = max(
                candidates, key=lambda event: (event.beat_count, event.end_s - event.start_s)
            )
            size = f"{end_s - start_s:.1f} s" if kind == "pause" else f"{beat_count} beats"
            stop_s = min(end_s + 1, start_s + WINDOW_S)
            examples.append(select_span_example(windows, f"{title}: {size}", start_s - 1, stop_s))
    return examples


def plot_hrv(plotter: TimeSeriesPlotter, hrv_table: pd.DataFrame) -> Figure:
    figure, (axes,) = plotter.create_panels(1.3)
    edges_s = [*hrv_table.start_s, hrv_table.end_s.iloc[-1]]
    for column, label, color in (
        ("sdnn_ms", "SDNN", style.PURPLE),
        ("rmssd_ms", "RMSSD", style.BLUE),
    ):
        values_ms = hrv_table[column].astype(float)
        axes.stairs(values_ms, edges_s, baseline=None, color=color, label=label, linewidth=1.5)
    axes.set(title="Variability per 5 minutes", ylabel="ms", ylim=(0, 1.1 * axes.get_ylim()[1]))
    plotting.add_legend(axes)
    return figure


def _list_records(table: Table) -> list[dict[str, Any]]:
    return [dict(zip(table.column_names, row, strict=True)) for row in table.rows]
