"""The baseline: gradient-boosted trees on the features that use only beat times."""

from collections.abc import Sequence

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from pirlink.rhythm.labels import RHYTHMS
from pirlink.rhythm.model_inputs import SHAPE_FEATURE_COUNT
from pirlink.samples import BoolArray, Float32Array
from tools.rhythm.clips import ClipDataset


class BoostedTreeBaseline:
    """Trains on the same clips as the network, with the same vitals but no waveforms."""

    def __init__(self, training_set: ClipDataset, clips: Sequence[int], seed: int) -> None:
        rows = np.concatenate([training_set.rows[clip] for clip in clips])
        rows = rows[(rows >= 0) & (training_set.label_mask[rows].sum(1) == 1)]
        self._trees = HistGradientBoostingClassifier(
            max_iter=100, l2_regularization=1, early_stopping=False, random_state=seed
        )
        self._trees.fit(
            _stack_features(training_set)[rows], training_set.label_mask[rows].argmax(1)
        )

    def predict_probabilities(self, dataset: ClipDataset, row_mask: BoolArray) -> Float32Array:
        probabilities = np.zeros((row_mask.sum(), len(RHYTHMS)), np.float32)
        probabilities[:, self._trees.classes_] = self._trees.predict_proba(
            _stack_features(dataset)[row_mask]
        )
        return probabilities


def _stack_features(dataset: ClipDataset) -> Float32Array:
    timing = [
        dataset.inputs[name][:, :-SHAPE_FEATURE_COUNT] for name in ("ecg_timing", "ppg_timing")
    ]
    other_features = [dataset.inputs[name] for name in ("arrival", "context", "present")]
    return np.hstack([*timing, *other_features], dtype=np.float32)
