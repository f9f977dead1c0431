"""A run file of format 1 exports the values that commit 850d04a exported from it."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import pirlink
from pirlink.errors import RunFileError

DATA_DIRECTORY = Path(__file__).with_name("format_1")


@pytest.fixture
def format_1_run(tmp_path):
    path = tmp_path / "run.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript((DATA_DIRECTORY / "run.sql").read_text())
    return path


@pytest.mark.parametrize(
    ("what", "expected_name", "row_step"),
    [
        ("windows", "windows.csv", 1),
        ("beats", "beats.csv", 1),
        ("packets", "packets.csv", 1),
        ("signals", "signals_every_50th_row.csv", 50),
    ],
)
def test_export_values_are_unchanged(format_1_run, tmp_path, what, expected_name, row_step):
    assert pirlink.export(format_1_run, tmp_path / "out.csv", what).notices == []
    expected = pd.read_csv(DATA_DIRECTORY / expected_name, dtype=str)
    actual = pd.read_csv(tmp_path / "out.csv", dtype=str)[::row_step].reset_index(drop=True)
    pd.testing.assert_frame_equal(actual[expected.columns], expected)


def test_report_is_written(format_1_run):
    assert "stood up" in pirlink.write_report(format_1_run).read_text()


def test_reading_leaves_the_file_unchanged(format_1_run):
    original = format_1_run.read_bytes()
    with pirlink.Run(format_1_run) as run:
        assert run.windows()["hr_confidence"].isna().all()
    assert format_1_run.read_bytes() == original


def test_resume_is_refused_and_leaves_the_file_unchanged(format_1_run):
    original = format_1_run.read_bytes()
    with pytest.raises(RunFileError, match=r"has format 1.*another --out"):
        pirlink.run(pirlink.Settings(), out=format_1_run, resume=True)
    assert format_1_run.read_bytes() == original
