"""The flash log and `pirlink sync`, on a virtual board."""

import signal

import pytest

import pirlink
from pirlink.emulation.virtual_board.testbed import Testbed


class NoticeRecorder(pirlink.Observer):
    def __init__(self):
        self.text = ""

    def noticed(self, message):
        self.text += message


@pytest.fixture
def testbed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Testbed() as testbed:
        yield testbed


def run_sensors(path, window_count, **options):
    """Return the run's notices."""
    observer, settings = NoticeRecorder(), pirlink.Settings("sensors", "ble", windows=window_count)
    pirlink.run(settings, path, observer=observer, **options)
    return observer.text


def read_windows(path):
    with pirlink.Run(path) as run:
        return run.windows()


def get_start_s(testbed, path):
    """Return the time of the run's first sample, on the testbed's clock."""
    with pirlink.Run(path) as run:
        return run.start_time.timestamp() - testbed.epoch_s


def test_new_run_leaves_older_windows_and_sync_returns_them_to_their_run(testbed):
    board = testbed.add_board(is_plugged_in=False)
    testbed.call_later(11, lambda: board.radio.leave_range(25))
    testbed.call_later(30, lambda: signal.raise_signal(signal.SIGINT))
    run_sensors("first.db", 4)
    testbed.advance_time(12)
    assert "outside this run (4)" in run_sensors("second.db", 1)
    result = pirlink.sync()
    assert {file.path.name: file.windows for file in result.files} == {
        "first.db": 3,
        "sync-1.db": 1,
    }
    windows = read_windows("first.db")
    assert list(windows.waveform) == ["on_time", "late", "late", "late"]
    assert list(windows.start_s) == pytest.approx([0, 8, 16, 24], abs=0.1)
    assert windows.rhythm.notna().all()
    elapsed_s = get_start_s(testbed, "sync-1.db") - get_start_s(testbed, "first.db")
    assert elapsed_s == pytest.approx(32, abs=0.1)


def test_sync_stores_the_time_before_a_power_cut_as_unknown(testbed):
    board = testbed.add_board(is_plugged_in=False)
    testbed.advance_time(20)
    board.chip.power_off()
    testbed.advance_time(1000)
    board.chip.power_on()
    testbed.advance_time(20)
    assert board.log_flash.is_powered_down
    (file,) = pirlink.sync(out="day.db", rhythm=False).files
    assert (file.windows, file.lost, file.unknown_time_windows) == (4, [], 2)
    windows = read_windows("day.db")
    assert list(windows.time_known) == [0, 0, 1, 1]
    # The board samples from about two seconds after it is switched on.
    assert get_start_s(testbed, "day.db") + windows.start_s[2] == pytest.approx(1022, abs=1)


def test_discard_erases_the_chip(testbed):
    board = testbed.add_board()
    testbed.advance_time(20)
    assert pirlink.sync(discard=True).discarded == 2
    assert (board.log_flash.cells.data != 0xFF).sum() <= 28
    assert pirlink.sync().files == []


def test_resumed_run_reports_a_reset_and_receives_the_windows_around_it(testbed):
    board = testbed.add_board(is_plugged_in=False)
    testbed.call_later(11, lambda: signal.raise_signal(signal.SIGINT))
    run_sensors("run.db", 6)
    for duration_s in (10, 12):
        testbed.advance_time(duration_s)
        board.chip.power_cycle()
    testbed.advance_time(12)
    assert "has restarted" in run_sensors("run.db", 6, resume=True)
    windows = read_windows("run.db")
    received = windows[windows.waveform != "missing"]
    assert list(received.time_known) == [1, 1, 0, 1, 1]
    assert windows.start_s.is_monotonic_increasing


@pytest.mark.parametrize(
    ("options", "message"),
    [({"device": "emulator"}, "needs --device"), ({"out": "a.db", "discard": True}, "omit --out")],
)
def test_sync_refuses_invalid_options(options, message):
    with pytest.raises(pirlink.SettingsError, match=message):
        pirlink.sync(**options)
