"""The rules that derive a window's label from beat times and rhythm episodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pirlink.rhythm import labels
from pirlink.samples import BoolArray, Float64Array

# A mask over RHYTHMS: one true element for a known label, several for a partial one.
LabelMask = BoolArray

ALL_RHYTHMS = tuple(range(len(labels.RHYTHMS)))
NON_CRITICAL_RHYTHMS = (labels.REGULAR, labels.BRADYCARDIA, labels.TACHYCARDIA, labels.AF)
RATE_RHYTHMS = (labels.REGULAR, labels.BRADYCARDIA, labels.TACHYCARDIA)
ASYSTOLE_S = 4.0
# About five beats of ventricular tachycardia, the alarm criterion of bedside monitors.
CRITICAL_S = 2.0
# These limits vary between monitors and annotators, so training accepts both labels for durations
# between the borderline and the strict limit.
_BORDERLINE_ASYSTOLE_S = 3.2
_BORDERLINE_CRITICAL_S = 1.0


def create_label_mask(rhythms: Sequence[int]) -> LabelMask:
    label_mask = np.zeros(len(ALL_RHYTHMS), bool)
    label_mask[list(rhythms)] = True
    return label_mask


class Episode(NamedTuple):
    start_s: float
    end_s: float
    rhythms: tuple[int, ...]
    # The annotator's name for the rhythm, such as "VFL", if it is finer than `rhythms`.
    name: str = ""


@dataclass(frozen=True)
class GroundTruth:
    """A recording's annotations. Outside `episodes`, the label follows from the rate of `beats`."""

    episodes: Sequence[Episode]
    beats: Float64Array | None = None
    # (start_s, end_s) spans in which beat detection failed.
    unlabelled_spans: Sequence[tuple[float, float]] = ()

    def get_label(self, start_s: float, end_s: float) -> LabelMask:
        return create_label_mask(self._find_rhythms(start_s, end_s, 1, CRITICAL_S, ASYSTOLE_S))

    def get_training_label(self, start_s: float, end_s: float, speed: float) -> LabelMask:
        """Return the rhythms that training accepts when the span is time-scaled by `speed`."""
        strict = self._find_rhythms(start_s, end_s, speed, CRITICAL_S, ASYSTOLE_S)
        borderline = self._find_rhythms(
            start_s, end_s, speed, _BORDERLINE_CRITICAL_S, _BORDERLINE_ASYSTOLE_S
        )
        return create_label_mask(strict + borderline)

    def _find_rhythms(
        self, start_s: float, end_s: float, speed: float, critical_s: float, pause_s: float
    ) -> tuple[int, ...]:
        if any(begin < end_s and end > start_s for begin, end in self.unlabelled_spans):
            return NON_CRITICAL_RHYTHMS
        overlaps_s: dict[tuple[int, ...], float] = {}
        for episode in self.episodes:
            overlap_s = min(end_s, episode.end_s) - max(start_s, episode.start_s)
            if overlap_s > 0:
                overlaps_s[episode.rhythms] = overlaps_s.get(episode.rhythms, 0) + overlap_s
        for critical in (labels.VENTRICULAR,), (labels.ASYSTOLE,):
            if overlaps_s.get(critical, 0) >= critical_s * speed:
                return critical
        dominant_rhythms = max(overlaps_s, key=overlaps_s.__getitem__, default=ALL_RHYTHMS)
        is_covered = overlaps_s.get(dominant_rhythms, 0) >= (end_s - start_s) / 2
        if self.beats is None:
            return dominant_rhythms if is_covered else ALL_RHYTHMS
        first, last = np.searchsorted(self.beats, (start_s, end_s))
        # A pause is measured from the last beat, even if that beat is in an earlier window.
        boundaries_s = np.append(self.beats[max(first - 1, 0) : last], end_s)
        if (np.diff(boundaries_s) >= pause_s * speed).any():
            return (labels.ASYSTOLE,)
        if is_covered:
            return dominant_rhythms
        window_beats_s = self.beats[first:last]
        if len(window_beats_s) < 2:
            return ALL_RHYTHMS
        bpm = 60 * speed * (len(window_beats_s) - 1) / (window_beats_s[-1] - window_beats_s[0])
        if bpm < labels.BRADYCARDIA_BPM:
            return (labels.BRADYCARDIA,)
        return (labels.TACHYCARDIA if bpm > labels.TACHYCARDIA_BPM else labels.REGULAR,)
