"""Evaluates the cost fit on simulated boards, through the pseudo-terminal and the real reader."""

import argparse
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from pirlink.energy.measurement import measure_energy
from pirlink.energy.simulated.circuit import TrueCosts
from tools.markdown import write_table

# Lower seeds were used to develop the fit.
FIRST_SEED = 5000


class FitScore(NamedTuple):
    """One fitted value. `error` and `half_width` are relative to the true value."""

    error: float
    half_width: float
    is_covered: bool


def format_row(name: str, scores: list[FitScore]) -> tuple[str, ...]:
    errors, half_widths, is_covered = np.array(scores).T
    return (
        name,
        f"{100 * np.median(errors):.2f} %",
        f"{100 * errors.max():.2f} %",
        f"±{100 * np.median(half_widths):.2f} %",
        f"{is_covered.sum():.0f} of {len(scores)}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=50, help="number of simulated boards")
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    options = parser.parse_args()

    scores: dict[str, list[FitScore]] = defaultdict(list)
    interval_match_count = 0
    for seed in range(options.first_seed, options.first_seed + options.sets):
        analysis, true_costs = measure_energy("simulated", seed=seed), TrueCosts.from_seed(seed)
        assert analysis.table, analysis.notices
        if analysis.radio and np.isclose(analysis.radio.interval_s, true_costs.interval_s):
            interval_match_count += 1
        for name, expected in true_costs.compute_expected_fit().items():
            estimate = analysis.table.get_estimates()[name]
            assert estimate.ci95
            low, high = estimate.ci95
            error, half_width = abs(estimate.value / expected - 1), (high - low) / 2 / expected
            scores[name].append(FitScore(error, half_width, low <= expected <= high))
    scores["All costs"] = [score for cost_scores in scores.values() for score in cost_scores]
    write_table(
        "energy-fit",
        ("Value", "Median error", "Maximum error", "Median 95 % interval", "True value covered"),
        [
            *(format_row(name, cost_scores) for name, cost_scores in scores.items()),
            ("Connection interval", "-", "-", "-", f"{interval_match_count} of {options.sets}"),
        ],
    )


if __name__ == "__main__":
    main()
