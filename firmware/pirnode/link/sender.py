"""Runs the ARQ scheduler's rounds for one session, and times the waits between bursts."""

import struct

from pirnode import ticks
from pirnode.link.arq import ArqScheduler, FeedbackRecord
from pirnode.link.encoder import GenerationEncoder
from pirnode.link.transfer_table import TransferTable
from pirnode.log.entry import Entry
from pirnode.log.window_log import WindowLog
from pirnode.loss_estimator import Q8_ONE
from pirnode.policies.base import Deliver, Policy, SendOnce, Situation
from pirnode.window import WINDOW_MS
from pirnode.wire import frames
from pirnode.wire.session_config import AWAIT_SELECTION, SessionConfig

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pirnode.link.arq import Round
    from pirnode.link.encoder import Burst

# Interval between backfill rounds when no new windows are submitted.
_RETRY_INTERVAL_MS = WINDOW_MS + 500
# Interval at which a round checks whether the log has an entry ready.
_LOG_POLL_MS = 5
_EMPTY_BURST: "Burst" = iter(())


class Sender:
    """The transmit state of one session.

    Attributes:
        burst: The batches of frames to transmit. Call `start_next_burst` when it is exhausted.
        transfers: The session's sequence numbers and open generations.
        is_enabled: False until the host has selected the windows to send.
    """

    def __init__(
        self,
        config: SessionConfig,
        policy: Policy,
        situation: Situation,
        log: WindowLog,
        encoder: GenerationEncoder,
        boot_id: bytes,
        now_ms: int,
    ) -> None:
        self._policy = policy
        self._situation = situation
        self._log = log
        self.is_enabled = not config.flags & AWAIT_SELECTION
        self._encoder = encoder
        self.transfers = TransferTable(log, encoder, boot_id)
        self._feedback = FeedbackRecord()
        self._scheduler = ArqScheduler(
            config, log, encoder, self.transfers, situation, self._feedback
        )
        self._feedback_timeout_ms = config.feedback_timeout_ms
        # The single-shot generation whose telemetry is outstanding, or -1.
        self._single_shot_sequence = -1
        self._round: Round | None = None
        self._is_sending = False
        self.burst = _EMPTY_BURST
        # Start the first backfill once the host has had time to process READY.
        self._start_timer(now_ms, config.feedback_timeout_ms)

    def stop(self) -> None:
        """Abandon the round. Call this before modifying the work buffer."""
        self._round = None
        self._is_sending = False
        self.burst = _EMPTY_BURST
        self._log.is_link_busy = False

    def start_backfill(self, now_ms: int) -> None:
        """Send the selected windows at once, unless a round is in progress."""
        self.is_enabled = True
        if self._round is None:
            self._start_timer(now_ms, 0)

    def start_delivery(self, entry: Entry, plan: Deliver, now_ms: int) -> None:
        """Start a round for the window that was just added to the log."""
        self._round = self._scheduler.send_current_window(entry, plan, self._policy, now_ms)
        self._start_timer(now_ms, 0)

    def start_single_shot(self, record_size: int, plan: SendOnce, now_ms: int) -> None:
        """Send the record in the work buffer as one burst, with no retransmission."""
        encoder = self._encoder
        self._single_shot_sequence = self.transfers.allocate_sequence()
        encoder.load_single_shot(self._single_shot_sequence, record_size)
        repair_bytes = plan.repair * frames.PAPER_SYMBOL_BYTES
        repair_count = (repair_bytes + encoder.symbol_bytes - 1) // encoder.symbol_bytes
        self.burst = encoder.generate_burst(0, 0, encoder.k + repair_count)
        self._start_timer(now_ms, _RETRY_INTERVAL_MS)

    def start_next_burst(self, now_ms: int) -> bool:
        """Resume the round if its timer has expired. Return whether `burst` is a new one."""
        if self._is_sending:
            is_answered = self._scheduler.is_pipelining and not self.transfers.count_in_flight()
            self._is_sending, self._feedback.is_received = False, is_answered
            self._start_timer(now_ms, _LOG_POLL_MS if is_answered else self._feedback_timeout_ms)
        if self.get_wait_ms(now_ms):
            return False
        self._feedback.now_ms = now_ms
        if self._round is None:
            self._round = self._scheduler.send_queued_windows(now_ms, Q8_ONE, None)
        self._log.is_link_busy = True
        for burst in self._round:
            if burst is None:
                self._start_timer(now_ms, _LOG_POLL_MS)
                return False
            self.burst = burst
            self._is_sending = True
            return True
        self.stop()
        self._start_timer(now_ms, _RETRY_INTERVAL_MS)
        return False

    def get_wait_ms(self, now_ms: int) -> int:
        """Return the time until the timer expires, or -1 if there is nothing to send."""
        if self._is_sending:
            return 0
        if self._round is None and not (self.is_enabled and self._log.has_backlog()):
            return -1
        timer_ms = self._timer_ms
        return timer_ms and max(0, timer_ms - ticks.get_elapsed_ms(self._timer_start_ms, now_ms))

    def handle_feedback(self, frame: bytearray, now_ms: int) -> None:
        """Apply a decrypted REPORT frame, and end the wait if it answers the current burst."""
        sequence = self.transfers.apply_feedback(frame)
        if self._round is None:
            return
        if self._scheduler.is_pipelining:
            if not self._is_sending:
                self._feedback.is_received = True
                self._start_timer(now_ms, 0)
            return
        if sequence != self._encoder.sequence:
            return
        self._feedback.total_count += 1
        if self._is_sending and frame[frames.REPORT_RANK_DEFICIT_OFFSET]:
            # The rank deficit does not account for the rest of the burst.
            return
        self._is_sending = False
        self.burst = _EMPTY_BURST
        self._feedback.is_received = True
        self._start_timer(now_ms, 0)

    def handle_telemetry(self, frame: bytearray) -> None:
        """Pass a decrypted TELEMETRY frame for the latest single-shot window to the policy."""
        fields = struct.unpack_from(frames.TELEMETRY_FORMAT, frame, frames.HOST_HEADER_BYTES)
        truncated_sequence, is_decoded, is_link_bad, snr_eighths_db, erasure, reward = fields
        if self.transfers.unwrap_sequence(truncated_sequence) != self._single_shot_sequence:
            return
        if is_decoded:
            self.transfers.confirmed_sequence = self._single_shot_sequence
        self._single_shot_sequence = -1
        self._situation.record_telemetry(is_link_bad, snr_eighths_db, erasure)
        self._policy.learn(reward << 16 - frames.REWARD_SHIFT)

    def _start_timer(self, now_ms: int, duration_ms: int) -> None:
        self._timer_start_ms = now_ms
        self._timer_ms = duration_ms
