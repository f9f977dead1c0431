"""Classifies ECG beats with a small network, which `python -m tools.beat_types` trains."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pirlink.physiology.beat_features import MIN_BEAT_COUNT, BeatSeries, compute_beat_features
from pirlink.samples import Float64Array

# The classes of ANSI/AAMI EC57, which are also WFDB annotation codes.
NORMAL, SUPRAVENTRICULAR, VENTRICULAR, UNCLASSIFIED = BEAT_TYPES = ("N", "S", "V", "Q")
WEIGHTS_PATH = Path(__file__).with_name("beat_classifier.npz")


class BeatClassifier(NamedTuple):
    """One hidden ReLU layer, and one output for each of `BEAT_TYPES`."""

    hidden_weights: Float64Array
    hidden_biases: Float64Array
    output_weights: Float64Array
    output_biases: Float64Array

    def classify_beats(self, series: BeatSeries) -> NDArray[np.str_]:
        """Return each beat's type. The type of a probable false detection is `UNCLASSIFIED`."""
        if len(series.positions) < MIN_BEAT_COUNT or np.isnan(series.ecg).all():
            return np.full(len(series.positions), UNCLASSIFIED)
        hidden = compute_beat_features(series) @ self.hidden_weights + self.hidden_biases
        logits = hidden.clip(0) @ self.output_weights + self.output_biases
        return np.asarray(np.take(BEAT_TYPES, logits.argmax(1)))


@cache
def load_bundled_classifier() -> BeatClassifier:
    with np.load(WEIGHTS_PATH) as arrays:
        return BeatClassifier(**arrays)
