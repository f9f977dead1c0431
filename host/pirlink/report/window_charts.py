"""The charts of individual windows: waveforms, and the explanation of a rhythm reading."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from pirlink.physiology.beat_types import SUPRAVENTRICULAR, VENTRICULAR
from pirlink.presentation import style
from pirlink.presentation.formatting import format_label
from pirlink.presentation.signal_excerpt import read_excerpt
from pirlink.report import plotting
from pirlink.rhythm import GROUP_OF, NODES
from pirlink.runfile.beat_type_index import BeatTypeIndex
from pirlink.runfile.reader import Run
from pirlink.samples import WINDOW_S

# In the order of NODES.
_NODE_LABELS = ("ECG", "PPG", "ECG beats", "PPG beats", "pulse arrival")
# A shorter gap is shaded, but has no room for a label.
_MIN_LABELED_GAP_S = 0.5


def draw_waveform(axes: Axes, run: Run, channel: str, first: int, stop: int) -> None:
    """Draw `channel` with its beats, gaps and faults, from window `first` up to `stop`."""
    excerpt, info = read_excerpt(run, channel, first, stop), run.channels[channel]
    axes.plot(excerpt.times_s, excerpt.values, color=style.CHANNEL_COLORS[channel], linewidth=1)
    if len(excerpt.beat_times_s):
        beat_points = excerpt.beat_times_s, excerpt.beat_values
        axes.plot(*beat_points, "o", color=style.RED, markersize=4, label="Beat")
    # x in seconds, y as a fraction of the axes' height.
    transform = axes.get_xaxis_transform()
    if excerpt.gaps:
        bars = [(gap.start_s, gap.stop_s - gap.start_s) for gap in excerpt.gaps]
        axes.broken_barh(
            bars, (0, 1), transform=transform, color=style.GRAY, alpha=0.25, label="Gap"
        )
    for gap in excerpt.gaps:
        if gap.stop_s - gap.start_s >= _MIN_LABELED_GAP_S:
            center_s, color = (gap.start_s + gap.stop_s) / 2, style.SECONDARY_TEXT_COLOR
            axes.text(center_s, 0.5, gap.text, transform=transform, ha="center", color=color)
    for fault in excerpt.faults:
        axes.axvspan(fault.start_s, fault.stop_s, color=fault.color, alpha=0.08, linewidth=0)
        box = {"facecolor": "white", "edgecolor": fault.color, "boxstyle": "round,pad=0.2"}
        axes.text(fault.start_s + 0.1, 0.94, fault.text, transform=transform, va="top", bbox=box)
    signal_name, title = format_label(info.name), channel.upper()
    axes.set_title(title if signal_name.upper() == title else f"{title} ({signal_name})")
    axes.set_ylabel(format_label(info.unit, 12))
    axes.margins(y=0.12)
    if np.isnan(excerpt.values).all():
        axes.set_yticks([])
    plotting.add_legend(axes)


def plot_waveforms(run: Run, first: int, stop: int) -> Figure:
    """Plot every channel and the markers, from window `first` up to `stop`."""
    start_times_s = [start_s for _, start_s in run.queries.list_start_times(first, stop)]
    start_s, stop_s = min(start_times_s), max(start_times_s) + WINDOW_S
    figure, panels = plotting.create_time_panels([0.95] * len(run.channels), start_s, stop_s)
    for axes, channel in zip(panels, run.channels, strict=True):
        draw_waveform(axes, run, channel, first, stop)
        if channel == "ecg":
            _label_ectopic_beats(axes, run, first, stop)
        plotting.draw_markers(axes, run.get_markers(), start_s, stop_s)
    return figure


def plot_explanation(explanation: Mapping[str, Any]) -> Figure:
    """Plot the result of `Run.explanation`."""
    figure = plotting.create_figure(2.5)
    panels = figure.subplots(1, 4, width_ratios=(1.1, 1, 0.9, 1))
    _draw_probabilities(panels[0], explanation)
    _draw_attention(panels[1], explanation)
    _draw_graph(panels[2], explanation)
    _draw_latent_trajectory(panels[3], explanation)
    return figure


def _label_ectopic_beats(axes: Axes, run: Run, first: int, stop: int) -> None:
    type_index, transform = BeatTypeIndex(run.queries), axes.get_xaxis_transform()
    for window, start_s in run.queries.list_start_times(first, stop):
        for beat in run.queries.list_beat_offsets(window, "ecg"):
            beat_type = type_index.get_beat_type(beat.window, beat.offset_s, beat.channel)
            if beat_type in (SUPRAVENTRICULAR, VENTRICULAR):
                options: dict[str, Any] = {"color": style.RED, "ha": "center", "weight": "bold"}
                axes.text(start_s + beat.shifted_s, 0.03, beat_type, transform=transform, **options)


def _draw_probabilities(axes: Axes, explanation: Mapping[str, Any]) -> None:
    percentages = [100 * explanation["probabilities"].get(rhythm, 0) for rhythm in GROUP_OF]
    colors = [style.RHYTHM_GROUP_COLORS[group] for group in GROUP_OF.values()]
    axes.barh(list(map(style.get_rhythm_name, GROUP_OF)), percentages, 0.7, color=colors)
    axes.axvline(100 * explanation["threshold"], color=style.TEXT_COLOR, linestyle=":", linewidth=1)
    axes.set(title="Probability", xlim=(0, 100), xlabel="%; dotted: threshold")
    axes.invert_yaxis()
    axes.grid(False, axis="y")


def _draw_attention(axes: Axes, explanation: Mapping[str, Any]) -> None:
    indices = explanation["windows"]
    offset_labels = [f"{(index - indices[-1]) * WINDOW_S:.0f}" for index in indices]
    axes.bar(offset_labels, explanation["attention"], 0.7, color=style.BLUE)
    axes.set(title="Attention weights", ylim=(0, 1), xlabel="window offset, s")
    axes.grid(False, axis="x")


def _draw_graph(axes: Axes, explanation: Mapping[str, Any]) -> None:
    colormap = LinearSegmentedColormap.from_list("", [style.BACKGROUND_COLOR, style.BLUE])
    ticks, weights = np.arange(len(NODES)), explanation["graph"]
    axes.pcolormesh(ticks, ticks, weights, cmap=colormap, vmin=0, vmax=1, edgecolor="white")
    axes.set_xticks(ticks, _NODE_LABELS, rotation=35, ha="right", rotation_mode="anchor")
    axes.set_yticks(ticks, _NODE_LABELS)
    axes.set(title="Graph edge weights", ylim=(len(NODES) - 0.5, -0.5))
    axes.grid(False)


def _draw_latent_trajectory(axes: Axes, explanation: Mapping[str, Any]) -> None:
    x, y = np.transpose(explanation["latent"])
    limit = max(4, 1.1 * np.abs(explanation["latent"]).max())
    axes.plot(x, y, ".-", color=style.GRAY)
    axes.plot(x[-1], y[-1], "o", color=style.BLUE)
    axes.set(title="Latent trajectory", xlim=(-limit, limit), ylim=(-limit, limit))
    axes.set_xlabel("blue: this window")
