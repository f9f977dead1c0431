"""Runs the trials of a comparison or a sweep that are not cached, and aggregates them."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain
from typing import TypedDict, Unpack

from pirlink import choices
from pirlink.comparison.code_digest import get_code_digest
from pirlink.comparison.planning import (
    ComparisonPlan,
    PolicyArgument,
    list_variants,
    normalize_policies,
    plan_trials,
)
from pirlink.comparison.results import Comparison, PolicyVariant, aggregate_results
from pirlink.comparison.sweep_file import SweepPoint, read_sweep_file
from pirlink.comparison.trial import TrialResult, run_trial
from pirlink.comparison.trial_cache import (
    TrialCache,
    open_trial_cache,
)
from pirlink.comparison.workers import get_worker_code_digest, run_tasks
from pirlink.errors import SettingsError, SourceError
from pirlink.models.validation import require_integer
from pirlink.settings import Settings

logger = logging.getLogger(__name__)

_DEFAULT_SEED_COUNT = 5
_DEFAULT_SETTINGS = Settings("paper", rhythm=False)

PathArgument = str | os.PathLike[str]


class ComparisonOptions(TypedDict, total=False):
    """Keyword arguments of `compare` and `sweep`, documented in `compare`."""

    sources: Iterable[PathArgument] | None
    baseline: PolicyArgument | None
    ablate: bool
    out: PathArgument | None
    resume: bool
    jobs: int | None
    scheduler: str | None
    progress: Callable[[int, int], None]


def compare(
    settings: Settings = _DEFAULT_SETTINGS,
    policies: Iterable[PolicyArgument] | None = None,
    seeds: int | None = None,
    **options: Unpack[ComparisonOptions],
) -> Comparison:
    """Run several policies on the same seeds (common random numbers) and compare their metrics.

    Args:
        settings: The source, channel, costs and link. The device must be emulated. A source that
            is a directory or a glob pattern is a study. Each policy gets those of `params` that it
            declares.
        policies: Names of built-in policies, paths of policy files, or `Policy` classes or
            instances; by default the firmware's policies. An instance is copied for each trial.
        seeds: Number of seeds, counting up from `settings.seed`; 5 by default.

    Keyword Args:
        sources: Recordings, directories or glob patterns for a study, in place of the source.
            A recording that cannot be read is listed in `Comparison.failures`.
        baseline: The policy that differences are paired with; `linucb` if it is compared,
            otherwise the first policy.
        ablate: Also run each learning policy, and each of your own, with each feature group hidden.
        out: Path of the trial cache. A cached trial is reused if its inputs and the code of
            pirlink, the firmware and the C core are unchanged.
        resume: Also reuse the cached trials of your own policies. These can load other files,
            whose changes cannot be detected.
        jobs: Maximum number of local processes; one per core by default.
        scheduler: Address of a Dask scheduler to run the trials on.
        progress: Called with the number of finished trials and the total.

    Returns:
        Means and 95 % confidence intervals over seeds, for the second half of each run.

    Raises:
        SettingsError: An argument is invalid, or there are more than 200,000 trials.
        OutputError: `out` cannot be used as a trial cache.
    """
    points = [SweepPoint({}, settings)]
    return _run_comparisons(points, normalize_policies(policies), seeds, **options)[0]


def sweep(
    path: PathArgument,
    settings: Settings = _DEFAULT_SETTINGS,
    policies: Iterable[PolicyArgument] | None = None,
    seeds: int | None = None,
    **options: Unpack[ComparisonOptions],
) -> list[Comparison]:
    """Run `compare` at every combination of the values in a sweep file.

    Args:
        path: The sweep file, in TOML.
        settings: The base settings, which the file's values override.
        policies: Overrides the file's `policies`.
        seeds: Overrides the file's `seeds`.
        **options: The keyword arguments of `compare`.

    Returns:
        One comparison per combination, with its values in `Comparison.varied`.

    Raises:
        SettingsError: The file or an argument is invalid.
        OutputError: `out` cannot be used as a trial cache.
    """
    sweep_file = read_sweep_file(path, settings)
    policy_names = normalize_policies(policies) or normalize_policies(sweep_file.policies)
    seed_count = sweep_file.seeds if seeds is None else seeds
    return _run_comparisons(sweep_file.points, policy_names, seed_count, **options)


def _run_comparisons(
    points: Sequence[SweepPoint],
    policies: Sequence[str],
    seeds: int | None,
    *,
    sources: Iterable[PathArgument] | None = None,
    baseline: PolicyArgument | None = None,
    ablate: bool = False,
    out: PathArgument | None = None,
    resume: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[int, int], None] = lambda finished_count, total_count: None,
) -> list[Comparison]:
    policies = policies or choices.POLICIES
    baseline_name = _select_baseline(policies, baseline)
    if resume and not out:
        raise SettingsError("--resume requires a trial cache; give its path with --out.")
    seed_count = _DEFAULT_SEED_COUNT if seeds is None else require_integer("--seeds", seeds, 1)
    trials, plans = plan_trials(points, list_variants(policies, ablate), seed_count, sources)

    with open_trial_cache(out) as cache:
        reused = _find_reusable_results(cache, trials, resume, scheduler) if out else {}
        outcomes: dict[str, TrialResult | str] = dict(reused)
        progress(len(outcomes), len(trials))
        pending = {digest: trials[digest] for digest in trials if digest not in reused}
        with closing(run_tasks(_run_in_worker, pending, jobs, scheduler)) as finished_trials:
            for input_digest, (outcome, code_digest) in finished_trials:
                if code_digest and isinstance(outcome, TrialResult):
                    cache.store_result(code_digest, input_digest, trials[input_digest], outcome)
                outcomes[input_digest] = outcome
                progress(len(outcomes), len(trials))
    return [_aggregate_plan(plan, outcomes, reused, baseline_name) for plan in plans]


def _select_baseline(policies: Sequence[str], baseline: PolicyArgument | None) -> str:
    if not baseline:
        return "linucb" if "linucb" in policies else str(policies[0])
    for policy in policies:
        if policy == str(baseline) or getattr(policy, "value", None) is baseline:
            return str(policy)
    raise SettingsError(
        f"--baseline {baseline} is not among the compared policies; use one of "
        f"{', '.join(policies)}, or add it to --policies."
    )


def _run_in_worker(settings: Settings) -> tuple[TrialResult | str, str | None]:
    """Return the trial's result or its recording's error message, and the worker's code digest."""
    try:
        result = run_trial(settings)
    except SourceError as error:
        return str(error), None
    # The digest is taken after the trial, so that it detects code edited during the trial.
    return result, get_code_digest()


def _aggregate_plan(
    plan: ComparisonPlan,
    outcomes: Mapping[str, TrialResult | str],
    reused: Mapping[str, TrialResult],
    baseline: str,
) -> Comparison:
    """Aggregate the recordings whose trials all succeeded. Raises SourceError if there is none."""
    failures = {}
    results: dict[PolicyVariant, list[TrialResult]] = {}
    for name, digests in plan.digests.items():
        errors = (outcomes[digest] for by_seed in digests.values() for digest in by_seed)
        if message := next((error for error in errors if isinstance(error, str)), None):
            failures[name] = message
            continue
        for variant, by_seed in digests.items():
            results.setdefault(variant, []).extend(
                outcome
                for digest in by_seed
                if isinstance(outcome := outcomes[digest], TrialResult)
            )
    if not results:
        raise SourceError(next(iter(failures.values())))
    settings = plan.point.settings
    recordings = [recording for recording in plan.recordings if recording.name not in failures]
    all_digests = chain(*(by_seed for each in plan.digests.values() for by_seed in each.values()))
    return replace(
        aggregate_results(settings, plan.point.varied, results, baseline, recordings),
        reused_trial_count=sum(digest in reused for digest in all_digests),
        failures=failures,
        source_paths=(
            *(recording.source for recording in plan.recordings),
            *(str(settings.source), settings.channel_name),
        ),
    )


def _find_reusable_results(
    cache: TrialCache, trials: Mapping[str, Settings], resume: bool, scheduler: str | None
) -> dict[str, TrialResult]:
    code_digest = get_worker_code_digest(scheduler)
    if code_digest is None:
        logger.warning(
            "pirlink's code changed after it was imported, so no cached trial is reused; restart "
            "Python, or the cluster's workers, to run the new code."
        )
        return {}
    logger.debug("Code digest of the trials: %s", code_digest)
    return {
        input_digest: result
        for input_digest, settings in trials.items()
        if (resume or settings.policy in choices.POLICIES)
        and (result := cache.find_result(code_digest, input_digest))
    }
