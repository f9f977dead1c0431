"""Test signals whose morphology differs from the training data, and helpers to analyze them."""

from types import SimpleNamespace

import numpy as np

import pircore
from pirlink.sources.recording import compute_window_heart_rates
from pirnode.analysis import WindowAnalyzer
from pirnode.window import MISSING, Window

_FIELDS = ("hr", "hr_confidence", "piv", "emergency", "motion_mg", "state_ecg", "state_ppg")
WINDOW_COUNT = 12
TIMES_S = np.arange(WINDOW_COUNT * 1000) / 125


def generate_beat_times(intervals, start=0.3):
    times = start - intervals[0] + np.cumsum(np.resize(intervals, 500))
    return times[times < TIMES_S[-1] + 1]


def generate_regular_beats(bpm):
    return generate_beat_times(60 / bpm * (1 + 0.02 * np.sin(np.arange(500))))


def _compute_raised_cosine(elapsed_s, centre, half_width):
    return np.cos(np.pi / 2 * ((elapsed_s - centre) / half_width).clip(-1, 1)) ** 2


def _compute_beat_axes(beats):
    """Return the time since each beat, and the square root of its shorter adjacent interval."""
    intervals_s = np.diff(beats)
    min_intervals_s = np.minimum(
        np.r_[intervals_s[0], intervals_s], np.r_[intervals_s, intervals_s[-1]]
    ).clip(max=1.1)
    return TIMES_S - beats[:, None], np.sqrt(min_intervals_s)[:, None]


def synthesize_ecg(beats, t_amplitude=0.3, is_wide=False):
    elapsed_s, time_scale = _compute_beat_axes(beats)
    normal = 0.12 * _compute_raised_cosine(
        elapsed_s, -0.16 * time_scale, 0.05
    ) + t_amplitude * _compute_raised_cosine(elapsed_s, 0.28 * time_scale, 0.12 * time_scale)
    normal += (
        _compute_raised_cosine(elapsed_s, 0, 0.028)
        - 0.1 * _compute_raised_cosine(elapsed_s, -0.03, 0.02)
        - 0.3 * _compute_raised_cosine(elapsed_s, 0.032, 0.024)
    )
    ventricular = 0.45 * _compute_raised_cosine(
        elapsed_s, 0.26, 0.14
    ) - 1.4 * _compute_raised_cosine(elapsed_s, 0, 0.075)
    return np.where(np.resize(is_wide, (len(beats), 1)), ventricular, normal).sum(axis=0)


def synthesize_ppg(beats, dicrotic=0.25):
    elapsed_s, time_scale = _compute_beat_axes(beats)
    rise = ((elapsed_s - 0.15) / (0.07 * time_scale)).clip(0)
    pulse = rise**2 * np.exp(-rise) / 0.54 + dicrotic * _compute_raised_cosine(
        elapsed_s, 0.15 + 0.45 * time_scale, 0.13 * time_scale
    )
    return pulse.sum(axis=0)


SYNTHESIZERS = {"ecg": synthesize_ecg, "ppg": synthesize_ppg}


def generate_noise(sigma, seed=0):
    return np.random.default_rng(seed).normal(0, sigma, len(TIMES_S))


def quantize_signal(values, gain=400, zero=2048, bits=12, noise_std=0.005):
    levels = np.rint((values + generate_noise(noise_std, 99)) * gain + zero).clip(0, 2**bits - 1)
    return np.where(np.isnan(levels), MISSING, levels).astype(np.int32)


def analyze_signals(
    bits=12, sample_count=1000, is_continuous=True, lead_off=False, accel=None, **channels
):
    """Analyze each window. Return the rates in bpm, PIVs, states and beat times in seconds."""
    analyzer, window, rows, times = (
        WindowAnalyzer(bytearray(pircore.SCRATCH_BYTES)),
        Window(),
        [],
        [],
    )
    window.is_continuous = is_continuous
    for index in range(len(next(iter(channels.values()))) // sample_count):
        for name, values in channels.items():
            channel = getattr(window, name)
            channel.bits, channel.count, channel.lead_off = bits, sample_count, lead_off
            np.frombuffer(channel.samples, np.int32)[:sample_count] = values[
                index * sample_count :
            ][:sample_count]
        for axis, codes in zip(window.accel, () if accel is None else accel, strict=False):
            axis.count = len(codes[index])
            np.frombuffer(axis.samples, np.int32)[: axis.count] = codes[index]
        assessment = analyzer.analyze_window(window)
        rows.append([getattr(assessment, name) for name in _FIELDS])
        times += [8 * index + step / 500 for step in assessment.beats[: assessment.beat_count]]
    columns = dict(zip(_FIELDS, np.array(rows).T, strict=True))
    return SimpleNamespace(
        hr=np.where(columns["hr"], columns["hr"] / 10, np.nan),
        confidence=columns["hr_confidence"] / 100,
        piv=columns["piv"] / 100,
        emergency=columns["emergency"] == 1,
        motion_mg=columns["motion_mg"],
        state={name: columns[f"state_{name}"] for name in SYNTHESIZERS},
        beats=np.array(times),
    )


def assert_rates_match(
    result, beats, tolerance_bpm=2.0, delay_s=0.0, max_error_count=0, max_unsure_count=0
):
    """Assert that each window has the rate of `beats`, delayed by `delay_s`, with confidence.

    Up to `max_error_count` windows may fail both checks. Another `max_unsure_count` may have a low
    confidence, as happens before the templates are initialized.
    """
    # A beat on a window boundary may be assigned to either window.
    expected_rates = [
        compute_window_heart_rates(beats + delay_s + shift, 0, WINDOW_COUNT)
        for shift in (-0.06, 0, 0.06)
    ]
    error = np.abs(result.hr - expected_rates).min(axis=0)
    assert np.sum(~(error <= tolerance_bpm)) <= max_error_count, error
    assert np.sum(result.confidence < 0.8) <= max_error_count + max_unsure_count, result.confidence
