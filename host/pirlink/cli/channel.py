"""`pirlink channel`: works with channel models."""

import click


@click.group()
def command() -> None:
    """Fit a channel model to a recorded loss trace."""


@command.command("fit")
@click.argument("trace")
@click.option("--out", metavar="FILE", help="Write the channel file here, as well as printing it.")
@click.option("--force", is_flag=True, help="Replace the channel file if it exists.")
def fit_trace(trace: str, out: str | None, force: bool) -> None:
    """Fit Gilbert-Elliott parameters to TRACE, and print them as a channel file.

    TRACE is a CSV file with a column `erased`, such as a run's packets export.
    """
    from pirlink.models.channel_fit import fit_channel, format_channel_file

    click.echo(format_channel_file(fit_channel(trace, out, force=force)), nl=False)
