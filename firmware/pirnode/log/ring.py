"""Stores entries in a ring of sectors, so that a power cut damages no earlier entry.

A position counts bytes from the log's creation; modulo the capacity, it is an address. A method
that returns `Steps` is a generator. It yields after each bounded piece of work, with the time in
milliseconds to wait before the next.
"""

import struct
from binascii import crc32

from pirnode.log import entry as entries
from pirnode.log.block_device import PAGE_BYTES, BlockDevice
from pirnode.log.entry import HEADER_BYTES, Entry
from pirnode.log.selection import Selection

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    Steps = Iterator[int]

# The results of `inspect_device`.
BLANK = "blank"
LOG = "log"
FOREIGN = "foreign"

_MAGIC = b"PIR2"
# The magic, the sector's number, the offset of the first entry that starts in it, the next window
# number, and the latest run's source token, start and end. A checksum follows.
_SECTOR_FORMAT = "<4sIHIHII"
_SECTOR_HEADER_BYTES = 28
_ERASE_POLL_MS = 10
# A bytearray, because a device may be unable to program from a constant in ROM.
_DEAD_STATE = bytearray(1)


def _get_first_sector(device: BlockDevice) -> int:
    """Return where a new log starts: in the middle, which other programs are the last to use."""
    return device.capacity_bytes // device.sector_bytes // 2


def inspect_device(device: BlockDevice) -> str:
    """Return LOG, BLANK or FOREIGN, judging by the first bytes of each sector."""
    header, result = bytearray(_SECTOR_HEADER_BYTES), BLANK
    erased_header = b"\xff" * _SECTOR_HEADER_BYTES
    for address in range(0, device.capacity_bytes, device.sector_bytes):
        device.read(address, header)
        if header[: len(_MAGIC)] == _MAGIC and entries.has_valid_checksum(header, 0):
            return LOG
        # A power cut during the log's first erase or header can leave anything in that sector.
        if header != erased_header and address != _get_first_sector(device) * device.sector_bytes:
            result = FOREIGN
    return result


def claim_device(device: BlockDevice) -> None:
    """Start a log on a FOREIGN device. Its other contents are erased as the log grows."""
    for _ in Ring(device).start_sector():
        pass


class Ring:
    """Finds the log on `device`, or starts an empty one without writing.

    Attributes:
        tail: No entry before this position is live. Its owner advances it.
        head: The position of the next entry.
        next_number: Above every window number in the log. Each sector header stores it.
        run: The latest run's selection. Each sector header stores it.
        is_head_sector_used: Whether the newest sector may contain part of an entry.
        usable_sector_bytes: The space for entries in each sector.
    """

    def __init__(self, device: BlockDevice) -> None:
        self.device = device
        self._sector_bytes = device.sector_bytes
        self._sector_count = device.capacity_bytes // device.sector_bytes
        self.usable_sector_bytes = device.sector_bytes - _SECTOR_HEADER_BYTES
        self._sector_header = bytearray(_SECTOR_HEADER_BYTES)
        self._header = bytearray(HEADER_BYTES)
        self._page = memoryview(bytearray(PAGE_BYTES))
        self.next_number = 0
        self.run = Selection(0)
        oldest_sector, self._newest_sector = self._find_sectors()
        self.tail = oldest_sector * self._sector_bytes
        # A power cut may have left cells after the last entry unstable, even if they read as
        # erased. So writing resumes in a new sector, and trusts only the erases of this boot.
        self.head = (self._newest_sector + 1) * self._sector_bytes
        self._first_erased_sector = self._next_erase_sector = oldest_sector
        self.is_head_sector_used = self._newest_sector >= oldest_sector
        entry = self.find_entry(max(self.tail, self.head - self._sector_bytes))
        while entry:
            self.next_number = max(self.next_number, entry.number + entry.span + 1)
            entry = self.find_entry(self.get_next_position(entry))

    def get_used_bytes(self) -> int:
        """Return the space from `tail` to `head`, without sector headers."""
        return self._count_usable_bytes(self.head) - self._count_usable_bytes(self.tail)

    def get_free_bytes(self) -> int:
        """Return the space that can be filled before `tail` has to advance."""
        end_sector = self.tail // self._sector_bytes + self._sector_count
        return end_sector * self.usable_sector_bytes - self._count_usable_bytes(self.head)

    def find_entry(self, position: int) -> Entry | None:
        """Return the first entry from `position` on, whether it is live or not.

        Args:
            position: The position of an entry, a result of `get_next_position`, or a past `head`.
        """
        position = max(position, self.tail)
        while position < self.head:
            sector, offset = divmod(position, self._sector_bytes)
            if not offset:
                fields = self._read_sector_header(sector)
                offset = fields[2] if fields and fields[1] == sector else self._sector_bytes
                position += offset
            if offset < self._sector_bytes and position < self.head:
                self._read_bytes(position, memoryview(self._header))
                if entry := entries.parse_header(self._header, position):
                    return entry
            position = (sector + 1) * self._sector_bytes
        return None

    def get_next_position(self, entry: Entry) -> int:
        """Return where to search for the entry that follows `entry`."""
        end = entry.position + HEADER_BYTES + entry.size
        return min(end, (entry.position // self._sector_bytes + 1) * self._sector_bytes)

    def read_payload(self, entry: Entry, target: memoryview) -> bool:
        """Fill `target` from the start of the payload. Return whether all of that is intact."""
        position = self._read_bytes(self._skip_bytes(entry.position, HEADER_BYTES), target)
        checksum = crc32(target)
        for offset in range(len(target), entry.size, PAGE_BYTES):
            chunk = self._page[: entry.size - offset]
            position = self._read_bytes(position, chunk)
            checksum = crc32(chunk, checksum)
        return entries.encode_checksum(checksum) == entry.checksum

    def append_entry(self, entry: Entry, payload: memoryview | None) -> "Steps":
        """Write `entry` at `head`, and set its position.

        Args:
            entry: The header's fields.
            payload: The payload, or None to copy it from the entry's present position.
        """
        remaining = HEADER_BYTES + entry.size
        if not self.head % self._sector_bytes:
            yield from self._open_sector(0)
        start, source = self.head, self._skip_bytes(entry.position, HEADER_BYTES)
        self.is_head_sector_used = True
        while remaining:
            if not self.head % self._sector_bytes:
                yield from self._open_sector(remaining)
            offset = entry.size - remaining
            length = min(PAGE_BYTES - self.head % PAGE_BYTES, -offset if offset < 0 else remaining)
            if offset >= 0:
                if payload is None:
                    chunk = self._page[:length]
                    source = self._read_bytes(source, chunk)
                else:
                    chunk = payload[offset : offset + length]
                self.device.program_page(self.head % self.device.capacity_bytes, chunk)
                yield 0
            self.head += length
            remaining -= length
        if payload is not None:
            entry.checksum = entries.encode_checksum(crc32(payload))
        # The header is written last, so a valid header means a complete payload.
        entry.pack_header(self._header)
        header, length = memoryview(self._header), PAGE_BYTES - start % PAGE_BYTES
        self.device.program_page(start % self.device.capacity_bytes, header[:length])
        if length < HEADER_BYTES:
            position = self._skip_bytes(start, length)
            self.device.program_page(position % self.device.capacity_bytes, header[length:])
        entry.position = start

    def mark_dead(self, position: int) -> None:
        """Record that the entry at `position` is no longer live."""
        if position >= self.tail:
            self.device.program_page(position % self.device.capacity_bytes, _DEAD_STATE)

    def start_sector(self) -> "Steps":
        """Move `head` to a new sector, which stores `next_number` and `run`."""
        self.head += -self.head % self._sector_bytes
        yield from self._open_sector(0)

    def has_stale_sector(self) -> bool:
        """Return whether a sector before `tail` still has to be erased."""
        return self._next_erase_sector < min(self.tail // self._sector_bytes, self._newest_sector)

    def erase_stale_sector(self) -> "Steps":
        yield from self._erase_sector(self._next_erase_sector)
        self._next_erase_sector += 1

    def _open_sector(self, continued_bytes: int) -> "Steps":
        """Write the header at `head`. The current entry continues for `continued_bytes`."""
        sector = self.head // self._sector_bytes
        replaced_sector = sector - self._sector_count
        # The cleaner keeps space free, so this overwrites live entries only if it cannot run.
        self.tail = max(self.tail, (replaced_sector + 1) * self._sector_bytes)
        if not self._first_erased_sector <= replaced_sector < self._next_erase_sector:
            yield from self._erase_sector(sector)
            self._next_erase_sector = max(self._next_erase_sector, replaced_sector + 1)
        header, run = self._sector_header, self.run
        fields = sector, _SECTOR_HEADER_BYTES + continued_bytes, self.next_number
        struct.pack_into(_SECTOR_FORMAT, header, 0, _MAGIC, *fields + run.fields[:3])
        entries.append_checksum(header, 0)
        self.device.program_page(self.head % self.device.capacity_bytes, header)
        self._newest_sector = sector
        self.is_head_sector_used = continued_bytes > 0
        self.head += _SECTOR_HEADER_BYTES
        yield 0

    def _erase_sector(self, sector: int) -> "Steps":
        self.device.start_erase(sector % self._sector_count * self._sector_bytes)
        while self.device.is_erasing():
            yield _ERASE_POLL_MS

    def _find_sectors(self) -> tuple[int, int]:
        """Return the oldest and the newest sector, and restore the state in the newest header."""
        oldest, newest = 0, -1
        for index in range(self._sector_count):
            fields = self._read_sector_header(index)
            if fields and fields[1] % self._sector_count == index:
                oldest = fields[1] if newest < 0 else min(oldest, fields[1])
                if fields[1] > newest:
                    newest, self.next_number = fields[1], fields[3]
                    self.run = Selection(fields[4], fields[5], fields[6])
        if newest < 0:
            return _get_first_sector(self.device), _get_first_sector(self.device) - 1
        return max(oldest, newest + 1 - self._sector_count), newest

    def _read_sector_header(self, sector: int) -> "tuple[int, ...] | None":
        header = self._sector_header
        self.device.read(sector % self._sector_count * self._sector_bytes, header)
        if header[: len(_MAGIC)] != _MAGIC or not entries.has_valid_checksum(header, 0):
            return None
        return struct.unpack_from(_SECTOR_FORMAT, header)

    def _read_bytes(self, position: int, target: memoryview) -> int:
        """Fill `target`, skipping sector headers, and return the position after it."""
        while len(target):
            length = min(len(target), self._sector_bytes - position % self._sector_bytes)
            self.device.read(position % self.device.capacity_bytes, target[:length])
            position, target = self._skip_bytes(position, length), target[length:]
        return position

    def _count_usable_bytes(self, position: int) -> int:
        sector, offset = divmod(position, self._sector_bytes)
        return sector * self.usable_sector_bytes + max(0, offset - _SECTOR_HEADER_BYTES)

    def _skip_bytes(self, position: int, length: int) -> int:
        usable_bytes = self._count_usable_bytes(position) + length
        sector, offset = divmod(usable_bytes, self.usable_sector_bytes)
        return sector * self._sector_bytes + _SECTOR_HEADER_BYTES + offset
