"""`pirlink reproduce`: the PIR paper's results beside pirlink's."""

import click


@click.command()
@click.option("--seed", default=0, metavar="N", help="The first of the five seeds.")
@click.option("--jobs", type=int, metavar="N", help="Local processes; one per core by default.")
@click.option(
    "--figures",
    "figure_directory",
    metavar="DIRECTORY",
    help="Where to write Figures 2 and 3; reproduction-1, reproduction-2, ... by default.",
)
@click.option("--force", is_flag=True, help="Replace existing figures.")
@click.option("--json", "as_json", is_flag=True, help="Print only JSON on standard output.")
def command(
    seed: int, jobs: int | None, figure_directory: str | None, force: bool, as_json: bool
) -> None:
    """Reproduce the PIR paper's Table 1, regimes and figures.

    The paper is Krishnan K. et al., arXiv:2609.00435. Each difference is explained.
    """
    from pirlink.cli._comparison_display import print_reproduction
    from pirlink.cli._console import print_notice, track_progress
    from pirlink.cli._options import find_unused_name
    from pirlink.comparison.reproduction import reproduce
    from pirlink.report.figure_files import check_figure_directory, write_reproduction_figures

    figure_directory = figure_directory or find_unused_name("reproduction-{}")
    check_figure_directory(figure_directory, force)
    with track_progress("trials") as report_progress:
        reproduction = reproduce(seed=seed, jobs=jobs, progress=report_progress)
    print_reproduction(reproduction, as_json)
    write_reproduction_figures(reproduction, figure_directory, force=force)
    print_notice(f"Wrote Figures 2 and 3 to {figure_directory}, as SVG and PDF.")
