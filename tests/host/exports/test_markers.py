"""The command `pirlink mark`, and the times that it and the exports accept."""

import shutil
from datetime import UTC, datetime

import edfio
import numpy as np
import pytest
from click.testing import CliRunner

import pirlink
from pirlink.cli import pirlink as cli
from pirlink.runfile.clock import RunClock

OVERNIGHT_CLOCK = RunClock(datetime(2025, 1, 2, 22, 0, 30, tzinfo=UTC), end_s=36_000)


@pytest.mark.parametrize(
    ("value", "expected_s"),
    [
        (12.5, 12.5),
        ("90", 90),
        ("1h5m", 3900),
        ("2m 3.5s", 123.5),
        ("22:01", 30),
        ("1:00:30", 10_800),
        ("22:00", -30),
        ("2025-01-03 00:00:30", 7200),
        ("2025-01-03T00:00:30+01:00", 3600),
        (datetime(2025, 1, 2, 22, 1), 30),
    ],
)
def test_time_is_parsed(value, expected_s):
    assert OVERNIGHT_CLOCK.parse_time(value, "--at") == expected_s


@pytest.mark.parametrize("text", ["", "nan", "25:00", "5x", "1:2"])
def test_invalid_time_is_refused(text):
    with pytest.raises(pirlink.SettingsError, match="--at must be seconds"):
        OVERNIGHT_CLOCK.parse_time(text, "--at")


def test_unknown_clock_time_is_not_invented():
    with pytest.raises(pirlink.SettingsError, match="start time is unknown"):
        RunClock(None, 100).parse_time("14:05", "--at")
    clock = RunClock(datetime(2025, 1, 2), 100, unknown_spans_s=((40, 80),))
    assert [clock.get_clock_time(time_s) is None for time_s in (39, 40, 80)] == [False, True, False]


def test_mark_adds_lists_and_deletes(run_file, tmp_path):
    run_path = str(shutil.copy(run_file, tmp_path / "run.db"))

    def invoke_mark(*arguments):
        return CliRunner().invoke(cli, ["mark", run_path, *arguments])

    assert invoke_mark("sat\ndown", "--at", "10:21:00.25").output == "Marked at 30.0 s.\n"
    assert invoke_mark("--list").output.splitlines() == [
        "1\t17.5 s\t10:20:47\t+stood up",
        "2\t30.0 s\t10:21:00\tsat down",
    ]
    for arguments in ["late", "--at", "11:00"], ["--delete", "3"], ["--delete", "0"], []:
        assert invoke_mark(*arguments).exit_code != 0
    assert invoke_mark("--delete", "1").exit_code == 0
    with pirlink.Run(run_path) as run:
        assert run.get_markers() == [(30, "sat\ndown")]


def read_source_markers(edf_path):
    run_path = edf_path.with_suffix(".db")
    pirlink.run(pirlink.Settings(str(edf_path), rhythm=False), run_path)
    with pirlink.Run(run_path) as run:
        return run.get_markers()


def test_edf_annotations_become_markers(tmp_path):
    signal = edfio.EdfSignal(np.sin(np.arange(2000.0)), 125, label="ECG")
    rows = (1.5, None, "Lights off"), (4, 6, "Apnea"), (500, None, "After the end")
    annotations = [edfio.EdfAnnotation(*row) for row in rows]
    edfio.Edf([signal], annotations=annotations).write(tmp_path / "night.edf")
    actual = read_source_markers(tmp_path / "night.edf")
    assert actual == [(1.5, "Lights off"), (4, "Apnea (for 6 s)")]


def test_exported_edf_restores_only_markers(run_file, tmp_path):
    run_path, long_text = shutil.copy(run_file, tmp_path / "run.db"), " ".join(["dizzy"] * 20)
    with pirlink.Run(run_path) as run:
        run.add_marker(long_text, 40)
    pirlink.export(run_path, tmp_path / "out.edf", "signals")
    assert read_source_markers(tmp_path / "out.edf") == [(17.5, "+stood up"), (40, long_text)]
