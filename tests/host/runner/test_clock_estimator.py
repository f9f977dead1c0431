import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pirlink.runner.clock_estimator import ClockEstimator


@settings(max_examples=10)
@given(st.floats(-500, 500), st.integers(0, 1000))
def test_estimate_rejects_jitter_stalls_and_gaps(ppm, seed):
    rng, window_s = random.Random(seed), 8 * (1 + ppm / 1e6)
    clock = ClockEstimator(0, 0.0)
    for index in (*range(100), *range(300, 500)):
        stall_s = rng.uniform(0, 3) if rng.random() < 0.1 else 0
        clock.add_observation(index, 1.8e9 + index * window_s + rng.uniform(0, 0.045) + stall_s)
    for index in (150, 499):
        assert clock.get_close_time(index) - 1.8e9 == pytest.approx(index * window_s, abs=0.01)


def test_estimate_tracks_slow_skew_drift():
    rng, clock, close_time_s = random.Random(0), ClockEstimator(0, 0.0), 0.0
    for index in range(3600):
        close_time_s += 8 * (1 + 20e-6 * index / 3600)
        clock.add_observation(index, close_time_s + rng.uniform(0, 0.024))
        assert clock.get_close_time(index) == pytest.approx(close_time_s, abs=0.025)
