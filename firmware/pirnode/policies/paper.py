"""The six arms, two learners and four baselines of PIR (Krishnan K. et al., arXiv:2609.00435)."""

from array import array

from pirnode.assessment import is_present
from pirnode.bandit import Bandit
from pirnode.policies.base import Q16_ONE, Policy, SendOnce, Situation
from pirnode.wire import session_config
from pirnode.wire.session_config import SessionConfig

# Arm 2 n is the n-th redundancy level with local inference; arm 2 n + 1 is the same with edge.
ARMS = tuple(
    SendOnce(f"R{repair} {'edge' if edge else 'local'}", repair, edge)
    for repair in (2, 8, 20)
    for edge in (False, True)
)
_ALL_ARMS_MASK = (1 << len(ARMS)) - 1
_FEATURE_COUNT = 10
_ALPHA = 3 * Q16_ONE // 10
# The square root of the noise variance 0.05, in Q16.
_SIGMA = 14654
# The highest Q16 erasure probabilities at which R = 2 and R = 8 decode with probability 0.99.
SAFE_ERASURE = (860, 6104)


class LinUcb(Policy):
    """Selects an arm by LinUCB on the paper's ten features."""

    def __init__(self, config: SessionConfig) -> None:
        super().__init__(config)
        self._bandit = Bandit(len(ARMS), _FEATURE_COUNT)
        self._bandit.seed(config.seed)
        self.context = array("i", [0] * (_FEATURE_COUNT - 1) + [Q16_ONE])
        self._arm = 0

    def choose(self, situation: Situation) -> SendOnce:
        context, assessment, flags = self.context, situation.found, self.config.flags
        if not flags & session_config.HIDE_PIV:
            context[0] = assessment.sqi_ecg * Q16_ONE // 100
            context[1] = assessment.sqi_ppg * Q16_ONE // 100
            context[2] = is_present(assessment.state_ecg) * Q16_ONE
            context[3] = is_present(assessment.state_ppg) * Q16_ONE
            context[4] = assessment.piv * Q16_ONE // 100
        if not flags & session_config.HIDE_WIRELESS:
            context[5] = situation.snr_eighths_db * Q16_ONE // 160
            context[6] = situation.erasure_average
            context[7] = situation.link_bad * Q16_ONE
        if not flags & session_config.HIDE_ENERGY:
            context[8] = situation.battery_percent * Q16_ONE // 100
        self._arm = self._select_arm()
        return ARMS[self._arm]

    def learn(self, reward: int) -> None:
        self._bandit.update(self._arm, self.context, reward)

    def _select_arm(self) -> int:
        return self._bandit.choose(self.context, self.scale_exploration(_ALPHA), _ALL_ARMS_MASK)


class Thompson(LinUcb):
    """Selects an arm by Thompson sampling on the same features."""

    def _select_arm(self) -> int:
        return self._bandit.sample(self.context, self.scale_exploration(_SIGMA), _ALL_ARMS_MASK)


class Heuristic(Policy):
    """Selects the redundancy from the average erasure rate, and edge from 50 % charge up."""

    def choose(self, situation: Situation) -> SendOnce:
        if situation.battery_percent < 15:
            return ARMS[0]
        erasure = situation.erasure_average
        level = (erasure > SAFE_ERASURE[0]) + (erasure > SAFE_ERASURE[1])
        return ARMS[2 * level + (situation.battery_percent >= 50)]


class FixedArm(Policy):
    """Always selects the arm that belongs to the configured policy name."""

    def choose(self, situation: Situation) -> SendOnce:
        return ARMS[_FIXED_ARMS[self.config.policy]]


_FIXED_ARMS = {"fixed-rate": 2, "always-local": 4, "always-edge": 5}
POLICY_CLASSES: dict[str, type[Policy]] = dict.fromkeys(_FIXED_ARMS, FixedArm)
POLICY_CLASSES.update({"linucb": LinUcb, "thompson": Thompson, "heuristic": Heuristic})
