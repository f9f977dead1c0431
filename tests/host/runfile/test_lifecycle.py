"""Creating, replacing, resuming and locking a run file, and its failure modes."""

import os
import shutil
import sqlite3
import stat
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import pirlink
from pirlink import Observer, PirlinkError, Run, Settings
from pirlink.emulation.virtual_board.testbed import Testbed
from pirlink.runfile import schema

SETTINGS = Settings(windows=20, seed=3, rhythm=False)


class WindowCallback(Observer):
    """Calls `callback` when window `index` begins."""

    def __init__(self, index, callback):
        self._index, self._callback = index, callback

    def advanced(self, windows):
        if windows == self._index + 1:
            self._callback()


def raise_interrupt():
    raise KeyboardInterrupt


def execute_sql(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchall()


def dump_tables(path):
    tables = "windows", "samples", "beats", "packets"
    return [sorted(map(repr, execute_sql(path, f"SELECT * FROM {table}"))) for table in tables]


def write_recording(path, rate_hz, changed_from_s=0):
    """Write 48 s of pulses, at 1 Hz before `changed_from_s`. The scale is always the same."""
    times_s = np.arange(6000) / 125
    phase = times_s * np.where(times_s < changed_from_s, 1, rate_hz) % 1
    values = np.rint(1000 * np.maximum(0, 1 - 20 * np.abs(phase - 0.48)) ** 0.5).clip(0, 800)
    np.savetxt(path, np.c_[times_s, values], "%g", ",", header="time,ECG", comments="")


@pytest.fixture
def run_path(tmp_path):
    return pirlink.run(SETTINGS, tmp_path / "a.db").path


def test_run_leaves_one_file_readable_only_by_owner(run_path):
    assert list(run_path.parent.iterdir()) == [run_path]
    assert stat.S_IMODE(run_path.stat().st_mode) == 0o600


def test_only_force_replaces_a_file_and_only_a_run_file(run_path):
    original = run_path.read_bytes()
    with pytest.raises(PirlinkError, match="already exists"):
        pirlink.run(SETTINGS, run_path)
    assert run_path.read_bytes() == original
    assert pirlink.run(replace(SETTINGS, windows=2), run_path, force=True).summary.windows == 2
    run_path.write_text("not a database")
    with pytest.raises(PirlinkError, match="not a run file"):
        pirlink.run(SETTINGS, run_path, force=True)
    assert run_path.read_text() == "not a database"


@pytest.mark.parametrize("index", [0, 17])
def test_resumed_run_equals_uninterrupted_run(tmp_path, index):
    settings, path = replace(SETTINGS, windows=40), tmp_path / "a.db"
    expected = pirlink.run(settings, tmp_path / "expected.db")
    result = pirlink.run(settings, path, observer=WindowCallback(index, raise_interrupt))
    assert (result.interrupted, result.summary.windows) == (True, index)
    for _ in range(2):
        assert pirlink.run(settings, path, resume=True).summary == expected.summary
        assert dump_tables(path) == dump_tables(expected.path)


def test_interrupt_during_replay_keeps_stored_windows(run_path):
    expected_tables = dump_tables(run_path)
    observer = WindowCallback(5, raise_interrupt)
    assert pirlink.run(SETTINGS, run_path, resume=True, observer=observer).summary.windows == 20
    assert dump_tables(run_path) == expected_tables


def test_resume_rejects_different_settings(run_path):
    with pytest.raises(PirlinkError, match="--seed was 3, not 0"):
        pirlink.run(replace(SETTINGS, seed=0), run_path, resume=True)


def test_live_run_allows_readers_and_markers_but_no_second_writer(tmp_path):
    path, observed = tmp_path / "a.db", []

    def access_live_run():
        with Run(path) as run:
            observed.extend([run.live, next(run.follow())["window"], run.add_marker("stood up")])
        with pytest.raises(PirlinkError, match="Another run"):
            pirlink.run(SETTINGS, path, force=True)

    pirlink.run(SETTINGS, path, observer=WindowCallback(10, access_live_run))
    with Run(path) as run:
        assert observed == [True, 0, 80]
        assert (run.live, run.get_markers()) == (False, [(80, "stood up")])
        assert [row["window"] for row in run.follow()] == list(range(20))


def test_newer_format_version_asks_for_upgrade(run_path):
    execute_sql(run_path, f"PRAGMA user_version = {schema.VERSION + 1}")
    with pytest.raises(PirlinkError, match="upgrade pirlink"):
        Run(run_path)


@pytest.mark.parametrize(
    "options", [{"rhythm": "missing.onnx"}, {"policy": "failing.py"}, {"meter": "ppk2"}]
)
def test_force_keeps_old_run_if_new_run_fails_to_start(run_path, monkeypatch, options):
    monkeypatch.chdir(run_path.parent)
    run_path.with_name("failing.py").write_text("1 // 0")
    original = run_path.read_bytes()
    with pytest.raises(PirlinkError):
        pirlink.run(replace(SETTINGS, **options), run_path, force=True)
    assert run_path.read_bytes() == original
    assert sorted(os.listdir()) == ["a.db", "failing.py"]


@pytest.mark.parametrize(("index", "expected_count"), [(0, 20), (1, 1)])
def test_force_replaces_old_run_after_first_window(run_path, index, expected_count):
    observer = WindowCallback(index, raise_interrupt)
    result = pirlink.run(SETTINGS, run_path, force=True, observer=observer)
    assert result.path == (run_path if index else None)
    with Run(run_path) as run:
        assert run.window_count == expected_count


@pytest.mark.parametrize(
    ("policy", "has_digest", "changed_from_s"),
    [("adaptive", True, 0), ("adaptive", True, 40), ("adaptive", False, 0), ("linucb", False, 0)],
)
def test_resume_rejects_different_recording(tmp_path, policy, has_digest, changed_from_s):
    recording, path = tmp_path / "ecg.csv", tmp_path / "a.db"
    settings = Settings(recording, policy=policy, channel="none", rhythm=False)
    write_recording(recording, 1)
    pirlink.run(settings, path, observer=WindowCallback(3, raise_interrupt))
    if not has_digest:
        execute_sql(path, "DELETE FROM meta WHERE key IN ('source_digest', 'closed')")
    original = path.read_bytes()
    write_recording(recording, 1.5, changed_from_s)
    with pytest.raises(PirlinkError, match=r"ecg\.csv holds other samples"):
        pirlink.run(settings, path, resume=True)
    assert path.read_bytes() == original
    write_recording(recording, 1)
    assert pirlink.run(settings, path, resume=True).summary.windows == 6


@pytest.mark.parametrize(
    ("create_link", "mode", "message"),
    [
        (os.symlink, "resume", "Another run"),
        (os.symlink, "force", "Another run"),
        (os.link, "resume", "2 hard links"),
    ],
)
def test_link_to_live_run_cannot_be_written(tmp_path, create_link, mode, message):
    path, link_path = tmp_path / "a.db", tmp_path / "link.db"

    def write_through_link():
        create_link(path, link_path)
        with pytest.raises(PirlinkError, match=message):
            pirlink.run(SETTINGS, link_path, **{mode: True})

    result = pirlink.run(SETTINGS, path, observer=WindowCallback(5, write_through_link))
    assert link_path.exists()
    assert result.summary.windows == 20


def test_main_file_of_killed_run_is_nearly_current_and_marked_unclosed(tmp_path):
    path, copy_path = tmp_path / "a.db", tmp_path / "copy.db"
    observer = WindowCallback(54, lambda: shutil.copy(path, copy_path))
    pirlink.run(replace(SETTINGS, windows=56), path, observer=observer)
    with Run(copy_path) as copy, Run(path) as original:
        assert copy.window_count > 54 - 8
        assert not schema.is_closed(copy.meta)
        assert schema.is_closed(original.meta)


def test_deleting_run_file_stops_run(tmp_path):
    path = tmp_path / "a.db"
    with pytest.raises(PirlinkError, match=r"a\.db was deleted"):
        pirlink.run(SETTINGS, path, observer=WindowCallback(5, path.unlink))
    assert not list(tmp_path.iterdir())


def test_moved_run_file_keeps_its_windows_and_resumes(tmp_path):
    path, new_path = tmp_path / "a.db", tmp_path / "b.db"
    with pytest.raises(PirlinkError, match="moved"):
        pirlink.run(SETTINGS, path, observer=WindowCallback(5, lambda: path.rename(new_path)))
    with Run(new_path) as run:
        assert run.window_count == 6
    assert pirlink.run(SETTINGS, new_path, resume=True).summary == pirlink.run(SETTINGS).summary


def overwrite_pages(path):
    content = path.read_bytes()
    path.write_bytes(content[:16384] + b"\xa5" * (len(content) - 16384))


@pytest.mark.parametrize(
    "damage_file",
    [
        overwrite_pages,
        lambda path: os.truncate(path, 20000),
        lambda path: execute_sql(path, "DROP TABLE beats"),
        lambda path: execute_sql(path, "UPDATE meta SET value = '{' WHERE key = 'ecg'"),
        lambda path: execute_sql(path, "DELETE FROM meta WHERE key = 'settings'"),
    ],
)
def test_damaged_run_file_is_reported_and_can_be_replaced(run_path, damage_file):
    damage_file(run_path)
    with pytest.raises(PirlinkError, match=r"a\.db is damaged"):
        pirlink.run(SETTINGS, run_path, resume=True)
    assert pirlink.run(SETTINGS, run_path, force=True).summary.windows == 20


def test_force_keeps_old_run_if_board_is_off(run_path):
    original = run_path.read_bytes()
    with Testbed(), pytest.raises(PirlinkError, match="board"):
        pirlink.run(Settings("sensors", "ble", rhythm=False), run_path, force=True)
    assert run_path.read_bytes() == original
