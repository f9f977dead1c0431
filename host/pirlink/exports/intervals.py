"""Beat times and inter-beat intervals, for heart-rate variability analysis."""

import math
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import TYPE_CHECKING, NamedTuple

from pirlink.exports.missed_beats import MissedBeatDetector
from pirlink.exports.time_axis import AlignedWindow, TimeAxis
from pirlink.physiology.beat_types import BeatClassifier
from pirlink.runfile.beat_type_index import BeatTypeIndex
from pirlink.runfile.reader import Run
from pirnode.window import MISSING, NOMINAL_SAMPLES

if TYPE_CHECKING:
    import pandas as pd


class Beat(NamedTuple):
    """A row of the beats export."""

    window: int
    time_s: float
    interval_ms: float | None
    channel: str
    state: str | None
    rhythm: str | None
    beat_type: str


def beat_intervals(run: Run, channel: str | None = None) -> "pd.DataFrame":
    """Return the beats of a run with their inter-beat intervals.

    Args:
        run: An open run file.
        channel: "ecg" or "ppg". None selects the sensor that gave each window's heart rate.

    Returns:
        One row per beat: `window`, `time_s`, `interval_ms`, `channel`, that sensor's `state`,
        `rhythm` and `beat_type`. `interval_ms` is the time since the previous beat, or NaN if a
        beat between the two could have been missed.

    Raises:
        RunFileError: The run file is corrupt.
        SettingsError: The run does not have `channel`.
    """
    import pandas as pd

    with run.queries.open_snapshot():
        return pd.DataFrame(iter_beats(run, channel), columns=Beat._fields).astype(
            {"interval_ms": float}
        )


def iter_beats(
    run: Run, beat_channel: str | None = None, classifier: BeatClassifier | None = None
) -> Iterator[Beat]:
    """Yield the beats of `beat_channel`, or the primary ones, typed by `classifier` if given."""
    run.check_beat_channel(beat_channel)
    time_axis, detector = TimeAxis(run, beat_channel=beat_channel), MissedBeatDetector()
    type_index = BeatTypeIndex(run.queries, classifier)
    # The previous beat. Its channel is reset to None after any unusable sample.
    previous_sample, previous_channel = 0.0, None
    for window, next_window in pairwise(chain([None], time_axis, [None])):
        detector.append_window(next_window.blocks.get("ecg") if next_window else None)
        if window is None:
            continue
        if not window.is_contiguous:
            previous_channel = None
        checked_offset = 0.0
        for offset, stored in window.beats:
            channel = stored.channel
            sample, interval_ms = window.start_sample + offset, None
            time_s = sample / time_axis.rate_hz
            previous_offset = previous_sample - window.start_sample
            # The pulse arrives after the QRS complex, so both beats must be from one channel.
            if (
                channel == previous_channel
                and _is_span_usable(window, channel, checked_offset, offset)
                and not detector.could_contain_beat(channel, previous_offset, offset)
            ):
                interval_ms = round(1000 * (time_s - previous_sample / time_axis.rate_hz), 1)
            state = window.states[channel]
            beat_type = type_index.get_beat_type(stored.window, stored.offset_s, channel)
            yield Beat(
                window.index,
                round(time_s, 4),
                interval_ms,
                channel,
                state,
                window.rhythm,
                beat_type,
            )
            previous_sample, previous_channel, checked_offset = sample, channel, offset
        if previous_channel and not _is_span_usable(
            window, previous_channel, checked_offset, NOMINAL_SAMPLES
        ):
            previous_channel = None


def _is_span_usable(window: AlignedWindow, channel: str, start: float, stop: float) -> bool:
    """Return whether the sensor has no fault and no missing sample between two offsets."""
    block = window.blocks.get(channel)
    if block is None or window.overrun_count or window.states[channel] not in ("good", "no_beats"):
        return False
    rate_ratio = len(block.codes) / NOMINAL_SAMPLES
    codes = block.codes[math.floor(start * rate_ratio) : math.ceil(stop * rate_ratio) + 1]
    return MISSING not in codes
