"""The host's side of the log requests: repeats a request until the node's reply is complete."""

import struct

from pirlink.receiver.events import LogStatus, WindowOrigin
from pirlink.receiver.session_keys import SessionKeys
from pirnode.wire import frames, log_messages

REPLY_KINDS = (frames.LOG_COUNTS, frames.LOG_OLDEST, frames.LOG_CLOCK)


def pack_run_request(start: int, end: int) -> bytes:
    """Return the request that selects the session's source from window `start` to before `end`."""
    argument = start.to_bytes(4, "little")
    return struct.pack(log_messages.REQUEST_FORMAT, log_messages.SELECT_RUN, argument, end)


def pack_boot_request(boot_id: bytes, end: int) -> bytes:
    """Return the request that selects the windows of `boot_id` before `end`."""
    return struct.pack(log_messages.REQUEST_FORMAT, log_messages.SELECT_BOOT, boot_id, end)


def pack_discard_request() -> bytes:
    return struct.pack(log_messages.REQUEST_FORMAT, log_messages.DISCARD, b"", 0)


class LogClient:
    """The requests of one session. Times are in seconds.

    Attributes:
        next_deadline_s: When `poll_frames` next returns a frame, or None.
    """

    def __init__(self, keys: SessionKeys, retry_interval_s: float) -> None:
        self._keys = keys
        self._retry_interval_s = retry_interval_s
        self._request = b""
        # Replies to lower frame counters answer an earlier request, or are replays.
        self._min_counter = 1
        self._reply_counter = 0
        self._replies: dict[int, bytes] = {}
        self._clock_time_s = 0.0
        self.next_deadline_s: float | None = None

    def start_request(self, request: bytes, due_s: float) -> None:
        """Send `request` from `due_s` on, until `receive_frame` returns a status."""
        self._request, self.next_deadline_s = request, due_s
        self._min_counter = self._keys.frame_counter + 1

    def poll_frames(self, now_s: float) -> list[bytes]:
        if self.next_deadline_s is None or now_s < self.next_deadline_s:
            return []
        self.next_deadline_s = now_s + self._retry_interval_s
        return [self._keys.build_frame(frames.LOG_REQUEST, self._request)]

    def receive_frame(self, frame: bytes, now_s: float) -> LogStatus | None:
        """Handle a frame of one of REPLY_KINDS. Return the status if it completes a reply."""
        if len(frame) != frames.MIN_FRAME_BYTES:
            return None
        counter = self._keys.frame_counter - ((self._keys.frame_counter - frame[1]) & 0xFF)
        if counter < max(self._min_counter, self._reply_counter):
            return None
        sealed = frame[log_messages.REPLY_HEADER_BYTES :]
        fields = self._keys.unseal_bytes(sealed, frame[0], counter, frames.SHORT_TAG_BYTES)
        if fields is None:
            return None
        if counter != self._reply_counter:
            self._reply_counter, self._replies = counter, {}
        if frame[0] == frames.LOG_CLOCK and frames.LOG_CLOCK not in self._replies:
            self._clock_time_s = now_s
        self._replies[frame[0]] = fields
        if len(self._replies) < len(REPLY_KINDS):
            return None
        self.next_deadline_s, self._min_counter = None, self._keys.frame_counter + 1
        return self._parse_replies()

    def _parse_replies(self) -> LogStatus:
        counts, oldest, clock = (self._replies[kind] for kind in REPLY_KINDS)
        selected_count, window_count, flags = struct.unpack(log_messages.COUNTS_FORMAT, counts)
        next_number, elapsed_ms, _ = struct.unpack(log_messages.CLOCK_FORMAT, clock)
        return LogStatus(
            selected_count=selected_count,
            window_count=window_count,
            is_complete=bool(flags & log_messages.IS_COMPLETE),
            is_erasing=bool(flags & log_messages.IS_ERASING),
            is_persistent=bool(flags & log_messages.IS_PERSISTENT),
            oldest=WindowOrigin._make(struct.unpack(log_messages.OLDEST_FORMAT, oldest)),
            next_window_number=next_number,
            window_start_s=self._clock_time_s - elapsed_ms / 1000,
        )
