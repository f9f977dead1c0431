"""Plots a current trace, one burst, and the fit of energy against packet count."""

import os

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pirlink.energy.trace_analysis import TraceAnalysis
from pirlink.energy.traces.markers import (
    CHARGE_COLUMN,
    ELAPSED_COLUMN,
    MEASURED_COLUMN,
    PROFILE_STEP_S,
)
from pirlink.models.cost_table import CostTable
from pirnode import energy_trials

_LINE_COLOR = "#1f5fa8"
_BAND_COLOR = "#b9d0ea"
_MARKER_COLOR = "#c2410c"
_BURST_PLOT_S = 0.12


def write_trace_plot(analysis: TraceAnalysis, path: str | os.PathLike[str]) -> None:
    """Write the plot to `path`, whose suffix selects the format."""
    figure = Figure(figsize=(10, 6.5 if analysis.table else 3.5), layout="constrained")
    panels = figure.subplot_mosaic("TT;BF" if analysis.table else "T")
    _draw_trace(panels["T"], analysis)
    if analysis.table:
        _draw_burst(panels["B"], analysis)
        _draw_fit(panels["F"], analysis, analysis.table)
    for axes in panels.values():
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)


def _draw_trace(axes: Axes, analysis: TraceAnalysis) -> None:
    overview = analysis.trace.overview
    times_s = np.arange(len(overview.peak_amps)) * overview.bin_s
    measured_s = overview.sums[:, MEASURED_COLUMN]
    mean_ma = 1e3 * overview.sums[:, CHARGE_COLUMN] / np.where(measured_s > 0, measured_s, np.nan)
    peak_ma = 1e3 * overview.peak_amps
    axes.fill_between(times_s, mean_ma, peak_ma, color=_BAND_COLOR, lw=0, label="peak")
    axes.plot(times_s, mean_ma, color=_LINE_COLOR, lw=0.8, label="mean")
    if analysis.gaps:
        lost_s = overview.sums[:, ELAPSED_COLUMN] - measured_s
        gap_times_s = times_s[lost_s > analysis.trace.step_s / 2]
        axes.plot(
            gap_times_s, np.zeros_like(gap_times_s), "|", color=_MARKER_COLOR, label="lost samples"
        )
    axes.set_title(f"{analysis.origin.capitalize()} current at {analysis.volts:g} V", loc="left")
    axes.set(xlabel="Time (s)", ylabel="mA", xlim=(0, analysis.duration_s))
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False)


def _draw_burst(axes: Axes, analysis: TraceAnalysis) -> None:
    bursts = (trial for trial in analysis.trace.trials if trial.marker == energy_trials.FIRST_BURST)
    amps = next((trial.amps for trial in bursts if trial.amps is not None), None)
    if amps is None:
        axes.set_axis_off()
        return
    amps = amps[: round(_BURST_PLOT_S / PROFILE_STEP_S)]
    axes.plot(1e3 * PROFILE_STEP_S * np.arange(len(amps)), 1e3 * amps, color=_LINE_COLOR, lw=0.6)
    title = f"A burst of {energy_trials.REPEAT_COUNTS[energy_trials.FIRST_BURST]} packets"
    axes.set(title=title, xlabel="Time (ms)", ylabel="mA", ylim=(0, None))


def _draw_fit(axes: Axes, analysis: TraceAnalysis, table: CostTable) -> None:
    estimates = table.get_estimates()
    packet_j, idle_w = estimates["packet_j"].value, estimates["idle_w"].value
    low_j, high_j = estimates["packet_j"].ci95 or (packet_j, packet_j)
    packet_counts, excess_j = np.array(
        [
            (
                energy_trials.REPEAT_COUNTS[trial.marker],
                analysis.volts * trial.charge_c - idle_w * trial.duration_s,
            )
            for trial in analysis.trace.trials
            if energy_trials.CONNECTED <= trial.marker < energy_trials.FIRST_FEEDBACK
        ]
    ).T
    limits = np.array([0, packet_counts.max()])
    axes.fill_between(limits, 1e3 * low_j * limits, 1e3 * high_j * limits, color=_BAND_COLOR, lw=0)
    axes.plot(limits, 1e3 * packet_j * limits, color=_LINE_COLOR, lw=1)
    axes.plot(packet_counts, 1e3 * excess_j, ".", color=_MARKER_COLOR)
    title = f"{1e6 * packet_j:.2f} µJ per packet (95 %: {1e6 * low_j:.2f} to {1e6 * high_j:.2f})"
    axes.set(title=title, xlabel="Packets in the trial", ylabel="Energy above idle (mJ)")
