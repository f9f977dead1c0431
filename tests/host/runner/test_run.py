import dataclasses
from pathlib import Path

import numpy as np
import pytest

import pirlink
from pirlink import PirlinkError, Run, Settings
from pirlink.models.channel import ChannelModel, ChannelState, Outage
from pirlink.runfile.schema import CHANNELS
from pirlink.sources import open_source
from pirnode.log.block_device import RAM_LOG_BYTES


def run_source(path, source="synthetic", **options):
    return pirlink.run(Settings(str(source), rhythm=False, **options), path)


def create_outage_channel(start_s, duration_s):
    return ChannelModel(outages=(Outage(start_s, duration_s),))


def verify_stored_windows(path, source, dropped_bits=0, **options):
    """Assert that each stored waveform equals the source's, and return the stored indices."""
    source_windows = list(open_source(source, **options).windows())
    stored = set()
    with Run(path) as run:
        for channel in CHANNELS:
            for block in run.iter_blocks(channel):
                expected_codes = getattr(source_windows[block.window], channel)
                np.testing.assert_array_equal(
                    block.codes, np.maximum(expected_codes >> dropped_bits, dropped_bits > 0)
                )
                stored.add(block.window)
    return stored


@pytest.mark.parametrize("frame", [20, 68, 244])
def test_every_sample_of_recording_is_delivered(dataset_directory, tmp_path, frame):
    source = dataset_directory / "bidmc" / "bidmc01"
    result = run_source(tmp_path / "a.db", source, frame=frame, seed=3)
    assert verify_stored_windows(result.path, source) == set(range(60))
    with Run(result.path) as run:
        assert run.packets().erased.any()


def test_single_shot_policy_stores_8_bit_samples_and_loses_some_windows(
    dataset_directory, tmp_path
):
    source = dataset_directory / "bidmc" / "bidmc01"
    result = run_source(tmp_path / "a.db", source, policy="fixed-rate", seed=3)
    stored = verify_stored_windows(result.path, source, dropped_bits=4)
    lost = {window for first, last in result.lost for window in range(first, last + 1)}
    assert stored and lost
    assert stored == set(range(60)) - lost


@pytest.mark.parametrize(("frame", "queue"), [(20, RAM_LOG_BYTES), (68, None)])
def test_four_minute_outage_loses_no_sample(dataset_directory, tmp_path, frame, queue):
    source = dataset_directory / "bidmc" / "bidmc02"
    result = run_source(
        tmp_path / "a.db", source, channel=create_outage_channel(80, 240), frame=frame, queue=queue
    )
    assert verify_stored_windows(result.path, source) == set(range(60))
    with Run(result.path) as run:
        assert (run.windows().waveform[9:39] == "late").all()


def test_one_hour_outage_keeps_all_vitals_and_reports_lost_waveforms(tmp_path):
    channel = create_outage_channel(80, 3600)
    result = run_source(tmp_path / "a.db", windows=520, channel=channel, queue=65536)
    stored = verify_stored_windows(result.path, "synthetic", windows=520)
    lost = {window for first, last in result.lost for window in range(first, last + 1)}
    assert stored == set(range(520)) - lost
    with Run(result.path) as run:
        windows = run.windows()
    outage_windows, dropped = windows[9:459], windows[windows.waveform == "dropped"]
    backfilled = outage_windows[outage_windows.waveform == "late"]
    assert set(dropped.window) == lost
    assert (windows.vitals != "missing").all()
    assert backfilled.payload_bytes.sum() > 0.6 * 65536
    assert backfilled.piv.median() >= dropped.piv.median()


def test_high_loss_misses_deadlines_but_delivers_every_waveform():
    summary = run_source(
        None, windows=120, channel=ChannelModel(0.0, 1.0, ChannelState(erasure=0.5))
    ).summary
    assert summary.waveform_on_time < 0.5
    assert summary.waveform_delivered == 1
    assert summary.latency_ms < 150


def test_packet_energy_sums_to_window_energy(tmp_path):
    with Run(run_source(tmp_path / "a.db", windows=100, seed=3).path) as run:
        windows, packets = run.windows(), run.packets()
    packet_energy_j = packets.groupby("window").energy_j.sum().to_numpy()
    np.testing.assert_allclose(packet_energy_j, windows.packets_j + windows.feedback_j)
    parts = windows[["packets_j", "feedback_j", "compute_j", "idle_j"]]
    np.testing.assert_allclose(parts.sum(axis=1), windows.energy_j)
    assert packets.time_s.is_monotonic_increasing


def test_waveform_mode_controls_what_is_sent():
    def run_with_mode(waveform):
        costs = dataclasses.replace(Settings().cost_table, energy_weight=12.0, battery_j=1e6)
        return run_source(None, windows=150, waveform=waveform, costs=costs).summary

    always, worthwhile, never = map(run_with_mode, ("always", "worthwhile", "never"))
    assert always.waveform_delivered == 1 > worthwhile.waveform_delivered > 0
    assert never.waveform_delivered == 0
    assert always.packets > worthwhile.packets > never.packets
    assert never.vitals_on_time > 0.95


def test_edge_placement_computes_heart_rate_on_host(tmp_path):
    result = run_source(tmp_path / "a.db", windows=30, policy="always-edge", channel="none")
    with Run(result.path) as run:
        windows = run.windows()
    assert (windows.hr_bpm - windows.reference_bpm).abs().median() < 0.5


def test_empty_battery_is_reported_and_run_continues():
    costs = dataclasses.replace(Settings().cost_table, battery_j=1.0)
    result = run_source(None, windows=20, policy="fixed-rate", costs=costs)
    assert (result.battery_spent_s, result.summary.windows) == (88, 20)


def test_user_policy_file_is_used(tmp_path):
    example = Path(__file__).parents[3] / "examples" / "policy.py"
    assert run_source(None, windows=20, policy=str(example)).summary.waveform_delivered == 1
    policy = tmp_path / "mine.py"
    policy.write_text(
        "from pirnode.policies.base import Policy, SendOnce\n"
        "class UserPolicy(Policy):\n"
        "    def choose(self, situation):\n"
        "        return SendOnce('mine', 5)\n"
    )
    assert run_source(None, windows=5, policy=str(policy)).summary.packets == 37


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("def (", "SyntaxError"),
        ("x = 1", "no class UserPolicy"),
        (
            "from pirnode.policies.base import Policy\n"
            "class UserPolicy(Policy):\n"
            "    def choose(self, situation): return 1 // 0\n",
            "ZeroDivisionError",
        ),
    ],
)
def test_failing_policy_reports_cause_and_leaves_no_file(tmp_path, text, cause):
    (tmp_path / "mine.py").write_text(text)
    with pytest.raises(PirlinkError, match=cause):
        run_source(tmp_path / "a.db", windows=3, policy=str(tmp_path / "mine.py"))
    assert [path.name for path in tmp_path.iterdir()] == ["mine.py"]
