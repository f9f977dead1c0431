"""Energy trials: replaces the node while a power meter records, and runs one trial per command.

Four marker pins output the running trial's marker, then DONE or ABORTED, so a current trace can
be analyzed without a log. Trials use a synthetic signal and do not touch the node's hold queue
or policy, so none of the wearer's data is lost or transmitted.
"""

import pircore
from pirnode import policies, ticks
from pirnode.link.session import Session
from pirnode.policies.base import Q16_ONE, Situation
from pirnode.window import NOMINAL_SAMPLES, Window
from pirnode.wire import frames, record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence

    from pirnode.node import Node

# Marker values. A command is three bytes: a trial's marker, then the delays in ms to add before
# and after the trial. The host randomizes them to decorrelate trials from BLE connection events.
RADIO_OFF = 1
CONNECTED = 2
FIRST_BURST = 3
FIRST_FEEDBACK = 7
ASSESS = 9
DECIDE = 10
COMPRESS = 11
SEAL = 12
ENCODE = 13
ABORTED = 14
DONE = 15
# Four pins have no more values, so a trial whose number has the bit EXTENDED is announced by the
# marker PREFIX, for SETTLE_MS.
PREFIX = 0
EXTENDED = 16
# The radio and the sensors are off.
ASLEEP = EXTENDED + RADIO_OFF
# Bursts of MAX_FRAME_BYTES frames.
FIRST_LARGE_BURST = EXTENDED + FIRST_BURST
TRIAL_LIMIT = FIRST_LARGE_BURST + 2

# Indexed by trial: frames to send, frames to receive, or repetitions of the stage.
REPEAT_COUNTS = bytes((0, 0, 0, 16, 48, 96, 160, 12, 36, 8, 128, 16, 32, 32, 0, 0, 0, 0, 0, 16, 48))
SYMBOL_BYTES = frames.MIN_FRAME_BYTES - frames.HEADER_BYTES
SOURCE_SYMBOL_COUNT = 160
REPAIR_SYMBOL_COUNT = 32
RADIO_OFF_TRIAL_COUNT = 8
ASLEEP_TRIAL_COUNT = 3
_GENERATION_BYTES = SOURCE_SYMBOL_COUNT * SYMBOL_BYTES

# Delay before a trial, so that it excludes the energy of the command and its acknowledgement.
SETTLE_MS = 60
TRIAL_MS = 550
# Long, because the CPU's work at a trial's ends is large beside the sleep current.
ASLEEP_TRIAL_MS = 4000
# Delay after the last frame, since a queued frame is transmitted several connection events later.
_TAIL_MS = 400
_FEEDBACK_TIMEOUT_MS = 10000
_MAX_SLEEP_MS = 900


def _generate_test_signal(window: Window) -> None:
    """Fill `window` with a noisy 75 bpm ECG and PPG. A flat signal would understate the cost."""
    noise = 1
    for index in range(NOMINAL_SAMPLES):
        phase = index % 100
        noise = noise * 75 % 65537
        waves = 200 * max(0, 4 - abs(phase - 20)) + max(0, 144 - (phase - 52) ** 2)
        window.ecg.samples[index] = 1800 + waves + noise % 16
        phase = (phase + 55) % 100
        window.ppg.samples[index] = 1500 + min(48 * phase, 12 * (100 - phase)) + noise // 16 % 8
    for channel in window.ecg, window.ppg:
        channel.count, channel.bits, channel.lead_off = NOMINAL_SAMPLES, 12, False


class EnergyTrialRunner:
    """Has the same interface to the board as a Node.

    After a disconnect it runs the radio-off trials, then the sleep trials, and sets `is_finished`.

    Args:
        node: The node to replace. Its encoder and buffers are reused, to save heap.
        set_marker: Outputs a marker on the pins.
        window: Overwritten with the test signal.

    Attributes:
        is_running: Whether a trial is being measured.
        needs_sensors_off: Whether the board must stop its sensors, for the sleep trials.
    """

    def __init__(self, node: "Node", set_marker: "Callable[[int], None]", window: Window) -> None:
        self._node = node
        self._set_marker = set_marker
        self._window = window
        _generate_test_signal(window)
        # The node's next session binds the encoder to new keys.
        node.encoder.bind_session(Session(b"", b"", b""), frames.MIN_FRAME_BYTES)
        # These keys are not secret, so overwrite the wearer's data in the buffer.
        pircore.copy_bytes(node.work_buffer, 0, window.ecg.samples, 0, _GENERATION_BYTES)
        self._repair_symbols = bytearray(REPAIR_SYMBOL_COUNT * SYMBOL_BYTES)
        self._situation = Situation(lambda: SOURCE_SYMBOL_COUNT)
        self._policy = policies.create_policy(node.policy.config, None) if node.policy else None
        self.run_stage(ASSESS)
        self.run_stage(SEAL)
        self._burst: Iterable[list[memoryview]] = ()
        self._trial = self._pending_feedback_count = self._pending_radio_off_count = 0
        self._timer_start_ms = self._timer_ms = self._extra_ms = 0
        self.is_running = self.needs_sensors_off = self.is_finished = False
        self._is_prefix_due = False
        set_marker(DONE)

    def submit_window(self, window: Window, now_ms: int) -> None:
        """Discard `window` but count it, so that later window numbers still match the time."""
        self._node.next_window_number += 1

    def receive_frame(self, frame: "bytes | bytearray | memoryview", now_ms: int) -> None:
        """Handle commands and feedback. A handshake would rebind the encoder, so it is ignored."""
        kind = frame[0] if len(frame) else 0
        if kind == frames.COMMAND or kind == frames.REPORT:
            self._node.receive_frame(frame, now_ms)
        if self.is_running and self._pending_feedback_count and kind == frames.REPORT:
            self._pending_feedback_count -= 1
            if not self._pending_feedback_count:
                self._start_timer(now_ms, _TAIL_MS + self._extra_ms)

    def poll_frames(self, now_ms: int) -> "Sequence[bytes | memoryview]":
        """Advance the current trial, and return its next batch of FILLER frames, if any."""
        for batch in self._burst:
            for frame in batch:
                frame[0] = frames.FILLER
            return batch
        if self._burst:
            self._burst = ()
            self._start_timer(now_ms, max(_TAIL_MS + self._extra_ms, self.get_wait_ms(now_ms)))
        if self.get_wait_ms(now_ms):
            return ()
        if self.is_running:
            return self._end_trial()
        if self._is_prefix_due:
            self._is_prefix_due = False
            self._set_marker(PREFIX)
            self._start_timer(now_ms, SETTLE_MS)
            return ()
        if self._trial:
            self._start_trial(now_ms)
            return self.poll_frames(now_ms)
        command, self._node.pending_command = self._node.pending_command, None
        self._start_timer(now_ms, SETTLE_MS)
        if self._pending_radio_off_count:
            self.needs_sensors_off = self._pending_radio_off_count <= ASLEEP_TRIAL_COUNT
            self._trial = ASLEEP if self.needs_sensors_off else RADIO_OFF
        elif command and (
            CONNECTED <= command[0] < ABORTED or FIRST_LARGE_BURST <= command[0] < TRIAL_LIMIT
        ):
            self._trial, self._extra_ms = command[0], command[2]
            self._timer_ms += command[1]
        self._is_prefix_due = self._trial >= EXTENDED
        return ()

    def get_wait_ms(self, now_ms: int) -> int:
        """Return at most _MAX_SLEEP_MS, so the main loop wakes at the same rate in every trial."""
        if self._trial:
            remaining_ms = self._timer_ms - ticks.get_elapsed_ms(self._timer_start_ms, now_ms)
            return max(0, min(remaining_ms, _MAX_SLEEP_MS))
        return 0 if self._pending_radio_off_count or self._node.pending_command else _MAX_SLEEP_MS

    def handle_disconnect(self) -> None:
        """Abort the current trial, and schedule the radio-off trials."""
        self._node.handle_disconnect()
        self._node.pending_command = None
        if self.is_running or self._trial >= EXTENDED:
            self._set_marker(ABORTED)
        self._burst = ()
        self._trial = self._pending_feedback_count = self._extra_ms = 0
        self.is_running = self._is_prefix_due = False
        self._pending_radio_off_count = RADIO_OFF_TRIAL_COUNT + ASLEEP_TRIAL_COUNT

    def run_stage(self, stage: int) -> None:
        """Run the processing stage with the marker `stage` once, on the test signal."""
        node, situation = self._node, self._situation
        buffer = node.work_buffer
        if stage == ASSESS:
            situation.set_assessment(node.analyzer.analyze_window(self._window), 100)
        elif stage == DECIDE and self._policy:
            self._policy.choose(situation)
            self._policy.learn(Q16_ONE // 2)
        elif stage == COMPRESS:
            record.write_compressed_record(buffer, self._window, situation.found, 0, node.scratch)
        elif stage == SEAL:
            content_bytes = _GENERATION_BYTES - frames.GENERATION_OVERHEAD_BYTES
            node.encoder.load_generation(
                0, buffer, 0, 0, frames.VITALS_BLOCK_BYTES + 1, content_bytes
            )
        elif stage == ENCODE:
            k, repair = SOURCE_SYMBOL_COUNT, self._repair_symbols
            pircore.rlnc_encode(
                repair, buffer, node.scratch, k, SYMBOL_BYTES, 0, k, REPAIR_SYMBOL_COUNT
            )

    def _start_trial(self, now_ms: int) -> None:
        trial, repeat_count = self._trial, REPEAT_COUNTS[self._trial]
        self.is_running = True
        self._start_timer(now_ms, ASLEEP_TRIAL_MS if trial == ASLEEP else TRIAL_MS + self._extra_ms)
        self._set_marker(trial % EXTENDED)
        if trial >= FIRST_LARGE_BURST:
            frame = memoryview(bytearray(frames.MAX_FRAME_BYTES))
            self._burst = iter(([frame] * repeat_count,))
        elif trial >= ASSESS:
            for _ in range(repeat_count):
                self.run_stage(trial)
        elif trial >= FIRST_FEEDBACK:
            self._pending_feedback_count = repeat_count
            self._start_timer(now_ms, _FEEDBACK_TIMEOUT_MS)
        elif trial >= FIRST_BURST:
            self._burst = self._node.encoder.generate_burst(0, 0, repeat_count)

    def _end_trial(self) -> "Sequence[bytes]":
        outcome = ABORTED if self._pending_feedback_count else DONE
        self._set_marker(outcome)
        self._trial = self._pending_feedback_count = 0
        self.is_running = False
        if self._pending_radio_off_count:
            self._pending_radio_off_count -= 1
            if not self._pending_radio_off_count:
                self._finish_trials()
            return ()
        return (bytes((frames.FILLER, outcome)),)

    def _finish_trials(self) -> None:
        # Analyzing an empty window clears the analyzer's state from the test signal.
        self._window.ecg.count = self._window.ppg.count = 0
        self.run_stage(ASSESS)
        self.is_finished, self.needs_sensors_off = True, False

    def _start_timer(self, now_ms: int, duration_ms: int) -> None:
        self._timer_start_ms = now_ms
        self._timer_ms = duration_ms
