"""The command `pirlink sync`."""

import dataclasses
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from pirlink.runner.sync import SyncResult


@click.command()
@click.option(
    "--device", metavar="NAME", help="ble[:NAME] or serial[:PORT]; USB if plugged in, or else BLE."
)
@click.option(
    "--out", metavar="FILE", help="The file for windows outside any run; sync-1.db, ... by default."
)
@click.option("--discard", is_flag=True, help="Erase the log instead of downloading it.")
@click.option("--rhythm/--no-rhythm", default=True, help="Classify the rhythm; on by default.")
@click.option("--model", metavar="FILE", help="Classify the rhythm with this ONNX model.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(
    device: str | None,
    out: str | None,
    discard: bool,
    rhythm: bool,
    model: str | None,
    as_json: bool,
) -> None:
    """Download the windows that a board has logged.

    A run's windows go into its run file, and the others into a new one. An interrupted sync
    continues where it stopped.
    """
    from pirlink.cli._console import show_progress_bar, stdout_console
    from pirlink.cli._run_display import ProgressObserver
    from pirlink.runner.sync import sync

    with show_progress_bar("windows") as progress_bar:
        observer = ProgressObserver(progress_bar, False)
        rhythm_setting = rhythm and (model or True)
        result = sync(device, out, discard=discard, rhythm=rhythm_setting, observer=observer)
    if as_json:
        print(json.dumps(dataclasses.asdict(result), indent=2, default=str))
        return
    for line in _format_result(result, discard):
        stdout_console.print(line, soft_wrap=True)


def _format_result(result: "SyncResult", discard: bool) -> Iterator[str]:
    from pirlink.cli._run_display import format_lost_spans

    for file in result.files:
        yield f"Windows added to {file.path}: {file.windows}."
        if file.rhythms:
            counts = ", ".join(f"{name} {count}" for name, count in file.rhythms.items())
            yield f"Windows by rhythm: {counts}."
        if file.lost and not result.interrupted:
            yield format_lost_spans(file.lost)
        if file.unknown_time_windows:
            yield f"Windows whose time of day a reset left unknown: {file.unknown_time_windows}."
    if result.interrupted:
        yield "Interrupted; the same command continues it."
    elif discard:
        yield f"Windows erased from {result.board}: {result.discarded}."
    elif not result.files:
        yield f"{result.board} holds no windows."
