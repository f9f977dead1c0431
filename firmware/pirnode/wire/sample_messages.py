"""The messages with which a host injects a source's samples into a node."""

import struct

import pircore
from pirnode.window import MAX_ACCEL_SAMPLES, MAX_BITS, MAX_SAMPLES, MIN_BITS, PPG_FULL, Window

# Kind, channel (0 ECG, 1 PPG, 2 to 4 acceleration) and index of the first sample; then
# little-endian int32 samples.
SAMPLES = 0x53
SAMPLES_FORMAT = "<BBH"
SAMPLES_HEADER_BYTES = 4
# Kind; count, bits and lead_off for the ECG and the PPG; is_continuous; battery_percent; the count
# of acceleration samples.
CLOSE = 0x43
CLOSE_FORMAT = "<BHBBHBBBBB"


class SampleMessageParser:
    """Fills `window` from SAMPLES messages followed by one CLOSE message."""

    def __init__(self, window: Window) -> None:
        self.window = window

    def parse_message(self, message: bytes) -> bool:
        """Apply `message` to the window, and return whether the window is now complete.

        Raises:
            ValueError: `message` is malformed.
        """
        window = self.window
        ecg, ppg = window.ecg, window.ppg
        if len(message) >= SAMPLES_HEADER_BYTES and message[0] == SAMPLES:
            _, channel_index, first_index = struct.unpack_from(SAMPLES_FORMAT, message)
            if channel_index >= 2 + len(window.accel):
                raise ValueError(f"channel={channel_index} (0 to 4)")
            samples = ((ecg, ppg) + window.accel)[channel_index].samples
            length = len(message) - SAMPLES_HEADER_BYTES
            pircore.copy_bytes(samples, 4 * first_index, message, SAMPLES_HEADER_BYTES, length)
            return False
        if len(message) != struct.calcsize(CLOSE_FORMAT) or message[0] != CLOSE:
            raise ValueError("expected a SAMPLES or CLOSE message")
        fields = struct.unpack(CLOSE_FORMAT, message)
        for channel, (count, bits, lead_off) in ((ecg, fields[1:4]), (ppg, fields[4:7])):
            if count > MAX_SAMPLES or not MIN_BITS <= bits <= MAX_BITS:
                raise ValueError(
                    f"count={count} (max {MAX_SAMPLES}), bits={bits} ({MIN_BITS} to {MAX_BITS})"
                )
            channel.count, channel.bits, channel.lead_off = count, bits, bool(lead_off)
        if fields[9] > MAX_ACCEL_SAMPLES:
            raise ValueError(f"acceleration count={fields[9]} (max {MAX_ACCEL_SAMPLES})")
        for axis in window.accel:
            axis.count = fields[9]
        window.is_continuous = bool(fields[7])
        window.battery_percent = fields[8]
        window.overrun_count = 0
        window.ppg_level = PPG_FULL
        return True
