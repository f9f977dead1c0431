"""`emergency` marks ventricular tachyarrhythmias and extreme rates, and not noise."""

import numpy as np
import pytest

from pirnode.assessment import LEAD_OFF, NOISY, Assessment
from pirnode.policies.base import Situation
from tests.firmware.analysis.signals import (
    TIMES_S,
    analyze_signals,
    generate_noise,
    generate_regular_beats,
    quantize_signal,
    synthesize_ecg,
    synthesize_ppg,
)

SINUS_BEATS_S = generate_regular_beats(75)
SINUS_ECG = synthesize_ecg(SINUS_BEATS_S)
MOTION_ARTIFACT = np.convolve(generate_noise(0.2), np.hanning(60), "same") + generate_noise(0.2, 1)


def synthesize_oscillation(hz, irregularity):
    """Return flutter, or fibrillation if the frequency and amplitude vary by `irregularity`."""
    frequency, amplitude = (
        1 + irregularity * np.convolve(generate_noise(1, seed), np.hanning(80), "same") / 5.5
        for seed in (2, 3)
    )
    phase = 2 * np.pi * hz * np.cumsum(frequency) / 125
    return 0.7 * amplitude * (np.sin(phase) + 0.15 * np.sin(2 * phase))


@pytest.mark.parametrize(
    ("hz", "irregularity"), [(3.3, 0.02), (4.5, 0.02), (4, 0.2), (6, 0.2), (7.5, 0.1)]
)
def test_flutter_and_fibrillation_are_emergencies_until_beats_return(hz, irregularity):
    is_episode = (TIMES_S >= 24) & (TIMES_S < 64)
    values = np.where(is_episode, synthesize_oscillation(hz, irregularity), SINUS_ECG)
    result = analyze_signals(ecg=quantize_signal(values))
    assert list(np.flatnonzero(result.emergency)) == [3, 4, 5, 6, 7]


def test_artifact_after_fibrillation_remains_an_emergency():
    values = np.where(TIMES_S < 32, synthesize_oscillation(5, 0.2), MOTION_ARTIFACT)
    assert analyze_signals(ecg=quantize_signal(values)).emergency.all()


def test_normal_pulse_overrules_an_oscillating_ecg():
    result = analyze_signals(
        ecg=quantize_signal(synthesize_oscillation(5, 0.2)),
        ppg=quantize_signal(synthesize_ppg(SINUS_BEATS_S)),
    )
    assert not result.emergency.any()


@pytest.mark.parametrize(
    "noise", [generate_noise(0.8), MOTION_ARTIFACT, np.sin(2 * np.pi * 50 * TIMES_S)]
)
def test_noise_is_not_an_emergency(noise):
    values = np.where(TIMES_S < 24, SINUS_ECG, noise)
    assert not analyze_signals(ecg=quantize_signal(values)).emergency.any()


@pytest.mark.parametrize(("bpm", "expected"), [(35, True), (50, False), (135, False), (170, True)])
def test_extreme_rate_at_rest_is_an_emergency(bpm, expected):
    result = analyze_signals(ecg=quantize_signal(synthesize_ecg(generate_regular_beats(bpm))))
    assert set(result.emergency) == {expected}


def test_unexplained_ecg_outranks_a_detached_one():
    situation, assessment, priorities = Situation(int), Assessment(), []
    for state in LEAD_OFF, NOISY:
        assessment.state_ecg = state
        situation.set_assessment(assessment, 100)
        priorities.append(situation.worth)
    assert priorities[0] < priorities[1]
