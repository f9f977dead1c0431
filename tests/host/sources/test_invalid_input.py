"""Overload values, misleading channel names, and malformed EDF and WFDB headers."""

from pathlib import Path

import edfio
import numpy as np
import pytest
import wfdb

from pirlink import open_source
from pirlink.errors import PirlinkError, SourceError
from pirlink.sources.channels import ReadRequest
from pirlink.sources.recording import ChannelLabel
from tests.host.source_values import read_physical_values

SIGNAL = np.round(np.sin(np.arange(4000) / 9), 3)
EXTREME_FIELDS = ["0", "-1", "1e-300", "1e308", "nan", "inf", "99999999", "x", ""]


def write_csv(path, cells):
    rows = (f"{index / 125},{cell}" for index, cell in enumerate(cells))
    path.write_text("\n".join(["time_s,ecg", *rows]))
    return path


@pytest.mark.parametrize("overload", [9.9e37, -9.9e37, 9.91e37, 3.4028235e38, 1.7e308])
def test_overload_value_becomes_gap_with_notice(tmp_path, overload):
    cells, expected = SIGNAL.copy(), SIGNAL.copy()
    cells[99::200], expected[99::200] = overload, np.nan
    source = open_source(write_csv(tmp_path / "a.csv", cells))
    np.testing.assert_allclose(read_physical_values(source, "ecg"), expected, atol=1e-9)
    assert "20 overload values" in " ".join(source.notices)


@pytest.mark.parametrize("outlier", [1e5, -999_999, 1e9, 2**32 - 1, 1e20])
def test_outlier_does_not_change_quantization_step(tmp_path, outlier):
    cells = SIGNAL.copy()
    cells[999] = outlier
    source = open_source(write_csv(tmp_path / "a.csv", cells))
    np.testing.assert_allclose(read_physical_values(source, "ecg")[1000:], SIGNAL[1000:], atol=1e-9)
    assert "clipped" in " ".join(source.notices)


@pytest.mark.parametrize(
    "label",
    [
        ChannelLabel("ECG_Resp"),
        ChannelLabel("ECG-derived respiration"),
        ChannelLabel("ECG impedance"),
        ChannelLabel("Pleth resp"),
        ChannelLabel("RIP plethysmography"),
        ChannelLabel("Abdominal plethysmogram"),
        ChannelLabel("IR temp"),
        ChannelLabel("ir_temp2"),
        ChannelLabel("IR", "°C"),
        ChannelLabel("PPG_ACC_X"),
    ],
    ids=str,
)
def test_other_measurement_is_not_selected(label):
    selection = ReadRequest(Path("a")).select_channels([label, ChannelLabel("V5")])
    assert (selection.ecg_index, selection.ppg_index) == (1, None)


@pytest.fixture
def wfdb_header(tmp_path):
    samples = np.column_stack([SIGNAL, SIGNAL])
    samples[7] = np.nan
    wfdb.write_signals(
        tmp_path / "a",
        samples,
        fs=125,
        kind="physical",
        formats="16",
        channel_names=["II", "RESP"],
        units=["mV"] * 2,
        adc_gain=[1000] * 2,
        baseline=[0] * 2,
    )
    return tmp_path / "a.hea"


@pytest.mark.parametrize("record_name", ["a", "multi"])
def test_wfdb_checksum_mismatch_is_rejected(wfdb_header, record_name):
    wfdb_header.with_stem("multi").write_text("multi/2 2 125 8000\na 4000\na 4000\n")
    path = wfdb_header.with_stem(record_name)
    assert open_source(path).ecg.name == "II"
    data = bytearray(wfdb_header.with_suffix(".dat").read_bytes())
    data[4000] ^= 1
    wfdb_header.with_suffix(".dat").write_bytes(data)
    with pytest.raises(SourceError, match=r"'II' in a\.dat has checksum"):
        open_source(path)


def test_wfdb_checksum_of_zero_is_not_verified(wfdb_header):
    wfdb_header.write_text("a 1 125 8000\na.dat 16 1000/mV 16 0 0 0 0 II\n")
    assert open_source(wfdb_header).window_count == 8


@pytest.mark.parametrize(
    ("storage", "message"),
    [
        ("16:99999999999", "skew 99,999,999,999"),
        ("16+99999999999", "byte offset 99,999,999,999"),
        ("16x99999999999", "samples per frame 99,999,999,999"),
    ],
)
def test_oversized_wfdb_field_is_named(wfdb_header, storage, message):
    wfdb_header.write_text(f"a 1 125 4000\na.dat {storage} 1000/mV 16 0 0 0 0 II\n")
    with pytest.raises(SourceError, match=message):
        open_source(wfdb_header)


def assert_readable_or_rejected(path):
    try:
        source = open_source(path)
    except PirlinkError as error:
        assert path.name in str(error)
    else:
        assert np.nanstd(read_physical_values(source, "ecg")) > 0


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")
@pytest.mark.parametrize("field_index", range(12))
def test_extreme_wfdb_field_is_read_or_rejected(wfdb_header, field_index):
    template = "a {} {} {}\na.dat 16x{}:{}+{} {}({})/mV {} {} 0 0 0 II\na.dat 16x{}:{} 200 16\n"
    for value in [*EXTREME_FIELDS, "9" * 30]:
        fields = [2, 125, 4000, 1, 0, 0, 1000, 0, 16, 0, 1, 0]
        fields[field_index] = value
        wfdb_header.write_text(template.format(*fields))
        assert_readable_or_rejected(wfdb_header)


@pytest.fixture
def edf_path(tmp_path):
    edfio.Edf([edfio.EdfSignal(SIGNAL, 125, label="ECG")]).write(tmp_path / "a.edf")
    return tmp_path / "a.edf"


def write_edf_field(path, offset, value, width=8):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(value[:width].ljust(width).encode())


def test_edf_record_duration_of_zero_is_named(edf_path):
    write_edf_field(edf_path, 244, "0")
    with pytest.raises(SourceError, match="record duration of 0 s"):
        open_source(edf_path)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("offset", [184, 236, 244, 252, 360, 368, 376, 384, 472])
def test_extreme_edf_field_is_read_or_rejected(edf_path, offset):
    for value in EXTREME_FIELDS:
        write_edf_field(edf_path, offset, value, 4 if offset == 252 else 8)
        assert_readable_or_rejected(edf_path)


def test_window_count_above_limit_is_rejected():
    with pytest.raises(PirlinkError, match="--windows must be from 1 to 999,999,999"):
        open_source("paper", windows=10**30)
