"""The options that `run` and `compare` share. Most are fields of `Settings`."""

import itertools
import os
from collections.abc import Callable
from typing import Any

import click

from pirlink import choices

Command = Callable[..., Any]


def parse_parameters(
    context: click.Context, option: click.Parameter, assignments: tuple[str, ...]
) -> dict[str, object]:
    """Convert the values of `--param` to a dictionary."""
    from pirlink.policies.parameters import parse_assignments

    return parse_assignments(assignments)


_SHARED_OPTIONS = (
    click.option(
        "--device",
        default="emulator",
        metavar="NAME",
        help="emulator (default), micropython, qemu, virtual, serial[:PORT] or ble[:NAME].",
    ),
    click.option(
        "--waveform",
        type=click.Choice(list(choices.WAVEFORM_MODES), case_sensitive=False),
        default="always",
        help="When the adaptive link sends samples as well as vitals; always by default. bounded "
        "sends them all, with a bounded error.",
    ),
    click.option(
        "--sensing",
        type=click.Choice(choices.SENSING_MODES, case_sensitive=False),
        default="continuous",
        help="adaptive lets the policy switch the PPG off to save energy; continuous by default.",
    ),
    click.option(
        "--exploration", default=1.0, metavar="X", help="Scale a learning policy's exploration."
    ),
    click.option(
        "--param",
        "params",
        multiple=True,
        metavar="NAME=VALUE",
        callback=parse_parameters,
        help="Set a parameter of your own policy. May be repeated.",
    ),
    click.option(
        "--frame",
        type=int,
        metavar="BYTES",
        help="The link's frame size: 68 by default, 20 over serial, the maximum over BLE.",
    ),
    click.option(
        "--queue",
        type=int,
        metavar="BYTES",
        help="The size of an emulated node's log; a XIAO's 2097152 by default.",
    ),
    click.option(
        "--channel",
        metavar="NAME",
        help="The channel model: paper (default in emulation), none (default on a board), a "
        "TOML file or a CSV loss trace.",
    ),
    click.option(
        "--costs",
        metavar="NAME",
        help="The cost table: paper (default in emulation), nrf52840 (default on a board) or a "
        "TOML file.",
    ),
    click.option("--ecg", metavar="NAME", help="A recording's ECG channel, or none."),
    click.option("--ppg", metavar="NAME", help="A recording's PPG channel, or none."),
    click.option("--accel", metavar="X,Y,Z", help="A recording's accelerometer channels, or none."),
    click.option("--fs", type=float, metavar="HZ", help="The sample rate, if the file has none."),
    click.option("--bits", type=int, metavar="N", help="Sample width: 12, or 8 for paper."),
    click.option("--windows", type=int, metavar="N", help="Stop after this many 8 s windows."),
    click.option("--jobs", type=int, metavar="N", help="Local processes; one per core by default."),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
    click.option("--json", "as_json", is_flag=True, help="Print only JSON on standard output."),
)


def find_unused_name(template: str) -> str:
    """Return `template` formatted with the first number from 1 for which no such path exists."""
    names = map(template.format, itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


def add_shared_options(command: Command) -> Command:
    """Decorate a click command with the shared options."""
    for option in reversed(_SHARED_OPTIONS):
        command = option(command)
    return command
