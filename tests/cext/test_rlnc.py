import random
import re
from pathlib import Path
from types import SimpleNamespace

import galois
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.stats import chisquare

import pircore
from pirlink.rlnc import Decoder
from tools.bench.encoder import ENCODER_SOURCES
from tools.cortex_m4 import CortexM4

encoder_cases = st.builds(
    SimpleNamespace,
    k=st.integers(1, 255),
    size=st.integers(12, 240),
    generation=st.integers(0, 8191),
    first=st.integers(255, 1000),
    count=st.integers(0, 11),
)
LARGEST_CASE = SimpleNamespace(k=255, size=240, generation=8191, first=1015, count=9)


@pytest.fixture(scope="module")
def field():
    # JIT-compiling the galois kernels would take longer than these tests.
    return galois.GF(2**8, irreducible_poly=0x11D, compile="python-calculate")


@pytest.fixture(scope="module")
def products(field):
    return np.array(np.outer(field.elements, field.elements))


def get_coefficients(k, generation, index):
    pircore.rlnc_get_coefficients(row := bytearray(k), generation, index)
    return list(row)


def check_encoder(encode, products, case):
    k, size, generation, first, count = vars(case).values()
    rng = random.Random(k * size)
    source, scratch = rng.randbytes(k * size), bytearray(rng.randbytes(pircore.SCRATCH_BYTES))
    repair = bytearray(b"\xa5" * (count * size + 16))
    encode(repair, source, scratch, k, size, generation, first, count)
    symbols = np.frombuffer(source, np.uint8).reshape(k, size)
    expected = [
        np.bitwise_xor.reduce(products[np.c_[get_coefficients(k, generation, index)], symbols])
        for index in range(first, first + count)
    ]
    assert repair == b"".join([*expected, b"\xa5" * 16])


@given(encoder_cases)
@example(LARGEST_CASE)
def test_repair_symbols_match_galois(products, case):
    check_encoder(pircore.rlnc_encode, products, case)


@pytest.fixture(scope="module")
def m4(require_program):
    require_program("arm-none-eabi-gcc")
    return CortexM4(*ENCODER_SOURCES)


@pytest.mark.parametrize("k", [1, 15, 16, 17, 80, 81, 255])
def test_cortex_m4_encoder_matches_galois(m4, products, k):
    for size, count in [(12, 3), (16, 2), (16, 9), (17, 1), (47, 2), (240, 1)]:

        def encode_on_m4(*arguments, misalignment=size % 4):
            m4.call_function("pir_rlnc_encode", *arguments, misalignment=misalignment)

        case = SimpleNamespace(k=k, size=size, generation=4095, first=k, count=count)
        check_encoder(encode_on_m4, products, case)


def test_decoder_matches_galois_on_random_symbols(field):
    rng = random.Random(0)
    for k in (1, 2, 5, 9):
        indices = rng.sample(range(2 * k), k)
        rows = field(
            [np.eye(k, dtype=int)[i] if i < k else get_coefficients(k, 7, i) for i in indices]
        )
        symbols = rng.randbytes(k * 12)
        decoder = Decoder(k, 12, 7)
        decoder.add_many(indices, symbols)
        solved = np.linalg.solve(rows, field(np.frombuffer(symbols, np.uint8).reshape(k, 12)))
        assert decoder.data() == bytes(solved.ravel().tolist())


def test_dependent_symbol_does_not_increase_rank(field):
    def get_matrix(generation):
        return field([get_coefficients(2, generation, index) for index in (2, 3)])

    generation = next(g for g in range(8192) if np.linalg.det(get_matrix(g)) == 0)
    assert Decoder(2, 12, generation).add_many([2, 3], bytes(24)) == 1


def test_coefficients_are_statistically_uniform():
    """A generation is rank deficient with probability about 1/255; bytes 2 to 255 are uniform."""
    rng, coefficients, deficit_sum = random.Random(0), bytearray(), 0
    for generation in range(8192):
        indices = [*rng.sample(range(32), 24), *range(32, 40)]
        deficit_sum += Decoder(32, 12, generation).add_many(indices, bytes(32 * 12))
        coefficients.extend(get_coefficients(32, generation, 32))
    assert 15 < deficit_sum < 50
    counts = np.bincount(np.frombuffer(coefficients, np.uint8))
    assert counts[0] == 0
    assert chisquare(counts[2:]).pvalue > 0.001


@pytest.mark.parametrize(
    "override",
    [
        {"repair": bytearray(31)},
        {"source": bytes(63)},
        {"scratch": bytearray(pircore.SCRATCH_BYTES - 1)},
        {"scratch": memoryview(bytearray(pircore.SCRATCH_BYTES + 1))[1:]},
        dict.fromkeys(["repair", "scratch"], bytearray(pircore.SCRATCH_BYTES)),
        {"k": 0},
        {"size": 11},
        {"generation": 8192},
        {"first_index": 3},
        {"first_index": 1023},
        {"count": -1},
    ],
)
def test_encoder_rejects_invalid_arguments(override):
    buffers = {"repair": bytearray(32), "source": bytes(64), "scratch": bytearray(8192)}
    valid_arguments = buffers | {"k": 4, "size": 16, "generation": 0, "first_index": 4, "count": 2}
    assert pircore.rlnc_encode(**valid_arguments) == 2
    with pytest.raises(ValueError):
        pircore.rlnc_encode(**valid_arguments | override)


def test_encoder_matches_documented_vectors():
    page = (Path(__file__).parents[2] / "docs/reference/protocol/rlnc.md").read_text()
    rows = re.findall(r"^\| (\d+) \| (\d+) \| `(.*)` \|$", page, re.MULTILINE)
    repairs = re.findall(r"^\| \d \| `.*` \| `(.*)` \|$", page, re.MULTILINE)
    namespace = {}
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), namespace)
    assert len(rows) == 4
    for generation, index, expected in rows:
        row = get_coefficients(255, int(generation), int(index))
        assert bytes(row[:8]).hex(" ") == expected
        assert row == namespace["get_coefficients"](255, int(generation), int(index))
    assert namespace["repairs"].hex(" ") == " ".join(repairs)
