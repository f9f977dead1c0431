"""The SQI, observed through the PIV of one sensor, follows the waveform's noise."""

import numpy as np
import pytest

from tests.firmware.analysis.signals import (
    SYNTHESIZERS,
    analyze_signals,
    generate_regular_beats,
    quantize_signal,
)


@pytest.mark.parametrize("sensor", SYNTHESIZERS)
def test_piv_falls_with_noise_while_the_rate_stays_confident(sensor):
    values = SYNTHESIZERS[sensor](generate_regular_beats(72))
    results = [
        analyze_signals(**{sensor: quantize_signal(values, noise_std=noise_std)})
        for noise_std in (0.005, 0.04, 0.08, 0.16)
    ]
    pivs = [result.piv.mean() for result in results]
    assert pivs[0] >= 0.72
    assert (np.diff(pivs) < -0.005).all()
    assert pivs[-1] <= 0.6
    assert np.median(results[-1].confidence) >= 0.8
