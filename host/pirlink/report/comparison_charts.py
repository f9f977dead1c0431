"""The charts of a comparison. Every error bar is a 95 % confidence interval."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pirlink.comparison.estimates import Estimate, Estimates, estimate_mean
from pirlink.presentation import style
from pirlink.presentation.formatting import format_label, strip_directories
from pirlink.presentation.metrics import METRIC_FORMATS
from pirlink.report import plotting
from pirlink.samples import WINDOW_S, Float64Array

if TYPE_CHECKING:
    from pirlink.comparison.results import Comparison

# Blue is reserved for the default policy.
_POLICY_COLORS = (
    *(style.AMBER, style.TEAL, style.RED, style.PURPLE),
    *("#8a5a2b", "#e377c2", "#56b4e9", style.TEXT_COLOR),
)
PANEL_METRICS = ("reward", "energy_j", "waveform_delivered", "hr_mae_bpm")
_SINGLE_PANEL_INCHES = (6.4, 4.4)
_MILLIWATTS_PER_JOULE = 1000 / WINDOW_S


def assign_policy_colors(comparison: Comparison) -> dict[str, str]:
    colors = cycle(_POLICY_COLORS)
    return {
        policy: style.BLUE if policy == "adaptive" else next(colors)
        for policy in comparison.policies
    }


def filter_available_metrics(metrics: Iterable[str], rows: Mapping[str, Estimates]) -> list[str]:
    """Return the `metrics` that have a mean in at least one of `rows`."""
    return [name for name in metrics if any(row[name].mean is not None for row in rows.values())]


def find_pareto_front(points: Mapping[str, tuple[float, float]]) -> list[str]:
    """Return the names of the non-dominated points, sorted by x. Lower is better on both axes."""
    return [
        name
        for name, point in sorted(points.items(), key=lambda item: item[1])
        if not any(x <= point[0] and y <= point[1] and (x, y) != point for x, y in points.values())
    ]


def plot_trade_offs(comparison: Comparison) -> Figure:
    figure = plotting.create_figure(4.3)
    accuracy_axes, latency_axes = figure.subplots(1, 2)
    _draw_accuracy_against_power(accuracy_axes, comparison)
    _draw_latency_against_energy(latency_axes, comparison)
    add_policy_legend(figure, comparison)
    return figure


def plot_accuracy_against_power(
    comparison: Comparison, published: Mapping[str, Estimates] | None = None
) -> Figure:
    """Plot the paper's Figure 2. Each of `published` is drawn as an open square."""
    figure = Figure(_SINGLE_PANEL_INCHES, layout="constrained")
    axes, colors = figure.subplots(), assign_policy_colors(comparison)
    for policy, row in (published or {}).items():
        x, x_error = _scale_estimate(row["energy_j"], _MILLIWATTS_PER_JOULE)
        y, y_error = _scale_estimate(row["hr_mae_bpm"])
        axes.errorbar(x, y, y_error, x_error, "s", color=colors[policy], mfc="white", linewidth=1)
    _draw_accuracy_against_power(axes, comparison)
    if published:
        axes.set_title("Open squares: published", loc="right", fontweight="normal")
    add_policy_legend(figure, comparison)
    return figure


def plot_latency_against_energy(comparison: Comparison) -> Figure:
    """Plot the paper's Figure 3."""
    figure = Figure(_SINGLE_PANEL_INCHES, layout="constrained")
    _draw_latency_against_energy(figure.subplots(), comparison)
    add_policy_legend(figure, comparison)
    return figure


def plot_regimes(comparison: Comparison) -> Figure:
    regimes = sorted({regime for rows in comparison.regimes.values() for regime in rows})
    policy_count, colors = len(comparison.policies), assign_policy_colors(comparison)
    figure = plotting.create_figure(1.3 + len(regimes) * (0.2 + 0.075 * policy_count))
    metrics = filter_available_metrics(PANEL_METRICS, comparison.policies)
    for metric, axes in _create_metric_panels(figure, metrics, regimes).items():
        for policy_index, (policy, rows) in enumerate(comparison.regimes.items()):
            y_offset = 0.8 * ((policy_index + 0.5) / policy_count - 0.5)
            for regime, row in rows.items():
                y = regimes.index(regime) + y_offset
                _draw_estimate(axes, row[metric], metric, y, colors[policy], marker_size=4)
    add_policy_legend(figure, comparison)
    return figure


def plot_learning_curves(comparison: Comparison) -> Figure:
    figure = plotting.create_figure(3.9)
    panels, windows = figure.subplots(1, 2, sharey=True), comparison.curve_windows
    # Draw the first policy last, so that it is on top.
    for policy, color in reversed(assign_policy_colors(comparison).items()):
        rewards = _get_curve_values(comparison, policy)
        cumulative_means = np.cumsum(rewards, axis=0) / np.arange(1, len(rewards) + 1)[:, None]
        for axes, values in zip(panels, (rewards, cumulative_means), strict=True):
            _draw_band(axes, windows, values, color)
    midpoint = (windows[0] + windows[-1]) / 2
    for axes, title in zip(panels, ("Reward", "Cumulative mean reward"), strict=True):
        axes.axvline(midpoint, color=style.TEXT_COLOR, linestyle=":", linewidth=1)
        axes.set(title=title, xlabel="Window")
        axes.margins(x=0)
    add_policy_legend(figure, comparison)
    return figure


def plot_regret(comparison: Comparison) -> Figure:
    figure = plotting.create_figure(3.9)
    axes, windows = figure.subplots(), comparison.curve_windows
    # Each point of a curve is the mean reward of a bin of this many windows.
    bin_windows = (windows[0] + windows[-1] + 1) / len(windows)
    for policy, color in reversed(assign_policy_colors(comparison).items()):
        regrets = _get_curve_values(comparison, "oracle") - _get_curve_values(comparison, policy)
        _draw_band(axes, windows, bin_windows * np.cumsum(regrets, axis=0), color)
    axes.set(title="Cumulative regret against oracle", xlabel="Window")
    axes.margins(x=0)
    add_policy_legend(figure, comparison)
    return figure


def plot_differences(rows: Mapping[str, Estimates], colors: Mapping[str, str]) -> Figure:
    figure = plotting.create_figure(0.8 + 0.3 * len(rows))
    metrics = filter_available_metrics(PANEL_METRICS, rows)
    for metric, axes in _create_metric_panels(figure, metrics, list(rows)).items():
        axes.axvline(0, color=style.TEXT_COLOR, linewidth=0.8)
        for y, (name, row) in enumerate(rows.items()):
            _draw_estimate(axes, row[metric], metric, y, colors[name], marker_size=6)
    return figure


def scale_metric(estimate: Estimate, metric: str) -> tuple[float, float]:
    """Return the mean and the interval's half-width in the display unit of `metric`."""
    return _scale_estimate(estimate, METRIC_FORMATS[metric].scale)


def _get_curve_values(comparison: Comparison, policy: str) -> Float64Array:
    """Return the rewards, with a row for each point and a column for each seed or subject."""
    return np.array([estimate.values for estimate in comparison.curves[policy]], np.float64)


def _draw_band(axes: Axes, x: Sequence[float], values: Float64Array, color: str) -> None:
    """Draw the mean of each row of `values`, with its 95 % confidence band."""
    means, errors = np.transpose([_scale_estimate(estimate_mean(row)) for row in values.tolist()])
    axes.fill_between(x, means - errors, means + errors, color=color, alpha=0.12, linewidth=0)
    axes.plot(x, means, color=color, marker="." if len(x) == 1 else "")


def _draw_accuracy_against_power(axes: Axes, comparison: Comparison) -> None:
    _draw_trade_off(axes, comparison, "hr_mae_bpm", _MILLIWATTS_PER_JOULE)
    axes.set(title="Accuracy against power", xlabel="Mean power, mW")


def _draw_latency_against_energy(axes: Axes, comparison: Comparison) -> None:
    _draw_trade_off(axes, comparison, "latency_ms", METRIC_FORMATS["energy_j"].scale)
    axes.set(title="Latency against energy", xlabel=format_axis_label("energy_j"))


def _draw_trade_off(axes: Axes, comparison: Comparison, metric: str, energy_scale: float) -> None:
    """Plot `metric` against `energy_j * energy_scale`, and mark the Pareto front."""
    points, colors = {}, assign_policy_colors(comparison)
    for policy, row in comparison.policies.items():
        if row[metric].mean is not None:
            x, x_error = _scale_estimate(row["energy_j"], energy_scale)
            y, y_error = _scale_estimate(row[metric])
            axes.errorbar(x, y, y_error, x_error, color=colors[policy], linewidth=1, alpha=0.6)
            points[policy] = x, y
    front = find_pareto_front(points)
    front_x, front_y = [points[name][0] for name in front], [points[name][1] for name in front]
    axes.plot(front_x, front_y, ":", color=style.GRAY)
    for policy, point in points.items():
        area = 25 + 75 * (comparison.policies[policy]["waveform_delivered"].mean or 0)
        marker, area, zorder = ("*", 2.8 * area, 4) if policy in front else ("o", area, 3)
        axes.scatter(*point, area, colors[policy], marker=marker, linewidth=0, zorder=zorder)
    if not points:
        axes.text(0.5, 0.5, "Not available for this source", transform=axes.transAxes, ha="center")
    axes.set_ylabel(format_axis_label(metric))
    # A confidence interval can extend below zero, but the metric cannot.
    bottom, top = axes.get_ylim()
    axes.set_ylim(max(bottom, -0.04 * top), top)


def _create_metric_panels(
    figure: Figure, metrics: Sequence[str], row_names: Sequence[str]
) -> dict[str, Axes]:
    """Create one panel per metric, side by side, each with a striped row per name."""
    subplots = figure.subplots(1, len(metrics), sharey=True, squeeze=False)[0]
    panels = dict(zip(metrics, subplots, strict=True))
    for metric, axes in panels.items():
        axes.set_yticks(range(len(row_names)), map(_format_name, row_names))
        axes.set(title=format_axis_label(metric), ylim=(len(row_names) - 0.5, -0.5))
        axes.grid(False, axis="y")
        axes.locator_params(axis="x", nbins=4)
        for y in range(0, len(row_names), 2):
            axes.axhspan(y - 0.5, y + 0.5, color=style.BACKGROUND_COLOR, zorder=0)
    return panels


def _draw_estimate(
    axes: Axes, estimate: Estimate, metric: str, y: float, color: str, marker_size: int
) -> None:
    mean, error = scale_metric(estimate, metric)
    axes.plot([mean - error, mean + error], [y, y], color=color, linewidth=1)
    axes.plot(mean, y, "o", color=color, markersize=marker_size)


def add_policy_legend(figure: Figure, comparison: Comparison) -> None:
    colors = assign_policy_colors(comparison).values()
    labels = [_format_name(policy) for policy in comparison.policies]
    figure.legend(
        [Line2D([], [], color=color, marker="o", linestyle="") for color in colors],
        labels,
        loc="outside upper center",
        ncols=9 if sum(map(len, labels[:9])) < 8 * figure.get_figwidth() else 4,
        handletextpad=0,
        columnspacing=1,
    )


def _scale_estimate(estimate: Estimate, scale: float = 1) -> tuple[float, float]:
    """Return the scaled mean, or NaN, and the scaled half-width of its interval, or 0."""
    return np.nan if estimate.mean is None else estimate.mean * scale, (estimate.ci95 or 0) * scale


def format_axis_label(metric: str) -> str:
    return f"{METRIC_FORMATS[metric].label}, {METRIC_FORMATS[metric].unit}".removesuffix(", ")


def _format_name(name: str) -> str:
    return format_label(strip_directories(name), 28)
