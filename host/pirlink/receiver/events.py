"""The receiver's events, and the parsers that turn a record into a Waveform."""

import math
import struct
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import pircore
from pirlink.samples import ACCEL_CHANNELS, WINDOW_S, CodeArray
from pirnode.window import ACCEL_BITS, MAX_SAMPLES, MISSING
from pirnode.wire.record import CONTENT_OFFSET, QUANTIZER_BYTES, QUANTIZER_FORMAT, RecordHeader
from pirnode.wire.vitals import Vitals


@dataclass(frozen=True)
class SessionEstablished:
    """A handshake has completed.

    Attributes:
        boot_id: Changes whenever the node's sampling restarts.
        next_window_number: The number that the node will give its next window.
        first_window_number: The number of the boot's first window.
    """

    boot_id: bytes
    next_window_number: int
    first_window_number: int


class WindowOrigin(NamedTuple):
    boot_id: bytes
    source_token: int
    window_number: int


@dataclass(frozen=True)
class LogStatus:
    """The node has answered a log request.

    Attributes:
        selected_count: The selected windows that the node holds.
        window_count: All windows that it holds.
        is_complete: Whether every selected window has been sampled and acknowledged.
        is_erasing: Whether it has yet to erase windows that it has deleted.
        is_persistent: Whether its log survives a reset.
        oldest: Its oldest window when the selection was made, or else the one being sampled.
        next_window_number: The window that it is sampling.
        window_start_s: When that window began, on the host's clock, plus the link's delay.
    """

    selected_count: int
    window_count: int
    is_complete: bool
    is_erasing: bool
    is_persistent: bool
    oldest: WindowOrigin
    next_window_number: int
    window_start_s: float

    @property
    def origin_s(self) -> float:
        """When window number 0 would have begun, on the time base of the current boot."""
        return self.window_start_s - self.next_window_number * WINDOW_S


@dataclass(frozen=True)
class Waveform:
    """A window's decoded samples. Pairs are (ECG, PPG).

    Attributes:
        codes: ADC codes, or None for a channel that was not sent.
        bits: The width of `codes`, which is 8 for a single-shot record.
        beats: Beat positions in quarter samples, or None for a single-shot record.
        header: The record's header.
        payload_bytes: Size of the encoded samples.
        accel: Acceleration codes, one row per axis; or None.
        crash_report: The board's description of an earlier failure; usually empty.
    """

    codes: tuple[CodeArray | None, CodeArray | None]
    bits: tuple[int, int]
    beats: NDArray[np.int16] | None
    header: RecordHeader
    payload_bytes: int
    accel: CodeArray | None = None
    crash_report: str = ""


@dataclass(frozen=True)
class WindowReceived:
    """A window's vitals have arrived, with or without its waveform. This may be a duplicate."""

    boot_id: bytes
    window_number: int
    vitals: Vitals
    waveform: Waveform | None = None


ReceiverEvent = WindowReceived | SessionEstablished | LogStatus


def read_compressed_record(record: bytes) -> Waveform:
    """Parse a record with compressed samples.

    Raises:
        ValueError: `record` is malformed.
    """
    parser = _RecordParser(record)
    header, samples_offset = parser.header, parser.offset
    ecg, ppg = (
        parser.expand_samples(count, bits, max_error > 0) if count else None
        for count, bits, max_error in zip(
            header.sample_counts, header.bits, header.max_errors, strict=True
        )
    )
    accel = None
    if header.accel_count:
        accel = np.array(
            [parser.expand_samples(header.accel_count, ACCEL_BITS) for _ in ACCEL_CHANNELS]
        )
    return Waveform(
        (ecg, ppg),
        header.bits,
        parser.beats,
        header,
        parser.offset - samples_offset,
        accel,
        parser.crash_report,
    )


def read_8bit_record(record: bytes) -> Waveform:
    """Parse a single-shot record, in which a byte of 0 is a missing sample.

    Raises:
        ValueError: `record` is malformed.
    """
    parser = _RecordParser(record)
    header = parser.header
    ecg_count, ppg_count = header.sample_counts
    codes = parser.read_array("u1", ecg_count + ppg_count).astype(np.int32)
    codes[codes == 0] = MISSING
    ecg = codes[:ecg_count] if ecg_count else None
    ppg = codes[ecg_count:] if ppg_count else None
    return Waveform((ecg, ppg), (8, 8), None, header, len(codes), None, parser.crash_report)


class _RecordParser:
    """Reads a record up to its samples on construction, and then the samples on request."""

    def __init__(self, record: bytes) -> None:
        if len(record) < CONTENT_OFFSET:
            raise ValueError(
                f"The record has {len(record)} bytes; expected {CONTENT_OFFSET} or more."
            )
        self.header = header = RecordHeader(record)
        if max(header.sample_counts) > MAX_SAMPLES:
            raise ValueError(f"The sample counts {header.sample_counts} exceed {MAX_SAMPLES}.")
        self._record, self.offset = record, CONTENT_OFFSET
        self.beats = self.read_array("<i2", header.beat_count)
        report = self.read_array("u1", header.crash_report_bytes).tobytes()
        self.crash_report = report.decode(errors="replace")

    def read_array(self, dtype: str, count: int) -> NDArray[Any]:
        items = np.frombuffer(self._record, dtype, count, self.offset)
        self.offset += items.nbytes
        return items

    def expand_samples(self, count: int, bits: int, is_quantized: bool = False) -> CodeArray:
        step, stride = 1, 1
        if is_quantized:
            fields = self.read_array("u1", QUANTIZER_BYTES).tobytes()
            step, stride = struct.unpack(QUANTIZER_FORMAT, fields)
        index_count = math.ceil((count - 1) / max(1, stride)) + 1
        samples = np.empty(count, np.int32)
        consumed_bytes = pircore.expand(samples, self._record, self.offset, index_count, bits)
        if consumed_bytes < 0:
            raise ValueError(f"Cannot decompress the channel at offset {self.offset}.")
        self.offset += consumed_bytes
        if is_quantized:
            pircore.dequantize_samples(samples, count, step, stride, bits)
        return samples
