"""Builds the template context of a comparison's report."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pirlink.presentation.formatting import strip_directories
from pirlink.presentation.metrics import METRIC_FORMATS
from pirlink.report import comparison_charts as charts
from pirlink.report.comparison_table import format_varied_value, list_comparisons, list_input_files
from pirlink.report.origins import describe_metric_origins
from pirlink.report.page import describe_channel_model, write_page
from pirlink.report.plotting import encode_data_url, use_chart_style
from pirlink.report.sweep_charts import list_swept_keys, plot_sweep

if TYPE_CHECKING:
    from pirlink.comparison.estimates import Estimates
    from pirlink.comparison.results import Comparison

# The table's columns, starting with the paper's three: 1 if higher is better, -1 if lower is.
_METRIC_DIRECTIONS = {
    "hr_mae_bpm": -1,
    "energy_j": -1,
    "reward": 1,
    "latency_ms": -1,
    "vitals_on_time": 1,
    "waveform_delivered": 1,
    "packets": -1,
    "event_f1": 1,
    "deferred": -1,
}


class _Cell(NamedTuple):
    mean: str
    ci95: str | None = None
    css_class: str = ""


def write_comparison(
    comparison: Comparison | Sequence[Comparison],
    path: str | os.PathLike[str],
    *,
    force: bool = False,
) -> None:
    """Write a self-contained HTML report of a comparison or a sweep.

    Args:
        comparison: The result of `compare` or `sweep`.
        path: Output path.
        force: Whether to replace an existing file. A run file or a file of the source is never
            replaced.

    Raises:
        OutputError: `path` exists or cannot be written.
    """
    comparisons = list_comparisons(comparison)
    with use_chart_style():
        if len(comparisons) > 1:
            template_name, context = "sweep.html", _build_sweep_context(comparisons)
        else:
            template_name, context = "comparison.html", _build_context(comparisons[0])
    write_page(template_name, context, Path(path), force, list_input_files(comparisons))


def _build_sweep_context(comparisons: Sequence[Comparison]) -> dict[str, object]:
    first, keys = comparisons[0], list_swept_keys(comparisons)
    settings, colors = first.settings, charts.assign_policy_colors(first)
    return {
        "title": ", ".join(keys),
        "properties": {
            "Combinations": len(comparisons),
            "Seeds": f"{first.seeds}, from {settings.seed}",
            "Device": settings.device,
        },
        "interval_basis": first.interval_basis,
        "origins": describe_metric_origins(settings.is_emulated, settings.cost_table.origin),
        "sweep_charts": {key: encode_data_url(plot_sweep(comparisons, key)) for key in keys},
        "tables": [
            (
                ", ".join(f"{key} = {format_varied_value(each.varied[key])}" for key in keys),
                _build_table(each.policies, colors),
            )
            for each in comparisons
        ],
    }


def _build_context(comparison: Comparison) -> dict[str, object]:
    settings, colors = comparison.settings, charts.assign_policy_colors(comparison)
    regimes = sorted({regime for rows in comparison.regimes.values() for regime in rows})
    rows_by_regime = {
        regime: {
            policy: rows[regime] for policy, rows in comparison.regimes.items() if regime in rows
        }
        for regime in regimes
    }
    return {
        "title": (
            f"{len(comparison.recordings)} recordings"
            if comparison.recordings
            else strip_directories(settings.source)
        ),
        "interval_basis": comparison.interval_basis,
        "baseline": strip_directories(comparison.baseline),
        "properties": {
            "Seeds": f"{comparison.seeds}, from {settings.seed}",
            "Device": settings.device,
            "Channel model": describe_channel_model(settings.channel, settings.is_emulated),
            "Cost table": strip_directories(settings.cost_table.name),
            "Frame size": f"{settings.frame_bytes} B",
            **comparison.varied,
        },
        "window_count": next(iter(comparison.policies.values()))["windows"].mean,
        "origins": describe_metric_origins(settings.is_emulated, settings.cost_table.origin),
        "results": _build_table(comparison.policies, colors),
        "pareto_chart": encode_data_url(charts.plot_trade_offs(comparison)),
        "learning_chart": encode_data_url(charts.plot_learning_curves(comparison)),
        "regret_chart": comparison.regret and encode_data_url(charts.plot_regret(comparison)),
        "recordings": {
            name: _build_table(rows, colors) for name, rows in comparison.recordings.items()
        },
        "failures": list(comparison.failures),
        "regime_chart": regimes and encode_data_url(charts.plot_regimes(comparison)),
        "regimes": {regime: _build_table(rows, colors) for regime, rows in rows_by_regime.items()},
        "differences": _build_difference_table(comparison.differences, colors),
        "ablations": {
            strip_directories(policy): _build_difference_table(
                rows, dict.fromkeys(rows, colors[policy])
            )
            for policy, rows in comparison.ablations.items()
        },
    }


def _build_difference_table(
    rows: Mapping[str, Estimates], colors: Mapping[str, str]
) -> dict[str, object] | None:
    if not rows:
        return None
    chart = encode_data_url(charts.plot_differences(rows, colors))
    return _build_table(rows, colors, is_difference=True) | {"chart": chart}


def _build_table(
    rows: Mapping[str, Estimates], colors: Mapping[str, str], is_difference: bool = False
) -> dict[str, object]:
    metrics = charts.filter_available_metrics(_METRIC_DIRECTIONS, rows)
    return {
        "columns": [
            (metric, METRIC_FORMATS[metric], _METRIC_DIRECTIONS[metric]) for metric in metrics
        ],
        "rows": [
            (
                strip_directories(name),
                colors[name],
                [_build_cell(rows, name, metric, is_difference) for metric in metrics],
            )
            for name in rows
        ],
    }


def _build_cell(
    rows: Mapping[str, Estimates], row_name: str, metric: str, is_difference: bool
) -> _Cell:
    """Format one estimate. Highlight the best mean of a column, or a significant difference."""
    mean, ci95 = rows[row_name][metric].mean, rows[row_name][metric].ci95
    if mean is None:
        return _Cell("-")
    format_number, direction = METRIC_FORMATS[metric].format_number, _METRIC_DIRECTIONS[metric]
    css_class = ""
    if not is_difference:
        means = [other for row in rows.values() if (other := row[metric].mean) is not None]
        best_mean = max(means) if direction > 0 else min(means)
        css_class = "best" if format_number(best_mean) == format_number(mean) else ""
    elif ci95 is not None and abs(mean) > ci95:
        css_class = "better" if direction * mean > 0 else "worse"
    magnitude, sign = format_number(abs(mean)), ""
    # A mean that rounds to zero has no sign.
    if float(magnitude):
        sign = "-" if mean < 0 else "+" if is_difference else ""
    return _Cell(sign + magnitude, None if ci95 is None else format_number(ci95), css_class)
