"""Fits the temperature and the `ventricular` threshold to out-of-fold predictions."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from pirlink.rhythm.labels import VENTRICULAR
from pirlink.samples import BoolArray, Float32Array
from tools.rhythm.ahsim import BASE_THRESHOLD
from tools.rhythm.cross_validation import ValidationSet
from tools.rhythm.event_scores import WINDOWS_PER_HOUR, iter_event_scores
from tools.rhythm.fitting import Predictions
from tools.rhythm.ground_truth import LabelMask
from tools.rhythm.network import Network
from tools.rhythm.recordings import HAND_HELD_COLLECTION

_VENTRICULAR_THRESHOLDS = (0.5, 0.6, 0.7, 0.75, 0.8, 0.84, 0.87, 0.9, 0.92)
# The threshold is the lowest that keeps the false critical readings per hour within these limits.
_MAX_FALSE_RATES = {HAND_HELD_COLLECTION: 0.1, "vfdb": 8}


def calibrate_networks(
    fold_networks: Mapping[int, Network], final_network: Network, validation: ValidationSet
) -> None:
    """Calibrate each fold's network on the other folds' subjects, and `final_network` on all."""
    targets = [(network, validation.folds != fold) for fold, network in fold_networks.items()]
    targets.append((final_network, validation.folds >= 0))
    log_probabilities = validation.predict_windows(fold_networks).log_probabilities
    for network, mask in targets:
        rows = mask & validation.is_scored
        temperature = fit_temperature(log_probabilities[rows], validation.dataset.label_mask[rows])
        network.ahsim.temperature.fill_(temperature)
    predictions = validation.predict_windows(fold_networks)
    for network, mask in targets:
        threshold = _fit_ventricular_threshold(validation, predictions, mask)
        network.ahsim.base_thresholds[VENTRICULAR] = threshold


def fit_temperature(log_probabilities: Float32Array, label_mask: LabelMask) -> float:
    """Return the softmax temperature that minimizes the cross-entropy against `label_mask`."""

    def compute_cross_entropy(temperature: float) -> float:
        probabilities = (softmax(log_probabilities / temperature, -1) * label_mask).sum(-1)
        # The added constant limits the influence of mislabelled windows.
        return float(-np.log(probabilities + 1e-2).mean())

    return float(minimize_scalar(compute_cross_entropy, bounds=(0.5, 3), method="bounded").x)


def _fit_ventricular_threshold(
    validation: ValidationSet, predictions: Predictions, mask: BoolArray
) -> float:
    """Return the threshold for the windows of `mask`; the default without the required sets."""
    if not set(_MAX_FALSE_RATES) <= set(validation.collections[mask]):
        return BASE_THRESHOLD
    is_ventricular = predictions.log_probabilities.argmax(1) == VENTRICULAR
    for threshold in _VENTRICULAR_THRESHOLDS:
        thresholds = predictions.threshold + is_ventricular * np.float32(threshold - BASE_THRESHOLD)
        decisions = validation.apply_decision_rules(predictions._replace(threshold=thresholds))
        rates = {
            score.false_rate_collection: WINDOWS_PER_HOUR * score.is_hit[score.mask & mask].mean()
            for score in iter_event_scores(validation, decisions)
            if score.false_rate_collection in _MAX_FALSE_RATES
        }
        if all(rates[name] <= limit for name, limit in _MAX_FALSE_RATES.items()):
            break
    return threshold
