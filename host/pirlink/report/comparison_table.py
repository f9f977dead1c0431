"""Writes the results of a comparison or a sweep as a CSV or LaTeX table."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pirlink.errors import SettingsError
from pirlink.exports.csv_writer import escape_formulas, open_csv
from pirlink.fileio.atomic_write import stage_output_files
from pirlink.models.costs import describe_energy_origin
from pirlink.presentation.formatting import strip_directories
from pirlink.presentation.metrics import METRIC_FORMATS, MetricFormat
from pirlink.sources.source_files import list_source_files

if TYPE_CHECKING:
    from pirlink.comparison.estimates import Estimate, Estimates
    from pirlink.comparison.results import Comparison

_SUFFIXES = (".csv", ".tsv", ".tex")
_LATEX_COLUMNS = {
    "reward": METRIC_FORMATS["reward"],
    "regret": MetricFormat("Regret", "", 3),
    "energy_j": METRIC_FORMATS["energy_j"]._replace(label="Energy"),
    "latency_ms": METRIC_FORMATS["latency_ms"],
    "waveform_delivered": METRIC_FORMATS["waveform_delivered"]._replace(label="Delivered"),
    "hr_mae_bpm": METRIC_FORMATS["hr_mae_bpm"]._replace(label="HR error"),
}
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " ", "\r": " "}
    # After the \\ that ends a row, LaTeX would read these as arguments.
    | {"[": "{[}", "*": "{*}"}
)


class _Row(NamedTuple):
    labels: dict[str, object]
    estimates: Estimates


def check_table_suffix(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise SettingsError(f"--table must end in one of {', '.join(_SUFFIXES)}, not {path}.")


def list_input_files(comparisons: Sequence[Comparison]) -> list[Path]:
    """Return the files that `comparisons` read, which no output may overwrite."""
    paths = {path for comparison in comparisons for path in comparison.source_paths}
    return [file for path in paths for file in list_source_files(path)]


def list_comparisons(comparisons: Comparison | Sequence[Comparison]) -> Sequence[Comparison]:
    return comparisons if isinstance(comparisons, Sequence) else [comparisons]


def format_varied_value(value: object) -> str:
    """Return a sweep's value as text, without the directories of a path."""
    return strip_directories(value) if isinstance(value, str) else str(value)


def write_table(
    comparisons: Comparison | Sequence[Comparison],
    path: str | os.PathLike[str],
    *,
    force: bool = False,
) -> None:
    """Write one row per policy and sweep combination.

    Args:
        comparisons: The result of `compare` or `sweep`.
        path: A .csv or .tsv file gets every metric in SI units, with a `_ci95` column for each,
            and in a study a row for each recording too. A .tex file gets a `tabular` of the main
            metrics, which needs no LaTeX package.
        force: Replace an existing file.

    Raises:
        SettingsError: `path` has another suffix.
        OutputError: `path` exists or cannot be written.
    """
    check_table_suffix(path)
    comparisons, target = list_comparisons(comparisons), Path(path)
    with stage_output_files([target], force, list_input_files(comparisons)) as directory:
        if target.suffix.lower() == ".tex":
            text = "".join(f"{line}\n" for line in _format_latex(comparisons))
            (directory / target.name).write_text(text, encoding="utf-8", errors="replace")
        else:
            _write_csv(directory / target.name, list(_list_rows(comparisons, True)))


def _list_rows(comparisons: Sequence[Comparison], include_recordings: bool) -> Iterator[_Row]:
    include_recordings &= any(comparison.recordings for comparison in comparisons)
    for comparison in comparisons:
        for policy, estimates in comparison.policies.items():
            labels = comparison.varied | {"policy": strip_directories(policy)}
            regret = {"regret": comparison.regret[policy]} if policy in comparison.regret else {}
            if not include_recordings:
                yield _Row(labels, estimates | regret)
                continue
            yield _Row(labels | {"recording": "pooled"}, estimates | regret)
            for name, policies in comparison.recordings.items():
                yield _Row(labels | {"recording": name}, policies[policy])


def _write_csv(path: Path, rows: Sequence[_Row]) -> None:
    metrics = list(dict.fromkeys(metric for row in rows for metric in row.estimates))
    header = [*rows[0].labels, *(f"{metric}{end}" for metric in metrics for end in ("", "_ci95"))]
    with open_csv(path, [escape_formulas(name) for name in header]) as writer:
        for labels, estimates in rows:
            cells: list[object] = [
                value if isinstance(value, int | float) else escape_formulas(str(value))
                for value in labels.values()
            ]
            for estimate in map(estimates.get, metrics):
                cells += (estimate.mean, estimate.ci95) if estimate else (None, None)
            writer.write_rows([cells])


def _format_latex(comparisons: Sequence[Comparison]) -> Iterator[str]:
    rows = list(_list_rows(comparisons, False))
    columns = {
        metric: metric_format
        for metric, metric_format in _LATEX_COLUMNS.items()
        if any(metric in row.estimates and row.estimates[metric].mean is not None for row in rows)
    }
    origin = describe_energy_origin(comparisons[0].settings.cost_table.origin)
    yield f"% Means and 95 % intervals over {comparisons[0].interval_basis}. Energy is {origin}."
    yield rf"\begin{{tabular}}{{{'l' * len(rows[0].labels)}{'r' * len(columns)}}}"
    yield r"\hline"
    titles = [f"{label} ({unit})" if unit else label for label, unit, _, _ in columns.values()]
    header = [*list(rows[0].labels)[:-1], "Policy", *titles]
    yield " & ".join(title.translate(_LATEX_ESCAPES) for title in header) + r" \\"
    yield r"\hline"
    for labels, estimates in rows:
        cells = [format_varied_value(value).translate(_LATEX_ESCAPES) for value in labels.values()]
        cells += [_format_latex_cell(estimates.get(metric), columns[metric]) for metric in columns]
        yield " & ".join(cells) + r" \\"
    yield r"\hline"
    yield r"\end{tabular}"


def _format_latex_cell(estimate: Estimate | None, metric_format: MetricFormat) -> str:
    if estimate is None or estimate.mean is None:
        return "--"
    numbers = (value for value in (estimate.mean, estimate.ci95) if value is not None)
    return "$" + r" \pm ".join(map(metric_format.format_number, numbers)) + "$"
