"""Writes signals as CSV, with one row per sample time.

A day has ten million rows, so each distinct value is formatted once and rows are concatenated from
the cached strings.
"""

import math
from collections.abc import Callable, Iterator
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pirlink.exports.annotations import Annotation
from pirlink.exports.csv_writer import CsvWriter, escape_formulas, format_clock_time, open_csv
from pirlink.exports.quantization import Quantizer
from pirlink.exports.signals import SignalSet
from pirlink.samples import CodeArray, Float64Array, ObjectArray
from pirnode.window import NOMINAL_SAMPLES, RATE_HZ

# The fractional part of each sample time within a second: ".000", ".008" and so on.
_FRACTION_STRINGS = np.array([f"{index / RATE_HZ:.3f}"[1:] for index in range(RATE_HZ)], object)


class _RowBatch(NamedTuple):
    """A window or part of a gap. `positions` and `end_sample` are in samples of the time axis."""

    positions: Float64Array
    end_sample: int
    # Shape (channels, rows).
    levels: CodeArray


class _LevelFormatter:
    """Formats the levels of one channel as a delimiter and a physical value, with a cache."""

    def __init__(self, quantizer: Quantizer, delimiter: str) -> None:
        self._quantizer, self._delimiter = quantizer, delimiter
        # Rounding to a millionth of a step is exact if the step is a short decimal number.
        self._decimals = max(0, 6 - math.floor(math.log10(quantizer.step)))
        # MISSING is -1, so it indexes the extra last entry, an empty cell.
        self._cache = np.array([delimiter], object).repeat(quantizer.max_level + 2)
        self._is_uncached = np.arange(quantizer.max_level + 2) <= quantizer.max_level

    def format_levels(self, levels: CodeArray) -> ObjectArray:
        if (new_levels := levels[self._is_uncached[levels]]).size:
            self._cache[new_levels] = _format_array(self._format_level, new_levels)
            self._is_uncached[new_levels] = False
        return self._cache[levels]

    def _format_level(self, level: int) -> str:
        # Adding 0.0 converts -0.0 to 0.0.
        value = round(self._quantizer.origin + self._quantizer.step * level, self._decimals) + 0.0
        return self._delimiter + np.format_float_positional(value, trim="-")


def write_csv(signals: SignalSet, path: Path) -> None:
    signal_names = [
        f"{quantizer.channel} [{quantizer.unit}]" if quantizer.unit else quantizer.channel
        for quantizer in signals.quantizers
    ]
    with open_csv(path, ["time_s", *signal_names, "clock_time", "annotations"]) as writer:
        _write_rows(signals, writer)


def _write_rows(signals: SignalSet, writer: CsvWriter) -> None:
    rate_hz = signals.rate_hz
    formatters = [_LevelFormatter(quantizer, writer.delimiter) for quantizer in signals.quantizers]
    is_nominal_rate = rate_hz == RATE_HZ and not any(
        quantizer.off_rate_window_count for quantizer in signals.quantizers
    )
    annotations = iter(signals.annotations)
    annotation = next(annotations, None)
    for positions, end_sample, levels in _iter_row_batches(signals):
        # Row 0 always has an entry, because it carries the clock time.
        texts_by_row: dict[int, list[str]] = {0: []}
        is_last_batch = end_sample == signals.annotations.sample_count
        while annotation and (is_last_batch or annotation.onset < end_sample - 0.5):
            row_index = min(int(positions.searchsorted(annotation.onset - 0.5)), len(positions) - 1)
            texts_by_row.setdefault(row_index, []).append(_format_annotation(annotation, rate_hz))
            annotation = next(annotations, None)
        line_ends = np.array([writer.format_row([None] * 3)], object).repeat(len(positions))
        clock_time = format_clock_time(
            signals.clock, (signals.time_axis.origin_sample + positions[0]) / rate_hz
        )
        for row_index, texts in texts_by_row.items():
            cells = [None, None if row_index else clock_time, escape_formulas(" | ".join(texts))]
            line_ends[row_index] = writer.format_row(cells)
        if is_nominal_rate:
            times = _format_nominal_times(positions)
        else:
            times = [_format_array("{:.6f}".format, positions / rate_hz)]
        values = map(_LevelFormatter.format_levels, formatters, levels)
        writer.file.write("".join(np.column_stack([*times, *values, line_ends]).ravel().tolist()))


def _iter_row_batches(signals: SignalSet) -> Iterator[_RowBatch]:
    end_sample = 0
    for window in signals.time_axis:
        for start_sample in range(end_sample, window.start_sample, NOMINAL_SAMPLES):
            end_sample = min(start_sample + NOMINAL_SAMPLES, window.start_sample)
            positions = np.arange(start_sample, end_sample, dtype=float)
            yield _RowBatch(positions, end_sample, signals.create_gap(len(positions)))
        end_sample = window.start_sample + NOMINAL_SAMPLES
        # Sensors with different sample counts get interleaved rows, with the other cell empty.
        counts = {len(block.codes) for block in window.blocks.values()} or {NOMINAL_SAMPLES}
        if all(NOMINAL_SAMPLES % count == 0 for count in counts):
            counts.add(NOMINAL_SAMPLES)
        offsets_by_count = {count: np.arange(count) * NOMINAL_SAMPLES / count for count in counts}
        row_offsets = reduce(np.union1d, offsets_by_count.values())
        levels = signals.create_gap(len(row_offsets))
        for channel_levels, quantizer in zip(levels, signals.quantizers, strict=True):
            if block := window.blocks.get(quantizer.channel):
                offsets = offsets_by_count[len(block.codes)]
                row_indices = ... if offsets is row_offsets else row_offsets.searchsorted(offsets)
                channel_levels[row_indices] = quantizer.compute_levels(block)
        yield _RowBatch(window.start_sample + row_offsets, end_sample, levels)


def _format_array(format_number: Callable[[Any], str], numbers: NDArray[Any]) -> ObjectArray:
    return np.array([format_number(number) for number in numbers.tolist()], object)


def _format_nominal_times(positions: Float64Array) -> list[ObjectArray]:
    """Return the integer parts and the fractional parts of sample times at RATE_HZ."""
    seconds, remainders = np.divmod(positions.astype(np.intp), RATE_HZ)
    second_strings = _format_array(str, np.arange(seconds[0], seconds[-1] + 1))
    return [second_strings[seconds - seconds[0]], _FRACTION_STRINGS[remainders]]


def _format_annotation(annotation: Annotation, rate_hz: float) -> str:
    # A marker can be later than the last row, so its text includes its time.
    if annotation.kind == "marker":
        return f"{annotation.text} ({annotation.onset / rate_hz:.3f} s)"
    return annotation.format_with_duration(rate_hz)
