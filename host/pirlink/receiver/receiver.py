"""Routes the node's frames to the handshake or the session, and schedules the feedback."""

import logging
from collections.abc import Callable, Sequence

from pirlink.receiver.events import ReceiverEvent, WindowReceived
from pirlink.receiver.handshake import Handshake
from pirlink.receiver.log_client import REPLY_KINDS, LogClient
from pirlink.receiver.reassembler import Reassembler, SymbolHeader
from pirnode.wire import frames
from pirnode.wire.session_config import SessionConfig

logger = logging.getLogger(__name__)

# This many consecutive authentication failures indicate that the node has different keys.
_MAX_AUTH_FAILURES = 8


class Receiver:
    """The host's protocol state machine. Times are in seconds.

    Args:
        secret: The 32-byte key shared with the node.
        packed_config: The SessionConfig to send in each handshake.
        entropy: Returns the given number of random bytes.
        burst_timeout_s: Idle time after which a burst is considered complete, and feedback is due.

    Attributes:
        session: The current session. Only a completed handshake replaces it, so a forged BEACON
            does not interrupt it.
        log_client: The log requests of that session.
    """

    def __init__(
        self,
        secret: bytes,
        packed_config: bytes,
        entropy: Callable[[int], bytes],
        burst_timeout_s: float,
    ) -> None:
        self._secret = secret
        self._entropy = entropy
        self._burst_timeout_s = burst_timeout_s
        self._last_symbol_time_s = 0.0
        self.session: Reassembler | None = None
        self.log_client: LogClient | None = None
        self.set_config(packed_config)

    def set_config(self, packed_config: bytes) -> None:
        """End any session, and send `packed_config` in the following handshakes."""
        config = SessionConfig(packed_config)
        self._frame_bytes = config.frame_bytes
        self._feedback_timeout_s = config.feedback_timeout_ms / 1000
        retry_interval_s = 2 * self._feedback_timeout_s
        self.handshake = Handshake(self._secret, packed_config, self._entropy, retry_interval_s)
        self.session = self.log_client = None

    def handle_disconnect(self) -> None:
        self.handshake.stop()
        self.session = self.log_client = None

    def start_log_request(self, request: bytes, due_s: float) -> None:
        """Repeat `request` from `due_s` until a LogStatus answers it or the session ends."""
        if self.log_client:
            self.log_client.start_request(request, due_s)

    def has_pending_feedback(self) -> bool:
        return self._get_feedback_deadline() is not None

    def receive_frame(
        self, frame: bytes, now_s: float, header: SymbolHeader | None = None
    ) -> Sequence[ReceiverEvent]:
        """Handle a frame from the link, and return its events. Malformed frames are ignored.

        Args:
            frame: Any bytes.
            now_s: The arrival time.
            header: The result of `frames.read_header(frame)`, if the caller already has it.
        """
        if not frame:
            return ()
        if frame[0] < frames.CONTROL:
            return self._receive_symbol(frame, now_s, header)
        if frame[0] in REPLY_KINDS and self.log_client:
            status = self.log_client.receive_frame(frame, now_s)
            return (status,) if status else ()
        if frame[0] == frames.BEACON:
            self.handshake.ensure_started(now_s)
        result = self.handshake.receive_frame(frame, now_s)
        if result is None:
            return ()
        keys, event = result
        symbol_bytes = self._frame_bytes - frames.HEADER_BYTES
        self.session = Reassembler(keys, symbol_bytes, event)
        self.log_client = LogClient(keys, self._feedback_timeout_s)
        return (event,)

    def poll_frames(self, now_s: float) -> list[bytes]:
        """Return the frames that are due. They acknowledge all events returned so far."""
        outgoing = self.handshake.poll_frames(now_s)
        deadline_s = self._get_feedback_deadline()
        if self.session and deadline_s is not None and now_s >= deadline_s:
            has_burst_ended = now_s >= self._last_symbol_time_s + self._burst_timeout_s
            outgoing += self.session.build_feedback_frames(has_burst_ended)
        if self.log_client:
            outgoing += self.log_client.poll_frames(now_s)
        return outgoing

    def get_next_deadline(self) -> float | None:
        """Return when `poll_frames` is next due if no frame arrives, or None if never."""
        request_s = self.log_client.next_deadline_s if self.log_client else None
        deadlines = (self.handshake.next_deadline_s, self._get_feedback_deadline(), request_s)
        return min((time_s for time_s in deadlines if time_s is not None), default=None)

    def _receive_symbol(
        self, frame: bytes, now_s: float, header: SymbolHeader | None
    ) -> Sequence[WindowReceived]:
        session = self.session
        if session is None or self.handshake.is_in_progress:
            self.handshake.ensure_started(now_s)
        if session is None or len(frame) != self._frame_bytes:
            return ()
        self._last_symbol_time_s = now_s
        events = session.receive_symbol(frame, header or frames.read_header(frame))
        if session.auth_failure_count >= _MAX_AUTH_FAILURES:
            logger.debug("Rekeying after %d authentication failures", session.auth_failure_count)
            session.auth_failure_count = 0
            self.handshake.ensure_started(now_s)
        return events

    def _get_feedback_deadline(self) -> float | None:
        if self.session is None or not self.session.has_pending_feedback:
            return None
        delay_s = 0 if self.session.is_feedback_urgent else self._burst_timeout_s
        return self._last_symbol_time_s + delay_s
