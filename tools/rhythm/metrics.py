"""The metrics of the model card."""

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.metrics import (
    accuracy_score,
    confusion_matrix,
    precision_recall_fscore_support,
    recall_score,
    roc_auc_score,
)

from pirlink.rhythm import labels
from pirlink.samples import BoolArray, Float32Array, Float64Array, IndexArray
from tools.rhythm.recordings import ALARM_RHYTHMS

# The 2015 PhysioNet challenge weights a missed alarm as five false ones, so keeping an alarm has
# the lower expected cost from MIN_ALARM_PROBABILITY upwards.
MISSED_ALARM_COST = 5
MIN_ALARM_PROBABILITY = 1 / (1 + MISSED_ALARM_COST)
# The event lies within the 10 s before its alarm.
ALARM_WINDOW_COUNT = 2
_CLASSES = np.arange(len(labels.RHYTHMS))
# The true and predicted class of each cell of a flattened confusion matrix. With the counts as
# sample weights, scikit-learn scores a matrix directly.
_CELL_CLASSES = _CLASSES.repeat(len(_CLASSES)), np.tile(_CLASSES, len(_CLASSES))
_CALIBRATION_BIN_COUNT = 15
_BOOTSTRAP_SAMPLE_COUNT = 2000


class ClassScores(NamedTuple):
    """One element per rhythm; NaN where the score is undefined."""

    precision: Float64Array
    recall: Float64Array
    f1: Float64Array


def compute_confusion_matrix(true_classes: IndexArray, probabilities: Float32Array) -> IndexArray:
    """Count windows by true class (rows) and most probable class (columns), even if deferred."""
    return np.asarray(confusion_matrix(true_classes, probabilities.argmax(1), labels=_CLASSES))


def compute_accuracy(matrix: IndexArray) -> float:
    return float(accuracy_score(*_CELL_CLASSES, sample_weight=matrix.ravel()))


def compute_balanced_accuracy(matrix: IndexArray) -> float:
    """Return the mean recall of the classes that occur."""
    return float(
        recall_score(
            *_CELL_CLASSES, sample_weight=matrix.ravel(), average="macro", zero_division=np.nan
        )
    )


def compute_class_scores(matrix: IndexArray) -> ClassScores:
    scores = precision_recall_fscore_support(
        *_CELL_CLASSES, sample_weight=matrix.ravel(), zero_division=np.nan
    )
    return ClassScores(*scores[:3])


def compute_macro_auc(true_classes: IndexArray, probabilities: Float32Array) -> float:
    """Return the mean one-versus-rest ROC AUC of the classes that occur; NaN if only one does."""
    classes = np.unique(true_classes)
    if len(classes) < 2:
        return np.nan
    return float(roc_auc_score(true_classes[:, None] == classes, probabilities[:, classes]))


def compute_calibration_error(true_classes: IndexArray, probabilities: Float32Array) -> float:
    """Return the expected calibration error of the top class, over equal-width bins."""
    confidence = probabilities.max(1)
    bins = np.minimum(confidence * _CALIBRATION_BIN_COUNT, _CALIBRATION_BIN_COUNT - 1)
    is_correct = probabilities.argmax(1) == true_classes
    bin_errors = np.bincount(bins.astype(np.intp), confidence - is_correct)
    return float(np.abs(bin_errors).sum() / len(true_classes))


def is_alarm_kept(alarm_type: str, probabilities: Float32Array) -> bool:
    """Return whether a recording's last windows show the alarm's rhythm, or a more severe form."""
    more_severe = {"Bradycardia": (labels.ASYSTOLE,), "Tachycardia": (labels.VENTRICULAR,)}
    rhythms = [*ALARM_RHYTHMS[alarm_type], *more_severe.get(alarm_type, ())]
    return bool(probabilities[-ALARM_WINDOW_COUNT:, rhythms].sum(1).max() >= MIN_ALARM_PROBABILITY)


def encode_alarm_outcomes(is_true: BoolArray, is_kept: BoolArray) -> IndexArray:
    """Return one one-hot row per alarm, with the columns TN, FP, FN and TP."""
    return np.eye(4, dtype=np.intp)[2 * is_true + is_kept]


def compute_alarm_score(counts: IndexArray) -> float:
    """Return the challenge's score, (TP + TN) / (TP + TN + FP + 5 FN)."""
    true_negatives, false_positives, false_negatives, true_positives = counts
    correct_count = true_positives + true_negatives
    cost = false_positives + MISSED_ALARM_COST * false_negatives
    return float(correct_count / (correct_count + cost))


def bootstrap_metric(
    metric: Callable[[IndexArray], float | ClassScores], counts: Sequence[IndexArray] | IndexArray
) -> Float64Array:
    """Compute a metric and its 95 % percentile bootstrap interval.

    Subjects are resampled, not windows, because one subject's windows are strongly correlated.

    Args:
        metric: A function of the counts summed over subjects.
        counts: One array of counts per subject.

    Returns:
        The metric's shape with an added last axis: value, lower limit, upper limit.
    """
    stacked = np.array(counts)
    probabilities = np.full(len(stacked), 1 / len(stacked))
    draws = np.random.default_rng(0).multinomial(
        len(stacked), probabilities, _BOOTSTRAP_SAMPLE_COUNT
    )
    # With few subjects most draws repeat, so each distinct one is scored once.
    draws, repeat_counts = np.unique(draws, axis=0, return_counts=True)
    values = np.array([metric(total) for total in np.tensordot(draws, stacked, 1)])
    # A class that never occurs has only NaN values, about which NumPy warns.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        limits = np.nanpercentile(values.repeat(repeat_counts, 0), [2.5, 97.5], axis=0)
    return np.stack([np.array(metric(stacked.sum(0))), *limits], -1)
