"""Synthesizes beats as sums of Gaussians, and adds noise. Signals are (windows, samples) arrays."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pirlink.samples import Float32Array, Float64Array, IndexArray
from pirnode.window import NOMINAL_SAMPLES, RATE_HZ


class GaussianWave(NamedTuple):
    """One component of a beat.

    `delay_s`, from the R peak, and `sigma_s` apply at 60 bpm. Both are multiplied by the beat
    interval in seconds to the power of `interval_exponent`.
    """

    delay_s: float
    sigma_s: float
    amplitude: float
    interval_exponent: float


ECG_WAVES = (
    GaussianWave(-0.17, 0.025, 0.12, 0.25),  # P
    GaussianWave(-0.028, 0.010, -0.12, 0),  # Q
    GaussianWave(0, 0.012, 1.0, 0),  # R
    GaussianWave(0.030, 0.011, -0.22, 0),  # S
    GaussianWave(0.28, 0.050, 0.28, 0.5),  # T
)
PPG_WAVES = (
    GaussianWave(0.36, 0.080, 0.92, 0.4),  # Systolic peak
    GaussianWave(0.58, 0.135, 0.42, 0.55),  # Reflected wave
)
# The largest distance between an R peak and any sample of its waves.
MAX_WAVE_OFFSET_S = 1.5
# Waves that are this many beats apart never overlap.
_NON_OVERLAPPING_STRIDE = 3

# A sensor's state is CLEAN, a noise level from 1 to len(NOISE_LEVELS), or ABSENT.
CLEAN = 0
ABSENT = 4
# Per level: white noise sigma, wander amplitude, muscle noise sigma, motion burst probability
# and motion burst amplitude.
NOISE_LEVELS = np.array(
    [
        (0.03, 0.05, 0.04, 0.05, 0.3),
        (0.07, 0.12, 0.10, 0.15, 0.6),
        (0.15, 0.25, 0.22, 0.30, 1.0),
    ],
    np.float32,
)
_ABSENT_SIGMA = 0.5
_MUSCLE_BAND_HZ = (20, 45)
SAMPLE_TIMES_S = np.arange(NOMINAL_SAMPLES, dtype=np.float32) / RATE_HZ


class Beats(NamedTuple):
    """Parallel arrays with one item per beat. `time_s` is relative to the beat's window."""

    window_index: IndexArray
    time_s: Float64Array
    preceding_interval_s: Float64Array
    amplitude: Float64Array


def render_beats(waves: tuple[GaussianWave, ...], beats: Beats, window_count: int) -> Float32Array:
    """Return the sum of `waves` over all `beats`, with each Gaussian truncated at 4 sigma."""
    # The margins receive the parts of waves that lie outside their window.
    margin = int(2 * MAX_WAVE_OFFSET_S * RATE_HZ)
    row_length = NOMINAL_SAMPLES + 2 * margin
    signal = np.zeros(window_count * row_length, np.float32)
    for wave in waves:
        scale = beats.preceding_interval_s[:, None] ** wave.interval_exponent * RATE_HZ
        centers = beats.time_s[:, None] * RATE_HZ + wave.delay_s * scale
        sigmas = wave.sigma_s * scale
        radius = int(4 * sigmas.max()) + 1
        nearest = np.rint(centers)
        values = np.arange(-radius, radius + 1, dtype=np.float32) + np.float32(nearest - centers)
        values *= values
        values *= np.float32(-0.5 / sigmas**2)
        np.exp(values, out=values)
        values *= np.float32(wave.amplitude * beats.amplitude[:, None])
        starts = beats.window_index * row_length + margin - radius + nearest[:, 0].astype(np.intp)
        views = sliding_window_view(signal, 2 * radius + 1, writeable=True)
        # An indexed += adds only once to each sample, so overlapping beats need separate passes.
        for first_beat in range(_NON_OVERLAPPING_STRIDE):
            subset = slice(first_beat, None, _NON_OVERLAPPING_STRIDE)
            views[starts[subset]] += values[subset]
    return signal.reshape(window_count, row_length)[:, margin:-margin].copy()


def add_noise(
    signal: Float32Array, states: IndexArray, wander: Float32Array, rng: np.random.Generator
) -> None:
    """Degrade `signal` in place. A window in the state ABSENT is replaced with white noise.

    Args:
        signal: The clean windows.
        states: Each window's sensor state.
        wander: The baseline wander at unit amplitude, with the shape of `signal`.
        rng: The source of the noise.
    """
    absent_rows = np.flatnonzero(states == ABSENT)
    signal[absent_rows] = _ABSENT_SIGMA * generate_white_noise(len(absent_rows), rng)

    rows = np.flatnonzero((states != CLEAN) & (states != ABSENT))
    levels = NOISE_LEVELS[states[rows] - 1].T[:, :, None]
    white_sigma, wander_amplitude, muscle_sigma, burst_probability, burst_amplitude = levels
    noise = white_sigma * generate_white_noise(len(rows), rng) + wander_amplitude * wander[rows]
    noise += muscle_sigma * _generate_muscle_noise(len(rows), rng)
    burst_rows = np.flatnonzero(rng.random(len(rows)) < burst_probability[:, 0])
    noise[burst_rows] += burst_amplitude[burst_rows] * _generate_motion_bursts(len(burst_rows), rng)
    signal[rows] += noise


def generate_white_noise(window_count: int, rng: np.random.Generator) -> Float32Array:
    return rng.standard_normal((window_count, NOMINAL_SAMPLES), np.float32)


def _generate_muscle_noise(window_count: int, rng: np.random.Generator) -> Float32Array:
    """Return Gaussian noise of unit variance, limited to _MUSCLE_BAND_HZ."""
    low_bin, high_bin = (edge_hz * NOMINAL_SAMPLES // RATE_HZ for edge_hz in _MUSCLE_BAND_HZ)
    bin_count = high_bin - low_bin
    spectrum = np.zeros((window_count, NOMINAL_SAMPLES // 2 + 1), np.complex64)
    components = rng.standard_normal((window_count, 2 * bin_count), np.float32)
    spectrum[:, low_bin:high_bin] = components.view(np.complex64)
    # Each bin adds 4 to the variance.
    return np.asarray(np.fft.irfft(spectrum, norm="forward") / (4 * bin_count) ** 0.5, np.float32)


def _generate_motion_bursts(window_count: int, rng: np.random.Generator) -> Float64Array:
    """Return white noise under one random Gaussian envelope per window."""
    centers, sigmas = rng.uniform((0, 0.02), (1, 0.08), (window_count, 2)).T[:, :, None]
    positions = np.linspace(0, 1, NOMINAL_SAMPLES)
    envelopes: Float64Array = np.exp(-0.5 * ((positions - centers) / sigmas) ** 2)
    return envelopes * generate_white_noise(window_count, rng)
