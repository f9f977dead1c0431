"""Cross-validates the ventricular detector by subject, then trains it on all subjects.

Writes firmware/pirnode/analysis/ventricular_weights.py and the table of results.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.random import Generator

import pircore
from pirlink.rhythm.labels import VENTRICULAR
from pirlink.samples import WINDOW_S, CodeArray, Float64Array
from pirnode.analysis import WindowAnalyzer, ventricular_weights
from pirnode.analysis.ventricular_detector import VentricularDetector
from pirnode.window import NOMINAL_SAMPLES, RATE_HZ, Window
from tools.beat_detector.train import FeatureRows, fit_network
from tools.beat_detector.weights_file import format_ventricular_module
from tools.datasets import get_dataset_directory
from tools.markdown import write_table
from tools.rhythm.ground_truth import GroundTruth
from tools.rhythm.recordings import (
    ADC_BITS,
    ALARM_COLLECTION,
    FOLD_COUNT,
    Recording,
    assign_folds,
    find_recordings,
    read_noise,
)
from tools.synthesis.augmentation import SignalAugmenter, quantize_windows
from tools.synthesis.rhythms import draw_log_uniform

HIDDEN_UNIT_COUNT = 12
STEP_COUNT = 2500
CLIP_WINDOW_COUNT = 3
MAX_TIME_SCALE = 1.2
# The number of training clips inside episodes, and outside them by collection.
POSITIVE_CLIP_COUNT = 4000
NEGATIVE_CLIP_COUNTS = {
    "vfdb": 2500,
    "cudb": 2000,
    "mitdb": 2500,
    "challenge2015": 3000,
    "challenge2017": 1500,
    "mimic_perform_af": 500,
    "bidmc": 300,
    "wrist": 300,
}
NOISE_CLIP_COUNT = 1000


class Examples(NamedTuple):
    rows: FeatureRows
    labels: Float64Array
    # The fold of each row's subject; -1 for noise and for subjects that are only trained on.
    folds: Float64Array


class FeatureRecorder(VentricularDetector):
    """A detector that keeps the feature row of the last window that it scored."""

    row: FeatureRows | None = None

    def _score_row(self) -> int:
        self.row = np.frombuffer(self._scratch, np.int16, pircore.VENTRICULAR_FEATURES).copy()
        return 0


def get_episode_share(truth: GroundTruth, start_s: float, end_s: float) -> float:
    """Return the share of the span that is annotated as a ventricular tachyarrhythmia."""
    overlaps_s = (
        min(end_s, episode.end_s) - max(start_s, episode.start_s)
        for episode in truth.episodes
        if episode.rhythms == (VENTRICULAR,)
    )
    return round(sum(max(overlap_s, 0) for overlap_s in overlaps_s) / (end_s - start_s), 6)


def _get_label(recording: Recording, start_s: float, end_s: float) -> float:
    """Return 1 inside an episode, 0 where there is certainly none, and otherwise NaN."""
    if recording.alarm:
        return np.nan if recording.alarm[1] and "Ventricular" in recording.alarm[0] else 0
    share = get_episode_share(recording.truth, start_s, end_s)
    if share > 0:
        return 1 if share >= 0.75 else np.nan
    return np.nan if recording.truth.get_label(start_s, end_s)[VENTRICULAR] else 0


def _analyze_windows(
    analyzer: WindowAnalyzer, ecg: CodeArray, ppg: CodeArray | None = None
) -> Iterator[bool]:
    """Yield `Assessment.emergency` for each window."""
    window = Window()
    for index in range(len(ecg)):
        for channel, codes in (window.ecg, ecg), (window.ppg, ppg):
            if codes is not None:
                channel.count = NOMINAL_SAMPLES
                np.asarray(channel.samples)[:NOMINAL_SAMPLES] = codes[index]
        window.is_continuous = index > 0
        yield analyzer.analyze_window(window).emergency


def _draw_clips(
    recordings: Sequence[Recording], label: int, clip_count: int, rng: Generator
) -> Iterator[tuple[Recording, Float64Array, list[float]]]:
    """Yield time-scaled clips around windows with `label`, equally often for each recording."""
    candidates = []
    for recording in recordings:
        starts_s = np.arange(0, recording.duration_s - WINDOW_S + 1, WINDOW_S / 2)
        starts_s = starts_s[[_get_label(recording, s, s + WINDOW_S) == label for s in starts_s]]
        if len(starts_s) and recording.duration_s >= CLIP_WINDOW_COUNT * WINDOW_S:
            candidates.append((recording, starts_s))
    # A recording with few such windows is drawn less often, so that they are not memorized.
    weights = np.array([min(len(starts_s), 12) for _, starts_s in candidates])
    for index in rng.choice(len(candidates), clip_count, p=weights / weights.sum()):
        recording, starts_s = candidates[index]
        max_step_s = recording.duration_s / CLIP_WINDOW_COUNT
        step_s = min(
            WINDOW_S * draw_log_uniform(rng, 1 / MAX_TIME_SCALE, MAX_TIME_SCALE), max_step_s
        )
        start_s = (
            rng.choice(starts_s) + rng.uniform(-2, 2) - step_s * rng.integers(CLIP_WINDOW_COUNT)
        )
        start_s = np.clip(start_s, 0, (max_step_s - step_s) * CLIP_WINDOW_COUNT)
        lead = recording.leads[rng.integers(len(recording.leads))]
        section = lead[int(start_s * RATE_HZ) :][: int(CLIP_WINDOW_COUNT * step_s * RATE_HZ) + 1]
        positions = np.arange(CLIP_WINDOW_COUNT * NOMINAL_SAMPLES) * step_s / WINDOW_S
        edges_s = start_s + step_s * np.arange(CLIP_WINDOW_COUNT)
        labels = [_get_label(recording, edge_s, edge_s + step_s) for edge_s in edges_s]
        yield recording, np.interp(positions, np.arange(len(section)), section), labels


def build_examples(
    recordings: Sequence[Recording], folds: dict[str, int], noises: Sequence[Float64Array]
) -> Examples:
    """Return the feature rows of augmented clips of the recordings, and of noise."""
    rng = np.random.default_rng(0)
    augmenter = SignalAugmenter(noises, rng)
    scratch = bytearray(pircore.SCRATCH_BYTES)
    analyzer, recorder = WindowAnalyzer(scratch), FeatureRecorder(scratch, b"")
    analyzer.ventricular = recorder
    examples = []

    def record_clip(signal: Float64Array, labels: Sequence[float], fold: int) -> None:
        codes, is_readable = augmenter.augment_signal(
            signal, ADC_BITS, is_ecg=True, is_mild=rng.random() < 0.6, may_fade=True
        )
        for index, _ in enumerate(_analyze_windows(analyzer, codes)):
            if recorder.row is not None and (is_readable[index] or labels[index] == 0):
                examples.append((recorder.row, labels[index], fold))
            recorder.row = None

    groups = [(recordings, 1, POSITIVE_CLIP_COUNT)] + [
        ([recording for recording in recordings if recording.collection == name], 0, count)
        for name, count in NEGATIVE_CLIP_COUNTS.items()
    ]
    for group in groups:
        for recording, signal, labels in _draw_clips(*group, rng):
            record_clip(signal * rng.choice([-1, 1]), labels, folds.get(recording.subject, -1))
    for _ in range(NOISE_CLIP_COUNT):
        noise = noises[int(rng.integers(len(noises)))]
        positions = np.arange(CLIP_WINDOW_COUNT * NOMINAL_SAMPLES) * draw_log_uniform(rng, 0.7, 1.4)
        positions += rng.uniform(0, len(noise) - positions[-1])
        record_clip(np.interp(positions, np.arange(len(noise)), noise), [0] * CLIP_WINDOW_COUNT, -1)
    return Examples(*(np.array(column) for column in zip(*examples, strict=True)))


def train_network(examples: Examples, excluded_fold: int | None = None) -> bytes:
    torch.manual_seed(0)
    is_used = examples.folds != excluded_fold
    return fit_network(
        examples.rows[is_used], examples.labels[is_used], HIDDEN_UNIT_COUNT, STEP_COUNT
    )


def evaluate_recording(recording: Recording, network: bytes) -> pd.DataFrame:
    """Return each window's share of episode, the detector's result and `emergency`."""
    scratch = bytearray(pircore.SCRATCH_BYTES)
    analyzer = WindowAnalyzer(scratch)
    analyzer.ventricular = VentricularDetector(scratch, network)
    ecg = quantize_windows(recording.leads[0], ADC_BITS)
    ppg = None if recording.ppg is None else quantize_windows(recording.ppg, ADC_BITS)
    rows = [
        (
            get_episode_share(recording.truth, index * WINDOW_S, (index + 1) * WINDOW_S),
            analyzer.ventricular.is_detected,
            emergency,
        )
        for index, emergency in enumerate(_analyze_windows(analyzer, ecg, ppg))
    ]
    return pd.DataFrame(rows, columns=["share", "detected", "emergency"])


def write_results(results: Sequence[tuple[Recording, pd.DataFrame]]) -> None:
    """Write the share of flagged windows in each group. Partly covered windows are not counted."""
    groups = defaultdict(list)
    for recording, table in results:
        if recording.alarm:
            if "Ventricular" in recording.alarm[0]:
                title = f"{ALARM_COLLECTION}, {str(recording.alarm[1]).lower()} ventricular alarms"
                groups[title].append(table.tail(2).max().to_frame().T)
            continue
        groups["Inside episodes, all"].append(table[table.share == 1])
        groups[f"Inside episodes, {recording.collection}"].append(table[table.share == 1])
        groups["Outside episodes, all"].append(table[table.share == 0])
        groups[f"Outside episodes, {recording.collection}"].append(table[table.share == 0])
    rows = [
        (title, len(table), *(f"{100 * table[name].mean():.1f} %" for name in table.columns[1:]))
        for title in sorted(groups)
        if len(table := pd.concat(groups[title]))
    ]
    write_table("emergency", ("Windows", "Count", "Ventricular detector", "`emergency`"), rows)


def main() -> None:
    torch.set_num_threads(1)
    directory = get_dataset_directory()
    recordings = [recording for recording in find_recordings(directory) if recording.leads]
    folds = assign_folds(recordings)
    # nstdb's records contain the held-out noise.
    training = [recording for recording in recordings if recording.collection != "nstdb"]
    examples = build_examples(training, folds, read_noise(directory, held_out=False))
    networks = [train_network(examples, fold) for fold in range(FOLD_COUNT)]
    write_results(
        [
            (recording, evaluate_recording(recording, networks[folds[recording.subject]]))
            for recording in recordings
            if recording.subject in folds
        ]
    )
    module = format_ventricular_module(train_network(examples))
    Path(ventricular_weights.__file__).write_text(module)


if __name__ == "__main__":
    main()
