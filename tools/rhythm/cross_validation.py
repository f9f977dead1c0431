"""Computes out-of-fold predictions for whole recordings."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pirlink.rhythm.decision import select_level
from pirlink.rhythm.labels import RHYTHMS
from pirlink.samples import BoolArray, Float32Array, Float64Array
from tools.rhythm.clips import Clip, ClipDataset, build_dataset
from tools.rhythm.fitting import Predictions, predict_clips
from tools.rhythm.network import Network
from tools.rhythm.recordings import ADC_BITS, FULLY_LABELLED_COLLECTIONS, Recording
from tools.synthesis.augmentation import estimate_beat_amplitude, quantize_windows


class Condition(NamedTuple):
    """A degradation applied to the recordings: a missing sensor, lost windows or added noise."""

    has_ecg: bool = True
    has_ppg: bool = True
    loss_rate: float = 0
    # As in nstdb, the signal power is the squared peak-to-peak beat amplitude divided by 8.
    snr_db: float | None = None


class Decisions(NamedTuple):
    """The host's result for each received window."""

    probabilities: Float32Array
    levels: NDArray[np.str_]

    @property
    def is_deferred(self) -> BoolArray:
        return self.levels == "deferred"


class ValidationSet:
    """The windows of `recordings` under `condition`, with each one's fold, subject and label."""

    def __init__(
        self,
        recordings: Sequence[Recording],
        folds: Mapping[str, int],
        condition: Condition = Condition(),  # noqa: B008
        noise: Float64Array | None = None,
    ) -> None:
        self.recordings = recordings
        self.dataset: ClipDataset = build_dataset(
            generate_validation_clips(recordings, condition, noise)
        )
        self.clip_folds = np.array([folds.get(recording.subject, -1) for recording in recordings])
        window_counts = [np.count_nonzero(rows >= 0) for rows in self.dataset.rows]
        self.folds = self.clip_folds.repeat(window_counts)
        self.subjects = np.repeat(self.dataset.subjects, window_counts)
        self.collections = np.repeat(
            [recording.collection for recording in recordings], window_counts
        )
        self.true_classes = self.dataset.label_mask.argmax(1)
        self.is_scored: BoolArray = (
            np.isin(self.collections, FULLY_LABELLED_COLLECTIONS)
            & (self.folds >= 0)
            & (self.dataset.label_mask.sum(1) == 1)
        )

    def predict_windows(self, networks: Mapping[int, Network]) -> Predictions:
        """Predict each fold's windows with the network that was trained without that fold."""
        window_count = len(self.true_classes)
        shapes = (window_count, len(RHYTHMS)), window_count, window_count
        predictions = Predictions(*(np.zeros(shape, np.float32) for shape in shapes))
        for fold, network in networks.items():
            predict_clips(
                network, self.dataset, np.flatnonzero(self.clip_folds == fold).tolist(), predictions
            )
        return predictions

    def classify_windows(self, networks: Mapping[int, Network]) -> Decisions:
        return self.apply_decision_rules(self.predict_windows(networks))

    def apply_decision_rules(self, predictions: Predictions) -> Decisions:
        columns = (
            np.exp(predictions.log_probabilities),
            predictions.threshold,
            predictions.trust,
            self.dataset.contacts,
        )
        probabilities, levels, _ = zip(*map(select_level, *columns), strict=True)
        return Decisions(np.array(probabilities), np.array(levels))


def generate_validation_clips(
    recordings: Sequence[Recording], condition: Condition, noise: Float64Array | None
) -> Iterator[Clip]:
    rng = np.random.default_rng(0)
    for recording in recordings:
        ecg = recording.leads[0] if recording.leads and condition.has_ecg else None
        codes = []
        for signal in ecg, recording.ppg if condition.has_ppg else None:
            if signal is not None and noise is not None and condition.snr_db is not None:
                noise_gain = (
                    estimate_beat_amplitude(signal) / 8**0.5 / 10 ** (condition.snr_db / 20)
                )
                noise_segment = noise.take(
                    rng.integers(len(noise)) + np.arange(len(signal)), mode="wrap"
                )
                signal = signal + noise_gain * noise_segment
            codes.append(None if signal is None else quantize_windows(signal, ADC_BITS))
        label_mask = np.array(list(recording.iter_labels()))
        is_received = rng.random(len(label_mask)) >= condition.loss_rate
        is_received[-1] = True
        yield Clip(
            recording.subject,
            codes[0],
            codes[1],
            ADC_BITS,
            label_mask,
            np.ones_like(is_received),
            is_received,
        )
