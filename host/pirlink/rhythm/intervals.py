"""Features computed from beat times only: rate, irregularity and pulse arrival."""

from math import log, tanh

import numpy as np

from pirlink.rhythm.labels import BRADYCARDIA_BPM, TACHYCARDIA_BPM
from pirlink.rhythm.preprocessing import compute_upper_median
from pirlink.samples import Float64Array

RATE_FEATURE_COUNT = 6
IRREGULARITY_FEATURE_COUNT = 11
ARRIVAL_FEATURE_COUNT = 7


def compute_rate_features(bpm: float) -> list[float]:
    """Encode `bpm` and its distance from each class limit at two scales; zeros if `bpm` is 0."""
    if bpm <= 0:
        return [0.0] * RATE_FEATURE_COUNT
    distances = [
        tanh((bpm - limit) / scale)
        for limit in (BRADYCARDIA_BPM, TACHYCARDIA_BPM)
        for scale in (0.7, 5)
    ]
    return [1.0, 2 * log(bpm / 80), *distances]


def compute_irregularity_features(intervals: Float64Array) -> list[float]:
    """Quantify the intervals' dispersion and predictability; zeros for under four intervals.

    Premature beats leave some intervals constant, or repeat every second or third beat. Atrial
    fibrillation does neither, so the lower quantiles of its successive differences and its sample
    entropy are also high.
    """
    interval_count = len(intervals)
    if interval_count < 4:
        return [0.0] * IRREGULARITY_FEATURE_COUNT
    relative = intervals / compute_upper_median(intervals)
    differences = np.abs(relative[:, None] - relative)
    successive_differences = sorted(differences.diagonal(1).tolist())
    is_match = differences < 0.04
    match_count = int(np.count_nonzero(is_match)) - interval_count
    consecutive_match_count = (
        int(np.count_nonzero(is_match[1:, 1:] & is_match[:-1, :-1])) - interval_count + 1
    )
    centred = relative - relative.sum() / interval_count
    sum_of_squares = float(centred @ centred) + 1e-6
    dispersions = (
        *(successive_differences[(interval_count - 1) * quartile // 4] for quartile in (1, 2, 3)),
        compute_upper_median(differences.diagonal(2)),
        compute_upper_median(differences.diagonal(3)),
        (sum_of_squares / interval_count) ** 0.5,
    )
    return [
        log(interval_count) / 3,
        *(log(size + 0.01) + 3 for size in dispersions),
        2 * match_count / (interval_count * (interval_count - 1)),
        3 * consecutive_match_count / ((interval_count - 1) * (interval_count - 2)),
        log((match_count + 2) / (consecutive_match_count + 1)),
        2 * float(centred[1:] @ centred[:-1]) / sum_of_squares,
    ]


def compute_arrival_features(ecg_times_s: Float64Array, ppg_times_s: Float64Array) -> list[float]:
    """Quantify how consistently PPG pulses follow ECG beats; zeros for under two pulses.

    The absolute delay is excluded: it depends on the monitor's filters, and would let the network
    identify a recording's data set.
    """
    source_indices = np.searchsorted(ecg_times_s, ppg_times_s) - 1
    delays = (ppg_times_s - ecg_times_s[source_indices])[source_indices >= 0]
    if len(delays) < 2:
        return [0.0] * ARRIVAL_FEATURE_COUNT
    errors = np.abs(delays - compute_upper_median(delays))
    consistent_count = np.count_nonzero(errors < 0.05)
    return [
        1.0,
        log(compute_upper_median(errors) + 0.004) + 4,
        log(errors.sum() / len(errors) + 0.004) + 4,
        2 * consistent_count / len(ecg_times_s),
        2 * consistent_count / len(ppg_times_s),
        2 * log(len(ppg_times_s) / len(ecg_times_s)),
        log(len(delays)) / 2,
    ]
