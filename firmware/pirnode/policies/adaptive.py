"""The adaptive link's policies: a LinUCB bandit, and a fixed rule as its baseline."""

from array import array

from pirnode.bandit import Bandit
from pirnode.loss_estimator import Q8_ONE
from pirnode.policies.base import EMERGENCY_PRIORITY, MAX_SPARE, Q16_ONE, Deliver, Policy, Situation
from pirnode.window import PPG_FULL, PPG_OFF
from pirnode.wire import session_config
from pirnode.wire.session_config import SessionConfig

_VITALS_ONLY_PLAN = Deliver("vitals alone", waveform=False)

# Each arm: its name; spare symbols as a percentage of the expected losses; `hold_above`; and the
# prior weights, in hundredths, of the features
#   1, value, value x loss, value x recent_loss, cost, cost x loss, cost x battery used.
_ARMS = (
    ("lean", 0, 80, (0, 100, -30, -10, -100, -150, -100)),
    ("padded", 100, 80, (0, 100, -30, -10, -100, -170, -100)),
    ("generous", 200, 80, (0, 100, -30, -10, -100, -260, -100)),
    ("thrifty", 0, 50, (0, 100, -50, -20, -100, -80, -100)),
    ("hold", 0, 0, (-1, 25, 0, 0, -100, 0, -100)),
)
_VITALS_ONLY_ARM = len(_ARMS)
_VITALS_ONLY_PRIOR = (-1, 0, 0, 0, 0, 0, 0)
# An emergency may use only the arms with the highest `hold_above`.
_EMERGENCY_ARM_MASK = 0b111
# Rewards under loss have high variance, so with a weaker prior, noise selects the padding arms.
_PRIOR_STRENGTH = 64
_ALPHA = 3 * Q16_ONE // 10
# Forgetting 1/64 every 16 windows gives a time constant of about two hours.
_FORGET_INTERVAL_WINDOWS = 16
_FORGET_SHIFT = 6
# Substitutes for features that an ablation hides.
_DEFAULT_PRIORITY = 67
_DEFAULT_SYMBOL_COUNT = 13
# The rule runs the PPG after an ECG confidence below this, and after this many windows without it.
_RULE_MIN_CONFIDENCE = 80
_RULE_MAX_OFF_WINDOWS = 64


def _compute_spare_percent(percent_of_losses: int, loss_rate: int) -> int:
    """Return the `spare` that covers `percent_of_losses` of those expected at Q8 `loss_rate`."""
    return min(MAX_SPARE, percent_of_losses * loss_rate // max(Q8_ONE - loss_rate, 1))


def _can_omit_waveform(config: SessionConfig, situation: Situation) -> bool:
    return config.waveform == session_config.WORTHWHILE and situation.worth < EMERGENCY_PRIORITY


def _compute_cost(config: SessionConfig, symbol_count: int) -> int:
    """Return the Q16 energy cost of `symbol_count` frames, limited to the feature range."""
    cost = symbol_count * (config.packet_cost >> 2) >> session_config.COST_SHIFT - 18
    return min(2 * Q16_ONE, cost)


class Adaptive(Policy):
    """Selects the first burst's redundancy and the hold threshold by LinUCB."""

    def __init__(self, config: SessionConfig) -> None:
        super().__init__(config)
        priors = [arm[3] for arm in _ARMS] + [_VITALS_ONLY_PRIOR]
        self._bandit = Bandit(len(priors), len(_VITALS_ONLY_PRIOR), _PRIOR_STRENGTH)
        for arm, prior in enumerate(priors):
            self._bandit.set_prior(arm, array("i", [weight * Q16_ONE // 100 for weight in prior]))
        self._plans = [Deliver(arm[0], hold_above=arm[2]) for arm in _ARMS]
        self._context = array("i", [Q16_ONE] * len(_VITALS_ONLY_PRIOR))
        self._arm = -1
        self._forget_countdown = _FORGET_INTERVAL_WINDOWS

    def choose(self, situation: Situation) -> Deliver:
        config, context, estimator = self.config, self._context, situation.forecast
        if config.waveform == session_config.NEVER:
            return _VITALS_ONLY_PLAN
        flags = config.flags
        priority = _DEFAULT_PRIORITY if flags & session_config.HIDE_PIV else situation.worth
        loss_rate = 0 if flags & session_config.HIDE_WIRELESS else estimator.loss
        recent_loss = 0 if flags & session_config.HIDE_WIRELESS else estimator.recent_loss
        used_percent = 0 if flags & session_config.HIDE_ENERGY else 100 - situation.battery_percent
        is_size_hidden = flags & session_config.HIDE_COMPUTE
        symbol_count = _DEFAULT_SYMBOL_COUNT if is_size_hidden else situation.symbols()
        value = context[1] = min(priority, 100) * Q16_ONE // 100
        context[2] = value * loss_rate // Q8_ONE
        context[3] = value * recent_loss // Q8_ONE
        cost = context[4] = _compute_cost(config, symbol_count)
        context[5] = cost * loss_rate // Q8_ONE
        context[6] = cost * used_percent // 100

        allowed_mask = (1 << _VITALS_ONLY_ARM + _can_omit_waveform(config, situation)) - 1
        if situation.worth == EMERGENCY_PRIORITY:
            allowed_mask = _EMERGENCY_ARM_MASK
        arm = self._arm = self._bandit.choose(context, self.scale_exploration(_ALPHA), allowed_mask)
        if arm == _VITALS_ONLY_ARM:
            return _VITALS_ONLY_PLAN
        plan = self._plans[arm]
        plan.spare = _compute_spare_percent(_ARMS[arm][1], loss_rate)
        return plan

    def learn(self, reward: int) -> None:
        if self._arm < 0:
            return
        self._bandit.update(self._arm, self._context, reward)
        self._forget_countdown -= 1
        if not self._forget_countdown:
            self._forget_countdown = _FORGET_INTERVAL_WINDOWS
            self._bandit.forget(_FORGET_SHIFT)


class Rule(Policy):
    """Adds 25 % of the expected losses, and may omit a waveform whose cost exceeds its value."""

    def __init__(self, config: SessionConfig) -> None:
        super().__init__(config)
        self._plan = Deliver("rule", hold_above=80)

    def choose_ppg_level(self, situation: Situation) -> int:
        is_doubtful = situation.found.confidence_ecg < _RULE_MIN_CONFIDENCE
        is_stale = situation.windows_since_ppg >= _RULE_MAX_OFF_WINDOWS
        return PPG_FULL if is_doubtful or is_stale else PPG_OFF

    def choose(self, situation: Situation) -> Deliver:
        config = self.config
        if config.waveform == session_config.NEVER:
            return _VITALS_ONLY_PLAN
        value = situation.worth * Q16_ONE // 100
        exceeds_value = _compute_cost(config, situation.symbols()) > value
        if exceeds_value and _can_omit_waveform(config, situation):
            return _VITALS_ONLY_PLAN
        self._plan.spare = _compute_spare_percent(25, situation.forecast.loss)
        return self._plan
