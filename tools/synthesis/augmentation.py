"""Augments signals with random gain, noise, sensor faults and ADC quantization."""

from collections.abc import Sequence

import numpy as np

from pirlink.samples import BoolArray, CodeArray, Float64Array
from pirnode.window import MISSING, NOMINAL_SAMPLES, RATE_HZ
from tools.synthesis.rhythms import draw_log_uniform
from tools.synthesis.waveforms import generate_smooth_noise

# Beats are unreadable when the ratio of noise to beat amplitude exceeds this value.
_MAX_READABLE_NOISE_RATIO = 0.5


def estimate_beat_amplitude(signal: Float64Array) -> float:
    """Return the upper tercile of the 2 s peak-to-peak ranges, which excludes long pauses."""
    ranges = np.nan_to_num(np.ptp(signal.reshape(-1, 2 * RATE_HZ), axis=1))
    return float(np.sort(ranges)[len(ranges) * 2 // 3]) or 1.0


def quantize_windows(signal: Float64Array, bits: int) -> CodeArray:
    codes = np.clip(np.rint(signal), 0, 2**bits - 1)
    return np.nan_to_num(codes, nan=MISSING).astype(np.int32).reshape(-1, NOMINAL_SAMPLES)


class SignalAugmenter:
    def __init__(self, noises: Sequence[Float64Array], rng: np.random.Generator) -> None:
        self._noises = noises
        self._rng = rng

    def augment_signal(
        self, signal: Float64Array, bits: int, *, is_ecg: bool, is_mild: bool, may_fade: bool
    ) -> tuple[CodeArray, BoolArray]:
        """Return the augmented windows of ADC codes, and whether the beats are readable in each.

        Args:
            signal: A whole number of windows at 125 Hz, with NaN for missing samples.
            bits: The ADC resolution.
            is_ecg: Selects the ECG's noise distribution, and random polarity.
            is_mild: Add only weak noise and no faults.
            may_fade: Allow a span of the signal to be replaced by weak noise.
        """
        rng, sample_count = self._rng, len(signal)
        valid_samples = signal[~np.isnan(signal)]
        offset = np.median(valid_samples[::16]) if len(valid_samples) else 0
        signal = (signal - offset) / estimate_beat_amplitude(signal)
        if is_ecg and rng.random() < 0.25:
            signal = -signal
        is_obscured = np.zeros(sample_count, bool)
        for _ in range(rng.choice(3, p=[0.75, 0.25, 0] if is_mild else [0.45, 0.4, 0.15])):
            span = self._draw_span(sample_count)
            # Oversample noise levels near the beat amplitude, where classification is hardest.
            noise_gain = (
                draw_log_uniform(rng, 0.01, 0.12)
                if is_mild or rng.random() < 0.4
                else draw_log_uniform(rng, 0.1, 0.9)
            )
            signal[span] += noise_gain * self._draw_noise(sample_count, is_ecg)[span]
            is_obscured[span] |= noise_gain > _MAX_READABLE_NOISE_RATIO
        if may_fade and not is_mild and rng.random() < 0.1:
            span = self._draw_span(sample_count)
            signal[span] = (
                draw_log_uniform(rng, 0.003, 0.05) * self._draw_noise(sample_count, is_ecg)[span]
            )
            is_obscured[span] = True
        # Randomize the gain, so that the amplitude predicts neither the rhythm nor the data set.
        amplitude = 2**bits * draw_log_uniform(rng, 0.12 if bits == 8 else 0.025, 0.55)
        signal = signal * amplitude + 2**bits * rng.uniform(0.42, 0.58)
        if not is_mild and rng.random() < 0.14:
            span = self._draw_span(sample_count)
            signal[span] = self._draw_sensor_fault(signal, bits, amplitude, is_ecg)[span]
            is_obscured[span] = True
        is_readable = is_obscured.reshape(-1, NOMINAL_SAMPLES).mean(1) < 0.6
        return quantize_windows(signal, bits), is_readable

    def _draw_span(self, sample_count: int) -> slice:
        if self._rng.random() < 0.35:
            return slice(sample_count)
        start = int(self._rng.integers(sample_count))
        return slice(start, start + int(draw_log_uniform(self._rng, 1, 50) * RATE_HZ))

    def _draw_noise(self, sample_count: int, is_ecg: bool) -> Float64Array:
        rng = self._rng
        if self._noises and rng.random() < (0.7 if is_ecg else 0.3):
            # Oversample electrode motion (index 0), which most resembles beats.
            index = int(rng.integers(len(self._noises))) if rng.random() < 0.5 else 0
            recorded = self._noises[index]
            speed = draw_log_uniform(rng, 0.7, 1.5) if is_ecg else 0.5
            positions = np.arange(sample_count) * speed
            positions += rng.uniform(0, len(recorded) - positions[-1] - 1)
            return np.interp(positions, np.arange(len(recorded)), recorded) * rng.choice([-1, 1])
        if rng.random() < (0.6 if is_ecg else 0.25):
            white_noise = 0.6 * rng.normal(size=sample_count)
            return white_noise + rng.uniform(0, 1) * generate_smooth_noise(sample_count, 0.5, rng)
        envelope = np.exp(rng.uniform(0, 1) * generate_smooth_noise(sample_count, 0.4, rng))
        cutoff_hz = draw_log_uniform(rng, 1.5, 20 if is_ecg else 8)
        return generate_smooth_noise(sample_count, cutoff_hz, rng) * envelope / envelope.mean()

    def _draw_sensor_fault(
        self, signal: Float64Array, bits: int, amplitude: float, is_ecg: bool
    ) -> Float64Array:
        """Return the output of a detached sensor: a constant, mains hum or noise."""
        rng, sample_count, centre = self._rng, len(signal), 2.0 ** (bits - 1)
        fault = rng.choice(["stuck", "hum", "noise"], p=[0.35, 0.08, 0.57])
        if fault == "stuck":
            return np.full(sample_count, rng.choice([np.nan, 0, 2 * centre, centre]))
        if fault == "hum":
            noise = np.sin(2 * np.pi * rng.choice([50, 60]) / RATE_HZ * np.arange(sample_count))
        else:
            noise = self._draw_noise(sample_count, is_ecg)
        return centre + amplitude * draw_log_uniform(rng, 0.12, 1) * noise
