"""Selects a run's windows in a board's log, and tracks how many of them the board still holds."""

from pirlink.pipeline.context import RunContext
from pirlink.pipeline.window_indexer import WindowIndexer
from pirlink.receiver import Receiver, SessionEstablished
from pirlink.receiver.events import LogStatus
from pirlink.receiver.log_client import pack_run_request
from pirlink.runner.board_history import load_history, save_history
from pirnode.wire.log_messages import NO_END

# A status also measures the board's clock, so this limits the drift in the times of a backlog.
_STATUS_INTERVAL_S = 300.0
# The interval once the run's last window has closed.
_DRAIN_STATUS_INTERVAL_S = 2.0


class BacklogTracker:
    """The board sends only the selected windows, and keeps those before and after the run.

    Attributes:
        status: The latest status of the current session, or None.
    """

    def __init__(self, context: RunContext, indexer: WindowIndexer, board_name: str) -> None:
        self._writer = context.writer
        self._on_notice = context.on_notice
        self._window_limit = context.source.window_count
        self._indexer = indexer
        self._board_name = board_name
        self._request = b""
        self._has_restarted = self._has_reported_others = False
        self.status: LogStatus | None = None

    def handle_session(self, receiver: Receiver, session: SessionEstablished, now_s: float) -> None:
        """Request the run's window numbers. The indexer must have registered `session`."""
        indexer, first_number = self._indexer, session.first_window_number
        end = int(min(indexer.end_index - indexer.get_index(0), NO_END))
        start = session.next_window_number
        if stored := self._writer.get_metadata("log_selection"):
            # The numbers of a board without a flash chip restart at 0.
            start = min(stored["start"], first_number)
            if stored["boot_id"] == indexer.boot_id:
                start = stored["start"]
            else:
                self._has_restarted = True
            # Numbers stand still while the board is off, so earlier boots have a higher end.
            end = max(end, min(stored["end"], first_number))
        selection = {"boot_id": indexer.boot_id, "start": start, "end": max(0, end)}
        self._writer.set_metadata({"log_selection": selection, "window_limit": self._window_limit})
        self._request, self.status = pack_run_request(start, max(0, end)), None
        receiver.start_log_request(self._request, now_s)
        if self._writer.path:
            history = load_history(self._board_name)
            history.add_run(self._writer.path)
            save_history(self._board_name, history)

    def handle_status(self, receiver: Receiver, status: LogStatus, now_s: float) -> None:
        """Store what `status` says about the clock and the backlog, and schedule the next one."""
        self.status, indexer = status, self._indexer
        indexer.set_boot_origin(status.origin_s)
        history = load_history(self._board_name)
        history.set_boot_origin(indexer.boot_id, status.origin_s)
        save_history(self._board_name, history)
        if not status.selected_count:
            self._writer.set_metadata({"drained_index": indexer.next_index})
        self._report_status(status)
        receiver.start_log_request(self._request, now_s + _STATUS_INTERVAL_S)

    def poll_pending_count(self, receiver: Receiver, now_s: float) -> int:
        """After the last window, return how many of the run's windows the board may still send."""
        missing_count = int(self._indexer.end_index) - self._writer.count_delivered_windows(0)
        if missing_count <= 0 or (self.status and self.status.is_complete):
            return 0
        due_s, client = now_s + _DRAIN_STATUS_INTERVAL_S, receiver.log_client
        if client and (client.next_deadline_s or 0) > due_s:
            client.start_request(self._request, due_s)
        return missing_count

    def _report_status(self, status: LogStatus) -> None:
        name = self._board_name
        if self._has_restarted:
            self._on_notice(
                f"{name} has restarted; it has lost the window that it was sampling."
                if status.is_persistent
                else f"{name} has restarted; it has no flash log, so it has lost all that it held."
            )
        other_count = status.window_count - status.selected_count
        if other_count > 0 and not self._has_reported_others:
            self._on_notice(
                f"{name} holds windows from outside this run ({other_count}); `pirlink sync` "
                "downloads them."
            )
        self._has_restarted, self._has_reported_others = False, True
