"""Waves that resemble beats must not give a confident wrong rate."""

import numpy as np
import pytest

from pirnode.assessment import NO_BEATS
from tests.firmware.analysis.signals import (
    TIMES_S,
    analyze_signals,
    assert_rates_match,
    generate_beat_times,
    generate_regular_beats,
    quantize_signal,
    synthesize_ecg,
    synthesize_ppg,
)


def sum_gaussians(times_s, *waves):
    """Return a Gaussian for each time and each (delay_s, sigma_s, amplitude) in `waves`."""
    elapsed_s = TIMES_S - times_s[:, None]
    return sum(
        amplitude * np.exp(-0.5 * ((elapsed_s - delay_s) / sigma_s) ** 2).sum(axis=0)
        for delay_s, sigma_s, amplitude in waves
    )


def synthesize_spikes(times_s):
    """Return unit impulses after an anti-aliasing filter."""
    elapsed_samples = 125 * (TIMES_S - times_s[:, None])
    return (np.sinc(0.95 * elapsed_samples) * np.exp(-((elapsed_samples / 5) ** 2))).sum(axis=0)


def synthesize_paced_beats(times_s):
    return sum_gaussians(times_s, (0.07, 0.03, -0.9), (0.34, 0.06, 0.3))


@pytest.mark.parametrize("bpm", [61, 83])
@pytest.mark.parametrize("av_delay_s", [0.15, 0.22, 0.28])
@pytest.mark.parametrize("height", [1, -3])
def test_dual_chamber_pacing_counts_one_beat_per_cycle(bpm, av_delay_s, height):
    beats = generate_beat_times([60 / bpm], start=0.5)
    spikes = synthesize_spikes(beats) + 0.8 * synthesize_spikes(beats - av_delay_s)
    result = analyze_signals(ecg=quantize_signal(height * spikes + synthesize_paced_beats(beats)))
    assert result.hr == pytest.approx(bpm, abs=4)


@pytest.mark.parametrize("av_delay_s", [0.18, 0.26])
def test_atrial_pacing_counts_the_conducted_beats(av_delay_s):
    beats = generate_beat_times([60 / 71], start=0.5)
    values = synthesize_ecg(beats) + 1.5 * synthesize_spikes(beats - av_delay_s)
    assert analyze_signals(ecg=quantize_signal(values)).hr == pytest.approx(71, abs=4)


@pytest.mark.parametrize("loss_s", [0, 31])
@pytest.mark.parametrize("is_dual_chamber", [False, True])
def test_loss_of_capture_is_an_emergency_without_a_rate(loss_s, is_dual_chamber):
    times_s = generate_beat_times([60 / 67])
    spikes = synthesize_spikes(times_s) + is_dual_chamber * synthesize_spikes(times_s - 0.2)
    values = 2 * spikes + synthesize_paced_beats(times_s[times_s < loss_s])
    result = analyze_signals(ecg=quantize_signal(values + 0.1 * np.sin(1.5 * TIMES_S)))
    assert np.isnan(result.hr[4:]).all()
    assert set(result.state["ecg"][4:]) == {NO_BEATS}
    assert result.emergency[4:].all()


@pytest.mark.parametrize(("ventricular_bpm", "atrial_bpm"), [(28, 70), (36, 95), (44, 78)])
@pytest.mark.parametrize("p_amplitude", [0.12, 0.3])
@pytest.mark.parametrize("qrs_sigma_s", [0.02, 0.035])
def test_complete_heart_block_gives_the_ventricular_rate(
    ventricular_bpm, atrial_bpm, p_amplitude, qrs_sigma_s
):
    values = sum_gaussians(
        generate_beat_times([60 / ventricular_bpm]),
        (0, qrs_sigma_s, 1),
        (2.5 * qrs_sigma_s, qrs_sigma_s, -0.2),
        (0.4, 0.08, -0.4),
    ) + sum_gaussians(generate_beat_times([60 / atrial_bpm], 0.1), (0, 0.025, p_amplitude))
    result = analyze_signals(ecg=quantize_signal(values))
    assert np.sum(np.abs(result.hr - ventricular_bpm) <= 4) >= 10
    assert not (np.abs(result.hr - ventricular_bpm) > 4)[result.confidence >= 0.8].any()


@pytest.mark.parametrize("bpm", [70, 120])
def test_wide_notched_beats_give_a_rate(bpm):
    beats = generate_regular_beats(bpm)
    waves = (-0.03, 0.018, 0.8), (0.025, 0.018, 1), (0.2, 0.06, -0.4), (-0.17, 0.025, 0.4)
    result = analyze_signals(ecg=quantize_signal(sum_gaussians(beats, *waves)))
    assert_rates_match(result, beats, max_unsure_count=1)


@pytest.mark.parametrize("bpm", [52, 66])
@pytest.mark.parametrize("delay_s", [0.3, 0.38])
@pytest.mark.parametrize("height", [0.4, 0.65])
def test_strong_diastolic_wave_is_not_a_pulse(bpm, delay_s, height):
    values = sum_gaussians(generate_regular_beats(bpm), (0, 0.07, 1), (delay_s, 0.08, height))
    assert analyze_signals(ppg=quantize_signal(values)).hr == pytest.approx(bpm, abs=4)


@pytest.mark.parametrize("sensor", ["ecg", "ppg"])
@pytest.mark.parametrize("hz", [0.8, 1.5, 2.3, 3.1])
def test_sine_has_no_rate(sensor, hz):
    codes = quantize_signal(np.sin(2 * np.pi * hz * TIMES_S), noise_std=0.03)
    assert np.isnan(analyze_signals(**{sensor: codes}).hr).all()


@pytest.mark.parametrize("breaths_per_minute", [15, 24, 32])
def test_respiration_has_no_pulse_rate(breaths_per_minute):
    interval_s = 60 / breaths_per_minute
    waves = (0, 0.12 * interval_s, 1), (0.2 * interval_s, 0.2 * interval_s, 0.5)
    values = sum_gaussians(generate_regular_beats(breaths_per_minute), *waves)
    assert np.isnan(analyze_signals(ppg=quantize_signal(values)).hr).all()


@pytest.mark.parametrize(("ecg_bpm", "ppg_bpm"), [(70, 95), (95, 80), (120, 60)])
def test_disagreeing_sensors_lower_the_confidence(ecg_bpm, ppg_bpm):
    result = analyze_signals(
        ecg=quantize_signal(synthesize_ecg(generate_regular_beats(ecg_bpm))),
        ppg=quantize_signal(synthesize_ppg(generate_regular_beats(ppg_bpm))),
    )
    assert result.confidence.max() <= 0.6
