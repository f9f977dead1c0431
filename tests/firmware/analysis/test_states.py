"""Signals without beats must give no heart rate, and the state must identify the cause."""

import numpy as np
import pytest

from pirlink.sources import open_source
from pirnode.assessment import ABSENT, GOOD, LEAD_OFF, NO_BEATS, NOISY, SATURATED
from tests.firmware.analysis.signals import (
    SYNTHESIZERS,
    TIMES_S,
    analyze_signals,
    generate_noise,
    generate_regular_beats,
    quantize_signal,
)

pytestmark = pytest.mark.parametrize("sensor", SYNTHESIZERS)
BEAT_TIMES_S = generate_regular_beats(72)


def assert_no_rate(result, sensor, state, first_index=0):
    assert np.isnan(result.hr[first_index:]).all()
    assert not result.piv[first_index:].any()
    assert set(result.state[sensor][first_index:]) == {state}


@pytest.mark.parametrize(
    ("code", "state"), [(2048, ABSENT), (-1, ABSENT), (0, SATURATED), (4095, SATURATED)]
)
def test_constant_signal_is_absent_or_saturated(sensor, code, state):
    assert_no_rate(analyze_signals(**{sensor: np.full(3000, code)}), sensor, state)


def test_missing_channel_is_absent(sensor):
    other = "ppg" if sensor == "ecg" else "ecg"
    assert set(
        analyze_signals(**{other: quantize_signal(SYNTHESIZERS[other](BEAT_TIMES_S))}).state[sensor]
    ) == {ABSENT}


def test_lead_off_flag_sets_state(sensor):
    assert_no_rate(
        analyze_signals(
            lead_off=True, **{sensor: quantize_signal(SYNTHESIZERS[sensor](BEAT_TIMES_S))}
        ),
        sensor,
        LEAD_OFF,
    )


def test_clipped_signal_is_saturated(sensor):
    result = analyze_signals(
        **{sensor: quantize_signal(20 * np.sin(TIMES_S) + SYNTHESIZERS[sensor](BEAT_TIMES_S))}
    )
    assert set(result.state[sensor]) == {SATURATED}


def test_asystole_sets_no_beats(sensor):
    result = analyze_signals(
        **{
            sensor: quantize_signal(
                SYNTHESIZERS[sensor](BEAT_TIMES_S[BEAT_TIMES_S < 31]) + 0.05 * np.sin(TIMES_S)
            )
        }
    )
    assert set(result.state[sensor][:4]) == {GOOD}
    assert_no_rate(result, sensor, NO_BEATS, first_index=4)


@pytest.mark.parametrize(
    "interference", [generate_noise(0.8), 1.3 * np.sin(2 * np.pi * 50 * TIMES_S)]
)
def test_noise_after_beats_sets_noisy(sensor, interference):
    values = np.where(TIMES_S < 31, SYNTHESIZERS[sensor](BEAT_TIMES_S), interference)
    assert_no_rate(
        analyze_signals(**{sensor: quantize_signal(values, 200)}), sensor, NOISY, first_index=4
    )


@pytest.mark.parametrize("sigma", [1, 10, 100, 500])
def test_white_noise_has_no_rate(sensor, sigma):
    values = np.concatenate([quantize_signal(generate_noise(sigma, seed), 1) for seed in range(20)])
    assert np.isnan(analyze_signals(**{sensor: values}).hr).mean() >= 0.95


@pytest.mark.parametrize("hz", [49.8, 50, 50.1, 59.9, 60, 60.2])
@pytest.mark.parametrize("noise_std", [0, 0.01])
def test_mains_hum_has_no_rate(sensor, hz, noise_std):
    hum = quantize_signal(np.sin(2 * np.pi * hz * TIMES_S), 1500, noise_std=noise_std)
    assert np.isnan(analyze_signals(**{sensor: hum}).hr).all()


def test_absent_state_matches_paper_source_missing_sensors(sensor):
    windows = list(open_source("paper", windows=3000, seed=5).windows())
    values = np.concatenate([getattr(window, sensor) for window in windows])
    missing = np.array([getattr(window, f"is_{sensor}_absent") for window in windows])
    absent = analyze_signals(8, is_continuous=False, **{sensor: values}).state[sensor] == ABSENT
    assert absent[missing].mean() >= 0.99
    assert not absent[~missing].any()
