"""A run's episodes, heart-rate variability and hourly summary, for the exports and the report."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pirlink.exports.intervals import iter_beats
from pirlink.physiology import beat_types, ectopy, episodes, hrv
from pirlink.runfile.queries import Table
from pirlink.runfile.reader import Run, build_data_frame
from pirlink.samples import WINDOW_S, BoolArray, Float64Array, ObjectArray

if TYPE_CHECKING:
    import pandas as pd

_HOUR_S = 3600
# A segment has no HRV if more than this fraction of its windows are in AF or a critical rhythm.
_MAX_NON_SINUS_FRACTION = 0.1
_RATE_COLUMNS = ("min_hr_bpm", "mean_hr_bpm", "max_hr_bpm")
_EPISODE_COLUMNS = ("rhythm", "start_s", "end_s", "duration_s", "analyzed_fraction", *_RATE_COLUMNS)
_HRV_COLUMNS = ("start_s", "end_s", "nn_count", *hrv.HrvMeasures._fields, "reason")
_EVENT_KINDS = ("v_couplet", "v_run", "s_couplet", "s_run", "pause")
_SUMMARY_COLUMNS = (
    *("start_s", "end_s", "analyzed_fraction", *_RATE_COLUMNS, "af_burden"),
    *("beats", "v_beats", "s_beats", "unclassified_beats"),
    *(f"{kind}s" for kind in _EVENT_KINDS),
)


class _BeatColumns(NamedTuple):
    times_s: Float64Array
    intervals_ms: Float64Array
    types: NDArray[np.str_]


class RunPhysiology:
    """Derives the Holter measures of a run. The beats are read when a measure first needs them.

    Args:
        run: An open run file. Hold a snapshot of a live one while using this object.
        classifier: The beat classifier; None selects the bundled one.

    Attributes:
        end_s: The end of the last window.
        episodes: The rhythm episodes, in order of their start.
    """

    def __init__(self, run: Run, classifier: beat_types.BeatClassifier | None = None) -> None:
        self._run, self._classifier = run, classifier
        rows = run.queries.select_started_windows(("start_s", "hr_bpm", "usable_rhythm")).rows
        columns: ObjectArray = np.array(list(rows), object).reshape(-1, 3).T
        self._starts_s, self._rates_bpm = columns[:2].astype(float)
        self._readings, self._is_usable = columns[2], columns[2].astype(bool)
        self.end_s = float(self._starts_s[-1]) + WINDOW_S if len(self._starts_s) else 0.0
        self.episodes = episodes.find_episodes(self._starts_s, self._readings)
        self._is_af = episodes.mask_episode_rows(self.episodes, "af", len(self._readings))

    @cached_property
    def beat_events(self) -> list[ectopy.BeatEvent]:
        """The couplets, runs and pauses, in time order."""
        return ectopy.find_beat_events(*self._beats)

    def build_episode_table(self) -> Table:
        rows = (
            (
                *(rhythm, start_s, end_s, end_s - start_s),
                self._compute_analyzed_fraction(slice(first, stop), end_s - start_s),
                *self._compute_rate_statistics(slice(first, stop)),
            )
            for rhythm, start_s, end_s, first, stop in self.episodes
        )
        return Table(list(_EPISODE_COLUMNS), rows)

    def build_hrv_table(self) -> Table:
        return Table(list(_HRV_COLUMNS), self._iter_hrv_rows())

    def build_hourly_table(self) -> Table:
        """Return one row per clock hour, or per elapsed hour if the start time is unknown."""
        start_time, offset_s = self._run.start_time, 0.0
        if start_time:
            full_hour = start_time.replace(minute=0, second=0, microsecond=0)
            offset_s = (start_time - full_hour).total_seconds()
        starts_s = np.arange(-offset_s, self.end_s, _HOUR_S).tolist() if self.end_s else []
        rows = (
            tuple(self.summarize_span(max(0, start_s), min(start_s + _HOUR_S, self.end_s)).values())
            for start_s in starts_s
        )
        return Table(list(_SUMMARY_COLUMNS), rows)

    def summarize_span(self, start_s: float, end_s: float) -> dict[str, Any]:
        """Return the columns of the hourly table for any span."""
        rows = self._find_rows(start_s, end_s)
        types = self._beats.types[slice(*np.searchsorted(self._beats.times_s, (start_s, end_s)))]
        type_counts = Counter(types.tolist())
        event_counts = Counter(
            event.kind for event in self.beat_events if start_s <= event.start_s < end_s
        )
        values = (
            *(start_s, end_s, self._compute_analyzed_fraction(rows, end_s - start_s)),
            *self._compute_rate_statistics(rows),
            self._compute_af_burden(rows),
            len(types),
            type_counts[beat_types.VENTRICULAR],
            type_counts[beat_types.SUPRAVENTRICULAR],
            type_counts[beat_types.UNCLASSIFIED],
            *(event_counts[kind] for kind in _EVENT_KINDS),
        )
        return dict(zip(_SUMMARY_COLUMNS, values, strict=True))

    def describe_af_burden(self, start_s: float = 0, end_s: float = math.inf) -> str:
        """Return a sentence with the AF burden of a span, and the share that could be analyzed."""
        rows, duration_s = self._find_rows(start_s, end_s), min(end_s, self.end_s) - max(start_s, 0)
        if (burden := self._compute_af_burden(rows)) is None:
            return "No window has a usable rhythm reading, so the AF burden is unknown."
        return (
            f"The AF burden is {100 * burden:.1f} % of the analyzed time; "
            f"{100 * self._compute_analyzed_fraction(rows, duration_s):.1f} % of the time could be "
            "analyzed."
        )

    @cached_property
    def _beats(self) -> _BeatColumns:
        beats = iter_beats(self._run, classifier=self._classifier)
        records = np.fromiter(
            ((beat.time_s, beat.interval_ms or math.nan, beat.beat_type) for beat in beats),
            [("time_s", float), ("interval_ms", float), ("type", "U1")],
        )
        return _BeatColumns(*(records[name].copy() for name in ("time_s", "interval_ms", "type")))

    def _iter_hrv_rows(self) -> Iterator[tuple[Any, ...]]:
        times_s, intervals_ms, types = self._beats
        is_non_sinus: BoolArray = self._is_af | np.isin(
            self._readings, ("af", *episodes.CRITICAL_READINGS)
        )
        nn_ms = hrv.select_nn_intervals(intervals_ms, types)
        nn_ms[is_non_sinus[np.searchsorted(self._starts_s, times_s, "right") - 1]] = np.nan
        for start_s in range(0, math.ceil(self.end_s), hrv.SEGMENT_S):
            end_s = min(start_s + hrv.SEGMENT_S, self.end_s)
            beats = slice(*np.searchsorted(times_s, (start_s, end_s)))
            flags = is_non_sinus[self._find_rows(start_s, end_s)]
            if flags.sum() > _MAX_NON_SINUS_FRACTION * len(flags):
                measures, reason = hrv.HrvMeasures(), "af or a critical rhythm"
            else:
                measures = hrv.compute_hrv_measures(times_s[beats], nn_ms[beats])
                reason = "too few NN intervals" if measures.rmssd_ms is None else ""
            values = (None if value is None else round(value, 3) for value in measures)
            yield start_s, end_s, int(np.isfinite(nn_ms[beats]).sum()), *values, reason or None

    def _find_rows(self, start_s: float, end_s: float) -> slice:
        """Return the windows whose midpoint lies in a span."""
        return slice(*np.searchsorted(self._starts_s, np.subtract((start_s, end_s), WINDOW_S / 2)))

    def _compute_analyzed_fraction(self, rows: slice, duration_s: float) -> float:
        """Unrecorded time counts as not analyzed."""
        duration_s = max(len(self._is_usable[rows]), round(duration_s / WINDOW_S) - 1, 1) * WINDOW_S
        return round(WINDOW_S * int(self._is_usable[rows].sum()) / duration_s, 4)

    def _compute_af_burden(self, rows: slice) -> float | None:
        is_af = self._is_af[rows][self._is_usable[rows]]
        return round(float(is_af.mean()), 4) if len(is_af) else None

    def _compute_rate_statistics(self, rows: slice) -> list[float | None]:
        rates_bpm = self._rates_bpm[rows][~np.isnan(self._rates_bpm[rows])]
        return [
            round(float(function(rates_bpm)), 1) if len(rates_bpm) else None
            for function in (np.min, np.mean, np.max)
        ]


def find_episodes(run: Run) -> "pd.DataFrame":
    """Return the rhythm episodes of an open run: the table of `pirlink export --what episodes`."""
    with run.queries.open_snapshot():
        return build_data_frame(RunPhysiology(run).build_episode_table())


def compute_hrv(run: Run) -> "pd.DataFrame":
    """Return an open run's HRV per 5 minutes: the table of `pirlink export --what hrv`."""
    with run.queries.open_snapshot():
        table = build_data_frame(RunPhysiology(run).build_hrv_table())
    return table.astype(dict.fromkeys(hrv.HrvMeasures._fields, float))


def summarize_hours(run: Run) -> "pd.DataFrame":
    """Return an open run's rates and ectopy: the table of `pirlink export --what hourly`."""
    with run.queries.open_snapshot():
        return build_data_frame(RunPhysiology(run).build_hourly_table())
