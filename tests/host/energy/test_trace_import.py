"""Import of current traces from CSV and .ppk2 files."""

import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pirlink import PirlinkError, import_trace
from pirlink.energy.traces.block import UNKNOWN_LOGIC, CurrentBlock
from pirlink.energy.traces.trace import reduce_blocks
from pirlink.fileio.delimited import reader

# 1 s at 1 kHz. The current is 1 mA, except from 0.4 to 0.6 s, where it is 5 mA and D0 is high.
IS_D0_HIGH = (np.arange(1000) >= 400) & (np.arange(1000) < 600)
MICROAMPS = np.where(IS_D0_HIGH, 5000.0, 1000.0)


def format_profiler_rows():
    rows = [
        f"{250 + index},{MICROAMPS[index]:.3f},{IS_D0_HIGH[index]:d}0000000"
        for index in range(1000)
    ]
    return ["Timestamp(ms),Current(uA),D0-D7", *rows]


@pytest.fixture
def write_csv(tmp_path):
    def write_rows(rows, end="\n"):
        path = tmp_path / "trace.csv"
        path.write_bytes(("\n".join(rows) + end).encode())
        return path

    return write_rows


def write_ppk2(path, microamps, logic):
    samples = np.empty(len(microamps), [("current", "<f4"), ("logic", ">u2")])
    samples["current"], samples["logic"] = microamps, logic
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        metadata = {"formatVersion": 2, "metadata": {"samplesPerSecond": 1000}}
        archive.writestr("metadata.json", json.dumps(metadata))
        archive.writestr("session.raw", samples.tobytes())
    return path


def assert_expected_totals(analysis):
    assert analysis.duration_s == pytest.approx(1)
    assert analysis.mean_current_a == pytest.approx(1.8e-3)
    assert analysis.energy_j == pytest.approx(5.4e-3)


def assert_expected_phases(analysis):
    phases = [
        (phase.name, phase.count, phase.duration_s, phase.energy_j) for phase in analysis.phases
    ]
    assert phases == [
        ("all low", 2, pytest.approx(0.8), pytest.approx(2.4e-3)),
        ("D0", 1, pytest.approx(0.2), pytest.approx(3e-3)),
    ]


def test_profiler_csv_gives_totals_and_phases(write_csv):
    analysis = import_trace(write_csv(format_profiler_rows()), 3)
    assert_expected_totals(analysis)
    assert_expected_phases(analysis)
    assert (analysis.lost_samples, analysis.notices, analysis.table) == (0, [], None)
    assert analysis.battery_days == pytest.approx(100 / 1.8 / 24)


@pytest.mark.parametrize("loss", ["placeholders", "missing rows", "empty cells", "ppk2"])
def test_lost_samples_change_neither_mean_current_nor_phases(write_csv, tmp_path, loss):
    rows = format_profiler_rows()
    rows[451:501] = {
        "placeholders": [f"{index},0.200,00000000" for index in range(700, 750)],
        "empty cells": [f"{index},," for index in range(700, 750)],
    }.get(loss, [])
    path = write_csv(rows)
    if loss == "ppk2":
        microamps, logic = MICROAMPS.copy(), np.where(IS_D0_HIGH, 0x5556, 0x5555)
        microamps[450:500], logic[450:500] = 0.2, 0x5555
        path = write_ppk2(tmp_path / "trace.PPK2", microamps, logic)
    analysis = import_trace(path, 3)
    assert_expected_totals(analysis)
    assert_expected_phases(analysis)
    assert (analysis.lost_samples, analysis.gaps) == (50, 1)
    assert "Samples were lost: 50" in analysis.notices[0]


@pytest.mark.parametrize(
    ("header", "format_row"),
    [
        (["time_s,current_a"], lambda time_s, amps: f"{time_s},{amps}"),
        (["I [mA]\tV [V]\tt [µs]"], lambda time_s, amps: f"{amps * 1e3}\t3\t{time_s * 1e6}"),
        (
            ["Run 4", "", "TIME (S);CURRENT (µA)"],
            lambda time_s, amps: f"{time_s};{amps * 1e6}".replace(".", ","),
        ),
        (["Time (s),Current (A)", "s,A"], lambda time_s, amps: f"{time_s},{amps}"),
        (
            ["Time,Current,Temperature", "s,mA,degC"],
            lambda time_s, amps: f"{time_s},{amps * 1e3},21",
        ),
        (["Time,Current", "ms,nA"], lambda time_s, amps: f"{time_s * 1e3},{amps * 1e9}"),
        (
            ['\ufeff"Time (s)","Current (A)"\r'],
            lambda time_s, amps: f'"{time_s + 1.7e9}","{amps:e}"\r\n,\r',
        ),
    ],
)
def test_csv_units_come_from_header(write_csv, header, format_row):
    rows = [format_row(index / 1000, float(MICROAMPS[index]) / 1e6) for index in range(1000)]
    analysis = import_trace(write_csv(header + rows, end=""), 3)
    assert_expected_totals(analysis)
    assert (analysis.phases, analysis.notices) == ([], [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_micro_sign_is_read_in_each_encoding(tmp_path, encoding):
    path = tmp_path / "trace.csv"
    path.write_text(
        "\n".join(["Time (ms),Current (µA),D0-D7", *format_profiler_rows()[1:]]), encoding
    )
    assert_expected_totals(import_trace(path, 3))


def test_csv_result_is_independent_of_block_size(write_csv, monkeypatch):
    monkeypatch.setattr(reader, "BLOCK_CHARACTERS", 2000)
    analysis = import_trace(write_csv(format_profiler_rows()), 3)
    assert_expected_totals(analysis)
    assert_expected_phases(analysis)


def test_unevenly_spaced_rows_are_weighted_by_duration(write_csv):
    times = np.cumsum(np.random.default_rng(0).uniform(0.1, 1, 500))
    rows = [
        f"{time},{9 if step > 0.55 else 1}"
        for time, step in zip(times, np.diff(times), strict=False)
    ]
    expected = np.average(np.where(np.diff(times) > 0.55, 9e-3, 1e-3), weights=np.diff(times))
    analysis = import_trace(write_csv(["t (s),I (mA)", *rows]), 3)
    assert analysis.mean_current_a == pytest.approx(expected, rel=0.005)
    assert analysis.lost_samples == 0


@pytest.mark.parametrize("column_count", [2, 3])
def test_truncated_last_row_is_skipped_with_notice(write_csv, column_count):
    rows = [",".join(row.split(",")[:column_count]) for row in format_profiler_rows()[:500]]
    complete = import_trace(write_csv(rows[:-1]), 3)
    for length in range(1, len(rows[-1])):
        analysis = import_trace(write_csv([*rows[:-1], rows[-1][:length]], end=""), 3)
        assert (analysis.energy_j, analysis.phases) == (complete.energy_j, complete.phases)
        assert "truncated" in analysis.notices[0]


def test_truncated_ppk2_file_is_rejected(tmp_path):
    path = write_ppk2(tmp_path / "trace.ppk2", MICROAMPS, 0)
    assert_expected_totals(import_trace(path, 3))
    with pytest.raises(PirlinkError, match="give it with --volts"):
        import_trace(path)
    complete = path.read_bytes()
    for length in range(0, len(complete), 23):
        path.write_bytes(complete[:length])
        with pytest.raises(PirlinkError, match="truncated"):
            import_trace(path, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,current\n0,1\n1,1", "'time' .* unknown units"),
        ("time (s),current (counts)\n0,1\n1,1", "counts.* unknown units"),
        ("time (s),current (10 uA)\n0,1\n1,1", "unknown units"),
        ("0,1\n1,1", "no header"),
        ("", "is empty"),
        ("t (s),I (A)", "no rows of numbers"),
        ("t (s),I (A)\n0,1", "fewer than two samples"),
        ("t (s),I (A)\n0,1\n1,lots\n2,1", "line 3, column 'I': .* 'lots'"),
        ("t (s);I (uA)\n0,0;1.000,5\n0,1;2", "line 2, .* '1.000,5'"),
        ("t (s),I (A)\n0,1\n1,inf\n2,1", "line 3: .* finite"),
        ("t (s),I (A)\n0,1\n2,1\n1,1", "line 4: the time decreases"),
        ("t (s),I (A)\n0,1,5\n1,1,5", "names 2 columns but its rows have 3"),
        ("t (s),I (A)\n0,1,5\n1,1\n2,1", "line 2: .* more than 2 cells"),
        ("t (s),I (A)\n0,\n1,\n2,", "no header|no readings"),
        ("t (s),I (A),D0\n0,1,0\n1,1,2", "line 3, .* logic level"),
        ("t (s),Current 1 (A),Current 2 (A)\n0,1,2\n1,1,2", "--current"),
    ],
)
def test_invalid_trace_error_names_cause(write_csv, text, message):
    with pytest.raises(PirlinkError, match=message):
        import_trace(write_csv([text]), 3)


def test_reading_without_time_is_reported(write_csv):
    analysis = import_trace(write_csv(["t (s),I (A)", ",7", "0,1", "1,1"]), 3)
    assert (analysis.mean_current_a, "no time: 1" in analysis.notices[0]) == (1, True)


def test_current_option_selects_column(write_csv):
    path = write_csv(["t (s),Current 1 (A),Current 2 (A)", "0,1,2", "1,1,2"])
    assert import_trace(path, 3, current="current 2").mean_current_a == 2


@given(st.lists(st.sampled_from([UNKNOWN_LOGIC, 0, 1]), min_size=1, max_size=40), st.integers(1, 9))
def test_reduction_is_independent_of_block_size(codes, block_size):
    logic = np.array([1, *codes], np.int16)
    amps = np.where(logic == UNKNOWN_LOGIC, np.nan, 1.0 + np.arange(len(logic)))
    complete = reduce_blocks([CurrentBlock(amps, logic, 1.0)])
    starts = range(0, len(logic), block_size)
    split = reduce_blocks(
        CurrentBlock(amps[index : index + block_size], logic[index : index + block_size], 1.0)
        for index in starts
    )
    assert (split.phases, split.gap_count, split.charge_c) == (
        complete.phases,
        complete.gap_count,
        complete.charge_c,
    )


@pytest.mark.parametrize("overload", [9.9e37, -9.9e37, 9.91e37])
@pytest.mark.parametrize("suffix", [".csv", ".ppk2"])
def test_overload_value_counts_as_lost_sample(write_csv, tmp_path, overload, suffix):
    rows, microamps = format_profiler_rows(), MICROAMPS.copy()
    rows[101], microamps[100] = f"350,{overload},00000000", overload
    logic = np.where(IS_D0_HIGH, 0x5556, 0x5555)
    path = (
        write_csv(rows) if suffix == ".csv" else write_ppk2(tmp_path / "a.ppk2", microamps, logic)
    )
    analysis = import_trace(path, 3)
    assert_expected_totals(analysis)
    assert analysis.lost_samples == 1
    assert "Overload values counted as lost samples: 1" in analysis.notices[0]


def test_current_above_limit_is_rejected(write_csv):
    with pytest.raises(PirlinkError, match=r"line 3: the current is 1e\+09 A"):
        import_trace(write_csv(["t (s),I (A)", "0,1", "1,1e9", "2,1"]), 3)
