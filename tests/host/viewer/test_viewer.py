"""The viewer, on Qt's offscreen platform."""

import os
import shutil
import signal
import sqlite3
import sys
from contextlib import closing
from importlib.util import find_spec

import numpy as np
import pytest
from click.testing import CliRunner

import pirlink
from pirlink import PirlinkError, viewer
from pirlink.cli import pirlink as cli
from pirlink.presentation.formatting import format_label
from pirlink.runfile import lock
from tests.host.run_fixtures import MARKUP, execute_sql, record_markup_run


@pytest.fixture(scope="module")
def markup_run(tmp_path_factory):
    return record_markup_run(tmp_path_factory.mktemp("viewer") / "run.db")


@pytest.fixture
def run_file(markup_run, tmp_path):
    """A copy of `markup_run` that a test may modify."""
    return shutil.copy(markup_run, tmp_path / "run.db")


@pytest.fixture
def offscreen_platform(skip_or_fail, monkeypatch):
    if not (find_spec("pyqtgraph") and find_spec("PySide6")):
        skip_or_fail("the extra `view` is not installed")
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")


@pytest.fixture
def open_viewer(offscreen_platform, monkeypatch):
    from pirlink.viewer.main_window import MainWindow, create_application

    # Qt passes an exception in a slot to this hook, and continues.
    errors, open_windows, app = [], [], create_application()
    monkeypatch.setattr(sys, "excepthook", lambda _kind, error, _trace: errors.append(error))

    def open_window(path):
        run = pirlink.Run(path)
        open_windows.append((window := MainWindow(run), run))
        window.show()
        window.activateWindow()
        app.processEvents()
        return window

    yield open_window
    for window, run in open_windows:
        window.grab()
        window.close()
        run.close()
    assert not errors


def list_overlay_texts(window):
    items = window.waveform_plots["ecg"].overlay_items
    return [item.toPlainText() for item in items if hasattr(item, "toPlainText")]


def get_readouts(window):
    return {name: label.text() for name, label in window.readout_panel.value_labels.items()}


def test_plots_show_run_samples_and_beats(open_viewer, tmp_path):
    pirlink.run(pirlink.Settings(windows=4, channel="none", rhythm=False), tmp_path / "run.db")
    window = open_viewer(tmp_path / "run.db")
    with pirlink.Run(tmp_path / "run.db") as run:
        for channel, waveform in window.waveform_plots.items():
            assert np.array_equal(waveform.curve.getData(), run.signal(channel, 0, 2))
        beats = run.beats().query("window < 2").time_s
        assert get_readouts(window)["Heart rate"] == f"{run.windows().hr_bpm[1]:.0f} bpm"
    assert len(beats) > 10
    assert np.array_equal(window.waveform_plots["ecg"].beat_points.getData()[0], beats)


def test_gaps_faults_and_markers_have_plain_text_labels(open_viewer, run_file):
    window = open_viewer(run_file)
    window.scroll_to(32)
    assert list_overlay_texts(window) == ["gap"]
    assert get_readouts(window)["Link"] == "not received"
    assert get_readouts(window)["Heart rate"] == "none"
    window.scroll_to(56)
    assert list_overlay_texts(window) == ["lead off", format_label(MARKUP)]
    assert get_readouts(window)["ECG"] == "lead off"
    assert "<script>" in window.waveform_plots["ecg"].plot.titleLabel.item.toPlainText()


def test_keys_clicks_and_scrollbar_scroll_within_run(open_viewer, run_file):
    from PySide6.QtCore import QPointF, Qt
    from PySide6.QtTest import QTest

    window, key = open_viewer(run_file), Qt.Key
    for pressed_key, expected_range_s in (
        (key.Key_Left, [0, 16]),
        (key.Key_PageDown, [16, 32]),
        (key.Key_Plus, [20, 28]),
        (key.Key_End, [88, 96]),
    ):
        QTest.keyClick(window, pressed_key)
        assert window.waveform_plots["ppg"].plot.viewRange()[0] == expected_range_s
    window.scrollbar.setValue(100)
    assert window.start_s == 10
    view_box = window.overview.rate_plot.getViewBox()
    overview_view = view_box.getViewWidget()
    position = overview_view.mapFromScene(
        view_box.mapViewToScene(QPointF(50, view_box.viewRange()[1][0]))
    )
    QTest.mouseClick(overview_view.viewport(), Qt.MouseButton.LeftButton, pos=position)
    assert window.start_s == pytest.approx(46, abs=0.2)


def test_live_run_is_followed_until_user_scrolls(open_viewer, run_file):
    def insert_windows(count):
        with connection:
            connection.execute(
                "INSERT OR IGNORE INTO windows SELECT * FROM pending LIMIT ?", [count]
            )
        window.poll_run()
        return window.start_s

    with closing(sqlite3.connect(run_file)) as connection, lock.hold_lock(run_file):
        connection.executescript(
            "CREATE TEMP TABLE pending AS SELECT * FROM windows; DELETE FROM windows"
        )
        window = open_viewer(run_file)
        assert "Waiting" in window.status_label.text()
        assert (insert_windows(1), insert_windows(4)) == (0, 16)
        window.scroll_to(8)
        assert insert_windows(8) == 8
        window.follow_button.click()
        assert insert_windows(12) == 80
        assert "Live, 1m 36s recorded" in window.status_label.text()
    window.poll_run()
    assert "Ended" in window.status_label.text()


def test_status_reports_unclosed_run(open_viewer, run_file):
    assert "Not closed" not in open_viewer(run_file).status_label.text()
    execute_sql(run_file, "UPDATE meta SET value = 'false' WHERE key = 'closed'")
    assert "Not closed" in open_viewer(run_file).status_label.text()


def test_recording_continues_after_viewer_exits(offscreen_platform, monkeypatch, tmp_path):
    original_launch, exit_codes = viewer.launch_viewer, []

    def launch_and_close(path):
        process = original_launch(path)
        assert os.getsid(process.pid) != os.getsid(0)
        process.terminate()
        exit_codes.append(process.wait())

    monkeypatch.setattr(viewer, "launch_viewer", launch_and_close)
    command = ["run", "--view", "--windows=3", "--no-rhythm", f"--out={tmp_path}/run.db"]
    CliRunner().invoke(cli, command, catch_exceptions=False)
    assert exit_codes == [-signal.SIGTERM]
    with pirlink.Run(tmp_path / "run.db") as run:
        assert run.compute_summary().windows == 3


def test_missing_extra_is_reported_before_run_starts(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "pyqtgraph", None)
    result = CliRunner().invoke(cli, ["run", "--view", f"--out={tmp_path}/run.db"])
    assert "requires the extra `view`" in str(result.exception)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_missing_display_and_qt_failure_raise_errors(offscreen_platform, monkeypatch, run_file):
    monkeypatch.setenv("QT_QPA_PLATFORM", "nonexistent")
    with pytest.raises(PirlinkError, match=r"Qt cannot open a window .*nonexistent"):
        pirlink.view(run_file)
    for name in ("QT_QPA_PLATFORM", "DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(PirlinkError, match="no display"):
        pirlink.view(run_file)


def test_episode_navigation_visits_each_onset(open_viewer, run_file):
    execute_sql(run_file, "UPDATE readings SET rhythm = 'regular', level = 'fine', deferred = 0")
    execute_sql(run_file, "UPDATE readings SET rhythm = 'ventricular' WHERE window IN (0, 7, 11)")
    window, starts_s = open_viewer(run_file), []
    for is_forward in True, True, True, False, False:
        window.jump_to_episode(is_forward)
        starts_s.append(window.start_s)
    assert starts_s == [0, 48, 80, 48, 0]
    window.jump_to_episode(False)
    assert window.status_label.text() == "There is no earlier episode."


def test_marker_is_added_at_requested_time(open_viewer, run_file):
    window = open_viewer(run_file)
    window.go_to_time("1m 2s")
    window.add_marker("dizzy")
    assert window.history.markers[0] == (62, "dizzy")
    with pirlink.Run(run_file) as run:
        assert run.get_markers()[0] == (62, "dizzy")
