"""The vitals: a window's number, heart rate, signal quality and status, packed in eight bytes."""

import struct

from pirnode.assessment import Assessment

VITALS_BYTES = 8
NUMBER_MASK = 0xFFFF
# The host unwraps a window number from its low 16 bits, which limits a queued record's age.
MAX_AGE_WINDOWS = 50000

# Values of `waveform_status`. FOR_EDGE: the waveform follows, and the host computes the rate.
FOLLOWS = 0
OMITTED = 1
DROPPED = 2
FOR_EDGE = 3

# After the window number come two 24-bit words. Each holds its fields as the digits of a
# mixed-radix number, since bit fields would need 51 bits. The waveform status is the top two bits
# of the first word.
_FORMAT = "<HHBHB"
_STATUS_OFFSET = 4
_HR_RADIX = 3001
_STATE_RADIX = 7
_BATTERY_STEPS = 13
_SQI_RADIX = 101
_PIV_RADIX = 76
# The values to which `hr_confidence` is rounded down.
_CONFIDENCE_LEVELS = bytes(
    (0, 10, 20, 30, 40, 50, 60, 65, 70, 75, 80, 85, 90, 92, 94, 95, 96, 97, 98, 99, 100)
)


def write_vitals(
    buffer: bytearray, window_number: int, assessment: Assessment, battery_percent: int
) -> None:
    """Pack the vitals at the start of `buffer`, with the waveform status FOLLOWS."""
    first = (battery_percent * _BATTERY_STEPS + 50) // 100 * 2 + assessment.emergency
    first = (first * _STATE_RADIX + assessment.state_ppg) * _STATE_RADIX + assessment.state_ecg
    first = first * _HR_RADIX + min(assessment.hr, _HR_RADIX - 1)
    second = len(_CONFIDENCE_LEVELS) - 1
    while _CONFIDENCE_LEVELS[second] > assessment.hr_confidence:
        second -= 1
    second = second * _PIV_RADIX + assessment.piv
    second = (second * _SQI_RADIX + assessment.sqi_ppg) * _SQI_RADIX + assessment.sqi_ecg
    number = window_number & NUMBER_MASK
    struct.pack_into(
        _FORMAT, buffer, 0, number, first & 0xFFFF, first >> 16, second & 0xFFFF, second >> 16
    )


def set_waveform_status(buffer: bytearray, offset: int, status: int) -> None:
    """Set the waveform status of the vitals at `offset` in `buffer`."""
    buffer[offset + _STATUS_OFFSET] = buffer[offset + _STATUS_OFFSET] & 0x3F | status << 6


class Vitals:
    """The vitals unpacked from `buffer` at `offset`, in the units of an Assessment.

    `window_number` is modulo 2**16, `battery_percent` is within 4 of the true value, and
    `hr_confidence` is rounded down.
    """

    def __init__(self, buffer: bytes, offset: int = 0) -> None:
        fields: tuple[int, ...] = struct.unpack_from(_FORMAT, buffer, offset)
        self.window_number = fields[0]
        self.waveform_status = fields[2] >> 6
        digits, self.hr = divmod(fields[1] | (fields[2] & 0x3F) << 16, _HR_RADIX)
        digits, self.state_ecg = divmod(digits, _STATE_RADIX)
        digits, self.state_ppg = divmod(digits, _STATE_RADIX)
        self.emergency = bool(digits & 1)
        self.battery_percent = min(100, (200 * (digits >> 1) // _BATTERY_STEPS + 1) // 2)
        digits, self.sqi_ecg = divmod(fields[3] | fields[4] << 16, _SQI_RADIX)
        digits, self.sqi_ppg = divmod(digits, _SQI_RADIX)
        digits, self.piv = divmod(digits, _PIV_RADIX)
        self.hr_confidence = _CONFIDENCE_LEVELS[min(digits, len(_CONFIDENCE_LEVELS) - 1)]
