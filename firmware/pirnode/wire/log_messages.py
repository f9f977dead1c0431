"""The messages with which a host selects, counts and discards the windows in a node's log."""

import struct

from pirnode.wire.vitals import NUMBER_MASK, VITALS_BYTES

# A LOG_REQUEST's payload: an operation, four bytes that depend on it, and an end window number.
REQUEST_FORMAT = "<B4sI"
# The four bytes are the run's first window number.
SELECT_RUN = 0
# The four bytes are a boot ID.
SELECT_BOOT = 1
DISCARD = 2
# The end of an unlimited run: MicroPython's largest small integer.
NO_END = 0x3FFFFFFF

# The reply is three frames. Each is its kind, the low byte of the request's counter, the sealed
# fields below, and a short tag.
REPLY_HEADER_BYTES = 2
# LOG_COUNTS: selected windows, all windows, and flags.
COUNTS_FORMAT = "<IIH"
# Every window of the selection has been sampled and acknowledged.
IS_COMPLETE = 1
IS_ERASING = 2
# The log survives a reset.
IS_PERSISTENT = 4
# LOG_OLDEST: the oldest window's boot ID, source token and number, when the selection was made.
OLDEST_FORMAT = "<4sHI"
# LOG_CLOCK: the next window number, and the milliseconds since that window began; then 0.
CLOCK_FORMAT = "<IIH"

# A generation identifies a window by 16 bits of its number in the current boot. For any other
# window it is archived: its vitals block holds those 16 bits and this marker, and its content is
# the origin followed by the whole record or batch.
ARCHIVE_MARKER = b"\xff" * (VITALS_BYTES - 2)
# The boot ID and the window number; in a batch, the lowest.
ORIGIN_FORMAT = "<4sI"
ORIGIN_BYTES = 8


def write_archive_prefix(buffer: bytearray, offset: int, boot_id: bytes, number: int) -> None:
    """Write the vitals block and the origin of an archived generation at `offset`."""
    struct.pack_into("<H6s", buffer, offset, number & NUMBER_MASK, ARCHIVE_MARKER)
    struct.pack_into(ORIGIN_FORMAT, buffer, offset + VITALS_BYTES, boot_id, number)
