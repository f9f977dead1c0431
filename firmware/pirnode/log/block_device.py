"""The storage interface of the log, and its implementation in RAM."""

import pircore

PAGE_BYTES = 256
FLASH_SECTOR_BYTES = 4096
# The log of a board that has no flash chip.
RAM_LOG_BYTES = 40960

# A small device has small sectors, because the log keeps a few sectors free.
_SMALL_SECTOR_BYTES = 512
_SMALL_DEVICE_BYTES = 64 * FLASH_SECTOR_BYTES
_ERASED_PAGE = b"\xff" * PAGE_BYTES


class BlockDevice:
    """Storage that behaves like NOR flash: programming clears bits, and erasing sets a sector's.

    No method but `is_erasing` may be called while an erase is in progress.

    Attributes:
        sector_bytes: The unit of erasure; a multiple of PAGE_BYTES.
        capacity_bytes: A multiple of `sector_bytes`.
        is_persistent: Whether the contents survive a reset.
    """

    is_persistent = False

    def __init__(self, capacity_bytes: int) -> None:
        is_small = capacity_bytes < _SMALL_DEVICE_BYTES
        self.sector_bytes = _SMALL_SECTOR_BYTES if is_small else FLASH_SECTOR_BYTES
        self.capacity_bytes = capacity_bytes - capacity_bytes % self.sector_bytes

    def read(self, address: int, target: "bytearray | memoryview") -> None:
        """Fill `target` from `address` on."""
        raise NotImplementedError

    def program_page(self, address: int, source: "bytes | bytearray | memoryview") -> None:
        """Write `source`, which must lie within one page, and return when it is stored."""
        raise NotImplementedError

    def start_erase(self, address: int) -> None:
        """Start to erase the sector at `address`. By default, overwrite it with 0xFF at once."""
        for offset in range(0, self.sector_bytes, PAGE_BYTES):
            self.program_page(address + offset, _ERASED_PAGE)

    def is_erasing(self) -> bool:
        return False

    def power_down(self) -> None:
        """Enter the lowest power state, which the next access leaves."""


class MemoryBlockDevice(BlockDevice):
    """A device in `memory`, whose initial contents may be anything but a log."""

    def __init__(self, memory: bytearray) -> None:
        super().__init__(len(memory))
        self._memory = memory

    def read(self, address: int, target: "bytearray | memoryview") -> None:
        pircore.copy_bytes(target, 0, self._memory, address, len(target))

    def program_page(self, address: int, source: "bytes | bytearray | memoryview") -> None:
        pircore.copy_bytes(self._memory, address, source, 0, len(source))
