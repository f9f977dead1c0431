"""The node's session keys: key derivation, authenticated encryption and replay protection."""

import hashlib

import pircore
from pirnode.wire import frames


def compute_hmac(key: bytes, message: bytes) -> bytes:
    """Return HMAC-SHA-256 (RFC 2104) for a `key` of at most 64 bytes. Boards have no `hmac`."""
    block = key + bytes(64 - len(key))
    inner = hashlib.sha256(bytes([byte ^ 0x36 for byte in block]) + message).digest()
    return hashlib.sha256(bytes([byte ^ 0x5C for byte in block]) + inner).digest()


class Session:
    """One connection's ChaCha20-Poly1305 keys, derived by HKDF-SHA-256 (RFC 5869)."""

    def __init__(self, secret: bytes, host_random: bytes, node_random: bytes) -> None:
        master_key = compute_hmac(host_random + node_random, secret)
        self._uplink_key = compute_hmac(master_key, frames.KEY_LABEL + b"\x01")
        self._downlink_key = compute_hmac(master_key, self._uplink_key + frames.KEY_LABEL + b"\x02")
        self._nonce = bytearray(frames.NONCE_BYTES)
        self._last_counter = 0

    def seal_buffer(
        self, buffer: bytearray, offset: int, length: int, domain: int, counter: int, tag_bytes: int
    ) -> None:
        """Encrypt `length` bytes at `offset` in place, and write the tag after them."""
        frames.write_nonce(self._nonce, domain, counter)
        pircore.seal(buffer, offset, length, self._uplink_key, self._nonce, b"", tag_bytes)

    def unseal_buffer(
        self, buffer: bytearray, offset: int, length: int, domain: int, counter: int, tag_bytes: int
    ) -> int:
        """Decrypt `length` bytes at `offset` in place. Return 0 if their tag is invalid."""
        frames.write_nonce(self._nonce, domain, counter)
        key = self._downlink_key
        return pircore.unseal(buffer, offset, length, key, self._nonce, b"", tag_bytes)

    def seal_reply(self, kind: int, fields: bytes) -> bytes:
        """Return a frame that answers the latest host frame, whose counter is its nonce."""
        header = bytes([kind, self._last_counter & 0xFF])
        frame = bytearray(header + fields + bytes(frames.SHORT_TAG_BYTES))
        self.seal_buffer(
            frame, len(header), len(fields), kind, self._last_counter, frames.SHORT_TAG_BYTES
        )
        return bytes(frame)

    def unseal_host_frame(self, frame: bytearray) -> bool:
        """Decrypt `frame` in place. Return False if it is not authentic, or is a replay."""
        increment = ((frame[1] | frame[2] << 8) - self._last_counter) & 0xFFFF
        counter = self._last_counter + increment
        if increment and self.unseal_buffer(
            frame,
            frames.HOST_HEADER_BYTES,
            frames.HOST_PAYLOAD_BYTES,
            frame[0],
            counter,
            frames.SHORT_TAG_BYTES,
        ):
            self._last_counter = counter
            return True
        return False
