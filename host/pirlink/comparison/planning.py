"""Expands policies, recordings, seeds and sweep points into distinct trials."""

import functools
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from pirlink import choices
from pirlink.comparison.results import PolicyVariant
from pirlink.comparison.sweep_file import SweepPoint
from pirlink.comparison.trial_cache import compute_input_digest, hash_input_files
from pirlink.errors import SettingsError
from pirlink.policies.desktop import list_parameter_names
from pirlink.policies.parameters import check_parameter_names
from pirlink.policies.policy_object import PolicyObject
from pirlink.policies.portable import read_signature
from pirlink.settings import Settings
from pirlink.sources.discovery import StudyRecording, find_recordings, is_study_pattern
from pirnode.policies.base import Policy

MAX_TRIAL_COUNT = 200_000

PolicyArgument = str | os.PathLike[str] | type[Policy] | Policy


class ComparisonPlan(NamedTuple):
    """The trials of one sweep point.

    Attributes:
        point: The swept values and the settings.
        recordings: The recordings of a study; empty for a single source.
        digests: The trials' input digests by recording name, then by variant, in seed order.
    """

    point: SweepPoint
    recordings: list[StudyRecording]
    digests: dict[str, dict[PolicyVariant, list[str]]]


def normalize_policies(policies: Iterable[PolicyArgument] | None) -> list[str]:
    """Return the distinct policies in order, as names. Objects of the same name are numbered."""
    if isinstance(policies, str | os.PathLike | type | Policy):
        policies = [policies]
    names: list[str] = []
    for policy in () if policies is None else policies:
        if isinstance(policy, type | Policy):
            name: str = PolicyObject(policy)
            if name in names:
                name = PolicyObject(policy, f"{name} {len(names) + 1}")
        else:
            name = policy if isinstance(policy, PolicyObject) else str(policy)
        if name not in names:
            names.append(name)
    return names


def list_variants(policies: Sequence[str], ablate: bool) -> list[PolicyVariant]:
    variants = [PolicyVariant(policy) for policy in policies]
    if not ablate:
        return variants
    ablated_policies = [
        policy
        for policy in policies
        if policy in choices.LEARNING_POLICIES or policy not in choices.POLICIES
    ]
    if not ablated_policies:
        raise SettingsError(
            "--ablate requires a learning policy; add your own, or one of "
            f"{', '.join(choices.LEARNING_POLICIES)}, to --policies."
        )
    return variants + [
        PolicyVariant(policy, group)
        for policy in ablated_policies
        for group in choices.FEATURE_GROUPS
    ]


def plan_trials(
    points: Sequence[SweepPoint],
    variants: Sequence[PolicyVariant],
    seed_count: int,
    sources: Iterable[str | os.PathLike[str]] | None,
) -> tuple[dict[str, Settings], list[ComparisonPlan]]:
    """Return the settings of each distinct trial by input digest, and the plan of each point.

    `sources` replaces the source of each point that does not sweep it.
    """
    patterns = tuple(
        map(str, [sources] if isinstance(sources, str | os.PathLike) else sources or ())
    )
    find_recordings_once = functools.cache(find_recordings)
    hash_files_once = functools.cache(hash_input_files)
    plans = []
    for point in points:
        point_patterns = () if "source" in point.varied else patterns
        if not point_patterns and is_study_pattern(point.settings.source):
            point_patterns = (point.settings.source,)
        recordings = find_recordings_once(point_patterns) if point_patterns else []
        plans.append(ComparisonPlan(point, recordings, {}))
    trial_count = sum(len(plan.recordings) or 1 for plan in plans) * len(variants) * seed_count
    if trial_count > MAX_TRIAL_COUNT:
        raise SettingsError(
            f"The comparison has {trial_count:,} trials, above the limit of {MAX_TRIAL_COUNT:,}; "
            "use fewer seeds, policies, recordings or sweep values."
        )

    parameter_names = _find_parameter_names(points[0].settings, variants)
    trials: dict[str, Settings] = {}
    for (_, base), recordings, digests in plans:
        # A worker may have a different working directory.
        only_source = os.path.abspath(base.source) if base.has_source_file else base.source
        for name, source, _ in recordings or [StudyRecording("", only_source, "")]:
            digests[name] = {variant: [] for variant in variants}
            for variant, seed_digests in digests[name].items():
                for seed in range(base.seed, base.seed + seed_count):
                    settings = _create_trial_settings(
                        base, source, variant, seed, parameter_names.get(variant.policy, [])
                    )
                    digest = compute_input_digest(settings, hash_files_once(source, base.rhythm))
                    trials[digest] = settings
                    seed_digests.append(digest)
    return trials, plans


def _find_parameter_names(
    base: Settings, variants: Sequence[PolicyVariant]
) -> dict[str, list[str]]:
    """Return the parameters that each policy declares, and reject any that none declares."""
    if not base.params:
        return {}
    names: dict[str, list[str]] = {}
    for policy in dict.fromkeys(variant.policy for variant in variants):
        if policy not in choices.POLICIES:
            source = replace(base, policy=policy).policy_text
            if base.device == "emulator":
                names[policy] = list_parameter_names(policy, source)
            else:
                names[policy] = read_signature(policy, source).parameter_names
    declared = [name for policy_names in names.values() for name in policy_names]
    check_parameter_names(" or ".join(names) or "a built-in policy", base.params, declared)
    return names


def _create_trial_settings(
    base: Settings, source: str, variant: PolicyVariant, seed: int, parameter_names: list[str]
) -> Settings:
    if not base.is_emulated:
        raise SettingsError(
            f"A comparison needs common random numbers, which --device {base.device} cannot "
            f"provide; use {', '.join(choices.EMULATED_DEVICES)}."
        )
    return replace(
        base,
        source=source,
        policy=variant.policy,
        params={name: value for name, value in base.params.items() if name in parameter_names},
        waveform="always" if variant.policy in choices.PAPER_POLICIES else base.waveform,
        channel=base.channel_model,
        costs=base.cost_table,
        hide=variant.hidden_group or base.hide,
        seed=seed,
    )
