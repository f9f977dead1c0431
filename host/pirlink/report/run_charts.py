"""The charts that cover a whole run."""

from collections.abc import Iterable, Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pirlink.presentation import style
from pirlink.report import plotting
from pirlink.report.time_series import Lane, TimeSeriesPlotter, compute_lanes_height
from pirlink.rhythm import GROUP_OF, GROUPS
from pirlink.runfile.queries import Marker

# Keyed by the columns whose sum is `energy_j`.
ENERGY_COMPONENT_LABELS = {
    "packets_j": style.Label("Transmission", style.BLUE),
    "feedback_j": style.Label("Feedback", style.PURPLE),
    "compute_j": style.Label("Computation", style.AMBER),
    "idle_j": style.Label("Idle and sensors", style.GRAY),
}
_MAX_PLAN_LANES = 8
# A narrower axis would magnify the noise of a constant heart rate.
_MIN_RATE_RANGE_BPM = 20
_DEFAULT_RATE_LIMITS_BPM = (40, 120)


def draw_heart_rate(axes: Axes, plotter: TimeSeriesPlotter) -> None:
    host_bpm, reference_bpm = plotter.windows.hr_bpm, plotter.windows.reference_bpm
    plotter.draw_line(axes, reference_bpm, "Reference", style.AMBER, linewidth=2.6, alpha=0.6)
    plotter.draw_range_band(axes, host_bpm, style.BLUE)
    plotter.draw_line(axes, host_bpm, "Host", style.BLUE, linewidth=1.1)
    bottom, top = axes.get_ylim()
    margin = max(0, _MIN_RATE_RANGE_BPM - (top - bottom)) / 2
    axes.set_ylim((bottom - margin, top + margin) if axes.lines else _DEFAULT_RATE_LIMITS_BPM)
    axes.set(title="Heart rate", ylabel="bpm")
    plotting.add_legend(axes)


def plot_heart_rate(plotter: TimeSeriesPlotter, markers: Sequence[Marker]) -> Figure:
    windows = plotter.windows
    errors_bpm = windows.hr_bpm.astype(float) - windows.reference_bpm.astype(float)
    has_errors = bool(errors_bpm.notna().any())
    no_rate_lanes = _drop_empty_lanes([Lane("no rate", style.GRAY, windows.hr_bpm.isna())])
    heights = [2.1]
    if has_errors:
        heights.append(0.8)
    if no_rate_lanes:
        heights.append(compute_lanes_height(no_rate_lanes))
    figure, panels = plotter.create_panels(*heights)
    draw_heart_rate(panels[0], plotter)
    plotting.draw_markers(panels[0], markers, plotter.start_s, plotter.stop_s)
    if has_errors:
        plotter.draw_range_band(panels[1], errors_bpm, style.BLUE)
        plotter.draw_line(panels[1], errors_bpm, "", style.BLUE, linewidth=1)
        limit = max(2, 1.1 * errors_bpm.abs().max())
        panels[1].set(title="Difference from the reference", ylabel="bpm", ylim=(-limit, limit))
    if no_rate_lanes:
        plotter.draw_lanes(panels[-1], "Windows without a heart rate", no_rate_lanes)
    return figure


def plot_signal_quality(plotter: TimeSeriesPlotter, channels: Sequence[str]) -> Figure:
    windows = plotter.windows
    fault_lanes = _drop_empty_lanes(
        Lane(f"{channel.upper()} {text}", color, windows[f"state_{channel}"] == state)
        for channel in channels
        for state, (text, color) in style.SENSOR_FAULT_LABELS.items()
    )
    heights = [1, *[0.55] * len(channels)]
    if fault_lanes:
        heights.append(compute_lanes_height(fault_lanes))
    figure, panels = plotter.create_panels(*heights)
    plotter.draw_range_band(panels[0], windows.piv, style.PURPLE)
    plotter.draw_line(panels[0], windows.piv, "", style.PURPLE)
    panels[0].set(title="Physiological information value (PIV)", ylim=(-0.04, 1.04))
    for axes, channel in zip(panels[1:], channels, strict=False):
        layer = windows[f"sqi_{channel}"], style.CHANNEL_COLORS[channel]
        plotter.draw_stacked_areas(axes, [layer], alpha=0.55)
        axes.set(title=f"{channel.upper()} signal quality index (SQI)", ylim=(0, 1), yticks=(0, 1))
    if fault_lanes:
        plotter.draw_lanes(panels[-1], "Sensor states", fault_lanes)
    return figure


def plot_link(plotter: TimeSeriesPlotter) -> Figure:
    lanes_by_title = _build_link_lanes(plotter.windows)
    lane_heights = map(compute_lanes_height, lanes_by_title.values())
    figure, (*lane_panels, packet_axes) = plotter.create_panels(*lane_heights, 0.9)
    for axes, (title, lanes) in zip(lane_panels, lanes_by_title.items(), strict=True):
        plotter.draw_lanes(axes, title, lanes)
    plotter.draw_stacked_areas(packet_axes, [(plotter.windows.packets, style.BLUE)], alpha=0.55)
    packet_axes.set(title="Packets per window, including backfill", ylim=(0, None))
    return figure


def plot_energy(plotter: TimeSeriesPlotter, origin: str, meter_origin: str | None) -> Figure:
    windows = plotter.windows
    figure, (axes,) = plotter.create_panels(1.7)
    layers = [
        (1000 * windows[column].astype(float), label.color)
        for column, label in reversed(ENERGY_COMPONENT_LABELS.items())
    ]
    plotter.draw_stacked_areas(axes, layers)
    meter_label = f"Meter ({meter_origin or 'origin not yet recorded'})"
    plotter.draw_line(axes, 1000 * windows.meter_j.astype(float), meter_label, style.TEXT_COLOR)
    axes.set(title=f"Energy per window ({origin})", ylabel="mJ", ylim=(0, None))
    plotting.add_legend(axes)
    return figure


def build_rhythm_lanes(windows: pd.DataFrame) -> list[Lane]:
    """Return a lane for each fine rhythm, coarse group and deferral that occurs."""
    is_fine, is_coarse = windows.level == "fine", windows.level == "coarse"
    lanes = [
        Lane(*style.get_reading_label("fine", rhythm, group), is_fine & (windows.rhythm == rhythm))
        for rhythm, group in GROUP_OF.items()
    ]
    for group in GROUPS:
        label = style.get_reading_label("coarse", "", group)
        lanes.append(Lane(*label, is_coarse & (windows.rhythm_group == group)))
    lanes.append(Lane(*style.get_reading_label("deferred", "", ""), windows.level == "deferred"))
    return _drop_empty_lanes(lanes)


def plot_rhythm(plotter: TimeSeriesPlotter, lanes: Sequence[Lane]) -> Figure:
    figure, (axes,) = plotter.create_panels(compute_lanes_height(lanes))
    plotter.draw_lanes(axes, "Rhythm readings", lanes)
    return figure


def _build_link_lanes(windows: pd.DataFrame) -> dict[str, list[Lane]]:
    """Return the non-empty lanes of the channel state, policy plan and delivery panels."""
    frequent_plans = windows.plan.value_counts().index[:_MAX_PLAN_LANES]
    mean_packets = windows.packets.astype(float).groupby(windows.plan).mean()
    sorted_plans = mean_packets[frequent_plans].sort_values().index
    is_finished = windows.energy_j.notna()
    lanes_by_title = {
        "Channel state (modelled)": [
            Lane("good", style.TEAL, windows.channel_bad == 0),
            Lane("bad", style.RED, windows.channel_bad == 1),
        ],
        "Policy plan": [
            *(Lane(plan, style.BLUE, windows.plan == plan) for plan in sorted_plans),
            Lane("other", style.BLUE, windows.plan.notna() & ~windows.plan.isin(frequent_plans)),
        ],
        "Delivery": [
            Lane(f"{column} {text}", color, is_finished & (windows[column] == status))
            for column in ("vitals", "waveform")
            for status, (text, color) in style.DELIVERY_LABELS.items()
        ],
    }
    return {
        title: non_empty_lanes
        for title, lanes in lanes_by_title.items()
        if (non_empty_lanes := _drop_empty_lanes(lanes))
    }


def _drop_empty_lanes(lanes: Iterable[Lane]) -> list[Lane]:
    return [lane for lane in lanes if lane.mask.any()]
