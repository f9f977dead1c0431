"""No output replaces a file that the run was made from, even with `force`."""

import shutil
from pathlib import Path

import pytest

import pirlink
from pirlink.errors import OutputError


def record_run(source, run_path):
    pirlink.run(pirlink.Settings(str(source), windows=1, rhythm=False), run_path)
    return run_path


def read_files(directory):
    return {path: path.read_bytes() for path in directory.iterdir() if path.is_file()}


@pytest.mark.parametrize("name", ["in.csv", "in.edf", "in.hea"])
@pytest.mark.parametrize("create_link", [None, Path.symlink_to, Path.hardlink_to])
def test_export_and_report_reject_source_file(run_file, tmp_path, name, create_link):
    output_path = source = pirlink.export(run_file, tmp_path / name, "signals").files[0]
    run_path = record_run(source, tmp_path / "run.db")
    if create_link:
        create_link(output_path := source.with_stem("link"), source)
    original_files = read_files(tmp_path)
    with pytest.raises(OutputError, match=f"input file .*{name}"):
        pirlink.export(run_path, output_path, "signals", force=True)
    with pytest.raises(OutputError, match=f"input file .*{name}"):
        pirlink.write_report(run_path, output_path, force=True)
    assert read_files(tmp_path) == original_files


@pytest.mark.parametrize("name", ["other.dat", "in.ann", "inn.hea", "inn.dat"])
def test_every_file_of_wfdb_record_is_protected(run_file, tmp_path, name):
    header, signal_file, _ = pirlink.export(run_file, tmp_path / "in.hea", "signals").files
    header.write_text(header.read_text().replace("in.dat", "other.dat"))
    signal_file.rename(tmp_path / "other.dat")
    pirlink.export(run_file, tmp_path / "inn.hea", "signals")
    run_path = record_run(tmp_path / "in", tmp_path / "run.db")
    with pytest.raises(OutputError, match=f"input file .*{name}"):
        pirlink.write_report(run_path, tmp_path / name, force=True)


def test_numerics_table_is_protected(recording, tmp_path):
    run_path = record_run(shutil.copy(recording, tmp_path / "a_Signals.csv"), tmp_path / "run.db")
    (numerics := tmp_path / "a_Numerics.csv").write_text("Time [s],HR\n0,60\n")
    with pytest.raises(OutputError, match="input file"):
        pirlink.export(run_path, numerics, force=True)


def test_relative_source_is_protected_from_another_directory(recording, tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    source = shutil.copy(recording, tmp_path / "data/in.csv")
    monkeypatch.chdir(tmp_path / "data")
    run_path = record_run("in.csv", tmp_path / "run.db")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(OutputError, match="input file"):
        pirlink.export(run_path, source, force=True)


def test_comparison_report_rejects_source_file(recording, tmp_path):
    source = shutil.copy(recording, tmp_path / "in.csv")
    settings = pirlink.Settings(str(source), windows=2, rhythm=False)
    comparison = pirlink.compare(settings, ["linucb"], 1, jobs=1)
    with pytest.raises(OutputError, match="input file"):
        pirlink.write_comparison(comparison, source, force=True)


def test_write_ahead_log_is_protected(run_file, tmp_path):
    shutil.copy(run_file, tmp_path / "killed.db")
    (log_path := tmp_path / "killed.db-wal").write_bytes(b"log")
    with pytest.raises(OutputError, match="part of a database"):
        pirlink.write_report(run_file, log_path, force=True)
