"""Records several boards at once, on one event loop and one wall clock."""

import asyncio
import contextlib
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from pirlink.choices import BOARD_SOURCES
from pirlink.errors import OutputError, PirlinkError, SettingsError
from pirlink.runner.board import stream_from_board
from pirlink.runner.run import Observer, Result, open_run
from pirlink.settings import Settings
from pirlink.transport.base import create_runner


class _NoticeForwarder(Observer):
    def __init__(self, name: str, on_notice: Callable[[str], None]) -> None:
        self._name, self._on_notice = name, on_notice

    def noticed(self, message: str) -> None:
        self._on_notice(f"{self._name}: {message}")


def run_boards(
    settings: Settings,
    out: str | os.PathLike[str],
    *,
    force: bool = False,
    resume: bool = False,
    on_notice: Callable[[str], None] = lambda message: None,
) -> dict[str, Result | PirlinkError]:
    """Record each board of `settings.device`, such as "ble:A,ble:B", into its own run file.

    One board's failure does not stop the others. Ctrl-C ends every run, and keeps its windows.

    Args:
        settings: The options of every run. The source must be "sensors" or "clip".
        out: The directory for the run files, which are named after the boards.
        force: Replace existing run files.
        resume: Continue the runs in `out`.
        on_notice: Receives each notice and failure as it occurs, prefixed with the board's name.

    Returns:
        By board name, the result or the error that ended its run.

    Raises:
        SettingsError: A board is unnamed or repeated, or the source or the meter is not supported.
        OutputError: `out` cannot be created.
    """
    devices = _index_devices(settings)
    try:
        Path(out).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(
            f"Cannot create {out} ({error.strerror}); with several boards, --out is a directory."
        ) from error
    outcomes: dict[str, Result | PirlinkError] = {}

    async def record_board(name: str) -> None:
        board_settings, path = replace(settings, device=devices[name]), Path(out, f"{name}.db")
        observer = _NoticeForwarder(name, on_notice)
        try:
            with open_run(board_settings, path, force, resume, observer) as (context, finish_run):
                try:
                    await stream_from_board(context)
                except asyncio.CancelledError:
                    outcomes[name] = finish_run(None)
                else:
                    outcomes[name] = finish_run({})
        except PirlinkError as error:
            outcomes[name] = error
            observer.noticed(str(error))

    async def record_boards() -> None:
        async with asyncio.TaskGroup() as tasks:
            for name in devices:
                tasks.create_task(record_board(name))

    with contextlib.suppress(KeyboardInterrupt), create_runner() as asyncio_runner:
        asyncio_runner.run(record_boards())
    return {name: outcomes[name] for name in devices if name in outcomes}


def _index_devices(settings: Settings) -> dict[str, str]:
    """Return each device by the name of its board or serial port."""
    if settings.source not in BOARD_SOURCES or settings.meter:
        raise SettingsError("Several boards need the source sensors or clip, and no --meter.")
    # A Windows path accepts both kinds of separator.
    devices = {PureWindowsPath(item.partition(":")[2]).name: item for item in settings.devices}
    if "" in devices or len(devices) < len(settings.devices):
        raise SettingsError(
            f"--device {settings.device} must name each board once, as in ble:NAME1,ble:NAME2."
        )
    return devices
