"""Tests the bundled model on synthetic signals from a generator that training does not use."""

import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pirlink import PirlinkError
from pirlink.rhythm import GROUP_OF, NODES, RhythmReader
from pirlink.rhythm.feature_extractor import MAX_HISTORY_WINDOWS
from pirlink.rhythm.host_analyzer import WindowSamples, assess_windows
from pirlink.rhythm.reader import DEFAULT_MODEL_PATH
from pirnode.window import MAX_SAMPLES, MISSING

WINDOW_COUNT = 12
TIMES_S = np.arange(WINDOW_COUNT * 1000) / 125
IS_AFTER_FAULT = TIMES_S >= 40
ECG_WAVES = (-0.17, 0.025, 0.12), (-0.025, 0.01, -0.1), (0, 0.012, 1), (0.03, 0.01, -0.2)
parametrize_sensors = pytest.mark.parametrize("sensors", ["both", "ecg", "ppg"])


def generate_noise(amplitude, seed=0):
    return np.random.default_rng(seed).normal(0, amplitude, len(TIMES_S))


def render_gaussians(beats, waves):
    signal = np.zeros(len(TIMES_S))
    for delay_s, width, amplitude in waves:
        next_indices = np.searchsorted(beats + delay_s, TIMES_S).clip(1, len(beats) - 1)
        for indices in next_indices - 1, next_indices:
            signal += amplitude * np.exp(-0.5 * ((TIMES_S - beats[indices] - delay_s) / width) ** 2)
    return signal


def synthesize_signals(beats, p_waves=True):
    time_scale = min(np.median(np.diff(beats)), 1) ** 0.5
    ecg = render_gaussians(
        beats, [*ECG_WAVES[not p_waves :], (0.28 * time_scale, 0.05 * time_scale, 0.25)]
    )
    ppg = render_gaussians(
        beats, [(0.3, 0.08 * time_scale, 1), (0.3 + 0.25 * time_scale, 0.1 * time_scale, 0.35)]
    )
    return 2000 + 600 * ecg + generate_noise(3), 1500 + 800 * ppg + generate_noise(3, 1)


def synthesize_regular_signals(bpm, until_s=100):
    return synthesize_signals(np.arange(0.3, until_s, 60 / bpm))


def generate_read_arguments(ecg, ppg, sensors="both", bits=12):
    """Yield each window's positional and keyword arguments for `RhythmReader.read`."""
    ecg, ppg = (None if sensors == "ppg" else ecg), (None if sensors == "ecg" else ppg)
    windows = [
        [
            None if signal is None else quantize_signal(signal[1000 * index :][:1000], bits)
            for signal in (ecg, ppg)
        ]
        for index in range(WINDOW_COUNT)
    ]
    assessments = assess_windows(WindowSamples(*codes, bits, bits) for codes in windows)
    for index, (codes, vitals) in enumerate(zip(windows, assessments, strict=True)):
        yield (index, *codes), {"ecg_bits": bits, "ppg_bits": bits, "vitals": vitals}


def quantize_signal(signal, bits):
    scaled = np.clip(np.rint(signal * 2.0 ** (bits - 12)), 0, 2**bits - 1)
    return np.nan_to_num(scaled, nan=MISSING).astype(np.int32)


def read_windows(windows):
    reader = RhythmReader()
    return [reader.read(*arguments, **keywords) for arguments, keywords in windows]


def get_outcomes(readings):
    return {"deferred" if reading.deferred else reading.rhythm for reading in readings}


@parametrize_sensors
@pytest.mark.parametrize(
    ("bpm", "rhythm"),
    [
        *((bpm, "bradycardia") for bpm in (32, 45, 57)),
        *((bpm, "regular") for bpm in (63, 75, 97)),
        *((bpm, "tachycardia") for bpm in (104, 130, 170)),
    ],
)
def test_regular_beats_are_classified_by_rate(sensors, bpm, rhythm):
    assert get_outcomes(
        read_windows(generate_read_arguments(*synthesize_regular_signals(bpm), sensors))
    ) == {rhythm}


@pytest.mark.parametrize("bits", [8, 16, 19])
def test_reading_is_invariant_to_adc_resolution(bits):
    assert get_outcomes(
        read_windows(generate_read_arguments(*synthesize_regular_signals(75), bits=bits))
    ) == {"regular"}


@parametrize_sensors
def test_irregular_beats_without_p_waves_are_af(sensors):
    readings = []
    for seed in range(10):
        beats = np.random.default_rng(seed).uniform(0.42, 1, 160).cumsum()
        readings += read_windows(
            generate_read_arguments(*synthesize_signals(beats, p_waves=False), sensors)
        )
    rhythms = [reading.rhythm for reading in readings if not reading.deferred]
    assert len(rhythms) >= 2 / 3 * len(readings)
    # Random intervals occasionally resemble a regular rhythm with one premature beat.
    assert rhythms.count("af") >= 0.98 * len(rhythms)


@pytest.mark.parametrize("sensors", ["both", "ecg"])
def test_wide_fast_complexes_are_ventricular(sensors):
    ecg, ppg = synthesize_regular_signals(75, until_s=40)
    run = np.arange(40, 100, 0.33)
    ecg += 900 * render_gaussians(run, [(0, 0.04, 1), (0.15, 0.055, -0.6)])
    ppg += 150 * render_gaussians(run, [(0.3, 0.07, 1)])
    readings = read_windows(generate_read_arguments(ecg, ppg, sensors))[5:]
    assert {reading.rhythm for reading in readings} == get_outcomes(readings[:3]) == {"ventricular"}


@pytest.mark.parametrize("sensors", ["both", "ecg"])
def test_asystole_is_reported_for_its_whole_duration(sensors):
    assert get_outcomes(
        read_windows(generate_read_arguments(*synthesize_regular_signals(75, until_s=24), sensors))[
            3:
        ]
    ) == {"asystole"}


def test_pulse_loss_without_ecg_is_deferred():
    readings = read_windows(
        generate_read_arguments(*synthesize_regular_signals(75, until_s=24), "ppg")
    )[3:]
    assert get_outcomes(readings) == {"deferred"}
    assert all(reading.group != "critical" for reading in readings)


FAULTS = {
    "flat": 2000,
    "upper rail": 4095,
    "lower rail": 0,
    "missing": np.nan,
    "hum": 2000 + 500 * np.sin(2 * np.pi * 50 * TIMES_S),
    "white noise": 2000 + generate_noise(300, 2),
    "wander": 2000 + 20 * generate_noise(1, 3).cumsum() + generate_noise(100, 4),
}


@parametrize_sensors
@pytest.mark.parametrize("fault", FAULTS)
def test_sensor_faults_are_deferred_and_not_critical(sensors, fault):
    ecg, ppg = synthesize_regular_signals(75)
    faulty_signals = (
        np.where(IS_AFTER_FAULT, FAULTS[fault], ecg),
        np.where(IS_AFTER_FAULT, np.flip(FAULTS[fault]), ppg),
    )
    readings = read_windows(generate_read_arguments(*faulty_signals, sensors))[5:]
    assert get_outcomes(readings) == {"deferred"}
    assert all(reading.group != "critical" for reading in readings)


@pytest.mark.parametrize("fault", [*FAULTS, "quiet"])
@pytest.mark.parametrize("channel_index", [0, 1])
def test_single_sensor_fault_does_not_change_reading(channel_index, fault):
    signals = list(synthesize_regular_signals(75))
    signals[channel_index] = np.where(
        IS_AFTER_FAULT, FAULTS.get(fault, 2000 + generate_noise(3)), signals[channel_index]
    )
    assert get_outcomes(read_windows(generate_read_arguments(*signals))) == {"regular"}


@parametrize_sensors
def test_signal_without_any_beats_is_not_asystole(sensors):
    readings = read_windows(
        generate_read_arguments(2000 + generate_noise(3), 2000 + generate_noise(3, 1), sensors)
    )
    assert get_outcomes(readings) == {"deferred"}
    assert all(reading.rhythm != "asystole" for reading in readings)


def test_flat_signal_after_lead_off_is_not_asystole():
    ecg, _ = synthesize_regular_signals(75, until_s=24)
    ecg[3000:4000] = 4095
    assert all(
        reading.rhythm != "asystole" for reading in read_windows(generate_read_arguments(ecg, None))
    )


def test_baseline_recovery_is_not_asystole():
    ecg, _ = synthesize_regular_signals(75, until_s=40)
    ecg += 1500 * IS_AFTER_FAULT * np.exp(-np.abs(TIMES_S - 40) / 2)
    assert read_windows(generate_read_arguments(ecg, None))[5].rhythm != "asystole"


def test_amplitude_drop_is_not_asystole():
    ecg, _ = synthesize_regular_signals(75)
    ecg = np.where(IS_AFTER_FAULT, 2000 + (ecg - 2000) / 6, ecg)
    assert all(
        reading.rhythm != "asystole" for reading in read_windows(generate_read_arguments(ecg, None))
    )


def test_out_of_order_window_uses_received_predecessors():
    windows = list(generate_read_arguments(*synthesize_regular_signals(50)))
    order = [0, 1, 5, 6, 3, 2, 7, 4, 8]
    readings = dict(zip(order, read_windows(windows[index] for index in order), strict=True))
    assert get_outcomes(readings.values()) == {"bradycardia"}
    assert readings[5].explanation["windows"] == [0, 1, 5]
    assert readings[3].explanation["windows"] == [0, 1, 3]
    assert readings[8].explanation["windows"] == [3, 4, 5, 6, 7, 8]


def test_discontinuous_window_ignores_history():
    windows = [
        (arguments, keywords | {"continuous": False})
        for arguments, keywords in generate_read_arguments(*synthesize_regular_signals(75))
    ]
    assert read_windows(windows)[-1] == read_windows(windows[-1:])[0]


def test_explanation_is_compact_and_consistent():
    reading = read_windows(generate_read_arguments(*synthesize_regular_signals(75), "ecg"))[-1]
    explanation = reading.explanation
    assert len(json.dumps(explanation, separators=(",", ":"))) < 450
    assert explanation["probabilities"][reading.rhythm] == pytest.approx(
        reading.confidence, abs=1e-3
    )
    assert (
        len(explanation["windows"])
        == len(explanation["attention"])
        == len(explanation["latent"])
        == 6
    )
    assert sum(explanation["attention"]) == pytest.approx(1, abs=0.01)
    graph = np.array(explanation["graph"])
    assert (graph == graph.T).all()
    assert [name for name, row in zip(NODES, graph, strict=True) if row.any()] == [
        "ecg",
        "ecg_beats",
    ]


def test_history_evicts_oldest_window():
    reader, ((_, *codes), keywords) = (
        RhythmReader(),
        next(generate_read_arguments(*synthesize_regular_signals(75), "ppg")),
    )
    for index in [0, *range(10, 10 + MAX_HISTORY_WINDOWS)]:
        reader.read(index, *codes, **keywords)
    assert reader.read(1, *codes, **keywords).explanation["windows"] == [1]


@pytest.fixture(scope="module")
def reader():
    return RhythmReader()


@given(
    index=st.integers(0, 20),
    counts=st.tuples(*[st.sampled_from([0, 1, 130, 300, 960, 1000, MAX_SAMPLES])] * 2),
    bits=st.integers(8, 19),
    missing=st.sampled_from([0, 0.1, 0.9, 1]),
    spikes=st.sampled_from([0, 0.001, 0.03, 0.5]),
)
def test_arbitrary_samples_give_valid_reading(reader, index, counts, bits, missing, spikes):
    rng = np.random.default_rng(index)
    codes = [
        np.where(rng.random(n) < missing, MISSING, np.where(rng.random(n) < spikes, 2**bits - 1, 9))
        for n in counts
    ]
    codes = [channel.astype(np.int32) if len(channel) else None for channel in codes]
    (vitals,) = assess_windows([WindowSamples(*codes, bits, bits)])
    reading = reader.read(index, *codes, ecg_bits=bits, ppg_bits=bits, vitals=vitals)
    json.dumps(reading.explanation, allow_nan=False)
    assert reading.group == GROUP_OF[reading.rhythm]
    assert 0 < reading.confidence <= 1
    assert sum(reading.explanation["probabilities"].values()) == pytest.approx(1, abs=0.01)


def test_missing_or_invalid_model_raises_error(tmp_path):
    with pytest.raises(PirlinkError, match="no rhythm model at"):
        RhythmReader(tmp_path / "none.onnx")
    (tmp_path / "text.onnx").write_text("not a network")
    with pytest.raises(PirlinkError, match="is not a rhythm model"):
        RhythmReader(tmp_path / "text.onnx")


def test_model_is_small_and_reader_imports_no_training_library():
    assert DEFAULT_MODEL_PATH.stat().st_size < 2_000_000
    script = "import sys, pirlink.rhythm as r; r.RhythmReader(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "scipy", "pandas"} & set(loaded)
