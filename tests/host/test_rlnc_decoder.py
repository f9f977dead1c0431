import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pircore
from pirlink.rlnc import Decoder

SCRATCH = bytearray(pircore.SCRATCH_BYTES)


def encode_generation(source, k, size, generation, repairs):
    """Return the source symbols followed by `repairs` repair symbols."""
    repair = bytearray(repairs * size)
    pircore.rlnc_encode(repair, source, SCRATCH, k, size, generation, k, repairs)
    symbols = source + repair
    return [symbols[start : start + size] for start in range(0, len(symbols), size)]


@given(st.integers(1, 255), st.integers(12, 240), st.integers(0, 8191), st.integers(0, 2**32))
def test_decoder_recovers_source_in_any_order_with_duplicates(k, size, generation, seed):
    rng = random.Random(seed)
    source = rng.randbytes(k * size)
    symbols = encode_generation(source, k, size, generation, rng.randint(4, k + 4))
    order = rng.sample(range(len(symbols)), k + 4)
    order += rng.choices(order, k=5)
    rng.shuffle(order)
    incremental, batched = Decoder(k, size, generation), Decoder(k, size, generation)
    for index in order:
        incremental.add(index, symbols[index])
    assert batched.add_many(order, b"".join(symbols[index] for index in order)) == 0
    assert incremental.data() == batched.data() == source


def test_one_repair_symbol_recovers_any_single_erasure():
    source = random.Random(0).randbytes(5 * 12)
    for generation in range(2000):
        symbols = encode_generation(source, 5, 12, generation, 1)
        received = [index for index in range(6) if index != generation % 5]
        decoder = Decoder(5, 12, generation)
        decoder.add_many(received, b"".join(symbols[index] for index in received))
        assert decoder.data() == source


def test_data_raises_until_full_rank():
    decoder = Decoder(3, 12, 0)
    assert decoder.add(1, bytes(12)) == decoder.add(1, bytes(12)) == 2
    with pytest.raises(ValueError, match="rank_deficit=2"):
        decoder.data()


@pytest.mark.parametrize(
    "parameters", [(0, 16, 0), (256, 16, 0), (4, 11, 0), (4, 241, 0), (4, 16, 8192)]
)
def test_decoder_rejects_invalid_parameters(parameters):
    with pytest.raises(ValueError):
        Decoder(*parameters)


@pytest.mark.parametrize(("indices", "length"), [([0, 1024], 24), ([0, -1], 24), ([0, 1], 23)])
def test_invalid_batch_leaves_decoder_unchanged(indices, length):
    decoder = Decoder(3, 12, 0)
    with pytest.raises(ValueError):
        decoder.add_many(indices, bytes(length))
    assert decoder.add(2, bytes(12)) == 2
