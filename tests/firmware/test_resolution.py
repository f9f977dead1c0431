"""Bounded-error coding keeps its stated bound, and spends bytes according to quality."""

from array import array

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pircore
from pirlink.receiver.events import read_compressed_record
from pirnode import resolution
from pirnode.assessment import Assessment
from pirnode.window import MAX_BITS, MAX_SAMPLES, MIN_BITS, MISSING, Window
from pirnode.wire import record

PULSE = 2000 + 600 * np.sin(2 * np.pi * 1.2 * np.arange(1000) / 125)


def transmit_codes(codes, bits=12, sqi=100, emergency=False):
    """Send `codes` on both channels with bounded coding, and return the parsed waveform."""
    window, assessment = Window(), Assessment()
    for channel in window.ecg, window.ppg:
        channel.samples, channel.count, channel.bits = array("i", codes), len(codes), bits
    assessment.sqi_ecg = assessment.sqi_ppg = sqi
    assessment.emergency = emergency
    resolution.select_steps(window, assessment, is_bounded=True)
    buffer, scratch = bytearray(record.MAX_RECORD_BYTES), bytearray(pircore.SCRATCH_BYTES)
    size = record.write_compressed_record(buffer, window, assessment, 0, scratch)
    return read_compressed_record(bytes(buffer[:size]))


@settings(max_examples=150)
@given(
    count=st.integers(1, MAX_SAMPLES),
    bits=st.integers(MIN_BITS, MAX_BITS),
    amplitude=st.floats(0, 1),
    noise=st.sampled_from([0, 0.001, 0.05, 1]),
    gap=st.slices(MAX_SAMPLES) | st.just(slice(0)),
    sqi=st.integers(0, 100),
)
def test_no_sample_exceeds_the_stated_bound(count, bits, amplitude, noise, gap, sqi):
    values = amplitude * np.sin(np.arange(count) / 17)
    values += noise * np.random.default_rng(count).standard_normal(count)
    codes = np.clip((0.5 + values) * 2**bits, 0, 2**bits - 1).astype(np.int32)
    codes[gap] = MISSING
    waveform = transmit_codes(codes, bits, sqi)
    for decoded, max_error in zip(waveform.codes, waveform.header.max_errors, strict=True):
        np.testing.assert_array_equal(decoded == MISSING, codes == MISSING)
        assert np.abs(decoded - codes).max() <= max_error
        assert decoded.max() < 2**bits


def test_clean_signal_keeps_its_shape():
    codes = PULSE.astype(np.int32)
    for decoded in transmit_codes(codes).codes:
        assert 0 < np.std(decoded - codes) < 0.05 * np.std(codes)


def test_noisy_signal_is_coded_no_finer_than_its_noise():
    codes = (PULSE + 100 * np.random.default_rng(0).standard_normal(1000)).astype(np.int32)
    noisy, assumed_clean = transmit_codes(codes, sqi=50), transmit_codes(codes)
    assert min(noisy.header.max_errors) >= 100
    assert noisy.payload_bytes < assumed_clean.payload_bytes / 2


def test_emergency_is_lossless():
    codes = PULSE.astype(np.int32)
    waveform = transmit_codes(codes, emergency=True)
    assert waveform.header.max_errors == (0, 0)
    np.testing.assert_array_equal(waveform.codes, [codes, codes])


def test_deviation_matches_numpy():
    codes = np.random.default_rng(0).integers(2**MAX_BITS, size=MAX_SAMPLES, dtype=np.int32)
    codes[5:9] = MISSING
    expected = codes[codes != MISSING].std()
    assert pircore.measure_deviation(codes, 0, MAX_SAMPLES) / 16 == pytest.approx(expected, 0.002)
