"""The cells of a NOR flash chip, including those that a power cut leaves half changed.

After an interrupted program or erase, the datasheets guarantee nothing about the page or sector.
Here each bit that was changing ends up old, new or unstable, and an unstable bit reads differently
from one read to the next until it is programmed or erased. An erase first programs the sector to 0.
"""

import random

import numpy as np

from pirnode.log.block_device import FLASH_SECTOR_BYTES, BlockDevice

# The share of an erase's duration in which the chip programs the sector to 0.
_PREPROGRAM_FRACTION = 0.2
# An unstable bit reads inverted with one of these probabilities. The low one hides it from a check.
_FLIP_PROBABILITIES = (0.5, 0.01)
# The share of the changing bits that a cut leaves unstable.
_UNSTABLE_FRACTIONS = (0.0, 0.02, 0.5)


class NorCells:
    """Initially erased.

    Attributes:
        data: The stable contents.
        erase_counts: The number of erases of each sector.
    """

    def __init__(
        self, capacity_bytes: int, sector_bytes: int = FLASH_SECTOR_BYTES, seed: int = 0
    ) -> None:
        self.data = np.full(capacity_bytes, 0xFF, np.uint8)
        self.erase_counts = [0] * (capacity_bytes // sector_bytes)
        self._sector_bytes = sector_bytes
        self._rng = np.random.default_rng(seed)
        # By sector: a mask of its unstable bits, and their probability of reading inverted.
        self._unstable: dict[int, tuple[np.ndarray, float]] = {}

    def read(self, address: int, length: int) -> bytes:
        values = self.data[address : address + length].copy()
        end = address + len(values)
        for sector in range(address // self._sector_bytes, (end - 1) // self._sector_bytes + 1):
            if sector in self._unstable:
                (mask, probability), base = self._unstable[sector], sector * self._sector_bytes
                start, stop = max(address, base), min(end, base + self._sector_bytes)
                flips = mask[start - base : stop - base]
                if flips.any():
                    flips = flips & self._draw_bits(len(flips), probability)
                    values[start - address : stop - address] ^= flips
        return values.tobytes()

    def program_page(self, address: int, source: bytes, progress: float = 1.0) -> None:
        """Clear the bits that are 0 in `source`. A `progress` below 1 is a power cut."""
        values = np.frombuffer(source, np.uint8)
        cells = self.data[address : address + len(values)]
        sector, offset = divmod(address, self._sector_bytes)
        if progress < 1:
            cleared = self._draw_bits(len(values), progress)
            if self._rng.integers(2):
                # Some chips program a page in order, and some all at once.
                cut_index = int(progress * len(values))
                cleared[:cut_index], cleared[cut_index + 1 :] = 0xFF, 0
            self._add_unstable_bits(address, cells & ~values)
            cells &= values | ~cleared
            return
        cells &= values
        if sector in self._unstable:
            self._unstable[sector][0][offset : offset + len(values)] &= values

    def erase_sector(self, address: int, progress: float = 1.0) -> None:
        """Set the bits of the sector that holds `address`. A `progress` below 1 is a power cut."""
        sector = address // self._sector_bytes
        address = sector * self._sector_bytes
        cells = self.data[address : address + self._sector_bytes]
        self.erase_counts[sector] += 1
        if progress >= 1:
            cells[:] = 0xFF
            self._unstable.pop(sector, None)
        elif progress < _PREPROGRAM_FRACTION:
            self.program_page(address, bytes(len(cells)), progress / _PREPROGRAM_FRACTION)
        else:
            # Most bits read as erased well before the erase has finished.
            cells[:] = self._draw_bits(len(cells), 2 * (progress - _PREPROGRAM_FRACTION))
            self._add_unstable_bits(address, np.full_like(cells, 0xFF))

    def _add_unstable_bits(self, address: int, changing_bits: np.ndarray) -> None:
        sector, offset = divmod(address, self._sector_bytes)
        new_state = np.zeros(self._sector_bytes, np.uint8), self._rng.choice(_FLIP_PROBABILITIES)
        mask, _ = self._unstable.setdefault(sector, new_state)
        drawn = self._draw_bits(len(changing_bits), self._rng.choice(_UNSTABLE_FRACTIONS))
        mask[offset : offset + len(drawn)] |= changing_bits & drawn

    def _draw_bits(self, byte_count: int, probability: float) -> np.ndarray:
        return np.packbits(self._rng.random(8 * byte_count) < probability)


class PowerCutError(Exception):
    """An `InterruptibleDevice` has lost power."""


class InterruptibleDevice(BlockDevice):
    """A block device on NorCells, without timing, whose power fails during a chosen operation.

    Attributes:
        remaining_count: The programs and erases that complete before the cut; negative for no cut.
    """

    is_persistent = True

    def __init__(self, capacity_bytes: int, seed: int = 0) -> None:
        super().__init__(capacity_bytes)
        self.cells = NorCells(self.capacity_bytes, self.sector_bytes, seed)
        self.remaining_count = -1
        self._rng = random.Random(seed)

    def read(self, address: int, target: bytearray | memoryview) -> None:
        target[:] = self.cells.read(address, len(target))

    def program_page(self, address: int, source: bytes | bytearray | memoryview) -> None:
        self.cells.program_page(address, bytes(source), self._get_progress())
        self._count_operation()

    def start_erase(self, address: int) -> None:
        self.cells.erase_sector(address, self._get_progress())
        self._count_operation()

    def _get_progress(self) -> float:
        return 1.0 if self.remaining_count else self._rng.random()

    def _count_operation(self) -> None:
        self.remaining_count -= 1
        if self.remaining_count == -1:
            raise PowerCutError
