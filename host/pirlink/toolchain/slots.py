"""The layout of a board's ROMFS partition: the user's image, and up to two firmware images.

MicroPython mounts the image at offset 0 as /rom, so that offset is left to the user. Firmware is
written to a slot further on, and main.py names the slot to mount. A new version goes beside the
current one, and replacing main.py activates it atomically.
"""

from dataclasses import dataclass

from pirboards.journal import PAGE_BYTES

# Evaluates to the partition's block device on the board.
DEVICE_EXPRESSION = "__import__('vfs').rom_ioctl(2, 0)"


def _round_up_to_page(byte_count: int) -> int:
    return -(-byte_count // PAGE_BYTES) * PAGE_BYTES


@dataclass(frozen=True)
class Slot:
    """The pages of a firmware image, and one more for the journal of `pirboards.recovery`."""

    offset: int
    image_bytes: int

    @property
    def journal_offset(self) -> int:
        return self.offset + _round_up_to_page(self.image_bytes)

    @property
    def end(self) -> int:
        return self.journal_offset + PAGE_BYTES

    def overlaps(self, other: "Slot") -> bool:
        return self.offset < other.end and other.offset < self.end


def allocate_slot(
    image_bytes: int, user_bytes: int, partition_bytes: int, current: Slot | None
) -> Slot | None:
    """Return a slot at either end of the free space, or None if the image does not fit.

    The slot overlaps `current` only if the partition cannot hold both.
    """
    lowest = Slot(max(PAGE_BYTES, _round_up_to_page(user_bytes)), image_bytes)
    highest = Slot(lowest.offset + partition_bytes - lowest.end, image_bytes)
    if lowest.end > partition_bytes:
        return None
    return lowest if current and highest.overlaps(current) else highest
