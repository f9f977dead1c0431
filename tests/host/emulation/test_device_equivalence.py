"""Compares the devices `micropython` and `qemu` with the device `emulator`."""

import sqlite3
from contextlib import closing

import pytest

import pirlink
from pirlink.models.channel import ChannelModel, ChannelState, Outage

LOSSY_CHANNEL = ChannelModel(0.4, 0.4, ChannelState(erasure=0.05), ChannelState(erasure=0.45))
USER_POLICY = """
from pirnode.policies.base import Deliver, Policy, SendOnce

class UserPolicy(Policy):
    def choose(self, situation):
        if situation.found.piv % 2:
            return SendOnce("once", 3, False)
        return Deliver("padded", spare=situation.found.sqi_ecg // 4)
"""


def run_on_device(device, output_directory, **options):
    """Return ((windows CSV, SQL dump without `meta`), result)."""
    run_path = output_directory / f"{device}.db"
    result = pirlink.run(pirlink.Settings(device=device, rhythm=False, **options), run_path)
    pirlink.export(run_path, run_path.with_suffix(".csv"))
    with closing(sqlite3.connect(run_path)) as database:
        dump = [line for line in database.iterdump() if 'INTO "meta"' not in line]
    return (run_path.with_suffix(".csv").read_text(), dump), result


@pytest.mark.parametrize(
    ("device", "policy", "frame", "windows"),
    [
        ("micropython", "adaptive", None, 60),
        ("micropython", "adaptive", 20, 60),
        ("micropython", "linucb", None, 40),
        ("micropython", "thompson", 20, 20),
        ("micropython", "oracle", None, 10),
        ("micropython", "mine.py", 20, 20),
        ("qemu", "linucb", None, 4),
    ],
)
def test_device_writes_same_run_file_as_emulator(
    require_device, tmp_path, monkeypatch, device, policy, frame, windows
):
    require_device(device)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(USER_POLICY)
    options = {
        "policy": policy,
        "frame": frame,
        "windows": windows,
        "channel": LOSSY_CHANNEL,
        "seed": 3,
    }
    assert (
        run_on_device(device, tmp_path, **options)[0]
        == run_on_device("emulator", tmp_path, **options)[0]
    )


def test_queue_overflow_matches_emulator(require_device, tmp_path):
    require_device("micropython")
    options = {"frame": 20, "windows": 110, "channel": ChannelModel(outages=(Outage(20, 720),))}
    options["queue"] = 35840
    tables, result = run_on_device("micropython", tmp_path, **options)
    assert tables == run_on_device("emulator", tmp_path, **options)[0]
    assert result.lost


def test_log_buffers_four_minutes_of_recording(dataset_directory, require_device, tmp_path):
    require_device("micropython")
    channel = ChannelModel(outages=(Outage(20, 240),))
    options = {
        "source": str(dataset_directory / "bidmc" / "bidmc01"),
        "frame": 20,
        "channel": channel,
    }
    tables, result = run_on_device("micropython", tmp_path, **options)
    assert tables == run_on_device("emulator", tmp_path, **options)[0]
    assert result.summary.waveform_delivered == 1


def test_cortex_m4_meets_instruction_and_memory_budgets(require_device, tmp_path):
    require_device("qemu")
    options = {"frame": 20, "windows": 6, "channel": ChannelModel(outages=(Outage(20, 16),))}
    tables, result = run_on_device("qemu", tmp_path, **options)
    assert tables == run_on_device("emulator", tmp_path, **options)[0]
    profile = result.extras["profile"]
    assert 100_000 < profile["window"]["instructions"] < 2_000_000
    # The hold queue's buffer is preallocated, and its lists grow by at most 1.5 kB.
    assert profile["heap_free_bytes"] > 24_000 + 1500
    assert profile["stack_bytes"] < 6500


def test_policy_unsupported_by_micropython_reports_cause(require_device, tmp_path):
    require_device("micropython")
    (tmp_path / "mine.py").write_text(f"import dataclasses\n{USER_POLICY}")
    with pytest.raises(pirlink.PirlinkError, match=r"mine\.py, line 1 uses the module dataclasses"):
        run_on_device("micropython", tmp_path, policy=str(tmp_path / "mine.py"), windows=1)


def test_missing_qemu_reports_program_name(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(pirlink.PirlinkError, match="qemu-system-arm is not on the PATH; install"):
        run_on_device("qemu", tmp_path)
