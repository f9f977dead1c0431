import subprocess
import sys


def test_emulated_outage_delays_samples_but_loses_none(pirlink_emulator):
    pirlink_emulator.schedule_outage(start_s=20, duration_s=60)
    pirlink_emulator.run(windows=14, channel="none")
    assert "late" in pirlink_emulator.read_column("waveform")
    assert pirlink_emulator.count_missing_samples("ecg") == 0
    pirlink_emulator.run(windows=14, channel="none")
    assert "late" not in pirlink_emulator.read_column("waveform")


def test_unsent_samples_are_counted_as_missing(pirlink_emulator):
    pirlink_emulator.run(windows=3, waveform="never")
    assert pirlink_emulator.count_missing_samples("ecg") == 3000


def test_project_keeps_its_own_board_option(tmp_path):
    (tmp_path / "conftest.py").write_text(
        "def pytest_addoption(parser):\n    parser.getgroup('own').addoption('--board')\n"
    )
    (tmp_path / "test_option.py").write_text(
        "def test_option(request):\n"
        "    assert request.config.getoption('board') == 'uno'\n"
        "    assert request.config.getoption('pirlink_board') is None\n"
    )
    command = [sys.executable, "-m", "pytest", "-p", "pirlink.testing.plugin", "--board=uno"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
