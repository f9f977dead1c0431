"""Generates training clips from time-scaled recordings and synthetic rhythms, with augmentation.

Every collection appears with the ECG only, the PPG only and both, at random gains and ADC
resolutions, so that none of these predicts the rhythm.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.ndimage import map_coordinates

from pirlink.rhythm import labels
from pirlink.samples import WINDOW_S, Float64Array
from pirnode.window import NOMINAL_SAMPLES, RATE_HZ
from tools.rhythm.clips import Clip
from tools.rhythm.ground_truth import (
    NON_CRITICAL_RHYTHMS,
    RATE_RHYTHMS,
    GroundTruth,
    LabelMask,
    create_label_mask,
)
from tools.rhythm.recordings import NOISY_RECORD_LABEL, TRAINING_ONLY_COLLECTIONS, Recording
from tools.rhythm.vt_augmentation import insert_vt_run
from tools.synthesis.augmentation import SignalAugmenter
from tools.synthesis.rhythms import simulate_random_rhythm
from tools.synthesis.waveforms import synthesize_ecg, synthesize_ppg, synthesize_rhythm_ppg

CLIP_WINDOW_COUNT = 8
CLIP_S = CLIP_WINDOW_COUNT * WINDOW_S
# The subject of the clips that every fold may use for training.
SHARED_SUBJECT = ""
_SYNTHETIC_CLIP_COUNT = 3400
_CLIPS_PER_HOUR = 120
_MIN_CLIP_COUNT = 3
# The sets with real artefacts that resemble an arrhythmia are oversampled.
_MIN_CLIP_COUNTS = {"challenge2015": 5, "wrist": 30}
_CLIPS_PER_CRITICAL_EPISODE = 8
_CLIPS_PER_CRITICAL_SECOND = 0.15
# Limits the weight of one subject.
_MAX_CRITICAL_CLIP_COUNT = 100
# The probabilities of keeping both sensors, the ECG only and the PPG only.
_DEFAULT_SENSOR_PROBABILITIES = (0.42, 0.36, 0.22)
_SENSOR_PROBABILITIES = {"challenge2015": (0.7, 0.25, 0.05), "wrist": (0.25, 0.15, 0.6)}
# These have real artefacts already, so augmentation adds only weak noise.
_MILDLY_AUGMENTED_COLLECTIONS = ("challenge2015", "challenge2017", "wrist")
_MAX_VT_INSERTIONS = 30


def generate_training_clips(
    recordings: Sequence[Recording], noises: Sequence[Float64Array], effort: float, seed: int
) -> Iterator[Clip]:
    """Yield the training clips. `effort` scales their number; 1 for the bundled model."""
    rng = np.random.default_rng(seed)
    augmenter = SignalAugmenter(noises, rng)
    for recording in recordings:
        # nstdb's records repeat mitdb's, and their noise is reserved for evaluation.
        if recording.collection != "nstdb":
            for end_s in _draw_clip_end_times(recording, effort, rng):
                yield _create_recorded_clip(recording, end_s, augmenter, rng)
            for _ in range(
                round(min(len(recording.ventricular_beats_s), _MAX_VT_INSERTIONS) * effort)
            ):
                augmented, start_s = insert_vt_run(recording, rng)
                yield _create_recorded_clip(
                    augmented, start_s + rng.uniform(4, CLIP_S / 2), augmenter, rng
                )
    sample_count = CLIP_WINDOW_COUNT * NOMINAL_SAMPLES
    for _ in range(round(_SYNTHETIC_CLIP_COUNT * effort)):
        simulator = simulate_random_rhythm(CLIP_S, rng)
        ecg, ppg = (
            synthesize_ecg(simulator, sample_count, rng),
            synthesize_rhythm_ppg(simulator, sample_count, rng),
        )
        label_mask = _get_clip_labels(simulator.get_ground_truth(), 0, CLIP_WINDOW_COUNT, 1)
        yield _augment_clip(SHARED_SUBJECT, ecg, ppg, label_mask, augmenter, rng)


def _draw_clip_end_times(
    recording: Recording, effort: float, rng: np.random.Generator
) -> Float64Array:
    base_count = max(
        _MIN_CLIP_COUNTS.get(recording.collection, _MIN_CLIP_COUNT),
        _CLIPS_PER_HOUR * recording.duration_s / 3600,
    )
    ends_s = rng.uniform(0, recording.duration_s + CLIP_S / 2, int(np.ceil(base_count * effort)))
    critical_spans_s = [
        (episode.start_s, min(episode.end_s, recording.duration_s))
        for episode in recording.truth.episodes
        if not set(episode.rhythms) & set(NON_CRITICAL_RHYTHMS)
    ]
    if not critical_spans_s:
        return ends_s
    starts_s, stops_s = np.transpose(critical_spans_s)
    counts = _CLIPS_PER_CRITICAL_EPISODE + _CLIPS_PER_CRITICAL_SECOND * (stops_s - starts_s)
    clip_count = int(np.ceil(min(counts.sum(), _MAX_CRITICAL_CLIP_COUNT) * effort))
    indices = rng.choice(len(counts), clip_count, p=counts / counts.sum())
    return np.append(
        ends_s, rng.uniform(starts_s[indices] + WINDOW_S, stops_s[indices] + CLIP_S / 2)
    )


def _get_max_log_speed(recording: Recording) -> float:
    """Allow a wide range only if the labels can be recomputed or do not depend on the rate."""
    rhythm_sets = {episode.rhythms for episode in recording.truth.episodes}
    if recording.truth.beats is not None or rhythm_sets <= {(labels.AF,), RATE_RHYTHMS}:
        return 0.33
    return {"challenge2015": 0.1, "vfdb": 0.18, "cudb": 0.18}.get(recording.collection, 0)


def _create_recorded_clip(
    recording: Recording, end_s: float, augmenter: SignalAugmenter, rng: np.random.Generator
) -> Clip:
    truth = recording.truth
    max_log_speed = _get_max_log_speed(recording)
    speed = float(np.exp(rng.uniform(-max_log_speed, max_log_speed))) if rng.random() < 0.7 else 1.0
    speed = min(speed, recording.duration_s / WINDOW_S)
    window_count = min(CLIP_WINDOW_COUNT, max(1, int(recording.duration_s / speed / WINDOW_S)))
    duration_s = window_count * WINDOW_S * speed
    end_s = (
        recording.duration_s
        if recording.alarm
        else np.clip(end_s, duration_s, recording.duration_s)
    )
    start_s, sample_count = end_s - duration_s, window_count * NOMINAL_SAMPLES
    positions = start_s * RATE_HZ + np.arange(sample_count) * speed

    ecg = ppg = None
    if recording.leads:
        ecg = _interpolate_signal(recording.leads[-1 if rng.random() < 0.3 else 0], positions)
    if recording.ppg is not None:
        ppg = _interpolate_signal(recording.ppg, positions)
    elif truth.beats is not None:
        beats = (truth.beats[(truth.beats > start_s - 2) & (truth.beats < end_s)] - start_s) / speed
        if len(beats):
            ppg = synthesize_ppg(beats, np.ones(len(beats)), sample_count, rng)
    subject = (
        SHARED_SUBJECT if recording.collection in TRAINING_ONLY_COLLECTIONS else recording.subject
    )
    label_mask = _get_clip_labels(truth, start_s, window_count, speed)
    clip = _augment_clip(subject, ecg, ppg, label_mask, augmenter, rng, recording.collection)
    if recording.record_label == NOISY_RECORD_LABEL:
        clip.is_readable[:] = False
    return clip


def _interpolate_signal(signal: Float64Array, positions: Float64Array) -> Float64Array:
    first = int(positions[0])
    segment, positions = signal[first : int(positions[-1]) + 2], positions - first
    is_missing = np.isnan(segment)
    mean = segment[~is_missing].mean() if not is_missing.all() else 0
    resampled = map_coordinates(np.where(is_missing, mean, segment), [positions], mode="nearest")
    resampled[is_missing.take(np.rint(positions).astype(np.intp), mode="clip")] = np.nan
    return resampled


def _get_clip_labels(
    truth: GroundTruth, start_s: float, window_count: int, speed: float
) -> LabelMask:
    starts = start_s + np.arange(window_count) * WINDOW_S * speed
    return np.array(
        [truth.get_training_label(start, start + WINDOW_S * speed, speed) for start in starts]
    )


def _augment_clip(
    subject: str,
    ecg: Float64Array | None,
    ppg: Float64Array | None,
    label_mask: LabelMask,
    augmenter: SignalAugmenter,
    rng: np.random.Generator,
    collection: str = "",
) -> Clip:
    is_mild = collection in _MILDLY_AUGMENTED_COLLECTIONS
    if ecg is not None and ppg is not None:
        choice = rng.choice(
            3, p=_SENSOR_PROBABILITIES.get(collection, _DEFAULT_SENSOR_PROBABILITIES)
        )
        ecg, ppg = ((ecg, ppg), (ecg, None), (None, ppg))[choice]
    bits = int(rng.choice([8, 10, 12, 12, 12, 12]))
    is_readable = np.zeros(len(label_mask), bool)
    # Signal loss is distinguishable from asystole only if the other channel continues, so at most
    # one of two channels may fade.
    fading_channel = rng.integers(2) if ecg is not None and ppg is not None else None
    codes = []
    for channel_index, signal in enumerate((ecg, ppg)):
        windows = None
        if signal is not None:
            windows, is_channel_readable = augmenter.augment_signal(
                signal,
                bits,
                is_ecg=channel_index == 0,
                is_mild=is_mild,
                may_fade=channel_index == fading_channel,
            )
            is_readable |= is_channel_readable
        codes.append(windows)
    # An unreadable window must not have a critical label.
    non_critical = create_label_mask(NON_CRITICAL_RHYTHMS)
    label_mask[~is_readable & ~(label_mask & non_critical).any(1)] = non_critical
    is_received = rng.random(len(label_mask)) >= rng.choice([0, 0, 0, 0.3])
    is_received[-1] = True
    return Clip(subject, codes[0], codes[1], bits, label_mask, is_readable, is_received)
