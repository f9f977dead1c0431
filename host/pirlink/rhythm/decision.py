"""Converts the network's probabilities into a fine label, a coarse label or a deferral."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from pirlink.rhythm.labels import (
    AF,
    ASYSTOLE,
    GROUP_MEMBERSHIP,
    GROUP_OF,
    GROUPS,
    RHYTHMS,
    VENTRICULAR,
)
from pirlink.samples import Float32Array

Level = Literal["fine", "coarse", "deferred"]

# A window whose trust gate output is below this value is treated as noise.
MIN_TRUST = 0.5
_GROUP_MEMBERSHIP = np.array(GROUP_MEMBERSHIP, np.float32)
_CRITICAL_RHYTHMS = [VENTRICULAR, ASYSTOLE]
_NON_CRITICAL_WEIGHTS = 1 - _GROUP_MEMBERSHIP[GROUPS.index("critical")]
_NON_CRITICAL_WEIGHTS /= _NON_CRITICAL_WEIGHTS.sum()


@dataclass(frozen=True)
class Reading:
    """One window's rhythm classification.

    Attributes:
        rhythm: The most probable element of `RHYTHMS`, at every `level`.
        group: The coarse group of `rhythm`.
        level: "fine" if `rhythm` is reliable, "coarse" if only `group` is, otherwise "deferred".
        confidence: The calibrated probability that `rhythm` is correct.
        deferred: True if `level` is "deferred".
        explanation: The network's intermediate values; docs/guide/rhythm.md lists the keys.
    """

    rhythm: str
    group: str
    level: Level
    confidence: float
    deferred: bool
    explanation: dict[str, Any]


class SensorContact(NamedTuple):
    """Rule-based signal checks that override the network."""

    has_ecg: bool
    has_ppg: bool
    # Why an absence of beats may be a sensor fault; None if asystole is plausible.
    asystole_rejection_reason: str | None
    # Whether the detector accepted the beats of at least one sensor.
    has_beats: bool = True


class Decision(NamedTuple):
    probabilities: Float32Array
    level: Level
    # Why the level is not "fine".
    reason: str | None


def select_level(
    probabilities: Float32Array, threshold: float, trust: float, contact: SensorContact
) -> Decision:
    """Apply the sensor rules and AHSIM's confidence threshold (equations 32 to 36).

    Args:
        probabilities: The network's probability for each of `RHYTHMS`.
        threshold: The probability that a rhythm or a group must reach.
        trust: The trust gate's output, 0 to 1.
        contact: The window's signal checks.

    Returns:
        The probabilities without the rhythms that the rules exclude, the level, and its reason.
    """
    top_rhythm, deferral_reason = probabilities.argmax(), None
    if not contact.has_ecg and not contact.has_ppg:
        deferral_reason = "no signal"
    elif trust < MIN_TRUST:
        deferral_reason = "noise"
    elif not contact.has_ecg and top_rhythm in _CRITICAL_RHYTHMS:
        deferral_reason = "a critical rhythm in the PPG requires an ECG to confirm it"
    elif top_rhythm == ASYSTOLE:
        deferral_reason = contact.asystole_rejection_reason
    if trust < MIN_TRUST or not contact.has_ecg:
        probabilities = _exclude_rhythms(probabilities, _CRITICAL_RHYTHMS)
    elif contact.asystole_rejection_reason:
        probabilities = _exclude_rhythms(probabilities, [ASYSTOLE])
    best = int(probabilities.argmax())
    # Noise makes peaks irregular, and a PPG without pulses shows no rhythm at all.
    if not contact.has_beats and (best == AF or not contact.has_ecg):
        deferral_reason = deferral_reason or "no beats were found"
    if deferral_reason:
        return Decision(probabilities, "deferred", deferral_reason)
    if probabilities[best] >= threshold:
        return Decision(probabilities, "fine", None)
    group_mask = _GROUP_MEMBERSHIP[GROUPS.index(GROUP_OF[RHYTHMS[best]])]
    return Decision(
        probabilities, "coarse" if group_mask @ probabilities >= threshold else "deferred", "unsure"
    )


def _exclude_rhythms(probabilities: Float32Array, rhythms: list[int]) -> Float32Array:
    """Zero `rhythms`, and spread their probability evenly over the non-critical ones."""
    probabilities = probabilities + probabilities[rhythms].sum() * _NON_CRITICAL_WEIGHTS
    probabilities[rhythms] = 0
    return probabilities
