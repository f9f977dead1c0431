"""The windows, beats and packets exports, and the handling of output paths."""

import csv

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import pirlink
from pirlink.cli import pirlink as cli
from pirlink.exports import tables
from pirlink.exports.csv_writer import escape_formulas

ZERO_CODES = np.zeros(1000, int)
REQUIRED_COLUMNS = (
    "window start_s hr_bpm sqi_ecg sqi_ppg present_ecg present_ppg piv packets energy_j reward "
    "rhythm confidence deferred"
)


def export_table(run, output, what):
    pirlink.export(run, output, what)
    return pd.read_csv(output)


def test_windows_export_matches_run(run_file, tmp_path):
    output = tmp_path / "w.csv"
    assert CliRunner().invoke(cli, ["export", str(run_file), str(output)]).exit_code == 0
    table = pd.read_csv(output)
    assert set(REQUIRED_COLUMNS.split()) <= set(table)
    with pirlink.Run(run_file) as run:
        numeric_columns = ["window", "start_s", "hr_bpm", "piv", "energy_j"]
        pd.testing.assert_frame_equal(
            table[numeric_columns], run.windows()[numeric_columns], check_dtype=False
        )
    assert table.clock_time[1] == "2024-03-25T10:20:38.250"
    assert table.markers.dropna().to_dict() == {2: "'+stood up (17.500 s)"}
    assert table.note.dropna().to_dict() == {0: "'=HYPERLINK(1);'@x é"}


def test_packet_rows_sum_to_window_counts(run_file, tmp_path):
    packets = export_table(run_file, tmp_path / "p.csv", "packets")
    windows = export_table(run_file, tmp_path / "w.csv", "windows")
    assert packets.groupby("window").to_host.sum().tolist() == windows.packets.tolist()


def test_beats_export_equals_beat_intervals(run_file, tmp_path):
    table = export_table(run_file, tmp_path / "b.csv", "beats")
    with pirlink.Run(run_file) as run:
        np.testing.assert_array_equal(pirlink.beat_intervals(run).interval_ms, table.interval_ms)
    assert table.interval_ms.count() > 50


@given(st.text('=+-@;,\t\r\n "a', max_size=12), st.sampled_from(";\t"))
def test_escaped_text_cannot_start_formula(text, separator):
    for line in escape_formulas(text).split("\n"):
        for cell in line.split(separator):
            assert not cell.lstrip(' "').startswith(tuple("=+-@"))


def test_tsv_suffix_selects_tab_delimiter(run_file, tmp_path):
    pirlink.export(run_file, tmp_path / "w.tsv")
    with (tmp_path / "w.tsv").open() as file:
        assert next(csv.reader(file, delimiter="\t"))[:2] == ["window", "start_s"]


@pytest.mark.parametrize(
    ("output", "what", "existing_name"),
    [("a.csv", "beats", "a.csv"), ("a.hea", "signals", "a.dat")],
)
def test_existing_file_is_replaced_only_with_force(run_file, tmp_path, output, what, existing_name):
    (tmp_path / existing_name).write_bytes(b"original")
    with pytest.raises(pirlink.PirlinkError, match=f"{existing_name} already exists.*--force"):
        pirlink.export(run_file, tmp_path / output, what)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"original"]
    pirlink.export(run_file, tmp_path / output, what, force=True)
    assert (tmp_path / existing_name).stat().st_size > 1000


def test_run_file_is_never_replaced(write_run):
    path = write_run([(0, 0, ZERO_CODES, ZERO_CODES, {})])
    path = path.rename(path.with_suffix(""))
    with pytest.raises(pirlink.PirlinkError, match="is a run file"):
        pirlink.export(path, path, force=True)


def test_failed_export_preserves_existing_file(run_file, tmp_path, monkeypatch):
    def raise_disk_full(path, header):
        path.write_text("partial")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(tables, "open_csv", raise_disk_full)
    (tmp_path / "w.csv").write_text("old")
    with pytest.raises(pirlink.PirlinkError, match="No space left"):
        pirlink.export(run_file, tmp_path / "w.csv", force=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("output", "what", "message"),
    [
        ("a.edf", "windows", "add --what signals"),
        ("a.xlsx", "signals", "use the suffix .csv, .edf or .hea"),
        ("my run.hea", "signals", "not a valid WFDB record name"),
        ("missing/a.csv", "windows", "does not exist"),
        ("", "windows", "is a directory"),
    ],
)
def test_invalid_output_path_is_rejected(run_file, tmp_path, output, what, message):
    with pytest.raises(pirlink.PirlinkError, match=message):
        pirlink.export(run_file, tmp_path / output, what)
    assert not list(tmp_path.iterdir())
