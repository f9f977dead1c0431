"""Synthesizes segments for the beat detector, with rhythms and shapes that recordings lack."""

import numpy as np
from numpy.random import Generator
from scipy import signal

from pirlink.samples import WINDOW_S, BoolArray, Float64Array
from pirlink.sources.synthesis import ECG_WAVES, MAX_WAVE_OFFSET_S, PPG_WAVES, GaussianWave
from pirnode.window import RATE_HZ
from tools.beat_detector.segments import Segment, create_ecg_segment, create_ppg_segment
from tools.synthesis.rhythms import draw_log_uniform
from tools.synthesis.waveforms import render_waves

RHYTHM_PROBABILITIES = {
    "sinus": 0.36,
    "af": 0.14,
    "coupled": 0.14,
    "ectopic": 0.1,
    "pauses": 0.17,
    "runs": 0.09,
}


def _draw_rhythm(rng: Generator, duration_s: float) -> tuple[Float64Array, Float64Array, BoolArray]:
    """Return each beat's time and base interval in seconds, and whether it is premature."""
    kind = rng.choice(list(RHYTHM_PROBABILITIES), p=list(RHYTHM_PROBABILITIES.values()))
    min_bpm, max_bpm = (26, 240) if kind == "sinus" else (45, 170 if kind == "af" else 125)
    period = 60 / draw_log_uniform(rng, min_bpm, max_bpm)
    beat_count = int(2 * duration_s / period) + 8
    index = np.arange(beat_count)
    variability = draw_log_uniform(rng, 0.002, 0.1) * min(period, 1) * rng.choice([0, 1, 1, 1])
    drift = np.cumsum(rng.normal(0, variability / 6, beat_count)).clip(-0.3, 0.3)
    base_intervals = period * np.exp(
        drift + variability * np.sin(index * period * rng.uniform(0.8, 2.2))
    )
    if rng.random() < 0.15:
        base_intervals[rng.integers(beat_count // 2) :] *= np.clip(
            draw_log_uniform(rng, 0.45, 2.2), 0.27 / period, 2.2 / period
        )
    intervals, is_premature = base_intervals.copy(), np.zeros(beat_count, bool)
    if kind == "af":
        intervals = 0.26 + (base_intervals - 0.26).clip(0.05) * rng.lognormal(
            0, rng.uniform(0.2, 0.5), beat_count
        )
    elif kind == "pauses":
        is_pause = rng.random(beat_count) < rng.uniform(0.04, 0.25)
        intervals[is_pause] = rng.choice([2 * period, draw_log_uniform(rng, 1.6, 5)])
    elif kind == "runs":
        is_premature = (index + rng.integers(20)) % rng.integers(12, 50) < rng.integers(3, 40)
        intervals[is_premature] = rng.uniform(0.28, 0.5)
    elif kind != "sinus":
        is_coupled = index % rng.choice([2, 2, 3, 4]) == 1
        is_premature = (
            is_coupled if kind == "coupled" else rng.random(beat_count) < rng.uniform(0.04, 0.25)
        )
        coupling = rng.uniform(0.5, 0.8)
        intervals[is_premature] *= coupling
        intervals[np.roll(is_premature, 1) & ~is_premature] *= rng.choice(
            [2 - coupling, 2 - coupling, 1.1]
        )
    times = np.cumsum(intervals.clip(0.25)) - 2 * period - rng.random()
    is_in_range = times < duration_s + MAX_WAVE_OFFSET_S
    return times[is_in_range], base_intervals[is_in_range], is_premature[is_in_range]


def _draw_normal_beat(rng: Generator) -> tuple[GaussianWave, ...]:
    uniform = rng.uniform
    width = draw_log_uniform(rng, 0.7, 2.2)
    has_tall_t_wave = rng.random() < 0.3 and width < 1.6
    t_amplitude = uniform(0.7, 2.5) if has_tall_t_wave else uniform(-0.4, 0.7)
    p_amplitude = uniform(0.5, 1.6) if rng.random() < 0.08 and width < 1.4 else uniform(-0.05, 0.35)
    return (
        GaussianWave(
            -uniform(0.12, 0.24),
            uniform(0.025 if p_amplitude > 0.5 else 0.015, 0.04),
            p_amplitude,
            0.5,
        ),
        GaussianWave(-0.027 * width, 0.009 * width, -uniform(0, 0.3), 0),
        GaussianWave(0, 0.011 * width, 1, 0),
        GaussianWave(0.028 * width, 0.011 * width, -draw_log_uniform(rng, 0.05, 1.5), 0),
        GaussianWave(
            uniform(0.22, 0.36),
            uniform(0.03, 0.075),
            t_amplitude,
            float(rng.choice([0.3, 0.5, 0.5])),
        ),
    )


def _draw_ventricular_beat(rng: Generator) -> tuple[GaussianWave, ...]:
    uniform = rng.uniform
    amplitude, width = rng.choice([-1, 1]) * draw_log_uniform(rng, 0.6, 4), uniform(0.018, 0.055)
    return (
        GaussianWave(0, width, amplitude, 0),
        GaussianWave(2 * width, width, -amplitude * uniform(0, 0.6), 0),
        GaussianWave(
            uniform(0.22, 0.32), uniform(0.05, 0.08), -amplitude * uniform(0.15, 0.8), 0.55
        ),
    )


def _draw_pulse(rng: Generator) -> tuple[GaussianWave, ...]:
    uniform = rng.uniform
    width, stretch = (
        uniform(0.04, 0.12),
        float(rng.choice([uniform(0.3, 0.7), uniform(0.3, 0.7), 1])),
    )
    return (
        GaussianWave(0.3, width, 1, stretch),
        GaussianWave(0.3 + 1.5 * width, 1.5 * width, uniform(0, 0.6) * rng.integers(2), stretch),
        GaussianWave(
            0.3 + uniform(0.2, 0.4), width * uniform(0.7, 1.8), uniform(0.1, 0.8), stretch
        ),
    )


def synthesize_ecg_segment(rng: Generator, window_count: int) -> Segment:
    duration_s = window_count * WINDOW_S
    times, base_intervals, is_premature = _draw_rhythm(rng, duration_s)
    amplitudes = 1 + rng.uniform(0, 0.25) * np.sin(times * rng.uniform(1, 2.5))
    waves = ECG_WAVES if rng.random() < 0.15 else _draw_normal_beat(rng)
    # Paced and idioventricular rhythms have only wide complexes.
    is_wide = is_premature & (rng.random() < 0.75) | (rng.random() < 0.08)
    # In ventricular standstill the P waves may continue.
    is_blocked = np.zeros(len(times), bool)
    if rng.random() < 0.08:
        start = rng.uniform(0.2, 0.9) * duration_s
        is_blocked = (times > start) & (times < start + rng.uniform(3, 25))
    has_p_wave, is_normal = ~is_wide & ~(is_blocked & (rng.random() < 0.4)), ~is_wide & ~is_blocked
    values = render_waves(
        waves[:1],
        window_count,
        times[has_p_wave],
        base_intervals[has_p_wave],
        amplitudes[has_p_wave],
    )
    values += render_waves(
        waves[1:], window_count, times[is_normal], base_intervals[is_normal], amplitudes[is_normal]
    )
    is_wide &= ~is_blocked
    # Shorten wide complexes at high rates, where they merge.
    available_intervals = np.minimum(base_intervals, 1.5 * np.diff(times, append=np.inf))
    values += render_waves(
        _draw_ventricular_beat(rng),
        window_count,
        times[is_wide],
        available_intervals[is_wide],
        amplitudes[is_wide],
    )
    if rng.random() < 0.08:
        flutter = np.arange(len(values)) * rng.uniform(4, 6) / RATE_HZ % 1
        values += rng.uniform(0.05, 0.3) * np.minimum(flutter / 0.7, (1 - flutter) / 0.3)
    if rng.random() < 0.06:
        spikes = np.rint(times[is_normal] * RATE_HZ).astype(int) - rng.choice([5, 7, 22])
        values[spikes[(spikes >= 0) & (spikes < len(values))]] += rng.uniform(-1, 1)
    return create_ecg_segment(values, times[~is_blocked] * RATE_HZ)


def synthesize_ppg_segment(rng: Generator, window_count: int) -> Segment:
    times, base_intervals, _ = _draw_rhythm(rng, window_count * WINDOW_S)
    # A premature beat has a shorter filling time, and therefore a smaller pulse.
    filling = (np.diff(times, prepend=times[0] - base_intervals[0]) / base_intervals).clip(max=1.3)
    amplitudes = filling ** rng.uniform(0, 1.5)
    amplitudes *= 1 + rng.uniform(0, 0.25) * np.sin(times * rng.uniform(1, 2.5))
    waves = PPG_WAVES if rng.random() < 0.2 else _draw_pulse(rng)
    base_intervals = np.minimum(base_intervals, 1.2 * np.diff(times, append=np.inf))
    values = render_waves(waves, window_count, times, base_intervals, amplitudes)
    if rng.random() < 0.5:
        # A first-order low-pass filter models the arterial runoff.
        decay_rate = 1 / (draw_log_uniform(rng, 0.04, 0.5) * RATE_HZ)
        values = np.asarray(signal.lfilter([decay_rate], [1, decay_rate - 1], values))
    return create_ppg_segment(values, times * RATE_HZ)
