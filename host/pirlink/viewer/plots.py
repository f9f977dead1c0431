"""The viewer's plots: the waveform of one channel, and the overview of the whole run."""

import html
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QGraphicsItem

from pirlink.presentation import style
from pirlink.presentation.formatting import choose_tick_step, format_elapsed_time, format_label
from pirlink.presentation.signal_excerpt import MAX_WINDOW_SPACING_S, LabeledSpan, SignalExcerpt
from pirlink.runfile.queries import Marker
from pirlink.samples import WINDOW_S, ChannelInfo
from pirlink.viewer.history import WindowHistory

_Y_AXIS_WIDTH_PIXELS = 76
_MIN_TICK_SPACING_PIXELS = 90
# Only the longest gaps are shaded, to bound the drawing time. The curve breaks at every gap.
_MAX_SHADED_GAPS = 60
_MIN_LABELED_SPAN_FRACTION = 1 / 25
_MAX_STATE_IMAGE_WIDTH = 1000
# Image rows per lane. The first stays blank, to separate the lanes.
_STATE_LANE_HEIGHT = 6
# In increasing severity. Where windows share a pixel, the most severe state is shown.
_SEVERITY_COLORS = ("white", style.TEAL, style.GRAY, style.AMBER, style.RED)
_STATE_LEGEND = (
    style.Label("regular or good", style.TEAL),
    style.Label("abnormal, late or noisy", style.AMBER),
    style.Label("critical, lost, bad, lead off or no beats", style.RED),
    style.Label("absent", style.GRAY),
)
_DEFAULT_RATE_LIMITS_BPM = (60, 90)


class WaveformPlot:
    """One channel's samples, with beats, gaps, sensor faults and markers."""

    def __init__(self, layout: Any, channel: str, info: ChannelInfo, has_time_labels: bool) -> None:
        name = "" if info.name.upper() == channel.upper() else f"{format_label(info.name)}, "
        title = f"<b>{channel.upper()}</b> &nbsp;{html.escape(name + format_label(info.unit, 12))}"
        self.plot = _add_plot_row(layout, title, stretch=1, has_time_labels=has_time_labels)
        self.plot.setMouseEnabled(x=True)
        self.curve = self.plot.plot(pen=pg.mkPen(style.CHANNEL_COLORS[channel]), connect="finite")
        self.beat_points = pg.ScatterPlotItem(size=7, pen=None, brush=style.RED)
        self.plot.addItem(self.beat_points)
        self.overlay_items: list[Any] = []
        self._step = info.step

    def show_excerpt(self, excerpt: SignalExcerpt, markers: Iterable[Marker]) -> None:
        """Replace the plot's contents, and fit the y axis to the samples in the current x range."""
        self.curve.setData(excerpt.times_s, excerpt.values)
        is_finite = np.isfinite(excerpt.beat_values)
        self.beat_points.setData(excerpt.beat_times_s[is_finite], excerpt.beat_values[is_finite])
        start_s, stop_s = self.plot.viewRange()[0]
        visible_values = excerpt.values[(excerpt.times_s >= start_s) & (excerpt.times_s <= stop_s)]
        minimum, maximum = -1.0, 1.0
        if has_values := bool(np.isfinite(visible_values).any()):
            minimum, maximum = np.nanmin(visible_values), np.nanmax(visible_values)
        self.plot.getAxis("left").setStyle(showValues=has_values)
        margin = max(0.08 * (maximum - minimum), 4 * abs(self._step))
        self.plot.setYRange(minimum - margin, maximum + 2 * margin, padding=0)

        while self.overlay_items:
            self.plot.removeItem(self.overlay_items.pop())
        gaps = sorted(excerpt.gaps, key=lambda gap: gap.stop_s - gap.start_s, reverse=True)
        for gap in gaps[:_MAX_SHADED_GAPS]:
            self._add_span(gap, label_y=(minimum + maximum) / 2)
        for fault in excerpt.faults:
            self._add_span(fault, label_y=maximum + 2 * margin)
        for time_s, text in markers:
            self._add_overlay(pg.InfiniteLine(time_s, pen=pg.mkPen(style.PURPLE, width=2)))
            if text:
                self._add_label(format_label(text), style.PURPLE, time_s, maximum)

    def _add_span(self, span: LabeledSpan, label_y: float) -> None:
        view_start_s, view_stop_s = self.plot.viewRange()[0]
        start_s, stop_s = max(span.start_s, view_start_s), min(span.stop_s, view_stop_s)
        if start_s > stop_s:
            return
        color = _create_color(span.color, alpha=40)
        self._add_overlay(
            pg.LinearRegionItem((start_s, stop_s), movable=False, brush=color, pen=color)
        )
        if stop_s - start_s > _MIN_LABELED_SPAN_FRACTION * (view_stop_s - view_start_s):
            self._add_label(span.text, style.TEXT_COLOR, start_s, label_y)

    def _add_label(self, text: str, color: str, time_s: float, y: float) -> None:
        label = pg.TextItem(text, color, fill=_create_color("white", alpha=215))
        label.setPos(time_s, y)
        self._add_overlay(label)

    def _add_overlay(self, item: Any) -> None:
        self.plot.addItem(item, ignoreBounds=True)
        self.overlay_items.append(item)


class OverviewPlots:
    """Heart rate, signal quality, and rhythm, sensor and link states over the whole run."""

    def __init__(self, layout: Any, channels: Sequence[str]) -> None:
        self._channels = channels
        rate_labels = {
            "reference_bpm": style.Label("reference, if any", style.AMBER),
            "hr_bpm": style.Label("host", style.BLUE),
        }
        quality_labels = {
            f"sqi_{channel}": style.Label(channel.upper(), style.CHANNEL_COLORS[channel])
            for channel in channels
        } | {"piv": style.Label("PIV", style.PURPLE)}
        rate_title = f"<b>Heart rate</b> &nbsp;bpm{_format_legend(rate_labels.values())}"
        quality_title = f"<b>Quality</b>{_format_legend(quality_labels.values())}"
        state_title = f"<b>States</b>{_format_legend(_STATE_LEGEND)}"
        self.rate_plot = _add_plot_row(layout, rate_title, stretch=6, has_time_labels=False)
        quality_plot = _add_plot_row(layout, quality_title, stretch=4, has_time_labels=False)
        self._state_plot = _add_plot_row(layout, state_title, stretch=7, has_time_labels=True)
        self._plots = self.rate_plot, quality_plot, self._state_plot
        quality_plot.setYRange(0, 1, padding=0.18)
        quality_plot.getAxis("left").setTicks([[(0, "0"), (1, "1")]])
        self._state_plot.showGrid(x=False, y=False)
        self._state_plot.invertY()

        self._curves = {
            column_name: plot.plot(pen=label.color, connect="finite")
            for plot, labels in ((self.rate_plot, rate_labels), (quality_plot, quality_labels))
            for column_name, label in labels.items()
        }
        for curve in self._curves.values():
            # Scrolling moves only the selection, so the curves are cached instead of redrawn.
            curve.curve.setCacheMode(QGraphicsItem.CacheMode.DeviceCoordinateCache)
        self._state_image = pg.ImageItem(axisOrder="row-major")
        self._state_plot.addItem(self._state_image)
        self._marker_points = pg.ScatterPlotItem(symbol="t", size=9, pen=None, brush=style.PURPLE)
        self.rate_plot.addItem(self._marker_points)
        self._selections = []
        for plot in self._plots:
            brush = _create_color(style.TEXT_COLOR, alpha=30)
            selection = pg.LinearRegionItem(movable=False, brush=brush, pen=style.TEXT_COLOR)
            plot.addItem(selection, ignoreBounds=True)
            self._selections.append(selection)

    def set_selection(self, start_s: float, stop_s: float) -> None:
        """Highlight the span that the waveform plots show."""
        for selection in self._selections:
            selection.setRegion((start_s, stop_s))

    def show_history(self, history: WindowHistory) -> None:
        if not len(history):
            return
        # Each window is a step of two points, and a NaN breaks the curve at unrecorded time.
        start_times_s = history["start_s"]
        times_s = np.column_stack([start_times_s, start_times_s + WINDOW_S]).ravel()
        break_indices = 2 * (np.flatnonzero(np.diff(start_times_s) > MAX_WINDOW_SPACING_S) + 1)
        times_s = np.insert(times_s, break_indices, times_s[break_indices])
        for column_name, curve in self._curves.items():
            curve.setData(times_s, np.insert(history[column_name].repeat(2), break_indices, np.nan))
        rates_bpm = np.append(history["hr_bpm"], history["reference_bpm"])
        min_bpm, max_bpm = _DEFAULT_RATE_LIMITS_BPM
        if np.isfinite(rates_bpm).any():
            min_bpm, max_bpm = np.nanmin(rates_bpm), np.nanmax(rates_bpm)
        self.rate_plot.setYRange(min_bpm - 5, max_bpm + 5, padding=0)
        marker_times_s = [marker.time_s for marker in history.markers]
        self._marker_points.setData(marker_times_s, [max_bpm + 3] * len(marker_times_s))
        self._show_states(history)
        for plot in self._plots:
            plot.setXRange(0, history.end_s, padding=0)

    def _show_states(self, history: WindowHistory) -> None:
        lanes = self._build_state_lanes(history)
        width = min(_MAX_STATE_IMAGE_WIDTH, round(history.end_s / WINDOW_S))
        pixel_indices = ((history["start_s"] + WINDOW_S / 2) * width / history.end_s).astype(int)
        severities = np.zeros((len(lanes), _STATE_LANE_HEIGHT, width), int)
        for lane_rows, (column_name, colors) in zip(severities, lanes.values(), strict=True):
            for state, color in colors.items():
                indices = pixel_indices[history[column_name] == state]
                np.maximum.at(lane_rows[1], indices, _SEVERITY_COLORS.index(color))
            lane_rows[2:] = lane_rows[1]
        palette = np.array([QColor(color).getRgb() for color in _SEVERITY_COLORS], np.uint8)
        self._state_image.setImage(palette[severities.reshape(-1, width)], levels=(0, 255))
        self._state_image.setRect(0, 0, history.end_s, len(lanes))
        ticks = [(index + 0.58, title) for index, title in enumerate(lanes)]
        self._state_plot.getAxis("left").setTicks([ticks])
        self._state_plot.setYRange(0, len(lanes), padding=0)

    def _build_state_lanes(self, history: WindowHistory) -> dict[str, tuple[str, dict[Any, str]]]:
        """Return each lane's column name and color by state, keyed by the lane's title."""
        sensor_colors = {state: label.color for state, label in style.SENSOR_FAULT_LABELS.items()}
        sensor_colors["good"] = style.TEAL
        lanes: dict[str, tuple[str, dict[Any, str]]] = {}
        if any(history["level"]):
            readings = filter(None, set(history["usable_rhythm"]))
            colors = {name: style.get_usable_reading_label(name).color for name in readings}
            lanes["Rhythm"] = "usable_rhythm", colors
        lanes |= {
            channel.upper(): (f"state_{channel}", sensor_colors) for channel in self._channels
        }
        delivery_colors = {status: label.color for status, label in style.DELIVERY_LABELS.items()}
        lanes["Delivery"] = "waveform", delivery_colors
        if any(state is not None for state in history["channel_bad"]):
            lanes["Channel"] = "channel_bad", {0: style.TEAL, 1: style.RED}
        return lanes


def _add_plot_row(layout: Any, title_html: str, stretch: int, has_time_labels: bool) -> Any:
    """Append a plot to `layout`. The caller must escape any user's text in `title_html`."""
    row_index = layout.ci.currentRow
    plot = layout.addPlot(enableMenu=False)
    layout.ci.layout.setRowStretchFactor(row_index, stretch)
    layout.nextRow()
    plot.setTitle(title_html, justify="left", color=style.TEXT_COLOR, size="10pt")
    plot.titleLabel.setMinimumWidth(0)
    plot.hideButtons()
    plot.setMouseEnabled(x=False, y=False)
    plot.getAxis("left").setWidth(_Y_AXIS_WIDTH_PIXELS)
    plot.getAxis("left").setStyle(maxTickLevel=0)
    time_axis = plot.getAxis("bottom")
    time_axis.setStyle(showValues=has_time_labels)
    time_axis.tickStrings = lambda times_s, *_: list(map(format_elapsed_time, times_s))
    time_axis.tickSpacing = lambda start_s, stop_s, width_pixels: [
        (choose_tick_step(stop_s - start_s, max(width_pixels / _MIN_TICK_SPACING_PIXELS, 1)), 0)
    ]
    plot.showGrid(x=True, y=True, alpha=0.15)
    return plot


def _create_color(name: str, alpha: int) -> QColor:
    color = QColor(name)
    color.setAlpha(alpha)
    return color


def _format_legend(labels: Iterable[style.Label]) -> str:
    return "".join(f' &nbsp;<span style="color: {color}">■</span> {text}' for text, color in labels)
