"""The host's session keys: key derivation and authenticated encryption."""

import hmac

from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from pirnode.wire import frames


class SessionKeys:
    """One connection's ChaCha20-Poly1305 keys, derived by HKDF-SHA-256 (RFC 5869)."""

    def __init__(self, secret: bytes, host_random: bytes, node_random: bytes) -> None:
        keys = HKDF(SHA256(), 64, host_random + node_random, frames.KEY_LABEL).derive(secret)
        self._uplink_cipher = ChaCha20Poly1305(keys[:32])
        self._downlink_cipher = ChaCha20Poly1305(keys[32:])
        self._nonce = bytearray(frames.NONCE_BYTES)
        self.frame_counter = 0

    def seal_bytes(self, plaintext: bytes, domain: int, counter: int, tag_bytes: int) -> bytes:
        """Return `plaintext` encrypted for the node, followed by `tag_bytes` of its tag."""
        frames.write_nonce(self._nonce, domain, counter)
        sealed = self._downlink_cipher.encrypt(self._nonce, plaintext, None)
        return sealed[: len(plaintext) + tag_bytes]

    def unseal_bytes(
        self, sealed: bytes, domain: int, counter: int, tag_bytes: int
    ) -> bytes | None:
        """Return the plaintext of data that the node sealed, or None if its tag is invalid."""
        # The library cannot verify a truncated tag. ChaCha20 is a stream cipher, so encrypting the
        # ciphertext gives the plaintext, and encrypting that gives the expected tag.
        frames.write_nonce(self._nonce, domain, counter)
        cipher = self._uplink_cipher
        plaintext = cipher.encrypt(self._nonce, sealed[:-tag_bytes], None)[: -frames.FULL_TAG_BYTES]
        expected = cipher.encrypt(self._nonce, plaintext, None)[: len(plaintext) + tag_bytes]
        return plaintext if hmac.compare_digest(expected, sealed) else None

    def build_frame(self, kind: int, payload: bytes) -> bytes:
        """Return a sealed host frame of type `kind`, with the next counter value."""
        self.frame_counter += 1
        counter, padded = self.frame_counter, payload.ljust(frames.HOST_PAYLOAD_BYTES, b"\0")
        sealed = self.seal_bytes(padded, kind, counter, frames.SHORT_TAG_BYTES)
        return bytes([kind, counter & 0xFF, counter >> 8 & 0xFF]) + sealed
