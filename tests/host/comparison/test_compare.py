import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pirlink
from pirlink import PirlinkError, Settings
from pirlink.comparison.estimates import estimate_mean
from pirlink.models.channel import ChannelModel, ChannelState
from pirlink.models.cost_table import load_costs

SHORT_SETTINGS = Settings("paper", windows=24, rhythm=False)


@pytest.fixture(scope="module")
def paper_comparison():
    return pirlink.compare(Settings("paper", windows=600, rhythm=False), seeds=2, jobs=1)


@pytest.mark.parametrize(
    ("policy", "energy_j", "latency_ms"),
    [
        ("fixed-rate", 0.0958096, 117.426),
        ("always-local", 0.1198864, 142.050),
        ("always-edge", 0.1198864, 122.264),
    ],
)
def test_fixed_policy_matches_published_energy_and_latency(
    paper_comparison, policy, energy_j, latency_ms
):
    assert paper_comparison.policies[policy]["energy_j"].mean == pytest.approx(energy_j, abs=1e-9)
    assert paper_comparison.policies[policy]["latency_ms"].mean == pytest.approx(
        latency_ms, abs=5e-4
    )


def test_reward_ranking_on_paper_channel(paper_comparison):
    reward = {name: metrics["reward"].mean for name, metrics in paper_comparison.policies.items()}
    assert reward["adaptive"] > 1.5 * reward["oracle"]
    assert reward["oracle"] > max(reward["linucb"], reward["thompson"], reward["heuristic"])
    assert min(reward["linucb"], reward["thompson"]) > reward["always-edge"]
    assert (
        paper_comparison.policies["adaptive"]["energy_j"].mean
        < 0.6 * paper_comparison.policies["linucb"]["energy_j"].mean
    )


def test_differences_are_paired_with_the_baseline(paper_comparison):
    assert paper_comparison.baseline == "linucb"
    difference = (
        paper_comparison.policies["oracle"]["reward"].mean
        - paper_comparison.policies["linucb"]["reward"].mean
    )
    assert paper_comparison.differences["oracle"]["reward"].mean == pytest.approx(difference)
    assert len(paper_comparison.regimes["linucb"]) == 6
    assert len(paper_comparison.curves["linucb"]) == len(paper_comparison.curve_windows) == 60


@pytest.mark.parametrize(
    "channel",
    [
        ChannelModel(
            0.05, 0.2, ChannelState(erasure=0.01), ChannelState(erasure=0.7), step="packet"
        ),
        ChannelModel(0.0, 1.0, ChannelState(erasure=0.15)),
    ],
)
def test_adaptive_has_highest_reward_on_other_channels(channel):
    settings = Settings("paper", channel=channel, windows=200, rhythm=False)
    estimates = pirlink.compare(settings, ["adaptive", "linucb", "heuristic"], 1, jobs=1).policies
    rewards = [metrics["reward"].mean for metrics in estimates.values()]
    assert rewards[0] > max(rewards[1:]) + 0.1


def test_interval_uses_student_t_quantile():
    estimate = estimate_mean([1.0, 2.0, None, 3.0])
    assert (estimate.mean, estimate.ci95) == (2, pytest.approx(4.302653 / 3**0.5))
    assert estimate_mean([5.0]).ci95 is None


def test_ablation_covers_each_feature_group():
    settings = dataclasses.replace(SHORT_SETTINGS, windows=80)
    ablations = pirlink.compare(
        settings, ["linucb", "fixed-rate"], 1, ablate=True, jobs=1
    ).ablations
    assert list(ablations) == ["linucb"]
    assert list(ablations["linucb"]) == ["piv", "wireless", "energy", "compute"]
    assert ablations["linucb"]["wireless"]["reward"].mean != 0


def test_result_is_independent_of_process_count():
    serial, parallel = (
        pirlink.compare(SHORT_SETTINGS, ["adaptive", "linucb"], 2, jobs=jobs) for jobs in (1, 2)
    )
    assert serial == parallel


def test_worker_exception_propagates_to_caller():
    with pytest.raises(PirlinkError, match="missing"):
        pirlink.compare(Settings("missing.edf", rhythm=False), ["adaptive"], 2, jobs=2)


def test_compare_accepts_numpy_and_path_arguments(tmp_path):
    policy_path = Path(__file__).parents[3] / "examples" / "policy.py"
    settings = Settings(
        "paper",
        windows=np.int64(4),
        rhythm=False,
        channel=ChannelModel(np.float64(0.1), good=ChannelState(erasure=np.float32(0.25))),
        costs=dataclasses.replace(load_costs("paper"), packet_j=np.float64(1e-3)),
    )
    comparison = pirlink.compare(
        settings,
        np.array(["rule", policy_path]),
        np.int64(2),
        baseline=policy_path,
        jobs=np.int64(1),
        out=tmp_path / "trials.db",
    )
    assert list(comparison.policies) == ["rule", str(policy_path)]
    assert (comparison.baseline, comparison.seeds) == (str(policy_path), 2)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"seeds": 2.5}, "--seeds must be an integer of at least 1, got 2.5"),
        ({"jobs": 0}, "--jobs must be an integer of at least 1, got 0"),
        ({"baseline": "best"}, "best .* one of adaptive"),
        ({"resume": True}, "--resume requires"),
        ({"out": "missing/trials.db"}, "choose another --out"),
    ],
)
def test_compare_rejects_invalid_argument(arguments, expected_message):
    with pytest.raises(PirlinkError, match=expected_message):
        pirlink.compare(SHORT_SETTINGS, **arguments)


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_policy_output_does_not_corrupt_json(tmp_path, jobs):
    (tmp_path / "verbose.py").write_text(
        "from pirnode.policies.base import Deliver, Policy\n"
        "class UserPolicy(Policy):\n"
        "    def choose(self, situation):\n"
        "        print('policy output')\n"
        "        return Deliver('plain')\n"
    )
    arguments = ["--policies", "verbose.py", "--seeds", "2", "--windows", "2", "--jobs", jobs]
    process = subprocess.run(
        [sys.executable, "-m", "pirlink", "compare", *arguments, "--json"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    assert list(json.loads(process.stdout)["policies"]) == ["verbose.py"]
    assert "policy output" in process.stderr
