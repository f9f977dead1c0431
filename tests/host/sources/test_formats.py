"""WFDB, EDF and OpenSignals files, and channel selection."""

import json
from datetime import datetime
from pathlib import Path

import edfio
import numpy as np
import pytest
import wfdb

import pirlink
from pirlink import PirlinkError, open_source
from pirlink.sources.channels import ReadRequest
from pirlink.sources.recording import ChannelLabel
from tests.host.source_values import read_physical_values

SIGNAL = np.round(np.sin(np.arange(3000) / 9), 2)


@pytest.mark.parametrize(
    ("name", "ecg", "ppg", "window_count"),
    [
        ("wfdb/041s", "III", "PLETH", 2),
        ("wfdb/041s01.dat", "III", "PLETH", 1),
        ("wfdb/3000003_0003.hea", "II", None, 1),
        ("wfdb/a103l.mat", "II", "PLETH", 42),
        ("wfdb/s25047/s25047-2704-05-04-10-44", "II", None, 544),
        ("edf/s9_walk.edf", "chest_ecg", "wrist_ppg", 28),
        ("edf/supine_1min.edf", "ECG", None, 8),
        ("opensignals/SampleECG.txt", "A2", None, 3),
        ("opensignals/ecg_sample.txt", "CH1", None, 2),
        ("opensignals/bvp_motion_artifact.txt", None, "A2", 4),
        ("bidmc_csv/bidmc_01_Signals.csv", "II", "PLETH", 8),
    ],
)
def test_sample_file_delivers_all_waveforms(dataset_directory, name, ecg, ppg, window_count):
    source = open_source(dataset_directory / "formats" / name)
    assert [info and info.name for info in (source.ecg, source.ppg)] == [ecg, ppg]
    assert source.window_count == window_count
    settings = pirlink.Settings(source.name, channel="none", rhythm=False, windows=30)
    assert pirlink.run(settings).summary.waveform_delivered == 1


def test_csv_and_wfdb_give_same_codes_and_reference(dataset_directory):
    text_source = open_source(dataset_directory / "formats/bidmc_csv/bidmc_01_Signals.csv")
    wfdb_source = open_source(dataset_directory / "bidmc/bidmc01", windows=8)
    for text_window, wfdb_window in zip(text_source.windows(), wfdb_source.windows(), strict=True):
        assert (
            np.ptp(text_window.ecg - wfdb_window.ecg)
            == np.ptp(text_window.ppg - wfdb_window.ppg)
            == 0
        )
        assert text_window.reference_bpm == wfdb_window.reference_bpm == pytest.approx(92, abs=3)


def test_uncalibrated_record_uses_default_gain(dataset_directory):
    assert open_source(dataset_directory / "nstdb/em", ecg="noise1", windows=2).ecg.step == 1 / 200


@pytest.fixture
def write_record(tmp_path):
    def write_wfdb(name, signals, names, fs=125):
        channel_count = len(names)
        wfdb.write_signals(
            tmp_path / name,
            np.array(signals, float).T,
            fs=fs,
            kind="physical",
            formats="16",
            channel_names=names,
            units=["mV"] * channel_count,
            adc_gain=[100] * channel_count,
            baseline=[0] * channel_count,
        )
        return tmp_path / name

    return write_wfdb


def test_reference_uses_only_beat_annotations(write_record):
    path = write_record("a", [SIGNAL], ["MLII"])
    annotations = np.array([100, 200, 250, 400, 1500]), ["N", "V", "+", "N", "N"]
    wfdb.write_annotations(f"{path}.atr", wfdb.Annotation("a", "atr", *annotations))
    assert [window.reference_bpm for window in open_source(path).windows()] == [
        pytest.approx(50),
        None,
        None,
    ]


def test_monitor_reference_ignores_zero_readings(write_record):
    write_record("an", [[60, 0, 0, 0, 0, 0, 70, np.nan] + [0] * 8 + [90] * 8], ["HR"], fs=1)
    source = open_source(write_record("a", [SIGNAL], ["II"]))
    assert [window.reference_bpm for window in source.windows()] == [65, None, 90]


@pytest.mark.parametrize(
    ("corrupt_record", "message"),
    [
        (lambda path: path.with_suffix(".dat").unlink(), "needs a.dat"),
        (lambda path: path.with_suffix(".dat").write_bytes(bytes(99)), "corrupt or truncated"),
        (lambda path: path.with_suffix(".hea").write_text("nonsense"), "corrupt or truncated"),
        (lambda path: path.with_suffix(".hea").write_text(""), "corrupt or truncated"),
        (
            lambda path: path.with_suffix(".hea").write_text(
                "a 1 125 9000000000\na.dat 16 100/mV 16 0 0 0 0 II\n"
            ),
            "limit is 14",
        ),
    ],
)
def test_corrupt_record_is_rejected(write_record, corrupt_record, message):
    path = write_record("a", [SIGNAL], ["II"])
    corrupt_record(path)
    with pytest.raises(PirlinkError, match=message):
        open_source(path)


@pytest.fixture
def edf_path(tmp_path):
    signal = edfio.EdfSignal(
        SIGNAL, 125, label="EKG", physical_range=(-10, 10), digital_range=(-1000, 1000)
    )
    annotations = [
        edfio.EdfAnnotation(2, 0.4, "BAD_ACQ_SKIP"),
        edfio.EdfAnnotation(5, 1, "walking"),
    ]
    edfio.Edf([signal], data_record_duration=8, annotations=annotations).write(tmp_path / "a.EDF")
    return tmp_path / "a.EDF"


def test_discontinuous_edf_preserves_gap_positions(edf_path):
    edf_path.write_bytes(
        edf_path.read_bytes().replace(b"EDF+C", b"EDF+D").replace(b"+16\x14", b"+24\x14")
    )
    expected = np.insert(SIGNAL, 2000, [np.nan] * 1000)
    expected[250:300] = np.nan
    np.testing.assert_allclose(
        read_physical_values(open_source(edf_path), "ecg"), expected, atol=1e-9
    )


def test_truncated_edf_is_reported(edf_path):
    edf_path.write_bytes(edf_path.read_bytes()[:-100])
    source = open_source(edf_path)
    assert source.window_count == 2
    assert "2 of the 3 data records" in " ".join(source.notices)
    edf_path.write_bytes(edf_path.read_bytes()[:300])
    with pytest.raises(PirlinkError, match="corrupt or truncated"):
        open_source(edf_path)


def test_edf_with_invalid_annotation_encoding_is_read_with_notice(edf_path):
    edf_path.write_bytes(edf_path.read_bytes().replace(b"walking", b"g\xe4hnen!"))
    assert "annotations of a.EDF" in " ".join(open_source(edf_path).notices)


@pytest.mark.parametrize("separator", ["\t", ";", ","])
def test_opensignals_converts_to_millivolts_and_detects_lost_packets(tmp_path, separator):
    device = {
        "device": "bitalino_rev",
        "column": ["nSeq", "I1", "A1", "A2"],
        "label": ["A1", "A2"],
        "sensor": ["BVP", "ECG"],
        "resolution": [4, 1, 10, 10],
        "sampling rate": 125,
        "date": "2020-2-3",
        "time": "7:8:9.5",
    }
    counts = np.rint(512 + 100 * SIGNAL).astype(int)
    rows = [f"{row % 16}\t0\t{row % 50}\t{code}\t" for row, code in enumerate(counts)]
    del rows[700:705]
    header = f"# OpenSignals Text File Format\n# {json.dumps({'x': device})}\n# EndOfHeader\n"
    (tmp_path / "a.txt").write_text(header + "\n".join(rows).replace("\t", separator))
    source = open_source(tmp_path / "a.txt")
    expected = (counts / 1024 - 0.5) * 3
    expected[700:705] = np.nan
    np.testing.assert_allclose(read_physical_values(source, "ecg"), expected, atol=1e-9)
    assert (source.ppg.name, source.start_time) == ("A1", datetime(2020, 2, 3, 7, 8, 9, 500_000))


@pytest.mark.parametrize(
    ("names", "ecg", "ppg"),
    [
        ("V5|MLII", 1, None),
        ("RESP|pleth|v|aVR|ii", 4, 1),
        ("ECG V1|ECG Lead II|SpO2", 1, None),
        ("ecg1|ecg2|red|ir", 0, 3),
        ("Battery V|heart rate ECG|EKG|ppg_ambient|ppg_green", 2, 4),
        ("i|bvp", None, 1),
    ],
)
def test_channels_are_selected_by_standard_names(names, ecg, ppg):
    selection = ReadRequest(Path("a")).select_channels(
        [ChannelLabel(name) for name in names.split("|")]
    )
    assert (selection.ecg_index, selection.ppg_index) == (ecg, ppg)


def test_channels_can_be_selected_by_name_or_number_or_omitted(write_record):
    path = write_record("a", [SIGNAL] * 3, ["II", "V5", "PLETH"])
    assert open_source(path, ecg="v5").ecg.name == open_source(path, ecg="2").ecg.name == "V5"
    assert open_source(path, ppg="None").ppg is None
    with pytest.raises(PirlinkError, match=r"no channels named 'V6'.*'II', 'V5', 'PLETH'"):
        open_source(path, ecg="V6")


def test_directory_and_missing_path_are_rejected(tmp_path):
    with pytest.raises(PirlinkError, match="is a directory"):
        open_source(tmp_path)
    with pytest.raises(PirlinkError, match="There is no recording"):
        open_source(tmp_path / "a.csv")
