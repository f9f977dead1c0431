"""An entry of the log: a header, then a window's record or a batch of vitals."""

import struct
from binascii import crc32

from pirnode.policies.base import EMERGENCY_PRIORITY
from pirnode.wire.vitals import VITALS_BYTES

HEADER_BYTES = 24
CHECKSUM_BYTES = 4
# The priority of a batch: the vitals of windows whose waveforms will not be sent.
BATCH_PRIORITY = 255
# The `position` of an entry that is not in the log.
NOT_STORED = -1

# The state byte is erased while the entry is live, and no checksum covers it.
_LIVE = 0xFF
_HEADER_FORMAT = "<BBH4sHIH4s"


def append_checksum(buffer: bytearray, start: int) -> None:
    """Set the last bytes of `buffer` to the CRC-32 of those from `start` up to them."""
    checksum = crc32(memoryview(buffer)[start:-CHECKSUM_BYTES])
    buffer[-CHECKSUM_BYTES:] = encode_checksum(checksum)


def has_valid_checksum(buffer: bytearray, start: int) -> bool:
    """Return whether `buffer` ends as `append_checksum` leaves it."""
    checksum = crc32(memoryview(buffer)[start:-CHECKSUM_BYTES])
    return buffer[-CHECKSUM_BYTES:] == encode_checksum(checksum)


def encode_checksum(checksum: int) -> bytes:
    return checksum.to_bytes(CHECKSUM_BYTES, "little")


class Entry:
    """The header's fields, and the entry's state in RAM.

    Attributes:
        boot_id: The boot in which the windows were sampled.
        source_token: Their source.
        number: The window's number; in a batch, the lowest.
        priority: The window's priority, or BATCH_PRIORITY.
        size: The payload's size in bytes.
        span: The highest window number minus `number`.
        checksum: The payload's CRC-32.
        position: The header's position in the ring, or NOT_STORED.
        is_live: False once the entry has been acknowledged, moved or evicted.
    """

    def __init__(
        self, boot_id: bytes, source_token: int, number: int, priority: int, size: int
    ) -> None:
        self.boot_id = boot_id
        self.source_token = source_token
        self.number = number
        self.priority = priority
        self.size = size
        self.span = 0
        self.checksum = b""
        self.position = NOT_STORED
        self.is_live = True

    def is_batch(self) -> bool:
        return self.priority == BATCH_PRIORITY

    def is_urgent(self) -> bool:
        """Return whether the entry is sent before the others: a batch or an emergency."""
        return self.priority >= EMERGENCY_PRIORITY

    def count_windows(self) -> int:
        return self.size // VITALS_BYTES if self.is_batch() else 1

    def pack_header(self, header: bytearray) -> None:
        origin = self.boot_id, self.source_token, self.number, self.span
        fields = (_LIVE, self.priority, self.size) + origin + (self.checksum,)
        struct.pack_into(_HEADER_FORMAT, header, 0, *fields)
        append_checksum(header, 1)


def parse_header(header: bytearray, position: int) -> Entry | None:
    """Return the entry that `header` describes, or None if it is erased or damaged."""
    if not has_valid_checksum(header, 1):
        return None
    state, priority, size, boot_id, source_token, number, span, checksum = struct.unpack_from(
        _HEADER_FORMAT, header
    )
    entry = Entry(boot_id, source_token, number, priority, size)
    entry.span, entry.checksum, entry.position = span, checksum, position
    entry.is_live = state == _LIVE
    return entry
