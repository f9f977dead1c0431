"""A record is a serialized window: vitals, header, beats, crash report, samples."""

import struct

import pircore
from pirnode.assessment import ABSENT, MAX_BEATS, Assessment
from pirnode.window import ACCEL_BITS, MAX_ACCEL_SAMPLES, MIN_BITS, PPG_FULL, SampleChannel, Window
from pirnode.wire.vitals import VITALS_BYTES

# For the ECG and the PPG, the sample count, width and one flag; their error bounds; their gains.
# Then the overrun count; the motion; the crash report's size; the counts of beats and acceleration
# samples; the PPG's level; the battery; the RSSI.
_HEADER_FORMAT = "<HHHHHHHhHBBBBb"
RECORD_HEADER_BYTES = 23
# Offset of the parts whose size varies.
CONTENT_OFFSET = VITALS_BYTES + RECORD_HEADER_BYTES
MAX_CRASH_REPORT_BYTES = 400
# The step and the stride, which precede the samples of a channel with an error bound.
QUANTIZER_FORMAT = "<HB"
QUANTIZER_BYTES = 3
_BEAT_BYTES = 2
# The codec falls back to raw samples, with at most 10 bytes of overhead.
_MAX_AXIS_BYTES = MAX_ACCEL_SAMPLES * ACCEL_BITS // 8 + 10
MAX_RECORD_BYTES = (
    CONTENT_OFFSET
    + _BEAT_BYTES * MAX_BEATS
    + MAX_CRASH_REPORT_BYTES
    + 2 * (QUANTIZER_BYTES + pircore.COMPRESSED_MAX_BYTES)
    + 3 * _MAX_AXIS_BYTES
)

# Flags in a generation's body type. The low bits are a part index, or a count of vitals if BATCH.
LAST_PART = 0x80
BATCH = 0x40

# A single-shot record leaves the analysis to the host.
_NO_ASSESSMENT = Assessment()


def write_compressed_record(
    buffer: bytearray, window: Window, assessment: Assessment, omit_absent: int, scratch: bytearray
) -> int:
    """Write the rest of the record, with compressed samples, after the vitals in `buffer`.

    Args:
        buffer: At least MAX_RECORD_BYTES.
        window: The samples. Those of a channel with a `max_error` are approximated in place.
        assessment: The analysis of `window`.
        omit_absent: Nonzero to omit the samples of a channel whose state is ABSENT.
        scratch: `pircore.SCRATCH_BYTES` of temporary memory.

    Returns:
        The record's size in bytes, including the vitals.
    """
    ecg, ppg, accel_count = window.ecg, window.ppg, window.accel[0].count
    ecg_count = 0 if omit_absent and assessment.state_ecg == ABSENT else ecg.count
    ppg_count = 0 if omit_absent and assessment.state_ppg == ABSENT else ppg.count
    size = _write_metadata(buffer, window, assessment, ecg_count, ppg_count, accel_count)
    if ecg_count:
        size += _compress_channel(buffer, size, ecg, scratch)
    if ppg_count:
        size += _compress_channel(buffer, size, ppg, scratch)
    if accel_count:
        for axis in window.accel:
            size += pircore.compress(buffer, size, axis.samples, accel_count, ACCEL_BITS, scratch)
    return size


def write_8bit_record(buffer: bytearray, window: Window) -> int:
    """Write a single-shot record: no beats or acceleration, one byte a sample. Return its size."""
    ecg, ppg = window.ecg, window.ppg
    size = _write_metadata(buffer, window, _NO_ASSESSMENT, ecg.count, ppg.count, 0)
    size += pircore.quantize_to_8bit(buffer, size, ecg.samples, ecg.count, ecg.bits)
    return size + pircore.quantize_to_8bit(buffer, size, ppg.samples, ppg.count, ppg.bits)


def get_samples_offset(window: Window, beat_count: int) -> int:
    """Return the offset of the samples in a record of `window` that has `beat_count` beats."""
    report_bytes = min(len(window.crash_report), MAX_CRASH_REPORT_BYTES)
    return CONTENT_OFFSET + _BEAT_BYTES * beat_count + report_bytes


def _compress_channel(
    buffer: bytearray, offset: int, channel: SampleChannel, scratch: bytearray
) -> int:
    samples, count, bits = channel.samples, channel.count, channel.bits
    if not channel.max_error:
        return pircore.compress(buffer, offset, samples, count, bits, scratch)
    struct.pack_into(QUANTIZER_FORMAT, buffer, offset, channel.step, channel.stride)
    index_count = pircore.quantize_samples(samples, count, channel.step, channel.stride)
    size = pircore.compress(buffer, offset + QUANTIZER_BYTES, samples, index_count, bits, scratch)
    pircore.dequantize_samples(samples, count, channel.step, channel.stride, bits)
    return QUANTIZER_BYTES + size


def _write_metadata(
    buffer: bytearray,
    window: Window,
    assessment: Assessment,
    ecg_count: int,
    ppg_count: int,
    accel_count: int,
) -> int:
    """Write everything between the vitals and the samples, and return the samples' offset."""
    report, beat_count = window.crash_report, assessment.beat_count
    report_bytes = min(len(report), MAX_CRASH_REPORT_BYTES)
    struct.pack_into(
        _HEADER_FORMAT,
        buffer,
        VITALS_BYTES,
        ecg_count | window.ecg.bits - MIN_BITS << 11 | window.is_continuous << 15,
        ppg_count | window.ppg.bits - MIN_BITS << 11 | assessment.beats_from_ppg << 15,
        window.ecg.max_error,
        window.ppg.max_error,
        window.ecg.gain,
        window.ppg.gain,
        min(window.overrun_count, 0xFFFF),
        assessment.motion_mg,
        report_bytes,
        beat_count,
        accel_count,
        window.ppg_level,
        max(0, min(window.battery_percent, 100)),
        window.rssi_dbm,
    )
    size = CONTENT_OFFSET
    size += pircore.copy_bytes(buffer, size, assessment.beats, 0, _BEAT_BYTES * beat_count)
    # A traceback ends with the failing line, so a long report keeps its end.
    return size + pircore.copy_bytes(buffer, size, report, len(report) - report_bytes, report_bytes)


class RecordHeader:
    """The header unpacked from the record in `buffer`. Pairs are (ECG, PPG).

    The attributes have the units of those of a Window or an Assessment.
    """

    def __init__(self, buffer: bytes) -> None:
        fields: tuple[int, ...] = struct.unpack_from(_HEADER_FORMAT, buffer, VITALS_BYTES)
        ecg, ppg = fields[:2]
        self.sample_counts = ecg & 0x7FF, ppg & 0x7FF
        self.bits = MIN_BITS + (ecg >> 11 & 15), MIN_BITS + (ppg >> 11 & 15)
        self.is_continuous = bool(ecg >> 15)
        self.beats_from_ppg = bool(ppg >> 15)
        self.max_errors = fields[2], fields[3]
        self.gains = fields[4], fields[5]
        self.overrun_count, self.motion_mg, self.crash_report_bytes = fields[6:9]
        self.beat_count, self.accel_count = fields[9:11]
        self.ppg_level = min(fields[11], PPG_FULL)
        self.battery_percent, self.rssi_dbm = fields[12:]
