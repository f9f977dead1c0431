"""Plots per-window values against time, aggregated into bins for a long run."""

import math
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.ticker import FuncFormatter, MultipleLocator

from pirlink.presentation.formatting import choose_tick_step, format_label
from pirlink.presentation.signal_excerpt import MAX_WINDOW_SPACING_S
from pirlink.report import plotting
from pirlink.runfile.clock import RunClock
from pirlink.samples import WINDOW_S, BoolArray, Float64Array, find_true_runs

MAX_BIN_COUNT = 600
MAX_LANE_LABEL_LENGTH = 21
_MAX_CLOCK_TICKS = 10
_LANE_ALPHAS = (0.3, 0.5, 0.75, 1.0)
_LANE_HEIGHT_INCHES = 0.21
# As a fraction of the distance between lanes.
_LANE_HALF_HEIGHT = 0.38


class Lane(NamedTuple):
    """One row of a state chart, colored at the windows where `mask` is true."""

    label: str
    color: str
    mask: "pd.Series[bool]"


def compute_lanes_height(lanes: Sequence[Lane]) -> float:
    """Return the height, in inches, of a panel that shows `lanes`."""
    return _LANE_HEIGHT_INCHES * max(len(lanes), 1)


def label_clock_times(figure: Figure, clock: RunClock) -> None:
    """Relabel a figure of time panels in clock time, if that is known throughout the run."""
    if clock.start_time is None or clock.unknown_spans_s:
        return
    start_time = clock.start_time
    start_s, stop_s = figure.axes[-1].get_xlim()
    step_s = max(1, choose_tick_step(stop_s - start_s, _MAX_CLOCK_TICKS))
    midnight = start_time.replace(hour=0, minute=0, second=0, microsecond=0)
    offset_s = (midnight - start_time).total_seconds() % step_s
    pattern = "%H:%M:%S" if step_s < 60 else "%H:%M" if step_s < 6 * 3600 else "%d %b %H:%M"

    def format_tick(time_s: float, _position: object) -> str:
        return (start_time + timedelta(seconds=round(time_s, 6))).strftime(pattern)

    for axes in figure.axes:
        axes.xaxis.set_major_locator(MultipleLocator(step_s, offset_s))
        axes.xaxis.set_major_formatter(FuncFormatter(format_tick))
    figure.axes[-1].set_xlabel(
        f"Clock time, from {start_time + timedelta(seconds=start_s):%Y-%m-%d}"
    )


class TimeSeriesPlotter:
    """Draws series that have one value per row of `windows`. Unrecorded time stays blank.

    Attributes:
        windows: The run's windows table.
        windows_per_bin: Number of windows aggregated into one plotted step.
        start_s: Start of the first window.
        stop_s: End of the last window.
    """

    def __init__(self, windows: pd.DataFrame) -> None:
        self.windows = windows
        self.windows_per_bin = math.ceil(len(windows) / MAX_BIN_COUNT)
        follows_break = windows.start_s.diff() > MAX_WINDOW_SPACING_S
        starts_bin = follows_break | (np.arange(len(windows)) % self.windows_per_bin == 0)
        self._bin_ids = starts_bin.cumsum()
        start_times = windows.start_s.groupby(self._bin_ids)
        self._bin_starts_s = start_times.min().to_numpy()
        self._bin_stops_s = start_times.max().to_numpy() + WINDOW_S
        # Indices of the bins that follow unrecorded time.
        self._break_indices = np.flatnonzero(follows_break.groupby(self._bin_ids).any())
        self.start_s, self.stop_s = float(self._bin_starts_s.min()), float(self._bin_stops_s.max())

    def create_panels(self, *heights_inches: float) -> tuple[Figure, list[Axes]]:
        return plotting.create_time_panels(heights_inches, self.start_s, self.stop_s)

    def draw_line(
        self, axes: Axes, values: "pd.Series[Any]", label: str, color: str, **options: Any
    ) -> None:
        """Draw the mean of each bin, with a break where there is no value."""
        if values.notna().any():
            axes.plot(*self._compute_steps(values, "mean"), color=color, label=label, **options)

    def draw_range_band(self, axes: Axes, values: "pd.Series[Any]", color: str) -> None:
        """Shade from the minimum to the maximum of each bin, if bins have several windows."""
        if self.windows_per_bin > 1 and values.notna().any():
            times_s, minima = self._compute_steps(values, "min")
            _, maxima = self._compute_steps(values, "max")
            axes.fill_between(times_s, minima, maxima, color=color, alpha=0.2, linewidth=0)

    def draw_stacked_areas(
        self, axes: Axes, layers: Sequence[tuple["pd.Series[Any]", str]], alpha: float = 1
    ) -> None:
        """Stack the bin means of `layers`, given as (values, color) from the bottom up."""
        bottom: Any = 0
        for values, color in layers:
            times_s, heights = self._compute_steps(values, "mean")
            top = bottom + heights
            axes.fill_between(times_s, bottom, top, color=color, alpha=alpha, linewidth=0)
            bottom = top

    def draw_lanes(self, axes: Axes, title: str, lanes: Sequence[Lane]) -> None:
        """Draw a state chart. Opacity is a bin's true fraction, rounded up so one window shows."""
        for row_index, lane in enumerate(lanes):
            fractions = lane.mask.groupby(self._bin_ids).mean().to_numpy()
            alpha_levels = np.ceil(fractions * len(_LANE_ALPHAS))
            for level, alpha in enumerate(_LANE_ALPHAS, 1):
                if rectangles := self._build_rectangles(alpha_levels == level, row_index):
                    path = Path.make_compound_path_from_polys(np.array(rectangles))
                    axes.add_artist(PathPatch(path, color=lane.color, alpha=alpha, linewidth=0))
        labels = [format_label(lane.label, MAX_LANE_LABEL_LENGTH) for lane in lanes]
        axes.set_yticks(range(len(lanes)), labels)
        axes.set_ylim(max(len(lanes), 1) - 0.5, -0.5)
        axes.grid(False, axis="y")
        axes.set_title(title)

    def _build_rectangles(
        self, bin_mask: BoolArray, row_index: int
    ) -> list[list[tuple[float, float]]]:
        """Return the corners of one rectangle for each run of true bins, split at the breaks."""
        # A false element inserted at each break ends the run there.
        padded_mask = np.insert(bin_mask, self._break_indices, False)
        bin_indices = np.insert(np.arange(len(bin_mask)), self._break_indices, -1)
        bottom, top = row_index - _LANE_HALF_HEIGHT, row_index + _LANE_HALF_HEIGHT
        rectangles = []
        for start, stop in zip(*find_true_runs(padded_mask), strict=True):
            left = self._bin_starts_s[bin_indices[start]]
            right = self._bin_stops_s[bin_indices[stop - 1]]
            rectangles.append([(left, bottom), (right, bottom), (right, top), (left, top)])
        return rectangles

    def _compute_steps(
        self, values: "pd.Series[Any]", aggregation: str
    ) -> tuple[Float64Array, Float64Array]:
        """Return a step curve. With two points per bin, a bin between two gaps is still visible."""
        heights = values.astype(float).groupby(self._bin_ids).agg(aggregation).to_numpy().repeat(2)
        times_s = np.column_stack([self._bin_starts_s, self._bin_stops_s]).ravel()
        indices = 2 * self._break_indices
        return np.insert(times_s, indices, times_s[indices]), np.insert(heights, indices, np.nan)
