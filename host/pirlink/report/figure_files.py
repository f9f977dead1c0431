"""Writes the charts of a comparison, a sweep or a reproduction as SVG and PDF files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import matplotlib
from matplotlib.figure import Figure

from pirlink.errors import OutputError
from pirlink.fileio.atomic_write import stage_output_files
from pirlink.presentation.formatting import strip_directories
from pirlink.report import comparison_charts as charts
from pirlink.report.comparison_table import list_comparisons
from pirlink.report.plotting import use_chart_style
from pirlink.report.sweep_charts import list_swept_keys, plot_sweep

if TYPE_CHECKING:
    from pirlink.comparison.reproduction import Reproduction
    from pirlink.comparison.results import Comparison

# Without a date, the same results give the same files.
_METADATA_BY_SUFFIX = {".pdf": {"CreationDate": None}, ".svg": {"Date": None}}
# Publishers reject Type 3 fonts, which are Matplotlib's default.
_TRUETYPE_FONT_TYPE = 42


def write_figures(
    comparisons: Comparison | Sequence[Comparison],
    directory: str | os.PathLike[str],
    *,
    force: bool = False,
) -> list[Path]:
    """Write each chart as both NAME.svg and NAME.pdf.

    Args:
        comparisons: The result of `compare` or `sweep`. A sweep gets a chart for each swept key.
        directory: The output directory, which is created if necessary.
        force: Replace existing files.

    Returns:
        The paths written.

    Raises:
        OutputError: A file exists or cannot be written.
    """
    with use_chart_style():
        return _save_figures(dict(_plot_charts(list_comparisons(comparisons))), directory, force)


def write_reproduction_figures(
    reproduction: Reproduction, directory: str | os.PathLike[str], *, force: bool = False
) -> list[Path]:
    """Write the paper's Figures 2 and 3, and the regimes, as `write_figures` does."""
    comparison = reproduction.comparison
    with use_chart_style():
        figures = {
            "figure-2": charts.plot_accuracy_against_power(comparison, reproduction.published),
            "figure-3": charts.plot_latency_against_energy(comparison),
            "regimes": charts.plot_regimes(comparison),
        }
        return _save_figures(figures, directory, force)


def check_figure_directory(directory: str | os.PathLike[str], force: bool) -> None:
    """Raise OutputError unless figures can be written. Call this before a long computation."""
    path = Path(directory)
    if path.exists() and not path.is_dir():
        raise OutputError(f"--figures must name a directory, but {path} is a file.")
    if not force and any(file.suffix in _METADATA_BY_SUFFIX for file in path.glob("*")):
        raise OutputError(f"{path} already has figures; choose another name, or add --force.")


def _plot_charts(comparisons: Sequence[Comparison]) -> Iterator[tuple[str, Figure]]:
    if swept_keys := list_swept_keys(comparisons):
        yield from ((f"sweep-{key}", plot_sweep(comparisons, key)) for key in swept_keys)
        return
    comparison, colors = comparisons[0], charts.assign_policy_colors(comparisons[0])
    yield "accuracy-power", charts.plot_accuracy_against_power(comparison)
    yield "latency-energy", charts.plot_latency_against_energy(comparison)
    yield "learning-curves", charts.plot_learning_curves(comparison)
    if comparison.regret:
        yield "regret", charts.plot_regret(comparison)
    if comparison.differences:
        yield "differences", charts.plot_differences(comparison.differences, colors)
    if any(comparison.regimes.values()):
        yield "regimes", charts.plot_regimes(comparison)
    for policy, rows in comparison.ablations.items():
        figure = charts.plot_differences(rows, dict.fromkeys(rows, colors[policy]))
        yield f"ablation-{strip_directories(policy)}", figure


def _save_figures(
    figures: Mapping[str, Figure], directory: str | os.PathLike[str], force: bool
) -> list[Path]:
    try:
        Path(directory).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(
            f"Cannot create the directory {directory} ({error.strerror}); choose another path."
        ) from error
    targets = {
        Path(directory, re.sub(r"[^\w-]", "-", name) + suffix): figure
        for name, figure in figures.items()
        for suffix in _METADATA_BY_SUFFIX
    }
    with (
        stage_output_files(list(targets), force) as staging_directory,
        matplotlib.rc_context({"pdf.fonttype": _TRUETYPE_FONT_TYPE}),
    ):
        for path, figure in targets.items():
            figure.savefig(staging_directory / path.name, metadata=_METADATA_BY_SUFFIX[path.suffix])
    return list(targets)
