"""Studies of several recordings, and the tables and figures of comparisons and sweeps."""

import json
import shutil
import statistics
import sys

import numpy as np
import pandas as pd
import pytest

import pirlink
from pirlink import cli
from pirlink.sources.discovery import find_recordings
from pirnode.policies.base import Deliver, Policy

POLICY_SOURCE = """
import numpy as np
from pirnode.policies.base import Deliver, Policy

class UserPolicy(Policy):
    def __init__(self, spare=0.0, gain=1.0):
        self.plan = Deliver("numpy", spare=int(np.clip(spare * gain, 0, 200)))

    def choose(self, situation):
        return self.plan
"""


@pytest.fixture(scope="module")
def recording_directory(tmp_path_factory):
    """Three WFDB records of different lengths, of which a and b share a subject."""
    directory = tmp_path_factory.mktemp("recordings")
    run_path = tmp_path_factory.mktemp("runs") / "run.db"
    for seed, (name, subject) in enumerate(zip("abc", ("s1", "s1", "s2"), strict=True)):
        settings = pirlink.Settings(windows=4 + seed, seed=seed, channel="none", rhythm=False)
        pirlink.run(settings, run_path, force=True)
        pirlink.export(run_path, directory / f"{name}.hea", "signals")
        with (directory / f"{name}.hea").open("a") as header:
            header.write(f"# subject: {subject}\n")
    (directory / "README.txt").write_text("Not a recording.")
    return directory


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys, recording_directory):
    """Call with arguments, in a directory that has `data`. Returns the status and the output."""
    shutil.copytree(recording_directory, tmp_path / "data")
    monkeypatch.chdir(tmp_path)

    def run_main(arguments):
        monkeypatch.setattr(sys, "argv", ["pirlink", *arguments.split(), "--jobs", "1"])
        with pytest.raises(SystemExit) as caught:
            cli.main()
        return caught.value.code, *capsys.readouterr()

    return run_main


def test_each_recording_is_found_once(recording_directory):
    for patterns in ([""], ["*.dat", "a", "b.hea"], ["[abc].*"]):
        recordings = find_recordings(recording_directory / pattern for pattern in patterns)
        assert [(name, subject) for name, _, subject in recordings] == [
            ("a", "s1"),
            ("b", "s1"),
            ("c", "s2"),
        ]
    with pytest.raises(pirlink.SourceError, match="has no recording"):
        find_recordings([recording_directory / "*.edf"])


def test_colliding_names_are_extended(tmp_path):
    for path in ("one/ecg.csv", "two/ecg.csv", "two/x.csv", "two/x.edf"):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).touch()
    names = [recording.name for recording in find_recordings([tmp_path])]
    assert names == ["one_ecg.csv", "two_ecg.csv", "x.csv", "x.edf"]


def test_study_reports_bad_file_pools_subjects_and_resumes(run_command, tmp_path, monkeypatch):
    (tmp_path / "data" / "bad.csv").write_text("no numbers")
    status, output, errors = run_command("run data --out runs --no-rhythm --json")
    study = json.loads(output)
    assert "omit 1 of the recordings" in status
    assert "bad.csv" in errors
    assert list(study["failures"]) == ["bad"]
    assert [result["windows"] for result in study["recordings"].values()] == [4, 5, 6]
    assert study["pooled"]["windows"]["values"] == [4.5, 6]
    assert "already exists" in run_command("run data --out runs --no-rhythm")[0]

    (tmp_path / "data" / "bad.csv").unlink()
    (tmp_path / "runs" / "b.db").unlink()
    run_emulated, started = pirlink.runner.run.run_emulated, []
    monkeypatch.setattr(
        "pirlink.runner.run.run_emulated",
        lambda context: started.append(context.source.window_count) or run_emulated(context),
    )
    status, output, _ = run_command("run data --out runs --no-rhythm --json --resume")
    assert (status, started) == (None, [5])
    assert json.loads(output)["recordings"] == study["recordings"]


def test_comparison_of_study_averages_seeds_and_subjects(run_command, tmp_path):
    (tmp_path / "bad.edf").write_bytes(b"\0" * 300)
    command = "compare data bad.edf --policies rule,oracle --seeds 2 --json --table t.csv"
    status, output, _ = run_command(f"{command} --report report.html")
    result = json.loads(output)
    assert "omit 1" in status
    assert list(result["failures"]) == ["bad"]
    rewards = {name: row["rule"]["reward"] for name, row in result["recordings"].items()}
    assert [len(reward["values"]) for reward in rewards.values()] == [2, 2, 2]
    pooled = result["policies"]["rule"]["reward"]
    expected = [statistics.mean(rewards[name]["mean"] for name in names) for names in ("ab", "c")]
    assert pooled["values"] == pytest.approx(expected)
    oracle_reward = result["policies"]["oracle"]["reward"]["mean"]
    assert result["regret"]["rule"]["mean"] == pytest.approx(oracle_reward - pooled["mean"])
    table = pd.read_csv(tmp_path / "t.csv").set_index(["policy", "recording"])
    assert table.loc[("rule", "pooled"), "reward_ci95"] == pytest.approx(pooled["ci95"])
    assert table.loc[("rule", "c"), "reward"] == pytest.approx(rewards["c"]["mean"])
    assert "over 2 subjects" in (tmp_path / "report.html").read_text()


def test_parameters_are_swept_over_study_into_table_and_figures(run_command, tmp_path):
    (tmp_path / "=my_50%.py").write_text(POLICY_SOURCE)
    np.savetxt(tmp_path / "trace.csv", np.arange(100) % 10 == 0, "%d", header="erased", comments="")
    (tmp_path / "sweep.toml").write_text(
        'policies = ["=*.py", "rule"]\nseeds = 1\nsource = "data/*.hea"\nchannel = "tr*.csv"\n'
        "param.spare = [0, 50]\nparam.gain = [1.0, 2.0]"
    )
    outputs = "--table t.tex --figures figures --report report.html"
    status, output, _ = run_command(f"compare --sweep sweep.toml --json {outputs}")
    assert status is None
    sweep = json.loads(output)["sweep"]
    own, rule = zip(
        *([row["packets"]["mean"] for row in point["policies"].values()] for point in sweep),
        strict=True,
    )
    assert own[0] == own[1] < own[2] < own[3]
    assert len(set(rule)) == 1
    assert (tmp_path / "t.tex").read_text().count(r"=my\_50\%.py & $") == 4
    assert (tmp_path / "figures" / "sweep-param-gain.pdf").read_bytes().startswith(b"%PDF")
    assert "Results by param.spare" in (tmp_path / "report.html").read_text()
    assert "already has figures" in run_command("compare --sweep sweep.toml --figures figures")[0]
    run_command("compare --sweep sweep.toml --resume --table t.csv")
    assert pd.read_csv(tmp_path / "t.csv")["policy"][0] == "'=my_50%.py"


def test_undeclared_parameter_is_rejected(run_command):
    assert "--param x is not a parameter" in run_command("compare --policies rule --param x=1")[0]
    assert "has no parameters" in run_command("run --param x=1")[0]


@pytest.mark.parametrize("jobs", [1, 2])
def test_instances_are_copied_for_each_trial(jobs):
    class StatefulPolicy(Policy):
        def __init__(self, spare):
            self.spare = spare

        def choose(self, situation):
            self.spare += 10
            return Deliver("growing", spare=self.spare)

    policies = [StatefulPolicy(0), StatefulPolicy(100)]
    settings = pirlink.Settings("paper", windows=6, channel="none", rhythm=False)
    comparison = pirlink.compare(settings, policies, 1, jobs=jobs, ablate=True)
    assert list(comparison.policies) == ["StatefulPolicy", "StatefulPolicy 2"]
    assert comparison.differences["StatefulPolicy 2"]["packets"].mean > 0
    assert comparison.ablations["StatefulPolicy"]["piv"]["packets"].mean == 0
    assert policies[0].spare == 0


def test_reproduction_lists_published_values_and_writes_figures(run_command, tmp_path, monkeypatch):
    monkeypatch.setattr("pirlink.comparison.reproduction._WINDOW_COUNT", 12)
    status, output, _ = run_command("reproduce")
    assert status is None
    row = next(line for line in output.splitlines() if "always-edge" in line).split()
    assert (row[2], row[3], row[4]) == ("5.95±0.58", "0.120±0.000", "0.120±0.000")
    assert "0.543" in output
    assert (tmp_path / "reproduction-1" / "figure-2.svg").exists()
