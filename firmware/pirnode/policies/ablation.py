"""Hides feature groups from a user's policy, for `compare --ablate`."""

from pirnode.loss_estimator import LossEstimator
from pirnode.policies.base import Situation
from pirnode.wire import session_config

_NEUTRAL_PRIORITY = 67
_NEUTRAL_SYMBOL_COUNT = 13
_NEUTRAL_SNR_EIGHTHS_DB = 18 * 8
_QUALITY_ATTRIBUTES = ("sqi_ecg", "sqi_ppg", "piv", "hr_confidence", "state_ecg", "state_ppg")
_LINK_ATTRIBUTES = ("link_bad", "erasure_average", "rssi_dbm")


class _Overlay:
    """Has the attributes of `target`, except for those in `overrides`."""

    def __init__(self, target: object, overrides: "dict[str, object]") -> None:
        self._target = target
        self._overrides = overrides

    def __getattr__(self, name: str) -> object:
        return self._overrides[name] if name in self._overrides else getattr(self._target, name)


def hide_features(situation: Situation, flags: int) -> Situation:
    """Return a view of `situation` in which the groups that `flags` hides are constants."""
    overrides: dict[str, object] = {}
    if flags & session_config.HIDE_PIV:
        overrides["worth"] = _NEUTRAL_PRIORITY
        overrides["found"] = _Overlay(situation.found, dict.fromkeys(_QUALITY_ATTRIBUTES, 0))
    if flags & session_config.HIDE_WIRELESS:
        overrides.update(dict.fromkeys(_LINK_ATTRIBUTES, 0))
        overrides["snr_eighths_db"] = _NEUTRAL_SNR_EIGHTHS_DB
        overrides["forecast"] = LossEstimator()
    if flags & session_config.HIDE_ENERGY:
        overrides["battery_percent"] = 100
    if flags & session_config.HIDE_COMPUTE:
        overrides["symbols"] = lambda: _NEUTRAL_SYMBOL_COUNT
    return _Overlay(situation, overrides) if overrides else situation  # type: ignore[return-value]
