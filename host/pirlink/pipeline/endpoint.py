"""The host's end of the link, from a node's frame to the run file.

Each frame passes through these stages in order:

    EnergyAccumulator -> ErasureChannel -> Receiver -> WindowIndexer -> WindowRecorder

The endpoint does no I/O on the link and reads no clock. A runner passes in the frames and the time,
in seconds on any steady clock, and sends the frames that the endpoint returns.
"""

import dataclasses
import logging
from collections.abc import Callable

from pirlink.models.channel import ChannelCondition, ErasureChannel
from pirlink.models.latency import get_waveform_deadline_s
from pirlink.pipeline.context import RunContext
from pirlink.pipeline.energy_accounting import EnergyAccumulator, SymbolHeader, WindowUsage
from pirlink.pipeline.telemetry import TelemetrySender
from pirlink.pipeline.window_indexer import WindowIndexer
from pirlink.pipeline.window_recorder import WindowRecorder
from pirlink.receiver import Receiver, SessionEstablished, WindowReceived
from pirlink.receiver.events import LogStatus
from pirlink.samples import WINDOW_S, SourceWindow
from pirlink.settings import Settings
from pirnode.assessment import OFF
from pirnode.window import PPG_OFF
from pirnode.wire import frames, session_config

logger = logging.getLogger(__name__)

# Called with the run's index of each received window, before the window is stored.
WindowCallback = Callable[[int, WindowReceived], None]


class HostEndpoint:
    """Connects the pipeline's stages for one run.

    Args:
        context: The run's settings, source and run file.
        indexer: Maps the node's window numbers to the run's indices.
        secret: The key shared with the node.
        entropy: Returns the given number of random bytes, for the handshake.
        burst_timeout_s: The idle time after which a burst counts as ended and gets feedback.
        source_token: Tells a board which source to sample.
        config_flags: Bits of `SessionConfig.flags` to set besides those of the settings.
        on_window_received: Called for each received window, including repeats.
    """

    def __init__(
        self,
        context: RunContext,
        indexer: WindowIndexer,
        secret: bytes,
        entropy: Callable[[int], bytes],
        *,
        burst_timeout_s: float = 0.0,
        source_token: int = 0,
        config_flags: int = 0,
        on_window_received: WindowCallback | None = None,
    ) -> None:
        settings, writer = context.settings, context.writer
        self._writer = writer
        self._indexer = indexer
        self._on_progress = context.on_progress
        self._on_window_received = on_window_received
        self._frame_bytes = settings.frame_bytes
        self._symbol_bytes = symbol_bytes = settings.symbol_bytes
        self._context, self._source_token, self._config_flags = context, source_token, config_flags
        config = self._encode_config(settings)
        self._accumulator = EnergyAccumulator(
            settings.cost_table, symbol_bytes, writer, context.meter
        )
        self._channel = ErasureChannel(settings.channel_model, settings.seed, 8 * symbol_bytes)
        self._receiver = Receiver(secret, config, entropy, burst_timeout_s)
        self._recorder = WindowRecorder(
            writer, get_waveform_deadline_s(symbol_bytes), context.rhythm_reader
        )
        self._telemetry = TelemetrySender(
            self._receiver, self._channel, self._accumulator, burst_timeout_s
        )
        self._latest_session: SessionEstablished | None = None
        self._log_status: LogStatus | None = None

    @property
    def receiver(self) -> Receiver:
        return self._receiver

    @property
    def latest_session(self) -> SessionEstablished | None:
        """The event that opened the latest session, even if that session has since ended."""
        return self._latest_session

    @property
    def usage(self) -> WindowUsage:
        """The totals of the current window's interval."""
        return self._accumulator.usage

    @property
    def battery_percent(self) -> int:
        """The modelled battery's remaining charge."""
        return self._accumulator.battery_percent

    @property
    def channel_condition(self) -> ChannelCondition:
        return self._channel.condition

    def pop_log_status(self) -> LogStatus | None:
        """Return the node's status if one has arrived since the last call."""
        status, self._log_status = self._log_status, None
        return status

    def set_frame_bytes(self, frame_bytes: int) -> None:
        """Use frames of `frame_bytes` from the next handshake on."""
        self._writer.set_metadata({"frame_bytes": frame_bytes})
        if frame_bytes == self._frame_bytes:
            return
        settings = dataclasses.replace(self._context.settings, frame=frame_bytes)
        self._frame_bytes, self._symbol_bytes = frame_bytes, settings.symbol_bytes
        self._receiver.set_config(self._encode_config(settings))
        self._accumulator.set_frame_costs(settings.cost_table, settings.symbol_bytes)
        self._recorder.deadline_s = get_waveform_deadline_s(settings.symbol_bytes)

    def restore_analysis(self) -> None:
        """Rebuild the analysis state from the run file, back to the oldest window still due."""
        drained_index = self._writer.get_metadata("drained_index") or 0
        self._recorder.restore_history(self._indexer.next_index - drained_index)

    def begin_window(self, index: int, close_time_s: float) -> None:
        """Start the interval of window `index`, whose last sample was taken at `close_time_s`.

        The current interval is stored and committed, as is one for each window that was skipped.
        """
        for current_index in self._indexer.advance_to(index, close_time_s):
            time_s = close_time_s - (index - current_index) * WINDOW_S
            self._channel.advance_window()
            self._start_interval(WindowUsage(current_index, time_s, self._channel.condition))
        self._writer.commit()
        self._on_progress(index + 1)

    def record_reference(self, index: int, window: SourceWindow) -> None:
        """Store the ground truth of a window that the host supplies, before it is received."""
        is_ecg_live = window.ecg is not None and not window.is_ecg_absent
        is_ppg_live = window.ppg is not None and not window.is_ppg_absent
        columns = {
            "reference_bpm": window.reference_bpm,
            "regime": window.regime,
            "live_channels": is_ecg_live | is_ppg_live << 1,
        }
        self._writer.update_window(index, columns)

    def extend_last_interval(self) -> None:
        """Extend the last window's interval by `WINDOW_S` while the backlog drains."""
        self.usage.interval_count += 1
        self.usage.is_latency_final = True
        self._channel.advance_window()

    def finish_run(self, now_s: float) -> None:
        """Complete any pending analysis, then store and commit the last interval."""
        self._recorder.flush_pending()
        self._start_interval(WindowUsage(None, now_s))
        self._writer.commit()

    def parse_header(self, frame: bytes) -> SymbolHeader | None:
        """Return the header of a symbol frame, or None for any other frame."""
        if len(frame) != self._frame_bytes or frame[0] >= frames.CONTROL:
            return None
        return SymbolHeader._make(frames.read_header(frame))

    def peek_window_index(self, frame: bytes, header: SymbolHeader) -> int | None:
        """Return the index of the window whose authentic vitals are in `frame`, if any.

        This bypasses the channel model, and does not count as receiving the frame.
        """
        session = self._receiver.session
        window_number = session.peek_window_number(frame, header) if session else None
        return None if window_number is None else self._indexer.get_index(window_number)

    def receive_frame(self, frame: bytes, header: SymbolHeader | None, now_s: float) -> float:
        """Pass a frame from the node through the pipeline, and return its arrival time.

        Args:
            frame: Any bytes.
            header: The result of `parse_header(frame)`.
            now_s: The current time.
        """
        if not frame or frame[0] == frames.FILLER:
            return now_s
        accumulator, usage = self._accumulator, self.usage
        operation_count = 0
        if header:
            if (
                usage.symbol_count
                and not usage.is_latency_final
                and accumulator.is_generation_switch(header)
            ):
                # If the node turns to another window, it has queued the current one.
                usage.is_latency_final = self.peek_window_index(frame, header) != usage.index
            operation_count = accumulator.charge_symbol(header)
        now_s = self._get_arrival_time(now_s, operation_count)
        is_erased = self._channel.draw_erasure(to_host=True)
        accumulator.charge_node_frame(frame, header, is_erased, now_s)
        if usage.single_shot_header:
            self._telemetry.restart_timer(now_s)
        for event in () if is_erased else self._receiver.receive_frame(frame, now_s, header):
            if isinstance(event, SessionEstablished):
                self._handle_session(event, now_s)
            elif isinstance(event, LogStatus):
                self._log_status = event
            else:
                self._handle_window(event, now_s)
        return now_s

    def poll_outgoing_frames(self, now_s: float) -> list[bytes]:
        """Return the frames that are due for the node, less those that the channel erases.

        They acknowledge every window received so far. A board then deletes those windows, so its
        runner must commit the run file before it sends the frames.
        """
        outgoing = []
        if self._telemetry.deadline_s is not None and now_s >= self._telemetry.deadline_s:
            outgoing += self._end_single_shot_burst(now_s)
        for frame in self._receiver.poll_frames(now_s):
            is_erased = self._channel.draw_erasure(to_host=False)
            self._accumulator.charge_host_frame(frame, is_erased, now_s)
            if not is_erased:
                outgoing.append(frame)
        return outgoing

    def has_pending_reply(self) -> bool:
        """Return whether the node's latest burst has yet to be answered."""
        is_telemetry_due = self._telemetry.deadline_s is not None
        return self._receiver.has_pending_feedback() or is_telemetry_due

    def get_next_deadline(self) -> float | None:
        """Return when `poll_outgoing_frames` next has a frame, unless one arrives first."""
        deadlines_s = (self._receiver.get_next_deadline(), self._telemetry.deadline_s)
        return min((time_s for time_s in deadlines_s if time_s is not None), default=None)

    def _encode_config(self, settings: Settings) -> bytes:
        omit_absent = self._context.source.has_independent_windows
        config = settings.encode_session_config(omit_absent, self._source_token)
        return session_config.add_flags(config, self._config_flags)

    def _get_arrival_time(self, now_s: float, operation_count: int) -> float:
        """Return a frame's arrival time. On a real link, the frame has already arrived."""
        return now_s

    def _end_single_shot_burst(self, now_s: float) -> list[bytes]:
        return self._telemetry.build_frames(now_s)

    def _handle_session(self, session: SessionEstablished, now_s: float) -> None:
        logger.debug("Session established at %.3f s: %s", now_s, session)
        self._latest_session = session
        self._accumulator.reset_sequences()
        self._indexer.register_session(session, now_s)

    def _handle_window(self, window: WindowReceived, now_s: float) -> None:
        indexer, boot_id = self._indexer, window.boot_id.hex()
        is_current_boot = boot_id == indexer.boot_id
        index = indexer.get_index(window.window_number)
        if not is_current_boot:
            index = indexer.locate_earlier_window(boot_id, window.window_number)
        elif index >= indexer.end_index:
            # Only a single-shot window is sent without being selected.
            return
        if index < 0:
            return
        if self._on_window_received:
            self._on_window_received(index, window)
        if index >= indexer.next_index and is_current_boot:
            self.begin_window(index, now_s)
        usage = self.usage
        age_windows = indexer.next_index - 1 - index
        delay_s = now_s - usage.close_time_s + age_windows * WINDOW_S
        waveform_status = self._recorder.record_window(index, boot_id, window, delay_s)
        if index == usage.index:
            usage.piv = window.vitals.piv / 100
            usage.counts.compressed |= window.waveform is not None
            if window.waveform:
                usage.counts.ppg_level = window.waveform.header.ppg_level
            elif window.vitals.state_ppg == OFF:
                usage.counts.ppg_level = PPG_OFF
            if waveform_status and not usage.is_latency_final:
                usage.latency_s, usage.is_latency_final = delay_s, True
                usage.is_on_time = waveform_status == "on_time"

    def _start_interval(self, usage: WindowUsage) -> None:
        self._telemetry.cancel_timer()
        epoch_s = self._indexer.epoch_s
        self._accumulator.start_interval(usage, usage.close_time_s if epoch_s is None else epoch_s)
