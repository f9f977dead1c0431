"""The host's side of the handshake: send HELLO until WELCOME, then OPEN until READY."""

import logging
import struct
from collections.abc import Callable

from pirlink.receiver.events import SessionEstablished
from pirlink.receiver.session_keys import SessionKeys
from pirnode.wire import frames

logger = logging.getLogger(__name__)

# Consecutive unanswered attempts. The node's next frame resets the count.
_MAX_ATTEMPTS = 6
# One REJECT may be a transmission error; this many indicate a wrong key.
_WRONG_KEY_REJECT_COUNT = 3


class Handshake:
    """The handshake's state and retry timer. Times are in seconds.

    Args:
        secret: The 32-byte key shared with the node.
        packed_config: The SessionConfig to send.
        entropy: Returns the given number of random bytes.
        retry_interval_s: Time between attempts.

    Attributes:
        next_deadline_s: When `poll_frames` next returns frames, or None.
        rejection_reason: A message for the user if the node appears to reject this host. WELCOME
            and REJECT are not authenticated, so it is only advisory.
    """

    def __init__(
        self,
        secret: bytes,
        packed_config: bytes,
        entropy: Callable[[int], bytes],
        retry_interval_s: float,
    ) -> None:
        self._secret = secret
        self._packed_config = packed_config
        self._entropy = entropy
        self._retry_interval_s = retry_interval_s
        self._hello = b""
        self._keys: SessionKeys | None = None
        self._reject_count = 0
        self._remaining_attempts = 0
        self.next_deadline_s: float | None = None
        self.rejection_reason: str | None = None

    @property
    def is_in_progress(self) -> bool:
        return bool(self._hello)

    @property
    def is_key_rejected(self) -> bool:
        return self._reject_count >= _WRONG_KEY_REJECT_COUNT

    def start(self, now_s: float) -> None:
        """Start a handshake with new random bytes, abandoning any in progress."""
        self._hello = bytes([frames.HELLO, frames.VERSION]) + self._entropy(frames.RANDOM_BYTES)
        self._keys = None
        self._reset_attempts(now_s)

    def stop(self) -> None:
        self._hello, self._keys, self.next_deadline_s = b"", None, None

    def ensure_started(self, now_s: float) -> None:
        """Start a handshake, or resume one that has used all its attempts."""
        if not self.is_in_progress:
            self.start(now_s)
        elif self.next_deadline_s is None:
            self._reset_attempts(now_s)

    def receive_frame(
        self, frame: bytes, now_s: float
    ) -> tuple[SessionKeys, SessionEstablished] | None:
        """Handle a non-empty `frame`. Return the new session if it completes the handshake."""
        if not self.is_in_progress:
            return None
        if frame[0] == frames.WELCOME and len(frame) == 2 + frames.RANDOM_BYTES:
            self._handle_welcome(frame, now_s)
        elif frame[0] == frames.REJECT and self._keys:
            self._handle_reject(now_s)
        elif frame[0] == frames.READY and len(frame) == frames.MIN_FRAME_BYTES and self._keys:
            return self._handle_ready(self._keys, frame)
        return None

    def poll_frames(self, now_s: float) -> list[bytes]:
        """Return the HELLO, or both halves of the OPEN, if an attempt is due."""
        if self.next_deadline_s is None or now_s < self.next_deadline_s:
            return []
        self._remaining_attempts -= 1
        self.next_deadline_s = now_s + self._retry_interval_s if self._remaining_attempts else None
        if self._keys is None:
            return [self._hello]
        sealed = self._keys.seal_bytes(
            self._packed_config, frames.OPEN_HEAD, 0, frames.FULL_TAG_BYTES
        )
        head_bytes = frames.MIN_FRAME_BYTES - 1
        return [
            bytes([frames.OPEN_HEAD]) + sealed[:head_bytes],
            bytes([frames.OPEN_TAIL]) + sealed[head_bytes:],
        ]

    def _reset_attempts(self, now_s: float) -> None:
        self._remaining_attempts, self.next_deadline_s = _MAX_ATTEMPTS, now_s

    def _handle_welcome(self, frame: bytes, now_s: float) -> None:
        if frame[1] != frames.VERSION:
            self.rejection_reason = (
                f"The board uses wire format {frame[1]}, but this host requires {frames.VERSION}; "
                "run `pirlink flash` to update it."
            )
            return
        self._keys = SessionKeys(self._secret, self._hello[2:], frame[2:])
        self._reset_attempts(now_s)

    def _handle_reject(self, now_s: float) -> None:
        self._reject_count += 1
        logger.debug("The node rejected OPEN (reject_count=%d)", self._reject_count)
        self.start(now_s)
        if self.is_key_rejected:
            self.next_deadline_s = now_s + self._retry_interval_s
            self.rejection_reason = (
                "The board does not accept this computer's key; copy the key from the "
                "computer that flashed it with `pirlink key`, or run `pirlink flash`."
            )

    def _handle_ready(
        self, keys: SessionKeys, frame: bytes
    ) -> tuple[SessionKeys, SessionEstablished] | None:
        fields = keys.unseal_bytes(frame[1:], frames.READY, 0, frames.SHORT_TAG_BYTES)
        if fields is None:
            logger.debug("Authentication failed for READY")
            return None
        boot_id, next_number, count_low, last_byte = struct.unpack(frames.READY_FORMAT, fields)
        self.stop()
        if not last_byte & 1:
            self.rejection_reason = (
                "The board has no user policy installed; run `pirlink flash --policy FILE`."
            )
            return None
        self._reject_count, self.rejection_reason = 0, None
        window_count = last_byte >> 1 << 16 | count_low
        event = SessionEstablished(boot_id, next_number, next_number - window_count)
        logger.debug("Handshake completed: %s", event)
        return keys, event
