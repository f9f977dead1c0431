"""Decides which run file each logged window goes to, and opens or creates that file."""

import itertools
import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from pirboards import protocol
from pirlink.errors import RunFileError
from pirlink.pipeline.context import RunContext
from pirlink.pipeline.window_indexer import get_epoch_s
from pirlink.receiver import WindowReceived
from pirlink.receiver.events import WindowOrigin
from pirlink.runfile import lock, schema
from pirlink.runfile.lifecycle import open_run_file
from pirlink.runfile.writer import RunWriter
from pirlink.runner.board_history import BoardHistory, save_history
from pirlink.runner.sensor_monitor import create_board_source
from pirlink.runner.sync_file import Span, SyncFile, append_spans, find_run_span, get_stored_spans
from pirlink.settings import Settings
from pirnode.wire.log_messages import NO_END

if TYPE_CHECKING:
    from pirlink.rhythm import RhythmReader


class SyncRouter:
    """Sends a run's windows to its file, and all others to a new file for each source.

    Args:
        stack: Closes the files.
        settings: The device and the rhythm model, for a new file.
        board_name: The board.
        history: Its runs and boots. This updates it with the file that it creates.
        out: The new file; or an existing file of this board, to consider besides the history's.
        load_reader: Returns the rhythm model for a run's `rhythm` setting.
        on_notice: Called with a message about an event that does not end the sync.

    Attributes:
        files: The files that have received windows, by path.
    """

    def __init__(
        self,
        stack: ExitStack,
        settings: Settings,
        board_name: str,
        history: BoardHistory,
        out: Path | None,
        load_reader: Callable[[bool | str], "RhythmReader | None"],
        on_notice: Callable[[str], None],
    ) -> None:
        self._stack = stack
        self._settings = settings
        self._board_name = board_name
        self._history = history
        self._load_reader = load_reader
        self._on_notice = on_notice
        self.files: dict[Path, SyncFile] = {}
        self._new_path = None if out is None or os.path.lexists(out) else out
        # Oldest first.
        self._writers: dict[Path, RunWriter] = {}
        names = history.run_paths + ([history.sync_path] if history.sync_path and not out else [])
        for path in filter(Path.is_file, map(Path, names)):
            try:
                self._open_existing(path)
            except RunFileError as error:
                on_notice(f"{error} Its windows go to a new file instead.")
        if out and not self._new_path:
            self._open_existing(out.resolve())
        self._routes: list[tuple[Span, Path]] = []
        # The current boot's windows that no file has indices for yet.
        self._unrouted: tuple[WindowOrigin, list[range], float | None] | None = None

    def plan_boot(self, oldest: WindowOrigin) -> None:
        """Prepare to store the windows of a boot, of which `oldest` is the first on the board."""
        boot_id = oldest.boot_id.hex()
        origin_s = self._history.boot_origins_s.get(boot_id)
        runs = [item for item in self._writers.items() if item[1].get_metadata("log_selection")]
        self._routes, next_run_s = [], None
        for path, writer in reversed(runs):
            if span := find_run_span(writer, oldest, origin_s, next_run_s):
                self._routes.append((span, path))
            next_run_s = get_epoch_s(writer) or next_run_s
        for path, writer in self._writers.items():
            spans = get_stored_spans(writer)
            self._routes += [(span, path) for span in spans if span.boot_id == boot_id]
        ranges, start = [], oldest.window_number
        for span, _ in sorted(self._routes):
            ranges.append(range(start, span.start))
            start = max(start, span.end)
        ranges.append(range(start, NO_END))
        self._unrouted = oldest, [numbers for numbers in ranges if numbers], origin_s

    def store_windows(self, windows: list[WindowReceived]) -> int:
        """Store and commit `windows` of the planned boot. Return how many were still due."""
        settled_count = 0
        for window in windows:
            if route := self._find_route(window):
                span, path = route
                file = self.files.get(path) or self._start_file(path, span)
                if span not in file.spans:
                    file.add_span(span)
                settled_count += file.store_window(span, window)
        for file in self.files.values():
            file.writer.commit()
        return settled_count

    def _find_route(self, window: WindowReceived) -> tuple[Span, Path] | None:
        """Return None only for a repeat of a window that an earlier session has stored."""
        for span, path in self._routes:
            if span.has_window(window.boot_id.hex(), window.window_number):
                return span, path
        if not self._unrouted or window.boot_id != self._unrouted[0].boot_id:
            return None
        (oldest, ranges, origin_s), self._unrouted = self._unrouted, None
        if ranges:
            path = self._get_sync_path(oldest.source_token)
            spans = append_spans(self._writers[path], oldest.boot_id.hex(), ranges, origin_s)
            self._routes += [(span, path) for span in spans]
        return self._find_route(window)

    def _open_existing(self, path: Path) -> None:
        if path in self._writers:
            return
        with ExitStack() as stack, schema.translate_errors(path):
            stack.enter_context(lock.hold_lock(path))
            writer = stack.enter_context(closing(RunWriter.reopen(path, durable=True)))
            is_usable = writer.get_metadata("log_selection") or writer.get_metadata("log_spans")
            if writer.get_metadata("board") != self._board_name or not is_usable:
                raise RunFileError(f"{path} is not a run of {self._board_name} that can grow.")
            self._stack.enter_context(stack.pop_all())
        self._writers[path] = writer

    def _get_sync_path(self, source_token: int) -> Path:
        """Return the file for a source's windows that belong to no run. Create it if necessary."""
        for path, writer in self._writers.items():
            if get_stored_spans(writer) and writer.get_metadata("source_token") == source_token:
                return path
        names = (Path(f"sync-{number}.db") for number in itertools.count(1))
        path = self._new_path or next(name for name in names if not os.path.lexists(name))
        self._new_path = None
        name = "sensors" if source_token == protocol.SOURCE_SENSORS else "clip"
        settings = Settings(name, self._settings.device, rhythm=self._settings.rhythm)
        source = create_board_source(name, None)
        writer = self._writers[path] = self._stack.enter_context(
            open_run_file(
                path, settings, source, force=False, resume=False, on_publish=lambda path: None
            )
        )
        writer.set_metadata({"board": self._board_name, "source_token": source_token})
        self._history.sync_path = str(path.resolve())
        save_history(self._board_name, self._history)
        return path

    def _start_file(self, path: Path, span: Span) -> SyncFile:
        writer = self._writers[path]
        self._stack.enter_context(schema.translate_errors(path, is_writing=True))
        writer.commit()
        writer.start_writing()
        stored = writer.get_metadata("settings")
        reader = self._load_reader(self._settings.rhythm and stored["rhythm"])
        source = create_board_source(stored["source"], None)
        context = RunContext(self._settings, source, writer, reader, on_notice=self._on_notice)
        file = self.files[path] = SyncFile(context, span.start + span.offset)
        return file
