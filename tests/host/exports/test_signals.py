"""Exported signals, read by independent readers, equal the samples given to the node."""

import re
from datetime import UTC, datetime

import edfio
import numpy as np
import pandas as pd
import pyedflib
import pytest
import wfdb
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import pirlink
from pirlink.sources import ChannelInfo
from tests.host.source_values import read_physical_values

START_TIME = datetime(2024, 3, 25, 10, 20, 30, 250_000)
SUFFIXES = ["csv", "edf", "hea"]
RAMP = np.arange(1000)


def read_csv(path):
    table = pd.read_csv(path)
    return [table[name].to_numpy(float) for name in table if name[:3] in ("ecg", "ppg")]


def read_edf(path):
    edf = edfio.read_edf(path)
    signals = [
        np.where(signal.digital == signal.digital_min, np.nan, signal.data)
        for signal in edf.signals
    ]
    for index, label in reversed(list(enumerate(edf.labels))):
        if label.startswith("low bits of"):
            low_bits = signals.pop(index)
            signals[int(label[-1]) - 1] += low_bits
    return signals


def read_wfdb(path):
    """Parse the record directly from the format specification, independently of wfdb."""
    signal_lines = re.findall(
        r"\.dat (\d+) (\S+)\((-?\d+)\)/\S+ \d+ 0 \S+ (-?\d+)", path.read_text()
    )
    bits = int(signal_lines[0][0])
    digital = (
        np.fromfile(path.with_suffix(".dat"), f"<i{bits // 8}").reshape(-1, len(signal_lines)).T
    )
    assert [int(line[3]) % 65536 for line in signal_lines] == (digital.sum(axis=1) % 65536).tolist()
    return [
        np.where(row == -(2 ** (bits - 1)), np.nan, (row - float(baseline)) / float(gain))
        for row, (_, gain, baseline, _) in zip(digital, signal_lines, strict=True)
    ]


READERS = {"csv": read_csv, "edf": read_edf, "hea": read_wfdb}


def export_signals(run, suffix):
    output_path = run.with_name(f"{run.stem}.{suffix}")
    pirlink.export(run, output_path, "signals", force=True)
    return output_path


def read_expected_signals(recording):
    signals = [
        read_physical_values(pirlink.open_source(recording), channel) for channel in ("ecg", "ppg")
    ]
    for signal in signals:
        signal[6000:7000] = np.nan
    return signals


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_export_equals_source_samples(recording, run_file, suffix):
    actual = READERS[suffix](export_signals(run_file, suffix))
    np.testing.assert_allclose(actual, read_expected_signals(recording), rtol=0, atol=1e-9)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_export_round_trips_as_source(recording, run_file, suffix):
    source = pirlink.open_source(export_signals(run_file, suffix))
    actual = [read_physical_values(source, channel) for channel in ("ecg", "ppg")]
    np.testing.assert_allclose(actual, read_expected_signals(recording), rtol=0, atol=1e-9)
    assert (source.start_time, source.ecg.unit) == (START_TIME, "mV")
    assert next(source.windows()).reference_bpm is None


def test_edf_annotations_match_run(run_file):
    path = export_signals(run_file, "edf")
    edf = edfio.read_edf(path)
    notes = [tuple(note) for note in edf.annotations]
    assert [note for note in notes if note[2].startswith("gap")] == [
        (12.0, 0.8, "gap II"),
        (23.92, 0.24, "gap II"),
        (48.0, 8.0, "gap II"),
        (48.0, 8.0, "gap PLETH"),
    ]
    assert {
        (0.0, 16.0, "rhythm af"),
        (16.0, 24.0, "rhythm regular"),
        (17.5, None, "marker: +stood up"),
        (0.0, None, "note: =HYPERLINK(1);@x é"),
    } <= set(notes)
    with pirlink.Run(run_file) as run:
        beats = [onset for onset, _, text in notes if text.startswith("beat ")]
        np.testing.assert_allclose(beats, run.beats().time_s, atol=1e-4)
    assert datetime.combine(edf.startdate, edf.starttime) == START_TIME
    # pyEDFlib rejects a file that violates the standard.
    with pyedflib.EdfReader(str(path)) as strict_reader:
        assert strict_reader.getSignalLabels() == ["II", "PLETH"]


def test_wfdb_annotations_match_run(run_file):
    path = export_signals(run_file, "hea")
    assert wfdb.read_header(path).base_datetime == START_TIME
    annotations = wfdb.read_annotations(path.with_suffix(".ann"))
    notes = set(
        zip(annotations.sample.tolist(), annotations.symbol, annotations.aux_note, strict=True)
    )
    assert {
        (1500, '"', "gap II for 0.800 s"),
        (6000, '"', "gap PLETH for 8.000 s"),
        (0, "+", "(AFIB"),
        (2000, "+", "(N"),
        (2188, '"', "marker: +stood up"),
        (1, '"', "note: =HYPERLINK(1);@x é"),
    } <= notes
    assert (0, '"') not in {note[:2] for note in notes}
    with pirlink.Run(run_file) as run:
        beats = annotations.sample[np.array(annotations.symbol) == "N"]
        np.testing.assert_allclose(beats, 125 * run.beats().time_s, atol=0.51)


def test_csv_times_and_annotations_match_run(run_file):
    table = pd.read_csv(export_signals(run_file, "csv"))
    np.testing.assert_allclose(table.time_s, np.arange(12_000) / 125)
    assert table.clock_time[1000] == "2024-03-25T10:20:38.250"
    assert "gap II for 0.800 s" in table.annotations[1500]
    assert "marker: +stood up (17.500 s)" in table.annotations[2187]
    assert "note: =HYPERLINK(1);'@x é" in table.annotations[0]


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.floats(2e-5, 50), st.floats(-4000, 4000), st.sampled_from([8, 12, 16, 19]))
def test_export_preserves_resolution_for_any_scale(write_run, step, offset_steps, bits):
    info = ChannelInfo("=cmd|é", "µV", bits, step, step * offset_steps)
    codes = np.random.default_rng(bits).integers(0, 2**bits, 1000)
    codes[:3] = 0, 2**bits - 1, -1
    run = write_run([(0, 0, codes, None, {})], ecg=info, ppg=None)
    expected = np.where(codes < 0, np.nan, info.offset + step * codes)
    for suffix in SUFFIXES:
        (actual,) = READERS[suffix](export_signals(run, suffix))
        # An EDF header has 8 characters for each range limit.
        tolerance_steps = 0.1 * 2 ** max(0, bits - 15) if suffix == "edf" else 1e-3
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance_steps * step)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_19_bit_channel_round_trips(write_run, suffix):
    run = write_run([(0, 0, RAMP, 500 * RAMP + RAMP**2 % 37, {})])
    source = pirlink.open_source(export_signals(run, suffix), bits=19)
    np.testing.assert_allclose(
        read_physical_values(source, "ppg"), 500 * RAMP + RAMP**2 % 37, atol=1e-6
    )


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("first_bits", [8, 12])
def test_truncated_codes_export_as_range_midpoints(write_run, suffix, first_bits):
    truncated = 1 + RAMP % 255
    windows = [(0, 0, truncated, None, {"bits": first_bits}), (1, 8, truncated, None, {"bits": 8})]
    path = write_run(windows, ppg=None)
    with pirlink.Run(path) as run:
        expected = run.signal("ecg")[1]
    np.testing.assert_allclose(
        READERS[suffix](export_signals(path, suffix))[0], expected, atol=1e-5
    )


def synthesize_ppg(count):
    return np.rint(9000 + 4000 * np.sin(2 * np.pi * 9 * np.arange(count) / count)).astype(int)


@pytest.fixture
def off_rate_run(write_run):
    counts = [1012, 1011, 1012, 1012]
    return write_run(
        [(index, 8 * index, RAMP, synthesize_ppg(count), {}) for index, count in enumerate(counts)]
    )


def test_csv_preserves_off_rate_samples(off_rate_run):
    path = export_signals(off_rate_run, "csv")
    table = pd.read_csv(path)
    with pirlink.Run(off_rate_run) as run:
        for channel, column in (("ecg", "ecg [mV]"), ("ppg", "ppg [counts]")):
            samples = table.dropna(subset=column)
            np.testing.assert_allclose(
                [samples.time_s, samples[column]], run.signal(channel), atol=1e-6
            )
    source = pirlink.open_source(path, bits=16)
    assert not np.isnan(read_physical_values(source, "ecg")).any()
    np.testing.assert_allclose(
        read_physical_values(source, "ppg")[9:3990], np.tile(synthesize_ppg(1000), 4)[9:3990], 0.03
    )


@pytest.mark.parametrize("suffix", ["edf", "hea"])
def test_edf_and_wfdb_interpolate_off_rate_samples_with_notice(off_rate_run, suffix):
    result = pirlink.export(off_rate_run, off_rate_run.with_suffix(f".{suffix}"), "signals")
    assert "4 windows of PPG" in result.notices[0]
    _, ppg = READERS[suffix](result.files[0])
    np.testing.assert_allclose(ppg, np.tile(synthesize_ppg(1000), 4), atol=2)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_reboot_gap_has_measured_duration(write_run, suffix):
    offline, rebooted = {"vitals": "missing", "continuous": None}, {"boot_id": "b"}
    # Out of order, as with backfill. Windows 2 and 3 divide the 11 s of downtime.
    windows = [
        (4, 27, RAMP + 2, None, rebooted),
        (0, 0, RAMP, None, {}),
        (2, 16, None, None, offline),
        (3, 21.5, None, None, offline),
        (1, 8.002, RAMP + 1, None, {}),
    ]
    info = ChannelInfo("ECG", "counts", 12, 1, 0)
    (actual,) = READERS[suffix](export_signals(write_run(windows, ecg=info, ppg=None), suffix))
    expected = np.r_[RAMP, RAMP + 1, np.full(1375, np.nan), RAMP + 2]
    np.testing.assert_allclose(actual[:4375], expected, atol=1e-9)
    assert np.isnan(actual[4375:]).all()


def test_clock_drift_changes_rate_and_preserves_samples(write_run):
    run = write_run([(index, 8.00411 * index, RAMP, None, {}) for index in range(40)], ppg=None)
    edf = edfio.read_edf(export_signals(run, "edf"))
    assert edf.data_record_duration == 8.00411
    assert wfdb.read_header(export_signals(run, "hea")).fs == pytest.approx(1000 / 8.00411)
    assert pd.read_csv(export_signals(run, "csv")).time_s[39_000] == pytest.approx(39 * 8.00411)
    for suffix, read in READERS.items():
        (actual,) = read(run.with_suffix(f".{suffix}"))
        assert len(actual) == 40_000
        assert not np.isnan(actual).any()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_leading_gap_and_empty_channel_round_trip(write_run, suffix):
    run = write_run(
        [(index, 8 * index, RAMP if index == 3 else None, None, {}) for index in range(4)],
        start_time=None,
    )
    source = pirlink.open_source(export_signals(run, suffix))
    assert np.flatnonzero(~np.isnan(read_physical_values(source, "ecg"))).tolist() == list(
        range(3000, 4000)
    )
    assert np.isnan(read_physical_values(source, "ppg")).all()
    assert source.start_time is None


def test_edf_preserves_long_note_fault_and_out_of_range_start(write_run):
    note = " ".join(f"wörd{index}" for index in range(40))
    start_time = datetime(2704, 5, 4, tzinfo=UTC)
    run = write_run(
        [(0, 0, RAMP, RAMP, {"state_ecg": "lead_off"})], note=note, start_time=start_time
    )
    texts = [note.text for note in edfio.read_edf(export_signals(run, "edf")).annotations]
    assert (
        " ".join(text.removeprefix("... ") for text in texts if "wörd" in text) == f"note: {note}"
    )
    assert {"lead off ECG", "start: 2704-05-04T00:00:00+00:00"} <= set(texts)


def test_run_without_samples_is_rejected(write_run):
    with pytest.raises(pirlink.PirlinkError, match="contains no samples"):
        export_signals(write_run([(0, 0, None, None, {})]), "edf")
