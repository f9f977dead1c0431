"""Heart-rate variability, as defined by the ESC and NASPE Task Force (Circulation 93(5), 1996)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pirlink.physiology.beat_types import NORMAL
from pirlink.physiology.ectopy import MIN_PAUSE_MS
from pirlink.samples import Float64Array

SEGMENT_S = 300
MIN_DIFFERENCE_COUNT = 30
# A spectrum requires NN intervals that cover this much of a segment.
_MIN_SPECTRUM_COVERAGE_S = 0.8 * SEGMENT_S
_RESAMPLING_HZ = 4
_WELCH_SEGMENT_S = 128
_LF_BAND_HZ, _HF_BAND_HZ = (0.04, 0.15), (0.15, 0.4)


class HrvMeasures(NamedTuple):
    """A measure is None if there are too few NN intervals for it."""

    mean_nn_ms: float | None = None
    sdnn_ms: float | None = None
    rmssd_ms: float | None = None
    sdsd_ms: float | None = None
    pnn50_percent: float | None = None
    lf_ms2: float | None = None
    hf_ms2: float | None = None
    lf_hf: float | None = None


def select_nn_intervals(intervals_ms: Float64Array, beat_types: NDArray[np.str_]) -> Float64Array:
    """Return `intervals_ms` with NaN wherever either of an interval's beats is not normal.

    A pause is a failure of impulse formation or conduction, so it is no NN interval either.

    Args:
        intervals_ms: For each beat, the time since the previous one, or NaN if it is unknown.
        beat_types: Each beat's type.
    """
    is_normal = beat_types == NORMAL
    is_nn = is_normal & np.append(False, is_normal[:-1]) & (intervals_ms < MIN_PAUSE_MS)
    return np.where(is_nn, intervals_ms, np.nan)


def compute_hrv_measures(times_s: Float64Array, nn_ms: Float64Array) -> HrvMeasures:
    """Compute the measures of one segment.

    Args:
        times_s: The time of each beat.
        nn_ms: The NN interval that ends at each beat, or NaN. No difference spans a NaN.
    """
    differences_ms = np.diff(nn_ms)
    differences_ms = differences_ms[~np.isnan(differences_ms)]
    if len(differences_ms) < MIN_DIFFERENCE_COUNT:
        return HrvMeasures()
    times_s, nn_ms = times_s[~np.isnan(nn_ms)], nn_ms[~np.isnan(nn_ms)]
    measures = HrvMeasures(
        mean_nn_ms=float(nn_ms.mean()),
        sdnn_ms=float(nn_ms.std(ddof=1)),
        rmssd_ms=float(np.sqrt(np.square(differences_ms).mean())),
        sdsd_ms=float(differences_ms.std(ddof=1)),
        pnn50_percent=float(100 * (np.abs(differences_ms) > 50).mean()),
    )
    if nn_ms.sum() / 1000 < _MIN_SPECTRUM_COVERAGE_S:
        return measures
    lf_ms2, hf_ms2 = _compute_band_powers(times_s, nn_ms)
    return measures._replace(
        lf_ms2=lf_ms2, hf_ms2=hf_ms2, lf_hf=lf_ms2 / hf_ms2 if hf_ms2 else None
    )


def _compute_band_powers(times_s: Float64Array, nn_ms: Float64Array) -> list[float]:
    """Return the LF and the HF power in ms², from Welch's periodogram."""
    # Imported lazily: SciPy's import takes longer than most exports.
    from scipy.interpolate import PchipInterpolator
    from scipy.signal import welch

    # A monotone cubic does not overshoot where intervals are missing.
    resampled_ms = PchipInterpolator(times_s, nn_ms)(
        np.arange(times_s[0], times_s[-1], 1 / _RESAMPLING_HZ)
    )
    segment_length = _WELCH_SEGMENT_S * _RESAMPLING_HZ
    # An overlap of two thirds lets the last periodogram reach the end of a 300 s segment.
    frequencies_hz, density = welch(
        resampled_ms, _RESAMPLING_HZ, nperseg=segment_length, noverlap=2 * segment_length // 3 + 4
    )
    return [
        float(density[(frequencies_hz >= low) & (frequencies_hz < high)].sum() / _WELCH_SEGMENT_S)
        for low, high in (_LF_BAND_HZ, _HF_BAND_HZ)
    ]
