"""Maps a node's window numbers to a run's window indices.

After a reset, a node's numbers continue from the highest in its log, whereas a run's indices follow
the clock. The two differ by an offset that is fixed for each boot and stored in the run file.
"""

import math
from abc import ABC, abstractmethod
from datetime import UTC, datetime
from typing import NamedTuple

from pirlink.receiver import SessionEstablished
from pirlink.runfile.writer import RunWriter
from pirlink.samples import WINDOW_S


class BootClock(NamedTuple):
    """A boot's first window number, and the Unix time at which number 0 would have begun."""

    first_number: int
    origin_s: float


def get_boot_clocks(writer: RunWriter) -> dict[str, BootClock]:
    """Return the clock of each boot that the run has had a session with, by boot ID."""
    stored = writer.get_metadata("boot_clocks") or {}
    return {boot_id: BootClock(*fields) for boot_id, fields in stored.items()}


def store_boot_clock(writer: RunWriter, boot_id: str, clock: BootClock) -> None:
    writer.set_metadata({"boot_clocks": get_boot_clocks(writer) | {boot_id: clock}})


def get_epoch_s(writer: RunWriter) -> float | None:
    """Return the Unix time of the run's first sample, if it is known."""
    start_time = writer.get_metadata("start_time")
    return datetime.fromisoformat(start_time).timestamp() if start_time else None


def find_next_boot(writer: RunWriter, window_number: int) -> str | None:
    """Return the run's first boot that began after `window_number`, if there is one.

    A boot that had no session logged all its windows, so the next boot's numbers follow its own
    directly. It takes that boot's offset, and its windows thereby get the latest possible times.
    """
    clocks = get_boot_clocks(writer)
    return next((name for name in clocks if clocks[name].first_number > window_number), None)


class WindowIndexer(ABC):
    """Tracks the run's position. Subclasses decide where a new boot starts.

    Args:
        writer: The run file, which stores each boot's offset.
        next_index: The first window to begin.
        window_count: The run's length. 0 means no limit.
    """

    def __init__(self, writer: RunWriter, next_index: int = 0, window_count: int = 0) -> None:
        self._writer = writer
        self._next_index = next_index
        self._end_index = window_count or math.inf
        self._boot_id = ""
        self._index_offset = 0
        self._epoch_s: float | None = None

    @property
    def next_index(self) -> int:
        """The first window that has not begun."""
        return self._next_index

    @property
    def end_index(self) -> float:
        """The index after the run's last window; infinite if the run has no limit."""
        return self._end_index

    @property
    def boot_id(self) -> str:
        """The node's current boot, in hexadecimal; empty before the first session."""
        return self._boot_id

    @property
    def epoch_s(self) -> float | None:
        """The host clock's time at the run's first sample, once that is known."""
        return self._epoch_s

    def get_index(self, window_number: int) -> int:
        """Return the run's index of a window of the current boot."""
        return window_number + self._index_offset

    def register_session(self, session: SessionEstablished, now_s: float) -> None:
        """Switch to the boot of `session`, and store its offset if the boot is new to the run."""
        self._boot_id = session.boot_id.hex()
        offset = self._writer.get_boot_offset(self._boot_id)
        if offset is None:
            offset = self._choose_first_index(session, now_s) - session.next_window_number
            self._writer.insert_boot(self._boot_id, offset)
            # Until `set_boot_origin`, assume the middle of the window that is being sampled.
            origin_s = now_s - (session.next_window_number + 0.5) * WINDOW_S
            store_boot_clock(
                self._writer, self._boot_id, BootClock(session.first_window_number, origin_s)
            )
        self._index_offset = offset

    def set_boot_origin(self, origin_s: float) -> None:
        """Store the Unix time at which the current boot's window number 0 would have begun."""
        clock = get_boot_clocks(self._writer)[self._boot_id]
        store_boot_clock(self._writer, self._boot_id, clock._replace(origin_s=origin_s))

    def locate_earlier_window(self, boot_id: str, window_number: int) -> int:
        """Return the index of a window from before the current boot."""
        offset = self._writer.get_boot_offset(boot_id)
        if offset is None:
            next_boot_id = find_next_boot(self._writer, window_number) or self._boot_id
            offset = self._writer.get_boot_offset(next_boot_id) or 0
        return window_number + offset

    def advance_to(self, index: int, close_time_s: float) -> range:
        """Make `index` the current window, and return the indices that thereby begin."""
        if self._epoch_s is None:
            self._epoch_s = close_time_s - (index + 1) * WINDOW_S
        first_index, self._next_index = self._next_index, index + 1
        return range(first_index, self._next_index)

    @abstractmethod
    def _choose_first_index(self, session: SessionEstablished, now_s: float) -> int:
        """Return the index of the window that a new boot is sampling when its session opens."""


class VirtualClockIndexer(WindowIndexer):
    """For an emulated node, which starts at time 0 and samples only when the runner says so."""

    def __init__(self, writer: RunWriter) -> None:
        super().__init__(writer)
        self._epoch_s = 0.0

    def _choose_first_index(self, session: SessionEstablished, now_s: float) -> int:
        return self._next_index


class InjectedSampleIndexer(WindowIndexer):
    """For a board that gets its samples from the host. A reboot repeats undelivered windows."""

    def __init__(self, writer: RunWriter, window_count: int) -> None:
        super().__init__(writer, writer.count_finished_windows(), window_count)

    def _choose_first_index(self, session: SessionEstablished, now_s: float) -> int:
        return self._writer.get_last_delivered_index() + 1


class FreeRunningIndexer(WindowIndexer):
    """For a board that samples on its own clock. Time spent switched off leaves a gap."""

    def __init__(self, writer: RunWriter, window_count: int) -> None:
        super().__init__(writer, writer.count_finished_windows(), window_count)
        self._epoch_s = get_epoch_s(writer)

    def set_epoch(self, epoch_s: float) -> None:
        """Set and store the Unix time of the run's first sample."""
        self._epoch_s = epoch_s
        self._writer.set_metadata({"start_time": datetime.fromtimestamp(epoch_s, UTC).astimezone()})

    def locate_earlier_window(self, boot_id: str, window_number: int) -> int:
        """Also store the window's time, or that it is unknown because its boot had no session."""
        index = super().locate_earlier_window(boot_id, window_number)
        clocks = get_boot_clocks(self._writer)
        if index >= 0 and self._epoch_s is not None:
            clock = clocks.get(boot_id)
            clock = clock or clocks[find_next_boot(self._writer, window_number) or self._boot_id]
            start_s = clock.origin_s + window_number * WINDOW_S - self._epoch_s
            self._writer.update_window(index, {"start_s": start_s, "time_known": boot_id in clocks})
        return index

    def _choose_first_index(self, session: SessionEstablished, now_s: float) -> int:
        if self._epoch_s is None:
            return self._next_index
        last_index, last_start_s, _ = self._writer.get_last_received_window()
        elapsed_windows = round((now_s - self._epoch_s - last_start_s) / WINDOW_S - 0.5)
        # The boot's earlier windows need indices after `last_index`, and after the logged windows
        # of earlier boots, whose numbers are lower.
        min_distance = 1 + session.next_window_number - session.first_window_number
        index = max(self._next_index, last_index + max(elapsed_windows, min_distance))
        if (
            session.first_window_number
            and (offset := self._writer.get_max_boot_offset()) is not None
        ):
            index = max(index, session.next_window_number + offset)
        return index
