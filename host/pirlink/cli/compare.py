"""`pirlink compare`: compares policies over seeds and recordings, or over a sweep file."""

from pathlib import Path
from typing import Any

import click

from pirlink.cli import _options

# Options that go to `compare` and `sweep` instead of to Settings.
_COMPARISON_OPTION_NAMES = ("baseline", "ablate", "out", "resume", "jobs", "scheduler")


@click.command()
@click.argument("sources", metavar="[SOURCE]...", nargs=-1)
@click.option("--policies", metavar="A,B", help="Names or .py files; the firmware's by default.")
@click.option("--seeds", type=int, metavar="N", help="Number of seeds; 5 by default.")
@click.option("--seed", default=0, metavar="N", help="The first seed.")
@_options.add_shared_options
@click.option("--baseline", metavar="NAME", help="Baseline for differences; linucb by default.")
@click.option("--ablate", is_flag=True, help="Also run with each feature group hidden.")
@click.option("--rhythm", is_flag=True, help="Also classify the rhythm.")
@click.option("--sweep", "sweep_path", metavar="FILE", help="Run each combination in a TOML file.")
@click.option("--out", metavar="FILE", help="Cache finished trials in this file, and reuse them.")
@click.option("--resume", is_flag=True, help="Also reuse the cached trials of your own policies.")
@click.option("--report", "report_path", metavar="FILE", help="Also write an HTML report.")
@click.option("--table", "table_path", metavar="FILE", help="Also write a .csv or .tex table.")
@click.option(
    "--figures", "figure_directory", metavar="DIRECTORY", help="Also write SVG and PDF charts."
)
@click.option("--force", is_flag=True, help="Replace an existing report, table or chart.")
def command(
    sources: tuple[str, ...],
    policies: str | None,
    seeds: int | None,
    as_json: bool,
    sweep_path: str | None,
    report_path: str | None,
    table_path: str | None,
    figure_directory: str | None,
    force: bool,
    **options: Any,
) -> None:
    """Compare policies on the same seeds.

    SOURCE is paper (default), synthetic, or one or more recordings or directories. Metrics cover
    each run's second half.
    """
    from pirlink.cli._comparison_display import describe_cache_use, print_comparisons
    from pirlink.cli._console import print_notice, raise_study_failures, track_progress
    from pirlink.comparison import compare, sweep
    from pirlink.settings import Settings

    _check_outputs(sources, report_path, table_path, figure_directory, force)
    arguments = {name: options.pop(name) for name in _COMPARISON_OPTION_NAMES}
    settings = Settings(source=sources[0] if sources else "paper", **options)
    policy_names = [name.strip() for name in (policies or "").split(",") if name.strip()]
    if sweep_path and not arguments["out"]:
        arguments["out"] = Path(sweep_path).with_suffix(".trials.db")
    if len(sources) > 1:
        arguments["sources"] = sources

    with track_progress("trials") as arguments["progress"]:
        if sweep_path:
            comparisons = sweep(sweep_path, settings, policy_names, seeds, **arguments)
        else:
            comparisons = [compare(settings, policy_names, seeds, **arguments)]

    print_comparisons(comparisons, is_sweep=bool(sweep_path), as_json=as_json)
    if arguments["out"]:
        print_notice(describe_cache_use(comparisons, arguments["out"], arguments["resume"]))
    if report_path or table_path or figure_directory:
        from pirlink import report

        for description, path, write_output in (
            ("report", report_path, report.write_comparison),
            ("table", table_path, report.write_table),
            ("figures", figure_directory, report.write_figures),
        ):
            if path:
                write_output(comparisons, path, force=force)
                print_notice(f"Wrote the {description} to {path}.")
    raise_study_failures(
        {name: message for result in comparisons for name, message in result.failures.items()}
    )


def _check_outputs(
    sources: tuple[str, ...],
    report_path: str | None,
    table_path: str | None,
    figure_directory: str | None,
    force: bool,
) -> None:
    """Reject an unusable output before the trials run."""
    from pirlink.fileio.atomic_write import check_output_available
    from pirlink.sources.source_files import list_source_files

    input_paths = [file for source in sources for file in list_source_files(source)]
    for path in filter(None, (report_path, table_path)):
        check_output_available(Path(path), force, input_paths)
    if table_path:
        from pirlink.report.comparison_table import check_table_suffix

        check_table_suffix(table_path)
    if figure_directory:
        from pirlink.report.figure_files import check_figure_directory

        check_figure_directory(figure_directory, force)
