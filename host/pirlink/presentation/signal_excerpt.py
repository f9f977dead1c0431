"""Reads a range of windows of one channel, with the annotations to plot over it."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from pirlink.presentation import style
from pirlink.runfile.reader import Run
from pirlink.samples import WINDOW_S, Float64Array, find_true_runs

# Consecutive windows whose start times differ by more than this have unrecorded time between them.
MAX_WINDOW_SPACING_S = 1.5 * WINDOW_S


@dataclass(frozen=True)
class LabeledSpan:
    start_s: float
    stop_s: float
    text: str
    color: str


@dataclass(frozen=True)
class SignalExcerpt:
    """The plot data of one channel. `values` is NaN in every gap."""

    times_s: Float64Array
    values: Float64Array
    beat_times_s: Float64Array
    beat_values: Float64Array
    gaps: list[LabeledSpan]
    faults: list[LabeledSpan]


def read_excerpt(run: Run, channel: str, first: int, stop: int) -> SignalExcerpt:
    """Read `channel` from window index `first` up to, but not including, `stop`."""
    times_s, values = run.signal(channel, first, stop)
    # A NaN at each discontinuity in time breaks the plotted line there.
    break_indices = np.flatnonzero(np.diff(times_s) > MAX_WINDOW_SPACING_S - WINDOW_S) + 1
    times_s = np.insert(times_s, break_indices, times_s[break_indices - 1])
    values = np.insert(values, break_indices, np.nan)
    beat_times_s = np.array(run.queries.list_beat_times(channel, first, stop), float)
    beat_values = np.interp(beat_times_s, times_s, values) if len(times_s) else beat_times_s
    gaps = [
        LabeledSpan(times_s[start], times_s[min(end, len(times_s) - 1)], "gap", style.GRAY)
        for start, end in zip(*find_true_runs(np.isnan(values)), strict=True)
    ]
    faults = []
    states = run.queries.list_sensor_states(channel, first, stop)
    for state, rows in groupby(states, lambda row: row[1]):
        if label := style.SENSOR_FAULT_LABELS.get(state):
            start_times_s = [start_s for start_s, _ in rows]
            faults.append(LabeledSpan(start_times_s[0], start_times_s[-1] + WINDOW_S, *label))
    return SignalExcerpt(times_s, values, beat_times_s, beat_values, gaps, faults)
