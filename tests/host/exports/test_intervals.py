"""An inter-beat interval is empty wherever a beat could have been missed."""

import numpy as np
import pytest
import wfdb

import pirlink
from pirlink.sources.formats.wfdb_record import BEAT_SYMBOLS

TIMES_S = np.arange(3000) / 125


def synthesize_ecg(beat_times_s):
    """Return 24 s of 12-bit codes with an R wave at each time, on 2 codes of noise."""
    r_waves = sum(np.exp(-(((TIMES_S - time_s) / 0.02) ** 2)) for time_s in beat_times_s)
    return np.rint(2000 + 600 * r_waves + np.random.default_rng(0).normal(0, 2, 3000)).astype(int)


@pytest.fixture
def get_intervals(write_run):
    """Return a function from the codes and detected beats of 3 windows to intervals by end time."""

    def compute_intervals(codes, beat_times_s, channel="ecg", columns=({}, {}, {})):
        windows = []
        for index, window_codes in enumerate(np.split(codes, 3)):
            offsets_s = [time_s % 8 for time_s in beat_times_s if time_s // 8 == index]
            values = {"beats": offsets_s, "beats_from": channel} | columns[index]
            window_codes = None if (window_codes < 0).all() else window_codes
            windows.append((index, 8 * index, window_codes, window_codes, values))
        with pirlink.Run(write_run(windows)) as run:
            return pirlink.beat_intervals(run).set_index("time_s").interval_ms[1:]

    return compute_intervals


def list_empty_times(intervals):
    return intervals.index[intervals.isna()].tolist()


BEATS_S = np.arange(0.5, 24).tolist()
BEATS_WITH_PAUSE_S = [time_s for time_s in BEATS_S if not 7 < time_s < 17]
NO_BEATS_COLUMNS = ({}, {"state_ecg": "no_beats"}, {})


@pytest.mark.parametrize(
    ("missing_index", "columns", "expected_empty_s"),
    [
        (None, ({}, {}, {}), []),
        (990, ({}, {}, {}), [8.5]),
        (9, ({}, {}, {}), []),
        (290, ({}, {}, {}), [2.5]),
        (slice(1000, 2000), ({}, {"beats": ()}, {}), [16.5]),
        (None, ({}, {"continuous": 0}, {}), [8.5]),
        (None, ({}, {}, {"boot_id": "b"}), [16.5]),
        (None, ({}, {}, {"beats_from": "ppg"}), [16.5]),
        (None, ({"state_ecg": "noisy"}, {}, {}), BEATS_S[1:9]),
    ],
)
def test_interval_over_unobserved_samples_is_empty(
    get_intervals, missing_index, columns, expected_empty_s
):
    codes = synthesize_ecg(BEATS_S)
    if missing_index is not None:
        codes[missing_index] = -1
    intervals = get_intervals(codes, BEATS_S, columns=columns)
    assert list_empty_times(intervals) == expected_empty_s
    assert set(intervals.dropna()) == {1000}


def test_true_pause_is_kept(get_intervals):
    codes = synthesize_ecg(BEATS_WITH_PAUSE_S)
    intervals = get_intervals(codes, BEATS_WITH_PAUSE_S, columns=NO_BEATS_COLUMNS)
    assert (intervals[17.5], list_empty_times(intervals)) == (11000, [])


@pytest.mark.parametrize("artifact", ["undetected_beats", "amplifier_recovery", "flat_line"])
def test_apparent_pause_is_empty(get_intervals, artifact):
    codes = synthesize_ecg(BEATS_S if artifact == "undetected_beats" else BEATS_WITH_PAUSE_S)
    if artifact == "amplifier_recovery":
        codes[900:] += (1500 * np.exp(-TIMES_S[:2100] / 2)).astype(int)
    elif artifact == "flat_line":
        codes[1100:1500] = 2000
    intervals = get_intervals(codes, BEATS_WITH_PAUSE_S, columns=NO_BEATS_COLUMNS)
    assert list_empty_times(intervals) == [17.5]


def test_interval_with_undetected_interpolated_beat_is_empty(get_intervals):
    assert list_empty_times(get_intervals(synthesize_ecg([*BEATS_S, 12]), BEATS_S)) == [12.5]


def test_prolonged_ppg_interval_is_empty(get_intervals):
    pulses_s = [time_s for time_s in BEATS_S if time_s != 12.5]
    assert list_empty_times(get_intervals(synthesize_ecg(pulses_s), pulses_s, "ppg")) == [13.5]


def test_beat_reported_with_next_window_is_assigned_to_its_own(get_intervals):
    columns = {"beats": (7,)}, {"beats": (-0.2, 1)}, {}
    intervals = get_intervals(synthesize_ecg([7, 7.8, 9]), [], columns=columns)
    assert intervals.to_dict() == {7.8: 800, 9: 1200}


@pytest.mark.parametrize(("record", "min_pause_count"), [("116", 0), ("201", 13)])
def test_long_intervals_match_mitdb_annotations(
    dataset_directory, tmp_path, record, min_pause_count
):
    source = dataset_directory / "mitdb" / record
    pirlink.run(pirlink.Settings(str(source), channel="none", rhythm=False), tmp_path / "run.db")
    annotations = wfdb.read_annotations(source.with_suffix(".atr"))
    reference_s = annotations.sample[np.isin(annotations.symbol, BEAT_SYMBOLS)] / 360
    with pirlink.Run(tmp_path / "run.db") as run:
        beats = pirlink.beat_intervals(run)
    assert beats.interval_ms.notna().mean() > 0.98
    pauses = beats[beats.interval_ms >= 2000]
    first_indices = reference_s.searchsorted(pauses.time_s - pauses.interval_ms / 1000 + 0.15)
    assert first_indices.tolist() == reference_s.searchsorted(pauses.time_s - 0.15).tolist()
    assert len(pauses) >= min_pause_count
