"""The charts of a sweep: each main metric against one swept key."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from pirlink.presentation.formatting import format_label, strip_directories
from pirlink.report import comparison_charts as charts
from pirlink.report import plotting
from pirlink.report.comparison_table import format_varied_value

if TYPE_CHECKING:
    from pirlink.comparison.estimates import Estimates
    from pirlink.comparison.results import Comparison

_LINE_STYLES = (("-", "o"), ("--", "s"), (":", "^"), ("-.", "D"), ("-", "v"), ("--", "x"))
_MAX_LEGEND_ENTRIES = 24
# Positive values that span at least this ratio get a logarithmic axis.
_MIN_LOG_AXIS_RATIO = 50


def list_swept_keys(comparisons: Sequence[Comparison]) -> list[str]:
    """Return the keys that have more than one value."""
    return [
        key
        for key in comparisons[0].varied
        if len({str(comparison.varied[key]) for comparison in comparisons}) > 1
    ]


def plot_sweep(comparisons: Sequence[Comparison], key: str) -> Figure:
    """Plot against `key`, with a line for each policy and each combination of the other keys."""
    other_keys = [other for other in list_swept_keys(comparisons) if other != key]
    values: list[Any] = [comparison.varied[key] for comparison in comparisons]
    is_numeric = all(isinstance(value, int | float) for value in values)
    lines: dict[str, dict[str, list[tuple[Any, Estimates]]]] = {}
    for comparison, value in zip(comparisons, values, strict=True):
        others = ", ".join(f"{k} = {format_varied_value(comparison.varied[k])}" for k in other_keys)
        x = value if is_numeric else format_label(format_varied_value(value), 16)
        for policy, estimates in comparison.policies.items():
            lines.setdefault(policy, {}).setdefault(others, []).append((x, estimates))

    metrics = charts.filter_available_metrics(charts.PANEL_METRICS, comparisons[0].policies)
    figure, colors = plotting.create_figure(4.2), charts.assign_policy_colors(comparisons[0])
    panels = figure.subplots(1, len(metrics), squeeze=False)[0]
    for policy, variants in lines.items():
        # A policy that the other keys do not affect, such as a baseline, gets one line.
        first_points = next(iter(variants.values()))
        is_invariant = all(points == first_points for points in variants.values())
        shown = {"": first_points} if is_invariant else variants
        for (others, points), (line_style, marker) in zip(shown.items(), cycle(_LINE_STYLES)):
            ordered = sorted(points, key=lambda point: point[0]) if is_numeric else points
            label = format_label(f"{strip_directories(policy)}, {others}".removesuffix(", "), 60)
            for metric, axes in zip(metrics, panels, strict=True):
                means, errors = np.transpose(
                    [charts.scale_metric(estimates[metric], metric) for _, estimates in ordered]
                )
                axes.errorbar(
                    [x for x, _ in ordered],
                    means,
                    errors,
                    color=colors[policy],
                    linestyle=line_style if is_numeric else "",
                    marker=marker,
                    markersize=4,
                    elinewidth=0.7,
                    label=label,
                )
    for metric, axes in zip(metrics, panels, strict=True):
        axes.set(title=charts.format_axis_label(metric), xlabel=format_label(key))
        if not is_numeric:
            axes.tick_params(axis="x", labelrotation=45)
        elif 0 < _MIN_LOG_AXIS_RATIO * min(values) <= max(values):
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:g}")
    handles, labels = panels[0].get_legend_handles_labels()
    if len(labels) <= _MAX_LEGEND_ENTRIES:
        figure.legend(handles, labels, loc="outside upper center", ncols=3, handlelength=3)
    else:
        charts.add_policy_legend(figure, comparisons[0])
    return figure
