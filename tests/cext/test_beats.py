from array import array

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pircore
from pirnode.analysis import WindowAnalyzer
from pirnode.assessment import MAX_BEATS
from pirnode.window import MAX_BITS, MAX_SAMPLES, MIN_BITS, MISSING, Window

seeds = st.integers(0, 2**32 - 1)


def preprocess_samples(samples, kind=pircore.KIND_ECG):
    scratch, stats = bytearray(pircore.SCRATCH_BYTES), np.zeros(pircore.STAT_COUNT, np.int32)
    tail = np.zeros(pircore.TAIL_SAMPLES, np.int32)
    present_count = pircore.preprocess_signal(
        scratch, kind, np.int32(samples), len(samples), tail, 0, stats
    )
    return scratch, stats, present_count


@given(st.lists(st.integers(MISSING, 6), min_size=1, max_size=200))
def test_preprocess_reports_signal_statistics(samples):
    _, stats, present_count = preprocess_samples(samples)
    present_samples = [sample for sample in samples if sample != MISSING]
    assert present_count == len(present_samples)
    if len(set(present_samples)) > 1:
        low, high = min(present_samples), max(present_samples)
        assert list(stats[:3]) == [
            low,
            high,
            present_samples.count(low) + present_samples.count(high),
        ]


@given(seeds, st.sampled_from([8, 16, 24, 40]), st.integers(0, 9))
def test_score_rows_matches_float_reference(seed, width, unit_count):
    rng = np.random.default_rng(seed)
    scratch, stats, _ = preprocess_samples(rng.integers(4096, size=1000))
    count = pircore.extract_peak_features(scratch, 0, stats)
    rows = np.frombuffer(scratch, np.int16, count * pircore.ROW_LENGTH).reshape(count, -1)
    network = rng.integers(-20, 21, unit_count * (width + 2) + 1)
    table = network[:-1].reshape(unit_count, width + 2)
    hidden = (rows[:, :width] / 32 @ table[:, :width].T / 64 + table[:, width] / 8).clip(0)
    scores = (16 * (hidden @ table[:, -1] / 16 + network[-1] / 8)).clip(-127, 127)
    min_margin_score = pircore.score_rows(scratch, np.int8(network).tobytes(), width)
    assert abs(min_margin_score) == pytest.approx(np.abs(scores).min(), abs=0.5)


@pytest.mark.parametrize(("pulse_bin", "motion_bin"), [(20, 60), (55, 30), (90, 70)])
def test_spectra_separate_the_pulse_from_stronger_motion(pulse_bin, motion_bin):
    cycle_counts = (pircore.PULSE_FIRST_BIN + np.array([[pulse_bin], [motion_bin]])) / 4
    pulse, motion = np.sin(2 * np.pi * cycle_counts * np.arange(1000) / 1000)
    scratch = preprocess_samples(2000 + 400 * pulse + 900 * motion, pircore.KIND_PPG)[0]
    axis, spectra = np.int32(2048 + 200 * motion[::5]), np.zeros(2 * pircore.PULSE_BINS, np.int16)
    pircore.compare_spectra(scratch, axis, axis, axis, len(axis), spectra)
    belief = np.zeros(pircore.PULSE_BINS, np.int32)
    assert pircore.update_belief(belief, spectra) == pytest.approx(pulse_bin, abs=1)
    assert belief.sum() == pytest.approx(2**20, rel=0.02)
    motion_shares = spectra[pircore.PULSE_BINS :]
    assert motion_shares[pulse_bin] < 32 < motion_shares[motion_bin]


@given(st.integers(0, 2**31 - 1))
def test_square_root_is_within_one_part_in_a_thousand(value):
    assert pircore.compute_square_root(value) == pytest.approx(value**0.5, abs=1, rel=1e-3)


@given(seeds, st.integers(MIN_BITS, MAX_BITS), st.integers(0, MAX_SAMPLES))
def test_assessment_is_in_range_for_arbitrary_samples(seed, bits, count):
    rng = np.random.default_rng(seed)
    analyzer, window = WindowAnalyzer(bytearray(pircore.SCRATCH_BYTES)), Window()
    for _ in range(4):
        for channel in (window.ecg, window.ppg):
            pattern = rng.integers(MISSING, 2 ** rng.integers(1, bits + 1), rng.integers(1, 150))
            samples = np.resize(pattern.repeat(rng.integers(1, 40)), MAX_SAMPLES)
            channel.samples, channel.bits, channel.count = array("i", samples), bits, count
        for axis in window.accel:
            axis.samples, axis.count = array("i", samples[::4]), count * 224 // MAX_SAMPLES
        assessment = analyzer.analyze_window(window)
        assert assessment.hr == 0 or 60 <= assessment.hr <= 3120
        assert 0 <= assessment.hr_confidence <= 100
        assert 0 <= assessment.piv <= 75
        assert assessment.beat_count <= MAX_BEATS
        assert (np.diff(assessment.beats[: assessment.beat_count]) > 0).all()


def test_out_of_range_arguments_raise_value_error():
    scratch, stats, _ = preprocess_samples(range(1000))
    for call in (
        lambda: preprocess_samples(range(MAX_SAMPLES + 1)),
        lambda: preprocess_samples([0, 1 << 24]),
        lambda: preprocess_samples([0, 1], kind=2),
        lambda: pircore.extract_peak_features(scratch[:100], 0, stats),
        lambda: pircore.extract_peak_features(bytearray(b"\xff" * len(scratch)), 0, stats),
        lambda: pircore.extract_context_features(scratch, 0, array("h", [0]), 0, 0),
        lambda: pircore.score_rows(scratch, bytes(18), 16),
        lambda: pircore.screen_peaks(scratch, array("i", [0])),
        lambda: pircore.measure_beats(scratch, array("i", [0]), stats),
    ):
        with pytest.raises(ValueError, match="out of range"):
            call()
