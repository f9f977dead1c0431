"""Arrhythmias must get a correct rate and a high PIV."""

import numpy as np
import pytest

from tests.firmware.analysis.signals import (
    SYNTHESIZERS,
    analyze_signals,
    assert_rates_match,
    generate_beat_times,
    generate_regular_beats,
    quantize_signal,
    synthesize_ecg,
)

# The delay from the R peak to the detected point: for a pulse, its steepest slope.
DELAY_S = {"ecg": 0, "ppg": 0.19}
RHYTHMS = {
    "slow fibrillation": np.random.default_rng(1).uniform(0.5, 1.5, 200),
    "fast fibrillation": np.random.default_rng(2).uniform(0.33, 0.75, 300),
    "atrial bigeminy": [0.55, 1.1],
    "pauses": [0.8] * 6 + [3.0],
    "dropped beats": [0.9, 0.85, 0.8, 1.6],
    "sudden tachycardia": [0.9] * 40 + [0.33] * 200,
}


@pytest.mark.parametrize("sensor", SYNTHESIZERS)
@pytest.mark.parametrize("bpm", [30, 35, 45, 60, 90, 120, 150, 180, 200, 220])
def test_rate_is_correct_from_30_to_220_bpm(sensor, bpm):
    beats = generate_regular_beats(bpm)
    assert_rates_match(
        analyze_signals(**{sensor: quantize_signal(SYNTHESIZERS[sensor](beats))}), beats
    )


@pytest.mark.parametrize("sensor", SYNTHESIZERS)
@pytest.mark.parametrize("name", RHYTHMS)
def test_rate_is_correct_for_irregular_rhythms(sensor, name):
    beats = generate_beat_times(RHYTHMS[name])
    result = analyze_signals(**{sensor: quantize_signal(SYNTHESIZERS[sensor](beats))})
    assert_rates_match(result, beats, delay_s=DELAY_S[sensor], max_unsure_count=1)
    assert np.median(result.piv) >= 0.6


@pytest.mark.parametrize(
    ("intervals", "is_wide"),
    [([1.15, 0.5], [False, True]), ([1.1, 0.8, 0.5], [False, False, True]), ([0.37], True)],
    ids=["bigeminy", "trigeminy", "tachycardia"],
)
def test_rate_includes_ventricular_beats(intervals, is_wide):
    beats = generate_beat_times(intervals)
    result = analyze_signals(ecg=quantize_signal(synthesize_ecg(beats, is_wide=is_wide)))
    assert_rates_match(result, beats)
    assert result.piv.min() >= 0.6
