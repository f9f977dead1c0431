"""The interface of a sensor driver, and helpers for implementing it."""

from array import array

from machine import I2C, Pin
from micropython import const

import pircore
from pirnode.window import MISSING, PPG_FULL

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pirboards.wiring_schema import Wiring
    from pirnode.window import SampleChannel, Window

# Every I2C bus uses this instance in turn, because instance 1 is the ECG's SPI.
_I2C_ID = const(0)
# A lead-off output can toggle at the mains frequency, so a high reading lasts this many polls.
_LEAD_OFF_HOLD_POLLS = const(4)

_i2c: "I2C | None" = None
_i2c_pins = (-1, -1)


class Sensor:
    """Base class of every driver. A method raises OSError if the chip is absent or misbehaves.

    Attributes:
        channels: What the chip measures: any of "ecg", "ppg" and "accel".
        poll_interval_ms: The longest time between two reads. It must leave 60 ms of the chip's
            buffer free, because a read can be that late.
        delay_ms: The age of the newest sample that a read returns, due to filters. A window's last
            read is made this much later, so that all channels cover the same time.
        ppg_level: PPG_LOW or PPG_FULL. It changes only while the sensor is stopped.
    """

    channels: "tuple[str, ...]" = ()
    poll_interval_ms = 1000
    delay_ms = 0
    ppg_level = PPG_FULL

    def __init__(self, wiring: "Wiring") -> None:
        self.wiring = wiring

    def start(self) -> None:
        """Identify and configure the chip, which then samples into its buffer."""
        raise NotImplementedError

    def stop(self) -> None:
        """Put the chip into its lowest-power state."""
        raise NotImplementedError

    def read_samples(self, window: "Window", elapsed_ms: int) -> None:
        """Append the samples of the last `elapsed_ms` to the channels, and set their `bits`."""
        raise NotImplementedError

    def finish_window(self, window: "Window", elapsed_ms: int) -> None:
        """Make the window's last read. Override this to set `lead_off` or to change a gain."""
        self.read_samples(window, elapsed_ms)


class I2cSensor(Sensor):
    """A sensor with 8-bit registers, at `i2c_address` on the bus at `i2c_pins` (SCL, SDA)."""

    i2c_address = 0

    def __init__(self, wiring: "Wiring") -> None:
        super().__init__(wiring)
        self.i2c_pins = (wiring.SCL, wiring.SDA)
        self._byte_buffer = bytearray(1)

    def read_registers(self, register: int, buffer: "bytearray | memoryview") -> None:
        _select_i2c(self.i2c_pins).readfrom_mem_into(self.i2c_address, register, buffer)

    def write_register(self, register: int, value: int) -> None:
        self._byte_buffer[0] = value
        _select_i2c(self.i2c_pins).writeto_mem(self.i2c_address, register, self._byte_buffer)

    def verify_register(self, register: int, expected: int) -> None:
        self.read_registers(register, self._byte_buffer)
        if self._byte_buffer[0] != expected:
            raise OSError(f"register {register} is {self._byte_buffer[0]}, expected {expected}")


class LeadOffFilter:
    """Reduces one lead-off reading per poll to one flag per window."""

    def __init__(self) -> None:
        self._poll_count = self._lead_off_count = self._hold_count = 0

    def add_reading(self, is_lead_off: int) -> None:
        self._poll_count += 1
        if is_lead_off:
            self._hold_count = _LEAD_OFF_HOLD_POLLS
        if self._hold_count:
            self._hold_count -= 1
            self._lead_off_count += 1

    def pop_flag(self) -> bool:
        # The flag excludes the ECG from the heart rate, so it requires over 3/4 of the polls.
        is_lead_off = 4 * self._lead_off_count > 3 * self._poll_count
        self._poll_count = self._lead_off_count = 0
        return is_lead_off


def create_slot_state(slot_format: "tuple[int, ...]") -> "array[int]":
    """Return the initial state with which `pircore.capture_fifo` unpacks one field of each entry.

    Args:
        slot_format: The entry's size in bytes, the slot's byte offset, its unused low bits and its
            width in bits. Then, optionally, `pircore.SLOT_` flags and the rate to resample from.
    """
    return array("i", slot_format + (0,) * (pircore.FIFO_STATE_LENGTH - len(slot_format)))


def append_gap(window: "Window", channel: "SampleChannel", sample_count: int) -> None:
    """Append `sample_count` MISSING samples to `channel`, and count them as overruns."""
    if sample_count > 0:
        for index in range(channel.count, min(channel.count + sample_count, len(channel.samples))):
            channel.samples[index] = MISSING
        channel.count += sample_count
        window.overrun_count += sample_count


def _select_i2c(pins: "tuple[int, int]") -> I2C:
    global _i2c, _i2c_pins
    if _i2c is None or pins != _i2c_pins:
        _i2c, _i2c_pins = I2C(_I2C_ID, scl=Pin(pins[0]), sda=Pin(pins[1])), pins
    return _i2c
