"""The annotations of a signal export: gaps, sensor faults, rhythms, beats, markers and notes."""

import heapq
import textwrap
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from operator import attrgetter
from typing import NamedTuple

from pirlink.exports.quantization import Quantizer, compute_gap_mask
from pirlink.exports.time_axis import AlignedWindow, TimeAxis
from pirlink.runfile.queries import Marker, StoredBeat
from pirlink.samples import find_true_runs
from pirlink.sources.formats.edf_conventions import CONTINUATION_PREFIX
from pirnode.window import NOMINAL_SAMPLES


class Annotation(NamedTuple):
    """An event or a span. `onset` and `duration` are in samples of the time axis."""

    onset: float
    kind: str
    text: str
    duration: int = 0
    signal_index: int = 0
    # Set for the kind "beat".
    beat: StoredBeat | None = None

    def format_with_duration(self, rate_hz: float) -> str:
        """Return the text for a format that has no duration field."""
        return f"{self.text} for {self.duration / rate_hz:.3f} s" if self.duration else self.text


class AnnotationSet:
    """Iterates over the annotations of a run in time order.

    Beats are read from the run file during iteration. All other annotations are kept in memory.

    Attributes:
        sample_count: Length of the annotated time axis.
        beat_count: Number of beat annotations.
    """

    def __init__(
        self, time_axis: TimeAxis, quantizers: Sequence[Quantizer], markers: Sequence[Marker]
    ) -> None:
        self._time_axis, self._quantizers = time_axis, quantizers
        self._events: list[Annotation] = []
        self._last_span_indices: dict[str, int] = {}
        self.sample_count = self.beat_count = 0
        previous_has_samples, pending_markers = False, deque(markers)
        for window, next_window in pairwise(chain(time_axis, [None])):
            assert window is not None
            while pending_markers and (
                next_window is None or pending_markers[0].time_s < next_window.start_s
            ):
                time_s, text = pending_markers.popleft()
                onset = window.start_sample + (time_s - window.start_s) * time_axis.rate_hz
                self.add_text(max(0, onset), "marker", text)
            is_adjacent = window.start_sample == self.sample_count and previous_has_samples
            if is_adjacent and window.blocks and not window.is_contiguous:
                self._events.append(Annotation(window.start_sample, "break", "break"))
            self.pad_with_gap(window.start_sample)
            self._add_window(window)
            previous_has_samples = bool(window.blocks)

    def __iter__(self) -> Iterator[Annotation]:
        return heapq.merge(self.list_events(), self._iter_beats(), key=attrgetter("onset"))

    def list_events(self) -> list[Annotation]:
        """Return all annotations except the beats, in time order."""
        return sorted(self._events, key=attrgetter("onset"))

    def pad_with_gap(self, sample_count: int) -> None:
        """Extend the axis to `sample_count` samples with a gap in every signal."""
        if sample_count > self.sample_count:
            for signal_index, quantizer in enumerate(self._quantizers):
                text = f"gap {quantizer.label}"
                self._add_span("gap", text, self.sample_count, sample_count, signal_index)
            self.sample_count = sample_count

    def add_text(self, onset: float, kind: str, text: str) -> None:
        """Add a user's `text` as one printable line, prefixed with `kind`."""
        line = "".join(character if character.isprintable() else " " for character in text)
        self._events.append(Annotation(onset, kind, f"{kind}: {' '.join(line.split())}"))

    def _iter_beats(self) -> Iterator[Annotation]:
        indices = {quantizer.channel: index for index, quantizer in enumerate(self._quantizers)}
        for window in self._time_axis:
            for offset, beat in window.beats:
                onset = window.start_sample + offset
                yield Annotation(
                    onset, "beat", f"beat {beat.channel}", 0, indices[beat.channel], beat
                )

    def _add_window(self, window: AlignedWindow) -> None:
        start, stop = window.start_sample, window.start_sample + NOMINAL_SAMPLES
        for signal_index, quantizer in enumerate(self._quantizers):
            is_missing = compute_gap_mask(window.blocks.get(quantizer.channel))
            if is_missing.any():
                text = f"gap {quantizer.label}"
                starts, stops = (start + indices for indices in find_true_runs(is_missing))
                for gap_start, gap_stop in zip(starts.tolist(), stops.tolist(), strict=True):
                    self._add_span("gap", text, gap_start, gap_stop, signal_index)
            if (state := window.states[quantizer.channel]) and state != "good":
                text = f"{state.replace('_', ' ')} {quantizer.label}"
                self._add_span("state", text, start, stop, signal_index)
        if window.rhythm:
            self._add_span("rhythm", f"rhythm {window.rhythm}", start, stop, 0)
        if window.overrun_count:
            text = f"overrun of {window.overrun_count} samples"
            self._events.append(Annotation(start, "overrun", text, NOMINAL_SAMPLES))
        self.sample_count += NOMINAL_SAMPLES
        self.beat_count += len(window.beats)

    def _add_span(self, kind: str, text: str, start: int, stop: int, signal_index: int) -> None:
        """Add a span, or extend the last span with the same `text` if it ends at `start`."""
        index = self._last_span_indices.get(text)
        if index is not None and (span := self._events[index]).onset + span.duration == start:
            self._events[index] = span._replace(duration=span.duration + stop - start)
        else:
            self._last_span_indices[text] = len(self._events)
            self._events.append(Annotation(start, kind, text, stop - start, signal_index))


def split_text(text: str, max_bytes: int) -> list[str]:
    """Split `text` into parts of at most `max_bytes` of UTF-8. Later parts start with "... "."""
    for width in range(max_bytes, len(CONTINUATION_PREFIX), -1):
        parts = textwrap.wrap(
            text, width, subsequent_indent=CONTINUATION_PREFIX, break_on_hyphens=False
        )
        if all(len(part.encode()) <= max_bytes for part in parts):
            break
    return parts
