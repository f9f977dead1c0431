"""Aligns the windows of a run on one uniformly sampled time axis."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pirlink.runfile.clock import WHOLE_RUN, TimeRange
from pirlink.runfile.queries import StoredBeat
from pirlink.runfile.reader import Run, SampleBlock
from pirlink.samples import WINDOW_S
from pirnode.window import NOMINAL_SAMPLES

# The nominal sample rate is used unless the board's clock drifts this far over the whole run.
_MAX_DRIFT_S = 0.1
# An EDF header stores the record duration to 10 microseconds.
_DURATION_DECIMALS = 5


@dataclass(frozen=True)
class AlignedWindow:
    """A window that occupies NOMINAL_SAMPLES samples of the axis.

    Attributes:
        index: The window's index in the run.
        start_s: Its start time by the host's clock.
        start_sample: Its first sample on the axis.
        is_contiguous: Whether its samples directly follow those of the previous window.
        overrun_count: Number of samples that the board lost in it.
        rhythm: Its rhythm label, if it has a reading.
        states: Sensor state by channel; None for an acceleration.
        blocks: Samples by channel, for the channels that arrived.
        beats: Each beat's offset from `start_sample`, in samples, and its row.
    """

    index: int
    start_s: float
    start_sample: int
    is_contiguous: bool
    overrun_count: int
    rhythm: str | None
    states: dict[str, str | None]
    blocks: dict[str, SampleBlock]
    beats: list[tuple[float, StoredBeat]]


class TimeAxis:
    """An iterable of aligned windows. Each iteration reads the run again, a window at a time.

    Args:
        run: An open run file.
        time_range: The axis has the windows that overlap this span.
        beat_channel: The channel whose beats the windows have; None for the primary beats.

    Attributes:
        window_range: The indices of the windows.
        origin_sample: The time of sample 0, in samples from the start of the run.
        window_s: Duration of a window by the host's clock.
        rate_hz: Sample rate of the axis.
    """

    def __init__(
        self, run: Run, time_range: TimeRange = WHOLE_RUN, beat_channel: str | None = None
    ) -> None:
        self._run, self._beat_channel = run, beat_channel
        self.window_s = _estimate_window_duration(run.queries.list_received_start_times())
        self.rate_hz = NOMINAL_SAMPLES / self.window_s
        first, stop, start_s = run.queries.find_window_range(*time_range)
        self.window_range = range(first, stop)
        self.origin_sample = round(start_s * self.rate_hz) if time_range.start_s > 0 else 0

    def __iter__(self) -> Iterator[AlignedWindow]:
        queries, first, stop = self._run.queries, self.window_range.start, self.window_range.stop
        streams = {
            channel: self._run.iter_blocks(channel, first, stop)
            for channel in self._run.all_channels
        }
        next_blocks = {channel: next(stream, None) for channel, stream in streams.items()}
        min_duration_s = self.window_s - 1 / self.rate_hz
        end_sample, previous_id = 0, None
        for row in queries.iter_window_sequence(first, stop):
            blocks = {}
            for channel, block in next_blocks.items():
                if block and block.window == row.window:
                    blocks[channel], next_blocks[channel] = block, next(streams[channel], None)
            # Windows during which the board was off divide that time, and can be shorter than 8 s.
            if not blocks and row.duration_s is not None and row.duration_s < min_duration_s:
                continue
            # The host's clock positions a window only after a discontinuity, so that clock jitter
            # never splits a continuous signal.
            is_contiguous = bool(row.continuous) and previous_id == (row.window - 1, row.boot_id)
            start_sample = end_sample
            if not is_contiguous:
                start_sample = max(
                    end_sample, round(row.start_s * self.rate_hz) - self.origin_sample
                )
            yield AlignedWindow(
                index=row.window,
                start_s=row.start_s,
                start_sample=start_sample,
                is_contiguous=is_contiguous,
                overrun_count=row.overruns or 0,
                rhythm=row.rhythm_label,
                states=dict.fromkeys(streams) | {"ecg": row.state_ecg, "ppg": row.state_ppg},
                blocks=blocks,
                beats=[
                    (beat.shifted_s * NOMINAL_SAMPLES / WINDOW_S, beat)
                    for beat in queries.list_beat_offsets(row.window, self._beat_channel)
                ],
            )
            end_sample, previous_id = start_sample + NOMINAL_SAMPLES, (row.window, row.boot_id)


def _estimate_window_duration(start_times_s: Sequence[float]) -> float:
    deviations_s = np.diff(np.array(start_times_s, float)) - WINDOW_S
    # A larger deviation is a discontinuity, not clock drift.
    deviations_s = deviations_s[np.abs(deviations_s) < _MAX_DRIFT_S]
    if abs(deviations_s.sum()) < _MAX_DRIFT_S:
        return WINDOW_S
    return round(WINDOW_S + float(deviations_s.mean()), _DURATION_DECIMALS)
