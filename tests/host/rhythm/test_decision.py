import numpy as np
import pytest

from pirlink.rhythm import RHYTHMS
from pirlink.rhythm.decision import SensorContact, select_level

GOOD_CONTACT = SensorContact(has_ecg=True, has_ppg=True, asystole_rejection_reason=None)


def create_probabilities(**probabilities):
    return np.array([probabilities.get(name, 0) for name in RHYTHMS], np.float32)


@pytest.mark.parametrize(
    ("probabilities", "level"),
    [
        (create_probabilities(af=0.9, regular=0.1), "fine"),
        (create_probabilities(af=0.5, tachycardia=0.4, regular=0.1), "coarse"),
        (create_probabilities(af=0.6, regular=0.4), "deferred"),
    ],
)
def test_low_confidence_selects_coarse_then_deferred(probabilities, level):
    decision = select_level(probabilities, 0.8, 1, GOOD_CONTACT)
    assert decision.level == level
    assert RHYTHMS[decision.probabilities.argmax()] == "af"


@pytest.mark.parametrize(
    ("rhythm", "has_ecg", "level"),
    [("af", True, "deferred"), ("tachycardia", False, "deferred"), ("ventricular", True, "fine")],
)
def test_window_without_beats_is_never_af(rhythm, has_ecg, level):
    contact = SensorContact(has_ecg, True, None, has_beats=False)
    assert select_level(create_probabilities(**{rhythm: 1}), 0.8, 1, contact).level == level


def test_low_trust_defers_regardless_of_confidence():
    assert select_level(create_probabilities(regular=1), 0.8, 0.2, GOOD_CONTACT)[1:] == (
        "deferred",
        "noise",
    )


@pytest.mark.parametrize(
    ("trust", "contact"),
    [
        (0.2, GOOD_CONTACT),
        (1, SensorContact(True, True, "off")),
        (1, SensorContact(False, True, None)),
    ],
)
def test_rejected_asystole_does_not_select_another_critical_rhythm(trust, contact):
    decision = select_level(
        create_probabilities(asystole=0.9, ventricular=0.1), 0.8, trust, contact
    )
    assert decision.level == "deferred"
    assert RHYTHMS[decision.probabilities.argmax()] not in ("asystole", "ventricular")
    assert decision.probabilities.sum() == pytest.approx(1)
