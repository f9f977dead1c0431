"""Aligns the windows of a free-running board with the host's clock."""

from pirlink.pipeline.endpoint import HostEndpoint
from pirlink.pipeline.energy_accounting import SymbolHeader
from pirlink.pipeline.window_indexer import FreeRunningIndexer
from pirlink.receiver import SessionEstablished
from pirlink.receiver.events import LogStatus
from pirlink.runfile.writer import RunWriter
from pirlink.runner.clock_estimator import ClockEstimator
from pirlink.samples import WINDOW_S

# The modelled minimum delay from a window's close to its first frame at the host. It is mostly the
# node's processing time, and cannot be estimated from arrival times.
MIN_DELAY_S = 0.045
# Begin a window's interval without any frame from it, this long after its estimated close.
_WINDOW_TIMEOUT_S = 5.0


class WindowAligner:
    """Begins each window at its estimated close time, and keeps the stored `start_s` up to date.

    The estimate improves with every window, so recent start times are provisional and rewritten.
    """

    def __init__(
        self, endpoint: HostEndpoint, indexer: FreeRunningIndexer, writer: RunWriter
    ) -> None:
        self._endpoint = endpoint
        self._indexer = indexer
        self._writer = writer
        self._clock: ClockEstimator | None = None
        self._boot_id = ""
        # Earlier windows arrive as backfill, so their arrival times say nothing about the clock.
        self._next_live_index = 0
        self._first_provisional_index = 0
        # The last window whose start time is final.
        self._last_final_index = -1
        self._last_final_start_s = -WINDOW_S

    def handle_session(self, session: SessionEstablished, now_s: float) -> None:
        """Begin the board's latest closed window. A new boot gets a new clock estimate."""
        indexer = self._indexer
        sampling_index = self._next_live_index = indexer.get_index(session.next_window_number)
        if self._clock is None or indexer.boot_id != self._boot_id:
            self._boot_id = indexer.boot_id
            self._clock = ClockEstimator(sampling_index, now_s + WINDOW_S / 2)
            last_index, last_start_s, last_boot_id = self._writer.get_last_received_window()
            self._last_final_index, self._last_final_start_s = last_index, last_start_s
            first_index = indexer.get_index(session.first_window_number)
            self._first_provisional_index = max(last_index + 1, first_index)
            if last_boot_id == indexer.boot_id and indexer.epoch_s is not None:
                # The run is resumed within one boot, so the stored times are still valid.
                self._clock.add_observation(last_index, indexer.epoch_s + last_start_s + WINDOW_S)
                self._first_provisional_index = last_index + 1
        self._begin_window(self._clock, sampling_index - 1)

    def handle_log_status(self, status: LogStatus) -> None:
        """Use the board's own report of its window timing, until a live window has arrived."""
        index = self._indexer.get_index(status.next_window_number) - 1
        if self._clock and not self._clock.has_observations() and index < self._next_live_index:
            self._clock.add_observation(index, status.window_start_s)
            self._begin_window(self._clock, index)

    def observe_symbol(self, frame: bytes, header: SymbolHeader, now_s: float) -> None:
        """Begin a window if `frame` is its first. Call this before the endpoint gets the frame."""
        clock = self._clock
        if clock is None or self._endpoint.receiver.session is None:
            return
        index = self._endpoint.peek_window_index(frame, header)
        if header.is_single_shot and header.symbol_index == 0:
            # Its window number is unknown until it is decoded, so infer the index from the time.
            # Accept a frame from a quarter of a window early to three quarters late.
            elapsed_windows = (now_s - clock.get_close_time(self._next_live_index)) / WINDOW_S
            index = self._next_live_index + max(0, round(elapsed_windows - 0.25))
        if index is not None and index >= self._next_live_index:
            self._next_live_index = index + 1
            clock.add_observation(index, now_s - MIN_DELAY_S)
            self._begin_window(clock, index)

    def begin_overdue_windows(self, now_s: float) -> None:
        """Begin the windows that have closed with no frame received, as during an outage."""
        clock, index = self._clock, self._indexer.next_index
        if clock is None or index >= self._indexer.end_index:
            return
        overdue_s = now_s - _WINDOW_TIMEOUT_S - clock.get_close_time(index)
        if overdue_s > 0:
            self._begin_window(clock, index + int(overdue_s / clock.window_s))

    def _begin_window(self, clock: ClockEstimator, index: int) -> None:
        indexer = self._indexer
        index = int(min(index, indexer.end_index - 1))
        epoch_s = indexer.epoch_s
        if epoch_s is None or self._first_provisional_index == 0:
            epoch_s = clock.get_close_time(-1)
            indexer.set_epoch(epoch_s)
        if index >= indexer.next_index:
            self._endpoint.begin_window(index, clock.get_close_time(index))
            # Create the window's row, so that its start time can be updated.
            self._writer.update_window(index, {"boot_id": indexer.boot_id})
        self._update_start_times(clock, epoch_s)

    def _update_start_times(self, clock: ClockEstimator, epoch_s: float) -> None:
        first_index, last_final_index = self._first_provisional_index, self._last_final_index
        start_s = clock.get_close_time(first_index - 1) - epoch_s
        self._writer.update_start_times(
            first_index, self._indexer.next_index, start_s, clock.window_s, self._boot_id
        )
        if first_index > last_final_index + 1:
            # Space the windows in between evenly, until the log supplies their own times.
            step_s = (start_s - self._last_final_start_s) / (first_index - last_final_index)
            self._writer.update_start_times(
                last_final_index + 1,
                first_index - 1,
                self._last_final_start_s + step_s,
                step_s,
                "",
            )
        provisional_index = clock.get_first_provisional_index()
        if provisional_index is not None and provisional_index > first_index:
            self._first_provisional_index = provisional_index
            self._last_final_index = provisional_index - 1
            self._last_final_start_s = clock.get_close_time(provisional_index - 2) - epoch_s
