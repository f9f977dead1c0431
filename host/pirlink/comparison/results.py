"""Aggregates the trials of one comparison."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pirlink.comparison.estimates import (
    METRIC_NAMES,
    Estimate,
    Estimates,
    estimate_group_mean,
    estimate_metrics,
)
from pirlink.comparison.trial import TrialResult
from pirlink.settings import Settings
from pirlink.sources.discovery import StudyRecording


class PolicyVariant(NamedTuple):
    """A policy, and the feature group that an ablation hides from it."""

    policy: str
    hidden_group: str | None = None


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`. Metrics cover the second half of each run.

    Intervals are over seeds. In a study of several recordings, each subject's recordings and seeds
    are averaged first, and intervals are over subjects.

    Attributes:
        settings: The settings common to all trials. Seeds count up from `settings.seed`.
        seeds: Number of seeds.
        varied: The values that a sweep set for this comparison, by key.
        policies: Estimates by policy, then by summary key.
        baseline: The policy that `differences` are paired with.
        differences: Each other policy minus the baseline, paired by seed and recording.
        ablations: By policy, then by hidden feature group: the ablated policy minus the complete
            one, paired likewise.
        regimes: Estimates by policy, then by regime.
        curves: By policy, the reward over the whole run, at `curve_windows`.
        curve_windows: The mean window index of each point of `curves`.
        trial_count: Number of trials behind this comparison.
        reused_trial_count: Number of those trials that came from the trial cache.
        regret: By policy, the reward of `oracle` minus its own. Empty unless `oracle` is compared.
            It is negative for a policy that beats the best of the paper's six arms.
        recordings: In a study, estimates over seeds by recording, then by policy.
        subject_count: In a study, the number of subjects; otherwise 0.
        failures: In a study, the error message of each recording that could not be read.
        source_paths: The recordings that were read, which no output may overwrite.
    """

    settings: Settings
    seeds: int
    varied: dict[str, object]
    policies: dict[str, Estimates]
    baseline: str
    differences: dict[str, Estimates]
    ablations: dict[str, dict[str, Estimates]]
    regimes: dict[str, dict[str, Estimates]]
    curves: dict[str, list[Estimate]]
    curve_windows: list[float]
    trial_count: int = 0
    reused_trial_count: int = field(default=0, compare=False)
    regret: dict[str, Estimate] = field(default_factory=dict)
    recordings: dict[str, dict[str, Estimates]] = field(default_factory=dict)
    subject_count: int = 0
    failures: dict[str, str] = field(default_factory=dict)
    source_paths: tuple[str, ...] = ()

    @property
    def interval_basis(self) -> str:
        """What the confidence intervals are taken over, such as "5 seeds" or "28 subjects"."""
        count = self.subject_count if self.subject_count > 1 else self.seeds
        return f"{count} {'subject' if self.subject_count > 1 else 'seed'}{'s' * (count > 1)}"


def aggregate_results(
    settings: Settings,
    varied: dict[str, object],
    results: Mapping[PolicyVariant, Sequence[TrialResult]],
    baseline: str,
    recordings: Sequence[StudyRecording],
) -> Comparison:
    """Build a comparison from each variant's `results`, ordered by recording and then by seed.

    `recordings` is empty unless the comparison is a study.
    """
    by_policy = {str(policy): trials for (policy, group), trials in results.items() if not group}
    baseline_trials = by_policy[baseline]
    seed_count = len(baseline_trials) // max(len(recordings), 1)
    subject_count = len({recording.subject for recording in recordings})
    groups: list[object] = [index % seed_count for index in range(len(baseline_trials))]
    if subject_count > 1:
        groups = [recording.subject for recording in recordings for _ in range(seed_count)]

    ablations: dict[str, dict[str, Estimates]] = {}
    for (policy, group), trials in results.items():
        if group:
            differences = _estimate_differences(trials, by_policy[policy], groups)
            ablations.setdefault(str(policy), {})[group] = differences
    point_count = max(len(trial.curve) for trial in baseline_trials)
    baseline_curves = [_resample_curve(trial, point_count) for trial in baseline_trials]
    return Comparison(
        settings=settings,
        seeds=seed_count,
        varied=varied,
        policies={
            policy: estimate_metrics([trial.summary for trial in trials], groups)
            for policy, trials in by_policy.items()
        },
        baseline=baseline,
        differences={
            policy: _estimate_differences(trials, baseline_trials, groups)
            for policy, trials in by_policy.items()
            if policy != baseline
        },
        ablations=ablations,
        regimes={policy: _estimate_regimes(trials, groups) for policy, trials in by_policy.items()},
        curves={
            policy: _estimate_curve(trials, point_count, groups)
            for policy, trials in by_policy.items()
        },
        curve_windows=np.mean([windows for windows, _ in baseline_curves], axis=0).tolist(),
        trial_count=sum(map(len, results.values())),
        regret={
            policy: _estimate_differences(by_policy["oracle"], trials, groups)["reward"]
            for policy, trials in by_policy.items()
            if "oracle" in by_policy and policy != "oracle"
        },
        recordings={
            recording.name: {
                policy: estimate_metrics(
                    [trial.summary for trial in trials[index * seed_count :][:seed_count]],
                    range(seed_count),
                )
                for policy, trials in by_policy.items()
            }
            for index, recording in enumerate(recordings)
        },
        subject_count=subject_count,
    )


def _estimate_differences(
    trials: Sequence[TrialResult], baseline_trials: Sequence[TrialResult], groups: list[object]
) -> Estimates:
    def estimate_difference(name: str) -> Estimate:
        pairs = (
            (getattr(trial.summary, name), getattr(baseline.summary, name))
            for trial, baseline in zip(trials, baseline_trials, strict=True)
        )
        differences = (None if a is None or b is None else a - b for a, b in pairs)
        return estimate_group_mean(differences, groups)

    return {name: estimate_difference(name) for name in METRIC_NAMES}


def _estimate_regimes(trials: Sequence[TrialResult], groups: list[object]) -> dict[str, Estimates]:
    regimes = sorted({regime for trial in trials for regime in trial.regimes})
    return {
        regime: estimate_metrics([trial.regimes.get(regime) for trial in trials], groups)
        for regime in regimes
    }


def _estimate_curve(
    trials: Sequence[TrialResult], point_count: int, groups: list[object]
) -> list[Estimate]:
    rewards = zip(*(_resample_curve(trial, point_count)[1] for trial in trials), strict=True)
    return [estimate_group_mean(values, groups) for values in rewards]


def _resample_curve(trial: TrialResult, point_count: int) -> tuple[list[float], list[float]]:
    """Return window indices and rewards at `point_count` equal fractions of the trial's run."""
    points = [trial.curve[index * len(trial.curve) // point_count] for index in range(point_count)]
    return [window for window, _ in points], [reward for _, reward in points]
