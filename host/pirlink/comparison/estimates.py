"""Means with Student-t 95 % confidence intervals, over seeds or over subjects."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields

from scipy.special import stdtrit

from pirlink.runfile.summary import Summary

METRIC_NAMES = [metric.name for metric in fields(Summary)]


@dataclass(frozen=True)
class Estimate:
    """A metric's mean over seeds or, in a study, over subjects.

    Attributes:
        mean: None if there is no value.
        ci95: Half-width of the 95 % confidence interval; None with fewer than two values.
        values: The value for each seed or subject, in order; None where there is none.
    """

    mean: float | None
    ci95: float | None
    values: tuple[float | None, ...] = field(default=(), compare=False, repr=False)


# Keyed by the field names of Summary.
Estimates = dict[str, Estimate]


def estimate_mean(values: Iterable[float | None]) -> Estimate:
    """Return the mean of the values that are not None, with its Student-t interval."""
    all_values = tuple(values)
    samples = [value for value in all_values if value is not None]
    if len(samples) < 2:
        return Estimate(samples[0] if samples else None, None, all_values)
    standard_error = statistics.stdev(samples) / math.sqrt(len(samples))
    t_quantile = float(stdtrit(len(samples) - 1, 0.975))
    return Estimate(statistics.mean(samples), t_quantile * standard_error, all_values)


def estimate_group_mean(values: Iterable[float | None], groups: Sequence[object]) -> Estimate:
    """Average `values` within each of their `groups`, then estimate the mean over the groups."""
    grouped: dict[object, list[float]] = {group: [] for group in groups}
    for value, group in zip(values, groups, strict=True):
        if value is not None:
            grouped[group].append(value)
    return estimate_mean(
        statistics.fmean(members) if members else None for members in grouped.values()
    )


def estimate_metrics(summaries: Sequence[Summary | None], groups: Sequence[object]) -> Estimates:
    """Apply `estimate_group_mean` to each metric of `summaries`."""
    return {
        name: estimate_group_mean((getattr(summary, name, None) for summary in summaries), groups)
        for name in METRIC_NAMES
    }
