"""Repeats the PIR paper's experiment (Krishnan K. et al., arXiv:2609.00435, section 5)."""

from collections.abc import Callable
from dataclasses import dataclass

from pirlink.comparison.estimates import Estimate, Estimates
from pirlink.comparison.experiment import compare
from pirlink.comparison.results import Comparison
from pirlink.settings import Settings

_SEED_COUNT = 5
_WINDOW_COUNT = 1200


def _create_row(*values: tuple[float, float]) -> Estimates:
    names = ("hr_mae_bpm", "energy_j", "reward")
    return {name: Estimate(*value) for name, value in zip(names, values, strict=True)}


# Table 1: the mean and the 95 % interval over 5 seeds.
PUBLISHED_POLICIES = {
    "fixed-rate": _create_row((6.96, 1.11), (0.096, 0.000), (0.172, 0.054)),
    "always-local": _create_row((5.95, 0.58), (0.120, 0.000), (0.113, 0.031)),
    "always-edge": _create_row((5.95, 0.58), (0.120, 0.000), (0.115, 0.031)),
    "heuristic": _create_row((6.08, 0.57), (0.096, 0.006), (0.204, 0.054)),
    "linucb": _create_row((6.82, 1.62), (0.089, 0.004), (0.205, 0.065)),
}
# Appendix B, for LinUCB. It gives no intervals and omits two regimes. For the heart-rate error of
# the clean and missing regimes it gives only a range, 3.5 to 3.8 bpm.
PUBLISHED_REGIMES = {
    "both-clean": {"reward": 0.268, "piv": 0.739},
    "ecg-missing": {"reward": 0.265},
    "ppg-missing": {"reward": 0.258},
    "both-degraded": {"reward": 0.089, "piv": 0.543, "hr_mae_bpm": 14.4},
}


@dataclass(frozen=True)
class Reproduction:
    """The result of `reproduce`.

    Attributes:
        comparison: pirlink's results for the paper's five policies.
        published: The paper's Table 1, by policy and then by summary key.
        published_regimes: The paper's Appendix B for `linucb`, by regime and then by summary key.
        explanations: Why the two differ.
    """

    comparison: Comparison
    published: dict[str, Estimates]
    published_regimes: dict[str, dict[str, float]]
    explanations: list[str]


def reproduce(
    *,
    seed: int = 0,
    jobs: int | None = None,
    progress: Callable[[int, int], None] = lambda finished_count, total_count: None,
) -> Reproduction:
    """Run the paper's five policies on its source, channel and costs: 5 seeds of 1,200 windows.

    Args:
        seed: The first seed.
        jobs: Maximum number of processes; one per core by default.
        progress: Called with the number of finished trials and the total.
    """
    settings = Settings("paper", windows=_WINDOW_COUNT, seed=seed, rhythm=False)
    comparison = compare(settings, PUBLISHED_POLICIES, _SEED_COUNT, jobs=jobs, progress=progress)
    return Reproduction(
        comparison, PUBLISHED_POLICIES, PUBLISHED_REGIMES, _explain_differences(comparison)
    )


def _explain_differences(comparison: Comparison) -> list[str]:
    fixed_rate = {name: value.mean for name, value in comparison.policies["fixed-rate"].items()}
    linucb_energy = comparison.policies["linucb"]["energy_j"]
    return [
        "Energy of the three fixed policies: it follows from the paper's formula alone, so it must "
        "round to the published value.",
        "Energy of heuristic and linucb: it depends on how long the channel is bad and on which "
        "arms the policy tries, and the paper's random draws are not ours. Our linucb also runs in "
        f"fixed point. Its mean is {linucb_energy.mean:.3f} ± {linucb_energy.ci95:.3f} J.",
        "Reward: it is PIV times the probability of decoding, less the costs. The mean PIV here is "
        f"{fixed_rate['piv']:.3f}, against about 0.673 in the paper, because our signal analysis "
        "is different and is not told which sensor is missing. fixed-rate decodes "
        f"{fixed_rate['waveform_delivered']:.1%} of windows on these seeds, against 82.5% in the "
        "long run. Either difference shifts every policy's reward, in every regime.",
        "Heart-rate error: in both, a lost window is scored with the last rate received, which "
        "dominates the error on a source whose rate changes with every window. The rest is the "
        "beat detector's error. The paper's rises to 14.4 bpm when both sensors are degraded; ours "
        "uses another detector, and gives no rate when it is uncertain.",
        "Delivery: the paper computes the probability of decoding, whereas pirlink encodes, erases "
        "and decodes real packets. The reward uses the same probability; the heart-rate error uses "
        "what was really decoded.",
        "Figures 2 and 3: the paper prints no latencies, so Figure 3 has only our values, which "
        "follow from its formulas.",
    ]
