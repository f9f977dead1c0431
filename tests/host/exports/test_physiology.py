"""The Holter exports of a generated recording, whose beats training has not seen."""

import shutil

import numpy as np
import pandas as pd
import pytest
import wfdb

import pirlink
from tests.host.run_fixtures import execute_sql

NORMAL_WAVES = (-0.16, 0.025, 0.12), (0, 0.012, 1), (0.03, 0.01, -0.2), (0.26, 0.05, 0.25)
VENTRICULAR_WAVES = (0, 0.035, -1.4), (0.22, 0.06, 0.6)
PULSE_WAVES = (0.36, 0.06, 1), (0.6, 0.1, 0.35)
# The beats that are not normal, by index: one V, a couplet, a run of four, and one S.
ECTOPIC_TYPES = dict.fromkeys([30, 60, 61, 100, 101, 102, 103], "V") | {140: "S"}
PAUSE_INDEX = 180


def render_beats(times_s, waves):
    offsets_s = np.arange(40_000)[:, None] / 125 - times_s
    return sum(
        amplitude * np.exp(-0.5 * ((offsets_s - delay_s) / width_s) ** 2).sum(1)
        for delay_s, width_s, amplitude in waves
    )


@pytest.fixture(scope="module")
def reference():
    types = np.array([ECTOPIC_TYPES.get(index, "N") for index in range(399)])
    intervals_s = 0.8 + 0.02 * np.sin(1.3 * np.arange(len(types)))
    intervals_s[np.roll(types != "N", 1)] = 1.05
    intervals_s[types != "N"] = 0.5
    intervals_s[PAUSE_INDEX] = 2.4
    return pd.DataFrame({"time_s": intervals_s.cumsum(), "beat_type": types})


@pytest.fixture(scope="module")
def holter_run(reference, tmp_path_factory):
    directory = tmp_path_factory.mktemp("holter")
    times_s, is_wide = reference.time_s.to_numpy(), (reference.beat_type == "V").to_numpy()
    ecg = render_beats(times_s[~is_wide], NORMAL_WAVES)
    ecg += render_beats(times_s[is_wide], VENTRICULAR_WAVES)
    signals = np.column_stack([ecg, render_beats(times_s[~is_wide], PULSE_WAVES)])
    signals += np.random.default_rng(0).normal(0, 0.004, signals.shape)
    times = np.datetime64("2024-03-25T10:57:00") + np.arange(len(ecg)) * np.timedelta64(8, "ms")
    pd.DataFrame(signals, pd.Index(times, name="time"), ["ECG", "PPG"]).to_csv(directory / "a.csv")
    pirlink.run(pirlink.Settings(str(directory / "a.csv"), channel="none"), directory / "run.db")
    return directory / "run.db"


def export_table(run_path, tmp_path, what, **options):
    pirlink.export(run_path, tmp_path / "table.csv", what, force=True, **options)
    return pd.read_csv(tmp_path / "table.csv")


def test_beats_have_their_types_in_every_output(holter_run, reference, tmp_path):
    beats = export_table(holter_run, tmp_path, "beats")
    np.testing.assert_allclose(beats.time_s, reference.time_s, atol=0.05)
    assert list(beats.beat_type) == list(reference.beat_type)
    with pirlink.Run(holter_run) as run:
        assert list(run.beats().beat_type) == list(reference.beat_type)
    pirlink.export(holter_run, tmp_path / "out.hea", "signals")
    symbols = wfdb.read_annotations(tmp_path / "out.ann").symbol
    assert [symbol for symbol in symbols if symbol in "NSVQ"] == list(reference.beat_type)


def test_hourly_table_counts_ectopy_by_clock_hour(holter_run, tmp_path):
    hours = export_table(holter_run, tmp_path, "hourly")
    assert list(hours.clock_time) == ["2024-03-25T10:57:00.000", "2024-03-25T11:00:00.000"]
    counts = hours[["beats", "v_beats", "v_couplets", "v_runs", "s_beats", "pauses"]].sum()
    assert list(counts) == [399, 7, 1, 1, 1, 1]


def test_hrv_uses_normal_intervals_only(holter_run, tmp_path):
    table = export_table(holter_run, tmp_path, "hrv")
    assert list(table.start_s) == [0, 300]
    assert table.rmssd_ms[0] == pytest.approx(20 * 2**0.5 * np.sin(1.3 / 2), abs=1)
    assert np.isnan(table.rmssd_ms[1])
    assert table.reason[1] == "too few NN intervals"


def test_af_gives_one_episode_a_burden_and_no_hrv(holter_run, tmp_path):
    run_path = shutil.copy(holter_run, tmp_path / "run.db")
    statement = (
        "UPDATE readings SET rhythm = ?, level = ?, deferred = ? WHERE window BETWEEN ? AND ?"
    )
    execute_sql(run_path, statement, ("regular", "fine", 0, 0, 39))
    execute_sql(run_path, statement, ("af", "fine", 0, 10, 22))
    execute_sql(run_path, statement, ("ventricular", "deferred", 1, 14, 17))
    result = pirlink.export(run_path, tmp_path / "episodes.csv", "episodes")
    episodes = pd.read_csv(tmp_path / "episodes.csv")
    assert episodes[["rhythm", "start_s", "end_s"]].to_numpy().tolist() == [["af", 80, 184]]
    assert result.notices == [
        "The AF burden is 25.0 % of the analyzed time; 90.0 % of the time could be analyzed."
    ]
    assert export_table(run_path, tmp_path, "hrv").rmssd_ms.isna().all()
    windows = export_table(run_path, tmp_path, "windows")
    assert windows.usable_rhythm.value_counts().to_dict() == {"regular": 27, "af": 9}
    assert set(export_table(run_path, tmp_path, "beats").rhythm) == {"regular", "af", "deferred"}


def test_both_sensors_beats_and_pulse_arrival_are_kept(holter_run, reference, tmp_path):
    pulses = export_table(holter_run, tmp_path, "beats", channel="ppg")
    assert set(pulses.channel) == {"ppg"}
    assert len(pulses) == pytest.approx((reference.beat_type != "V").sum(), abs=12)
    # The tangent at a Gaussian's inflection meets zero two standard deviations before its peak.
    arrivals_ms = export_table(holter_run, tmp_path, "windows").pulse_arrival_ms
    assert arrivals_ms.median() == pytest.approx(360 - 2 * 60, abs=10)


@pytest.mark.parametrize("what", ["windows", "beats", "packets"])
def test_time_range_selects_rows_of_whole_table(holter_run, tmp_path, what):
    whole = export_table(holter_run, tmp_path, what)
    excerpt = export_table(holter_run, tmp_path, what, start="10:58:04", end="1m36s")
    times_s = whole.start_s if what == "windows" else whole.time_s
    expected = whole[(times_s >= 64) & (times_s < 96)].reset_index(drop=True)
    assert len(expected) >= 4
    pd.testing.assert_frame_equal(excerpt, expected, check_dtype=False)


@pytest.mark.parametrize("suffix", [".csv", ".edf", ".hea"])
def test_time_range_exports_whole_windows_of_signals(holter_run, tmp_path, suffix):
    result = pirlink.export(holter_run, tmp_path / f"out{suffix}", "signals", start=70, end=90)
    assert result.notices == ["The export's time 0 is at 64.000 s of the run."]
    if suffix == ".csv":
        table = pd.read_csv(tmp_path / "out.csv")
        with pirlink.Run(holter_run) as run:
            np.testing.assert_allclose(table.iloc[:, 1], run.signal("ecg", 8, 12)[1], atol=1e-6)
        assert table.clock_time[0] == "2024-03-25T10:58:04.000"
    else:
        source = pirlink.open_source(result.files[0])
        assert (source.window_count, f"{source.start_time:%X}") == (4, "10:58:04")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": "noon"}, "--start must be seconds"),
        ({"start": 400}, "run ends at 320 s"),
        ({"start": 50, "end": 40}, "--end 40 .* after the start"),
        ({"channel": "ppg"}, "only to --what beats"),
    ],
)
def test_invalid_options_are_refused(holter_run, tmp_path, options, message):
    with pytest.raises(pirlink.SettingsError, match=message):
        pirlink.export(holter_run, tmp_path / "out.csv", **options)
    assert not (tmp_path / "out.csv").exists()


def test_report_opens_with_physiology_in_clock_time(holter_run, tmp_path):
    page = pirlink.write_report(holter_run, tmp_path / "run.html").read_text()
    names = "heart-rate", "hours", "episodes", "ectopy", "hrv", "link", "energy"
    positions = [page.index(f'<section id="{name}">') for name in names]
    assert positions == sorted(positions)
    for text in "<th>11:00:00</th>", "ventricular run: 4 beats", "Longest pause: 2.4 s":
        assert text in page
