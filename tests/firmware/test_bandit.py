"""The fixed-point bandit against a float64 reference."""

from array import array

import numpy as np
import pytest
from scipy.stats import norm

from pirnode.bandit import Bandit

Q16_ONE = 65536
ARM_COUNT, FEATURE_COUNT, ALL_ARMS_MASK = 6, 10, 0b111111


def to_q16(values):
    return array("i", np.rint(np.asarray(values) * Q16_ONE).astype(np.int32).tobytes())


def generate_contexts(rng, count, is_collinear):
    """Return contexts that are exact in Q16. If `is_collinear`, three features equal the bias."""
    x = rng.random((count, FEATURE_COUNT))
    x[:, [2, 3, 7]] = x[:, [2, 3, 7]] < 0.8
    x[:, 9] = 1
    if is_collinear:
        x[:, [2, 3, 8]] = 1
    return np.rint(x * Q16_ONE) / Q16_ONE


class BanditWithReference:
    """A Bandit and a float64 reference that solves the normal equations at every step."""

    def __init__(self, ridge=1, prior=0.0):
        self.rng = np.random.default_rng(ridge)
        self.true_weights = self.rng.normal(0, 0.03, (ARM_COUNT, FEATURE_COUNT))
        self.bandit = Bandit(ARM_COUNT, FEATURE_COUNT, ridge)
        self.gram = np.tile(ridge * np.eye(FEATURE_COUNT), (ARM_COUNT, 1, 1))
        self.moment = np.full((ARM_COUNT, FEATURE_COUNT), ridge * prior)
        for arm in range(ARM_COUNT):
            self.bandit.set_prior(arm, to_q16([prior] * FEATURE_COUNT))

    def train_arm(self, arm, x):
        rewards = np.rint((x @ self.true_weights[arm] + self.rng.normal(0, 0.2, len(x))) * Q16_ONE)
        for context, reward in zip((x * Q16_ONE).astype(np.int32), rewards.tolist(), strict=True):
            self.bandit.update(arm, context, int(reward))
        self.gram[arm] += x.T @ x
        self.moment[arm] += x.T @ rewards / Q16_ONE

    def compute_posterior(self, x):
        leverage = np.linalg.solve(self.gram, x)
        return (leverage * self.moment).sum(axis=1), np.sqrt(leverage @ x)

    def measure_max_regret(self, window_count, is_collinear):
        """Run LinUCB, and return the largest gap between the best and the chosen float score."""
        max_regret = 0
        for x in generate_contexts(self.rng, window_count, is_collinear):
            mean, deviation = self.compute_posterior(x)
            scores = mean + 0.3 * deviation
            arm = self.bandit.choose(to_q16(x), round(0.3 * Q16_ONE), ALL_ARMS_MASK)
            assert self.bandit.estimate(arm, to_q16(x)) / Q16_ONE == pytest.approx(
                mean[arm], abs=1e-4
            )
            max_regret = max(max_regret, scores.max() - scores[arm])
            self.train_arm(arm, x[None])
        return max_regret


@pytest.mark.parametrize(("ridge", "prior"), [(1, 0.0), (7, 0.25), (1024, -0.5)])
def test_choices_match_float64(ridge, prior):
    model = BanditWithReference(ridge, prior)
    assert model.measure_max_regret(1500, is_collinear=True) < 1e-4
    assert model.measure_max_regret(1500, is_collinear=False) < 1e-4


def test_choices_match_float64_after_a_million_collinear_updates_of_one_arm():
    model = BanditWithReference()
    model.true_weights[0] += 0.03
    model.train_arm(0, generate_contexts(model.rng, 1_000_000, is_collinear=True))
    for arm in range(1, ARM_COUNT):
        model.train_arm(arm, generate_contexts(model.rng, 5000, is_collinear=True))
    assert model.measure_max_regret(1500, is_collinear=True) < 1e-4
    assert model.measure_max_regret(1500, is_collinear=False) < 1e-4


def test_maximum_size_with_saturated_inputs_matches_float64():
    rng = np.random.default_rng(0)
    bandit = Bandit(8, 12)
    x = rng.choice([-2.0, 2.0], (300, 12))
    rewards = rng.choice([-8, 8], 300)
    for count in range(1, 301):
        # Features and rewards beyond their limits saturate.
        bandit.update(7, to_q16(x[count - 1] * 1000), int(rewards[count - 1]) * Q16_ONE * 1000)
        weights = np.linalg.solve(
            np.eye(12) + x[:count].T @ x[:count], x[:count].T @ rewards[:count]
        )
        assert bandit.estimate(7, to_q16(x[0])) / Q16_ONE == pytest.approx(weights @ x[0], abs=1e-4)


def test_thompson_selection_rate_matches_the_posterior_probability():
    model = BanditWithReference()
    model.train_arm(0, generate_contexts(model.rng, 30, is_collinear=False))
    model.train_arm(1, generate_contexts(model.rng, 8, is_collinear=False))
    x = generate_contexts(model.rng, 1, is_collinear=False)[0]
    mean, deviation = model.compute_posterior(x)
    sigma = abs(mean[1] - mean[0]) / np.hypot(*deviation[:2])
    selected_arms = [
        model.bandit.sample(to_q16(x), round(sigma * Q16_ONE), 0b11) for _ in range(20_000)
    ]
    assert np.mean(selected_arms) == pytest.approx(norm.cdf(np.sign(mean[1] - mean[0])), abs=0.01)


def test_seed_determines_the_samples():
    def draw_arms(seed):
        bandit = Bandit(ARM_COUNT, 1)
        bandit.seed(seed)
        return [bandit.sample(to_q16([1]), Q16_ONE, ALL_ARMS_MASK) for _ in range(50)]

    assert draw_arms(1) == draw_arms(1) != draw_arms(2)


def test_forgetting_matches_float64_and_tracks_a_reward_change():
    rng = np.random.default_rng(0)
    bandit = Bandit(1, FEATURE_COUNT, 4)
    prior = np.eye(FEATURE_COUNT) / 4
    covariance, weights = prior.copy(), np.zeros(FEATURE_COUNT)
    for window, x in enumerate(generate_contexts(rng, 30_000, is_collinear=True)):
        reward = 1 if window < 29_500 else -1
        bandit.update(0, to_q16(x), reward * Q16_ONE)
        bandit.forget(10)
        leverage = covariance @ x
        weights += leverage * (reward - weights @ x) / (1 + leverage @ x)
        covariance -= np.outer(leverage, leverage) / (1 + leverage @ x)
        covariance += (prior - covariance) / 1024
    assert bandit.estimate(0, to_q16(x)) / Q16_ONE == pytest.approx(weights @ x, abs=1e-4)
    assert weights @ x == pytest.approx(-1, abs=0.05)


def test_only_allowed_arms_are_chosen():
    bandit = Bandit(ARM_COUNT, 1)
    bandit.set_prior(2, to_q16([1]))
    assert bandit.choose(to_q16([1]), Q16_ONE, ALL_ARMS_MASK) == 2
    assert bandit.choose(to_q16([1]), Q16_ONE, 0b101000) == 3
    assert {bandit.sample(to_q16([1]), Q16_ONE, 0b101000) for _ in range(50)} == {3, 5}


@pytest.mark.parametrize(
    "invalid_call",
    [
        lambda: Bandit(9, 1),
        lambda: Bandit(1, 13),
        lambda: Bandit(1, 1, ridge=0),
        lambda: Bandit(2, 1).update(2, to_q16([1]), 0),
        lambda: Bandit(2, 1).update(0, to_q16([1, 1]), 0),
        lambda: Bandit(2, 1).choose(to_q16([1]), Q16_ONE, 0b100),
        lambda: Bandit(2, 1).forget(32),
    ],
)
def test_invalid_arguments_raise_value_error(invalid_call):
    with pytest.raises(ValueError):
        invalid_call()
