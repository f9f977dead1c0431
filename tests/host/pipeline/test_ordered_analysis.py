"""Stored results must not depend on the order in which waveforms arrive."""

import random
from itertools import islice

import pytest
from pandas.testing import assert_frame_equal

import pirlink
from pirlink.pipeline.ordered_analysis import AnalysisInput, OrderedAnalysis
from pirlink.pipeline.window_recorder import WindowRecorder
from pirlink.rhythm import RhythmReader
from pirlink.rhythm.host_analyzer import WindowSamples, assess_windows
from pirlink.runfile import schema
from pirlink.runfile.writer import RunWriter
from pirlink.sources import open_source

WINDOW_COUNT = 40


def generate_inputs(window_count):
    source = open_source("synthetic", windows=window_count)
    samples = [WindowSamples(window.ecg, window.ppg, 12, 12) for window in source.windows()]
    pairs = zip(samples, assess_windows(samples), strict=True)
    return [AnalysisInput(index, *pair) for index, pair in enumerate(pairs)]


def analyze_in_order(reader, inputs, order, max_recomputed=None):
    """Return each window's final (heart rate, beats, reading), and the number of analyses."""
    analysis, results = OrderedAnalysis(reader), []
    for index in order:
        results.append(analysis.add_window(inputs[index]))
        results += islice(analysis.recompute_stale_windows(), max_recomputed)
    results += analysis.recompute_stale_windows()
    final_results = {
        window.window_index: (result.assessment.hr, result.assessment.beats, reading)
        for window, result, reading in results
    }
    return final_results, len(results)


def read_readings(path):
    with pirlink.Run(path) as run:
        windows = run.windows()
        explanations = [run.explanation(index) for index in windows.window]
        return windows[["window", "hr_bpm", "rhythm", "deferred", "confidence"]], explanations


@pytest.fixture(scope="module")
def reader():
    return RhythmReader()


@pytest.fixture(scope="module")
def inputs():
    return generate_inputs(WINDOW_COUNT)


@pytest.mark.parametrize(("seed", "max_recomputed"), [(0, 0), (1, 2), (2, None)])
@pytest.mark.parametrize("has_reader", [True, False])
def test_any_arrival_order_gives_in_order_results(reader, inputs, has_reader, seed, max_recomputed):
    reader = reader if has_reader else None
    order = random.Random(seed).sample(range(WINDOW_COUNT), WINDOW_COUNT)
    expected, analysis_count = analyze_in_order(reader, inputs, range(WINDOW_COUNT))
    assert analysis_count == WINDOW_COUNT
    assert analyze_in_order(reader, inputs, order, max_recomputed)[0] == expected


def test_recomputation_stops_when_state_converges(reader):
    inputs = generate_inputs(400)
    order = [*range(40), *range(41, 400), 40]
    results, analysis_count = analyze_in_order(reader, inputs, order)
    assert results == analyze_in_order(reader, inputs, range(400))[0]
    assert analysis_count < 400 + 150


def test_cache_retains_only_context_of_missing_windows(inputs):
    analysis = OrderedAnalysis(None)
    for index in (*range(200), *range(201, 300)):
        analysis.add_window(inputs[0]._replace(window_index=index))
    assert min(analysis._cache.get_states(0, 300)) == 195
    for index in (200, *range(300, 400)):
        analysis.skip_window(index)
    assert not analysis._cache.get_states(0, 400)


@pytest.mark.parametrize("record", [None, "mitdb/203"])
def test_lossy_run_stores_same_readings_as_loss_free_run(request, tmp_path, record):
    source = str(request.getfixturevalue("dataset_directory") / record) if record else "synthetic"
    window_count = None if record else 120
    pirlink.run(pirlink.Settings(source, windows=window_count), tmp_path / "lossy.db")
    settings = pirlink.Settings(source, windows=window_count, channel="none")
    pirlink.run(settings, tmp_path / "loss_free.db")
    with pirlink.Run(tmp_path / "lossy.db") as run:
        assert set(run.windows().waveform) == {"on_time", "late"}
    windows, explanations = read_readings(tmp_path / "lossy.db")
    expected_windows, expected_explanations = read_readings(tmp_path / "loss_free.db")
    assert_frame_equal(windows, expected_windows, check_exact=True)
    assert explanations == expected_explanations


def test_restore_history_recomputes_readings_from_stored_samples(reader, tmp_path):
    path = tmp_path / "run.db"
    pirlink.run(pirlink.Settings("synthetic", windows=20, channel="none"), path)
    expected_windows, expected_explanations = read_readings(path)
    writer = RunWriter(schema.open_database(path), path, False)
    writer.insert_reading((12, "af", "abnormal", "fine", 1.0, False, "{}"))
    WindowRecorder(writer, 1.0, reader).restore_history()
    writer.commit()
    writer.close()
    windows, explanations = read_readings(path)
    assert_frame_equal(windows, expected_windows, check_exact=True)
    assert explanations == expected_explanations
