"""Tests of the training tools. They require the `train` extra."""

import importlib
import os

import numpy as np
import pytest
import wfdb
from click.testing import CliRunner

from pirlink import PirlinkError
from pirlink.rhythm import RHYTHMS, RhythmReader
from pirlink.rhythm.host_analyzer import assess_windows
from tools.rhythm.__main__ import commands
from tools.rhythm.clips import split_clip
from tools.synthesis.rhythms import RhythmSimulator
from tools.synthesis.waveforms import synthesize_ecg

torch = importlib.import_module("torch") if os.environ.get("CI") else pytest.importorskip("torch")

from tools.rhythm import metrics  # noqa: E402
from tools.rhythm.cross_validation import Condition, ValidationSet, generate_validation_clips  # noqa: E402
from tools.rhythm.fitting import create_network, fit_network  # noqa: E402
from tools.rhythm.network import export_onnx  # noqa: E402
from tools.rhythm.pgin import FULL_MODEL  # noqa: E402
from tools.rhythm.recordings import assign_folds, find_recordings  # noqa: E402
from tools.rhythm.training import TrainingConfig, select_training_clips  # noqa: E402


@pytest.fixture(scope="module")
def custom_directory(tmp_path_factory):
    """A data directory with four subjects, each in sinus rhythm and then atrial fibrillation."""
    directory = tmp_path_factory.mktemp("own")
    rows = ["recording,subject,start_s,end_s,rhythm"]
    for index in range(4):
        simulator = RhythmSimulator(np.random.default_rng(index))
        simulator.add_sinus_rhythm(40, 0.8)
        simulator.add_atrial_fibrillation(82, 0.7)
        ecg = synthesize_ecg(simulator, 10_000, simulator.rng)[:, None]
        wfdb.wrsamp(f"r{index}", 125, ["mV"], ["II"], ecg, fmt=["16"], write_dir=str(directory))
        rows += [f"r{index},p{index},0,40,regular", f"r{index},p{index},40,80,af"]
    (directory / "labels.csv").write_text("\n".join(rows))
    return directory


@pytest.fixture(scope="module")
def training_set(custom_directory):
    return TrainingConfig(effort=0.005).build_training_set(
        find_recordings(custom_directory), custom_directory
    )


def test_custom_recordings_train_loadable_model(custom_directory, tmp_path):
    options = [str(custom_directory), "--model", str(tmp_path / "own.onnx")]
    invoke = CliRunner(catch_exceptions=False).invoke
    assert invoke(commands, ["train", *options, "--effort", "0.001"]).exit_code == 0
    RhythmReader(tmp_path / "own.onnx")
    assert "| own | 4 | 40 |" in invoke(commands, ["evaluate", *options]).output
    with pytest.raises(PirlinkError, match="--force"):
        invoke(commands, ["train", *options])


def test_fold_training_clips_exclude_fold_subjects(custom_directory, training_set):
    folds = assign_folds(find_recordings(custom_directory))
    assert sorted(folds.values()) == [0, 1, 2, 3]
    subjects = {
        training_set.subjects[clip]
        for clip in select_training_clips(training_set, folds, [folds["p2"]])
    }
    assert subjects == {"", "p0", "p1", "p3"}


def test_training_is_deterministic_for_seed(training_set):
    first, second = (
        fit_network(create_network(FULL_MODEL, 0), training_set, range(20), 10, seed=3).state_dict()
        for _ in range(2)
    )
    assert all(torch.equal(first[name], second[name]) for name in first)


def test_onnx_model_matches_batched_network(custom_directory, training_set, tmp_path):
    network, recordings, lossy_condition = (
        fit_network(create_network(FULL_MODEL, 0), training_set, range(20), 10, 0),
        find_recordings(custom_directory)[:1],
        Condition(loss_rate=0.3),
    )
    export_onnx(network, tmp_path / "model.onnx")
    batch_probabilities = (
        ValidationSet(recordings, {"p0": 0}, lossy_condition)
        .classify_windows({0: network})
        .probabilities
    )
    reader, streamed_probabilities = RhythmReader(tmp_path / "model.onnx"), []
    (clip,) = generate_validation_clips(recordings, lossy_condition, None)
    for index, vitals in enumerate(assess_windows(split_clip(clip))):
        ecg = clip.ecg[index]
        if clip.is_received[index]:
            reading = reader.read(index, ecg, None, ecg_bits=12, ppg_bits=12, vitals=vitals)
            streamed_probabilities.append(
                [reading.explanation["probabilities"].get(name, 0) for name in RHYTHMS]
            )
    assert not clip.is_received.all()
    np.testing.assert_allclose(streamed_probabilities, batch_probabilities, atol=0.003)


def test_find_recordings_rejects_too_few_subjects(tmp_path):
    with pytest.raises(PirlinkError, match="0 subjects"):
        find_recordings(tmp_path)


def test_metrics_match_worked_examples():
    true_classes = np.array([0, 0, 0, 3])
    probabilities = np.eye(6, dtype=np.float32)[[0, 0, 3, 3]] * 0.9
    matrix = metrics.compute_confusion_matrix(true_classes, probabilities)
    assert metrics.compute_accuracy(matrix) == 0.75
    assert metrics.compute_balanced_accuracy(matrix) == pytest.approx((2 / 3 + 1) / 2)
    assert metrics.compute_class_scores(matrix).f1[3] == pytest.approx(2 / 3)
    assert metrics.compute_calibration_error(true_classes, probabilities) == pytest.approx(0.15)
    counts = metrics.encode_alarm_outcomes(
        np.array([True, True, False]), np.array([True, False, False])
    )
    assert metrics.compute_alarm_score(counts.sum(0)) == 2 / 7
