from array import array

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pircore


def make_slot_state(*settings):
    return array("i", [*settings] + [0] * (pircore.FIFO_STATE_LENGTH - len(settings)))


def pack_fifo_entries(values):
    return b"".join(bytes(3) + (int(value) & 0x3FFFF).to_bytes(3) for value in values)


@given(st.lists(st.lists(st.integers(-8, 4095), max_size=8), max_size=10))
def test_capture_adc_reads_each_conversion_once(batches):
    ring, state = array("h", [pircore.ADC_UNWRITTEN] * 16), array("i", [0, 0])
    samples, write_index, count = array("i", [0] * 80), 0, 0
    for batch in batches:
        for code in batch:
            ring[write_index % 16], ring[write_index % 16 + 1] = code, 1000
            write_index += 2
        count = pircore.capture_adc(samples, count, ring, state)
    assert samples[:count].tolist() == [max(0, code) for batch in batches for code in batch]
    assert state[1] == (16000 if count else 0)


@given(st.lists(st.integers(-(2**17), 2**17 - 1), max_size=40))
def test_capture_fifo_offsets_signed_codes_and_counts_overflow(values):
    samples = array("i", [0] * 32)
    count = pircore.capture_fifo(
        samples, 0, pack_fifo_entries(values), make_slot_state(6, 3, 0, 18, 1)
    )
    assert count == len(values)
    assert samples[:count].tolist() == [value + 2**17 for value in values[:32]]


@pytest.mark.parametrize(
    ("frequency_hz", "min_gain_db", "max_gain_db"),
    [(1, -0.1, 0.1), (40, -0.7, 0.1), (90, -200, -46)],
)
def test_chunked_resampling_passes_ecg_band_and_attenuates_aliases(
    frequency_hz, min_gain_db, max_gain_db
):
    data = pack_fifo_entries(50000 * np.sin(2 * np.pi * frequency_hz * np.arange(1800) / 200))
    samples, state, count = np.zeros(1125, np.int32), make_slot_state(6, 3, 0, 18, 1, 200), 0
    for offset in range(0, len(data), 6 * 23):
        count = pircore.capture_fifo(samples, count, data[offset : offset + 6 * 23], state)
    assert count == 1125
    assert min_gain_db < 20 * np.log10(samples[125:].std() * 2**0.5 / 50000) < max_gain_db


@pytest.mark.parametrize("settings", [(0, 0, 0, 12), (6, 4, 0, 12), (6, 0, 24, 12), (6, 0, 0, 0)])
def test_capture_fifo_rejects_invalid_slot_settings(settings):
    with pytest.raises(ValueError):
        pircore.capture_fifo(array("i", [0]), 0, bytes(6), make_slot_state(*settings))


@pytest.mark.parametrize("rate_hz", [25, 50, 100, 128])
def test_interpolation_gives_125_hz_two_entries_late(rate_hz):
    def compute_wave(times_s):
        return 100000 + 90000 * np.sin(2 * np.pi * 1.5 * times_s)

    data = pack_fifo_entries(compute_wave(np.arange(8 * rate_hz) / rate_hz))
    samples, state, count = np.zeros(1000, np.int32), make_slot_state(6, 3, 0, 18, 0, rate_hz), 0
    for offset in range(0, len(data), 6 * 23):
        count = pircore.capture_fifo(samples, count, data[offset : offset + 6 * 23], state)
    expected = compute_wave(np.arange(1000) / 125 - 2 / rate_hz)
    assert count == 1000
    assert samples[20:] == pytest.approx(expected[20:], abs=100 if rate_hz == 25 else 15)


def test_capture_fifo_skips_invalid_tags_and_reads_little_endian():
    samples = array("i", [0] * 8)
    tagged = b"".join((100 + tag << 6 | tag << 3).to_bytes(3) for tag in range(8))
    state = make_slot_state(3, 0, 6, 18, pircore.SLOT_TAGGED)
    assert samples[: pircore.capture_fifo(samples, 0, tagged, state)].tolist() == [*range(100, 106)]
    state = make_slot_state(6, 4, 4, 12, pircore.SLOT_SIGNED | pircore.SLOT_LITTLE_ENDIAN)
    assert pircore.capture_fifo(samples, 0, np.array([1, 2, -4096], "<i2").tobytes(), state) == 1
    assert samples[0] == 2048 - 256


@given(st.lists(st.integers(-1, 2**19), max_size=20))
def test_find_extremes_ignores_missing_samples(codes):
    extremes, valid_codes = array("i", [9, 9]), [code for code in codes if code >= 0]
    count = pircore.find_extremes(array("i", [5, *codes]), 1, len(codes), extremes)
    assert count == len(valid_codes)
    assert extremes.tolist() == [min(valid_codes, default=0), max(valid_codes, default=0)]
