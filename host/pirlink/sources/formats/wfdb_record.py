"""Reads single-segment, multi-segment and multi-rate WFDB records with the wfdb package."""

from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
import wfdb

from pirlink.errors import SourceError
from pirlink.samples import OVERLOAD_THRESHOLD, Float64Array
from pirlink.sources.channels import ReadRequest
from pirlink.sources.recording import (
    ChannelLabel,
    HeartRateReference,
    QuantizationGrid,
    Recording,
    SignalReader,
    check_duration,
    check_sample_rate,
    compute_window_heart_rates,
    create_monitor_reference,
    translate_format_errors,
)

Header: TypeAlias = wfdb.SingleSegmentHeader | wfdb.MultiSegmentHeader

BEAT_SYMBOLS = list("NLRBAaJSVrFejnE/fQ?")
# WFDB's gain for an uncalibrated signal, in ADC units per physical unit.
_DEFAULT_GAIN = 200
# In order of preference: manually reviewed annotations first.
ANNOTATORS = ("atr", "ecg", "qrsc", "qrs")
_CHECKSUM_BLOCK_SAMPLES = 1 << 20
_CHECKSUM_MODULUS = 1 << 16


def read_wfdb(header_path: Path, request: ReadRequest) -> Recording:
    # wfdb never interprets an absolute path as a URL.
    path = header_path.absolute()
    with translate_format_errors(path):
        header = wfdb.read_header(path)
        segments = _read_segment_headers(path, header)
        channel_header = wfdb.read_channel_header(path)
        channels = channel_header.signals if channel_header else ()
        labels = [
            ChannelLabel((channel.name or str(number)).strip(), channel.units or "")
            for number, channel in enumerate(channels, 1)
        ]
        selection = request.select_channels(labels)
        frame_count = header.n_frames
        if frame_count is None:
            frame_count = wfdb.read_record(path, layout="expanded", channels=[0]).signals.n_frames

        signals: dict[int | None, SignalReader] = {}
        for index in selection.indices:
            frame_samples = channels[index].samples_per_frame or 1
            check_sample_rate(path.name, header.fs * frame_samples)
            check_duration(path.name, frame_count / header.fs)
            signals[index] = SignalReader(
                labels[index],
                header.fs * frame_samples,
                frame_count * frame_samples,
                partial(_read_samples, path, index, frame_samples),
                QuantizationGrid(1 / _find_max_gain(channels[index], header, segments)),
            )
        request.check_requested_rate([signal.rate_hz for signal in signals.values()], "the header")
        selected_names = {channels[index].name for index in selection.indices}
        for segment_path, segment in segments.items():
            _verify_checksums(segment_path, segment, selected_names)
    reference, notices = _read_reference(path, header)
    return Recording(
        ecg=signals.get(selection.ecg_index),
        ppg=signals.get(selection.ppg_index),
        accel=tuple(signals[index] for index in selection.accel_indices),
        start_time=header.base_datetime,
        reference=reference,
        notices=(selection.notice, *notices),
    )


def _find_max_gain(
    channel: wfdb.SignalHeader, header: Header, segments: dict[Path, wfdb.SingleSegmentHeader]
) -> float:
    """Return the largest gain of `channel`, which may differ between segments."""
    stored_channels = [
        signal
        for segment in segments.values()
        for signal in segment.signals
        if segment is not header and signal.name == channel.name
    ]
    return max(abs(signal.adc_gain or _DEFAULT_GAIN) for signal in stored_channels or [channel])


def _read_segment_headers(path: Path, header: Header) -> dict[Path, wfdb.SingleSegmentHeader]:
    """Return the validated header of each segment that stores samples, by header path."""
    if isinstance(header, wfdb.SingleSegmentHeader):
        segments = {path: header}
    else:
        names = [entry.name for entry in header.segments if entry.n_frames and entry.name != "~"]
        paths = [path.with_name(f"{name}.hea") for name in names]
        segments = {segment_path: wfdb.read_header(segment_path) for segment_path in paths}
    for segment_path, segment in segments.items():
        _validate_header(segment_path, segment)
    return segments


def _validate_header(path: Path, header: wfdb.SingleSegmentHeader) -> None:
    """Reject fields that would make wfdb allocate or skip more than the signal file holds."""
    for number, signal in enumerate(header.signals, 1):
        subject = f"Signal {number} of {path.name}"
        gain = signal.adc_gain or _DEFAULT_GAIN
        if not 1 / OVERLOAD_THRESHOLD < abs(gain) < OVERLOAD_THRESHOLD:
            raise SourceError(f"{subject} has an invalid gain of {gain:g}; correct the header.")
        signal_path = path.parent / signal.file_name
        if not signal_path.is_file():
            continue  # An error only if one of its signals is selected.
        file_bytes = signal_path.stat().st_size
        for field_name, value, limit in (
            ("skew", signal.skew, min(header.n_frames or file_bytes, file_bytes)),
            ("byte offset", signal.byte_offset, file_bytes),
            ("samples per frame", signal.samples_per_frame, max(file_bytes, 1)),
        ):
            if (value or 0) > limit:
                raise SourceError(
                    f"{subject} has {field_name} {value:,}, but {signal_path.name} allows at most "
                    f"{limit:,}; correct the header."
                )


def _verify_checksums(path: Path, header: wfdb.SingleSegmentHeader, names: set[str | None]) -> None:
    """Compare the 16-bit sum of each signal in `names` with the checksum in its header."""
    # Writers that compute no checksum write 0.
    channels = [
        index
        for index, signal in enumerate(header.signals)
        if signal.name in names and signal.checksum
    ]
    if not channels or not header.n_frames:
        return
    frame_samples = sum(signal.samples_per_frame or 1 for signal in header.signals)
    block_frames = max(1, _CHECKSUM_BLOCK_SAMPLES // frame_samples)
    totals = np.zeros(len(channels), np.int64)
    for start in range(0, header.n_frames, block_frames):
        block = wfdb.read_record(
            path,
            layout="expanded",
            kind="digital",
            signal_alignment="raw",
            start=start,
            stop=min(start + block_frames, header.n_frames),
            channels=channels,
        )
        # The checksum includes the codes of invalid samples, which wfdb masks.
        totals += [np.ma.getdata(codes).sum(dtype=np.int64) for codes in block.signals.values]
    for index, total in zip(channels, totals.tolist(), strict=True):
        signal = header.signals[index]
        if (total - signal.checksum) % _CHECKSUM_MODULUS:
            raise SourceError(
                f"Signal {signal.name or index + 1!r} in {signal.file_name} has checksum "
                f"{total % _CHECKSUM_MODULUS}, but {path.name} states {signal.checksum}; copy the "
                "record again, or set that checksum to 0 if the samples were edited on purpose."
            )


def _read_samples(
    path: Path, channel_index: int, frame_samples: int, start: int, stop: int
) -> Float64Array:
    start_frame, offset = divmod(start, frame_samples)
    with translate_format_errors(path):
        values = _read_frames(path, channel_index, start_frame, -(-stop // frame_samples))
    return values[offset : offset + stop - start]


def _read_frames(
    path: Path, channel_index: int, start: int = 0, stop: int | None = None
) -> Float64Array:
    record = wfdb.read_record(
        path, layout="expanded", start=start, stop=stop, channels=[channel_index]
    )
    return np.asarray(record.signals.values[0], np.float64)


def _read_reference(path: Path, header: Header) -> tuple[HeartRateReference | None, list[str]]:
    """Return the reference from beat annotations, else from the numerics record, and a notice."""
    for annotator in ANNOTATORS:
        annotation_path = path.with_suffix(f".{annotator}")
        if not annotation_path.is_file():
            continue
        with translate_format_errors(annotation_path):
            annotations = wfdb.read_annotations(annotation_path)
        beat_samples = np.unique(annotations.sample[np.isin(annotations.symbol, BEAT_SYMBOLS)])
        if beat_samples.size:
            beat_times_s = beat_samples / (annotations.fs or header.fs)
            notice = f"The reference heart rate comes from the beats in {annotation_path.name}."
            return partial(compute_window_heart_rates, beat_times_s), [notice]

    numerics_path = path.with_stem(f"{path.stem}n")
    if numerics_path.is_file() and (reference := _read_monitor_reference(numerics_path, header)):
        return reference, [f"The reference heart rate is the monitor's, from {numerics_path.stem}."]
    return None, []


def _read_monitor_reference(path: Path, waveform_header: Header) -> HeartRateReference | None:
    with translate_format_errors(path):
        header, channel_header = wfdb.read_header(path), wfdb.read_channel_header(path)
        _read_segment_headers(path, header)  # Validates the headers.
        channels = channel_header.signals if channel_header else ()
        names = [(channel.name or "").strip(" ,").upper() for channel in channels]
        if "HR" not in names:
            return None
        rates_bpm = _read_frames(path, names.index("HR"))
        times_s = np.arange(len(rates_bpm)) / header.fs
        if header.base_datetime and waveform_header.base_datetime:
            times_s += (header.base_datetime - waveform_header.base_datetime).total_seconds()
        return create_monitor_reference(times_s, rates_bpm)
