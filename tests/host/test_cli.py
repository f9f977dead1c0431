import json
import resource
import subprocess
import sys

import pytest


@pytest.fixture
def run_cli(tmp_path):
    def run_command(*arguments, **options):
        command = [sys.executable, "-m", "pirlink", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options)

    return run_command


def test_help_imports_no_heavy_library():
    code = (
        "import sys; from pirlink.cli import pirlink;"
        "pirlink.main(['--help'], standalone_mode=False);"
        "sys.exit(sorted({'numpy', 'rich', 'cryptography', 'pandas'} & set(sys.modules)) or None)"
    )
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    assert "compare" in process.stdout


def test_default_output_names_are_unique(run_cli):
    table = run_cli("run", "--windows", "3").stdout
    assert "Energy is modelled" in table
    assert "run-1.db" in table
    summary = json.loads(run_cli("run", "--windows", "3", "--json").stdout)
    assert (summary["file"], summary["windows"], summary["waveform_delivered"]) == (
        "run-2.db",
        3,
        1,
    )
    assert sum(summary["rhythms"].values()) == 3


def test_compare_prints_table_or_json(run_cli):
    arguments = "compare", "--policies", "fixed-rate, linucb", "--seeds", "2", "--windows", "6"
    assert "95.81±0.00" in run_cli(*arguments, "--jobs", "1").stdout
    comparison = json.loads(run_cli(*arguments, "--json", "--jobs", "1").stdout)
    assert comparison["policies"]["fixed-rate"]["packets"] == {
        "mean": 40,
        "ci95": 0,
        "values": [40, 40],
    }


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run --policy greedy", "no policy 'greedy'"),
        ("run --windows many", "'many' is not a valid integer"),
        ("run --frame 7", "--frame must be"),
        ("run --costs cheap", "Unknown --costs"),
        ("run --costs none.toml", "Cannot read the cost table"),
        ("run sensors", "on a board"),
        ("run --out no/such.db", "no directory"),
        ("compare --seeds 0", "at least 1"),
        ("mark none.db hello", "no run file"),
        ("fly", "No such command"),
    ],
)
def test_error_is_one_line_on_stderr_and_leaves_no_file(run_cli, tmp_path, arguments, cause):
    process = run_cli(*arguments.split())
    assert (process.returncode, process.stdout) == (1, "")
    (message,) = process.stderr.splitlines()
    assert cause in message
    assert not list(tmp_path.iterdir())


def test_run_stopped_by_file_size_limit_resumes(run_cli):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    arguments = "run", "--windows", "120", "--no-rhythm", "--json", "--out", "a.db"
    (message,) = run_cli(*arguments, preexec_fn=limit_file_size).stderr.splitlines()
    assert "--resume" in message
    resumed = json.loads(run_cli(*arguments, "--resume").stdout)
    assert resumed == json.loads(run_cli(*arguments, "--force").stdout)


def test_summary_names_channel_model(run_cli):
    arguments = "run", "--windows", "1", "--no-rhythm"
    assert "The channel model is paper" in run_cli(*arguments).stdout
    summary = json.loads(run_cli(*arguments, "--channel", "none", "--json").stdout)
    assert summary["channel"] == "none"


def test_policy_output_goes_to_stderr_under_json(run_cli, tmp_path):
    (tmp_path / "verbose.py").write_text(
        "from pirnode.policies.base import Policy, SendOnce\n"
        "print('loading')\n"
        "class UserPolicy(Policy):\n"
        "    def choose(self, situation):\n"
        "        print('choosing')\n"
        "        return SendOnce('once', 5)\n"
    )
    process = run_cli("run", "--windows", "1", "--no-rhythm", "--policy", "verbose.py", "--json")
    assert json.loads(process.stdout)["windows"] == 1
    assert process.stderr.split() == ["loading", "choosing"]
