"""Builds the model card's tables from out-of-fold predictions."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pirlink.errors import ModelError
from pirlink.rhythm.labels import AF, GROUP_OF, RHYTHMS
from pirlink.samples import BoolArray, Float32Array, Float64Array, IndexArray
from tools.rhythm import metrics
from tools.rhythm.baseline import BoostedTreeBaseline
from tools.rhythm.clips import ClipDataset
from tools.rhythm.cross_validation import Condition, Decisions, ValidationSet
from tools.rhythm.event_scores import EventScore, compute_hand_held_f1, iter_event_scores
from tools.rhythm.pgin import Variant
from tools.rhythm.recordings import (
    AF_COLLECTION,
    ALARM_RHYTHMS,
    FULLY_LABELLED_COLLECTIONS,
    HAND_HELD_COLLECTION,
    TRAINING_ONLY_COLLECTIONS,
    find_recordings,
    read_noise,
)
from tools.rhythm.training import FoldNetworks, select_training_clips

_SINGLE_SENSOR_CONDITIONS = {
    "ECG only": Condition(has_ppg=False),
    "PPG only": Condition(has_ecg=False),
}
_LOSS_CONDITIONS = {
    f"{percent} % of windows lost": Condition(loss_rate=percent / 100) for percent in (10, 20, 30)
}
_NOISE_CONDITIONS = {f"Noise added, {snr_db} dB": Condition(snr_db=snr_db) for snr_db in (12, 0)}
_ABLATIONS = {
    "Full model": Variant(),
    "No graph convolution": Variant(use_graph=False),
    "No latent state model": Variant(use_latent=False),
    "No uncertainty in the decision": Variant(use_uncertainty=False),
}
# Ablations are evaluated on these folds, and trained on the others for a fraction of the steps.
_ABLATION_FOLDS = (0, 1)
_ABLATION_STEP_FRACTION = 0.2
_METRIC_COLUMNS = (
    *("Accuracy", "Balanced accuracy", "Macro AUC", "ECE", "`af` F1"),
    *("Deferred", "Error if not deferred"),
)


class Table(NamedTuple):
    # The table's marker in docs/results/rhythm.md.
    name: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


class Evaluation:
    """Classifies each window in `data_directory` with the network that excluded its subject."""

    def __init__(self, data_directory: Path, folds: FoldNetworks) -> None:
        self._data_directory, self._folds = data_directory, folds
        self._recordings = find_recordings(data_directory)
        labelled = [
            recording
            for recording in self._recordings
            if recording.collection not in TRAINING_ONLY_COLLECTIONS
        ]
        if {recording.subject for recording in labelled} != set(folds.subject_folds):
            raise ModelError(
                f"The subjects in {data_directory} differ from those that --model was trained on; "
                "train the model again on this directory."
            )
        self._validation = ValidationSet(labelled, folds.subject_folds)
        self._decisions = self._validation.classify_windows(folds.networks)

    def build_model_card(self) -> Iterator[Table]:
        """Yield the tables that need no further training."""
        matrices = self._compute_subject_matrices()
        yield self._build_collection_table()
        yield _build_interval_table(matrices)
        yield _build_confusion_table(matrices)
        yield self._build_level_table()
        if any(recording.alarm for recording in self._validation.recordings):
            yield self._build_alarm_table()
        if (event_table := self._build_event_table()).rows:
            yield event_table

    def build_comparisons(self) -> Iterator[Table]:
        """Train the baseline and the ablations, and yield their tables."""
        training_set = self._folds.config.build_training_set(self._recordings, self._data_directory)
        yield self._build_baseline_table(training_set)
        yield self._build_ablation_table(training_set)

    def _compute_subject_matrices(self) -> list[IndexArray]:
        validation, probabilities = self._validation, self._decisions.probabilities
        masks = (
            validation.is_scored & (validation.subjects == subject)
            for subject in np.unique(validation.subjects[validation.is_scored])
        )
        return [
            metrics.compute_confusion_matrix(validation.true_classes[mask], probabilities[mask])
            for mask in masks
        ]

    def _build_collection_table(self) -> Table:
        validation = self._validation
        collections, is_scored = validation.collections, validation.is_scored
        masks = {"All": is_scored}
        masks |= {
            name: is_scored & (collections == name) for name in np.unique(collections[is_scored])
        }
        rows = [
            [
                name,
                len(set(validation.subjects[mask])),
                mask.sum(),
                *_format_all_metrics(validation, self._decisions, mask),
            ]
            for name, mask in masks.items()
        ]
        paired = [item for item in validation.recordings if item.collection == AF_COLLECTION]
        for name, condition in _SINGLE_SENSOR_CONDITIONS.items() if paired else ():
            subset = ValidationSet(paired, self._folds.subject_folds, condition)
            decisions = subset.classify_windows(self._folds.networks)
            cells = _format_all_metrics(subset, decisions, subset.is_scored)
            rows.append([f"{AF_COLLECTION}, {name}", len(paired), subset.is_scored.sum(), *cells])
        return Table(
            "rhythm-data-sets", ["Data set", "Subjects", "Windows", *_METRIC_COLUMNS], rows
        )

    def _build_level_table(self) -> Table:
        validation, rows = self._validation, []
        predicted, expected = self._decisions.probabilities.argmax(1), validation.true_classes
        groups = np.array(list(GROUP_OF.values()))
        for level in "fine", "coarse", "deferred":
            mask = validation.is_scored & (self._decisions.levels == level)
            rows.append(
                [
                    level,
                    _format_fraction(mask, validation.is_scored),
                    _format_fraction(predicted == expected, mask),
                    _format_fraction(groups[predicted] == groups[expected], mask),
                ]
            )
        return Table("rhythm-levels", ["Level", "Windows", "Rhythm correct", "Group correct"], rows)

    def _build_alarm_table(self) -> Table:
        validation, probabilities = self._validation, self._decisions.probabilities
        alarms = [
            (*recording.alarm, metrics.is_alarm_kept(recording.alarm[0], probabilities[rows]))
            for recording, rows in zip(validation.recordings, validation.dataset.rows, strict=True)
            if recording.alarm
        ]
        alarm_types, is_true, is_kept = map(np.array, zip(*alarms, strict=True))
        outcomes = metrics.encode_alarm_outcomes(is_true, is_kept)
        subsets = {name.replace("_", " "): outcomes[alarm_types == name] for name in ALARM_RHYTHMS}
        subsets["All"] = outcomes
        subsets["Keeping every alarm"] = metrics.encode_alarm_outcomes(is_true, is_true | True)
        rows = [
            [
                name,
                *subset.sum(0),
                _format_interval(metrics.bootstrap_metric(metrics.compute_alarm_score, subset)),
            ]
            for name, subset in subsets.items()
            if len(subset)
        ]
        return Table("rhythm-alarms", ["Alarm", "TN", "FP", "FN", "TP", "Score"], rows)

    def _build_event_table(self) -> Table:
        validation, decisions = self._validation, self._decisions
        scores = [(validation, score) for score in iter_event_scores(validation, decisions)]
        if wrist := [item for item in validation.recordings if item.collection == "wrist"]:
            subset = ValidationSet(wrist, self._folds.subject_folds, Condition(has_ecg=False))
            wrist_decisions = subset.classify_windows(self._folds.networks)
            is_af = (wrist_decisions.probabilities.argmax(1) == AF) & ~wrist_decisions.is_deferred
            name = "Wrist PPG in exercise read as `af`, without ECG or acceleration"
            scores.append((subset, EventScore(name, np.ones_like(is_af), is_af)))
        rows: list[list[object]] = [
            [
                score.name,
                len(set(windows.subjects[score.mask])),
                f"{score.is_hit[score.mask].sum()} of {score.mask.sum()}",
                score.format_value(),
            ]
            for windows, score in scores
            if score.mask.any()
        ]
        if record_count := sum(bool(item.record_label) for item in validation.recordings):
            for is_weighted, suffix in (False, "as sampled"), (True, "weighted to the whole set"):
                f1 = _format_decimal(compute_hand_held_f1(validation, decisions, is_weighted))
                name = f"`af` F1 by record, {HAND_HELD_COLLECTION}, {suffix}"
                rows.append([name, record_count, "-", f1])
        return Table("rhythm-events", ["Measure", "Subjects", "Windows", "Result"], rows)

    def _build_baseline_table(self, training_set: ClipDataset) -> Table:
        config, subject_folds, networks = self._folds
        baselines = {
            fold: BoostedTreeBaseline(
                training_set,
                select_training_clips(training_set, subject_folds, [fold]),
                config.seed,
            )
            for fold in networks
        }
        noise = next(iter(read_noise(self._data_directory, held_out=True)), None)
        recordings = [
            item
            for item in self._validation.recordings
            if item.collection in FULLY_LABELLED_COLLECTIONS
        ]
        conditions = {"As recorded": Condition()} | _LOSS_CONDITIONS
        if noise is not None:
            conditions |= _NOISE_CONDITIONS
        rows = []
        for name, condition in conditions.items():
            subset = ValidationSet(recordings, subject_folds, condition, noise)
            decisions = subset.classify_windows(networks)
            rows.append([name, "PGIN", *_format_all_metrics(subset, decisions, subset.is_scored)])
            probabilities = np.zeros_like(decisions.probabilities)
            for fold, baseline in baselines.items():
                # A fold may contain only partly labelled recordings, which are excluded here.
                if (mask := subset.folds == fold).any():
                    probabilities[mask] = baseline.predict_probabilities(subset.dataset, mask)
            cells = _format_class_metrics(subset, probabilities, subset.is_scored)
            rows.append(["", "Trees", *cells, "", ""])
        return Table("rhythm-baseline", ["Condition", "Model", *_METRIC_COLUMNS], rows)

    def _build_ablation_table(self, training_set: ClipDataset) -> Table:
        validation, rows = self._validation, []
        clips = select_training_clips(training_set, self._folds.subject_folds, _ABLATION_FOLDS)
        mask = validation.is_scored & np.isin(validation.folds, _ABLATION_FOLDS)
        config = self._folds.config
        config = config._replace(effort=config.effort * _ABLATION_STEP_FRACTION)
        for name, variant in _ABLATIONS.items():
            pretrained = config.pretrain_network(training_set, variant)
            network = config.fine_tune_network(pretrained, training_set, clips)
            decisions = validation.classify_windows(dict.fromkeys(_ABLATION_FOLDS, network))
            rows.append([name, *_format_all_metrics(validation, decisions, mask)])
        return Table("rhythm-ablations", ["Model", *_METRIC_COLUMNS], rows)


def _build_interval_table(matrices: Sequence[IndexArray]) -> Table:
    functions = metrics.compute_accuracy, metrics.compute_balanced_accuracy
    rows = [
        [name, _format_interval(metrics.bootstrap_metric(function, matrices))]
        for name, function in zip(_METRIC_COLUMNS[:2], functions, strict=True)
    ]
    return Table("rhythm-intervals", ["Metric", "Value (95 % interval)"], rows)


def _build_confusion_table(matrices: Sequence[IndexArray]) -> Table:
    precision, recall, _ = metrics.bootstrap_metric(metrics.compute_class_scores, matrices)
    names = [f"`{name}`" for name in RHYTHMS]
    rows = [
        [
            name,
            sum(matrix[rhythm].any() for matrix in matrices),
            *np.sum(matrices, 0)[rhythm],
            _format_interval(recall[rhythm]),
            _format_interval(precision[rhythm]),
        ]
        for rhythm, name in enumerate(names)
    ]
    return Table(
        "rhythm-confusion", ["True rhythm", "Subjects", *names, "Recall", "Precision"], rows
    )


def _format_class_metrics(
    validation: ValidationSet, probabilities: Float32Array, mask: BoolArray
) -> list[str]:
    if not mask.any():
        return ["-"] * 5
    true_classes, probabilities = validation.true_classes[mask], probabilities[mask]
    matrix = metrics.compute_confusion_matrix(true_classes, probabilities)
    return [
        _format_percent(metrics.compute_accuracy(matrix)),
        _format_percent(metrics.compute_balanced_accuracy(matrix)),
        _format_decimal(metrics.compute_macro_auc(true_classes, probabilities)),
        _format_decimal(metrics.compute_calibration_error(true_classes, probabilities)),
        _format_decimal(
            metrics.compute_class_scores(matrix).f1[AF] if matrix[AF].any() else np.nan
        ),
    ]


def _format_all_metrics(
    validation: ValidationSet, decisions: Decisions, mask: BoolArray
) -> list[str]:
    is_incorrect = decisions.probabilities.argmax(1) != validation.true_classes
    return [
        *_format_class_metrics(validation, decisions.probabilities, mask),
        _format_fraction(decisions.is_deferred, mask),
        _format_fraction(is_incorrect, mask & ~decisions.is_deferred),
    ]


def _format_fraction(flags: BoolArray, mask: BoolArray) -> str:
    """Format the fraction of `flags` that are set, among the elements that `mask` selects."""
    return _format_percent(flags[mask].mean() if mask.any() else np.nan)


def _format_percent(fraction: float) -> str:
    return "-" if np.isnan(fraction) else f"{100 * fraction:.1f} %"


def _format_decimal(value: float) -> str:
    return "-" if np.isnan(value) else f"{value:.3f}"


def _format_interval(interval: Float64Array) -> str:
    value, low, high = interval
    if np.isnan(value):
        return "-"
    return f"{_format_percent(value)} ({100 * low:.0f} to {100 * high:.0f})"
