"""The seeded sources `paper` (independent windows) and `synthetic` (one continuous signal)."""

import math
from collections.abc import Iterator
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from pirlink.errors import SettingsError
from pirlink.samples import (
    WINDOW_S,
    ChannelInfo,
    Float32Array,
    Float64Array,
    IndexArray,
    Source,
    SourceWindow,
)
from pirlink.sources.recording import compute_window_heart_rates
from pirlink.sources.scaling import quantize_values
from pirlink.sources.synthesis import (
    ABSENT,
    CLEAN,
    ECG_WAVES,
    MAX_WAVE_OFFSET_S,
    NOISE_LEVELS,
    PPG_WAVES,
    SAMPLE_TIMES_S,
    Beats,
    add_noise,
    generate_white_noise,
    render_beats,
)

# A placeholder state that is replaced with a random noise level.
_DEGRADED = 1
# The states of the ECG and of the PPG.
REGIMES = {
    "both-clean": (CLEAN, CLEAN),
    "ecg-degraded": (_DEGRADED, CLEAN),
    "ppg-degraded": (CLEAN, _DEGRADED),
    "both-degraded": (_DEGRADED, _DEGRADED),
    "ecg-missing": (ABSENT, CLEAN),
    "ppg-missing": (CLEAN, ABSENT),
}
_ADC_FULL_SCALE = 4.0
_PAPER_WINDOW_COUNT = 1200
_PAPER_BPM_RANGE = (50, 110)
_PAPER_WANDER_HZ = 0.3
_SYNTHETIC_WINDOW_COUNT = 450
_EPISODE_WINDOW_RANGE = (4, 12)
_SENSOR_NOISE_SIGMA = 0.003
# Large enough to amortize NumPy's call overhead, and small enough for the CPU cache.
_BATCH_WINDOWS = 48
# Separates this random stream from others that use the same seed.
_RNG_STREAM_ID = 0x5EED


class _WindowBatch(NamedTuple):
    ecg: Float32Array
    ppg: Float32Array
    rates_bpm: Float64Array
    regime_indices: IndexArray


def open_synthetic_source(
    name: str, ecg: str | None, ppg: str | None, bits: int, seed: int, window_count: int | None
) -> Source:
    """Open `paper` or `synthetic`. `open_source` describes the arguments."""
    if seed < 0:
        raise SettingsError(f"--seed must be 0 or more, not {seed}.")
    is_paper = name == "paper"
    total_count = window_count or (_PAPER_WINDOW_COUNT if is_paper else _SYNTHETIC_WINDOW_COUNT)
    ecg_info = _create_channel_info("ECG", "mV", ecg, bits)
    ppg_info = _create_channel_info("PPG", "NU", ppg, bits)

    def generate_windows() -> Iterator[SourceWindow]:
        rng = np.random.default_rng([seed, _RNG_STREAM_ID])
        regime_names = list(REGIMES)
        batches = (
            _generate_paper_batches(total_count, rng)
            if is_paper
            else _generate_continuous_batches(rng)
        )
        for batch in batches:
            ecg_codes = quantize_values(batch.ecg, ecg_info) if ecg_info else None
            ppg_codes = quantize_values(batch.ppg, ppg_info) if ppg_info else None
            for row, regime_index in enumerate(batch.regime_indices):
                regime = regime_names[regime_index]
                ecg_state, ppg_state = REGIMES[regime]
                yield SourceWindow(
                    None if ecg_codes is None else ecg_codes[row],
                    None if ppg_codes is None else ppg_codes[row],
                    float(batch.rates_bpm[row]),
                    regime,
                    is_ecg_absent=ecg_state == ABSENT,
                    is_ppg_absent=ppg_state == ABSENT,
                )

    return Source(
        name=name,
        ecg=ecg_info,
        ppg=ppg_info,
        window_count=total_count,
        windows=lambda: islice(generate_windows(), total_count),
        has_independent_windows=is_paper,
    )


def _create_channel_info(
    name: str, unit: str, requested: str | None, bits: int
) -> ChannelInfo | None:
    if requested == "none":
        return None
    if requested is not None and requested.upper() != name:
        raise SettingsError(
            f"A synthetic source has no channel {requested!r}; give --{name.lower()} none or omit "
            "the option."
        )
    return ChannelInfo(name, unit, bits, _ADC_FULL_SCALE / 2**bits, -_ADC_FULL_SCALE / 2)


def _draw_sensor_states(regime_indices: IndexArray, rng: np.random.Generator) -> IndexArray:
    """Return one row of (ECG, PPG) states per regime, with a random level if degraded."""
    states = np.array(list(REGIMES.values()))[regime_indices]
    levels = rng.integers(1, len(NOISE_LEVELS) + 1, states.shape)
    return np.where(states == _DEGRADED, levels, states)


def _generate_paper_batches(window_count: int, rng: np.random.Generator) -> Iterator[_WindowBatch]:
    """Yield windows of constant heart rate, in equal numbers per regime and in random order."""
    remaining_counts = np.full(len(REGIMES), window_count // len(REGIMES))
    remaining_counts[: window_count % len(REGIMES)] += 1
    max_beat_count = math.ceil((WINDOW_S + 2 * MAX_WAVE_OFFSET_S) * _PAPER_BPM_RANGE[1] / 60)
    while batch_size := min(_BATCH_WINDOWS, remaining_counts.sum()):
        # Sampling without replacement shuffles the whole run in constant memory.
        regime_counts = rng.multivariate_hypergeometric(remaining_counts, batch_size)
        remaining_counts -= regime_counts
        regime_indices = rng.permutation(np.repeat(np.arange(len(REGIMES)), regime_counts))
        rates_bpm = rng.uniform(*_PAPER_BPM_RANGE, batch_size)
        beat_phases = np.arange(max_beat_count) + rng.random((batch_size, 1))
        times_s = beat_phases * 60 / rates_bpm[:, None] - MAX_WAVE_OFFSET_S
        is_in_range = times_s < WINDOW_S + MAX_WAVE_OFFSET_S
        rows = np.nonzero(is_in_range)[0]
        beats = Beats(rows, times_s[is_in_range], 60 / rates_bpm[rows], np.ones(len(rows)))
        ecg = render_beats(ECG_WAVES, beats, batch_size)
        ppg = render_beats(PPG_WAVES, beats, batch_size)
        sensor_states = _draw_sensor_states(regime_indices, rng)
        for signal, states in zip((ecg, ppg), sensor_states.T, strict=True):
            phases = rng.random((batch_size, 1), np.float32)
            wander = np.sin(math.tau * (_PAPER_WANDER_HZ * SAMPLE_TIMES_S + phases))
            add_noise(signal, states, wander, rng)
        yield _WindowBatch(ecg, ppg, rates_bpm, regime_indices)


def _generate_continuous_batches(rng: np.random.Generator) -> Iterator[_WindowBatch]:
    """Yield consecutive windows of one simulated subject, without end."""
    beat_rng, episode_rng = rng.spawn(2)
    respiration_hz = rng.uniform(0.2, 0.3)
    beat_stream = _generate_beats(respiration_hz, beat_rng)
    episode_stream = _generate_episodes(episode_rng)
    buffered_beats = [next(beat_stream)]
    # With 2.5 cycles per window, the wander is zero at each edge, where its level may change.
    signs = np.resize(np.array([1, -1], np.float32), (_BATCH_WINDOWS, 1))
    wander = signs * np.sin(math.tau * 2.5 / WINDOW_S * SAMPLE_TIMES_S)
    for first_window in count(0, _BATCH_WINDOWS):
        starts_s = np.arange(first_window, first_window + _BATCH_WINDOWS) * WINDOW_S
        earliest_s = starts_s[0] - MAX_WAVE_OFFSET_S
        buffered_beats = [beat for beat in buffered_beats if beat[0] > earliest_s]
        while buffered_beats[-1][0] < starts_s[-1] + WINDOW_S + MAX_WAVE_OFFSET_S:
            buffered_beats.append(next(beat_stream))
        times_s, intervals_s, respiration = np.array(buffered_beats).T
        offsets_s = times_s - starts_s[:, None]
        rows, indices = np.nonzero(
            (offsets_s > -MAX_WAVE_OFFSET_S) & (offsets_s < WINDOW_S + MAX_WAVE_OFFSET_S)
        )
        amplitudes = 1 + 0.06 * respiration[indices]
        beats = Beats(rows, offsets_s[rows, indices], intervals_s[indices], amplitudes)
        ecg = render_beats(ECG_WAVES, beats, _BATCH_WINDOWS)
        ppg = render_beats(PPG_WAVES, beats, _BATCH_WINDOWS)
        phases = (respiration_hz * starts_s[:, None] % 1).astype(np.float32)
        baseline = 0.03 * np.sin(math.tau * (respiration_hz * SAMPLE_TIMES_S + phases))
        schedule = np.array(list(islice(episode_stream, _BATCH_WINDOWS)))
        for signal, states in zip((ecg, ppg), schedule[:, 1:].T, strict=True):
            signal += baseline + _SENSOR_NOISE_SIGMA * generate_white_noise(_BATCH_WINDOWS, rng)
            add_noise(signal, states, wander, rng)
        rates_bpm = compute_window_heart_rates(times_s, first_window, _BATCH_WINDOWS)
        yield _WindowBatch(ecg, ppg, rates_bpm, schedule[:, 0])


def _generate_beats(
    respiration_hz: float, rng: np.random.Generator
) -> Iterator[tuple[float, float, float]]:
    """Yield each beat's time, its preceding interval, and the respiration signal (-1 to 1).

    The heart rate is the sum of two slow sinusoids, an AR(1) process and respiratory modulation.
    """
    slow_period_s, fast_period_s = rng.uniform((1500, 200), (2400, 400)).tolist()
    slow_phase, fast_phase = rng.random(2).tolist()
    time_s, drift_bpm = -MAX_WAVE_OFFSET_S, 0.0
    while True:
        for innovation in rng.standard_normal(512).tolist():
            respiration = math.sin(math.tau * respiration_hz * time_s)
            drift_bpm = 0.95 * drift_bpm + 0.4 * innovation
            rate_bpm = 80 + 20 * math.sin(math.tau * (time_s / slow_period_s + slow_phase))
            rate_bpm += 6 * math.sin(math.tau * (time_s / fast_period_s + fast_phase))
            interval_s = 60 / (rate_bpm + drift_bpm + 1.5 * respiration)
            time_s += interval_s
            yield time_s, interval_s, respiration


def _generate_episodes(rng: np.random.Generator) -> Iterator[tuple[int, int, int]]:
    """Yield each window's regime index, ECG state and PPG state.

    Each cycle starts with `both-clean` and continues with the other regimes in random order.
    """
    while True:
        regime_indices = np.append(0, 1 + rng.permutation(len(REGIMES) - 1))
        states = _draw_sensor_states(regime_indices, rng)
        for regime_index, (ecg_state, ppg_state) in zip(regime_indices, states, strict=True):
            window_count = rng.integers(*_EPISODE_WINDOW_RANGE, endpoint=True)
            yield from [(regime_index, ecg_state, ppg_state)] * window_count
