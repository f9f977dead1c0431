"""Runs the annotated recordings through the emulated node, and matches the beats it detects."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import wfdb
from numpy.typing import NDArray

import pirlink
from pirlink.physiology.beat_types import NORMAL, SUPRAVENTRICULAR, UNCLASSIFIED, VENTRICULAR
from pirlink.samples import Float64Array, IndexArray
from pirlink.sources.formats.wfdb_record import BEAT_SYMBOLS
from tools.rhythm.ground_truth import Episode
from tools.rhythm.recordings import list_annotated_episodes

# As in ANSI/AAMI EC57, fusion and unknown beats, and flutter waves, are neither hits nor errors.
IGNORED = ""
_TYPE_OF_SYMBOL = (
    dict.fromkeys("NLRBej", NORMAL)
    | dict.fromkeys("AaJS", SUPRAVENTRICULAR)
    | dict.fromkeys("VrE", VENTRICULAR)
)
_FLUTTER_WAVE_SYMBOL = "!"
_MATCH_TOLERANCE_S = 0.15


class AnnotatedRun(NamedTuple):
    """A run file of one lead of a recording, with the recording's reference annotations."""

    name: str
    subject: str
    run_path: Path
    # Only mitdb's default lead is scored. The other runs add variety to the training set.
    is_scored: bool
    times_s: Float64Array
    types: NDArray[np.str_]
    episodes: list[Episode]

    def match_beats(self, times_s: Float64Array) -> IndexArray:
        """Return the index of the reference beat at each of `times_s`, or -1 if there is none."""
        nearest = np.searchsorted((self.times_s[1:] + self.times_s[:-1]) / 2, times_s)
        is_first = np.diff(nearest, prepend=-1) > 0
        is_close = np.abs(self.times_s[nearest] - times_s) < _MATCH_TOLERANCE_S
        is_first[1:] |= ~is_close[:-1]
        return np.where(is_close & is_first, nearest, -1)

    def label_beats(self, times_s: Float64Array) -> NDArray[np.str_]:
        """Return the reference type of detected beats. A false detection is `UNCLASSIFIED`."""
        indices = self.match_beats(times_s)
        return np.where(indices >= 0, self.types[indices], UNCLASSIFIED)


def run_recordings(data_directory: Path, run_directory: Path) -> Iterator[AnnotatedRun]:
    """Record each annotated lead into `run_directory`, unless its run file is already there."""
    for collection in "mitdb", "nstdb", "cpsc2021":
        for path in sorted((data_directory / collection).glob("*.atr")):
            annotations, name = wfdb.read_annotations(path), path.stem
            times_s = annotations.sample / annotations.fs
            is_beat = np.isin(annotations.symbol, [*BEAT_SYMBOLS, _FLUTTER_WAVE_SYMBOL])
            types = np.array([_TYPE_OF_SYMBOL.get(code, IGNORED) for code in annotations.symbol])
            episodes = list_annotated_episodes(times_s, annotations.aux_note)
            # nstdb's records are mitdb's with added noise, and 201 and 202 have the same subject.
            subject = name.removeprefix("data_")[:3].replace("202", "201")
            for lead in (None, "2") if collection == "mitdb" else (None,):
                run_path = run_directory / f"{name}-{lead}.db"
                is_scored = collection == "mitdb" and lead is None
                if not run_path.exists():
                    source = str(path.with_suffix(".hea"))
                    settings = pirlink.Settings(source, ecg=lead, channel="none", rhythm=is_scored)
                    pirlink.run(settings, run_path)
                yield AnnotatedRun(
                    name, subject, run_path, is_scored, times_s[is_beat], types[is_beat], episodes
                )
