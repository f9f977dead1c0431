"""The LinUCB bandit that chooses the PPG's level. See docs/guide/saving-energy.md."""

from array import array

from pirnode.assessment import GOOD, LEAD_OFF, Assessment
from pirnode.bandit import Bandit
from pirnode.policies.base import Q16_ONE, Policy, Situation
from pirnode.window import PPG_FULL, PPG_LOW, PPG_OFF
from pirnode.wire import session_config

# A reward of 1 is a confident heart rate in a window that would have had none. It is worth this
# much energy with a full battery, and half as much with an empty one.
_REWARD_ENERGY_UJ = 170_000
# The value of a cross-check grows with the windows since the last PPG, up to twice this many.
_STALE_WINDOWS = 64
# Its value at _STALE_WINDOWS in hundredths, and its addition for an irregular or extreme rhythm.
_CROSS_CHECK_VALUE = 12
_ABNORMAL_RHYTHM_VALUE = 16
# The assumed share of the full level's information that the low level gives, until it is tried.
_LOW_LEVEL_PERCENT = 85

# The prior weights of the information, in hundredths, for the features
#   1, ECG doubt, ECG noise, its rise, recent ECG failures, lead-off, motion, staleness,
#   staleness x abnormal rhythm.
# The last two features are the energy costs of the low and the full level.
_INFORMATION_PRIOR = (0, 50, 0, 5, 15, 20, 2, _CROSS_CHECK_VALUE, _ABNORMAL_RHYTHM_VALUE)
_FEATURE_COUNT = len(_INFORMATION_PRIOR) + 2
_COST_FEATURE = len(_INFORMATION_PRIOR) - PPG_LOW
_PRIOR_STRENGTH = 8
_ALPHA = Q16_ONE // 20
_FORGET_INTERVAL_WINDOWS = 16
_FORGET_SHIFT = 6

_FULL_MOTION_MG = 500
# In 0.1 bpm.
_MIN_NORMAL_HR = 450
_MAX_NORMAL_HR = 1300
# An interval is irregular if it differs from the previous one by more than 1/8.
_IRREGULARITY_DIVISOR = 8


def compute_abnormality(assessment: Assessment) -> int:
    """Return 100 for an extreme heart rate, or else the percentage of irregular beat intervals."""
    if assessment.hr and not _MIN_NORMAL_HR < assessment.hr < _MAX_NORMAL_HR:
        return 100
    beats, irregular_count = assessment.beats, 0
    for index in range(2, assessment.beat_count):
        interval = beats[index] - beats[index - 1]
        change = abs(interval - beats[index - 1] + beats[index - 2])
        irregular_count += _IRREGULARITY_DIVISOR * change > interval
    return 100 * irregular_count // max(1, assessment.beat_count - 2)


class SensingLearner(Policy):
    """Has one arm per level, whose reward is the information that it adds less its energy.

    A window without the PPG still trains the other arms: the ECG's confidence bounds what the PPG
    could have added, and the PPG's latest confidence estimates how much of that it would have.
    """

    def __init__(self) -> None:
        self._bandit = Bandit(PPG_FULL + 1, _FEATURE_COUNT, _PRIOR_STRENGTH)
        for level, percent in ((PPG_LOW, _LOW_LEVEL_PERCENT), (PPG_FULL, 100)):
            weights = [weight * percent * Q16_ONE // 10000 for weight in _INFORMATION_PRIOR]
            prior = array("i", weights + [0, 0])
            prior[_COST_FEATURE + level] = -Q16_ONE
            self._bandit.set_prior(level, prior)
        self._context = array("i", [Q16_ONE] + [0] * (_FEATURE_COUNT - 1))
        self._window_count = 0
        # Hundredths. The averages are exponential.
        self._ppg_confidence = 100
        self._average_noise = self._average_failure = self._cross_check_value = 0

    def choose_level(self, situation: Situation, min_level: int) -> int:
        """Learn from the window that has closed, and return a level of at least `min_level`."""
        if self._window_count:
            self._update_arms(situation)
        self._window_count += 1
        if not self._window_count % _FORGET_INTERVAL_WINDOWS:
            self._bandit.forget(_FORGET_SHIFT)
        self._update_context(situation)
        allowed_mask = (2 << PPG_FULL) - (1 << min_level)
        return self._bandit.choose(self._context, self.scale_exploration(_ALPHA), allowed_mask)

    def _update_arms(self, situation: Situation) -> None:
        assessment, used_level = situation.found, situation.ppg_level
        if used_level != PPG_OFF:
            self._ppg_confidence = assessment.confidence_ppg
        value = 100 - assessment.confidence_ecg + self._cross_check_value
        information = value * self._ppg_confidence * (Q16_ONE // 16) // 625
        self._bandit.update(PPG_OFF, self._context, 0)
        for level in (PPG_LOW, PPG_FULL):
            if used_level in (PPG_OFF, level):
                percent = _LOW_LEVEL_PERCENT if used_level < level < PPG_FULL else 100
                cost = self._context[_COST_FEATURE + level]
                self._bandit.update(level, self._context, information * percent // 100 - cost)

    def _update_context(self, situation: Situation) -> None:
        assessment, config, context = situation.found, self.config, self._context
        noise = 100 - assessment.sqi_ecg
        if self._window_count == 1:
            self._average_noise = noise
        has_failed = assessment.state_ecg != GOOD
        self._average_failure = (3 * self._average_failure + 100 * has_failed) // 4
        staleness = 100 * min(situation.windows_since_ppg, 2 * _STALE_WINDOWS) // _STALE_WINDOWS
        abnormal_staleness = staleness * compute_abnormality(assessment) // 100
        self._cross_check_value = (
            staleness * _CROSS_CHECK_VALUE + abnormal_staleness * _ABNORMAL_RHYTHM_VALUE
        ) // 100
        if not config.flags & session_config.HIDE_PIV:
            context[1] = (100 - assessment.confidence_ecg) * Q16_ONE // 100
            context[2] = noise * Q16_ONE // 100
            context[3] = max(0, noise - self._average_noise) * Q16_ONE // 100
            context[4] = self._average_failure * Q16_ONE // 100
            context[5] = (assessment.state_ecg == LEAD_OFF) * Q16_ONE
        self._average_noise = (3 * self._average_noise + noise) // 4
        motion_mg = max(0, min(assessment.motion_mg, _FULL_MOTION_MG))
        context[6] = motion_mg * Q16_ONE // _FULL_MOTION_MG
        context[7] = staleness * Q16_ONE // 100
        context[8] = abnormal_staleness * Q16_ONE // 100
        is_battery_hidden = config.flags & session_config.HIDE_ENERGY
        weight_percent = 200 - (100 if is_battery_hidden else situation.battery_percent)
        for level in (PPG_LOW, PPG_FULL):
            cost = (config.ppg_energies_uj[level] << 12) // (_REWARD_ENERGY_UJ >> 4)
            context[_COST_FEATURE + level] = cost * weight_percent // 100
