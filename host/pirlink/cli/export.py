"""The `pirlink export` command."""

import click


@click.command()
@click.argument("run")
@click.argument("out")
@click.option(
    "--what",
    type=click.Choice(
        ["windows", "beats", "packets", "episodes", "hrv", "hourly", "signals"],
        case_sensitive=False,
    ),
    default="windows",
    help="The data to export. Default: windows.",
)
@click.option(
    "--start",
    metavar="TIME",
    help="Export from this time: seconds (90), an elapsed time (1h5m) or a clock time (14:05:30, "
    "2026-03-01T14:05).",
)
@click.option("--end", metavar="TIME", help="Export up to this time.")
@click.option(
    "--channel",
    type=click.Choice(["ecg", "ppg"], case_sensitive=False),
    help="The sensor whose beats to export. Default: the one that gave each window's heart rate.",
)
@click.option("--force", is_flag=True, help="Replace OUT if it exists.")
def command(
    run: str,
    out: str,
    what: str,
    start: str | None,
    end: str | None,
    channel: str | None,
    force: bool,
) -> None:
    """Export a run as CSV, or its signals as EDF+ or WFDB.

    For signals, the suffix of OUT selects the format: .csv, .edf or .hea.
    """
    from pirlink.cli._console import print_notice
    from pirlink.exports import export

    result = export(run, out, what, start=start, end=end, channel=channel, force=force)
    for notice in result.notices:
        print_notice(notice)
    print_notice(f"Wrote {', '.join(map(str, result.files))}.")
