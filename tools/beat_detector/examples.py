"""Generates training examples: segments with random time scaling, noise and quantization."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import ndimage, signal

from pirlink.samples import CodeArray, Float64Array
from pirlink.sources import synthesis
from pirnode.window import MISSING, NOMINAL_SAMPLES, RATE_HZ
from tools.beat_detector.segments import Segment, iter_training_segments, load_training_noises
from tools.synthesis.detector_segments import synthesize_ecg_segment, synthesize_ppg_segment
from tools.synthesis.rhythms import draw_log_uniform

COLLECTIONS = ("mitdb", "wrist", "bidmc", "mimic_perform_af", "challenge2015")
# The probability of each of COLLECTIONS, then of a synthetic signal, then of noise only.
ORIGIN_PROBABILITIES = {
    "ecg": (0.35, 0.02, 0.05, 0.05, 0.16, 0.31, 0.06),
    "ppg": (0, 0.05, 0.17, 0.14, 0.18, 0.37, 0.09),
}
NOISE_TYPES = {
    "ecg": ("em", "em", "em", "ma", "bw", "white", "band", "hum", "steps"),
    "ppg": ("em", "em", "ma", "bw", "white", "band", "band", "hum", "steps", "gait", "gait"),
}
MAX_TIME_SCALE = {"ecg": 1.3, "ppg": 1.6}


class Example(NamedTuple):
    codes: CodeArray
    bits: int
    is_continuous: bool
    segment: Segment


class ExampleGenerator:
    def __init__(self) -> None:
        self._noises = load_training_noises()
        self._segments: dict[tuple[str, str], list[Segment]] = {}
        for collection in COLLECTIONS:
            for kind, segment in iter_training_segments(collection):
                self._segments.setdefault((kind, collection), []).append(segment)

    def generate_examples(self, kind: str, window_count: int, rng: Generator) -> Iterator[Example]:
        while window_count > 0:
            segment = self._draw_segment(kind, rng)
            segment_window_count = len(segment.values) // NOMINAL_SAMPLES
            window_count -= segment_window_count
            filtered = (
                _apply_random_filter(segment.values, rng) if kind == "ecg" else segment.values
            )
            low, high = filtered.reshape(-1, 250).min(axis=1), filtered.reshape(-1, 250).max(axis=1)
            values = filtered / (np.median(high - low) or 1)
            use_paper_noise = len(segment.beats) and rng.random() < 0.1
            if rng.random() < 0.07 and not use_paper_noise:
                # Simulate a detached sensor, so that the networks do not infer beats from the
                # templates alone.
                end = int(rng.uniform(0.2, 0.6) * len(values))
                values[end:] = values[end]
                segment = Segment(
                    segment.values, *(positions[segment.beats < end] for positions in segment[1:])
                )
                values = self._add_noise(kind, values, False, rng)
                values[end:] += self._add_noise(kind, np.zeros(len(values) - end), True, rng)
            elif use_paper_noise:
                rows = values.reshape(segment_window_count, -1).astype(np.float32)
                phases = rng.random((segment_window_count, 1))
                wander = np.sin(2 * np.pi * (0.3 * synthesis.SAMPLE_TIMES_S + phases))
                noise_levels = rng.choice([1, 2, 3, 3], segment_window_count)
                synthesis.add_noise(rows, noise_levels, wander, rng)
                values = rows.ravel().astype(float)
            elif kind == "ecg" and segment_window_count > 4 and rng.random() < 0.2:
                # Simulate the onset of motion.
                noise = self._draw_noise("em", len(values), rng) * draw_log_uniform(rng, 0.3, 2.2)
                ramp = (np.arange(len(values)) / 50 - rng.uniform(20, 80)).clip(0, 1)
                values = values + noise * ramp
            else:
                values = self._add_noise(kind, values, not len(segment.beats), rng)
            bits = 8 if use_paper_noise else int(rng.choice([8, 10, 12, 12, 12, 12, 16]))
            if kind == "ecg" and rng.random() < 0.5:
                values = -values
            codes = _quantize_signal(values, bits, rng).reshape(segment_window_count, -1)
            yield Example(codes, bits, not use_paper_noise and rng.random() < 0.92, segment)

    def _draw_segment(self, kind: str, rng: Generator) -> Segment:
        origin = rng.choice(len(ORIGIN_PROBABILITIES[kind]), p=ORIGIN_PROBABILITIES[kind])
        window_count = int(rng.integers(4, 20))
        if origin == len(COLLECTIONS):
            synthesize = synthesize_ecg_segment if kind == "ecg" else synthesize_ppg_segment
            return synthesize(rng, window_count * 2 // 3 + 2)
        if origin > len(COLLECTIONS):
            no_beats = np.zeros(0)
            return Segment(np.zeros(window_count * NOMINAL_SAMPLES), no_beats, no_beats, no_beats)
        segments = self._segments[kind, COLLECTIONS[origin]]
        values, *times = segments[rng.integers(len(segments))]
        speed = (
            draw_log_uniform(rng, 1 / MAX_TIME_SCALE[kind], MAX_TIME_SCALE[kind])
            if rng.random() < 0.6
            else 1
        )
        # Skip the first and last second, where a beat may be unlabelled.
        usable_samples = len(values) - 2 * RATE_HZ
        sample_count = (
            min(window_count, int(usable_samples / speed / NOMINAL_SAMPLES)) * NOMINAL_SAMPLES
        )
        start = RATE_HZ + int(rng.uniform(0, usable_samples - sample_count * speed))
        resampled = _scale_time(values, start, speed, sample_count)
        is_nearby = (times[0] > start - 300) & (times[0] < start + sample_count * speed + 300)
        return Segment(resampled, *((positions[is_nearby] - start) / speed for positions in times))

    def _draw_noise(self, name: str, sample_count: int, rng: Generator) -> Float64Array:
        """Return noise of type `name`, at a level that obscures beats of unit amplitude."""
        seconds = np.arange(sample_count) / RATE_HZ
        if name in self._noises:
            speed = draw_log_uniform(rng, 0.8, 1.25)
            start = int(rng.uniform(0, len(self._noises[name]) - sample_count * speed - 1))
            noise = _scale_time(self._noises[name], start, speed, sample_count)
            noise = noise * rng.choice([-1, 1])
            gain = {"em": 0.55, "ma": 0.5, "bw": 2}[name]
            return np.asarray(noise[:: rng.choice([-1, 1, 1])] * gain / noise.std())
        if name == "hum":
            frequency_hz = rng.choice([50, 60]) + rng.normal(0, 0.15)
            return np.asarray(np.sin(2 * np.pi * frequency_hz * seconds + rng.random()))
        if name == "gait":
            phase = np.cumsum(
                rng.uniform(0.6, 1.5)
                + 0.4 * _generate_drift(sample_count, 60, rng) * rng.random() / 4
            )
            harmonics = np.arange(1, 6)[:, None]
            waves = np.sin(2 * np.pi * (harmonics * phase / RATE_HZ + rng.random((5, 1))))
            gait = 0.5 * rng.random(5) ** 2 @ waves
            return gait * np.exp(0.3 * _generate_drift(sample_count, 60, rng))
        noise = rng.standard_normal(sample_count)
        if name == "steps":
            impulses = noise * (rng.random(sample_count) < draw_log_uniform(rng, 0.0005, 0.005))
            return 2 * np.asarray(
                signal.lfilter([1], [1, draw_log_uniform(rng, 0.01, 0.5) - 1], impulses)
            )
        if name == "band":
            width = draw_log_uniform(rng, 0.6, 12)
            noise = ndimage.gaussian_filter1d(noise, width, order=int(rng.integers(3)))
        return np.asarray(0.25 * noise / noise.std())

    def _add_noise(
        self, kind: str, values: Float64Array, is_noise_only: bool, rng: Generator
    ) -> Float64Array:
        sample_count = len(values)
        if rng.random() < 0.1:
            values = values.copy()
            values[rng.integers(sample_count) :] *= draw_log_uniform(rng, 0.1, 10)
        source_count = rng.choice([1, 1, 2] if is_noise_only else [0, 0, 0, 1, 1, 1, 2])
        for _ in range(source_count):
            noise = self._draw_noise(rng.choice(NOISE_TYPES[kind]), sample_count, rng)
            noise = noise * draw_log_uniform(rng, 0.1, 1.8)
            if not is_noise_only and rng.random() < 0.7:
                envelope = _generate_drift(sample_count, draw_log_uniform(rng, 40, 4000), rng)
                is_active = envelope > rng.uniform(-0.8, 1)
                noise *= ndimage.uniform_filter1d(is_active.astype(float), 20)
            values = values + noise
        white_noise_std = draw_log_uniform(rng, 0.0005, 0.03) * (rng.random() < 0.5)
        return values + white_noise_std * rng.standard_normal(sample_count)


def _apply_random_filter(values: Float64Array, rng: Generator) -> Float64Array:
    """Simulate another acquisition filter: rescale the low frequencies, or smooth the signal."""
    if rng.random() < 0.4:
        low_frequencies = ndimage.gaussian_filter1d(values, rng.uniform(4, 10))
        values = values + (draw_log_uniform(rng, 0.1, 4) - 1) * low_frequencies
    if rng.random() < 0.15:
        values = ndimage.gaussian_filter1d(values, rng.uniform(0.5, 1.6))
    return values


def _scale_time(values: Float64Array, start: int, speed: float, sample_count: int) -> Float64Array:
    section = values[start : start + int(sample_count * speed) + 2]
    if speed == 1:
        return section[:sample_count]
    return np.asarray(
        ndimage.map_coordinates(section, [np.arange(sample_count) * speed], mode="nearest")
    )


def _generate_drift(sample_count: int, step: float, rng: Generator) -> Float64Array:
    """Return a random piecewise-linear signal with a knot every `step` samples."""
    knots = rng.standard_normal(int(sample_count / step) + 3)
    return np.interp(np.arange(sample_count) / step + rng.random(), np.arange(len(knots)), knots)


def _quantize_signal(values: Float64Array, bits: int, rng: Generator) -> CodeArray:
    headroom = draw_log_uniform(
        rng, 0.6, 1.5 if bits == 8 else 2**bits / rng.choice([20, 100, 300])
    )
    low, high = np.percentile(values[::7], (0.05, 99.95))
    scaled = (values - (low + high) / 2) / ((high - low) * headroom or 1) + 0.5
    codes: CodeArray = np.rint(scaled.clip(0, 1) * (2**bits - 1)).astype(np.int32)
    if rng.random() < 0.08:
        for start in rng.integers(len(codes), size=len(codes) // NOMINAL_SAMPLES):
            codes[start : start + int(draw_log_uniform(rng, 1, 700))] = MISSING
    return codes
