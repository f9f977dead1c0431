"""Outputs of a run file that is corrupt or was not closed."""

import shutil

import pytest
from click.testing import CliRunner

import pirlink
from pirlink.cli import pirlink as cli
from pirlink.errors import RunFileError
from tests.host.run_fixtures import execute_sql

PAGE_BYTES = 4096


def copy_and_modify(run_file, directory, statement):
    path = shutil.copy(run_file, directory / "run.db")
    execute_sql(path, statement)
    return path


def assert_outputs_fail(path):
    for what in ("windows", "beats", "packets", "signals"):
        with pytest.raises(RunFileError, match=r"run\.db is (damaged|corrupt)"):
            pirlink.export(path, path.with_name("out.csv"), what)
    with pytest.raises(RunFileError, match=r"run\.db is (damaged|corrupt)"):
        pirlink.write_report(path)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE samples SET codes = substr(codes, 2)",
        "UPDATE samples SET bits = 99",
        "UPDATE windows SET start_s = 1e300",
        "UPDATE windows SET waveform = 'on_tjme'",
        "UPDATE readings SET explanation = '{'",
    ],
)
def test_invalid_value_is_reported_as_corruption(run_file, tmp_path, statement):
    assert_outputs_fail(copy_and_modify(run_file, tmp_path, statement))


@pytest.mark.parametrize(
    ("table", "read_table"),
    [
        ("windows", lambda run: run.windows()),
        ("windows", lambda run: run.compute_summary()),
        ("windows", lambda run: list(run.follow())),
        ("samples", lambda run: run.signal("ecg")),
        ("beats", pirlink.beat_intervals),
        ("packets", lambda run: run.packets()),
        ("readings", lambda run: run.explanation(0)),
        ("markers", lambda run: run.add_marker("text", 1)),
    ],
)
def test_malformed_page_is_reported_as_corruption(run_file, tmp_path, table, read_table):
    path = shutil.copy(run_file, tmp_path / "run.db")
    [(page_number,)] = execute_sql(
        path, "SELECT rootpage FROM sqlite_master WHERE name = ?", [table]
    )
    with path.open("r+b") as file:
        file.seek((page_number - 1) * PAGE_BYTES)
        file.write(b"\xff" * PAGE_BYTES)
    with pirlink.Run(path) as run, pytest.raises(RunFileError, match=r"damaged|corrupt"):
        read_table(run)
    assert_outputs_fail(path)


def test_unclosed_run_is_reported(run_file, tmp_path):
    assert pirlink.export(run_file, tmp_path / "closed.csv").notices == []
    path = copy_and_modify(run_file, tmp_path, "UPDATE meta SET value = 'false' WHERE key='closed'")
    for arguments in (["export", str(path), str(tmp_path / "out.csv")], ["report", str(path)]):
        assert "run.db was not closed" in CliRunner().invoke(cli, arguments).stderr
    assert "run.db was not closed" in path.with_suffix(".html").read_text()
