"""Joins the rhythm readings of consecutive windows into episodes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pirlink.samples import WINDOW_S, BoolArray, Float64Array, IndexArray, ObjectArray

# "critical" is a coarse reading: a ventricular rhythm or asystole.
CRITICAL_READINGS = ("ventricular", "asystole", "critical")


class Episode(NamedTuple):
    """A span of one rhythm, from row `first` of the windows up to, but not including, `stop`."""

    rhythm: str
    start_s: float
    end_s: float
    first: int
    stop: int


class _JoinRule(NamedTuple):
    """When the readings of one rhythm form an episode.

    Attributes:
        max_gap_s: The longest time between two of its readings.
        max_conflict_count: The most readings of another rhythm between two of its readings.
        min_reading_count: The fewest readings of the rhythm.
        compatible_readings: The other readings that are not conflicts.
    """

    max_gap_s: float
    max_conflict_count: int
    min_reading_count: int
    compatible_readings: tuple[str, ...]


_CRITICAL_RULE = _JoinRule(3 * WINDOW_S, 0, 1, ("critical",))
# Four readings are 32 s; by clinical convention, an episode of AF lasts at least 30 s.
_RATE_RULE = _JoinRule(64, 3, 4, ("abnormal",))
# In order of precedence: a reading inside an episode of an earlier rhythm starts no other.
_JOIN_RULES = {
    "ventricular": _CRITICAL_RULE,
    "asystole": _CRITICAL_RULE,
    "critical": _CRITICAL_RULE,
    "af": _JoinRule(180, 3, 4, ("abnormal", *CRITICAL_READINGS)),
    "tachycardia": _RATE_RULE,
    "bradycardia": _RATE_RULE,
}


def find_episodes(starts_s: Float64Array, readings: ObjectArray) -> list[Episode]:
    """Return the episodes of every rhythm except `regular`, in order of their start.

    Args:
        starts_s: Each window's start time, ascending.
        readings: Each window's usable reading, or None if it is deferred or has none.
    """
    episodes = []
    is_usable, is_claimed = readings.astype(bool), np.zeros(len(readings), bool)
    for rhythm, rule in _JOIN_RULES.items():
        is_conflict = is_usable & ~np.isin(readings, (rhythm, *rule.compatible_readings))
        rows = np.flatnonzero((readings == rhythm) & ~is_claimed)
        for first, last in _join_rows(rows, starts_s, is_conflict, rule):
            start_s, end_s = float(starts_s[first]), float(starts_s[last]) + WINDOW_S
            episodes.append(Episode(rhythm, start_s, end_s, first, last + 1))
            is_claimed[first : last + 1] = True
    return sorted(episodes, key=lambda episode: episode.start_s)


def mask_episode_rows(episodes: list[Episode], rhythm: str, row_count: int) -> BoolArray:
    """Return which of `row_count` windows lie in an episode of `rhythm`."""
    mask = np.zeros(row_count, bool)
    for episode in episodes:
        if episode.rhythm == rhythm:
            mask[episode.first : episode.stop] = True
    return mask


def _join_rows(
    rows: IndexArray, starts_s: Float64Array, is_conflict: BoolArray, rule: _JoinRule
) -> Iterator[tuple[int, int]]:
    """Yield the first and the last row of each group of `rows` that `rule` accepts."""
    gaps_s = np.diff(starts_s[rows]) - WINDOW_S
    conflict_counts = np.diff(is_conflict.cumsum()[rows])
    # Half a window of tolerance, because a board's windows do not last exactly WINDOW_S.
    is_split = (gaps_s > rule.max_gap_s + WINDOW_S / 2) | (
        conflict_counts > rule.max_conflict_count
    )
    for group in np.split(rows, np.flatnonzero(is_split) + 1):
        if len(group) >= rule.min_reading_count:
            yield int(group[0]), int(group[-1])
