"""Renders the ECG and PPG of a beat sequence, with a random morphology for each call."""

from collections.abc import Sequence

import numpy as np
from scipy.signal import lfilter

from pirlink.samples import Float64Array
from pirlink.sources.synthesis import GaussianWave
from pirnode.window import NOMINAL_SAMPLES, RATE_HZ
from tools.synthesis.rhythms import (
    AF_BEAT,
    ATRIAL,
    BLOCKED,
    PVC,
    SINUS,
    VF_WAVE,
    VT_BEAT,
    RhythmSimulator,
    draw_log_uniform,
)

# A sum of Gaussians, each given as (delay in s, standard deviation in s, amplitude).
Shape = Sequence[tuple[float, float, float]]


def synthesize_ecg(
    simulator: RhythmSimulator, sample_count: int, rng: np.random.Generator
) -> Float64Array:
    times, kinds = np.array(simulator.times), np.array(simulator.kinds)
    uniform = rng.uniform
    amplitudes = _draw_respiratory_gain(times, rng)
    time_scale = np.clip(np.diff(times, prepend=times[0] - 0.8), 0.3, 1.3) ** 0.5
    ecg = np.zeros(sample_count)

    def add_waves(
        shape: Shape,
        beat_types: Sequence[int],
        gains: Float64Array,
        stretch: Float64Array | float = 1,
    ) -> None:
        mask = np.isin(kinds, beat_types)
        stretches = np.broadcast_to(stretch, times.shape)
        ecg[:] += _render_beats(shape, times[mask], gains[mask], stretches[mask], sample_count)

    conducted, has_bundle_branch_block = (SINUS, ATRIAL, AF_BEAT), rng.random() < 0.2
    width = uniform(0.016, 0.028) if has_bundle_branch_block else uniform(0.008, 0.015)
    add_waves(_draw_qrs_shape(width, rng), conducted, amplitudes)
    t_amplitude = -uniform(0.1, 0.5) if has_bundle_branch_block else rng.normal(0.17, 0.2)
    t_wave = [
        (uniform(0.25, 0.34), uniform(0.035, 0.07), t_amplitude),
        (0.15, 0.06, rng.normal(0, 0.06)),
    ]
    add_waves(t_wave, conducted, amplitudes, time_scale)
    p_wave = [(-uniform(0.12, 0.24), uniform(0.016, 0.03), rng.normal(0.11, 0.06))]
    add_waves(p_wave, (SINUS, BLOCKED), amplitudes)
    if rng.random() < 0.06:
        pacing_spike = [(-float(rng.choice([0.06, 0.2])), 0.004, rng.normal(0, 0.8))]
        add_waves(pacing_spike, (SINUS,), amplitudes)
    add_waves([(-uniform(0.1, 0.18), 0.02, rng.normal(0, 0.1))], (ATRIAL,), amplitudes)

    pvc_shape = _draw_ventricular_shape(rng)
    add_waves(pvc_shape, (PVC,), amplitudes * rng.normal(1, 0.1, len(times)))
    modulation = 1 + rng.choice([0, 0, 0.3, 0.7]) * np.sin(times * uniform(1, 3))
    add_waves(
        pvc_shape if rng.random() < 0.5 else _draw_ventricular_shape(rng),
        (VT_BEAT,),
        amplitudes * modulation,
        time_scale / 0.65,
    )
    vf_amplitudes = uniform(0.15, 1.2) * modulation * rng.normal(1, uniform(0.03, 0.3), len(times))
    add_waves(
        [(0, 0.045, 1), (0.11, 0.05, -uniform(0.5, 1))],
        (VF_WAVE,),
        vf_amplitudes,
        time_scale / 0.55,
    )

    seconds = np.arange(sample_count) / RATE_HZ
    phase = np.cumsum(uniform(4.5, 8) + generate_smooth_noise(sample_count, 1, rng)) * (
        2 * np.pi / RATE_HZ
    )
    f_waves = (np.sin(phase) + 0.3 * np.sin(2 * phase)) * (
        1 + 0.4 * generate_smooth_noise(sample_count, 1, rng)
    )
    ecg += max(0, uniform(-0.02, 0.07)) * f_waves * np.interp(seconds, times, kinds == AF_BEAT)
    # Apply a random high-pass filter, because the corner frequency differs between monitors.
    pole = np.exp(-2 * np.pi * rng.choice([0.05, 0.5, 1.0]) / RATE_HZ)
    ecg = lfilter([1, -1], [1, -pole], ecg)
    return ecg + draw_log_uniform(rng, 0.0005, 0.02) * (
        rng.normal(size=sample_count) + 2 * generate_smooth_noise(sample_count, 1, rng)
    )


def synthesize_ppg(
    beats: Float64Array, stroke_volumes: Float64Array, sample_count: int, rng: np.random.Generator
) -> Float64Array:
    """Render pulses at `beats`, in seconds. A short preceding interval reduces the amplitude."""
    uniform = rng.uniform
    intervals_s = np.diff(beats, prepend=beats[0] - 0.8)
    median_interval_s = float(np.median(intervals_s))
    filling = np.clip(
        (intervals_s - 0.2) / max(median_interval_s - 0.2, 0.1), 0.03, 1.5
    ) ** uniform(0.3, 1.6)
    width = uniform(0.05, 0.09)
    shape = [
        (0, width, 1),
        (1.5 * width, 1.4 * width, uniform(0.2, 0.8)),
        (uniform(0.24, 0.36), uniform(0.06, 0.13), uniform(0.1, 0.55)),
        (0.5, 0.2, uniform(0.05, 0.3)),
    ]
    arrivals = beats + uniform(0.2, 0.75) + 0.03 * (1 - filling) + rng.normal(0, 0.004, len(beats))
    stretch = np.full(len(beats), np.clip(median_interval_s / 0.85, 0.4, 1.2) ** 0.6)
    ppg = _render_beats(
        shape,
        arrivals,
        filling * stroke_volumes * _draw_respiratory_gain(beats, rng),
        stretch,
        sample_count,
    )
    pole = np.exp(-2 * np.pi * rng.choice([0.02, 0.2, 0.5]) / RATE_HZ)
    ppg = lfilter([1, -1], [1, -pole], ppg - ppg[:RATE_HZ].mean())
    noise = draw_log_uniform(rng, 0.003, 0.2) * generate_smooth_noise(
        sample_count, 0.4, rng
    ) + uniform(0, 0.015) * generate_smooth_noise(sample_count, 6, rng)
    return ppg + noise + uniform(0.001, 0.01) * rng.normal(size=sample_count)


def synthesize_rhythm_ppg(
    simulator: RhythmSimulator, sample_count: int, rng: np.random.Generator
) -> Float64Array:
    kinds = np.array(simulator.kinds)
    stroke_volumes = np.ones(VF_WAVE + 1)
    stroke_volumes[[PVC, VT_BEAT, VF_WAVE]] = rng.uniform(0.3, 1), rng.uniform(0.05, 0.9), 0.01
    beats = kinds != BLOCKED
    return synthesize_ppg(
        np.array(simulator.times)[beats], stroke_volumes[kinds[beats]], sample_count, rng
    )


def generate_smooth_noise(
    sample_count: int, cutoff_hz: float, rng: np.random.Generator
) -> Float64Array:
    """Return low-pass Gaussian noise with zero mean and unit standard deviation."""
    bin_count = int(cutoff_hz * sample_count / RATE_HZ) + 2
    noise = np.fft.irfft(rng.normal(size=bin_count) + 1j * rng.normal(size=bin_count), sample_count)
    return (noise - noise.mean()) / noise.std()


def _draw_qrs_shape(width: float, rng: np.random.Generator) -> Shape:
    q, s, late_r = rng.exponential((0.08, 0.35, 0.05))
    r = rng.uniform(0.1, 0.5) if rng.random() < 0.2 else 1
    s = max(s, 1 - r)
    components = (-2.2, 0.8, -q), (0, 1, r), (2.3, rng.uniform(0.8, 1.5), -s), (4.2, 1, late_r)
    return [
        (delay * width, spread * width, amplitude / max(r, s))
        for delay, spread, amplitude in components
    ]


def _draw_ventricular_shape(rng: np.random.Generator) -> Shape:
    uniform = rng.uniform
    amplitude, width = rng.choice([-1, 1]) * np.exp(uniform(-0.6, 0.9)), uniform(0.02, 0.05)
    return [
        (-1.5 * width, width, amplitude * rng.normal(0, 0.2)),
        (0, width, amplitude),
        (uniform(1, 2.2) * width, uniform(0.6, 1.2) * width, amplitude * rng.normal(0, 0.4)),
        (uniform(0.16, 0.26), uniform(0.045, 0.08), -amplitude * uniform(0.2, 0.7)),
    ]


def _draw_respiratory_gain(times: Float64Array, rng: np.random.Generator) -> Float64Array:
    respiration = np.sin(2 * np.pi * (rng.uniform(0.15, 0.4) * times + rng.random()))
    return 1 + rng.uniform(0, 0.2) * respiration + rng.normal(0, 0.02, len(times))


def _render_beats(
    shape: Shape,
    times: Float64Array,
    amplitudes: Float64Array,
    stretch: Float64Array,
    sample_count: int,
) -> Float64Array:
    waves = tuple(GaussianWave(*wave, interval_exponent=1) for wave in shape)
    return render_waves(waves, sample_count // NOMINAL_SAMPLES, times, stretch, amplitudes)


def render_waves(
    waves: tuple[GaussianWave, ...],
    window_count: int,
    times: Float64Array,
    intervals: Float64Array,
    amplitudes: Float64Array,
) -> Float64Array:
    """Render a sum of Gaussians per beat. Any number of beats may overlap."""
    sample_count = window_count * NOMINAL_SAMPLES
    total = np.zeros(sample_count + 2)
    for wave in waves if len(times) else ():
        scale = intervals.clip(max=1.3)[:, None] ** wave.interval_exponent * RATE_HZ
        centre, sigma = times[:, None] * RATE_HZ + wave.delay_s * scale, wave.sigma_s * scale
        radius = int(4 * sigma.max()) + 1
        indices = centre.astype(int) + np.arange(-radius, radius + 1)
        values = (
            np.exp(-0.5 * ((indices - centre) / sigma) ** 2) * wave.amplitude * amplitudes[:, None]
        )
        total += np.bincount(indices.clip(-1, sample_count).ravel() + 1, values.ravel(), len(total))
    return total[1:-1]
