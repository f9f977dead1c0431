from typing import Any

import click

from pirlink.cli._options import parse_parameters


@click.command()
@click.argument("port", required=False)
@click.option("--board", metavar="NAME", help="xiao, nano33 or dk; detected by default.")
@click.option("--micropython", metavar="FILE", help="Install this UF2 image first (XIAO).")
@click.option("--wiring", metavar="FILE", help="TOML file of non-default pins and sensors.")
@click.option("--policy", metavar="FILE", help="Policy file to store on the board.")
@click.option(
    "--param",
    "params",
    multiple=True,
    metavar="NAME=VALUE",
    callback=parse_parameters,
    help="Set a parameter of that policy. May be repeated.",
)
@click.option(
    "--clip", default="synthetic", metavar="SOURCE", help="Source of the windows stored as `clip`."
)
@click.option("--new-key", is_flag=True, help="Replace the key; the old one stops working.")
@click.option(
    "--force", is_flag=True, help="Replace another program's main.py or ROMFS, or CircuitPython."
)
def command(**options: Any) -> None:
    """Install MicroPython, the firmware and a key on a board.

    PORT is needed only if several boards are connected, or the board is behind a UART.
    """
    from pirlink.cli._console import print_notice, show_progress_bar
    from pirlink.flashing.install import flash

    with show_progress_bar("bytes") as bar:
        task = bar.add_task("", total=None)
        result = flash(
            **options,
            say=print_notice,
            progress=lambda written, total: bar.update(task, completed=written, total=total),
        )
    click.echo(f"{result.name} is ready on {result.port}, and has authenticated with its key.")
    if not result.clip_windows:
        click.echo("The board has no space for a clip.")
    click.echo(f"Next: `pirlink doctor`, then `pirlink run --device serial:{result.port}`.")
    click.echo("Disconnect USB before attaching electrodes to a person; use --device ble.")
