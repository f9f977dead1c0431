"""Classifies the ECG beats of a run file on demand, a few minutes at a time.

A beat's type depends on the minutes before and after it, so it is computed on reading and not
stored. The sections are fixed by window index, so the result depends on the samples alone.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pirlink.physiology import beat_types
from pirlink.physiology.beat_features import BeatSeries
from pirlink.runfile import schema
from pirlink.runfile.queries import RunQueries
from pirlink.samples import WINDOW_S
from pirnode.window import MISSING, NOMINAL_SAMPLES

SECTION_WINDOW_COUNT = 32
# The windows on each side of a section that also define its dominant beat.
_MARGIN_WINDOW_COUNT = 8

# A beat's window and `offset_s`.
BeatKey = tuple[int, float]


class BeatSection(NamedTuple):
    keys: list[BeatKey]
    series: BeatSeries


class BeatTypeIndex:
    """Looks up beat types. Lookups in time order classify each section once.

    Args:
        queries: The run file.
        classifier: None selects the bundled classifier.
    """

    def __init__(
        self, queries: RunQueries, classifier: beat_types.BeatClassifier | None = None
    ) -> None:
        self._queries, self._classifier = queries, classifier
        self._get_section_types = lru_cache(2)(self._classify_section)

    def get_beat_type(self, window: int, offset_s: float, channel: str) -> str:
        """Return the type of a row of the `beats` table. PPG beats are unclassified."""
        if channel != "ecg":
            return beat_types.UNCLASSIFIED
        types = self._get_section_types(window // SECTION_WINDOW_COUNT)
        # A live run can have gained the beat since its section was classified.
        return types.get((window, offset_s), beat_types.UNCLASSIFIED)

    def read_section(self, section_index: int) -> BeatSection:
        """Return the ECG and the beats of a section and its margins."""
        first = max(0, section_index * SECTION_WINDOW_COUNT - _MARGIN_WINDOW_COUNT)
        stop = (section_index + 1) * SECTION_WINDOW_COUNT + _MARGIN_WINDOW_COUNT
        ecg = np.full((stop - first, NOMINAL_SAMPLES), np.nan)
        for window, _, bits, code_bytes in self._queries.iter_samples("ecg", first, stop):
            codes = np.frombuffer(code_bytes, schema.get_code_dtype(bits))
            values = np.where(codes == MISSING, np.nan, codes / 2.0**bits)
            if len(codes) != NOMINAL_SAMPLES:
                positions = np.arange(NOMINAL_SAMPLES) * len(codes) / NOMINAL_SAMPLES
                values = np.interp(positions, np.arange(len(codes)), values)
            ecg[window - first] = values
        rows = self._queries.list_ecg_beats(first, stop)
        windows, offsets_s, is_continuous = np.array(rows, float).reshape(-1, 3).T
        window_steps = np.diff(windows, prepend=-np.inf)
        series = BeatSeries(
            ecg.ravel(),
            (windows - first + offsets_s / WINDOW_S) * NOMINAL_SAMPLES,
            (window_steps == 0) | ((window_steps == 1) & (is_continuous == 1)),
        )
        return BeatSection([(window, offset_s) for window, offset_s, _ in rows], series)

    def _classify_section(self, section_index: int) -> dict[BeatKey, str]:
        keys, series = self.read_section(section_index)
        classifier = self._classifier or beat_types.load_bundled_classifier()
        first = section_index * SECTION_WINDOW_COUNT
        rhythms = self._queries.get_rhythms(first - 1, first + SECTION_WINDOW_COUNT + 1)
        types = classifier.classify_beats(series).tolist()
        return {
            key: _apply_rhythm(beat_type, key[0], rhythms)
            for key, beat_type in zip(keys, types, strict=True)
        }


def _apply_rhythm(beat_type: str, window: int, rhythms: dict[int, tuple[str, str]]) -> str:
    """Correct a type where the rhythm leaves no normal beat to compare it with."""
    rhythm, _ = rhythms.get(window, ("", ""))
    # No beat is premature in atrial fibrillation.
    if rhythm == "af" and beat_type == beat_types.SUPRAVENTRICULAR:
        return beat_types.NORMAL
    # In a sustained ventricular rhythm, the dominant beat is itself ventricular.
    if rhythm == "ventricular" and all(
        rhythms.get(index) == ("ventricular", "fine") for index in range(window - 1, window + 2)
    ):
        return beat_types.VENTRICULAR
    return beat_type
