"""The command `pirlink mark`."""

import click

_MAX_LISTED_TEXT_LENGTH = 1000


@click.command()
@click.argument("run_path", metavar="RUN")
@click.argument("text", required=False)
@click.option(
    "--at",
    "time_text",
    metavar="TIME",
    help="Seconds from the start (90), an elapsed time (1h5m) or a clock time (14:05:30, "
    "2026-03-01T14:05). Default: now, in a live run.",
)
@click.option("--list", "is_listing", is_flag=True, help="List the markers, with their numbers.")
@click.option("--delete", "number", type=int, metavar="NUMBER", help="Delete the marker NUMBER.")
def command(
    run_path: str, text: str | None, time_text: str | None, is_listing: bool, number: int | None
) -> None:
    """Add a time-stamped event marker to a run, or list or delete markers."""
    from pirlink.presentation.formatting import format_label, format_run_time
    from pirlink.runfile.reader import Run

    if (text is not None) + is_listing + (number is not None) != 1:
        raise click.UsageError("Give exactly one of TEXT, --list and --delete NUMBER.")
    if time_text is not None and text is None:
        raise click.UsageError(f"--at {time_text} applies only to a new marker; remove it.")
    with Run(run_path) as run:
        if text is not None:
            click.echo(f"Marked at {run.add_marker(text, time_text):.1f} s.")
        elif number is not None:
            marker = run.delete_marker(number)
            label = format_label(marker.text, _MAX_LISTED_TEXT_LENGTH)
            click.echo(f"Deleted the marker at {marker.time_s:.1f} s: {label}")
        else:
            clock = run.clock
            for listed_number, marker in enumerate(run.get_markers(), 1):
                label = format_label(marker.text, _MAX_LISTED_TEXT_LENGTH)
                times = f"{marker.time_s:.1f} s\t{format_run_time(clock, marker.time_s)}"
                click.echo(f"{listed_number}\t{times}\t{label}")
