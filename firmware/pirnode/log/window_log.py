"""The log's background work, in steps that are short enough to run between sensor reads."""

import pircore
from pirnode.log.block_device import BlockDevice
from pirnode.log.census import Census
from pirnode.log.cleaner import Cleaner
from pirnode.log.entry import BATCH_PRIORITY, NOT_STORED, Entry
from pirnode.log.ring import Ring
from pirnode.log.selection import Selection
from pirnode.wire import record, vitals
from pirnode.wire.vitals import VITALS_BYTES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from pirnode.log.ring import Steps

IDLE = -1
# The limit on `ready_entries`. Urgent entries may exceed it by half.
_MAX_READY_ENTRIES = 8


class WindowLog:
    """Keeps each window until it is acknowledged or evicted: the newest in RAM, others on `device`.

    Only `run_step` writes to the device. The other methods leave work for it.

    Attributes:
        ring: The stored entries.
        census: Their totals, which are complete only if `is_counted`.
        newest: The latest window's entry, until it is stored or acknowledged.
        ready_entries: Stored entries of the selection that are next to be sent.
        is_newest_due: Whether `newest` is waiting to be written, or is being written.
        is_link_busy: Postpones the erases that can wait, since an erase blocks reading.
    """

    def __init__(
        self, device: BlockDevice, allocate_buffer: "Callable[[int], bytearray]" = bytearray
    ) -> None:
        self._newest_record = allocate_buffer(record.MAX_RECORD_BYTES)
        self.ring = Ring(device)
        self.census = Census(self.ring.run)
        self._cleaner = Cleaner(self.ring, self.census, self._handle_move)
        self.newest: Entry | None = None
        self.ready_entries: list[Entry] = []
        self.is_link_busy = False
        self._acknowledged_entries: list[Entry] = []
        self._task: Steps | None = None
        self._is_erasing = self.is_newest_due = self._is_run_changed = False
        self._is_discard_due = self._may_clean = False
        self._may_advance_tail = True
        self._selection = self.ring.run
        self._restart_census()

    def add_window(self, entry: Entry, source: bytearray) -> None:
        """Make `entry` the newest window. Its record is at the start of `source`."""
        self.store_newest()
        # The previous window has had seconds to be stored, so this waits only on a stalled board.
        while self.is_newest_due:
            self.run_step()
        pircore.copy_bytes(self._newest_record, 0, source, 0, entry.size)
        self.ring.next_number = entry.number + 1
        self.census.is_run_over = self._selection.is_run_over(entry.number)
        self.newest = entry

    def store_newest(self) -> None:
        """Have the newest window written to the device, unless it has been acknowledged."""
        if self.newest:
            self.is_newest_due = True

    def select_windows(self, selection: Selection, is_run: bool) -> None:
        """Change which entries are offered. The selection of a run is kept across resets."""
        if is_run and selection.fields != self.ring.run.fields:
            self.ring.run, self._is_run_changed = selection, True
        if selection.fields != self._selection.fields:
            self._selection = selection
            self.ready_entries.clear()

    def discard_windows(self) -> None:
        """Delete every window, and erase the sectors that hold any."""
        self._is_discard_due = True

    def is_selected(self, entry: Entry) -> bool:
        return self._selection.has_entry(entry)

    def is_counted(self) -> bool:
        is_current = self.census.selection is self._selection and not self._is_discard_due
        return is_current and self._census_position < 0

    def is_erase_pending(self) -> bool:
        """Return whether space that no entry uses has still to be erased."""
        return self._task is not None or self._may_advance_tail or self.ring.has_stale_sector()

    def is_readable(self, entry: Entry) -> bool:
        return entry is self.newest or not self._is_erasing

    def is_over_half_full(self) -> bool:
        return 2 * self.census.live_bytes > self.ring.device.capacity_bytes

    def is_pending(self, entry: Entry) -> bool:
        """Return whether `entry` is still offered, under this identity."""
        return entry is self.newest or entry in self.ready_entries

    def has_backlog(self) -> bool:
        """Return whether the device may hold selected windows."""
        return bool(self.ready_entries) or not self.is_counted() or self._cursor < self.ring.head

    def count_windows(self) -> int:
        """Return the number of windows that are held, whether they are selected or not."""
        return max(0, self.census.window_count) + (self.newest is not None)

    def count_selected_windows(self) -> int:
        stored_count = max(1, self.census.selected_count) if self.has_backlog() else 0
        return stored_count + (self.newest is not None and self.is_selected(self.newest))

    def read_payload(self, entry: Entry, target: memoryview) -> bool:
        """Fill `target` with the payload of a pending entry. Remove the entry if it is damaged."""
        if entry is self.newest:
            pircore.copy_bytes(target, 0, self._newest_record, 0, entry.size)
        elif not self.ring.read_payload(entry, target):
            self.remove_entry(entry)
            return False
        return True

    def remove_entry(self, entry: Entry) -> None:
        """Delete an entry that the host has stored. Do nothing if it is no longer pending."""
        if entry is self.newest:
            self.newest, entry.is_live = None, False
        elif entry in self.ready_entries:
            self.ready_entries.remove(entry)
            self._acknowledged_entries.append(entry)

    def run_step(self) -> int:
        """Do one step of work. Return the milliseconds until the next step, or IDLE."""
        if self._task is None:
            self._task = self._choose_task()
            if self._task is None:
                self.ring.device.power_down()
                return IDLE
        for wait_ms in self._task:
            self._is_erasing = wait_ms > 0
            return wait_ms
        self._task, self._is_erasing = None, False
        return 0

    def finish_work(self) -> None:
        """Call `run_step` until it is idle, without waiting between the steps."""
        while self.run_step() != IDLE:
            pass

    def _choose_task(self) -> "Steps | None":
        ring = self.ring
        if self._acknowledged_entries:
            return self._mark_acknowledged()
        if self._is_discard_due:
            self._discard_entries()
        if self.census.selection is not self._selection:
            self._restart_census()
        # After repeated power cuts, there may be no space for a window until a pass has run.
        is_counting = self._census_position >= 0
        if self.is_newest_due and not (
            self._cleaner.is_space_critical() and (is_counting or self._should_clean())
        ):
            return self._write_newest()
        if is_counting:
            return self._count_entry()
        if self._may_advance_tail:
            return self._advance_tail()
        if self._should_clean():
            return self._cleaner.clean_tail()
        if self._is_run_changed:
            self._is_run_changed, self._may_advance_tail = False, True
            return ring.start_sector()
        if self._can_fetch_urgent() or self._can_fetch():
            return self._fetch_entry()
        if ring.has_stale_sector() and not self.is_link_busy:
            return ring.erase_stale_sector()
        return None

    def _should_clean(self) -> bool:
        # Waiting for a window keeps a board that restarts in a loop from using up the reserve.
        is_due = self._may_clean or self.is_newest_due
        return (
            is_due
            and self.census.window_count > 0
            and self.ring.tail < self.ring.head
            and self._cleaner.is_space_low()
        )

    def _write_newest(self) -> "Steps":
        entry = stored = self.newest
        if entry and stored:
            is_counted = self._census_position < 0
            has_waveform = entry.size > VITALS_BYTES
            if has_waveform and is_counted and not self._cleaner.can_admit(entry):
                vitals.set_waveform_status(self._newest_record, 0, vitals.DROPPED)
                self.remove_entry(entry)
                has_waveform = False
            if not has_waveform:
                origin = entry.boot_id, entry.source_token, entry.number
                stored = Entry(origin[0], origin[1], origin[2], BATCH_PRIORITY, VITALS_BYTES)
            yield from self.ring.append_entry(
                stored, memoryview(self._newest_record)[: stored.size]
            )
            if is_counted:
                self.census.count_entry(stored, 1)
            if not stored.is_live:
                self._acknowledged_entries.append(stored)
            elif len(self.ready_entries) < _MAX_READY_ENTRIES and self.is_selected(stored):
                # Under the same identity, it keeps the symbols that the host has received.
                self.ready_entries.append(stored)
            self._may_clean = True
        self.newest, self.is_newest_due = None, False

    def _mark_acknowledged(self) -> "Steps":
        entry = self._acknowledged_entries.pop(0)
        self.ring.mark_dead(entry.position)
        if not 0 <= self._census_position <= entry.position:
            self.census.count_entry(entry, -1)
        self._may_advance_tail = True
        yield 0

    def _restart_census(self) -> None:
        self.census.reset_totals(self._selection)
        self.census.is_run_over = self._selection.is_run_over(self.ring.next_number - 1)
        # The next entry to count, or -1 once all are counted.
        self._census_position = self.ring.tail
        # The next entry to consider for `ready_entries`, and the same for urgent entries only.
        self._cursor = self._urgent_cursor = self.ring.tail

    def _count_entry(self) -> "Steps":
        entry = self.ring.find_entry(self._census_position)
        if entry is None:
            self._census_position = -1
            return
        self._census_position = self.ring.get_next_position(entry)
        if entry.is_live:
            self.census.count_entry(entry, 1)
        if not self.census.selected_count:
            self._cursor = self._census_position
        if not self.census.urgent_count:
            self._urgent_cursor = self._census_position
        yield 0

    def _can_fetch(self) -> bool:
        return self._cursor < self.ring.head and len(self.ready_entries) < _MAX_READY_ENTRIES

    def _can_fetch_urgent(self) -> bool:
        if self.census.urgent_count <= 0 or self._urgent_cursor >= self.ring.head:
            return False
        ready_count = sum(entry.is_urgent() for entry in self.ready_entries)
        has_space = len(self.ready_entries) < 3 * _MAX_READY_ENTRIES // 2
        return has_space and ready_count < self.census.urgent_count

    def _fetch_entry(self) -> "Steps":
        """Advance a cursor by one entry, and add that to `ready_entries` if it qualifies."""
        ring, is_urgent = self.ring, self._can_fetch_urgent()
        entry = ring.find_entry(self._urgent_cursor if is_urgent else self._cursor)
        position = ring.get_next_position(entry) if entry else ring.head
        if is_urgent:
            self._urgent_cursor = position
        else:
            self._cursor = position
        if entry and entry.is_live and self.is_selected(entry):
            is_listed = any(other.position == entry.position for other in self.ready_entries)
            if not is_listed and (entry.is_urgent() or not is_urgent):
                self.ready_entries.append(entry)
        yield 0

    def _advance_tail(self) -> "Steps":
        """Move the tail past one dead entry. If none is live, also leave the last used sector."""
        ring = self.ring
        entry = ring.find_entry(ring.tail)
        if entry and not entry.is_live:
            ring.tail = ring.get_next_position(entry)
            return
        self._may_advance_tail = False
        if entry is None:
            ring.tail = ring.head
            if ring.is_head_sector_used:
                self._is_run_changed = False
                yield from ring.start_sector()
                ring.tail = ring.head
            self.census.reset_totals(self.census.selection)

    def _discard_entries(self) -> None:
        self.newest = None
        self.ready_entries.clear()
        self.ring.tail = self.ring.head
        self._is_discard_due, self._may_advance_tail = False, True
        self._restart_census()

    def _handle_move(self, old_position: int, new_position: int) -> None:
        for entries in (self.ready_entries, self._acknowledged_entries):
            for entry in entries:
                if entry.position == old_position:
                    entry.position = new_position
                    if new_position == NOT_STORED:
                        entries.remove(entry)
                    return
