"""Resampling, scaling and windowing of recordings."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pirlink import open_source
from pirlink.sources import windowing
from pirlink.sources.recording import ChannelLabel, QuantizationGrid, Recording, SignalReader
from tests.host.source_values import read_physical_values


def generate_beats(rate_hz, duration_s=120):
    times = np.arange(round(duration_s * rate_hz)) / rate_hz
    return np.exp(-0.5 * ((times % 0.8 - 0.4) / 0.03) ** 2)


@pytest.fixture(scope="module")
def open_signal():
    def open_array(signal, rate_hz=125, grid=None, **options):
        reader = SignalReader(
            ChannelLabel("II"),
            rate_hz,
            len(signal),
            lambda start, stop: signal[start:stop].copy(),
            grid,
        )
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(windowing, "read_recording", lambda request: Recording(reader, None))
            return open_source("array", **options)

    return open_array


def read_codes(source):
    return np.concatenate([window.ecg for window in source.windows()])


@pytest.mark.parametrize("rate_hz", [64, 100, 128, 250, 256, 360, 199.8, 1000])
def test_resampling_preserves_shape_and_timing(open_signal, rate_hz):
    resampled = read_physical_values(open_signal(generate_beats(rate_hz, 24), rate_hz), "ecg")
    np.testing.assert_allclose(resampled, generate_beats(125, 24), atol=0.003)


def test_resampling_prevents_aliasing(open_signal):
    interference = np.sin(2 * np.pi * 120 * np.arange(24_000) / 1000)
    resampled = read_physical_values(
        open_signal(generate_beats(1000, 24) + interference, 1000), "ecg"
    )
    np.testing.assert_allclose(resampled[20:-20], generate_beats(125, 24)[20:-20], atol=0.005)


@pytest.mark.parametrize(("gain", "offset"), [(1e-6, 0), (1e-3, 2.5), (1e3, -3e5), (200, 2**23)])
def test_codes_are_independent_of_gain_and_offset(open_signal, gain, offset):
    reference_codes, scaled_codes = (
        read_codes(open_signal(generate_beats(360), 360)),
        read_codes(open_signal(gain * generate_beats(360) + offset, 360)),
    )
    assert np.ptp(scaled_codes) > 3000
    assert np.corrcoef(reference_codes, scaled_codes)[0, 1] > 0.999999


@pytest.mark.parametrize(
    "artifact_range", [slice(0, 1), slice(5000, 5001), slice(5000, 5600), slice(-900, None)]
)
@pytest.mark.parametrize("artifact_value", [1e3, -1e9, 1e38])
def test_large_artifact_is_clipped_without_loss_of_resolution(
    open_signal, artifact_range, artifact_value
):
    signal = generate_beats(250)
    signal[artifact_range] = artifact_value
    source = open_signal(signal, 250)
    assert np.ptp(read_codes(source)[8000:9000]) > 200
    assert "clipped" in " ".join(source.notices)


def test_gain_change_and_drift_are_not_clipped(open_signal):
    for signal in (
        generate_beats(125) * np.repeat([1, 8], 7500),
        generate_beats(125) + np.linspace(0, 30, 15_000),
    ):
        source = open_signal(signal)
        np.testing.assert_allclose(
            read_physical_values(source, "ecg"), signal, atol=source.ecg.step
        )


def test_step_is_not_finer_than_native_resolution(open_signal):
    source = open_signal(np.round(generate_beats(125), 2), grid=QuantizationGrid(0.01), bits=16)
    assert np.ptp(read_codes(source)) == 100


@pytest.mark.parametrize("level", [0, -3.7, 1e6])
def test_constant_signal_gives_constant_codes(open_signal, level):
    assert np.ptp(read_codes(open_signal(np.full(4000, float(level)), 250))) == 0


@settings(max_examples=20)
@given(st.sampled_from([64, 125, 360]), st.floats(0, 20), st.floats(0.02, 12))
def test_resampling_preserves_gap_position_without_ringing(open_signal, rate_hz, start_s, length_s):
    signal = 1000 + generate_beats(rate_hz, 40)
    start, stop = round(start_s * rate_hz), round((start_s + length_s) * rate_hz)
    signal[start:stop] = np.nan
    resampled = read_physical_values(open_signal(signal, rate_hz), "ecg")
    missing_s = np.flatnonzero(np.isnan(resampled)) / 125
    ends_s = np.array([start, stop - 1]) / rate_hz
    np.testing.assert_allclose(missing_s[[0, -1]], ends_s, atol=1 / min(rate_hz, 125))
    assert np.nanmax(np.abs(resampled - 1000 - generate_beats(125, 40))) < 0.15


def test_codes_are_independent_of_block_size(open_signal, monkeypatch):
    signal = generate_beats(360, 50)
    signal[2870:2900] = np.nan
    single_block_codes = read_codes(open_signal(signal, 360))
    monkeypatch.setattr(windowing, "BLOCK_SAMPLES", 1)
    np.testing.assert_array_equal(read_codes(open_signal(signal, 360)), single_block_codes)


def test_partial_last_window_is_padded_or_reported(open_signal):
    kept, dropped = open_signal(generate_beats(125, 11)), open_signal(generate_beats(125, 8.4))
    assert (read_codes(kept) == -1).sum() == 625
    assert "holds only 3 s" in kept.notices[-1]
    assert dropped.window_count == 1
    assert "0.4 s are too short" in dropped.notices[-1]
