"""Users' policies under CPython: objects, parameters, imports, errors and timeouts."""

import importlib.resources
import sys
import threading
from dataclasses import dataclass

import numpy as np
import pytest

import pirlink
from pirlink.policies.parameters import parse_assignments
from pirnode.policies.base import Deliver, Policy

HEADER = "from pirnode.policies.base import Deliver, Policy\n"


def run_policy(tmp_path, policy, **options):
    """Return the plan name of each window."""
    settings = pirlink.Settings(**{"windows": 3, "rhythm": False, "policy": policy} | options)
    pirlink.run(settings, tmp_path / "run.db", force=True)
    with pirlink.Run(tmp_path / "run.db") as run:
        return list(run.windows()["plan"])


def write_policy(directory, source):
    directory.mkdir(exist_ok=True)
    (directory / "policy.py").write_text(HEADER + source)
    return directory / "policy.py"


@dataclass
class CountingPolicy(Policy):
    label: str = "default"
    call_count: int = 0

    def choose(self, situation):
        self.call_count += 1
        return Deliver(self.label, spare=np.int64(5))


def test_class_and_instance_are_policies(tmp_path):
    assert run_policy(tmp_path, CountingPolicy) == ["default"] * 3
    assert run_policy(tmp_path, CountingPolicy, params={"label": "set"}) == ["set"] * 3
    instance = CountingPolicy("mine")
    assert run_policy(tmp_path, instance) == ["mine"] * 3
    assert instance.call_count == 3


@pytest.mark.parametrize("device", ["emulator", "micropython"])
@pytest.mark.parametrize(
    "members",
    [
        "level = 1",
        "def __init__(self, level=1): self.level = level",
        "def __init__(self, level): super().__init__(); self.level = level",
        "def __init__(self, terms, level=1): super().__init__(terms); self.level = level",
    ],
)
def test_parameter_reaches_attribute_or_argument(tmp_path, require_device, device, members):
    if device != "emulator":
        require_device(device)
    path = write_policy(
        tmp_path,
        f"class UserPolicy(Policy):\n    {members}\n    def choose(self, situation):\n"
        "        return Deliver('%d %d' % (self.level, self.config.seed + self.rng.random()))",
    )
    plans = run_policy(tmp_path, path, device=device, params={"level": np.int64(7)}, seed=4)
    assert plans == ["7 4"] * 3
    with pytest.raises(pirlink.SettingsError, match=r"--param lvl is not .* use .*level"):
        run_policy(tmp_path, path, device=device, params={"lvl": 7})


def test_assignments_are_parsed_as_literals():
    parsed = parse_assignments(["a=1", "b = 0.5", "c=true", "d=two words", "e=[1, 2]", "f="])
    assert parsed == {"a": 1, "b": 0.5, "c": True, "d": "two words", "e": [1, 2], "f": ""}
    with pytest.raises(pirlink.SettingsError, match="NAME=VALUE, not 'a'"):
        parse_assignments(["a"])


def test_large_file_imports_its_own_siblings_and_loads_its_files(tmp_path):
    source = f"""
from dataclasses import dataclass
from pathlib import Path
import policy_helpers
{"#" * 50_000}
@dataclass(frozen=True)
class UserPolicy(Policy):
    suffix: "str" = Path(__file__).with_name("suffix.txt").read_text()
    def choose(self, situation):
        return Deliver(policy_helpers.NAME + self.suffix)
"""
    original_path = list(sys.path)
    for name in ("first", "second"):
        path = write_policy(tmp_path / name, source)
        path.with_name("policy_helpers.py").write_text(f"NAME = {name!r}")
        path.with_name("suffix.txt").write_text("!")
        assert run_policy(tmp_path, path) == [f"{name}!"] * 3
    assert sys.path == original_path


def test_generator_follows_seed(tmp_path):
    class RandomPolicy(Policy):
        def choose(self, situation):
            return Deliver(str(self.rng.integers(10**9)))

    first, repeated, other = (run_policy(tmp_path, RandomPolicy, seed=s) for s in (1, 1, 2))
    assert first == repeated != other


@pytest.mark.parametrize("device", ["emulator", "micropython"])
@pytest.mark.parametrize(
    ("statement", "cause"), [("return 1 // 0", "ZeroDivisionError"), ("return (", "SyntaxError")]
)
def test_error_names_file_and_line(tmp_path, require_device, device, statement, cause):
    if device != "emulator":
        require_device(device)
    path = write_policy(
        tmp_path, f"class UserPolicy(Policy):\n    def choose(self, s):\n        {statement}\n"
    )
    with pytest.raises(pirlink.PolicyError, match=rf"policy\.py.*line 4.*{cause}"):
        run_policy(tmp_path, path, device=device)


def test_endless_loop_times_out_and_stops(tmp_path):
    class EndlessPolicy(Policy):
        timeout_s = 0.5

        def choose(self, situation):
            self.thread = threading.current_thread()
            while True:
                self.value = 1

    policy = EndlessPolicy()
    with pytest.raises(pirlink.PolicyError, match=r"timed out after 0.5 s in test_desktop_pol"):
        run_policy(tmp_path, policy)
    policy.thread.join(30)
    assert not policy.thread.is_alive()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import numpy", "line 2 uses the module numpy"),
        ("from dataclasses import dataclass", "line 2 uses the module dataclasses"),
        ("#" * 20_000, "at most 16,384"),
    ],
    ids=["numpy", "dataclasses", "size"],
)
def test_desktop_features_are_rejected_for_micropython(tmp_path, source, message):
    with pytest.raises(pirlink.PolicyError, match=message):
        run_policy(tmp_path, write_policy(tmp_path, source), device="qemu")


@pytest.mark.parametrize(
    ("group", "expression"),
    [
        ("piv", "situation.worth, situation.found.sqi_ecg"),
        ("wireless", "situation.forecast.loss"),
        ("energy", "situation.battery_percent"),
        ("compute", "situation.symbols()"),
    ],
)
def test_ablation_makes_feature_constant(tmp_path, group, expression):
    class EchoPolicy(Policy):
        def choose(self, situation):
            return Deliver(str(eval(expression)))

    channel = importlib.resources.files("pirlink.examples") / "steady.toml"
    options = {"source": "paper", "windows": 30, "channel": channel}
    assert len(set(run_policy(tmp_path, EchoPolicy, **options))) > 1
    assert len(set(run_policy(tmp_path, EchoPolicy, hide=group, **options))) == 1


@pytest.mark.parametrize("policy", ["neuralucb", "predictive.py"])
def test_learner_adapts_redundancy_to_channel(tmp_path, policy):
    if policy.endswith(".py"):
        policy = importlib.resources.files("pirlink.examples") / policy
    (tmp_path / "bad.toml").write_text("good_to_bad = 1\nbad_to_good = 0\nbad = { snr_db = 7.3 }")
    for channel, expected in (("none", "R2 "), (tmp_path / "bad.toml", "R20 ")):
        plans = run_policy(tmp_path, policy, source="paper", windows=200, channel=channel)
        assert sum(plan.startswith(expected) for plan in plans[-50:]) > 35
