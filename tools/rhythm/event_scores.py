"""Scores the readings on the data sets that label events or records instead of every window."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from pirlink.rhythm.labels import AF, ASYSTOLE, VENTRICULAR
from pirlink.samples import WINDOW_S, BoolArray
from tools.rhythm.cross_validation import Decisions, ValidationSet
from tools.rhythm.recordings import HAND_HELD_COLLECTION

_VF_NAMES = ("VF", "VFIB", "VFL")
_CRITICAL_NAMES = (*_VF_NAMES, "VT", "ASYS")
# The number of records of each class in the whole challenge, of which the data is a subset.
_HAND_HELD_RECORD_COUNTS = {"N": 5050, "A": 738, "O": 2456, "~": 284}
WINDOWS_PER_HOUR = 3600 / WINDOW_S


class EventScore(NamedTuple):
    """`is_hit` is true for the windows of `mask` that count towards the score."""

    name: str
    mask: BoolArray
    is_hit: BoolArray
    # Set if the score is this collection's false critical readings per hour.
    false_rate_collection: str = ""

    def format_value(self) -> str:
        fraction = self.is_hit[self.mask].mean()
        if self.false_rate_collection:
            return f"{fraction * WINDOWS_PER_HOUR:.2f} per hour"
        return f"{100 * fraction:.1f} %"


def find_episode_windows(
    validation: ValidationSet, names: Collection[str], min_overlap_s: float = WINDOW_S
) -> BoolArray:
    """Return which windows overlap the episodes called `names` by at least `min_overlap_s`."""
    mask = np.zeros(len(validation.folds), bool)
    for recording, rows in zip(validation.recordings, validation.dataset.rows, strict=True):
        starts_s, overlaps_s = np.arange(len(rows)) * WINDOW_S, np.zeros(len(rows))
        for episode in recording.truth.episodes:
            if episode.name in names:
                ends_s = np.minimum(starts_s + WINDOW_S, episode.end_s)
                overlaps_s += (ends_s - np.maximum(starts_s, episode.start_s)).clip(0)
        mask[rows[(rows >= 0) & (overlaps_s > min_overlap_s - 1e-6)]] = True
    return mask


def iter_event_scores(validation: ValidationSet, decisions: Decisions) -> Iterator[EventScore]:
    """Yield the scores of the critical rhythms. A score's mask is empty without its data set."""
    rhythms, is_usable = decisions.probabilities.argmax(1), ~decisions.is_deferred
    is_ventricular = is_usable & (rhythms == VENTRICULAR)
    is_critical = is_usable & np.isin(rhythms, (VENTRICULAR, ASYSTOLE))
    collections = validation.collections
    is_vfdb, is_vf = collections == "vfdb", find_episode_windows(validation, _VF_NAMES)
    is_vt = is_vfdb & find_episode_windows(validation, ["VT"])
    for name in "vfdb", "cudb":
        mask = is_vf & (collections == name)
        yield EventScore(
            f"Fibrillation or flutter read as `ventricular`, {name}", mask, is_ventricular
        )
    yield EventScore("Ventricular tachycardia read as `ventricular`, vfdb", is_vt, is_ventricular)
    yield EventScore("The same read as another rhythm", is_vt, is_usable & ~is_ventricular)
    is_asystole = find_episode_windows(validation, ["ASYS"])
    yield EventScore("Asystole with a critical reading, vfdb", is_asystole, is_critical)
    is_benign = ~find_episode_windows(validation, _CRITICAL_NAMES, min_overlap_s=0.01)
    for name in HAND_HELD_COLLECTION, "cpsc2021", "vfdb", "mitdb":
        mask = is_benign & (collections == name)
        yield EventScore(f"False critical readings, {name}", mask, is_critical, name)


def compute_hand_held_f1(
    validation: ValidationSet, decisions: Decisions, is_weighted: bool
) -> float:
    """Return the F1 score of `af` by record: the most probable rhythm over a record's windows.

    Args:
        validation: A set that includes challenge2017.
        decisions: The decisions for its windows.
        is_weighted: Whether to weight the records to the whole challenge's class distribution.
    """
    records = [
        (recording.record_label, decisions.probabilities[rows].mean(0).argmax() == AF)
        for recording, rows in zip(validation.recordings, validation.dataset.rows, strict=True)
        if recording.record_label
    ]
    labels, is_predicted = map(np.array, zip(*records, strict=True))
    weights = np.ones(len(labels))
    for label in set(labels) if is_weighted else ():
        weights[labels == label] = _HAND_HELD_RECORD_COUNTS[label] / (labels == label).sum()
    is_af = labels == "A"
    return float(2 * weights @ (is_af & is_predicted) / (weights @ is_af + weights @ is_predicted))
