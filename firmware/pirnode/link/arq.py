"""Hybrid ARQ: decides how many vitals copies and coded symbols each burst contains.

A round sends one new window, or a series of queued ones, within a time limit and a frame budget.
It is a generator of bursts. The Sender resumes it after each burst, once feedback has arrived or
timed out, and may abandon it at any point. A round yields None while it waits for the log.
docs/internals/link.md lists the rules.

Loss rates and probabilities are Q8.
"""

from pirnode import ticks
from pirnode.link.encoder import GenerationEncoder
from pirnode.link.transfer_table import Transfer, TransferTable
from pirnode.log.entry import Entry
from pirnode.log.window_log import WindowLog
from pirnode.loss_estimator import Q8_ONE
from pirnode.policies import reward
from pirnode.policies.base import EMERGENCY_PRIORITY, Deliver, Policy, Situation
from pirnode.window import WINDOW_MS
from pirnode.wire import frames
from pirnode.wire.session_config import PIPELINE_BACKFILL, SessionConfig

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from pirnode.link.encoder import Burst

    Round = Iterator[Burst | None]

# Stop sending this many ms before `deadline_ms`, where the latency penalty becomes significant.
_DEADLINE_MARGIN_MS = 5
# Limit on the backfill per window, so that it neither delays the next window nor exceeds the
# reward's power limit.
_MAX_BACKFILL_BYTES = 16384
# Generations that pipelined backfill sends ahead of the feedback.
_PIPELINE_DEPTH = 6
# Copies of the vitals that a window sends while the link is down.
_LINK_DOWN_PROBE_COUNT = 3
# Frames to send after the first, second and third consecutive feedback timeout.
_VITALS_PROBE_COUNTS = (2, 6, 24)
_WAVEFORM_PROBE_COUNTS = (2, 4)
# A burst is treated as the final one if fewer round trips than this would remain after it.
_MIN_ROUND_TRIPS = 3
# Accepted probability of losing every copy of the vitals in a burst, and in the final burst.
_MISS_PROBABILITY = Q8_ONE // 3
_FINAL_MISS_PROBABILITY = Q8_ONE // 32
# Higher loss rates are clamped to this when sizing a burst.
_MAX_PLANNED_LOSS_RATE = 7 * Q8_ONE // 8

# Modes of a round: queued windows; the newest window; the newest window while the link is down.
_BACKFILL = 0
_CURRENT = 1
_PROBE = 2


def _compute_frame_count(required_count: int, loss_rate: int) -> int:
    """Return the number of frames to send so that `required_count` are expected to arrive."""
    delivery_rate = Q8_ONE - min(loss_rate, _MAX_PLANNED_LOSS_RATE)
    return (required_count * Q8_ONE + delivery_rate // 3) // delivery_rate


def _compute_repeat_count(loss_rate: int, max_miss_probability: int) -> int:
    """Return the smallest copy count whose total loss has at most `max_miss_probability`."""
    repeat_count = 1
    miss_probability = loss_rate = min(loss_rate, _MAX_PLANNED_LOSS_RATE)
    while miss_probability > max_miss_probability:
        miss_probability = miss_probability * loss_rate // Q8_ONE
        repeat_count += 1
    return repeat_count


class FeedbackRecord:
    """A round's input. The Sender updates it before each resumption; the scheduler only reads it.

    The feedback's contents are applied to the TransferTable instead. One record is reused, to
    avoid an allocation per burst.

    Attributes:
        now_ms: The time of the resumption.
        is_received: True if feedback answered the latest burst, False if it timed out.
        total_count: Feedback frames received in this session for the generation being sent.
    """

    def __init__(self) -> None:
        self.now_ms = 0
        self.is_received = False
        self.total_count = 0


class ArqScheduler:
    """Creates the rounds of one session. Only the most recently started round may be resumed.

    Attributes:
        is_pipelining: Whether the latest burst is answered by feedback for any generation.
    """

    def __init__(
        self,
        config: SessionConfig,
        log: WindowLog,
        encoder: GenerationEncoder,
        transfers: TransferTable,
        situation: Situation,
        feedback: FeedbackRecord,
    ) -> None:
        self._config = config
        self._log = log
        self.is_pipelining = False
        self._encoder = encoder
        self._transfers = transfers
        self._situation = situation
        self._loss_estimator = situation.forecast
        self._feedback = feedback
        self._round_trip_frames = config.feedback_timeout_ms * 1000 // config.packet_us
        self._transfer = Transfer()
        # The current round's parameters.
        self._mode = _BACKFILL
        self._start_ms = 0
        self._time_limit_ms = 0
        self._frame_budget = 0
        self._max_loss_rate = 0

    def send_current_window(
        self, entry: Entry, plan: Deliver, policy: Policy, start_ms: int
    ) -> "Round":
        """Send the newest window, pass its reward to `policy`, then backfill.

        Args:
            entry: The log's newest entry.
            plan: The policy's plan for the window.
            policy: Receives the reward, unless the link is down.
            start_ms: The time at which the window closed.
        """
        config, situation = self._config, self._situation
        log, transfers, estimator = self._log, self._transfers, self._loss_estimator
        frame_budget = 6 * self._encoder.count_symbols(entry.size) + 40
        is_probing = estimator.is_link_down() and situation.worth < EMERGENCY_PRIORITY
        initial_feedback_count = self._feedback.total_count
        self._start_round(
            _PROBE if is_probing else _CURRENT,
            start_ms,
            min(config.deadline_ms, WINDOW_MS * 3 // 4),
            frame_budget,
            plan.hold_above * Q8_ONE // 100,
        )
        yield from self._send_entry(entry, plan.spare)

        estimator.record_window(transfers.reported_count, transfers.lost_count)
        is_held = entry.is_live
        log.store_newest()
        if not is_probing:
            frame_count = frame_budget - self._frame_budget
            feedback_count = self._feedback.total_count - initial_feedback_count
            if is_held:
                # Charge now for the minimum that its backfill will cost.
                frame_count += self._transfer.rank_deficit
                feedback_count += 1
            policy.learn(
                reward.compute_reward(config, situation, plan, is_held, frame_count, feedback_count)
            )
        if log.has_backlog() and transfers.reported_count:
            # Queueing costs no energy, so wait for a near-baseline loss rate while there is space.
            threshold = estimator.baseline_loss + Q8_ONE // 32
            if log.is_over_half_full():
                threshold = 3 * Q8_ONE // 4
            if estimator.loss <= threshold:
                yield from self.send_queued_windows(start_ms, threshold + Q8_ONE // 4, entry)

    def send_queued_windows(
        self, start_ms: int, max_loss_rate: int, skipped: Entry | None
    ) -> "Round":
        """Backfill: send vitals-only batches, then emergencies, then the rest, oldest first.

        The round ends at the first window that it cannot complete.

        Args:
            start_ms: The time from which the round's time limit counts.
            max_loss_rate: No repair symbols are sent at or above this loss rate.
            skipped: An entry to leave in the log.
        """
        log = self._log
        frame_budget = _MAX_BACKFILL_BYTES // self._encoder.symbol_bytes
        self._start_round(_BACKFILL, start_ms, WINDOW_MS * 7 // 8, frame_budget, max_loss_rate)
        while log.has_backlog() and self._get_remaining_frames() > 0:
            entry = self._choose_entry(skipped, False)
            if entry is None and log.ready_entries:
                return
            if entry is None or not log.is_readable(entry):
                yield None
                continue
            if self._config.flags & PIPELINE_BACKFILL and not self._find_stalled_entry(skipped):
                self.is_pipelining = True
                yield self._generate_pipelined_burst(skipped)
                self.is_pipelining = False
                if self._feedback.is_received:
                    continue
            entry = self._find_stalled_entry(skipped) or entry
            yield from self._send_entry(entry, 0)
            if log.is_pending(entry):
                return

    def _choose_entry(self, skipped: Entry | None, is_unsent: bool) -> Entry | None:
        """Return the ready entry that is first in the backfill order; an unsent one if required."""
        best, best_class = None, 0
        for entry in self._log.ready_entries:
            if entry is skipped or (is_unsent and self._transfers.find_transfer(entry)):
                continue
            entry_class = entry.priority if entry.is_urgent() else 0
            is_older = best is None or (entry_class == best_class and entry.number < best.number)
            if is_older or entry_class > best_class:
                best, best_class = entry, entry_class
        return best

    def _find_stalled_entry(self, skipped: Entry | None) -> Entry | None:
        """If backfill is pipelined, return an entry whose feedback has asked for more."""
        if self._config.flags & PIPELINE_BACKFILL:
            for entry in self._log.ready_entries:
                transfer = self._transfers.find_transfer(entry)
                if transfer and not transfer.in_flight_count and entry is not skipped:
                    return entry
        return None

    def _generate_pipelined_burst(self, skipped: Entry | None) -> "Burst":
        """Yield the source symbols of one entry after another, until the pipeline is full."""
        log, transfers, encoder = self._log, self._transfers, self._encoder
        while transfers.count_in_flight() < _PIPELINE_DEPTH:
            entry = self._choose_entry(skipped, True)
            if entry is None or not log.is_readable(entry):
                return
            if transfer := transfers.load_entry(entry):
                transfer.next_index = transfer.in_flight_count = encoder.k
                yield from encoder.generate_burst(1, 1, encoder.k - 1)

    def _start_round(
        self, mode: int, start_ms: int, duration_ms: int, frame_budget: int, max_loss_rate: int
    ) -> None:
        self._mode = mode
        self.is_pipelining = False
        self._start_ms = start_ms
        self._time_limit_ms = duration_ms - _DEADLINE_MARGIN_MS
        self._frame_budget = frame_budget
        self._max_loss_rate = max_loss_rate
        self._transfers.reported_count = self._transfers.lost_count = 0

    def _get_remaining_frames(self) -> int:
        """Return the number of frames that the round's time limit and frame budget still permit."""
        elapsed_ms = min(ticks.get_elapsed_ms(self._start_ms, self._feedback.now_ms), WINDOW_MS)
        remaining_ms = self._time_limit_ms - elapsed_ms
        return min(self._frame_budget, remaining_ms * 1000 // self._config.packet_us)

    def _send_entry(self, entry: Entry, spare_percent: int) -> "Round":
        """Send the entry's parts in order, restarting it if authentication fails at the host."""
        while self._log.is_pending(entry):
            if not self._log.is_readable(entry):
                yield None
            elif transfer := self._transfers.load_entry(entry):
                yield from self._send_generation(transfer, spare_percent)
                is_closed = transfer.auth_failed or transfer.rank_deficit == 0
                if not is_closed or self._get_remaining_frames() <= 0:
                    return

    def _send_generation(self, transfer: Transfer, spare_percent: int) -> "Round":
        """Yield bursts until the generation is decoded, or the next burst would be empty."""
        self._transfer = transfer
        k = self._encoder.k
        vitals_count, symbol_count = self._plan_initial_burst(transfer, spare_percent)
        # While the link is down, a timeout ends the transfer unless feedback has arrived before.
        may_retry = self._mode != _PROBE
        timeout_count = 0
        while vitals_count or symbol_count:
            # A burst is one run of consecutive indices, so it must fit in the repair index range.
            symbol_count = min(symbol_count, frames.MAX_SYMBOL_INDEX - k)
            if transfer.next_index + symbol_count > frames.MAX_SYMBOL_INDEX:
                transfer.next_index = k
            first_index = transfer.next_index
            transfer.next_index += symbol_count
            transfer.in_flight_count += vitals_count + symbol_count
            self._frame_budget -= vitals_count + symbol_count
            yield self._encoder.generate_burst(vitals_count, first_index, symbol_count)

            remaining = self._get_remaining_frames()
            if transfer.rank_deficit == 0 or transfer.auth_failed or remaining <= 0:
                return
            if self._feedback.is_received:
                timeout_count, may_retry = 0, True
                vitals_count, symbol_count = self._plan_repair_burst(transfer, remaining)
            elif may_retry:
                vitals_count, symbol_count = self._plan_probe(transfer, remaining, timeout_count)
                timeout_count += 1
            else:
                return

    def _plan_initial_burst(self, transfer: Transfer, spare_percent: int) -> tuple[int, int]:
        """Return the counts of vitals copies and of other symbols in a round's first burst."""
        if self._mode == _PROBE:
            return _LINK_DOWN_PROBE_COUNT, 0
        if transfer.in_flight_count:
            # The host's rank is unknown, so send one frame to request feedback.
            return (0, 1) if transfer.has_vitals else (1, 0)
        if transfer.received_count:
            vitals_count = 0 if transfer.has_vitals else 1
            return vitals_count, transfer.rank_deficit - vitals_count
        vitals_count = 1 + spare_percent // 50
        source_count = transfer.rank_deficit - 1 if self._max_loss_rate else 0
        symbol_count = source_count + (source_count * spare_percent + 50) // 100
        # Spare symbols must not extend the burst past the deadline.
        symbol_count = min(symbol_count, self._get_remaining_frames() - vitals_count)
        return vitals_count, max(source_count, symbol_count)

    def _plan_repair_burst(self, transfer: Transfer, remaining: int) -> tuple[int, int]:
        """Return the two counts for the burst that follows feedback; at most `remaining` in all."""
        transfers = self._transfers
        loss_rate = self._loss_estimator.estimate_loss(
            transfers.reported_count, transfers.lost_count
        )
        symbol_count = 0
        if loss_rate < self._max_loss_rate:
            required_count = transfer.rank_deficit - (not transfer.has_vitals)
            symbol_count = self._count_repair_frames(required_count, loss_rate, remaining)
        if transfer.has_vitals:
            return 0, symbol_count
        miss_probability = _MISS_PROBABILITY
        if self._mode != _BACKFILL and self._is_final_burst(symbol_count, remaining):
            miss_probability = _FINAL_MISS_PROBABILITY
        vitals_count = min(remaining, _compute_repeat_count(loss_rate, miss_probability))
        return vitals_count, min(symbol_count, remaining - vitals_count)

    def _plan_probe(
        self, transfer: Transfer, remaining: int, timeout_count: int
    ) -> tuple[int, int]:
        """Return the two counts for the burst after a timeout that follows `timeout_count` more."""
        is_urgent = self._mode != _BACKFILL and not transfer.has_vitals
        probe_counts = _VITALS_PROBE_COUNTS if is_urgent else _WAVEFORM_PROBE_COUNTS
        if timeout_count >= len(probe_counts):
            return 0, 0
        frame_count = min(remaining, probe_counts[timeout_count])
        if transfer.has_vitals:
            return 0, frame_count
        if is_urgent and remaining - frame_count < self._round_trip_frames + 2:
            # No further round trip fits before the deadline, so use all remaining frames.
            frame_count = remaining
        return frame_count, 0

    def _count_repair_frames(self, required_count: int, loss_rate: int, remaining: int) -> int:
        """Return the frames to send for `required_count` to arrive, or 0 if too few would."""
        frame_count = _compute_frame_count(required_count, loss_rate)
        if 4 * frame_count > 5 * remaining:
            return 0
        if loss_rate and self._is_final_burst(frame_count, remaining):
            frame_count = _compute_frame_count(required_count + 1 + required_count // 3, loss_rate)
        return min(frame_count, remaining)

    def _is_final_burst(self, frame_count: int, remaining: int) -> bool:
        return remaining - frame_count < _MIN_ROUND_TRIPS * self._round_trip_frames
