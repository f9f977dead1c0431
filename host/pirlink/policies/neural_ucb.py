"""NeuralUCB (Zhou, Li and Gu, ICML 2020) on the PIR paper's six arms and ten features."""

import numpy as np

from pirlink.samples import Float64Array
from pirnode.assessment import is_present
from pirnode.policies.base import Q16_ONE, Policy, SendOnce, Situation
from pirnode.policies.paper import ARMS

_FEATURE_COUNT = 10
_ADAM_DECAY_RATES = (0.9, 0.999)
_ADAM_EPSILON = 1e-8


class NeuralUcb(Policy):
    """Selects the arm with the highest upper confidence bound of a neural reward model.

    The network has one ReLU layer, shared by the arms, and one output per arm. An arm's bonus is
    `alpha * sqrt(g' Z^-1 g)`, where `g` is its output's gradient and `Z` accumulates `g g'`. As in
    the experiments of Zhou et al., `Z` is approximated by its diagonal. Unlike theirs, the network
    is trained incrementally: a few Adam steps per window, on minibatches of recent windows.

    Args:
        alpha: The weight of the confidence bonus, which `--exploration` scales.
        hidden_size: Number of hidden units.
        learning_rate: Adam's step size.
        step_count: Training steps per window.
        batch_size: Windows per minibatch.
        history_size: Number of recent windows that minibatches are drawn from.
    """

    rng: np.random.Generator

    def __init__(
        self,
        alpha: float = 0.05,
        hidden_size: int = 32,
        learning_rate: float = 0.005,
        step_count: int = 2,
        batch_size: int = 64,
        history_size: int = 4096,
    ) -> None:
        self._alpha = alpha * self.scale_exploration(Q16_ONE) / Q16_ONE
        self._learning_rate, self._step_count = learning_rate, step_count
        self._batch_size = batch_size
        self._weights = np.zeros((_FEATURE_COUNT + len(ARMS)) * hidden_size)
        # Views of `_weights`, with one column per hidden unit.
        self._input_weights, self._output_weights = np.split(
            self._weights.reshape(-1, hidden_size), [_FEATURE_COUNT]
        )
        scale = np.sqrt(2 / _FEATURE_COUNT)
        self._input_weights[:] = self.rng.normal(0, scale, self._input_weights.shape)
        self._input_precision = np.ones_like(self._input_weights)
        self._output_precision = np.ones_like(self._output_weights)
        self._moments = np.zeros((2, self._weights.size))
        self._update_count = self._window_count = 0
        self._contexts = np.zeros((history_size, _FEATURE_COUNT))
        self._arms = np.zeros(history_size, np.intp)
        self._rewards = np.zeros(history_size)
        self._context, self._arm = np.zeros(_FEATURE_COUNT), 0

    def choose(self, situation: Situation) -> SendOnce:
        context = self._context = _build_context(situation)
        hidden = np.maximum(context @ self._input_weights, 0)
        # The squared gradient of an output by the input weights is an outer product.
        hidden_gradients = np.square(self._output_weights * (hidden > 0))
        variances = hidden_gradients @ (np.square(context) @ (1 / self._input_precision))
        variances += (1 / self._output_precision) @ np.square(hidden)
        bounds = self._output_weights @ hidden + self._alpha * np.sqrt(variances)
        arm = self._arm = int(np.argmax(bounds))
        self._input_precision += np.outer(np.square(context), hidden_gradients[arm])
        self._output_precision[arm] += np.square(hidden)
        return ARMS[arm]

    def learn(self, reward: int) -> None:
        index = self._window_count % len(self._rewards)
        self._contexts[index], self._arms[index] = self._context, self._arm
        self._rewards[index] = reward / Q16_ONE
        self._window_count += 1
        stored_count = min(self._window_count, len(self._rewards))
        for _ in range(self._step_count):
            batch = self.rng.integers(stored_count, size=self._batch_size)
            contexts, arms = self._contexts[batch], self._arms[batch]
            hidden = np.maximum(contexts @ self._input_weights, 0)
            errors = (hidden * self._output_weights[arms]).sum(axis=1) - self._rewards[batch]
            output_errors = np.eye(len(ARMS))[arms] * errors[:, None] / self._batch_size
            hidden_errors = output_errors @ self._output_weights * (hidden > 0)
            self._apply_gradient(np.append(contexts.T @ hidden_errors, output_errors.T @ hidden))

    def _apply_gradient(self, gradient: Float64Array) -> None:
        """Take one Adam step (Kingma and Ba, 2015)."""
        self._update_count += 1
        decay_rates = np.array(_ADAM_DECAY_RATES)[:, None]
        self._moments += (1 - decay_rates) * (np.stack([gradient, gradient**2]) - self._moments)
        mean, mean_square = self._moments / (1 - decay_rates**self._update_count)
        self._weights -= self._learning_rate * mean / (np.sqrt(mean_square) + _ADAM_EPSILON)


def _build_context(situation: Situation) -> Float64Array:
    assessment = situation.found
    return np.array(
        [
            assessment.sqi_ecg / 100,
            assessment.sqi_ppg / 100,
            is_present(assessment.state_ecg),
            is_present(assessment.state_ppg),
            assessment.piv / 100,
            situation.snr_eighths_db / 160,
            situation.erasure_average / Q16_ONE,
            situation.link_bad,
            situation.battery_percent / 100,
            1,
        ]
    )
