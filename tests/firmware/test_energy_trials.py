"""The energy trial runner, on a node that has one queued window."""

import pytest

from pirlink.emulation.loopback_link import drop_all_frames
from pirlink.energy.schedule import create_schedule
from pirlink.settings import Settings
from pirnode import energy_trials
from pirnode.energy_trials import EnergyTrialRunner
from pirnode.window import Window
from pirnode.wire import frames
from tests.synthetic_link import SyntheticLink


class TrialHarness:
    def __init__(self, bits=None):
        self.link = SyntheticLink(Settings(frame=20, bits=bits))
        self.keys = self.link.establish_session()
        self.link.send_window(uplink=drop_all_frames)
        self.markers, self.now_ms = [], 0
        self.runner = EnergyTrialRunner(self.link.node, self.markers.append, Window())

    def run_trial(self, marker, duration_ms=1000):
        frame = self.keys.build_frame(frames.COMMAND, bytes([marker]))
        self.runner.receive_frame(frame, self.now_ms)
        return self.collect_frames(duration_ms)

    def collect_frames(self, duration_ms):
        sent_frames, end_ms = [], self.now_ms + duration_ms
        while self.now_ms < end_ms:
            while batch := self.runner.poll_frames(self.now_ms):
                sent_frames += map(bytes, batch)
            self.now_ms += 10
        return sent_frames


@pytest.mark.parametrize(
    "marker", [energy_trials.CONNECTED, energy_trials.FIRST_BURST, energy_trials.ENCODE]
)
def test_trial_sets_its_marker_and_sends_only_its_frames(marker):
    harness = TrialHarness()
    *burst, last_frame = harness.run_trial(marker)
    assert harness.markers == [energy_trials.DONE, marker, energy_trials.DONE]
    assert last_frame == bytes([frames.FILLER, energy_trials.DONE])
    assert [len(frame) for frame in burst] == [20] * 16 * (marker == energy_trials.FIRST_BURST)


def test_trial_is_aborted_on_feedback_timeout_or_disconnect():
    harness = TrialHarness()
    harness.run_trial(energy_trials.FIRST_FEEDBACK, 11_000)
    harness.run_trial(energy_trials.CONNECTED, 200)
    harness.runner.handle_disconnect()
    assert harness.markers[2::2] == [energy_trials.ABORTED] * 2
    assert harness.collect_frames(20_000) == []
    assert harness.runner.is_finished
    radio_off = [energy_trials.RADIO_OFF, energy_trials.DONE]
    assert harness.markers[5:] == (
        radio_off * energy_trials.RADIO_OFF_TRIAL_COUNT
        + [energy_trials.PREFIX, *radio_off] * energy_trials.ASLEEP_TRIAL_COUNT
    )


def test_large_burst_has_a_prefix_marker_and_244_byte_frames():
    harness = TrialHarness()
    *burst, _ = harness.run_trial(energy_trials.FIRST_LARGE_BURST)
    assert harness.markers[1:3] == [energy_trials.PREFIX, energy_trials.FIRST_BURST]
    assert burst == [bytes([frames.FILLER]).ljust(244, b"\0")] * 16


def test_bursts_are_independent_of_the_wearers_data():
    longest_burst = energy_trials.FIRST_FEEDBACK - 1
    expected = TrialHarness(bits=12).run_trial(longest_burst)
    assert TrialHarness(bits=16).run_trial(longest_burst) == expected


def test_queued_windows_are_delivered_after_the_trials():
    harness = TrialHarness()
    for command in create_schedule(3, 0)[:12]:
        harness.run_trial(command[0], 11_000)
    harness.runner.handle_disconnect()
    link = harness.link
    assert not link.waveforms
    link.reset_connection()
    link.run_for()
    assert link.waveforms.keys() == link.submitted.keys()


def test_test_signal_does_not_affect_later_assessments():
    harness, reference_link = TrialHarness(), SyntheticLink(Settings(frame=20))
    harness.run_trial(energy_trials.ASSESS)
    harness.runner.handle_disconnect()
    harness.collect_frames(20_000)
    harness.link.send_window()
    reference_link.send_window(window=list(harness.link.submitted.values())[-1])
    actual, expected = harness.link.node.situation.found, reference_link.node.situation.found
    for name in ("hr", "sqi_ecg", "sqi_ppg", "beat_count"):
        assert getattr(actual, name) == getattr(expected, name)


def test_test_signal_has_a_heart_rate_of_75_bpm():
    assert TrialHarness().runner._situation.found.hr == pytest.approx(750, abs=5)
