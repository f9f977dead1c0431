"""Downloads, or erases, the windows that a board has logged."""

import dataclasses
import functools
import os
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from pirlink.errors import SettingsError
from pirlink.receiver import WindowReceived
from pirlink.receiver.events import LogStatus
from pirlink.receiver.log_client import pack_boot_request, pack_discard_request
from pirlink.runner.board_history import load_history, save_history
from pirlink.runner.run import Observer, load_rhythm_reader
from pirlink.runner.sensor_monitor import create_board_source
from pirlink.runner.sync_router import SyncRouter
from pirlink.runner.sync_session import SyncSession
from pirlink.settings import Settings
from pirlink.transport import base, factory, serial_ports
from pirlink.transport.base import Transport, TransportEventQueue

# Selects no window, and so only has the board count them and find the oldest.
_NO_BOOT_ID = bytes(4)


@dataclass(frozen=True)
class SyncedFile:
    """A run file that a sync has written to.

    Attributes:
        path: The file.
        windows: The windows that it gained.
        lost: Inclusive index ranges of its windows that have no waveform.
        unknown_time_windows: Its windows whose time of day is unknown, because of a reset.
        rhythms: The number of its windows for each rhythm, and for "deferred".
    """

    path: Path
    windows: int
    lost: list[tuple[int, int]]
    unknown_time_windows: int
    rhythms: dict[str, int]


@dataclass(frozen=True)
class SyncResult:
    """The outcome of `sync`.

    Attributes:
        board: The board's name.
        files: The run files written; none if the log was empty.
        discarded: The number of windows erased by `discard`.
        interrupted: Whether Ctrl-C ended the sync. The next one continues it.
    """

    board: str
    files: list[SyncedFile]
    discarded: int
    interrupted: bool


def sync(
    device: str | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    discard: bool = False,
    rhythm: bool | str = True,
    observer: Observer | None = None,
) -> SyncResult:
    """Download a board's log. The board deletes each window once it has been stored.

    A window that belongs to a run recorded on this computer goes into that run's file. The others
    go into a new file.

    Args:
        device: "ble[:NAME]" or "serial[:PORT]". By default USB if a board is plugged in, or BLE.
        out: The new file; by default sync-1.db, sync-2.db and so on. An existing file of this board
            is continued.
        discard: Erase the log instead of downloading it.
        rhythm: Whether to classify the rhythm, or the path of an ONNX model for a new file.
        observer: Receives progress and notices.

    Raises:
        PirlinkError: The device, the key or a run file is unusable. No window is lost.
    """
    device = device or ("serial" if serial_ports.list_board_ports() else "ble")
    if device.partition(":")[0] not in ("ble", "serial"):
        raise SettingsError(f"sync needs --device ble[:NAME] or serial[:PORT], not {device!r}.")
    if discard and out is not None:
        raise SettingsError(f"--discard writes no file; omit --out {out}.")
    settings = Settings("sensors", device, rhythm=rhythm)
    with ExitStack() as stack, base.create_runner() as runner:
        task = _SyncTask(
            stack, settings, None if out is None else Path(out), observer or Observer()
        )
        try:
            runner.run(task.run(discard))
        except KeyboardInterrupt:
            return task.build_result(is_interrupted=True)
        return task.build_result(is_interrupted=False)


class _SyncTask:
    def __init__(
        self, stack: ExitStack, settings: Settings, out: Path | None, observer: Observer
    ) -> None:
        self._stack = stack
        self._settings = settings
        self._out = out
        self._observer = observer
        self._transport: Transport = factory.create_transport(settings.device)
        self._router: SyncRouter | None = None
        self._stored_count = self._discarded_count = 0

    async def run(self, discard: bool) -> None:
        events = TransportEventQueue()
        try:
            events.start_task(self._transport.maintain_connection(events))
            await events.wait_until_connected()
            session = SyncSession(self._settings, self._transport, events, self._store_windows)
            status = await session.run_request(pack_boot_request(_NO_BOOT_ID, 0))
            if discard:
                await session.run_request(pack_discard_request(), lambda new: not new.is_erasing)
                self._discarded_count = status.window_count
            else:
                await self._download_log(session, status)
        finally:
            await events.close()

    def build_result(self, is_interrupted: bool) -> SyncResult:
        files = []
        for path, file in self._router.files.items() if self._router else ():
            # An interruption can leave a window half written, which the board still holds.
            file.writer.rollback()
            file.finish_analysis()
            statistics, unknown_count = file.writer.statistics, file.writer.count_unknown_times()
            spans, rhythms = statistics.find_lost_spans(), statistics.count_rhythms()
            files.append(SyncedFile(path, file.window_count, spans, unknown_count, rhythms))
        return SyncResult(self._transport.name, files, self._discarded_count, is_interrupted)

    async def _download_log(self, session: SyncSession, status: LogStatus) -> None:
        """Download one boot after another, up to the window that was being sampled at `status`."""
        name, end = self._transport.name, status.next_window_number
        history = load_history(name)
        history.set_boot_origin(session.boot_id.hex(), status.origin_s)
        save_history(name, history)
        load_reader = functools.cache(
            lambda rhythm: load_rhythm_reader(dataclasses.replace(self._settings, rhythm=rhythm))
        )
        self._router = router = SyncRouter(
            self._stack,
            self._settings,
            name,
            history,
            self._out,
            load_reader,
            self._observer.noticed,
        )
        self._observer.started(create_board_source("sensors", status.window_count), self._out)
        previous = None
        while status.oldest.window_number < end and status.oldest != previous:
            previous = status.oldest
            router.plan_boot(previous)
            request = pack_boot_request(previous.boot_id, end)
            await session.run_request(request, lambda new: not new.selected_count)
            status = await session.run_request(pack_boot_request(_NO_BOOT_ID, end))
        # Only the latest run can still gain windows.
        history.run_paths, history.sync_path = history.run_paths[-1:], None
        save_history(name, history)

    def _store_windows(self, windows: list[WindowReceived]) -> None:
        assert self._router
        self._stored_count += self._router.store_windows(windows)
        self._observer.advanced(self._stored_count)
