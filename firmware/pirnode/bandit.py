"""A linear contextual bandit in fixed point, with one ridge-regression posterior per arm.

`choose` is LinUCB with disjoint models (Li et al. 2010), and `sample` is Thompson sampling with
linear payoffs (Agrawal and Goyal 2013).

Numbers are Q16 (65536 is 1.0). A context is an `array("i")` with one item per feature. Features
saturate at +-2 and rewards at +-8. No method allocates. An argument that is out of range raises
ValueError.
"""

from array import array

import pircore


class Bandit:
    """The posteriors of all arms.

    Args:
        arms: Number of arms, 1 to 8.
        features: Number of features in a context, 1 to 12.
        ridge: Weight of the prior in observations, 1 to 1024.
    """

    def __init__(self, arms: int, features: int, ridge: int = 1) -> None:
        self._state = bytearray(pircore.bandit_get_state_bytes(arms, features))
        pircore.bandit_init(self._state, arms, features, ridge)

    def seed(self, seed: int) -> None:
        """Seed the random number generator that `sample` uses."""
        pircore.bandit_seed(self._state, seed)

    def set_prior(self, arm: int, weights: "array[int]") -> None:
        """Set the initial Q16 weights of `arm`, one per feature. The default is all zeros."""
        pircore.bandit_set_weights(self._state, arm, weights)

    def estimate(self, arm: int, context: "array[int]") -> int:
        """Return the expected Q16 reward of `arm` in `context`."""
        return pircore.bandit_estimate(self._state, arm, context)

    def choose(self, context: "array[int]", alpha_q16: int, allowed_mask: int) -> int:
        """Select an arm by LinUCB.

        Args:
            context: The Q16 features.
            alpha_q16: Width of the confidence bound, in standard deviations.
            allowed_mask: Bit n is set if arm n may be selected.

        Returns:
            The index of the allowed arm with the highest upper confidence bound.
        """
        return pircore.bandit_choose(self._state, context, alpha_q16, allowed_mask, 0)

    def sample(self, context: "array[int]", sigma_q16: int, allowed_mask: int) -> int:
        """Select an arm by Thompson sampling.

        Args:
            context: The Q16 features.
            sigma_q16: Standard deviation of the reward noise.
            allowed_mask: Bit n is set if arm n may be selected.

        Returns:
            The index of the allowed arm with the highest sampled reward.
        """
        return pircore.bandit_choose(self._state, context, sigma_q16, allowed_mask, 1)

    def update(self, arm: int, context: "array[int]", reward: int) -> None:
        """Add the observation that `arm` earned the Q16 `reward` in `context`."""
        pircore.bandit_update(self._state, arm, context, reward)

    def forget(self, shift: int) -> None:
        """Move each arm's covariance 2**-shift of the way to the prior's. Weights are unchanged."""
        pircore.bandit_forget(self._state, shift)
