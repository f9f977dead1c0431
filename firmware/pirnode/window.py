"""The node's input: one 8 s window of ECG, PPG and acceleration samples."""

from array import array

RATE_HZ = 125
WINDOW_MS = 8000
NOMINAL_SAMPLES = 1000
# A sensor with its own oscillator may sample up to 4 % faster than RATE_HZ.
MAX_SAMPLES = 1040
MIN_BITS = 8
MAX_BITS = 19
MISSING = -1

ACCEL_RATE_HZ = 25
NOMINAL_ACCEL_SAMPLES = 200
# Allows for an accelerometer whose nearest rate is 26 Hz, and whose oscillator is fast.
MAX_ACCEL_SAMPLES = 224
# An acceleration code is ACCEL_ZERO + ACCEL_CODES_PER_G * g, which covers -8 to 8 g.
ACCEL_BITS = 12
ACCEL_ZERO = 2048
ACCEL_CODES_PER_G = 256

# Values of `Window.ppg_level`.
PPG_OFF = 0
PPG_LOW = 1
PPG_FULL = 2
# The unit of the PPG's `gain`.
LED_CURRENT_STEP_UA = 10


class SampleChannel:
    """One sensor's samples.

    Attributes:
        samples: Unsigned ADC codes below 2**bits, or MISSING.
        count: Number of valid items in `samples`; 0 if the sensor is not fitted or is off.
        bits: Sample width, MIN_BITS to MAX_BITS.
        lead_off: Whether the hardware detected a detached electrode.
        gain: For the ECG, codes per mV. For the PPG, the LED current in units of
            LED_CURRENT_STEP_UA, which changes only between windows. 0 if unknown; at most 65535.
        max_error: The most by which the coding changes a sample, in codes; 0 for lossless coding.
        step, stride: If `max_error` is not 0, the node sends every `stride`th sample, as the
            nearest multiple of `step`.
    """

    def __init__(self, capacity: int = MAX_SAMPLES) -> None:
        self.samples = array("i", range(capacity))
        self.count = 0
        self.bits = 12
        self.lead_off = False
        self.gain = 0
        self.max_error = 0
        self.step = self.stride = 1


class Window:
    """All channels and the board's status. It can be refilled once it has been submitted.

    Attributes:
        accel: The X, Y and Z axes of the accelerometer, which have the same `count`.
        is_continuous: False if there is a gap between the previous window and this one.
        overrun_count: Samples that the board lost to a full buffer during this window.
        rssi_dbm: The received signal strength at the close of the window; 0 if unknown.
        ppg_level: The level at which the PPG ran. With PPG_OFF, `ppg.count` is 0.
        crash_report: UTF-8 text about an earlier failure, to send with this window; or empty.
    """

    def __init__(self, capacity: int = MAX_SAMPLES) -> None:
        self.ecg = SampleChannel(capacity)
        self.ppg = SampleChannel(capacity)
        accel_capacity = min(capacity, MAX_ACCEL_SAMPLES)
        self.accel = tuple(SampleChannel(accel_capacity) for _ in range(3))
        self.is_continuous = True
        self.battery_percent = 100
        self.overrun_count = 0
        self.rssi_dbm = 0
        self.ppg_level = PPG_FULL
        self.crash_report = b""
