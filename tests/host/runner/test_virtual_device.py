"""`pirlink run --device virtual` and `pirlink virtual-board`."""

import os
import subprocess
import sys

import pytest

import pirlink
from pirlink.errors import SettingsError
from pirlink.flashing.repl import open_repl
from pirlink.models.channel import ChannelModel, ChannelState, Outage


@pytest.fixture(autouse=True)
def require_virtual_device(require_device):
    require_device("virtual")


def run_windows(path, device="virtual", **options):
    result = pirlink.run(pirlink.Settings(device=device, rhythm=False, **options), path)
    with pirlink.Run(path) as run:
        return result, run.windows()


def test_heart_rates_match_emulator_and_energy_is_reported(tmp_path):
    _, expected = run_windows(tmp_path / "emulator.db", "emulator", windows=4, channel="none")
    result, windows = run_windows(tmp_path / "virtual.db", windows=4)
    assert result.summary.waveform_delivered == 1
    assert (windows["hr_bpm"] - expected["hr_bpm"]).abs().median() < 1
    assert windows["reference_bpm"].tolist() == expected["reference_bpm"].tolist()
    extras = result.extras
    assert sum(extras["board_energy_parts"].values()) == pytest.approx(extras["board_energy_j"])
    assert windows["board_j"].mean() == pytest.approx(extras["board_energy_j"], rel=0.02)
    assert extras["battery_days"] == pytest.approx(0.11 / extras["board_energy_j"], rel=0.01)
    assert extras["board_heap_free_bytes"] >= 24_000
    assert extras["board_stack_bytes"] < 6000


def test_channel_outage_takes_link_down_and_loses_nothing(tmp_path):
    notices = []
    observer = pirlink.Observer()
    observer.noticed = notices.append
    channel = ChannelModel(0, 1, ChannelState(erasure=0.0), outages=(Outage(10, 12),))
    settings = pirlink.Settings(device="virtual", windows=4, channel=channel, rhythm=False)
    summary = pirlink.run(settings, observer=observer).summary
    assert summary.waveform_on_time < summary.waveform_delivered == 1
    assert sum("is back after" in notice for notice in notices) == 1


def test_wiring_file_selects_sensors(tmp_path):
    wiring_path = tmp_path / "wiring.toml"
    wiring_path.write_text('sensors = ["max30003"]')
    result, windows = run_windows(tmp_path / "run.db", windows=2, wiring=wiring_path)
    assert windows["state_ppg"].tolist() == ["absent"] * 2
    assert result.summary.hr_coverage == 1
    assert "PPG sensor" not in result.extras["board_energy_parts"]
    settings = pirlink.Settings(device="virtual", rhythm=False, windows=2, wiring=wiring_path)
    assert pirlink.run(settings, tmp_path / "run.db", resume=True).extras == result.extras


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"wiring": "wiring.toml"}, "--wiring wiring.toml needs --device virtual"),
        ({"device": "virtual", "source": "sensors"}, "source sensors is on a board"),
        ({"device": "virtual", "policy": "oracle"}, "--policy oracle needs"),
    ],
)
def test_conflicting_settings_are_rejected(options, pattern):
    with pytest.raises(SettingsError, match=pattern):
        pirlink.run(pirlink.Settings(**options))


def test_command_serves_repl_without_standard_input():
    command = [sys.executable, "-m", "pirlink", "virtual-board"]
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            port = process.stdout.readline().strip()
            with open_repl(port) as repl:
                assert "XIAO" in repl.runtime.machine
                assert repl.evaluate_expression("6 * 7") == 42
        finally:
            process.terminate()
    assert process.returncode == 0 and not os.path.lexists(port)
