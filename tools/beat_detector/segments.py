"""Loads segments of recorded signals at 125 Hz, with their beat times."""

import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import wfdb
from scipy import ndimage, signal

from pirlink.samples import Float64Array
from pirlink.sources.formats.wfdb_record import BEAT_SYMBOLS
from pirnode.window import NOMINAL_SAMPLES, RATE_HZ
from tools.beat_detector.baselines import detect_neurokit_beats, detect_sleepecg_beats
from tools.beat_detector.subjects import (
    NOISE_RECORDS,
    TRAINING_NOISE_WINDOW_COUNT,
    is_held_out,
    list_records,
)
from tools.datasets import get_dataset_directory

# The length of a challenge2015 record.
SECTION_SAMPLES = 48 * RATE_HZ
MIN_SEGMENT_SAMPLES = 20 * RATE_HZ
PPG_PREFIXES = ("PLETH", "PPG")


class Segment(NamedTuple):
    """A single-channel signal and its beats. Times are in samples."""

    values: Float64Array
    beats: Float64Array
    # The position that the detector should report for each beat, at normal and at inverted
    # polarity. The two differ for a PPG.
    fiducials: Float64Array
    inverted_fiducials: Float64Array


def _find_local_maxima(values: Float64Array, times: Float64Array, radius: int) -> Float64Array:
    indices = np.rint(times).astype(int)[:, None] + np.arange(-radius, radius + 1)
    best = np.take(values, indices, mode="clip").argmax(axis=1)
    return np.asarray(indices[np.arange(len(times)), best], float)


def create_ecg_segment(values: Float64Array, beats: Float64Array) -> Segment:
    curvature = np.abs(ndimage.gaussian_filter1d(values, 2, order=2))
    fiducials = _find_local_maxima(curvature, beats, 9)
    return Segment(values, beats, fiducials, fiducials)


def create_ppg_segment(values: Float64Array, beats: Float64Array) -> Segment:
    """Locate the pulses by delaying the ECG's `beats` to the mean pulse's steepest slope."""
    slope = ndimage.gaussian_filter1d(values, 4, order=1)
    limit = np.percentile(np.abs(slope), 98)
    indices = np.rint(beats).astype(int)[:, None] + np.arange(RATE_HZ)
    pulse = np.take(slope.clip(-limit, limit), indices, mode="clip").mean(axis=0)
    rises = _find_local_maxima(slope, beats + pulse.argmax(), 5)
    falls = _find_local_maxima(-slope, beats + pulse.argmin(), 5)
    return Segment(values, beats, rises, falls)


def _read_channels(record: Path) -> dict[str, Float64Array]:
    signals = wfdb.read_record(record, layout="expanded").signals.values
    names = [channel.name for channel in wfdb.read_channel_header(record).signals]
    rate = int(wfdb.read_header(record).fs)
    return {
        name: signal.resample_poly(np.nan_to_num(values - np.nanmedian(values)), RATE_HZ, rate)
        for name, values in zip(names, signals, strict=True)
        if not name.startswith(("ACC", "resp")) and np.isfinite(values).any()
    }


def _read_annotated_beats(record: Path) -> Float64Array:
    annotations = wfdb.read_annotations(record.with_suffix(".atr"))
    beats: Float64Array = annotations.sample[np.isin(annotations.symbol, BEAT_SYMBOLS)]
    return beats * RATE_HZ / float(wfdb.read_header(record).fs)


def _find_matching_run(first: Float64Array, second: Float64Array) -> Float64Array:
    """Return the longest gap-free run in which the beats of two detectors match."""
    if min(len(first), len(second)) < 8:
        return first[:0]
    is_match = np.abs(first[:, None] - second) < RATE_HZ / 10
    gaps = first[:-1][np.diff(first) > 2.5 * RATE_HZ]
    breaks = np.sort(
        np.r_[
            0,
            first[~is_match.any(axis=1)],
            second[~is_match.any(axis=0)],
            gaps,
            gaps + 1,
            SECTION_SAMPLES,
        ]
    )
    longest = np.diff(breaks).argmax()
    run: Float64Array = first[(first > breaks[longest]) & (first < breaks[longest + 1])]
    return run[1:-1]


def _find_consensus_beats(leads: list[Float64Array]) -> Float64Array:
    active_leads = [
        lead for lead in leads if lead.reshape(-1, 2 * RATE_HZ).std(axis=1).min() > 1e-3
    ]
    with warnings.catch_warnings(action="ignore"):
        first = [detect_sleepecg_beats(lead) for lead in active_leads]
        second = [detect_neurokit_beats(lead) for lead in active_leads]
    return max(
        (_find_matching_run(*pair) for pair in product(first, second)), key=len, default=np.zeros(0)
    )


def _has_consistent_beats(segment: Segment) -> bool:
    """Return whether at least 70 % of the beats correlate with their mean in this channel."""
    slope = ndimage.gaussian_filter1d(segment.values, 1.5, order=1)
    shapes = np.take(
        slope, segment.fiducials.astype(int)[:, None] + np.arange(-20, 21), mode="clip"
    )
    shapes /= np.linalg.norm(shapes, axis=1, keepdims=True) + 1e-12
    return bool(np.percentile(shapes @ shapes.mean(axis=0), 30) > 0.4)


def _create_segments(
    channels: dict[str, Float64Array], beats: Float64Array
) -> Iterator[tuple[str, Segment]]:
    leads = []
    for name, values in channels.items():
        if name.startswith(PPG_PREFIXES):
            yield "ppg", create_ppg_segment(values, beats)
        elif values.std():
            leads.append(values / np.diff(values).std())
    # Linear combinations of two leads simulate intermediate lead axes.
    if len(leads) == 2:
        leads += [leads[0] + leads[1] / 2, leads[0] - leads[1] / 2]
    for lead in leads:
        yield "ecg", create_ecg_segment(lead, beats)


def iter_training_segments(collection: str) -> Iterator[tuple[str, Segment]]:
    """Yield (kind, segment) for the training subjects of `collection`.

    Records without beat annotations are model-labelled, in sections of `SECTION_SAMPLES`.
    """
    for record in list_records(collection):
        if is_held_out(record):
            continue
        channels = _read_channels(record)
        if record.with_suffix(".atr").exists():
            yield from _create_segments(channels, _read_annotated_beats(record))
            continue
        for start in range(
            0, min(map(len, channels.values())) - SECTION_SAMPLES + 1, SECTION_SAMPLES
        ):
            section = {
                name: values[start : start + SECTION_SAMPLES] for name, values in channels.items()
            }
            beats = _find_consensus_beats(
                [section[name] for name in section if not name.startswith(PPG_PREFIXES)]
            )
            if len(beats) and beats[-1] - beats[0] >= MIN_SEGMENT_SAMPLES:
                first, last = int(beats[0]), int(beats[-1])
                run = {name: values[first:last] for name, values in section.items()}
                yield from (
                    item
                    for item in _create_segments(run, beats - first)
                    if _has_consistent_beats(item[1])
                )


def load_training_noises() -> dict[str, Float64Array]:
    """Return the first half of each nstdb noise's first channel. `em`'s second contains an ECG."""
    first_channels = {
        name: _read_channels(get_dataset_directory() / "nstdb" / name)["noise1"]
        for name in NOISE_RECORDS
    }
    return {
        name: values[: TRAINING_NOISE_WINDOW_COUNT * NOMINAL_SAMPLES]
        for name, values in first_channels.items()
    }
