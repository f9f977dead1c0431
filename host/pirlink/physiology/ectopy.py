"""Finds couplets, runs and pauses in a sequence of classified beats."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pirlink.physiology.beat_types import SUPRAVENTRICULAR, VENTRICULAR
from pirlink.samples import Float64Array

MIN_PAUSE_MS = 2000
# Two ectopic beats that are further apart are not consecutive.
_MAX_COUPLING_S = 1.5


class BeatEvent(NamedTuple):
    """A "v_couplet", "v_run", "s_couplet", "s_run" or "pause", from its first beat to its last."""

    kind: str
    start_s: float
    end_s: float
    beat_count: int


def find_beat_events(
    times_s: Float64Array, intervals_ms: Float64Array, beat_types: NDArray[np.str_]
) -> list[BeatEvent]:
    """Return the events in time order. A run has three or more consecutive beats of one type.

    Args:
        times_s: The time of each beat.
        intervals_ms: For each beat, the time since the previous one; NaN if a beat could have been
            missed, which is never a pause.
        beat_types: Each beat's type.
    """
    events = [
        BeatEvent("pause", float(times_s[index - 1]), float(times_s[index]), 2)
        for index in np.flatnonzero(intervals_ms >= MIN_PAUSE_MS)
    ]
    for beat_type in VENTRICULAR, SUPRAVENTRICULAR:
        indices = np.flatnonzero(beat_types == beat_type)
        is_split = (np.diff(indices) > 1) | (np.diff(times_s[indices]) > _MAX_COUPLING_S)
        for group_s in np.split(times_s[indices], np.flatnonzero(is_split) + 1):
            if len(group_s) >= 2:
                kind = f"{beat_type.lower()}_{'couplet' if len(group_s) == 2 else 'run'}"
                events.append(BeatEvent(kind, float(group_s[0]), float(group_s[-1]), len(group_s)))
    return sorted(events, key=lambda event: event.start_s)
