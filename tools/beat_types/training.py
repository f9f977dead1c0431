"""Builds the beat classifier's examples, and fits it."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

import pirlink
from pirlink.physiology import beat_types
from pirlink.physiology.beat_features import (
    FEATURE_COUNT,
    MIN_BEAT_COUNT,
    BeatSeries,
    compute_beat_features,
)
from pirlink.runfile.beat_type_index import SECTION_WINDOW_COUNT, BeatTypeIndex
from pirlink.samples import WINDOW_S, Float64Array
from pirnode.window import NOMINAL_SAMPLES, RATE_HZ
from tools.beat_types.records import AnnotatedRun
from tools.synthesis import rhythms
from tools.synthesis.waveforms import generate_smooth_noise, synthesize_ecg

_SYNTHETIC_SERIES_COUNT = 500
_SYNTHETIC_WINDOW_COUNT = 12
_SYNTHETIC_TYPES = {
    rhythms.ATRIAL: beat_types.SUPRAVENTRICULAR,
    rhythms.PVC: beat_types.VENTRICULAR,
}
# Per recording or series, in the order of BEAT_TYPES. The limits keep one subject from dominating.
_MAX_RECORDED_COUNTS = (900, 120, 350, 100)
_MAX_SYNTHETIC_COUNTS = (30, 4, 8, 0)
_HIDDEN_UNIT_COUNT = 24
_ENSEMBLE_SIZE = 3


class Examples(NamedTuple):
    features: Float64Array
    # Indices into BEAT_TYPES.
    classes: NDArray[np.intp]


def extract_examples(record: AnnotatedRun, rng: np.random.Generator) -> Examples:
    features, types = [np.empty((0, FEATURE_COUNT))], [np.empty(0, str)]
    with pirlink.Run(record.run_path) as run:
        index = BeatTypeIndex(run.queries)
        for section in range(-(-run.window_count // SECTION_WINDOW_COUNT)):
            keys, series = index.read_section(section)
            if len(keys) >= MIN_BEAT_COUNT:
                windows, offsets_s = np.transpose(keys)
                is_inside = windows // SECTION_WINDOW_COUNT == section
                features.append(compute_beat_features(series)[is_inside])
                types.append(record.label_beats(windows * WINDOW_S + offsets_s)[is_inside])
    return _sample_examples(np.vstack(features), np.hstack(types), _MAX_RECORDED_COUNTS, rng)


def synthesize_examples(rng: np.random.Generator) -> list[Examples]:
    """Add the shapes, and the strong sinus arrhythmia, that the few recordings lack."""
    sample_count, examples = _SYNTHETIC_WINDOW_COUNT * NOMINAL_SAMPLES, []
    for _ in range(_SYNTHETIC_SERIES_COUNT):
        simulator = rhythms.RhythmSimulator(rng)
        simulator.add_sinus_rhythm(sample_count / RATE_HZ, 60 / rng.uniform(45, 130))
        ecg = _synthesize_varied_ecg(simulator, sample_count, rng)
        ecg += rhythms.draw_log_uniform(rng, 0.005, 0.1) * generate_smooth_noise(
            sample_count, rhythms.draw_log_uniform(rng, 2, 40), rng
        )
        positions, kinds = np.array(simulator.times) * RATE_HZ, np.array(simulator.kinds)
        is_beat = (kinds != rhythms.BLOCKED) & (positions > 0) & (positions < sample_count)
        series = BeatSeries(ecg, positions[is_beat], rng.random(is_beat.sum()) > 0.01)
        types = np.array([_SYNTHETIC_TYPES.get(kind, beat_types.NORMAL) for kind in kinds[is_beat]])
        features = compute_beat_features(series)
        examples.append(_sample_examples(features, types, _MAX_SYNTHETIC_COUNTS, rng))
    return examples


def fit_classifier(examples: Sequence[Examples]) -> beat_types.BeatClassifier:
    """Fit several small networks, and merge them into one that averages their logits."""
    features, classes = (np.concatenate(arrays) for arrays in zip(*examples, strict=True))
    mean, scale = features.mean(0), features.std(0) + 1e-6
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        networks = [
            MLPClassifier(
                (_HIDDEN_UNIT_COUNT,),
                alpha=0.05,
                batch_size=512,
                learning_rate_init=0.005,
                max_iter=20,
                random_state=seed,
            ).fit((features - mean) / scale, classes)
            for seed in range(_ENSEMBLE_SIZE)
        ]
    hidden_weights = np.hstack([network.coefs_[0] for network in networks]) / scale[:, None]
    return beat_types.BeatClassifier(
        hidden_weights,
        np.hstack([network.intercepts_[0] for network in networks]) - mean @ hidden_weights,
        np.vstack([network.coefs_[1] for network in networks]),
        np.sum([network.intercepts_[1] for network in networks], 0),
    )


def _synthesize_varied_ecg(
    simulator: rhythms.RhythmSimulator, sample_count: int, rng: np.random.Generator
) -> Float64Array:
    """Often give some beats a second conducted shape, so that width alone does not decide.

    Those beats are either the ventricular ones, which can be narrow in one lead, or a stretch of
    sinus beats, as in intermittent bundle branch block.
    """
    times_s, kinds = np.array(simulator.times), np.array(simulator.kinds)
    is_second = kinds == rhythms.PVC
    if not is_second.any():
        start_s = rng.uniform(0, times_s[-1])
        is_second = (times_s > start_s) & (times_s < start_s + rng.uniform(5, 30))
    if rng.random() < 0.5 or is_second.all() or not is_second.any():
        return synthesize_ecg(simulator, sample_count, rng)
    conducted_kinds = np.where(kinds == rhythms.PVC, rhythms.ATRIAL, kinds)
    first, second = (
        synthesize_ecg(
            replace(simulator, times=times_s[mask].tolist(), kinds=conducted_kinds[mask].tolist()),
            sample_count,
            rng,
        )
        for mask in (~is_second, is_second)
    )
    return np.asarray(first + rng.choice([-1, 1, 1]) * rng.uniform(0.7, 2) * second)


def _sample_examples(
    features: Float64Array,
    types: NDArray[np.str_],
    max_counts: Sequence[int],
    rng: np.random.Generator,
) -> Examples:
    rows = [
        rng.permutation(np.flatnonzero(types == beat_type))[:max_count]
        for beat_type, max_count in zip(beat_types.BEAT_TYPES, max_counts, strict=True)
    ]
    classes = np.arange(len(rows)).repeat([len(indices) for indices in rows])
    return Examples(features[np.concatenate(rows)], classes)
