"""Signal conditions that commonly cause beat detection errors."""

import numpy as np
import pytest

from tests.firmware.analysis.signals import (
    SYNTHESIZERS,
    TIMES_S,
    analyze_signals,
    assert_rates_match,
    generate_beat_times,
    generate_regular_beats,
    quantize_signal,
    synthesize_ecg,
    synthesize_ppg,
)

BEAT_TIMES_S = generate_regular_beats(72)
parametrize_sensor = pytest.mark.parametrize("sensor", SYNTHESIZERS)


@parametrize_sensor
@pytest.mark.parametrize(
    ("gain", "zero", "bits"),
    [(12, 2048, 12), (-400, 2048, 12), (60, 128, 8), (300, 500_000, 19), (-200_000, 400_000, 19)],
    ids=["very low voltage", "inverted", "8 bits", "large offset", "19 bits, inverted"],
)
def test_rate_is_invariant_to_gain_polarity_and_offset(sensor, gain, zero, bits):
    assert_rates_match(
        analyze_signals(
            bits, **{sensor: quantize_signal(SYNTHESIZERS[sensor](BEAT_TIMES_S), gain, zero, bits)}
        ),
        BEAT_TIMES_S,
    )


@parametrize_sensor
@pytest.mark.parametrize("length", [1, 10, 60, 300])
def test_rate_tolerates_missing_samples(sensor, length):
    values = SYNTHESIZERS[sensor](BEAT_TIMES_S)
    values[np.arange(len(values)) % 1130 >= 1130 - length] = np.nan
    result = analyze_signals(**{sensor: quantize_signal(values)})
    assert np.abs(result.hr - 72).max() < 2


@pytest.mark.parametrize("height", [0.8, 1.2, 1.8, -1.2])
@pytest.mark.parametrize("bpm", [50, 75, 110])
def test_tall_t_waves_are_not_detected_as_beats(height, bpm):
    assert_rates_match(
        analyze_signals(
            ecg=quantize_signal(synthesize_ecg(generate_regular_beats(bpm), t_amplitude=height))
        ),
        generate_regular_beats(bpm),
    )


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("bpm", [45, 60, 90])
def test_dicrotic_wave_is_not_detected_as_pulse(sign, bpm):
    beat_times_s = generate_regular_beats(bpm)
    values = sign * synthesize_ppg(beat_times_s, dicrotic=0.55)
    result = analyze_signals(ppg=quantize_signal(values))
    # The confidence is capped at 0.75, because bigeminy can look the same.
    assert_rates_match(result, beat_times_s, max_unsure_count=len(result.confidence))
    assert np.sum(result.confidence < 0.75) <= 1


@parametrize_sensor
@pytest.mark.parametrize("factor", [0.1, 0.25, 4, 10])
def test_gain_step_affects_at_most_one_window(sensor, factor):
    values = SYNTHESIZERS[sensor](BEAT_TIMES_S) * np.where(TIMES_S > 43.7, factor, 1)
    result = analyze_signals(**{sensor: quantize_signal(values, 150, noise_std=0.001)})
    assert_rates_match(result, BEAT_TIMES_S, max_error_count=1)
    assert not abs(result.hr[5] - 72) > 5


@parametrize_sensor
@pytest.mark.parametrize("hz", [0.3, 50, 60])
def test_rate_tolerates_baseline_wander_and_mains_hum(sensor, hz):
    values = SYNTHESIZERS[sensor](BEAT_TIMES_S) + np.sin(2 * np.pi * hz * TIMES_S)
    assert_rates_match(analyze_signals(**{sensor: quantize_signal(values)}), BEAT_TIMES_S)


@parametrize_sensor
@pytest.mark.parametrize("samples", range(-12, 13, 2))
def test_beat_on_window_boundary_is_reported_once(sensor, samples):
    beats = generate_beat_times([0.8], start=samples / 125 - (0.19 if sensor == "ppg" else 0))
    result = analyze_signals(**{sensor: quantize_signal(SYNTHESIZERS[sensor](beats))})
    assert np.abs(result.hr - 75).max() < 1
    assert np.abs(np.diff(result.beats) - 0.8).max() < 0.07


def test_beat_times_have_subsample_accuracy():
    result = analyze_signals(ecg=quantize_signal(synthesize_ecg(BEAT_TIMES_S)))
    assert np.abs(result.beats - BEAT_TIMES_S[: len(result.beats)]).max() < 0.004


@parametrize_sensor
@pytest.mark.parametrize("count", [980, 1020])
def test_rate_is_corrected_for_sensor_clock_error(sensor, count):
    result = analyze_signals(
        sample_count=count,
        **{sensor: quantize_signal(SYNTHESIZERS[sensor](generate_beat_times([0.6])))},
    )
    assert result.hr == pytest.approx(count / 10, abs=0.6)
