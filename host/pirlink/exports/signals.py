"""The format-independent input of the CSV, EDF+ and WFDB signal writers."""

import math
from collections.abc import Iterator

import numpy as np

from pirlink.errors import OutputError
from pirlink.exports.annotations import AnnotationSet
from pirlink.exports.quantization import Quantizer
from pirlink.exports.time_axis import AlignedWindow, TimeAxis
from pirlink.runfile.beat_type_index import BeatTypeIndex
from pirlink.runfile.clock import TimeRange
from pirlink.runfile.reader import Run
from pirlink.samples import CodeArray
from pirnode.window import MISSING, NOMINAL_SAMPLES


class SignalSet:
    """The time axis, one quantizer per channel, and the annotations of a run."""

    def __init__(self, run: Run, time_range: TimeRange) -> None:
        if not run.queries.has_samples():
            raise OutputError(f"{run.path} contains no samples; export --what windows instead.")
        self.time_axis = TimeAxis(run, time_range)
        if not self.time_axis.window_range:
            raise OutputError(
                f"{run.path} has no window from {time_range.start_s:g} to {time_range.end_s:g} s; "
                "change --start or --end."
            )
        self.rate_hz = self.time_axis.rate_hz
        self.clock, self.beat_types = run.clock, BeatTypeIndex(run.queries)
        self._origin_s = self.time_axis.origin_sample / self.rate_hz
        self.start_time = self.clock.get_clock_time(self._origin_s)
        self.quantizers = [Quantizer.from_run(run, channel) for channel in run.all_channels]
        markers = [
            marker
            for marker in run.get_markers()
            if self._origin_s <= marker.time_s < time_range.end_s
        ]
        self.annotations = AnnotationSet(self.time_axis, self.quantizers, markers)
        if self.start_time:
            # Neither EDF nor WFDB has a header field for the time zone.
            self.annotations.add_text(0, "start", self.start_time.isoformat())
        if note := run.meta["note"]:
            self.annotations.add_text(0, "note", note)

    def iter_records(self) -> Iterator[CodeArray]:
        """Yield levels of shape (channels, NOMINAL_SAMPLES). A gap pads the last record."""
        buffered = self.create_gap(0)
        for segment in self._iter_segments():
            buffered = np.hstack([buffered, segment])
            if buffered.shape[1] >= NOMINAL_SAMPLES:
                yield buffered[:, :NOMINAL_SAMPLES]
                buffered = buffered[:, NOMINAL_SAMPLES:]
        if buffered.size:
            yield np.hstack([buffered, self.create_gap(NOMINAL_SAMPLES - buffered.shape[1])])

    def pad_to_whole_records(self) -> int:
        """Annotate the gap that pads the last record, and return the number of records."""
        record_count = math.ceil(self.annotations.sample_count / NOMINAL_SAMPLES)
        self.annotations.pad_with_gap(record_count * NOMINAL_SAMPLES)
        return record_count

    def list_excerpt_notices(self) -> list[str]:
        if not self._origin_s:
            return []
        return [f"The export's time 0 is at {self._origin_s:.3f} s of the run."]

    def list_interpolation_notices(self) -> list[str]:
        return [
            f"{quantizer.off_rate_window_count:,} windows of {quantizer.label} do not have exactly "
            "1,000 samples, as the sensor has its own clock, and were interpolated; a .csv export "
            "keeps the original samples."
            for quantizer in self.quantizers
            if quantizer.off_rate_window_count
        ]

    def create_gap(self, sample_count: int) -> CodeArray:
        """Return MISSING levels of shape (channels, `sample_count`)."""
        return np.full((len(self.quantizers), sample_count), MISSING, np.int32)

    def _iter_segments(self) -> Iterator[CodeArray]:
        """Yield the levels of the windows and the gaps, at most NOMINAL_SAMPLES at a time."""
        end_sample = 0
        for window in self.time_axis:
            for start_sample in range(end_sample, window.start_sample, NOMINAL_SAMPLES):
                yield self.create_gap(min(window.start_sample - start_sample, NOMINAL_SAMPLES))
            yield self._resample_window(window)
            end_sample = window.start_sample + NOMINAL_SAMPLES

    def _resample_window(self, window: AlignedWindow) -> CodeArray:
        return np.array(
            [
                quantizer.compute_resampled_levels(window.blocks.get(quantizer.channel))
                for quantizer in self.quantizers
            ]
        )
