"""The accelerometer of the LSM6DS3TR-C, as on the XIAO Sense. The gyroscope stays off.

Register names are those of the datasheet. The stock XIAO image powers the chip at boot.
"""

from time import sleep_ms

from micropython import const

import pircore
from pirboards.sensors.base import I2cSensor, append_gap, create_slot_state
from pirnode.window import ACCEL_BITS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pirboards.wiring_schema import Wiring
    from pirnode.window import Window

_FIFO_CTRL3 = const(0x08)
_FIFO_CTRL5 = const(0x0A)
_WHO_AM_I = const(0x0F)
_CTRL1_XL = const(0x10)
_CTRL3_C = const(0x12)
_CTRL6_C = const(0x15)
_FIFO_STATUS1 = const(0x3A)
_FIFO_DATA_OUT_L = const(0x3E)

_DEVICE_ID = const(0x6A)
_SW_RESET = const(0x01)
_RESET_MS = const(2)
_OVER_RUN = const(0x40)
_FIFO_BYPASS = const(0)
# ODR_FIFO 26 Hz, continuous mode.
_FIFO_CONTINUOUS = const(2 << 3 | 6)
_RATE_HZ = const(26)
_AXIS_COUNT = const(3)
_ENTRY_BYTES = const(6)
_CHUNK_ENTRIES = const(32)
# After this time without a read, the FIFO of a running chip cannot be empty.
_MAX_EMPTY_MS = const(200)


class Lsm6ds3(I2cSensor):
    """Acceleration at 26 Hz, from -8 to 8 g, in low-power mode."""

    channels = ("accel",)
    # The FIFO holds 26 s, but a long read would delay the other sensors.
    poll_interval_ms = 1200
    i2c_address = 0x6A

    def __init__(self, wiring: "Wiring") -> None:
        super().__init__(wiring)
        self.i2c_pins = wiring.ACCEL_I2C
        self._status = bytearray(3)
        self._buffer = memoryview(bytearray(_CHUNK_ENTRIES * _ENTRY_BYTES))
        flags = pircore.SLOT_SIGNED | pircore.SLOT_LITTLE_ENDIAN
        self._axis_states = [
            create_slot_state((_ENTRY_BYTES, 2 * axis, 16 - ACCEL_BITS, ACCEL_BITS, flags))
            for axis in range(_AXIS_COUNT)
        ]

    def start(self) -> None:
        self.verify_register(_WHO_AM_I, _DEVICE_ID)
        self.write_register(_CTRL3_C, _SW_RESET)
        sleep_ms(_RESET_MS)
        self.write_register(_CTRL3_C, 0x44)  # BDU, IF_INC
        self.write_register(_CTRL6_C, 0x10)  # XL_HM_MODE, which allows low-power mode
        self.write_register(_FIFO_CTRL3, 0x01)  # Every acceleration sample, and no gyroscope
        self.write_register(_CTRL1_XL, 0x2C)  # 26 Hz, 8 g
        self.write_register(_FIFO_CTRL5, _FIFO_CONTINUOUS)

    def stop(self) -> None:
        self.write_register(_FIFO_CTRL5, _FIFO_BYPASS)
        self.write_register(_CTRL1_XL, 0)

    def read_samples(self, window: "Window", elapsed_ms: int) -> None:
        status = self._status
        self.read_registers(_FIFO_STATUS1, status)
        # FIFO_STATUS3 is the next axis, which only an overrun makes other than X.
        if status[1] & _OVER_RUN or status[2]:
            self.write_register(_FIFO_CTRL5, _FIFO_BYPASS)
            self.write_register(_FIFO_CTRL5, _FIFO_CONTINUOUS)
            for channel in window.accel:
                append_gap(window, channel, elapsed_ms * _RATE_HZ // 1000)
            return
        entry_count = ((status[1] & 7) << 8 | status[0]) // _AXIS_COUNT
        if not entry_count and elapsed_ms > _MAX_EMPTY_MS:
            raise OSError("the accelerometer has stopped, probably after a supply dip")
        while entry_count > 0:
            self._read_chunk(window, self._buffer[: entry_count * _ENTRY_BYTES])
            entry_count -= _CHUNK_ENTRIES

    def _read_chunk(self, window: "Window", entries: memoryview) -> None:
        self.read_registers(_FIFO_DATA_OUT_L, entries)
        for axis in range(_AXIS_COUNT):
            channel = window.accel[axis]
            channel.count = pircore.capture_fifo(
                channel.samples, channel.count, entries, self._axis_states[axis]
            )
