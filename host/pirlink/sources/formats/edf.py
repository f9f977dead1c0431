"""Reads EDF and BDF files, continuous or not, with edfio."""

import re
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import edfio
import numpy as np

from pirlink.errors import SourceError
from pirlink.samples import OVERLOAD_THRESHOLD, Float64Array, Int64Array
from pirlink.sources.channels import ReadRequest
from pirlink.sources.formats.edf_conventions import LOW_BITS_LABEL, UNKNOWN_START_TIME
from pirlink.sources.formats.edf_file import EdfFile
from pirlink.sources.formats.edf_markers import convert_annotations
from pirlink.sources.recording import (
    ChannelLabel,
    QuantizationGrid,
    Recording,
    SignalReader,
    check_duration,
    check_sample_rate,
)
from pirlink.sources.segments import SegmentMap

_Content = edfio.Edf | edfio.Bdf
_Signal = edfio.EdfSignal | edfio.BdfSignal

# Marks missing samples in the channel that it names, or else in all channels.
_GAP_ANNOTATION = re.compile(r"(?:gap|bad_acq_skip)(?: (.+))?", re.IGNORECASE)
# Fewer minimum codes at the end of a signal may be a real trough.
_MIN_PADDING_SAMPLES = 3


def read_edf(request: ReadRequest) -> Recording:
    path = request.path
    file = EdfFile(path)
    with file.open_content() as edf:
        labels = list(map(_get_label, edf.signals))
        names = [label.name for label in labels]
        selection = request.select_channels(labels)
        if not edf.num_data_records:
            raise SourceError(f"{path.name} has a header but no samples; copy the file again.")
        onsets_s = _read_record_onsets(edf, path) if edf.reserved[1:].startswith("DF+D") else None
        notices = [selection.notice]
        try:
            annotations = edf.annotations
        except ValueError:
            annotations = ()
            notices.append(f"The annotations of {path.name} are not valid EDF+ and are not read.")

        signals: dict[int | None, SignalReader] = {}
        for index in selection.indices:
            gaps_s = _find_gaps(annotations, names[index])
            signals[index] = _create_signal_reader(file, edf, index, onsets_s, gaps_s)
            if (low_bits_name := LOW_BITS_LABEL.format(index + 1)) in names:
                low_bits_index = names.index(low_bits_name)
                low_bits = _create_signal_reader(file, edf, low_bits_index, onsets_s, gaps_s)
                signals[index] = _add_low_bits(signals[index], low_bits)
        request.check_requested_rate([signal.rate_hz for signal in signals.values()], "the header")
        if file.stated_record_count > edf.num_data_records:
            notices.append(
                f"{path.name} is truncated: it has {edf.num_data_records:,} of the "
                f"{file.stated_record_count:,} data records that its header states."
            )
        return Recording(
            ecg=signals.get(selection.ecg_index),
            ppg=signals.get(selection.ppg_index),
            accel=tuple(signals[index] for index in selection.accel_indices),
            start_time=_get_start_time(edf),
            notices=tuple(notices),
            markers=convert_annotations(annotations, edf.local_recording_identification),
        )


def _get_label(signal: _Signal) -> ChannelLabel:
    return ChannelLabel(signal.label.strip(), signal.physical_dimension.strip())


def _find_gaps(annotations: tuple[edfio.EdfAnnotation, ...], channel_name: str) -> Float64Array:
    """Return one row of start and end, in seconds, for each annotated gap of the channel."""
    gaps_s = [
        (annotation.onset, annotation.onset + (annotation.duration or 0))
        for annotation in annotations
        if (match := _GAP_ANNOTATION.fullmatch(annotation.text))
        and match[1] in (None, channel_name)
    ]
    return np.array(gaps_s, np.float64).reshape(-1, 2)


def _create_signal_reader(
    file: EdfFile, edf: _Content, index: int, onsets_s: Float64Array | None, gaps_s: Float64Array
) -> SignalReader:
    signal = edf.signals[index]
    label, rate_hz = _get_label(signal), signal.sampling_frequency
    subject = f"{label.name!r} in {file.path.name}"
    check_sample_rate(subject, rate_hz)
    physical_span = _get_range_span(subject, "physical", *signal.physical_range)
    digital_span = _get_range_span(subject, "digital", *signal.digital_range)
    grid = QuantizationGrid(physical_span / digital_span, signal.physical_min)

    stored_count = signal.samples_per_data_record * edf.num_data_records
    row_count = stored_count - _count_padding_samples(signal, stored_count)
    segments = SegmentMap.create_contiguous(row_count)
    if onsets_s is not None:
        first_rows = np.arange(len(onsets_s)) * signal.samples_per_data_record
        segments = SegmentMap(first_rows, np.rint(onsets_s * rate_hz).astype(np.int64), row_count)
    gaps: Int64Array = np.rint(gaps_s * rate_hz).astype(np.int64)

    def read_rows(start: int, stop: int) -> Float64Array:
        # Reopening releases the previous memory map, which bounds the resident memory.
        with file.open_content() as reopened:
            return np.array(reopened.signals[index].get_data_slice(start / rate_hz, stop / rate_hz))

    def read_range(start: int, stop: int) -> Float64Array:
        values = segments.read_with_gaps(read_rows, start, stop)
        for gap_start, gap_stop in gaps[(gaps[:, 1] > start) & (gaps[:, 0] < stop)] - start:
            values[max(gap_start, 0) : gap_stop] = np.nan
        return values

    return SignalReader(label, rate_hz, segments.sample_count, read_range, grid)


def _get_range_span(subject: str, range_name: str, low: float, high: float) -> float:
    span = abs(high - low)
    if not 1 / OVERLOAD_THRESHOLD < span < OVERLOAD_THRESHOLD:
        raise SourceError(
            f"{subject} has an invalid {range_name} range of {low:g} to {high:g}; correct the "
            "header."
        )
    return span


def _add_low_bits(signal: SignalReader, low_bits: SignalReader) -> SignalReader:
    """Recombine a signal of more than 16 bits that was exported as two signals."""
    assert signal.grid and low_bits.grid

    def read_range(start: int, stop: int) -> Float64Array:
        return signal.read_range(start, stop) + low_bits.read_range(start, stop)

    return replace(
        signal,
        sample_count=min(signal.sample_count, low_bits.sample_count),
        read_range=read_range,
        grid=QuantizationGrid(low_bits.grid.step, signal.grid.origin),
    )


def _count_padding_samples(signal: _Signal, stored_count: int) -> int:
    """Count the minimum codes that pad the end. Two data records or more are saturation instead."""
    rate_hz = signal.sampling_frequency
    start = max(0, stored_count - 2 * signal.samples_per_data_record)
    last_codes = signal.get_digital_slice(start / rate_hz, stored_count / rate_hz)
    padding_count = int(np.argmax(last_codes[::-1] != signal.digital_min))
    return padding_count if padding_count >= _MIN_PADDING_SAMPLES else 0


def _read_record_onsets(edf: _Content, path: Path) -> Float64Array:
    """Return the start of each data record, in seconds from the first."""
    # edfio has no public API for the onset, which starts the annotations of each record.
    records = edf._timekeeping_signal.digital.reshape(edf.num_data_records, -1)
    onsets_s = np.array([float(record.tobytes().partition(b"\x14")[0]) for record in records])
    check_duration(path.name, np.ptp(np.nan_to_num(onsets_s, nan=np.inf)))
    if (overlaps := np.diff(onsets_s) < edf.data_record_duration - 1e-4).any():
        raise SourceError(
            f"Data record {overlaps.argmax() + 2} of {path.name} starts before the previous one "
            "ends; export the recording again."
        )
    return np.asarray(onsets_s - onsets_s[0])


def _get_start_time(edf: _Content) -> datetime | None:
    try:
        start_time = datetime.combine(edf.startdate, edf.starttime)
    except ValueError:  # The date is anonymized.
        return None
    return None if start_time == UNKNOWN_START_TIME else start_time
