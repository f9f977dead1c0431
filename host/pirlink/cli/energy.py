"""`pirlink energy`: measures or imports a current trace, and estimates battery life."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

CommandFunction = Callable[..., Any]

_JSON_OPTION = click.option(
    "--json", "as_json", is_flag=True, help="Print only JSON on standard output."
)
_OUTPUT_OPTIONS = (
    click.option("--out", metavar="FILE", help="The cost table; costs-1.toml, ... by default."),
    click.option("--plot", metavar="FILE", help="The plot; next to the cost table by default."),
    click.option("--force", is_flag=True, help="Replace existing files."),
    click.option("--battery", default=100.0, metavar="MAH", help="Capacity; 100 mAh by default."),
    _JSON_OPTION,
)
_SCHEDULE_OPTIONS = (
    click.option("--device", default="ble", metavar="NAME", help="ble (default) or ble:NAME."),
    click.option("--rounds", default=12, metavar="N", help="Repeats of each trial; 12 by default."),
    click.option("--seed", default=0, metavar="N", help="Seed for the order of the trials."),
)


def _add_options(*options: CommandFunction) -> CommandFunction:
    def decorate_command(function: CommandFunction) -> CommandFunction:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate_command


@contextmanager
def _show_trial_progress() -> Iterator[Callable[[int, int], None]]:
    from pirlink.cli._console import show_progress_bar

    with show_progress_bar("trials") as bar:
        task = bar.add_task("", total=None)
        yield lambda count, total: bar.update(task, completed=count, total=total)


@click.group()
def command() -> None:
    """Measure or import a current trace, and fit a cost table."""


@command.command("measure")
@click.option("--meter", default="ppk2", metavar="NAME", help="ppk2[:PORT] or simulated.")
@click.option("--volts", default=3.3, metavar="V", help="Supply, 1.8 to 3.6 V; 3.3 by default.")
@click.option("--ampere-mode", is_flag=True, help="The board has its own supply of --volts.")
@click.option("--trace", metavar="FILE", help="Also save the samples in a .ppk2 file.")
@_add_options(*_SCHEDULE_OPTIONS, *_OUTPUT_OPTIONS)
def measure_command(
    out: str | None, plot: str | None, force: bool, battery: float, as_json: bool, **options: Any
) -> None:
    """Power a board from a PPK2, run the trials, and fit its costs.

    With --meter simulated, the board and the meter are both simulated. Add --device virtual to
    measure the flashed firmware on the virtual board.
    """
    from pirlink.cli._energy_outputs import output_analysis, resolve_output_paths
    from pirlink.energy.measurement import measure_energy

    paths = resolve_output_paths(out, plot, force, options["trace"])
    with _show_trial_progress() as progress:
        analysis = measure_energy(**options, battery_mah=battery, progress=progress)
    output_analysis(analysis, paths, as_json, is_table_required=True)


@command.command("import")
@click.argument("trace")
@click.option("--volts", type=float, metavar="V", help="Supply voltage during the trace.")
@click.option("--current", metavar="NAME", help="The current column, if there are several.")
@click.option("--time-unit", metavar="UNIT", help="s, ms, us or ns, if the header lacks it.")
@click.option("--current-unit", metavar="UNIT", help="A, mA, uA or nA, if the header lacks it.")
@_add_options(*_OUTPUT_OPTIONS)
def import_command(
    trace: str,
    volts: float | None,
    current: str | None,
    time_unit: str | None,
    current_unit: str | None,
    out: str | None,
    plot: str | None,
    force: bool,
    battery: float,
    as_json: bool,
) -> None:
    """Integrate a trace, and fit costs if it contains the trials.

    TRACE is a Power Profiler .ppk2 file, or a CSV of time and current with units in its header.
    """
    from pirlink.cli._energy_outputs import output_analysis, resolve_output_paths
    from pirlink.energy.trace_import import import_trace
    from pirlink.fileio.atomic_write import check_not_input

    paths = resolve_output_paths(out, plot, force)
    check_not_input([paths.table, paths.plot], [trace])
    analysis = import_trace(
        trace,
        volts,
        current=current,
        time_unit=time_unit,
        current_unit=current_unit,
        battery_mah=battery,
    )
    output_analysis(analysis, paths, as_json, is_table_required=out is not None)


@command.command("exercise")
@_add_options(*_SCHEDULE_OPTIONS)
def exercise_command(**options: Any) -> None:
    """Run the trials while another program records the current."""
    from pirlink.cli._console import print_notice
    from pirlink.energy.measurement import run_energy_trials

    with _show_trial_progress() as progress:
        run_energy_trials(**options, progress=progress)
    print_notice("The trials are finished; stop recording, then run `pirlink energy import TRACE`.")


@command.command("budget")
@click.argument("source", default="synthetic")
@click.option("--costs", default="nrf52840", metavar="NAME", help="nrf52840, paper or a TOML file.")
@click.option("--channel", default="none", metavar="NAME", help="none, paper or a TOML file.")
@click.option("--frame", default=244, metavar="BYTES", help="Frame size; 244 by default.")
@click.option("--windows", default=60, metavar="N", help="Windows per policy; 60 by default.")
@click.option("--ecg", metavar="NAME", help="A recording's ECG channel, or none.")
@click.option("--ppg", metavar="NAME", help="A recording's PPG channel, or none.")
@click.option("--fs", type=float, metavar="HZ", help="Sample rate, if the file has none.")
@click.option("--battery", type=float, metavar="MAH", help="Capacity; the table's by default.")
@_JSON_OPTION
def budget_command(as_json: bool, battery: float | None, **options: Any) -> None:
    """Show the energy by part, and each policy's battery life."""
    from dataclasses import replace

    from pirlink.cli._energy_display import print_budgets
    from pirlink.comparison.energy_budget import compute_policy_budgets
    from pirlink.settings import Settings

    settings = Settings(**options, rhythm=False)
    if battery is not None:
        settings = replace(settings, costs=settings.cost_table.replace_battery(battery))
    print_budgets(compute_policy_budgets(settings), settings.cost_table, as_json)
