"""The node's top-level state machine. Windows, frames and the time go in; frames come out."""

import pircore
from pirnode import policies, resolution, stages, ticks
from pirnode.analysis import WindowAnalyzer
from pirnode.link.encoder import GenerationEncoder
from pirnode.link.handshake import Handshake
from pirnode.link.log_service import LogService
from pirnode.link.sender import Sender
from pirnode.link.session import Session
from pirnode.link.transfer_table import WORK_BUFFER_BYTES
from pirnode.log.block_device import RAM_LOG_BYTES, BlockDevice, MemoryBlockDevice
from pirnode.log.entry import Entry
from pirnode.log.selection import Selection
from pirnode.log.window_log import WindowLog
from pirnode.policies.base import Deliver, Policy, SendOnce, Situation
from pirnode.sensing import SensingController
from pirnode.window import PPG_FULL, Window
from pirnode.wire import frames, record, session_config, vitals

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

# Outside a run, every window is logged with its waveform.
_DEFAULT_PLAN = Deliver("hold", hold_above=0)
_BEACON_FRAME = bytes([frames.BEACON])


def _ignore_stage(stage: int) -> None:
    pass


class Node:
    """Analyzes, compresses, queues and sends windows. Times are milliseconds modulo 2**30.

    Args:
        secret: The 32-byte key shared with the host.
        entropy: Random bytes, which must differ at every boot.
        user_policy: The class to instantiate when the host selects the policy "user".
        mark_stage: Called with a constant from `pirnode.stages` when that stage starts.
        log_device: Stores the log. By default, RAM_LOG_BYTES of RAM do.
        allocate_buffer: Returns the given number of zeroed bytes, for the large buffers.

    Attributes:
        work_buffer: Shared by three users to save heap. `submit_window` stops the sender, then
            builds the new record here. After it returns, the encoder keeps the current generation
            here until the next `submit_window`. An EnergyTrialRunner uses the buffer while it
            replaces the node, and the next session reloads the generation from the log.
        scratch: Temporary memory for `pircore` calls.
        plan: The policy's plan for the latest window.
        payload_bytes: Size of the latest window's encoded samples; 0 if they are not sent.
        ppg_level: The level at which the board must run the PPG in the window that is opening.
        next_window_number: Continues after a reset from the highest number in the log.
        first_window_number: The first since the reset, or since the source changed.
        window_start_ms: When the window that is being sampled began. The board sets it when it
            starts sampling.
        pending_command: The host's latest COMMAND payload. The board reads and clears it.
    """

    def __init__(
        self,
        secret: bytes,
        entropy: bytes,
        user_policy: "type[Policy] | None" = None,
        mark_stage: "Callable[[int], None] | None" = None,
        log_device: BlockDevice | None = None,
        allocate_buffer: "Callable[[int], bytearray]" = bytearray,
    ) -> None:
        # Allocate the largest buffer first, before the heap is fragmented.
        log_device = log_device or MemoryBlockDevice(allocate_buffer(RAM_LOG_BYTES))
        self.log = WindowLog(log_device, allocate_buffer)
        self.scratch = allocate_buffer(pircore.SCRATCH_BYTES)
        self._mark_stage = mark_stage or _ignore_stage
        self.analyzer = WindowAnalyzer(self.scratch)
        self.work_buffer = allocate_buffer(WORK_BUFFER_BYTES)
        self.encoder = GenerationEncoder(self.work_buffer, self.scratch, self._mark_stage)
        self._handshake = Handshake(secret, entropy)
        self._user_policy = user_policy
        self._receive_buffer = bytearray(frames.MIN_FRAME_BYTES)
        self._config: session_config.SessionConfig | None = None
        self._sender: Sender | None = None
        self._record_size = 0
        self.situation = Situation(self._count_symbols)
        self.policy: Policy | None = None
        self.plan: Deliver | SendOnce = _DEFAULT_PLAN
        self.payload_bytes = 0
        self._sensing = SensingController()
        self.ppg_level = PPG_FULL
        self.next_window_number = self.first_window_number = self.log.ring.next_number
        self.window_start_ms = 0
        self._log_reply: Sequence[bytes] = ()
        self.source_token = 0
        self.is_authenticated = False
        self.pending_command: bytes | None = None

    def submit_window(self, window: Window, now_ms: int) -> None:
        """Analyze, encode and queue `window`. The caller may refill it once this returns."""
        sender, situation, buffer = self._sender, self.situation, self.work_buffer
        if sender is not None:
            # This releases work_buffer, so it must precede every write to it.
            sender.stop()
            if sender.transfers.is_sequence_window_exceeded():
                self._end_session()
                sender = None
        self._mark_stage(stages.ASSESS)
        self._sensing.mask_window(window)
        assessment = self.analyzer.analyze_window(window)
        self._mark_stage(stages.DECIDE)
        window_number = self.next_window_number
        self.next_window_number += 1
        self.window_start_ms = now_ms
        self._window = window
        self._record_size = self.payload_bytes = 0
        situation.set_assessment(assessment, window.battery_percent)
        situation.set_board_status(window)
        config = self._config
        is_bounded = config is not None and config.waveform == session_config.BOUNDED
        resolution.select_steps(window, assessment, is_bounded)
        vitals.write_vitals(buffer, window_number, assessment, situation.battery_percent)
        entry = Entry(self._handshake.boot_id, self.source_token, window_number, situation.worth, 0)
        is_selected = self.log.is_selected(entry)
        plan = self.policy.choose(situation) if self.policy and is_selected else _DEFAULT_PLAN
        self.plan = plan
        self.ppg_level = self._sensing.select_level(window, situation, self.policy, config)
        if isinstance(plan, SendOnce):
            vitals.set_waveform_status(buffer, 0, vitals.FOR_EDGE if plan.edge else vitals.FOLLOWS)
            record_size = record.write_8bit_record(buffer, window)
            self.payload_bytes = record_size - record.get_samples_offset(window, 0)
            if sender is not None and sender.is_enabled:
                sender.start_single_shot(record_size, plan, now_ms)
        else:
            record_size = self._compress_window() if plan.waveform else vitals.VITALS_BYTES
            if not plan.waveform:
                vitals.set_waveform_status(buffer, 0, vitals.OMITTED)
                self.payload_bytes = 0
            entry.size = record_size
            self.log.add_window(entry, buffer)
            if sender is None or not sender.is_enabled:
                self.log.store_newest()
            elif is_selected:
                sender.start_delivery(entry, plan, now_ms)
            else:
                self.log.store_newest()
                sender.start_backfill(now_ms)
        if sender is None and not self._handshake.pending_reply:
            self._handshake.pending_reply = _BEACON_FRAME
        self._mark_stage(stages.IDLE)

    def receive_frame(self, frame: "bytes | bytearray | memoryview", now_ms: int) -> None:
        """Handle a frame from the link. Malformed and unauthenticated frames are ignored."""
        if not 0 < len(frame) <= frames.MIN_FRAME_BYTES:
            return
        kind, buffer = frame[0], self._receive_buffer
        if frames.HELLO <= kind <= frames.OPEN_TAIL:
            packed_config = self._handshake.handle_frame(bytes(frame))
            if packed_config and self._handshake.pending_session:
                self._start_session(self._handshake.pending_session, packed_config, now_ms)
        elif self._sender is not None and len(frame) == frames.MIN_FRAME_BYTES:
            pircore.copy_bytes(buffer, 0, frame, 0, frames.MIN_FRAME_BYTES)
            if not self._session.unseal_host_frame(buffer):
                return
            if kind == frames.REPORT:
                self._sender.handle_feedback(buffer, now_ms)
            elif kind == frames.TELEMETRY:
                self._sender.handle_telemetry(buffer)
            elif kind == frames.LOG_REQUEST:
                if self._log_service.apply_request(buffer):
                    self._sender.start_backfill(now_ms)
                elapsed_ms = ticks.get_elapsed_ms(self.window_start_ms, now_ms)
                self._log_reply = self._log_service.build_reply(self.next_window_number, elapsed_ms)
            elif kind == frames.COMMAND:
                start = frames.HOST_HEADER_BYTES
                self.pending_command = bytes(buffer[start : start + frames.HOST_PAYLOAD_BYTES])

    def poll_frames(self, now_ms: int) -> "Sequence[bytes | memoryview]":
        """Return the next batch of frames to transmit, if any. It is valid until the next call."""
        sender = self._sender
        if self._log_reply:
            log_reply, self._log_reply = self._log_reply, ()
            return log_reply
        if sender is not None:
            for batch in sender.burst:
                return batch
        reply = self._handshake.pending_reply
        if reply:
            self._handshake.pending_reply = b""
            return (reply,)
        while sender is not None and sender.start_next_burst(now_ms):
            for batch in sender.burst:
                return batch
        self._mark_stage(stages.IDLE)
        return ()

    def get_wait_ms(self, now_ms: int) -> int:
        """Return the delay until `poll_frames` is due, or -1 if only a new input makes it due."""
        if self._handshake.pending_reply or self._log_reply:
            return 0
        return self._sender.get_wait_ms(now_ms) if self._sender is not None else -1

    def handle_disconnect(self) -> None:
        """End the session and any handshake. Queued windows are kept."""
        self._end_session()
        self._handshake.reset_state()

    def _start_session(self, session: Session, packed_config: bytes, now_ms: int) -> None:
        self._end_session()
        if not self._config or self._config.packed != packed_config:
            # With an unchanged configuration, the policy keeps its learned state.
            self._config = session_config.SessionConfig(packed_config)
            self.policy = policies.create_policy(self._config, self._user_policy)
        flags, token = self._config.flags, self._config.source_token
        if token != self.source_token and not flags & session_config.KEEP_SOURCE:
            # Sampling restarts, so the earlier windows are on another time base.
            self.source_token, self.first_window_number = token, self.next_window_number
            self.window_start_ms = now_ms
            self._handshake.renew_boot_id()
        if not flags & session_config.AWAIT_SELECTION:
            self.log.select_windows(Selection(token), False)
        window_count = self.next_window_number - self.first_window_number
        has_policy = self.policy is not None
        self._handshake.queue_ready(session, self.next_window_number, window_count, has_policy)
        if self.policy:
            self.encoder.bind_session(session, self._config.frame_bytes)
            self.situation.forecast.no_feedback_count = 0
            boot_id = self._handshake.boot_id
            self._log_service = LogService(self.log, session, token)
            self._sender = Sender(
                self._config, self.policy, self.situation, self.log, self.encoder, boot_id, now_ms
            )
            self._session = session
            self.is_authenticated = True

    def _end_session(self) -> None:
        self.log.store_newest()
        self.log.is_link_busy = False
        self._sender, self._log_reply = None, ()
        self.is_authenticated = False

    def _compress_window(self) -> int:
        """Write the record to work_buffer, at most once per window; return its size."""
        if not self._record_size:
            self._mark_stage(stages.COMPRESS)
            assessment, config = self.situation.found, self._config
            omit_absent = config.flags & session_config.OMIT_ABSENT if config is not None else 0
            self._record_size = record.write_compressed_record(
                self.work_buffer, self._window, assessment, omit_absent, self.scratch
            )
            samples_offset = record.get_samples_offset(self._window, assessment.beat_count)
            self.payload_bytes = self._record_size - samples_offset
            self._mark_stage(stages.DECIDE)
        return self._record_size

    def _count_symbols(self) -> int:
        return self.encoder.count_symbols(self._compress_window() - vitals.VITALS_BYTES)
