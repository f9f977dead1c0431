"""Loads the labelled recordings in a data directory and assigns their subjects to folds."""

import csv
import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import wfdb
from scipy.signal import resample_poly
from sleepecg.heartbeats import detect_heartbeats

from pirlink.errors import SourceError
from pirlink.rhythm import labels
from pirlink.samples import WINDOW_S, Float64Array, find_true_runs
from pirlink.sources import open_source
from pirlink.sources.formats.wfdb_record import BEAT_SYMBOLS
from pirnode.window import MISSING, RATE_HZ
from tools.rhythm.custom_labels import read_labels
from tools.rhythm.ground_truth import (
    ALL_RHYTHMS,
    NON_CRITICAL_RHYTHMS,
    RATE_RHYTHMS,
    Episode,
    GroundTruth,
)

FOLD_COUNT = 4
ADC_BITS = 12
ALARM_COLLECTION = "challenge2015"
AF_COLLECTION = "mimic_perform_af"
# This collection has no annotations, so it is never used for evaluation.
TRAINING_ONLY_COLLECTIONS = ("bidmc",)
HAND_HELD_COLLECTION = "challenge2017"
# Every window of these has one known rhythm. "own" is the collection of a user's `labels.csv`.
FULLY_LABELLED_COLLECTIONS = ("mitdb", "nstdb", AF_COLLECTION, "cpsc2021", "own")
NOISY_RECORD_LABEL = "~"

# The rhythms that the last window can have, given a true alarm of each type.
ALARM_RHYTHMS = {
    "Asystole": (labels.ASYSTOLE,),
    "Bradycardia": (labels.BRADYCARDIA, labels.AF),
    "Tachycardia": (labels.TACHYCARDIA, labels.AF),
    "Ventricular_Tachycardia": (labels.VENTRICULAR,),
    "Ventricular_Flutter_Fib": (labels.VENTRICULAR,),
}
_ANNOTATION_RHYTHMS = {
    "AFIB": (labels.AF,),
    "AFL": (labels.AF,),
    "VT": (labels.VENTRICULAR,),
    "VFL": (labels.VENTRICULAR,),
    "VF": (labels.VENTRICULAR,),
    "VFIB": (labels.VENTRICULAR,),
    # vfdb's asystole includes agonal beats and fine fibrillation.
    "ASYS": (labels.BRADYCARDIA, labels.VENTRICULAR, labels.ASYSTOLE),
    # High-grade ectopic activity includes short runs.
    "HGEA": (*NON_CRITICAL_RHYTHMS, labels.VENTRICULAR),
}
# cudb does not label ventricular tachycardia, so shorter intervals than this stay unlabelled.
_MIN_NON_CRITICAL_INTERVAL_S = 0.45
_FLUTTER_WAVE_SYMBOL = "!"
_MAX_BEAT_INTERVAL_S = 2.5


@dataclass(frozen=True)
class Recording:
    """A labelled recording. Signals are ADC codes at 125 Hz, with NaN for missing samples."""

    collection: str
    name: str
    subject: str
    truth: GroundTruth
    # The first lead is the one that `pirlink run` selects.
    leads: Sequence[Float64Array]
    ppg: Float64Array | None
    # The type of the alarm at the end of the recording, and whether it is a true alarm.
    alarm: tuple[str, bool] | None = None
    ventricular_beats_s: Float64Array = field(default_factory=lambda: np.zeros(0))
    # challenge2017's class of the whole record: "N", "A", "O" or `NOISY_RECORD_LABEL`.
    record_label: str = ""

    @property
    def duration_s(self) -> float:
        return len(self.leads[0] if self.ppg is None else self.ppg) / RATE_HZ

    def iter_labels(self) -> Iterator[np.ndarray]:
        for start_s in np.arange(0, self.duration_s, WINDOW_S):
            yield self.truth.get_label(start_s, start_s + WINDOW_S)


def find_recordings(data_directory: Path) -> list[Recording]:
    """Load the public collections and every `labels.csv` under `data_directory`."""
    readers = {
        "mitdb": _read_annotated_record,
        "nstdb": _read_annotated_record,
        "wrist": _read_annotated_record,
        AF_COLLECTION: _read_af_record,
        "bidmc": _read_unlabelled_record,
        ALARM_COLLECTION: _read_alarm_record,
        "cpsc2021": _read_annotated_record,
        "vfdb": _read_vfdb_record,
        "cudb": _read_cudb_record,
    }
    recordings = [
        recording
        for collection, read_record in readers.items()
        for header in sorted((data_directory / collection).glob("*.hea"))
        for recording in read_record(header)
    ]
    recordings += _read_hand_held_records(data_directory / HAND_HELD_COLLECTION)
    for labels_path in sorted(data_directory.rglob("labels.csv")):
        for (path, subject), episodes in read_labels(labels_path).items():
            recordings.append(
                Recording("own", path.name, subject, GroundTruth(episodes), *_read_signals(path))
            )
    subjects = {
        recording.subject
        for recording in recordings
        if recording.collection not in TRAINING_ONLY_COLLECTIONS
    }
    if len(subjects) < FOLD_COUNT:
        raise SourceError(
            f"{data_directory} has labelled recordings of {len(subjects)} subjects, but training "
            f"requires {FOLD_COUNT}; "
            "add a labels.csv or the public data sets (docs/guide/rhythm.md)."
        )
    return recordings


def assign_folds(recordings: Sequence[Recording]) -> dict[str, int]:
    """Assign subjects to folds round-robin, stratified by collection and rarest rhythm."""
    strata: dict[str, tuple[str, int]] = {}
    for recording in recordings:
        if recording.collection not in TRAINING_ONLY_COLLECTIONS:
            known_rhythms = [
                int(label.argmax()) for label in recording.iter_labels() if label.sum() == 1
            ]
            stratum = (
                str(recording.alarm or recording.collection.replace("nstdb", "mitdb"))
                + recording.record_label,
                max(known_rhythms, default=0),
            )
            strata[recording.subject] = max(stratum, strata.get(recording.subject, stratum))
    order = sorted(strata, key=lambda name: (strata[name], hashlib.sha256(name.encode()).digest()))
    return {subject: index % FOLD_COUNT for index, subject in enumerate(order)}


def read_noise(data_directory: Path, *, held_out: bool) -> list[Float64Array]:
    """Return nstdb's noise channels, normalized to unit standard deviation.

    The first channel of `em` is held out, because nstdb's ECG records contain it.
    """
    noises = []
    for name in "em", "ma", "bw":
        if (header := data_directory / "nstdb" / f"{name}.hea").is_file():
            channels, fields = wfdb.rdsamp(str(header.with_suffix("")))
            for channel_index, channel in enumerate(channels.T):
                if held_out == (name == "em" and channel_index == 0):
                    noise = resample_poly(channel, RATE_HZ, int(fields["fs"]))
                    noise = noise[: len(noise) - len(noise) % (2 * RATE_HZ)]
                    noise_std = np.median(noise.reshape(-1, 2 * RATE_HZ).std(1))
                    noises.append((noise - noise.mean()) / noise_std)
    return noises


def _read_signals(
    path: Path, ecg: str | None = None
) -> tuple[list[Float64Array], Float64Array | None]:
    windows = list(open_source(path, ecg=ecg, bits=ADC_BITS).windows())
    lead, ppg = (
        None if parts[0] is None else _replace_missing_with_nan(np.concatenate(parts))  # type: ignore[arg-type]
        for parts in ([window.ecg for window in windows], [window.ppg for window in windows])
    )
    return [] if lead is None else [lead], ppg


def _replace_missing_with_nan(codes: np.ndarray) -> Float64Array:
    return np.where(codes == MISSING, np.nan, codes)


def _read_both_leads(header: Path) -> tuple[list[Float64Array], Float64Array | None]:
    leads, ppg = _read_signals(header)
    for channel_number in "2", "1":
        other = _read_signals(header, ecg=channel_number)[0][0]
        if not np.array_equal(other, leads[0], equal_nan=True):
            return [*leads, other], ppg
    return leads, ppg


def _read_annotated_record(header: Path) -> Iterator[Recording]:
    if not header.with_suffix(".atr").is_file():
        return
    annotations = wfdb.read_annotations(header.with_suffix(".atr"))
    times = annotations.sample / annotations.fs
    episodes = [
        episode
        for episode in list_annotated_episodes(times, annotations.aux_note)
        if episode.name in _ANNOTATION_RHYTHMS
    ]
    beats = times[np.isin(annotations.symbol, [*BEAT_SYMBOLS, _FLUTTER_WAVE_SYMBOL])]
    truth = GroundTruth(
        episodes, beats, unlabelled_spans=[(beats[-1] + _MAX_BEAT_INTERVAL_S, np.inf)]
    )
    collection, name = header.parent.name, header.stem
    if collection in ("wrist", "cpsc2021"):
        # The records are named SUBJECT_ACTIVITY and data_SUBJECT_NUMBER.
        subject = f"{collection} {name.removeprefix('data_').split('_')[0]}"
        yield Recording(collection, name, subject, truth, *_read_signals(header))
    else:
        # nstdb's records are mitdb's with added noise, and records 201 and 202 have the same
        # subject.
        subject = name[:3].replace("202", "201")
        ventricular_beats_s = times[np.array(annotations.symbol) == "V"]
        yield Recording(
            collection,
            name,
            subject,
            truth,
            *_read_both_leads(header),
            ventricular_beats_s=ventricular_beats_s,
        )


def list_annotated_episodes(times_s: Float64Array, notes: Sequence[str]) -> list[Episode]:
    """Return an episode for each rhythm annotation, which is a note such as "(VT"."""
    changes = [
        (time_s, note.strip("(\0"))
        for time_s, note in zip(times_s, notes, strict=True)
        if note.startswith("(")
    ]
    ends_s = [time_s for time_s, _ in changes[1:]] + [np.inf]
    return [
        Episode(start_s, end_s, _ANNOTATION_RHYTHMS.get(name, NON_CRITICAL_RHYTHMS), name)
        for (start_s, name), end_s in zip(changes, ends_s, strict=False)
    ]


def _read_vfdb_record(header: Path) -> Iterator[Recording]:
    annotations = wfdb.read_annotations(header.with_suffix(".atr"))
    episodes = list_annotated_episodes(annotations.sample / annotations.fs, annotations.aux_note)
    yield Recording("vfdb", header.stem, header.stem, GroundTruth(episodes), *_read_signals(header))


def _read_cudb_record(header: Path) -> Iterator[Recording]:
    annotations = wfdb.read_annotations(header.with_suffix(".atr"))
    times_s, symbols = annotations.sample / annotations.fs, np.array(annotations.symbol)
    episodes = [
        Episode(start_s, end_s, (labels.VENTRICULAR,), "VF")
        for start_s, end_s in zip(
            times_s[symbols == "["], [*times_s[symbols == "]"], np.inf], strict=False
        )
    ]
    beats_s = times_s[symbols == "N"]
    intervals_s = np.diff(beats_s)
    is_slow = (intervals_s > _MIN_NON_CRITICAL_INTERVAL_S) & (intervals_s < _MAX_BEAT_INTERVAL_S)
    episodes += [
        Episode(beats_s[first], beats_s[last], NON_CRITICAL_RHYTHMS)
        for first, last in zip(*find_true_runs(is_slow), strict=True)
    ]
    yield Recording("cudb", header.stem, header.stem, GroundTruth(episodes), *_read_signals(header))


def _read_hand_held_records(directory: Path) -> Iterator[Recording]:
    reference_path = directory / "reference.csv"
    if not reference_path.is_file():
        return
    for row in csv.DictReader(reference_path.read_text(encoding="utf-8").splitlines()):
        name, label = row["record"], row["label"]
        truth = GroundTruth([Episode(0, np.inf, (labels.AF,) if label == "A" else RATE_RHYTHMS)])
        signals = _read_signals(directory / f"{name}.hea")
        yield Recording(HAND_HELD_COLLECTION, name, name, truth, *signals, record_label=label)


def _read_af_record(header: Path) -> Iterator[Recording]:
    leads, ppg = _read_signals(header)
    if "non_af" in header.stem:
        truth = _detect_reference_beats(leads[0])
    else:
        truth = GroundTruth([Episode(0, np.inf, (labels.AF,))])
    subject = re.search(r"p\d{6}", _read_header_comments(header)[0])
    yield Recording(
        AF_COLLECTION, header.stem, subject[0] if subject else header.stem, truth, leads, ppg
    )


def _read_unlabelled_record(header: Path) -> Iterator[Recording]:
    """Label a regular record by its rate, and an irregular one only as non-critical."""
    if header.stem.endswith("n"):
        return
    leads, ppg = _read_signals(header)
    truth = _detect_reference_beats(leads[0])
    assert truth.beats is not None
    intervals_s = np.diff(truth.beats)
    if np.median(np.abs(np.diff(intervals_s))) > 0.03 * np.median(intervals_s):
        truth = GroundTruth([Episode(0, np.inf, NON_CRITICAL_RHYTHMS)])
    yield Recording("bidmc", header.stem, header.stem, truth, leads, ppg)


def _detect_reference_beats(ecg: Float64Array) -> GroundTruth:
    """Detect beats with SleepECG, so that the labels are independent of the node's detector."""
    beats = detect_heartbeats(np.nan_to_num(ecg - np.nanmedian(ecg)), RATE_HZ) / RATE_HZ
    # These patients had no asystole, so a long interval is a recording or detection error.
    gap_indices = np.flatnonzero(np.diff(beats) > _MAX_BEAT_INTERVAL_S)
    return GroundTruth(
        [], beats, unlabelled_spans=[(beats[index], beats[index + 1]) for index in gap_indices]
    )


def _read_alarm_record(header: Path) -> Iterator[Recording]:
    alarm_type, alarm_label = _read_header_comments(header)[:2]
    is_true_alarm = alarm_label == "True alarm"
    leads, ppg = _read_both_leads(header)
    end_s = len(leads[0]) / RATE_HZ
    final_rhythms = ALARM_RHYTHMS[alarm_type] if is_true_alarm else NON_CRITICAL_RHYTHMS
    is_critical = not set(final_rhythms) <= set(NON_CRITICAL_RHYTHMS)
    # The alarm label applies only to the last window. Before a non-critical alarm there was no
    # critical rhythm, because that would have raised its own alarm.
    episodes = [
        Episode(0, end_s - WINDOW_S, ALL_RHYTHMS if is_critical else NON_CRITICAL_RHYTHMS),
        Episode(end_s - WINDOW_S, end_s, final_rhythms),
    ]
    yield Recording(
        ALARM_COLLECTION,
        header.stem,
        header.stem,
        GroundTruth(episodes),
        leads,
        ppg,
        (alarm_type, is_true_alarm),
    )


def _read_header_comments(header: Path) -> Sequence[str]:
    return wfdb.read_header(header).comments or [""]
