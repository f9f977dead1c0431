"""A run file that receives windows from a board's log."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from pirboards.protocol import SOURCE_KIND_COUNT, SOURCE_SERIAL
from pirlink.errors import DeviceError
from pirlink.models.costs import OperationCounts
from pirlink.pipeline.context import RunContext
from pirlink.pipeline.window_indexer import (
    BootClock,
    find_next_boot,
    get_boot_clocks,
    get_epoch_s,
    store_boot_clock,
)
from pirlink.pipeline.window_recorder import WindowRecorder
from pirlink.receiver import WindowReceived
from pirlink.receiver.events import WindowOrigin
from pirlink.runfile.writer import RunWriter
from pirlink.runner.sensor_monitor import SensorMonitor
from pirlink.samples import WINDOW_S
from pirnode.wire.log_messages import NO_END

# A run without a limit ends where it was stopped. It had no rows yet for its last windows.
_UNBEGUN_WINDOW_COUNT = 2


class Span(NamedTuple):
    """The window numbers from `start` to before `end` of one boot, and their position in a file.

    Attributes:
        offset: A window's index minus its number.
        origin_s: The `start_s` that window number 0 would have.
        is_time_known: False if `origin_s` only puts the windows in order.
    """

    boot_id: str
    start: int
    end: int
    offset: int
    origin_s: float
    is_time_known: bool

    def has_window(self, boot_id: str, window_number: int) -> bool:
        return boot_id == self.boot_id and self.start <= window_number < self.end


def find_run_span(
    writer: RunWriter, oldest: WindowOrigin, origin_s: float | None, next_run_s: float | None
) -> Span | None:
    """Return the windows of a boot that belong to the run in `writer`, if any do.

    Args:
        writer: A file that `pirlink run` recorded from the board.
        oldest: The boot's oldest window on the board.
        origin_s: The Unix time of the boot's window number 0, if it is known.
        next_run_s: The Unix time at which the board's next run began, if there is one.
    """
    if writer.get_metadata("source_token") != oldest.source_token:
        return None
    boot_id, start, epoch_s = oldest.boot_id.hex(), oldest.window_number, get_epoch_s(writer)
    end_index = writer.get_metadata("window_limit") or writer.count_rows() + _UNBEGUN_WINDOW_COUNT
    if epoch_s is not None and next_run_s is not None:
        end_index = min(end_index, round((next_run_s - epoch_s) / WINDOW_S))
    clocks, offset = get_boot_clocks(writer), writer.get_boot_offset(boot_id)
    if epoch_s is None or oldest.source_token % SOURCE_KIND_COUNT == SOURCE_SERIAL:
        # The run's samples came from the host, so its windows have their nominal times.
        span = None if offset is None else Span(boot_id, 0, 0, offset, offset * WINDOW_S, True)
    elif offset is not None:
        span = Span(boot_id, 0, 0, offset, clocks[boot_id].origin_s - epoch_s, True)
    elif start < writer.get_metadata("log_selection")["start"] and origin_s is None:
        span = None
    elif origin_s is not None:
        offset = int((origin_s - epoch_s) // WINDOW_S)
        is_later = start + offset >= 0
        offset = max(offset, writer.get_max_boot_offset() or 0) if start else offset
        span = Span(boot_id, 0, 0, offset, origin_s - epoch_s, True) if is_later else None
    elif next_boot_id := find_next_boot(writer, start):
        offset = writer.get_boot_offset(next_boot_id) or 0
        span = Span(boot_id, 0, 0, offset, clocks[next_boot_id].origin_s - epoch_s, False)
    else:
        span = None
    if span is None or max(start, -span.offset) >= end_index - span.offset:
        return None
    return span._replace(start=max(start, -span.offset), end=end_index - span.offset)


def get_stored_spans(writer: RunWriter) -> list[Span]:
    """Return the spans of a file that a sync created; none for any other file."""
    return [Span(*fields) for fields in writer.get_metadata("log_spans") or []]


def append_spans(
    writer: RunWriter, boot_id: str, ranges: list[range], origin_s: float | None
) -> list[Span]:
    """Give `ranges` of a boot's window numbers the next indices of a file that a sync created.

    Args:
        writer: The file.
        boot_id: The boot.
        ranges: In ascending order. Only the last may end at NO_END.
        origin_s: The Unix time of the boot's window number 0, if it is known.
    """
    index, epoch_s = writer.count_rows(), get_epoch_s(writer)
    # With the first window directly after those that the file has.
    relative_origin_s = writer.get_end_s() - ranges[0].start * WINDOW_S
    if origin_s is not None:
        if epoch_s is None:
            epoch_s = origin_s - relative_origin_s
            writer.set_metadata({"start_time": datetime.fromtimestamp(epoch_s, UTC).astimezone()})
        relative_origin_s = origin_s - epoch_s
    spans = []
    for numbers in ranges:
        position = index - numbers.start, relative_origin_s, origin_s is not None
        spans.append(Span(boot_id, numbers.start, numbers.stop, *position))
        index += len(numbers) if numbers.stop < NO_END else 0
    writer.set_metadata({"log_spans": get_stored_spans(writer) + spans})
    return spans


class SyncFile:
    """Stores and analyzes logged windows, from index `first_index` on.

    Attributes:
        writer: The run file.
        spans: The windows that it takes.
        window_count: The windows whose vitals or waveform it has gained.
    """

    def __init__(self, context: RunContext, first_index: int) -> None:
        self.writer = writer = context.writer
        self.spans: list[Span] = []
        self.window_count = 0
        self._monitor = SensorMonitor(context)
        self._row_count = writer.count_finished_windows()
        self._recorder = WindowRecorder(writer, 0.0, context.rhythm_reader)
        self._recorder.restore_history(self._row_count - first_index)
        parts = context.settings.cost_table.compute_energy_parts(OperationCounts(compressed=True))
        self._energy_columns = {f"{name}_j": joules for name, joules in parts.items()}
        self._energy_columns["energy_j"] = sum(parts.values())

    def add_span(self, span: Span) -> None:
        """Accept the windows of `span`. A run also learns the boot, in case it is resumed."""
        self.spans.append(span)
        writer, epoch_s = self.writer, get_epoch_s(self.writer)
        is_new = writer.get_metadata("log_selection") and span.boot_id not in get_boot_clocks(
            writer
        )
        if is_new and span.is_time_known and epoch_s is not None:
            writer.insert_boot(span.boot_id, span.offset)
            store_boot_clock(writer, span.boot_id, BootClock(span.start, epoch_s + span.origin_s))

    def store_window(self, span: Span, window: WindowReceived) -> bool:
        """Store `window`, which is in `span`. Return whether that settles its waveform's status."""
        index = window.window_number + span.offset
        for new_index in range(self._row_count, index + 1):
            earlier = (other for other in self.spans if other.start + other.offset <= new_index)
            row_span = max(earlier, key=lambda other: other.start + other.offset, default=span)
            self._set_time(new_index, row_span)
            self.writer.update_window(new_index, self._energy_columns)
        self._row_count = max(self._row_count, index + 1)
        self._set_time(index, span)
        # A board without sensors logs empty windows, which must not end the sync.
        with suppress(DeviceError):
            self._monitor.check_window(index, window)
        is_new = self.writer.get_window_status(index)[1] == "missing"
        status = self._recorder.record_window(index, span.boot_id, window, float("inf"))
        self.writer.update_window(index, {"vitals_ms": None, "waveform_ms": None})
        is_settled = is_new and status is not None
        self.window_count += is_settled
        return is_settled

    def finish_analysis(self) -> None:
        self._recorder.flush_pending()
        self.writer.commit()

    def _set_time(self, index: int, span: Span) -> None:
        start_s = span.origin_s + (index - span.offset) * WINDOW_S
        self.writer.update_window(index, {"start_s": start_s, "time_known": span.is_time_known})
