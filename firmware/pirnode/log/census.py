"""Totals over the log's live entries, and the eviction order that follows from them."""

from array import array

from pirnode.log.entry import HEADER_BYTES, Entry
from pirnode.log.selection import Selection

# A level is a priority from 0 to 100, then an emergency.
_LEVEL_COUNT = 102
_EMERGENCY_LEVEL = _LEVEL_COUNT - 1
# A rank is a level, plus _LEVEL_COUNT for the waveforms of a run that is over. Vitals rank highest.
_VITALS_RANK = 2 * _LEVEL_COUNT
MAX_ORDINARY_RANK = _EMERGENCY_LEVEL - 1


class Census:
    """Its size does not depend on the log's.

    Attributes:
        selection: Divides the entries into selected ones and others.
        window_count: Windows in all entries.
        selected_count: Windows in the selected entries.
        urgent_count: Selected entries that are urgent.
        live_bytes: The size of all entries, with their headers.
        max_entry_bytes: The size of the largest entry that has been counted, with its header.
        oldest: The entry with the lowest number that has been counted, even if it is since dead.
        is_run_over: Whether the selected waveforms rank above all others.
    """

    def __init__(self, selection: Selection) -> None:
        # For each level, the bytes of the other waveforms; then those of the selected ones.
        self._level_bytes = array("i", range(2 * _LEVEL_COUNT))
        self.is_run_over = False
        self.reset_totals(selection)

    def reset_totals(self, selection: Selection) -> None:
        self.selection = selection
        for index in range(2 * _LEVEL_COUNT):
            self._level_bytes[index] = 0
        self.window_count = self.selected_count = self.urgent_count = 0
        self.live_bytes = self.max_entry_bytes = 0
        self.oldest: Entry | None = None

    def count_entry(self, entry: Entry, sign: int) -> None:
        """Add `entry` to the totals if `sign` is 1, or remove it if `sign` is -1."""
        size, window_count = HEADER_BYTES + entry.size, sign * entry.count_windows()
        is_selected = self.selection.has_entry(entry)
        self.window_count += window_count
        self.live_bytes += sign * size
        self.max_entry_bytes = max(self.max_entry_bytes, size)
        if is_selected:
            self.selected_count += window_count
            self.urgent_count += sign * entry.is_urgent()
        if not entry.is_batch():
            level = min(entry.priority, _EMERGENCY_LEVEL)
            self._level_bytes[level + _LEVEL_COUNT * is_selected] += sign * size
        if self.oldest is None or entry.number < self.oldest.number:
            self.oldest = entry

    def get_rank(self, entry: Entry) -> int:
        """Return the entry's position in the eviction order, in which the lowest rank is first."""
        if entry.is_batch():
            return _VITALS_RANK
        is_protected = self.is_run_over and self.selection.has_entry(entry)
        return min(entry.priority, _EMERGENCY_LEVEL) + _LEVEL_COUNT * is_protected

    def find_cutoff(self, target_bytes: int, min_bytes: int) -> int:
        """Return the lowest rank up to which the entries add up to `target_bytes`.

        `min_bytes` suffice if the next rank is of another class: emergencies, the waveforms of a
        run that is over, or vitals.
        """
        level_bytes, total_bytes = self._level_bytes, 0
        for rank in range(_VITALS_RANK):
            if self.is_run_over:
                total_bytes += level_bytes[rank]
            elif rank < _LEVEL_COUNT:
                total_bytes += level_bytes[rank] + level_bytes[rank + _LEVEL_COUNT]
            ends_class = rank % _LEVEL_COUNT >= MAX_ORDINARY_RANK
            if total_bytes >= (min_bytes if ends_class else target_bytes):
                return rank
        return _VITALS_RANK
