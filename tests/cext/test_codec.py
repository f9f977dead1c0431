import re
from array import array
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pircore
from pirnode.window import MISSING
from tests.cext.reference_decoder import decode_channel
from tools.bench.compression import build_m4_encoder
from tools.compression.corpus import iter_channels

SIGNAL_KINDS = ("beats", "smooth", "noise", "flat", "steps", "grid", "spikes")


def compress_samples(samples, bits):
    output, scratch = (
        bytearray(pircore.COMPRESSED_MAX_BYTES),
        bytearray(b"\xa5" * pircore.SCRATCH_BYTES),
    )
    return bytes(
        output[: pircore.compress(output, 0, array("i", samples), len(samples), bits, scratch)]
    )


def expand_samples(data, count, bits, start=0):
    samples = array("i", bytes(4 * count))
    return pircore.expand(samples, data, start, count, bits), list(samples)


def generate_signal(kind, count, bits, seed, gap_probability=0.0):
    rng, max_code, time = np.random.default_rng(seed), 2**bits - 1, np.arange(count)
    size, period = max_code * 2.0 ** -rng.uniform(0, bits - 3), rng.uniform(20, 200)
    beats = size * np.exp(-(((time % period - 9) / 2) ** 2)) + rng.normal(0, size / 99, count)
    values = {
        "beats": max_code / 3 + beats,
        "smooth": max_code / 2 + size * np.sin(6 * time / period),
        "noise": rng.integers(0, max_code + 1, count),
        "flat": np.full(count, rng.choice([0, max_code, max_code // 2])),
        "steps": max_code * (time // period % 2) + rng.normal(0, 2, count),
        "grid": max_code / 3 + rng.uniform(2, 9) * np.rint(np.cumsum(rng.normal(0, 2, count))),
        "spikes": max_code / 2 + size * (rng.random(count) < 0.03) * rng.normal(size=count),
    }[kind]
    codes = np.clip(np.rint(values), 0, max_code).astype(int)
    codes[
        np.cumsum(rng.random(count) < gap_probability) % 2 != seed % 2 * bool(gap_probability)
    ] = MISSING
    return codes.tolist()


@st.composite
def channel_windows(draw):
    count = draw(st.sampled_from([1000, 1039, 1040]) | st.integers(0, 1040))
    bits, seed = draw(st.integers(8, 19)), draw(st.integers(0, 2**32))
    gap_probability = draw(st.sampled_from([0, 0, 0, 0.003, 0.5]))
    return generate_signal(
        draw(st.sampled_from(SIGNAL_KINDS)), count, bits, seed, gap_probability
    ), bits


@settings(max_examples=600)
@given(channel_windows(), st.binary(max_size=5), st.binary(max_size=5))
def test_round_trip_is_lossless_with_surrounding_bytes(window, before, after):
    samples, bits = window
    data = compress_samples(samples, bits)
    assert expand_samples(before + data + after, len(samples), bits, len(before)) == (
        len(data),
        samples,
    )


@given(st.lists(st.integers(MISSING, 255), max_size=40))
def test_round_trip_is_lossless_for_short_inputs(samples):
    assert expand_samples(compress_samples(samples, 8), len(samples), 8)[1] == samples


@given(channel_windows())
def test_reference_decoder_recovers_samples(window):
    samples, bits = window
    data = compress_samples(samples, bits)
    assert decode_channel(data, len(samples), bits) == (len(data), samples)


def test_codec_matches_documented_vector():
    page = (Path(__file__).parents[2] / "docs/reference/protocol/codec.md").read_text()
    samples_text, hex_text = re.search(r"samples: ([-\d\s]+)bytes: ([0-9a-f\s]+)```", page).groups()
    samples, data = list(map(int, samples_text.split())), bytes.fromhex(hex_text)
    assert compress_samples(samples, 12) == data
    assert decode_channel(data, len(samples), 12) == (len(data), samples)


@settings(max_examples=300)
@given(channel_windows(), st.integers(0, 2**32))
def test_corrupt_stream_is_rejected_or_yields_valid_codes(window, seed):
    (samples, bits), rng = window, np.random.default_rng(seed)
    data = bytearray(compress_samples(samples, bits))
    if not data:
        return
    assert expand_samples(data[: rng.integers(len(data))], len(samples), bits)[0] == -1
    data[rng.integers(min(len(data), rng.choice([12, 3000])))] ^= rng.integers(1, 256)
    for corrupted in (data, rng.bytes(len(data))):
        consumed_bytes, codes = expand_samples(corrupted, len(samples), bits)
        assert consumed_bytes == -1 or (
            consumed_bytes <= len(data) and all(MISSING <= c < 2**bits for c in codes)
        )


@pytest.mark.parametrize("bits", range(8, 20))
def test_noise_expands_by_at_most_one_percent(bits):
    assert (
        len(compress_samples(generate_signal("noise", 1000, bits, bits), bits)) <= 1.01 * 125 * bits
    )


@pytest.mark.parametrize("invalid_code", [-2, 4096, 2**31 - 1, -(2**31)])
@pytest.mark.parametrize("index", [0, 501, 999])
@pytest.mark.parametrize("kind", ["beats", "grid"])
def test_compress_rejects_out_of_range_sample(invalid_code, index, kind):
    samples = generate_signal(kind, 1000, 12, 0)
    samples[index] = invalid_code
    with pytest.raises(ValueError, match="out of range"):
        compress_samples(samples, 12)


@pytest.mark.parametrize("kind", ["beats", "noise"])
def test_compress_rejects_short_output_without_overrun(kind):
    samples, scratch = (
        array("i", generate_signal(kind, 1000, 12, 0)),
        bytearray(pircore.SCRATCH_BYTES),
    )
    for capacity in (0, 1, 50, len(compress_samples(samples, 12)) - 1):
        output = bytearray(3000)
        with pytest.raises(ValueError, match="out of range"):
            pircore.compress(memoryview(output)[: 8 + capacity], 8, samples, 1000, 12, scratch)
        assert not any(output[:8] + output[8 + capacity :])


def test_quantize_keeps_top_byte_and_maps_missing_to_zero():
    output = bytearray(5)
    assert pircore.quantize_to_8bit(output, 1, array("i", [MISSING, 0, 0x234, 0xFFF]), 4, 12) == 4
    assert output == bytes([0, 0, 1, 0x23, 0xFF])


def test_compressed_size_stays_below_limit(dataset_directory):
    for source, bits, max_bytes in (
        (dataset_directory / "bidmc/bidmc01", 12, 1000),
        ("paper", 8, 650),
    ):
        channels = iter_channels(source, bits, 60, seed=0)
        assert (
            sum(len(compress_samples(codes.tolist(), bits)) for codes in channels) / 60 < max_bytes
        )


def test_cortex_m4_output_matches_host(require_program):
    require_program("arm-none-eabi-gcc")
    m4, scratch = build_m4_encoder(), bytearray(pircore.SCRATCH_BYTES)
    for seed, kind in enumerate(SIGNAL_KINDS * 3):
        bits, output = (8, 12, 19)[seed % 3], bytearray(pircore.COMPRESSED_MAX_BYTES)
        samples = generate_signal(
            kind, 999 + seed % 2, bits, seed, gap_probability=0.003 * (seed % 5 == 0)
        )
        result = m4.call_function(
            "pir_compress", output, 0, array("i", samples), len(samples), bits, scratch
        )
        assert output[: result.return_value] == compress_samples(samples, bits)
