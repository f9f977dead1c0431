"""Frees space at the tail of a full log, by moving some entries to the head and evicting others."""

import pircore
from pirnode.log.block_device import FLASH_SECTOR_BYTES, PAGE_BYTES
from pirnode.log.census import MAX_ORDINARY_RANK, Census
from pirnode.log.entry import BATCH_PRIORITY, HEADER_BYTES, NOT_STORED, Entry
from pirnode.log.ring import Ring
from pirnode.wire import vitals
from pirnode.wire.record import MAX_RECORD_BYTES
from pirnode.wire.vitals import VITALS_BYTES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from pirnode.log.ring import Steps

_BATCH_BYTES = PAGE_BYTES
# A batch's vitals hold 16 bits of their window numbers, so these must be close together.
_MAX_BATCH_SPAN = 0x7FFF
# The limit on one pass, during which a new window cannot be written.
_MAX_PASS_BYTES = 16384
# The following are divisors of the capacity. A lap evicts about a quarter, which limits the bytes
# moved to 3 for each byte written.
_EVICTION_DIVISOR = 4
# Nothing is evicted while this share of the log is dead.
_DEAD_DIVISOR = 8
# A class of waveforms is admitted to a full log only while it has this share.
_CLASS_DIVISOR = 16
# Kept free for the windows that arrive while a series of entries that must stay is being moved.
_RESERVE_DIVISOR = 32
# Also kept free on a chip, since each reset skips the rest of a sector.
_RESET_MARGIN_BYTES = 16 * FLASH_SECTOR_BYTES


class Cleaner:
    """Keeps a reserve of free space.

    Args:
        ring: The log.
        census: Its totals, which must be complete, and which this keeps up to date.
        on_move: Called with an entry's old position, and its new one or NOT_STORED.
    """

    def __init__(self, ring: Ring, census: Census, on_move: "Callable[[int, int], None]") -> None:
        self._ring = ring
        self._census = census
        self._on_move = on_move
        self._capacity_bytes = ring.device.capacity_bytes
        self._pass_bytes = min(_MAX_PASS_BYTES, self._capacity_bytes // _RESERVE_DIVISOR)
        is_chip = ring.device.sector_bytes == FLASH_SECTOR_BYTES
        self._margin_bytes = _RESET_MARGIN_BYTES if is_chip else 0
        self._incoming_vitals = bytearray(_BATCH_BYTES)
        self._batch_vitals = bytearray(_BATCH_BYTES)
        self._batch: Entry | None = None
        # The entries whose vitals are in `_batch`.
        self._batched_positions: list[int] = []

    def is_space_low(self, added_bytes: int = 0) -> bool:
        """Return whether the free space, less `added_bytes`, is below the reserve."""
        reserve_bytes = 2 * (self._census.max_entry_bytes + self._ring.device.sector_bytes)
        reserve_bytes += self._capacity_bytes // _RESERVE_DIVISOR + self._margin_bytes
        reserve_bytes = min(reserve_bytes, self._capacity_bytes // 2)
        return self._ring.get_free_bytes() - added_bytes < reserve_bytes

    def is_space_critical(self) -> bool:
        """Return whether resets have used up part of their margin, or a record may not fit."""
        return self._ring.get_free_bytes() < max(self._margin_bytes, 2 * MAX_RECORD_BYTES)

    def can_admit(self, entry: Entry) -> bool:
        """Return whether a new waveform fits, or ranks above what would be evicted for it."""
        if not self.is_space_low(HEADER_BYTES + entry.size):
            return True
        cutoff = self._find_cutoff(self._capacity_bytes // _CLASS_DIVISOR)
        return self._census.get_rank(entry) >= cutoff

    def clean_tail(self) -> "Steps":
        """Advance the tail by one pass."""
        ring, census = self._ring, self._census
        cutoff = self._find_cutoff(ring.usable_sector_bytes)
        if cutoff >= 0 and ring.get_free_bytes() < self._margin_bytes:
            # Moving an entry gains no space, and the next reset may come soon.
            cutoff = max(cutoff, MAX_ORDINARY_RANK)
        position = ring.tail
        end = min(position + self._pass_bytes, ring.head)
        while position < end:
            entry = ring.find_entry(position)
            if entry is None:
                position = ring.head
                break
            if entry.is_live and not self._can_move(entry):
                yield from self._release_space(position)
            position = ring.get_next_position(entry)
            if entry.is_live:
                yield from self._clean_entry(entry, census.get_rank(entry) > cutoff)
            yield 0
        yield from self._release_space(position)

    def _find_cutoff(self, min_bytes: int) -> int:
        """Return the highest rank to evict, or -1 if dead entries will free enough space."""
        dead_bytes = self._ring.get_used_bytes() - self._census.live_bytes
        if dead_bytes >= self._capacity_bytes // _DEAD_DIVISOR:
            return -1
        target_bytes = self._capacity_bytes // _EVICTION_DIVISOR
        return self._census.find_cutoff(target_bytes - dead_bytes, min_bytes - dead_bytes)

    def _can_move(self, entry: Entry) -> bool:
        """Return whether `entry` fits at the head, with a batch of vitals after it."""
        return self._ring.get_free_bytes() >= entry.size + _BATCH_BYTES + 2 * HEADER_BYTES

    def _clean_entry(self, entry: Entry, is_kept: bool) -> "Steps":
        ring, position = self._ring, entry.position
        if is_kept and not entry.is_batch() and self._can_move(entry):
            yield from ring.append_entry(entry, None)
            ring.mark_dead(position)
            self._on_move(position, entry.position)
            return
        self._on_move(position, NOT_STORED)
        self._census.count_entry(entry, -1)
        size = entry.count_windows() * VITALS_BYTES
        if entry.is_batch() and not is_kept:
            return
        if ring.read_payload(entry, memoryview(self._incoming_vitals)[:size]):
            if not entry.is_batch():
                vitals.set_waveform_status(self._incoming_vitals, 0, vitals.DROPPED)
            yield from self._add_to_batch(entry, size)

    def _add_to_batch(self, entry: Entry, size: int) -> "Steps":
        """Append the first `size` bytes of `_incoming_vitals`, which are those of `entry`."""
        if self._batch and not self._can_merge(self._batch, entry, size):
            yield from self._write_batch()
        batch = self._batch
        if batch is None:
            batch = Entry(entry.boot_id, entry.source_token, entry.number, BATCH_PRIORITY, 0)
            self._batch = batch
        self._batched_positions.append(entry.position)
        last_number = max(batch.number + batch.span, entry.number + entry.span)
        batch.number = min(batch.number, entry.number)
        batch.span = last_number - batch.number
        batch.size += pircore.copy_bytes(
            self._batch_vitals, batch.size, self._incoming_vitals, 0, size
        )

    def _can_merge(self, batch: Entry, entry: Entry, size: int) -> bool:
        selection = self._census.selection
        low = min(batch.number, entry.number)
        high = max(batch.number + batch.span, entry.number + entry.span)
        return (
            batch.boot_id == entry.boot_id
            and batch.size + size <= _BATCH_BYTES
            and high - low <= _MAX_BATCH_SPAN
            and selection.has_entry(batch) == selection.has_entry(entry)
        )

    def _write_batch(self) -> "Steps":
        batch, self._batch = self._batch, None
        if batch:
            yield from self._ring.append_entry(batch, memoryview(self._batch_vitals)[: batch.size])
            self._census.count_entry(batch, 1)
        while self._batched_positions:
            self._ring.mark_dead(self._batched_positions.pop(0))
            yield 0

    def _release_space(self, position: int) -> "Steps":
        """Move the tail to `position`, once the vitals of the evicted entries are stored."""
        yield from self._write_batch()
        self._ring.tail = max(self._ring.tail, position)
