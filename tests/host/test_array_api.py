"""NumPy arrays as sources, and as inputs of the codec and the network code."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pirlink
from pirlink import codec, rlnc


@given(st.integers(0, 2500), st.integers(8, 19), st.sampled_from([np.int32, np.int64]))
def test_codec_round_trips_any_length(count, bits, dtype):
    samples = np.random.default_rng(count).integers(-1, 1 << bits, 2 * count, dtype)[::2]
    np.testing.assert_array_equal(codec.expand(codec.compress(samples, bits)), samples)


@pytest.mark.parametrize("samples", [[0.5], [[1]], [4096], [-2], [2**32 + 5]])
def test_codec_rejects_values_that_are_not_codes(samples):
    with pytest.raises(ValueError, match="samples"):
        codec.compress(samples)


def test_codec_rejects_truncated_data():
    data = codec.compress(np.random.default_rng(0).integers(0, 4096, 1500))
    for size in (0, 5, len(data) // 2):
        with pytest.raises(ValueError, match="data"):
            codec.expand(data[:size])


@given(st.integers(1, 40), st.integers(12, 240), st.integers(0, 8191))
def test_network_code_recovers_erased_symbols(k, size, generation):
    source = np.random.default_rng(generation).integers(0, 256, (k, size), np.uint8)
    symbols = np.vstack([source, rlnc.encode(source, k + 4, generation)])
    indices = np.arange(k // 2 + 1, len(symbols))
    np.testing.assert_array_equal(rlnc.decode(indices, symbols[indices], k, generation), source)


@pytest.fixture(scope="module")
def signals():
    windows = list(pirlink.open_source("synthetic", windows=3).windows())
    return {name: np.concatenate([getattr(w, name) for w in windows]) for name in ("ecg", "ppg")}


@pytest.mark.parametrize("kind", ["array", "mapping", "table", "columns"])
def test_arrays_are_a_source(tmp_path, signals, kind):
    options = {
        "array": {"source": signals["ecg"]},
        "mapping": {"source": signals},
        "table": {"source": pd.DataFrame(signals)},
        "columns": {"source": np.column_stack([signals["ppg"], signals["ecg"]]), "ecg": "2"},
    }[kind]
    result = pirlink.run(pirlink.Settings(fs=125, rhythm=False, **options), tmp_path / "run.db")
    assert result.summary.hr_coverage == 1
    with pirlink.Run(tmp_path / "run.db") as run:
        np.testing.assert_allclose(run.signal("ecg")[1], signals["ecg"], atol=1e-6)


def test_array_needs_rate_and_numbers(signals):
    with pytest.raises(pirlink.SourceError, match="`fs`"):
        pirlink.open_source(signals)
    with pytest.raises(pirlink.SourceError, match="real numbers"):
        pirlink.Settings(["a.edf", "b.edf"])
