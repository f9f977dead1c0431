"""The oracle policy: an upper bound for the paper's policies, which needs the channel's state."""

from pirnode.policies.base import Policy, SendOnce, Situation


class Oracle(Policy):
    """Selects the paper's arm with the highest expected reward.

    Attributes:
        inputs: Each arm's true decoding probability, then each arm's penalty, in Q16. The host
            sets them before every window.
    """

    inputs: tuple[int, ...] = (0,) * 12

    def choose(self, situation: Situation) -> SendOnce:
        from pirnode.policies.paper import ARMS

        piv, inputs = situation.found.piv, self.inputs
        rewards = [piv * inputs[arm] // 100 - inputs[len(ARMS) + arm] for arm in range(len(ARMS))]
        return ARMS[rewards.index(max(rewards))]
