"""The sources `paper` and `synthetic`."""

from collections import Counter

import numpy as np
import pytest

from pirlink import open_source
from pirlink.sources import synthesis
from pirlink.sources.synthetic import REGIMES


@pytest.fixture(scope="module")
def paper_windows():
    return list(open_source("paper").windows())


def test_paper_shuffles_200_windows_per_regime(paper_windows):
    assert Counter(window.regime for window in paper_windows) == dict.fromkeys(REGIMES, 200)
    assert len({window.regime for window in paper_windows[:60]}) == 6
    quantiles = np.quantile([window.reference_bpm for window in paper_windows], [0, 0.25, 0.5, 1])
    np.testing.assert_allclose(quantiles, [50, 65, 80, 110], atol=2)


def test_paper_beats_have_quarter_scale_amplitude_and_reference_rate(paper_windows):
    for window in (window for window in paper_windows if window.regime == "both-clean"):
        for codes in (window.ecg, window.ppg):
            assert codes.max() - 128 == pytest.approx(64, abs=10)
        rising_edges = np.flatnonzero(np.diff((window.ecg > 165).astype(int)) > 0)
        assert 7500 / np.diff(rising_edges).mean() == pytest.approx(window.reference_bpm, rel=0.005)


def test_absent_sensor_is_noise_with_sigma_of_half_beat_amplitude(paper_windows):
    noise = np.array([window.ecg for window in paper_windows if window.regime == "ecg-missing"])
    assert (noise.mean(), noise.std()) == pytest.approx((128, 32), abs=0.3)


@pytest.mark.parametrize(
    ("level", "white_sigma", "muscle_sigma"), [(1, 0.03, 0.04), (2, 0.07, 0.10), (3, 0.15, 0.22)]
)
def test_noise_level_has_documented_spectrum(level, white_sigma, muscle_sigma):
    signal = np.zeros((300, 1000), np.float32)
    synthesis.add_noise(signal, np.full(300, level), signal.copy(), np.random.default_rng(0))
    # The 150 windows with the lowest variance contain no motion burst.
    burst_free = signal[np.argsort(signal.var(axis=1))[:150]]
    power = (np.abs(np.fft.rfft(burst_free)) ** 2).mean(axis=0) / 1000
    noise_floor = power[1:160].mean()
    assert noise_floor**0.5 == pytest.approx(white_sigma, rel=0.03)
    assert ((power[160:360].mean() - noise_floor) * 0.4) ** 0.5 == pytest.approx(
        muscle_sigma, rel=0.04
    )


def test_synthetic_is_continuous_and_includes_every_regime():
    windows = list(open_source("synthetic").windows())
    assert {window.regime for window in windows[:72]} == set(REGIMES)
    rates_bpm = np.array([window.reference_bpm for window in windows])
    assert np.ptp(rates_bpm) > 30
    assert np.abs(np.diff(rates_bpm)).max() < 8
    clean_ppg = np.concatenate([window.ppg for window in windows[:4]])
    assert np.abs(np.diff(clean_ppg)).max() < 100


@pytest.mark.parametrize("name", ["paper", "synthetic"])
def test_seed_determines_samples(name):
    def read_ecg_codes(source):
        return np.array([window.ecg for window in source.windows()])

    source = open_source(name, windows=60)
    np.testing.assert_array_equal(read_ecg_codes(source), read_ecg_codes(source))
    assert (read_ecg_codes(source) != read_ecg_codes(open_source(name, windows=60, seed=1))).any()
