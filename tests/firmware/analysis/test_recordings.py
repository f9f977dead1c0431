"""Accuracy limits on held-out subjects, measured through `pirlink.run`."""

import numpy as np
import pytest

import pirlink
from pirlink.sources import open_source
from tests.firmware.analysis.signals import (
    TIMES_S,
    analyze_signals,
    generate_noise,
    generate_regular_beats,
    synthesize_ecg,
)


def run_source(tmp_path, source, **options):
    settings = pirlink.Settings(str(source), channel="none", rhythm=False, **options)
    result = pirlink.run(settings, tmp_path / "run.db")
    with pirlink.Run(result.path) as run:
        return result.summary, run.windows(), run.beats()


def run_csv(tmp_path, values):
    np.savetxt(tmp_path / "ecg.csv", values, header="ECG", comments="")
    return run_source(tmp_path, tmp_path / "ecg.csv", fs=125)[1]


@pytest.mark.parametrize(
    ("record", "ecg_channel", "max_error_bpm", "min_confident_fraction"),
    [
        ("mitdb/119", None, 0.3, 0.92),
        ("mitdb/215", None, 0.3, 0.92),
        ("nstdb/118e06", None, 1.2, 0.7),
        ("wrist/s5_run", None, 0.75, 0.9),
        ("bidmc/bidmc01", "none", 1.0, 0.9),
    ],
)
def test_error_and_confidence_meet_limits(
    dataset_directory, tmp_path, record, ecg_channel, max_error_bpm, min_confident_fraction
):
    summary, windows, beats = run_source(tmp_path, dataset_directory / record, ecg=ecg_channel)
    assert summary.hr_mae_bpm <= max_error_bpm
    confident = windows[windows.hr_confidence >= 0.8]
    assert len(confident) >= min_confident_fraction * len(windows)
    assert ((confident.hr_bpm - confident.reference_bpm).abs() <= 5).mean() >= 0.97
    assert len(beats) == pytest.approx(windows.hr_bpm.sum() * 8 / 60, rel=0.04)


def test_recorded_af_has_high_piv(dataset_directory, tmp_path):
    record = next((dataset_directory / "mimic_perform_af").glob("*perform_af_003*.hea"))
    assert (run_source(tmp_path, record)[1].piv >= 0.6).mean() >= 0.95


@pytest.mark.parametrize("sensor", ["ecg", "ppg"])
@pytest.mark.parametrize("name", ["em", "ma", "bw"])
def test_recorded_noise_has_no_rate(dataset_directory, name, sensor):
    windows = open_source(dataset_directory / "nstdb" / name, ecg="1").windows()
    result = analyze_signals(**{sensor: np.concatenate([window.ecg for window in windows])})
    assert np.isnan(result.hr).mean() >= 0.95


@pytest.mark.parametrize("record", ["s3_run", "s3_walk", "s5_run"])
def test_step_rate_is_not_reported_as_heart_rate(dataset_directory, tmp_path, record):
    windows = run_source(tmp_path, dataset_directory / "wrist" / record, ecg="none")[1]
    assert not ((windows.hr_bpm - windows.reference_bpm).abs() > 5).any()


def test_paper_source_meets_accuracy_limits(tmp_path):
    summary, windows, _ = run_source(tmp_path, "paper", windows=300)
    assert summary.hr_mae_bpm <= 0.6
    assert summary.hr_coverage >= 0.99
    assert 0.64 <= summary.piv <= 0.70
    piv_by_regime = windows.groupby("regime").piv.mean()
    assert piv_by_regime["both-clean"] >= 0.72
    assert 0.50 <= piv_by_regime["both-degraded"] <= 0.60


@pytest.mark.parametrize(
    ("scale", "offset"),
    [(1e-3, 0), (1, 0), (1e3, 0), (400, 32768), (1, 1e6)],
    ids=["volts", "millivolts", "microvolts", "counts", "offset"],
)
def test_rate_is_invariant_to_physical_unit(tmp_path, scale, offset):
    windows = run_csv(
        tmp_path,
        (synthesize_ecg(generate_regular_beats(66)) + generate_noise(0.005)) * scale + offset,
    )
    assert (windows.hr_bpm - 66).abs().max() < 1


def test_large_artefact_affects_only_its_window(tmp_path):
    values = (
        synthesize_ecg(generate_regular_beats(66))
        + generate_noise(0.005)
        + 5000 * (abs(TIMES_S - 44) < 0.2)
    )
    windows = run_csv(tmp_path, values).drop(5)
    assert (windows.hr_bpm - 66).abs().max(skipna=False) < 1
    assert windows.piv.min() >= 0.6
