"""Applies a host's LOG_REQUEST to the log, and builds the reply."""

import struct

from pirnode.link.session import Session
from pirnode.log.selection import Selection
from pirnode.log.window_log import WindowLog
from pirnode.wire import frames, log_messages


class LogService:
    """Serves one session. The host repeats a request until it has the reply that it needs."""

    def __init__(self, log: WindowLog, session: Session, source_token: int) -> None:
        self._log = log
        self._session = session
        self._source_token = source_token
        self._selection = Selection(source_token)
        self._has_discarded = False

    def apply_request(self, frame: bytearray) -> bool:
        """Apply a decrypted request. Return whether it selects windows to send."""
        operation, argument, end = struct.unpack_from(
            log_messages.REQUEST_FORMAT, frame, frames.HOST_HEADER_BYTES
        )
        if operation == log_messages.DISCARD:
            if not self._has_discarded:
                self._log.discard_windows()
            self._has_discarded = True
            return False
        is_run = operation == log_messages.SELECT_RUN
        if is_run:
            self._selection = Selection(self._source_token, int.from_bytes(argument, "little"), end)
        else:
            self._selection = Selection(0, 0, end, argument)
        self._log.select_windows(self._selection, is_run)
        return True

    def build_reply(self, next_number: int, elapsed_ms: int) -> "list[bytes]":
        """Return the reply to the latest request; empty while the log is being counted.

        Args:
            next_number: The number of the window that is being sampled.
            elapsed_ms: The time since that window began.
        """
        log = self._log
        if not log.is_counted():
            return []
        selected_count, oldest = log.count_selected_windows(), log.census.oldest or log.newest
        is_complete = not selected_count and next_number >= self._selection.end
        flags = log_messages.IS_COMPLETE * is_complete
        flags |= log_messages.IS_ERASING * log.is_erase_pending()
        flags |= log_messages.IS_PERSISTENT * log.ring.device.is_persistent
        counts = struct.pack(log_messages.COUNTS_FORMAT, selected_count, log.count_windows(), flags)
        origin = (oldest.boot_id, oldest.source_token, oldest.number) if oldest else None
        oldest_fields = struct.pack(log_messages.OLDEST_FORMAT, *origin or (b"", 0, next_number))
        clock = struct.pack(log_messages.CLOCK_FORMAT, next_number, elapsed_ms, 0)
        return [
            self._session.seal_reply(frames.LOG_CLOCK, clock),
            self._session.seal_reply(frames.LOG_OLDEST, oldest_fields),
            self._session.seal_reply(frames.LOG_COUNTS, counts),
        ]
