"""Writes signals as EDF+ with pyEDFlib, which streams records; edfio would buffer the whole run."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyedflib

from pirlink.errors import OutputError
from pirlink.exports.annotations import Annotation, split_text
from pirlink.exports.quantization import Quantizer
from pirlink.exports.signals import SignalSet
from pirlink.samples import CodeArray, IndexArray, Int16Array
from pirlink.sources.formats.edf_conventions import (
    EQUIPMENT_CODE,
    LOW_BITS_LABEL,
    UNKNOWN_START_TIME,
)
from pirnode.window import MISSING, NOMINAL_SAMPLES

# Limits of the EDF format.
_DIGITAL_MIN = -32768
_LEVEL_COUNT = 1 << 16
_SAMPLE_BYTES = 2
_HEADER_BLOCK_BYTES = 256
_NUMBER_FIELD_WIDTH = 8
_SUPPORTED_YEARS = range(1985, 2085)
# Limits of pyEDFlib, which silently discards what exceeds them.
_MAX_TEXT_BYTES = 40
_MAX_ANNOTATIONS_PER_RECORD = 64
_ANNOTATION_BYTES = 114
_TICKS_PER_SECOND = 10_000
# pyEDFlib does not report the cause of a failed write.
_WRITE_ERROR_MESSAGE = "the disk is probably full"
_MAX_RANGE_ERROR_STEPS = 0.1
_ALL_BITS = -1


class _RangeLimit(NamedTuple):
    level: int
    physical_value: float


class _EdfSignal(NamedTuple):
    """Stores `level >> shift & mask` of a channel. `minimum` is stored as _DIGITAL_MIN."""

    quantizer: Quantizer
    channel_index: int
    shift: int
    mask: int
    minimum: _RangeLimit
    maximum: _RangeLimit

    def encode_levels(self, levels: CodeArray) -> Int16Array:
        offsets = (levels >> self.shift & self.mask) - self.minimum.level
        return np.asarray(np.where(levels == MISSING, 0, offsets) + _DIGITAL_MIN, np.int16)


def write_edf(signals: SignalSet, path: Path) -> list[str]:
    """Write an EDF+C file with one record per 8 s, and return notices for the user."""
    edf_signals, notices = _plan_signals(signals.quantizers)
    record_count = signals.pad_to_whole_records()
    annotation_signal_count = _count_annotation_signals(signals, record_count)
    # Raises an OSError with a cause, unlike pyEDFlib.
    path.touch()
    handle = pyedflib.open_file_writeonly(str(path), pyedflib.FILETYPE_EDFPLUS, len(edf_signals))
    _check_status(handle)
    try:
        _write_header(handle, signals, edf_signals, annotation_signal_count)
        for levels in signals.iter_records():
            samples = [signal.encode_levels(levels[signal.channel_index]) for signal in edf_signals]
            _check_status(
                pyedflib.blockwrite_digital_short_samples(handle, np.concatenate(samples))
            )
        for annotation in signals.annotations:
            for onset, duration, text in _encode_annotation(annotation, signals.rate_hz):
                _check_status(pyedflib.write_annotation_utf8(handle, onset, duration, text))
    finally:
        pyedflib.close_file(handle)
    # `close_file` ignores write errors, so verify the size.
    header_bytes = _HEADER_BLOCK_BYTES * (1 + len(edf_signals) + annotation_signal_count)
    record_bytes = _SAMPLE_BYTES * NOMINAL_SAMPLES * len(edf_signals)
    record_bytes += _ANNOTATION_BYTES * annotation_signal_count
    if path.stat().st_size < header_bytes + record_count * record_bytes:
        raise OSError(_WRITE_ERROR_MESSAGE)
    return [*signals.list_interpolation_notices(), *notices]


def _check_status(status: int) -> None:
    if status < 0:
        raise OSError(_WRITE_ERROR_MESSAGE)


def _count_annotation_signals(signals: SignalSet, record_count: int) -> int:
    """pyEDFlib stores one annotation per record in each annotation signal."""
    annotation_count = signals.annotations.beat_count + sum(
        len(split_text(event.text, _MAX_TEXT_BYTES)) for event in signals.annotations.list_events()
    )
    max_count = _MAX_ANNOTATIONS_PER_RECORD * record_count
    if annotation_count > max_count:
        raise OutputError(
            f"The run needs {annotation_count:,} EDF+ annotations, but the limit at its length is "
            f"{max_count:,}; export it as .csv or .hea."
        )
    return max(1, math.ceil(annotation_count / record_count))


def _write_header(
    handle: int, signals: SignalSet, edf_signals: Sequence[_EdfSignal], annotation_signal_count: int
) -> None:
    start_time = signals.start_time
    if start_time is None or start_time.year not in _SUPPORTED_YEARS:
        start_time = UNKNOWN_START_TIME
    # `pyedflib.EdfWriter` scales the sub-second start time wrongly, so use the low-level API.
    pyedflib.set_startdatetime(handle, *start_time.timetuple()[:6])
    pyedflib.set_starttime_subsecond(handle, 10 * start_time.microsecond)
    pyedflib.set_equipment(handle, EQUIPMENT_CODE.encode())
    # pyEDFlib truncates the duration to 10 microseconds instead of rounding it.
    pyedflib.set_datarecord_duration(handle, signals.time_axis.window_s + 1e-7)
    pyedflib.set_number_of_annotation_signals(handle, annotation_signal_count)
    for index, signal in enumerate(edf_signals):
        digital_max = _DIGITAL_MIN + signal.maximum.level - signal.minimum.level
        pyedflib.set_label(handle, index, signal.quantizer.label.encode())
        pyedflib.set_physical_dimension(handle, index, signal.quantizer.unit.encode())
        pyedflib.set_samples_per_record(handle, index, NOMINAL_SAMPLES)
        pyedflib.set_digital_minimum(handle, index, _DIGITAL_MIN)
        pyedflib.set_digital_maximum(handle, index, digital_max)
        pyedflib.set_physical_minimum(handle, index, signal.minimum.physical_value)
        pyedflib.set_physical_maximum(handle, index, signal.maximum.physical_value)


def _plan_signals(quantizers: Sequence[Quantizer]) -> tuple[list[_EdfSignal], list[str]]:
    """Return the EDF signals and notices. A channel over 16 bits gets a signal for its low bits."""
    main_signals, low_bit_signals, notices = [], [], []
    for channel_index, quantizer in enumerate(quantizers):
        max_level = quantizer.max_level
        # The range needs one unused level at each end; the lower one marks a missing sample.
        shift = 0 if max_level + 3 <= _LEVEL_COUNT else max_level.bit_length() - 15
        high_bits = replace(quantizer, step=quantizer.step * 2**shift, max_level=max_level >> shift)
        main_signals.append(_build_signal(high_bits, channel_index, shift, _ALL_BITS))
        if shift:
            label, mask = LOW_BITS_LABEL.format(channel_index + 1), 2**shift - 1
            low_bits = replace(quantizer, label=label, origin=0, max_level=mask)
            low_bit_signals.append(_build_signal(low_bits, channel_index, 0, mask))
            notices.append(
                f"{quantizer.label} is wider than EDF's 16 bits; add the signal {label!r} to it "
                "for full resolution."
            )
    return main_signals + low_bit_signals, notices


def _build_signal(quantizer: Quantizer, channel_index: int, shift: int, mask: int) -> _EdfSignal:
    margins = np.arange((_LEVEL_COUNT - quantizer.max_level - 1) // 2)
    minimum = _choose_range_limit(quantizer, -1 - margins)
    maximum = _choose_range_limit(quantizer, quantizer.max_level + 1 + margins)
    return _EdfSignal(quantizer, channel_index, shift, mask, minimum, maximum)


def _choose_range_limit(quantizer: Quantizer, candidate_levels: IndexArray) -> _RangeLimit:
    """Return the candidate whose value an 8-character header field represents most accurately."""
    values = quantizer.origin + quantizer.step * candidate_levels
    integer_widths = np.floor(np.log10(np.maximum(np.abs(values), 1))) + 1 + (values < 0)
    decimal_scales = 10.0 ** np.maximum(_NUMBER_FIELD_WIDTH - 1 - integer_widths, 0)
    rounded_values = np.rint(values * decimal_scales) / decimal_scales
    errors = np.abs(rounded_values - values) / quantizer.step
    errors[integer_widths > _NUMBER_FIELD_WIDTH] = np.inf
    # Ties go to the earliest candidate, which gives the narrowest range.
    best_index = np.argmin(errors + 1e-6 * np.arange(len(candidate_levels)))
    if errors[best_index] > _MAX_RANGE_ERROR_STEPS:
        raise OutputError(
            f"An EDF header cannot represent values of {quantizer.label} near {values[0]:g} in "
            f"steps of {quantizer.step:g}; export the run as .csv."
        )
    return _RangeLimit(int(candidate_levels[best_index]), float(rounded_values[best_index]))


def _encode_annotation(annotation: Annotation, rate_hz: float) -> Iterator[tuple[int, int, bytes]]:
    """Yield the onset in ticks, the duration in ticks or -1, and the text of each part."""
    onset = round(annotation.onset / rate_hz * _TICKS_PER_SECOND)
    duration = round(annotation.duration / rate_hz * _TICKS_PER_SECOND) or -1
    is_beat = annotation.kind == "beat"
    parts = [annotation.text] if is_beat else split_text(annotation.text, _MAX_TEXT_BYTES)
    # The parts are one tick apart, so that a reader that sorts by onset keeps their order.
    for index, part in enumerate(parts):
        yield onset + index, duration, part.encode()
