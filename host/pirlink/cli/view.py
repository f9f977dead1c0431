"""The `pirlink view` command."""

import click


@click.command()
@click.argument("run")
def command(run: str) -> None:
    """Open a finished or live run in the interactive viewer."""
    from pirlink.viewer import view

    view(run)
