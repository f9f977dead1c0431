"""`pirlink examples`: copies the example files out of the installed package."""

from pathlib import Path

import click


@click.command()
@click.argument("directory", default="pirlink-examples", type=click.Path(path_type=Path))
def command(directory: Path) -> None:
    """Copy the example policies, channels, sweeps and tests into a new DIRECTORY."""
    import importlib.resources
    import shutil

    from pirlink.errors import OutputError

    source = str(importlib.resources.files("pirlink.examples"))
    try:
        shutil.copytree(source, directory, ignore=shutil.ignore_patterns("__*"))
    except OSError as error:
        raise OutputError(
            f"Cannot create {directory} ({error.strerror}); choose another directory."
        ) from error
    click.echo(f"Copied the examples to {directory}.")
