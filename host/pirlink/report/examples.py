"""Selects the example windows whose waveforms a report plots."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from pirlink.report.time_series import Lane
from pirlink.runfile.reader import Run
from pirlink.samples import WINDOW_S
from pirnode.window import MISSING

_RECEIVED_STATUSES = ("on_time", "late", "partial")
_MAX_MARKER_EXAMPLES = 3
# A marker's example includes every window within this time of it.
_MARKER_CONTEXT_S = 4


class Example(NamedTuple):
    """The windows from index `first` up to, but not including, `stop`."""

    title: str
    first: int
    stop: int


def select_waveform_examples(run: Run, windows: pd.DataFrame) -> list[Example]:
    """Return one example of each kind that occurs in the run, without duplicate ranges."""
    examples: dict[tuple[int, int], Example] = {}
    for example in _iter_candidates(run, windows):
        examples.setdefault((example.first, example.stop), example)
    return list(examples.values())


def select_reading_example(windows: pd.DataFrame, lane: Lane) -> Example:
    """Return the window of `lane` with the median confidence, which is a typical case."""
    indices = windows[lane.mask].sort_values("confidence", kind="stable").window
    return _create_window_example(lane.label, indices.iloc[len(indices) // 2])


def select_span_example(
    windows: pd.DataFrame, title: str, start_s: float, stop_s: float
) -> Example:
    """Return the windows that overlap a span; `first` equals `stop` if there are none."""
    indices = windows.window[windows.start_s.between(start_s - WINDOW_S, stop_s, "right")]
    first, stop = (int(indices.min()), int(indices.max()) + 1) if len(indices) else (0, 0)
    return Example(title, first, stop)


def _iter_candidates(run: Run, windows: pd.DataFrame) -> Iterator[Example]:
    received = windows[windows.waveform.isin(_RECEIVED_STATUSES)].sort_values("piv", kind="stable")
    if received.empty:
        return
    with_signal = _filter_if_any(
        received, (received.present_ecg == 1) | (received.present_ppg == 1)
    )
    with_rate = _filter_if_any(with_signal, with_signal.hr_bpm.notna())
    median_row, lowest_row = with_rate.iloc[len(with_rate) // 2], with_signal.iloc[0]
    yield _create_window_example("Typical window (median PIV)", median_row.window)
    if lowest_row.piv < median_row.piv:
        yield _create_window_example("Lowest PIV with a signal", lowest_row.window)
    if lost_indices := [first for first, _ in run.queries.find_lost_spans()]:
        signal_indices = set(with_signal.window)
        after_signal = (index for index in lost_indices if index - 1 in signal_indices)
        lost_index = next(after_signal, lost_indices[0])
        yield Example("Lost waveform", max(0, lost_index - 1), lost_index + 2)
    for channel in run.channels:
        for block in run.iter_blocks(channel):
            if block.codes.min() == MISSING < block.codes.max():
                yield _create_window_example(f"Missing {channel.upper()} samples", block.window)
                break
    for number, marker in enumerate(run.get_markers()[:_MAX_MARKER_EXAMPLES], 1):
        span_s = marker.time_s - _MARKER_CONTEXT_S, marker.time_s + _MARKER_CONTEXT_S
        example = select_span_example(windows, f"Marker {number}", *span_s)
        if example.stop > example.first:
            yield example


def _create_window_example(title: str, index: int) -> Example:
    return Example(title, int(index), int(index) + 1)


def _filter_if_any(windows: pd.DataFrame, mask: "pd.Series[bool]") -> pd.DataFrame:
    """Return the rows selected by `mask`, or all rows if it selects none."""
    return windows[mask] if mask.any() else windows
