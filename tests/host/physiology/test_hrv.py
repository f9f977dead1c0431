import importlib
import os

import numpy as np
import pytest

from pirlink.physiology.hrv import HrvMeasures, compute_hrv_measures, select_nn_intervals


def generate_intervals():
    """Return 5 minutes of beats whose intervals have 800 ms² at 0.1 Hz and 200 ms² at 0.25 Hz."""
    times_s = [0.0]
    while times_s[-1] < 299:
        phases = 2 * np.pi * np.array([0.1, 0.25]) * times_s[-1]
        times_s.append(times_s[-1] + 0.7 + np.sin(phases) @ [0.04, 0.02])
    return np.array(times_s[1:]), 1000 * np.diff(times_s)


def test_band_powers_equal_those_of_known_sinusoids():
    measures = compute_hrv_measures(*generate_intervals())
    assert (measures.lf_ms2, measures.hf_ms2) == pytest.approx((800, 200), rel=0.05)


@pytest.mark.filterwarnings("ignore")
def test_measures_equal_neurokit():
    load = importlib.import_module if os.environ.get("CI") else pytest.importorskip
    neurokit = load("neurokit2")
    _, nn_ms = generate_intervals()
    nn_ms += np.random.default_rng(0).normal(0, 20, len(nn_ms))
    times_s = nn_ms.cumsum() / 1000
    actual, intervals = compute_hrv_measures(times_s, nn_ms), {"RRI": nn_ms, "RRI_Time": times_s}
    expected = neurokit.hrv_time(intervals).iloc[0]
    assert actual[:4] == pytest.approx(
        [expected[f"HRV_{name}"] for name in ("MeanNN", "SDNN", "RMSSD", "SDSD")]
    )
    # NeuroKit2 divides by the number of intervals, not of differences.
    assert actual.pnn50_percent == pytest.approx(expected.HRV_pNN50 * len(nn_ms) / (len(nn_ms) - 1))
    expected = neurokit.hrv_frequency(intervals, normalize=False).iloc[0]
    assert actual[5:] == pytest.approx(
        (expected.HRV_LF, expected.HRV_HF, expected.HRV_LFHF), rel=0.1
    )


def test_no_difference_spans_an_ectopic_beat():
    intervals_ms = np.r_[np.nan, [800] * 20, 500, 1100, [900] * 20]
    beat_types = np.array(list("N" * 21 + "V" + "N" * 21))
    nn_ms = select_nn_intervals(intervals_ms, beat_types)
    measures = compute_hrv_measures(np.nancumsum(intervals_ms) / 1000, nn_ms)
    assert (measures.mean_nn_ms, measures.rmssd_ms, measures.lf_ms2) == (850, 0, None)


def test_too_few_intervals_give_no_measure():
    assert compute_hrv_measures(np.arange(30.0), np.full(30, 1000.0)) == HrvMeasures()
