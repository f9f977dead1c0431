"""Heart rate from a PPG that is dominated by gait, with an accelerometer."""

import numpy as np
import pytest

from pirnode.assessment import NOISY, UNKNOWN_MOTION
from pirnode.window import ACCEL_CODES_PER_G, ACCEL_ZERO
from tests.firmware.analysis.signals import (
    TIMES_S,
    WINDOW_COUNT,
    analyze_signals,
    generate_beat_times,
    generate_noise,
    generate_regular_beats,
    quantize_signal,
    synthesize_ecg,
    synthesize_ppg,
)


def synthesize_gait(steps_per_minute, times_s=TIMES_S):
    """Return the arm swing, at half the step rate, and the steps."""
    phase = 2 * np.pi * steps_per_minute / 60 * (times_s + 0.02 * np.sin(times_s))
    return np.sin(phase / 2), np.sin(phase)


def synthesize_acceleration(steps_per_minute, amplitude_g=0.6, sample_count=200):
    times_s = np.arange(WINDOW_COUNT * sample_count) * 8 / sample_count
    swing, steps = synthesize_gait(steps_per_minute, times_s)
    values_g = amplitude_g * np.array([swing, steps, 0 * steps]) + [[0], [0], [1]]
    codes = np.rint(ACCEL_ZERO + ACCEL_CODES_PER_G * values_g)
    return codes.reshape(3, WINDOW_COUNT, sample_count)


def synthesize_artifact(steps_per_minute):
    swing, steps = synthesize_gait(steps_per_minute, TIMES_S - 0.07)
    return 0.7 * swing + steps + generate_noise(0.3)


@pytest.mark.parametrize(("bpm", "steps_per_minute"), [(95, 120), (130, 165), (172, 150)])
@pytest.mark.parametrize("sample_count", [200, 208])
def test_pulse_is_tracked_under_a_larger_artifact(bpm, steps_per_minute, sample_count):
    values = synthesize_ppg(generate_regular_beats(bpm)) + synthesize_artifact(steps_per_minute)
    accel = synthesize_acceleration(steps_per_minute, sample_count=sample_count)
    result = analyze_signals(ppg=quantize_signal(values), accel=accel)
    assert result.hr[2:] == pytest.approx(bpm, abs=3)
    assert np.median(result.confidence) >= 0.7
    assert not result.emergency.any()


def test_tracker_follows_a_rising_rate_across_the_step_rate():
    beats = generate_beat_times(60 / np.linspace(120, 250, 500))
    values = synthesize_ppg(beats) + synthesize_artifact(145)
    result = analyze_signals(ppg=quantize_signal(values), accel=synthesize_acceleration(145))
    expected = np.interp(4 + 8 * np.arange(WINDOW_COUNT), beats[1:], 60 / np.diff(beats))
    assert result.hr[-3:] == pytest.approx(expected[-3:], abs=5)
    assert not (np.abs(result.hr - expected) > 5)[result.confidence >= 0.8].any()


@pytest.mark.parametrize("steps_per_minute", [110, 160])
def test_pulse_shaped_steps_without_a_pulse_give_no_rate(steps_per_minute):
    steps = synthesize_ppg(generate_beat_times([60 / steps_per_minute]))
    result = analyze_signals(
        ppg=quantize_signal(steps, noise_std=0.1), accel=synthesize_acceleration(steps_per_minute)
    )
    assert not (result.confidence >= 0.5).any()
    assert set(result.state["ppg"][np.isnan(result.hr)]) == {NOISY}


@pytest.mark.parametrize(("amplitude_g", "is_emergency"), [(0, True), (0.6, False)])
def test_fast_rate_is_an_emergency_only_at_rest(amplitude_g, is_emergency):
    result = analyze_signals(
        ecg=quantize_signal(synthesize_ecg(generate_regular_beats(165))),
        accel=synthesize_acceleration(160, amplitude_g),
    )
    assert set(result.emergency) == {is_emergency}
    assert result.motion_mg == pytest.approx(1000 * amplitude_g, abs=12)


@pytest.mark.parametrize("accel", [None, np.full((3, WINDOW_COUNT, 200), -1)])
def test_motion_is_unknown_without_acceleration_samples(accel):
    codes = quantize_signal(synthesize_ppg(generate_regular_beats(70)))
    assert set(analyze_signals(ppg=codes, accel=accel).motion_mg) == {UNKNOWN_MOTION}
