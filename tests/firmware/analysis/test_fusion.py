import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pirnode.analysis import compute_piv
from tests.firmware.analysis.signals import (
    SYNTHESIZERS,
    TIMES_S,
    analyze_signals,
    assert_rates_match,
    generate_noise,
    generate_regular_beats,
    quantize_signal,
    synthesize_ppg,
)

BEAT_TIMES_S = generate_regular_beats(84)
NOISE_SIGNALS = {
    "flat": 0 * TIMES_S,
    "white": generate_noise(1),
    "drifting": np.cumsum(generate_noise(0.05)),
    "low_pass": np.convolve(generate_noise(0.4), np.hanning(15), "same"),
}


@given(st.integers(1, 100), st.integers(0, 100), st.integers(0, 2500))
def test_piv_matches_floating_point_formula(first, second, rate_difference):
    combined = (first**2 + second**2) / (first + second)
    expected = max(0, 0.75 * combined - 25 * rate_difference / 1400)
    assert compute_piv(first, second, rate_difference) == pytest.approx(expected, abs=0.501)


@pytest.mark.parametrize(("good", "corrupted"), [("ecg", "ppg"), ("ppg", "ecg")])
@pytest.mark.parametrize("noise_type", NOISE_SIGNALS)
def test_corrupted_channel_does_not_affect_clean_channel(good, corrupted, noise_type):
    assert_rates_match(
        analyze_signals(
            **{
                good: quantize_signal(SYNTHESIZERS[good](BEAT_TIMES_S)),
                corrupted: quantize_signal(NOISE_SIGNALS[noise_type]),
            }
        ),
        BEAT_TIMES_S,
    )


def test_rate_mismatch_selects_ecg_and_lowers_piv():
    ecg_codes = quantize_signal(SYNTHESIZERS["ecg"](BEAT_TIMES_S))
    matching, deficit = (
        analyze_signals(ecg=ecg_codes, ppg=quantize_signal(synthesize_ppg(beats)))
        for beats in (BEAT_TIMES_S, BEAT_TIMES_S[::2])
    )
    assert (deficit.hr == matching.hr).all()
    assert deficit.piv == pytest.approx(matching.piv - 0.25 * 42 / 140, abs=0.02)
