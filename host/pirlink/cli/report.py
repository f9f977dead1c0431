"""The `pirlink report` command."""

import click


@click.command()
@click.argument("run")
@click.option("--out", metavar="FILE", help="Output file. Default: RUN with the suffix .html.")
@click.option("--force", is_flag=True, help="Replace the output file if it exists.")
def command(run: str, out: str | None, force: bool) -> None:
    """Write a self-contained HTML report of a run."""
    from pirlink.cli._console import print_notice
    from pirlink.report import write_report
    from pirlink.runfile.reader import Run

    with Run(run) as reader:
        for warning in reader.get_warnings():
            print_notice(warning)
    print_notice(f"Wrote {write_report(run, out, force=force)}.")
