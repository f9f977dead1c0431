"""The node's side of the handshake: WELCOME in reply to HELLO, then READY or REJECT to OPEN."""

import struct

from pirnode.link.session import Session, compute_hmac
from pirnode.wire import frames
from pirnode.wire.session_config import CONFIG_BYTES


class Handshake:
    """Replies to any peer, but completes only with a host that proves it has `secret`.

    Attributes:
        boot_id: Four bytes that, with a window number, identify a window.
        pending_session: The keys for the latest HELLO. They are unproven until OPEN is verified.
        pending_reply: The frame to send next, or empty. The node clears it on sending.
    """

    def __init__(self, secret: bytes, entropy: bytes) -> None:
        self._secret = secret
        self._entropy = entropy
        self.boot_id = b"boot"
        self.renew_boot_id()
        self._hello_count = 0
        self._hello = b""
        self._welcome = b""
        self._open_head = b""
        self._open_tail = b""
        self._ready = b""
        self.pending_session: Session | None = None
        self.pending_reply = b""

    def renew_boot_id(self) -> None:
        """Derive a new boot ID. Call this whenever sampling restarts."""
        self.boot_id = compute_hmac(self._entropy, self.boot_id)[:4]

    def handle_frame(self, frame: bytes) -> bytes:
        """Handle a HELLO or half of an OPEN.

        Returns:
            The packed SessionConfig if `frame` completes a handshake; the caller must then call
            `queue_ready`. Otherwise empty.
        """
        kind = frame[0]
        if kind == frames.HELLO and len(frame) == 2 + frames.RANDOM_BYTES:
            self._handle_hello(frame)
        elif len(frame) == frames.MIN_FRAME_BYTES and kind == frames.OPEN_HEAD:
            self._open_head = frame[1:]
        elif len(frame) == frames.MIN_FRAME_BYTES and kind == frames.OPEN_TAIL:
            self._open_tail = frame[1:]
        return self._verify_open() if self._open_head and self._open_tail else b""

    def queue_ready(
        self, session: Session, next_window_number: int, window_count: int, has_policy: bool
    ) -> None:
        """Set `pending_reply` to the sealed READY frame. `window_count` is that of this boot."""
        last_byte = window_count >> 15 & 0xFE | has_policy
        fields = struct.pack(
            frames.READY_FORMAT, self.boot_id, next_window_number, window_count & 0xFFFF, last_byte
        )
        frame = bytearray(bytes([frames.READY]) + fields + bytes(frames.SHORT_TAG_BYTES))
        session.seal_buffer(frame, 1, len(fields), frames.READY, 0, frames.SHORT_TAG_BYTES)
        self.pending_reply = self._ready = bytes(frame)

    def reset_state(self) -> None:
        self._hello = self._open_head = self._open_tail = self._ready = self.pending_reply = b""
        self.pending_session = None

    def _handle_hello(self, hello: bytes) -> None:
        if hello != self._hello:
            self.reset_state()
            self._hello_count += 1
            digest = compute_hmac(self._entropy, struct.pack("<I", self._hello_count))
            node_random = digest[: frames.RANDOM_BYTES]
            self._hello = hello
            self._welcome = bytes([frames.WELCOME, frames.VERSION]) + node_random
            if hello[1] == frames.VERSION:
                self.pending_session = Session(self._secret, hello[2:], node_random)
        self.pending_reply = self._welcome

    def _verify_open(self) -> bytes:
        buffer = bytearray(self._open_head + self._open_tail)
        self._open_head = self._open_tail = b""
        session = self.pending_session
        if session and session.unseal_buffer(
            buffer, 0, CONFIG_BYTES, frames.OPEN_HEAD, 0, frames.FULL_TAG_BYTES
        ):
            # A repeated OPEN only repeats READY: restarting the session would reuse its nonces.
            self.pending_reply = self._ready
            return b"" if self._ready else bytes(buffer[:CONFIG_BYTES])
        self.pending_reply = bytes([frames.REJECT])
        return b""
