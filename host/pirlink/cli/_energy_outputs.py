"""Chooses and writes the output files of `pirlink energy measure` and `import`."""

import itertools
import os
from dataclasses import dataclass, fields, replace
from pathlib import Path

from pirlink.cli._console import print_notice
from pirlink.cli._energy_display import print_fitted_costs, print_json, print_trace_summary
from pirlink.energy.trace_analysis import TraceAnalysis
from pirlink.errors import OutputError
from pirlink.models.cost_table import write_cost_table

_SUFFIXES_BY_OPTION = {
    "--out": (".toml",),
    "--plot": (".png", ".svg", ".pdf"),
    "--trace": (".ppk2",),
}


@dataclass(frozen=True)
class OutputPaths:
    table: Path
    plot: Path
    is_plot_requested: bool


def resolve_output_paths(
    out: str | None, plot: str | None, force: bool, trace: str | None = None
) -> OutputPaths:
    """Apply the default names and validate every path, before a measurement that takes minutes."""
    table_path = _check_path("--out", Path(out), force) if out else _find_unused_table_path()
    plot_path = _check_path("--plot", Path(plot or table_path.with_suffix(".png")), force)
    if trace:
        _check_path("--trace", Path(trace), force)
    return OutputPaths(table_path, plot_path, is_plot_requested=plot is not None)


def output_analysis(
    analysis: TraceAnalysis, paths: OutputPaths, as_json: bool, is_table_required: bool
) -> None:
    """Write the cost table and the plot, and print the results.

    Raises:
        OutputError: A fitted or required table was not written. The results are printed first.
    """
    written_files = _write_files(analysis, paths)
    budget = None
    if analysis.table:
        from pirlink.comparison.energy_budget import BOARD_SETTINGS, energy_budget

        budget = energy_budget(replace(BOARD_SETTINGS, costs=analysis.table.to_costs("fitted")))
    if as_json:
        document = {field.name: getattr(analysis, field.name) for field in fields(analysis)}
        del document["trace"]
        print_json(document | {"budget": budget} | written_files)
    else:
        print_trace_summary(analysis)
        if analysis.table and budget:
            print_fitted_costs(analysis.table, analysis.radio, budget)
    for notice in analysis.notices:
        print_notice(notice)
    if written_files["table_file"]:
        print_notice(f"Wrote the cost table to {paths.table}; use it with --costs.")
    if written_files["plot_file"]:
        print_notice(f"Wrote the plot to {paths.plot}.")
    if not written_files["table_file"] and (is_table_required or analysis.table):
        raise OutputError(
            f"No cost table was written to {paths.table}; it requires a trace of all the trials, "
            "with the board's four marker pins on D0 to D3, and a writable directory."
        )


def _find_unused_table_path() -> Path:
    paths = (Path(f"costs-{index}.toml") for index in itertools.count(1))
    return next(path for path in paths if not (path.exists() or path.with_suffix(".png").exists()))


def _check_path(option: str, path: Path, force: bool) -> Path:
    suffixes = _SUFFIXES_BY_OPTION[option]
    if path.suffix.lower() not in suffixes:
        raise OutputError(f"{option} must have the suffix {' or '.join(suffixes)}, got {path}.")
    if os.path.lexists(path) and not force:
        raise OutputError(f"{path} exists; choose another {option}, or add --force.")
    if not path.parent.is_dir():
        raise OutputError(
            f"The directory {path.parent} does not exist; create it, or choose another {option}."
        )
    return path


def _write_files(analysis: TraceAnalysis, paths: OutputPaths) -> dict[str, str | None]:
    """Return the paths written. A write error is only printed, so that the results still are."""
    written_files: dict[str, str | None] = {"table_file": None, "plot_file": None}
    try:
        if analysis.table:
            write_cost_table(analysis.table, paths.table)
            written_files["table_file"] = str(paths.table)
        if analysis.table or paths.is_plot_requested:
            from pirlink.energy.plot import write_trace_plot

            write_trace_plot(analysis, paths.plot)
            written_files["plot_file"] = str(paths.plot)
    except OSError as error:
        print_notice(f"Cannot write {error.filename} ({error.strerror}); save the printed results.")
    return written_files
