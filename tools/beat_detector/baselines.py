"""Baseline beat detectors from other libraries, with default parameters, for 125 Hz signals."""

import sys
import warnings
from collections.abc import Callable
from unittest import mock

import neurokit2
import numpy as np
from sleepecg.heartbeats import detect_heartbeats
from wfdb.processing import xqrs_detect

from pirlink.samples import Float64Array
from pirnode.window import NOMINAL_SAMPLES, RATE_HZ

# Returns two rows: the first and the last sample index of each beat interval.
Detector = Callable[[Float64Array], Float64Array]


def _pair_beats(beats: Float64Array) -> Float64Array:
    return np.array([beats[:-1], beats[1:]], float)


def detect_neurokit_beats(ecg: Float64Array) -> Float64Array:
    result = neurokit2.ecg_findpeaks(neurokit2.ecg_clean(ecg, RATE_HZ), RATE_HZ)
    return np.asarray(result["ECG_R_Peaks"], float)


def detect_sleepecg_beats(ecg: Float64Array) -> Float64Array:
    return np.asarray(detect_heartbeats(ecg, RATE_HZ), float)


def _detect_neurokit_pulses(ppg: Float64Array) -> Float64Array:
    result = neurokit2.ppg_findpeaks(neurokit2.ppg_clean(ppg, RATE_HZ), RATE_HZ)
    return _pair_beats(result["PPG_Peaks"])


def _detect_heartpy_pulses(ppg: Float64Array) -> Float64Array:
    # HeartPy imports pkg_resources only to locate its examples, and current setuptools lacks it.
    sys.modules.setdefault("pkg_resources", mock.Mock())
    import heartpy

    filtered = heartpy.filter_signal(ppg, [0.7, 3.5], RATE_HZ, order=3, filtertype="bandpass")
    result, _ = heartpy.process(filtered, RATE_HZ)
    return _pair_beats(result["peaklist"])[:, np.equal(result["RR_masklist"], 0)]


BASELINES: dict[str, dict[str, Detector]] = {
    "ecg": {
        "NeuroKit2": lambda ecg: _pair_beats(detect_neurokit_beats(ecg)),
        "SleepECG": lambda ecg: _pair_beats(detect_sleepecg_beats(ecg)),
        "WFDB XQRS": lambda ecg: _pair_beats(xqrs_detect(ecg, RATE_HZ, verbose=False)),
    },
    "ppg": {"NeuroKit2": _detect_neurokit_pulses, "HeartPy": _detect_heartpy_pulses},
}


def compute_window_rates(detector: Detector, values: Float64Array) -> Float64Array:
    """Return each window's rate in bpm from the intervals entirely inside it, or NaN."""
    window_count = len(values) // NOMINAL_SAMPLES
    with warnings.catch_warnings(action="ignore"):
        try:
            starts, ends = detector(values)
        except Exception:  # Each library raises its own exception types when detection fails.
            return np.full(window_count, np.nan)
        is_inside = starts // NOMINAL_SAMPLES == ends // NOMINAL_SAMPLES
        window_indices = (starts[is_inside] // NOMINAL_SAMPLES).astype(int)
        interval_sums = np.bincount(window_indices, (ends - starts)[is_inside], window_count)
        return np.asarray(
            60 * RATE_HZ * np.bincount(window_indices, minlength=window_count) / interval_sums
        )
