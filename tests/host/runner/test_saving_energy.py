"""`--sensing adaptive` and `--waveform bounded`, from the source to the run file."""

import numpy as np
import pytest

import pirlink
from pirlink.errors import PolicyError
from pirnode.policies.base import Deliver, Policy
from tests.host.source_values import read_physical_values


def create_policy(level):
    class FixedLevel(Policy):
        def choose(self, situation):
            return Deliver("lean")

        def choose_ppg_level(self, situation):
            return level

    return FixedLevel


def run_windows(path, **options):
    result = pirlink.run(pirlink.Settings(channel="none", **options), path)
    with pirlink.Run(path) as run:
        return result, run.windows(), {name: run.signal(name)[1] for name in run.channels}


def test_window_without_ppg_is_neither_a_fault_nor_a_loss(tmp_path):
    result, windows, signals = run_windows(tmp_path / "run.db", sensing="adaptive", windows=48)
    is_off = windows["state_ppg"] == "off"
    assert 0.3 < is_off.mean() < 0.9
    assert (result.lost, result.summary.waveform_delivered) == ([], 1)
    assert windows["reward"].max() < 1
    assert "asystole" not in result.rhythms
    np.testing.assert_array_equal(np.isnan(signals["ppg"]).reshape(48, -1).all(axis=1), is_off)
    assert (windows["ppg_level"][is_off] == 0).all()
    assert windows["energy_j"][is_off].max() < windows["energy_j"][~is_off].min()
    follows_failure = (windows["state_ecg"] != "good").shift(fill_value=False)
    assert follows_failure.any()
    assert not is_off[follows_failure].any()


def test_users_policy_chooses_the_level(tmp_path):
    options = {"policy": create_policy(1), "sensing": "adaptive", "windows": 3, "rhythm": False}
    _, windows, _ = run_windows(tmp_path / "run.db", **options)
    assert windows["ppg_level"].tolist() == [2, 1, 1]
    assert (windows["state_ppg"] == "good").all()


def test_invalid_level_is_reported(tmp_path):
    with pytest.raises(PolicyError, match="choose_ppg_level returned 3"):
        run_windows(tmp_path / "run.db", policy=create_policy(3), sensing="adaptive", rhythm=False)


@pytest.mark.parametrize(
    ("options", "is_lossless"),
    [({}, True), ({"waveform": "bounded"}, False), ({"policy": "fixed-rate"}, False)],
)
def test_stored_samples_are_within_the_stored_bound(tmp_path, options, is_lossless):
    _, windows, signals = run_windows(tmp_path / "run.db", windows=24, rhythm=False, **options)
    source = pirlink.open_source("synthetic", windows=24)
    for name, values in signals.items():
        errors = np.abs(values - read_physical_values(source, name)).reshape(24, -1).max(axis=1)
        assert (errors <= windows[f"max_error_{name}"] + 1e-12).all()
        assert (windows[f"max_error_{name}"] == 0).all() == is_lossless
