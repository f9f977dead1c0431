"""Runs one trial (one policy on one seed) and reduces it to summaries and a reward curve."""

from dataclasses import dataclass, replace

from pirlink.policies.policy_object import PolicyObject
from pirlink.runfile.summary import Summary
from pirlink.runner.run import compute_run_statistics
from pirlink.settings import Settings

_CURVE_POINT_COUNT = 60


@dataclass(frozen=True)
class TrialResult:
    """The metrics of one trial.

    Attributes:
        summary: Means over the second half of the run.
        regimes: The same means for each regime of the source.
        curve: (mean window index, mean reward) for up to 60 equal bins of the whole run.
    """

    summary: Summary
    regimes: dict[str, Summary]
    curve: list[tuple[float, float]]


def create_independent_settings(settings: Settings) -> Settings:
    """Return `settings` with a copy of its policy instance, if any, so that runs share no state."""
    if isinstance(settings.policy, PolicyObject):
        return replace(settings, policy=settings.policy.create_copy())
    return settings


def run_trial(settings: Settings) -> TrialResult:
    with compute_run_statistics(create_independent_settings(settings)) as statistics:
        first_index = statistics.count_windows() // 2
        return TrialResult(
            summary=statistics.compute_summary(first_index),
            regimes={
                regime: statistics.compute_summary(first_index, regime)
                for regime in statistics.list_regimes(first_index)
            },
            curve=statistics.compute_reward_curve(_CURVE_POINT_COUNT),
        )
