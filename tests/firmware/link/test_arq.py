"""The rules of Sender, ArqScheduler and TransferTable, with feedback that the test constructs."""

import random
import struct

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import pircore
from pirnode.link.encoder import GenerationEncoder
from pirnode.link.sender import Sender
from pirnode.link.session import Session
from pirnode.link.transfer_table import MAX_OPEN_TRANSFERS, WORK_BUFFER_BYTES
from pirnode.log.block_device import MemoryBlockDevice
from pirnode.log.entry import Entry
from pirnode.log.window_log import WindowLog
from pirnode.policies.base import EMERGENCY_PRIORITY, Q16_ONE, Deliver, Policy, Situation
from pirnode.wire import frames, session_config, vitals

FEEDBACK_TIMEOUT_MS = 20
PACKET_US = 2000
# A frame in either direction costs 1/1024 of a reward unit.
FRAME_COST = Q16_ONE // 1024
LEAN_PLAN = Deliver("lean")
HOLD_PLAN = Deliver("hold", hold_above=0)


class RecordingPolicy(Policy):
    def __init__(self, config):
        super().__init__(config)
        self.rewards = []

    def learn(self, reward):
        self.rewards.append(reward)


class SenderHarness:
    """A Sender with 16-byte symbols. A burst is returned as the list of its symbol indices."""

    def __init__(self, deadline_ms=6000, flags=0):
        cost = FRAME_COST << session_config.COST_SHIFT - 16
        timing = deadline_ms, PACKET_US, FEEDBACK_TIMEOUT_MS
        packed = session_config.pack_config("user", 0, 20, 20, flags, 0, 0, cost, cost, *timing)
        config = session_config.SessionConfig(packed)
        self.log = WindowLog(MemoryBlockDevice(bytearray(40_000)))
        self.situation, self.entries = Situation(lambda: 0), []
        self.policy = RecordingPolicy(config)
        self.encoder = GenerationEncoder(
            bytearray(WORK_BUFFER_BYTES), bytearray(pircore.SCRATCH_BYTES), lambda stage: None
        )
        self.encoder.bind_session(Session(b"", b"", b""), 20)
        self.sender = Sender(
            config, self.policy, self.situation, self.log, self.encoder, b"boot", 0
        )
        self.now_ms = self.window_count = 0

    def queue_window(self, k=10, priority=50, is_stored=True):
        self.sender.stop()
        size = vitals.VITALS_BYTES + 16 * k - frames.GENERATION_OVERHEAD_BYTES
        size = max(size, vitals.VITALS_BYTES)
        self.entries.append(Entry(b"boot", 0, self.window_count, priority, size))
        self.log.add_window(self.entries[-1], bytearray(size))
        if is_stored:
            self.log.store_newest()
        self.log.finish_work()
        self.situation.worth = priority
        self.window_count += 1

    def start_window(self, plan=LEAN_PLAN, **window_options):
        self.queue_window(**window_options, is_stored=False)
        self.sender.start_delivery(self.entries[-1], plan, self.now_ms)
        return self.poll_burst()

    def poll_burst(self):
        """Wait for the sender's timer, and return its next burst; empty if the round has ended."""
        self.log.finish_work()
        self.now_ms += max(0, self.sender.get_wait_ms(self.now_ms))
        if not self.sender.start_next_burst(self.now_ms):
            self.log.finish_work()
            return []
        indices = [frames.read_header(frame)[2] for batch in self.sender.burst for frame in batch]
        self.now_ms += len(indices) * PACKET_US // 1000
        assert not self.sender.start_next_burst(self.now_ms)
        return indices

    def send_feedback(self, rank_deficit, received_count, flags=frames.VITALS_RECEIVED, bitmap=0):
        fields = self.encoder.sequence & 0xFFFF, rank_deficit, flags, received_count, bitmap, 0
        frame = bytes(frames.HOST_HEADER_BYTES) + struct.pack(frames.REPORT_FORMAT, *fields)
        self.sender.handle_feedback(bytearray(frame), self.now_ms)

    def answer_burst(self, *fields, **options):
        self.send_feedback(*fields, **options)
        return self.poll_burst()

    def list_held_numbers(self):
        self.log.finish_work()
        return [entry.number for entry in self.entries if self.log.is_pending(entry)]

    def time_out_round(self):
        return list(iter(self.poll_burst, []))


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        (LEAN_PLAN, [*range(10)]),
        (Deliver("padded", spare=30), [*range(13)]),
        (Deliver("generous", spare=100), [0, 0, *range(19)]),
        (HOLD_PLAN, [0]),
    ],
)
def test_initial_burst_follows_the_plan(plan, expected):
    assert SenderHarness().start_window(plan) == expected


def test_spare_symbols_stop_at_the_deadline():
    burst = SenderHarness(deadline_ms=45).start_window(Deliver("generous", spare=200))
    assert len(burst) == (45 - 5) * 1000 // PACKET_US


def test_decoded_window_is_dequeued_and_earns_its_priority_minus_its_cost():
    harness = SenderHarness()
    harness.start_window()
    assert harness.answer_burst(0, 10) == []
    assert harness.log.count_windows() == 0
    assert harness.sender.get_wait_ms(harness.now_ms) == -1
    assert harness.policy.rewards == [Q16_ONE // 2 - (10 + 1) * FRAME_COST]


def test_empty_battery_doubles_the_cost():
    harness = SenderHarness()
    harness.situation.battery_percent = 0
    harness.start_window()
    harness.answer_burst(0, 10)
    assert harness.policy.rewards == [Q16_ONE // 2 - 2 * (10 + 1) * FRAME_COST]


def test_held_window_earns_a_quarter_and_is_charged_for_its_backfill():
    harness = SenderHarness()
    harness.start_window(HOLD_PLAN)
    assert harness.answer_burst(9, 1) == []
    assert harness.policy.rewards == [Q16_ONE // 8 - (10 + 2) * FRAME_COST]


def test_repair_burst_compensates_for_the_estimated_loss():
    harness = SenderHarness()
    harness.start_window()
    # The estimate is 5 lost of 10 + 3 prior frames, so 8 frames deliver 5.
    assert harness.answer_burst(5, 5) == [*range(10, 18)]


def test_final_repair_burst_has_extra_symbols():
    harness = SenderHarness(deadline_ms=70)
    harness.start_window()
    assert harness.answer_burst(5, 5) == [*range(10, 21)]


def test_repair_is_skipped_if_it_cannot_meet_the_deadline():
    harness = SenderHarness(deadline_ms=35)
    harness.start_window()
    assert harness.answer_burst(5, 5) == []
    assert harness.list_held_numbers() == [0]


def test_lost_vitals_are_repeated_before_the_repair_symbols():
    harness = SenderHarness()
    harness.start_window()
    assert harness.answer_burst(8, 2, flags=0)[:4] == [0, 0, 0, 10]


def test_window_is_held_above_the_loss_threshold_and_resumed_by_backfill():
    harness = SenderHarness()
    harness.start_window(Deliver("thrifty", hold_above=30))
    assert harness.answer_burst(5, 5) == []
    assert harness.poll_burst() == [*range(10, 15)]
    assert harness.encoder.sequence == 0


def test_timeouts_repeat_the_vitals_with_increasing_counts():
    harness = SenderHarness()
    harness.start_window()
    assert harness.time_out_round() == [[0] * 2, [0] * 6, [0] * 24]


def test_timeouts_send_new_repair_symbols_once_the_host_has_the_vitals():
    harness = SenderHarness()
    harness.start_window()
    assert harness.answer_burst(1, 9) == [10]
    assert harness.time_out_round() == [[11, 12], [13, 14, 15, 16]]


@pytest.mark.parametrize(
    ("priority", "expected", "reward_count"),
    [(50, [0, 0, 0], 3), (EMERGENCY_PRIORITY, [*range(10)], 4)],
)
def test_down_link_is_only_probed_except_in_an_emergency(priority, expected, reward_count):
    harness = SenderHarness()
    for _ in range(3):
        harness.start_window()
        harness.time_out_round()
    assert harness.start_window(priority=priority) == expected
    assert bool(harness.time_out_round()) == (priority == EMERGENCY_PRIORITY)
    assert len(harness.policy.rewards) == reward_count


@pytest.mark.parametrize(("rank_deficit", "expected_count"), [(10, 32), (0, 0)])
def test_feedback_during_a_burst_ends_it_only_if_decoded(rank_deficit, expected_count):
    harness = SenderHarness()
    harness.queue_window(k=64, is_stored=False)
    harness.sender.start_delivery(harness.entries[0], LEAN_PLAN, 0)
    harness.sender.start_next_burst(0)
    assert len(next(harness.sender.burst)) == 32
    harness.send_feedback(rank_deficit, 32)
    assert sum(map(len, harness.sender.burst)) == expected_count


def test_authentication_failure_restarts_the_window_with_a_new_sequence():
    harness = SenderHarness()
    harness.start_window()
    assert harness.answer_burst(10, 10, flags=frames.AUTH_FAILED) == [*range(10)]
    assert harness.encoder.sequence == 1


def test_large_record_is_sent_in_parts():
    harness = SenderHarness()
    assert len(harness.start_window(k=262)) == 255
    assert harness.answer_burst(0, 255) == [*range(10)]
    assert (harness.encoder.sequence, harness.list_held_numbers()) == (1, [0])
    assert harness.answer_burst(0, 10) == []
    assert harness.log.count_windows() == 0


def test_completion_bitmap_acknowledges_a_window_whose_feedback_was_lost():
    harness = SenderHarness()
    for _ in range(3):
        harness.start_window()
    harness.send_feedback(4, 6, bitmap=0b10)
    assert harness.list_held_numbers() == [1, 2]


def test_backfill_sends_vitals_only_then_emergencies_then_the_oldest():
    harness = SenderHarness()
    for k, priority in ((5, 10), (6, 90), (7, EMERGENCY_PRIORITY), (1, 50)):
        harness.queue_window(k, priority)
    burst_lengths = [len(harness.poll_burst())]
    while burst := harness.answer_burst(0, burst_lengths[-1]):
        burst_lengths.append(len(burst))
    assert burst_lengths == [1, 7, 5, 6]
    assert harness.log.count_windows() == 0


@pytest.mark.parametrize(
    ("previous_loss", "k", "is_sent"), [(0, 10, True), (200, 10, False), (200, 240, True)]
)
def test_backfill_waits_for_baseline_loss_until_the_queue_is_half_full(previous_loss, k, is_sent):
    harness = SenderHarness()
    for _ in range(6):
        harness.queue_window(k)
    harness.situation.forecast.loss = previous_loss
    harness.start_window()
    assert bool(harness.answer_burst(0, 10)) == is_sent


def test_window_evicted_from_the_transfer_table_gets_a_new_sequence():
    harness = SenderHarness()
    for _ in range(MAX_OPEN_TRANSFERS + 1):
        harness.start_window()
    transfers = harness.sender.transfers
    assert transfers.load_entry(harness.entries[1]).sequence == 1
    assert transfers.load_entry(harness.entries[0]).sequence == MAX_OPEN_TRANSFERS + 1


def test_pipelined_backfill_keeps_six_windows_in_flight():
    harness = SenderHarness(flags=session_config.PIPELINE_BACKFILL)
    for _ in range(8):
        harness.queue_window(k=3)
    assert harness.poll_burst() == [0, 1, 2] * 6
    # Windows 3 and 4 are complete, and window 5 lacks a symbol.
    assert harness.answer_burst(1, 2, bitmap=0b11) == [3]
    assert harness.answer_burst(0, 3) == [0, 1, 2] * 2
    assert harness.list_held_numbers() == [0, 1, 2, 6, 7]


def test_sequence_window_is_exceeded_without_confirmation():
    transfers = SenderHarness().sender.transfers
    for _ in range(frames.SEQUENCE_WINDOW):
        transfers.allocate_sequence()
    assert not transfers.is_sequence_window_exceeded()
    transfers.allocate_sequence()
    assert transfers.is_sequence_window_exceeded()


@given(st.integers(0, 2**29), st.integers(0, 0xFFFF))
def test_unwrap_sequence_restores_any_recent_sequence(sequence, age):
    transfers = SenderHarness().sender.transfers
    transfers._next_sequence = sequence + age + 1
    assert transfers.unwrap_sequence(sequence & 0xFFFF) == sequence


@given(
    k=st.integers(3, 255),
    spare=st.integers(0, 200),
    hold_above=st.integers(0, 100),
    deadline_ms=st.integers(50, 6000),
    loss_percent=st.integers(0, 100),
    seed=st.integers(0, 2**16),
)
@example(k=255, spare=0, hold_above=100, deadline_ms=6000, loss_percent=80, seed=0)
def test_round_respects_the_deadline_the_budget_and_the_index_range(
    k, spare, hold_above, deadline_ms, loss_percent, seed
):
    rng, harness = random.Random(seed), SenderHarness(deadline_ms)
    burst = harness.start_window(Deliver("plan", spare, hold_above), k=k)
    sent_count, received = 0, []
    while burst:
        assert max(burst) <= frames.MAX_SYMBOL_INDEX
        # The first burst always contains the source symbols, even past the deadline.
        assert sent_count == 0 or harness.now_ms <= deadline_ms
        sent_count += len(burst)
        received += [index for index in burst if 100 * rng.random() >= loss_percent]
        if received and 100 * rng.random() >= loss_percent:
            rank_deficit = max(0, harness.encoder.k - len(set(received)))
            flags = frames.VITALS_RECEIVED * (0 in received)
            harness.send_feedback(rank_deficit, len(received), flags)
        burst = harness.poll_burst()
    assert sent_count <= 6 * frames.round_up_to_size_class(k) + 40
    assert len(harness.policy.rewards) == 1
    assert harness.log.count_windows() == 1 or len(set(received)) >= harness.encoder.k
