import numpy as np
import pytest

from pirlink.physiology.pulse_arrival import compute_pulse_arrival_ms

QRS_TIMES_S = np.arange(0.5, 7.5, 0.8)


def render_pulses(feet_s):
    """Return pulses that rise linearly for 120 ms from each foot."""
    offsets_s = np.arange(1000)[:, None] / 125 - feet_s
    pulses = np.interp(offsets_s, (0, 0.12, 0.45), (0, 1000, 0)).sum(1)
    return np.rint(1500 + pulses).astype(np.int32)


@pytest.mark.parametrize("is_inverted", [False, True])
@pytest.mark.parametrize("delay_ms", [180, 243, 610])
def test_delay_is_measured_to_the_foot(delay_ms, is_inverted):
    feet_s = QRS_TIMES_S + delay_ms / 1000
    ppg = 4095 - render_pulses(feet_s) if is_inverted else render_pulses(feet_s)
    actual = compute_pulse_arrival_ms(QRS_TIMES_S, feet_s + 0.06, ppg, is_inverted)
    assert actual == pytest.approx(delay_ms, abs=2)


def test_unrelated_pulses_have_no_delay():
    feet_s = np.arange(0.6, 7.5, 0.67)
    assert (
        compute_pulse_arrival_ms(QRS_TIMES_S, feet_s + 0.06, render_pulses(feet_s), False) is None
    )
