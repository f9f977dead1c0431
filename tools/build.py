"""Cross-builds, and scripts run under MicroPython: `python -m tools.build --help`."""

import sys
from pathlib import Path
from typing import get_args

import click

from pirlink.emulation.launcher import build_qemu_image, start_qemu, start_unix_port
from pirlink.errors import PirlinkError
from pirlink.toolchain.native import Arch, build_native_module
from pirlink.toolchain.romfs import Program

_LAUNCHERS = {"micropython": start_unix_port, "qemu": start_qemu}


def run_script(device: str, source: str) -> str:
    """Run `source` under MicroPython on `device`, and return its output."""
    process = _LAUNCHERS[device](Program(("import script",), {"script": source}))
    with process:
        try:
            return process.communicate(timeout=300)[0].decode(errors="replace").replace("\r", "")
        finally:
            process.kill()


@click.group()
def main() -> None:
    """Builds are cached; each command prints the path of its result."""


@main.command("module")
@click.argument("arch", type=click.Choice(get_args(Arch)))
def build_module(arch: Arch) -> None:
    """Build the native module."""
    click.echo(build_native_module(arch))


@main.command("image")
def build_image() -> None:
    """Build MicroPython for the emulated Cortex-M4."""
    click.echo(build_qemu_image())


@main.command()
@click.argument("device", type=click.Choice(list(_LAUNCHERS)))
@click.argument("script", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def run(device: str, script: Path) -> None:
    """Run a script that may import the firmware's modules."""
    click.echo(run_script(device, script.read_text()), nl=False)


if __name__ == "__main__":
    try:
        main()
    except PirlinkError as error:
        sys.exit(str(error))
