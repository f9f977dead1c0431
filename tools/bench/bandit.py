"""Counts the instructions of LinUCB on the emulated Cortex-M4: fixed point against floats."""

import json

from tools.build import run_script
from tools.markdown import write_table

# Both implementations have the paper's 6 arms and 10 features, and receive the same updates.
_SCRIPT = """
import math
from array import array

import profiler
from pirnode.bandit import Bandit

ARM_COUNT, FEATURE_COUNT, WINDOW_COUNT, Q16_ONE = 6, 10, 200, 65536


class FloatBandit:
    def __init__(self):
        indices = range(FEATURE_COUNT)
        self.weights = [[0.0] * FEATURE_COUNT for _ in range(ARM_COUNT)]
        self.inverses = [
            [[float(i == j) for j in indices] for i in indices] for _ in range(ARM_COUNT)
        ]

    def choose(self, x, alpha):
        scores = []
        for weights, inverse in zip(self.weights, self.inverses):
            leverage = [dot_product(row, x) for row in inverse]
            scores.append(dot_product(weights, x) + alpha * math.sqrt(dot_product(leverage, x)))
        return scores.index(max(scores))

    def update(self, arm, x, reward):
        weights, inverse = self.weights[arm], self.inverses[arm]
        leverage = [dot_product(row, x) for row in inverse]
        scale, residual = 1 / (1 + dot_product(leverage, x)), reward - dot_product(weights, x)
        for i in range(FEATURE_COUNT):
            gain, row = leverage[i] * scale, inverse[i]
            weights[i] += gain * residual
            for j in range(FEATURE_COUNT):
                row[j] -= gain * leverage[j]


def dot_product(a, b):
    total = 0.0
    for i in range(FEATURE_COUNT):
        total += a[i] * b[i]
    return total


def generate_random_integers(state=1):
    while True:
        state = state * 75 % 65537
        yield state


fixed, floating, rng = Bandit(ARM_COUNT, FEATURE_COUNT), FloatBandit(), generate_random_integers()
totals, match_count = [0] * 4, 0
for _ in range(WINDOW_COUNT):
    context = array("i", [next(rng) for _ in range(FEATURE_COUNT - 1)] + [Q16_ONE])
    x = [value / Q16_ONE for value in context]
    arm = fixed.choose(context, 19661, 63)
    match_count += arm == floating.choose(x, 0.3)
    reward = context[arm] // 2 + next(rng) // 8
    totals[0] += profiler.count_instructions(fixed.choose, context, 19661, 63)
    totals[1] += profiler.count_instructions(fixed.update, arm, context, reward)
    totals[2] += profiler.count_instructions(floating.choose, x, 0.3)
    totals[3] += profiler.count_instructions(floating.update, arm, x, reward / Q16_ONE)
print([100 * match_count // WINDOW_COUNT] + [total // WINDOW_COUNT for total in totals])
"""


def main() -> None:
    match_percent, *counts = json.loads(run_script("qemu", _SCRIPT))
    assert match_percent >= 99
    fixed, floating = ([*pair, sum(pair)] for pair in (counts[:2], counts[2:]))
    rows = [
        [call, f"{fixed_count:,}", f"{float_count:,}", f"{float_count / fixed_count:.0f}"]
        for call, fixed_count, float_count in zip(
            ("Choice", "Update", "Both"), fixed, floating, strict=True
        )
    ]
    print("LinUCB on the emulated Cortex-M4: instructions, excluding garbage collection\n")
    write_table("bandit", ["Call", "pirlink", "MicroPython floats", "Ratio"], rows)


if __name__ == "__main__":
    main()
