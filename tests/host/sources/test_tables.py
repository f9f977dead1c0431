"""Each variant of a table gives the reference samples, or an error that names the cause."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pirlink import PirlinkError, open_source
from pirlink.fileio.delimited import reader
from tests.host.source_values import read_physical_values

ROW_COUNT = 2000
TIMES = np.arange(ROW_COUNT) / 125
ECG = np.round(np.sin(7 * TIMES) ** 9 + 0.2 * np.sin(TIMES), 3)
PPG = np.round(1500 + 700 * np.sin(7 * TIMES - 1))
START_TIME = datetime(2024, 3, 25, 23, 59, 55)


def format_lines(header="time [s],ECG [mV],PPG", template="{time_s:.3f},{ecg:.3f},{ppg:.0f}"):
    body = [
        template.format(
            row=row,
            time_s=time_s,
            time_ms=8 * row,
            date=START_TIME + timedelta(seconds=time_s),
            ecg=ecg,
            ppg=ppg,
        )
        for row, (time_s, ecg, ppg) in enumerate(zip(TIMES, ECG, PPG, strict=True))
    ]
    return [header, *body] if header else body


def format_table(*arguments, **options):
    return "\n".join(format_lines(*arguments, **options)) + "\n"


def replace_line(line_number, text, base_lines=None):
    """Return the table with the line `line_number`, counted from 1, replaced by `text`."""
    lines = list(base_lines or format_lines())
    lines[line_number - 1] = text
    return "\n".join(lines) + "\n"


def format_timed_table(times, ecg_values, header="time_s,ecg"):
    return "\n".join(
        [header, *(f"{time_s},{ecg}" for time_s, ecg in zip(times, ecg_values, strict=True))]
    )


@pytest.fixture
def open_table(tmp_path):
    def write_and_open(content, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return open_source(path, **options)

    return write_and_open


def assert_matches_reference(source):
    np.testing.assert_allclose(read_physical_values(source, "ecg"), ECG, atol=1e-9)
    np.testing.assert_allclose(read_physical_values(source, "ppg"), PPG, atol=1e-9)


PLAIN_CSV = format_table()
DECIMAL_COMMA_CSV = PLAIN_CSV.replace(",", ";").replace(".", ",")
SIGNAL_CELLS = ",{ecg:.3f},{ppg:.0f}"
BODY = PLAIN_CSV.partition("\n")[2]
EQUIVALENT_TABLES = {
    "plain": PLAIN_CSV,
    "tabs": PLAIN_CSV.replace(",", "\t"),
    "bars": PLAIN_CSV.replace(",", "|"),
    "aligned": format_table("  time [s]   ECG   PPG", "{time_s:10.3f} {ecg:8.3f} {ppg:6.0f}"),
    "numpy header": format_table("# time_s ecg ppg", "{time_s:.18e} {ecg:.18e} {ppg:.18e}"),
    "decimal commas": DECIMAL_COMMA_CSV,
    "decimal commas and tabs": DECIMAL_COMMA_CSV.replace(";", "\t"),
    "quoted decimal commas": '"' + DECIMAL_COMMA_CSV.replace(";", '","').replace("\n", '"\n"')[:-1],
    "thousands": format_table("time_s;ECG;PPG", "{time_s:.3f};{ecg:.3f};{ppg:,.2f}"),
    "separator line": "sep=;\n" + DECIMAL_COMMA_CSV,
    "CRLF": PLAIN_CSV.replace("\n", "\r\n"),
    "CR": PLAIN_CSV.replace("\n", "\r"),
    "doubled CR": PLAIN_CSV.replace("\n", "\r\r\n"),
    "byte-order mark": PLAIN_CSV.encode("utf-8-sig"),
    "concatenated with byte-order marks": "\ufeff"
    + PLAIN_CSV.replace("\n1.000", "\n\ufefftime [s],ECG [mV],PPG\n1.000"),
    "UTF-16": PLAIN_CSV.encode("utf-16"),
    "Windows-1252": ("Größe: 1,80 m\n" + DECIMAL_COMMA_CSV).encode("cp1252"),
    "Shift JIS title": ("心電図データ\n" + PLAIN_CSV).encode("shift_jis"),
    "upper case": PLAIN_CSV.upper(),
    "other names": format_table("Seconds, mlii , Pleth"),
    "title rows": "Ward 7 study,,\nSubject,12,\nDate,2024-03-25,\n,,\n" + PLAIN_CSV,
    "units row": "time,EKG,BVP\ns,mV,a.u.\n" + BODY,
    "units row with an unknown unit": "time,EKG,BVP\ns,mV,lux\n" + BODY,
    "units row of dashes": "time_s,EKG,BVP\n-,-,-\n" + BODY,
    "empty rows": PLAIN_CSV.replace("\n1.000", "\n\n,,\n1.000") + "\n,,\n",
    "comments": PLAIN_CSV.replace("\n1.000", "\n# stood up\n1.000"),
    "repeated header": PLAIN_CSV.replace("\n1.000", "\ntime [s],ECG [mV],PPG\n1.000"),
    "footer": PLAIN_CSV + "Total,12.5,3000000\nEnd of export\n",
    "trailing separator": PLAIN_CSV.replace("\n", ",\n"),
    "padding of NUL bytes": format_table(template="{time_s:.3f},{ecg:.60f},{ppg:.0f}") + "\0" * 300,
    "text column": format_table(
        "time_s,ecg,ppg,note", "{time_s:.3f}" + SIGNAL_CELLS + ',"sat, then ""stood"""'
    ),
    "pandas index": format_table(",time_s,ecg,ppg", "{row},{time_s:.3f}" + SIGNAL_CELLS),
    "R row names": format_table('"","time_s","ecg","ppg"', '"{row}",{time_s:.3f}' + SIGNAL_CELLS),
    "derived columns": format_table(
        "t_ms,ECG,PPG,ECG HR,PPG quality", "{time_ms}" + SIGNAL_CELLS + ",61,1"
    ),
    "milliseconds": format_table("Time (ms),ecg,ppg", "{time_ms}" + SIGNAL_CELLS),
    "milliseconds without unit": format_table("timestamp,ecg,ppg", "{time_ms}" + SIGNAL_CELLS),
    "microseconds": format_table("time_us,ecg,ppg", "{time_ms}000" + SIGNAL_CELLS),
    "epoch milliseconds": format_table("timestamp,ecg,ppg", "17114111{time_ms:05}" + SIGNAL_CELLS),
    "epoch nanoseconds": format_table(
        "timestamp,ecg,ppg", "17114111{time_ms:05}000000" + SIGNAL_CELLS
    ),
    "ISO dates": format_table("time,ecg,ppg", "{date:%Y-%m-%dT%H:%M:%S.%f}+01:00" + SIGNAL_CELLS),
    "US dates": format_table("time,ecg,ppg", "{date:%m/%d/%Y %I:%M:%S.%f %p}" + SIGNAL_CELLS),
    "date and time apart": format_table(
        "Date,Time,ecg,ppg", "{date:%d.%m.%Y,%H:%M:%S.%f}" + SIGNAL_CELLS
    ),
    "clock past midnight": format_table("time,ecg,ppg", "{date:%H:%M:%S.%f}" + SIGNAL_CELLS),
    "pandas durations": format_table("time,ecg,ppg", "0 days 00:00:{time_s:09.6f}" + SIGNAL_CELLS),
    "PhysioNet text": format_table(
        "'Elapsed time','II','PLETH'\n'hh:mm:ss.mmm','mV','NU'", "'0:{time_s:06.3f}'" + SIGNAL_CELLS
    ),
    "rate in the title": "# Sampling rate: 125 Hz\n" + format_table("ecg,ppg", SIGNAL_CELLS[1:]),
}


@pytest.mark.parametrize("name", EQUIVALENT_TABLES)
def test_table_variant_gives_reference_samples(open_table, name):
    assert_matches_reference(open_table(EQUIVALENT_TABLES[name]))


@pytest.mark.parametrize("name", ["plain", "empty rows", "footer", "text column", "ISO dates"])
def test_samples_are_independent_of_block_size(open_table, monkeypatch, name):
    monkeypatch.setattr(reader, "BLOCK_CHARACTERS", 7000)
    assert_matches_reference(open_table(EQUIVALENT_TABLES[name]))


def replace_lines(template):
    """Return the plain table with 200 lines, from line 900, replaced by `template`."""
    lines = format_lines()
    lines[899:1099] = [template.format(time_s=time_s) for time_s in TIMES[898:1098]]
    return "\n".join(lines)


UNTIMED_LINES = format_lines("ecg,ppg", SIGNAL_CELLS[1:])
INVALID_TABLES = {
    "is empty": "",
    "no rows of numbers": format_lines()[0],
    "states no rate.*'ecg', 'ppg'.*--fs": "\n".join(UNTIMED_LINES),
    "names no unit.*--fs": format_table("time,ecg,ppg", "{row}" + SIGNAL_CELLS),
    "column 'time'.*got '0.000 s'": format_table(template="{time_s:.3f} s" + SIGNAL_CELLS),
    "has 'time', 'a', 'b'; choose with --ecg": format_table("time,a,b"),
    "Several channels.*'ECG raw', 'ECG filtered'": format_table("time,ECG raw,ECG filtered"),
    "line 900, column 'ECG': expected a number.*'#DIV/0!'": replace_lines("{time_s:.3f},#DIV/0!,1"),
    "line 900: .*more than 3 cells": replace_lines("{time_s:.3f},0,5,1"),
    "line 900: .*quotation mark": replace_line(900, '7.184,"0,1'),
    "decreases at line 900": format_timed_table(np.r_[TIMES[:898], TIMES[898:] - 5], ECG),
    "repeats a time, 7.176 s": replace_line(900, format_lines()[898] + "\n" + format_lines()[899]),
    "changes its rate": format_timed_table(np.r_[TIMES, 16 + 2 * TIMES], np.r_[ECG, ECG]),
    "names 3 columns but its rows have 5": DECIMAL_COMMA_CSV.replace(";", ","),
    "rate of 1 Hz": format_table("time_s,ecg,ppg", "{row}" + SIGNAL_CELLS),
    "limit is 14": PLAIN_CSV + "9000000,0,1\n",
    "at least 1 s": "\n".join(format_lines()[:50]),
    "ZIP archive": b"PK\x03\x04" + bytes(100),
    "not text": bytes(range(256)) * 9,
}


@pytest.mark.parametrize("message", INVALID_TABLES)
def test_invalid_table_error_names_cause(open_table, message):
    with pytest.raises(PirlinkError, match=message):
        open_table(INVALID_TABLES[message])


def test_fs_option_sets_rate_unless_it_contradicts_file(open_table):
    assert_matches_reference(open_table("\n".join(UNTIMED_LINES), fs=125))
    assert_matches_reference(
        open_table("\n".join([UNTIMED_LINES[0], "-,-", *UNTIMED_LINES[1:]]), fs=125)
    )
    assert_matches_reference(
        open_table(format_table("sample,ecg,ppg", "{row}" + SIGNAL_CELLS), fs=125)
    )
    assert_matches_reference(
        open_table(format_table("", SIGNAL_CELLS[1:]), fs=125, ecg="1", ppg="2")
    )
    with pytest.raises(PirlinkError, match="contradicts the 125 Hz"):
        open_table(PLAIN_CSV, fs=250)


@pytest.mark.parametrize("header", ["EKG", "", "Symptoms,\nLead,Lead I\nUnit,mV\n"])
def test_single_column_with_decimal_commas_is_not_split(open_table, header):
    source = open_table(format_table(header, "{ecg:.3f}").replace(".", ","), "ecg_1.csv", fs=125)
    np.testing.assert_allclose(read_physical_values(source, "ecg"), ECG, atol=1e-9)
    assert source.ppg is None


def test_empty_line_without_time_column_is_rejected(open_table):
    with pytest.raises(PirlinkError, match="line 900 is empty"):
        open_table(replace_line(900, "", format_lines("ecg", "{ecg:.3f}")), fs=125)


@pytest.mark.parametrize("missing_value", ["", "NaN", "n/a", "-", "inf"])
def test_missing_cell_is_gap_only_in_its_channel(open_table, missing_value):
    source = open_table(replace_line(900, f"7.184,{missing_value},{PPG[898]}"))
    assert np.flatnonzero(np.isnan(read_physical_values(source, "ecg"))).tolist() == [898]
    np.testing.assert_allclose(read_physical_values(source, "ppg"), PPG)


@pytest.mark.parametrize("lost_count", [1, 3, 700])
def test_time_jump_becomes_gap(open_table, lost_count):
    source = open_table("\n".join(format_lines()[:501] + format_lines()[501 + lost_count :]))
    expected = ECG.copy()
    expected[500 : 500 + lost_count] = np.nan
    np.testing.assert_allclose(read_physical_values(source, "ecg"), expected, atol=1e-9)


JITTER = np.random.default_rng(1).uniform(-0.0015, 0.0015, ROW_COUNT)


@pytest.mark.parametrize(
    "times",
    [TIMES - 5, TIMES + JITTER, TIMES.round(2), TIMES[::10].repeat(10), TIMES[::125].repeat(125)],
)
def test_imprecise_timestamps_cause_no_gaps_or_shifts(open_table, times):
    source = open_table(format_timed_table(times, ECG))
    assert "The rate of 125 Hz" in " ".join(source.notices)
    np.testing.assert_allclose(read_physical_values(source, "ecg"), ECG, atol=1e-9)


@pytest.mark.parametrize(
    "format_time",
    ["{:.4g}".format, lambda time: np.float32(70_000 + time)],
    ids=["digits", "float32"],
)
def test_timestamps_with_limited_precision_cause_no_gaps(open_table, format_time):
    source = open_table(format_timed_table(map(format_time, TIMES), ECG))
    np.testing.assert_allclose(read_physical_values(source, "ecg"), ECG, atol=1e-9)


def test_constant_timestamps_require_fs(open_table):
    text = format_timed_table(["1.71141E+12"] * ROW_COUNT, ECG, "timestamp,ecg")
    with pytest.raises(PirlinkError, match="does not advance; give --fs"):
        open_table(text)
    np.testing.assert_allclose(
        read_physical_values(open_table(text, fs=125), "ecg"), ECG, atol=1e-9
    )


@pytest.mark.parametrize("has_time_column", [True, False])
def test_empty_cells_of_lower_rate_channel_are_not_gaps(open_table, has_time_column):
    body = (
        f"{time_s:.3f}," * has_time_column + f"{ecg},{'' if row % 5 else ppg}"
        for row, (time_s, ecg, ppg) in enumerate(zip(TIMES, ECG, PPG, strict=True))
    )
    source = open_table(
        "\n".join(["time_s," * has_time_column + "ecg,ppg", *body]),
        fs=None if has_time_column else 125,
    )
    np.testing.assert_allclose(read_physical_values(source, "ecg"), ECG, atol=1e-9)
    np.testing.assert_allclose(read_physical_values(source, "ppg")[50:-50], PPG[50:-50], atol=3)


def test_interleaved_sensor_packets_are_timed_separately(open_table):
    body = ["time_s,ecg,ppg"]
    for start in range(0, ROW_COUNT, 10):
        body += [f"{TIMES[start]},{ecg}," for ecg in ECG[start : start + 10]]
        body += [f"{TIMES[start]},,{ppg}" for ppg in PPG[start : start + 10]]
    assert_matches_reference(open_table("\n".join(body)))


def test_start_time_comes_from_time_column(open_table):
    assert open_table(EQUIVALENT_TABLES["US dates"]).start_time == START_TIME
    assert (
        open_table(EQUIVALENT_TABLES["ISO dates"]).start_time.isoformat()
        == "2024-03-25T23:59:55+01:00"
    )
    assert open_table(EQUIVALENT_TABLES["epoch milliseconds"]).start_time == datetime.fromtimestamp(
        1711411100, UTC
    )
    ambiguous_source = open_table(
        format_table("time,ecg,ppg", "01/02/2024 10:00:{time_s:06.3f}" + SIGNAL_CELLS)
    )
    assert ambiguous_source.start_time is None
    assert "01/02/2024" in " ".join(ambiguous_source.notices)


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 2500),
            st.integers(0, 30),
            st.text('0123456789,.;:-e"\n\r\t #\0é', max_size=8),
        ),
        max_size=4,
    )
)
def test_corrupted_table_is_read_or_rejected(tmp_path_factory, edits):
    text = "\n".join(format_lines()[:150])
    for offset, length, replacement in edits:
        text = text[:offset] + replacement + text[offset + length :]
    path = tmp_path_factory.getbasetemp() / "corrupted.csv"
    path.write_bytes(text.encode())
    try:
        source = open_source(path)
    except PirlinkError as error:
        assert "corrupted.csv" in str(error)
    else:
        assert len(next(source.windows()).ecg if source.ecg else range(1000)) == 1000
