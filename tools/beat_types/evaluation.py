"""Scores the exported beat types and RMSSD against a recording's reference annotations."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import pirlink
from pirlink.exports.intervals import iter_beats
from pirlink.exports.physiology_tables import RunPhysiology
from pirlink.physiology import beat_types, hrv
from tools.beat_types.records import IGNORED, AnnotatedRun

_SCORED_TYPES = beat_types.VENTRICULAR, beat_types.SUPRAVENTRICULAR


class RecordScore(NamedTuple):
    """The result of one recording.

    Attributes:
        counts: By beat type and "reference", "detected", "predicted" or "correct".
        rmssd_errors_ms: For each whole segment without annotated AF, the absolute error; NaN if
            the export has no value.
    """

    name: str
    counts: Counter[tuple[str, str]]
    rmssd_errors_ms: list[float]


def score_record(record: AnnotatedRun, classifier: beat_types.BeatClassifier) -> RecordScore:
    with pirlink.Run(record.run_path) as run:
        beats = list(iter_beats(run, classifier=classifier))
        column_names, rows = RunPhysiology(run, classifier).build_hrv_table()
        segments = [dict(zip(column_names, row, strict=True)) for row in rows]
    predicted = np.array([beat.beat_type for beat in beats])
    expected = record.label_beats(np.array([beat.time_s for beat in beats]))
    counts: Counter[tuple[str, str]] = Counter()
    for name in _SCORED_TYPES:
        counts[name, "reference"] = int((record.types == name).sum())
        counts[name, "detected"] = int((expected == name).sum())
        counts[name, "predicted"] = int(((predicted == name) & (expected != IGNORED)).sum())
        counts[name, "correct"] = int(((predicted == name) & (expected == name)).sum())
    errors_ms = [
        np.nan
        if segment["rmssd_ms"] is None
        else abs(segment["rmssd_ms"] - _compute_reference_rmssd(record, segment["start_s"]))
        for segment in segments
        if _is_segment_scored(record, segment["start_s"], segment["end_s"])
    ]
    return RecordScore(record.name, counts, errors_ms)


def build_beat_rows(scores: Sequence[RecordScore]) -> list[list[str]]:
    counts = sum((score.counts for score in scores), Counter[tuple[str, str]]())
    return [
        [
            f"`{name}`",
            f"{counts[name, 'reference']:,}",
            *(
                f"{100 * counts[name, 'correct'] / max(counts[name, total], 1):.1f} %"
                for total in ("reference", "predicted", "detected")
            ),
        ]
        for name in _SCORED_TYPES
    ]


def build_record_rows(scores: Sequence[RecordScore]) -> list[list[object]]:
    rows: list[list[object]] = []
    for name, counts, _ in sorted(scores, key=lambda score: score.name):
        reference, detected, predicted, correct = (
            counts[beat_types.VENTRICULAR, total]
            for total in ("reference", "detected", "predicted", "correct")
        )
        rows.append(
            [name, reference, reference - detected, detected - correct, predicted - correct]
        )
    return rows


def build_rmssd_row(scores: Sequence[RecordScore]) -> list[str]:
    errors_ms = np.concatenate([score.rmssd_errors_ms for score in scores])
    return [
        str(len(errors_ms)),
        f"{100 * np.isfinite(errors_ms).mean():.1f} %",
        f"{np.nanmean(errors_ms):.1f} ms",
        f"{np.nanmedian(errors_ms):.1f} ms",
    ]


def _is_segment_scored(record: AnnotatedRun, start_s: float, end_s: float) -> bool:
    return end_s - start_s == hrv.SEGMENT_S and not any(
        episode.name in ("AFIB", "AFL") and episode.start_s < end_s and episode.end_s > start_s
        for episode in record.episodes
    )


def _compute_reference_rmssd(record: AnnotatedRun, start_s: float) -> float:
    """Use every pair of adjacent NN intervals, however few or long they are."""
    intervals_ms = 1000 * np.diff(record.times_s, prepend=np.nan)
    is_normal = record.types == beat_types.NORMAL
    nn_ms = np.where(is_normal & np.roll(is_normal, 1), intervals_ms, np.nan)
    is_inside = (record.times_s >= start_s) & (record.times_s < start_s + hrv.SEGMENT_S)
    return float(np.sqrt(np.nanmean(np.square(np.diff(nn_ms[is_inside])))))
