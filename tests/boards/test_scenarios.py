"""Scenarios for a virtual board and, with `pytest tests/boards --board=PORT`, a physical one."""

import pytest

from pirlink.models.channel import ChannelModel, ChannelState
from pirlink.sources import open_source
from pirlink.transport.command_session import open_command_session
from pirnode import energy_trials
from pirnode.wire import frames

on_each_transport = pytest.mark.parametrize("device", ["serial", "ble"])
LOSSY_CHANNEL = ChannelModel(0.3, 0.3, ChannelState(erasure=0.1), ChannelState(erasure=0.5))


def get_expected_codes(channel, window_count):
    source = open_source("synthetic", windows=window_count)
    return [getattr(window, channel).tolist() for window in source.windows()]


@on_each_transport
def test_injected_source_gives_same_results_as_emulator(pirlink_board, device):
    columns = ("hr_bpm", "sqi_ecg", "sqi_ppg", "piv", "payload_bytes", "reference_bpm")
    pirlink_board.run("synthetic", "emulator", 2, frame=20, channel="none")
    expected = [pirlink_board.read_column(name) for name in columns]
    result = pirlink_board.run("synthetic", device, 2)
    assert [pirlink_board.read_column(name) for name in columns] == expected
    assert pirlink_board.read_codes("ecg") == get_expected_codes("ecg", 2)
    assert pirlink_board.read_codes("ppg") == get_expected_codes("ppg", 2)
    assert result.summary.waveform_on_time == 1


@on_each_transport
def test_emulated_erasures_lose_no_sample(pirlink_board, device):
    pirlink_board.run("synthetic", device, 3, channel=LOSSY_CHANNEL, frame=20)
    assert pirlink_board.read_codes("ecg") == get_expected_codes("ecg", 3)
    assert (
        sum(pirlink_board.read_column("packets"))
        > 1.15 * sum(pirlink_board.read_column("payload_bytes")) / 16
    )


@on_each_transport
def test_paper_policy_sends_each_window_once(pirlink_board, device):
    result = pirlink_board.run("clip", device, 3, policy="fixed-rate")
    assert result.summary.waveform_delivered == 1
    assert len(set(pirlink_board.read_column("packets"))) == 1
    assert pirlink_board.read_column("feedback_packets") == [1, 1, 1]


@on_each_transport
def test_resumed_run_receives_queued_windows(pirlink_board, device):
    pirlink_board.schedule_ctrl_c(22)
    assert pirlink_board.run("clip", device, None).interrupted
    pirlink_board.sleep(24)
    result = pirlink_board.run("clip", device, 7, resume=True)
    assert (result.summary.windows, result.summary.waveform_delivered) == (7, 1)
    assert pirlink_board.read_column("waveform")[2:4] == ["late", "late"]
    assert pirlink_board.read_column("start_s") == pytest.approx(range(0, 56, 8), abs=0.1)


def test_resumed_recording_continues_at_next_window(pirlink_board):
    pirlink_board.schedule_ctrl_c(6)
    assert pirlink_board.run("synthetic", "serial", 2).interrupted
    pirlink_board.run("synthetic", "serial", 2, resume=True)
    assert pirlink_board.read_codes("ppg") == get_expected_codes("ppg", 2)


@on_each_transport
def test_command_starts_energy_trial(pirlink_board, device):
    done_frame = bytes([frames.FILLER, energy_trials.DONE])
    with open_command_session(
        f"serial:{pirlink_board.port}" if device == "serial" else device
    ) as session:
        session.send_command(bytes([energy_trials.FIRST_BURST + 1]))
        received_frames = session.receive_frames(10, until=done_frame.__eq__)
    filler_frames = [frame for frame in received_frames if frame[0] == frames.FILLER]
    assert filler_frames[-1] == done_frame
    assert len(filler_frames) - 1 == energy_trials.REPEAT_COUNTS[energy_trials.FIRST_BURST + 1]
    # The board ends the trials with its radio off, and does not respond meanwhile.
    radio_off_ms = energy_trials.RADIO_OFF_TRIAL_COUNT * energy_trials.TRIAL_MS
    radio_off_ms += energy_trials.ASLEEP_TRIAL_COUNT * energy_trials.ASLEEP_TRIAL_MS
    pirlink_board.sleep(radio_off_ms / 1000 + 10)
    assert pirlink_board.run("clip", device, 1).summary.waveform_delivered == 1
