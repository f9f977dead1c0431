"""The MAX30102 (PPG) and the MAX86150 (PPG and ECG), which share a FIFO design.

Register names are those of the datasheets.
"""

from time import sleep_ms

from micropython import const

import pircore
from pirboards.sensors.optical import OpticalSensor
from pirnode.window import PPG_FULL

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pirboards.wiring_schema import Wiring

# Registers of both chips.
_FIFO_WR_PTR = const(0x04)
_OVF_COUNTER = const(0x05)
_FIFO_RD_PTR = const(0x06)
_FIFO_CONFIG = const(0x08)
# MAX30102 registers.
_MODE_CONFIG = const(0x09)
_SPO2_CONFIG = const(0x0A)
_LED2_PA = const(0x0D)
_MULTI_LED_CONTROL_1 = const(0x11)
# MAX86150 registers.
_FIFO_DATA_CONTROL_1 = const(0x09)
_FIFO_DATA_CONTROL_2 = const(0x0A)
_SYSTEM_CONTROL = const(0x0D)
_PPG_CONFIG_1 = const(0x0E)
_LED1_PA = const(0x11)
_ECG_CONFIG_1 = const(0x3C)
_ECG_CONFIG_3 = const(0x3E)

_FIFO_DEPTH = const(32)
# After this time without a read, the FIFO of a running chip cannot be empty.
_MAX_EMPTY_MS = const(50)
# Indices in a burst read of FIFO_WR_PTR, OVF_COUNTER and FIFO_RD_PTR.
_WR_INDEX = const(0)
_OVF_INDEX = const(1)
_RD_INDEX = const(2)


class _PointerFifoSensor(OpticalSensor):
    """A chip whose FIFO has a read pointer and a write pointer, but no count."""

    def __init__(self, wiring: "Wiring") -> None:
        super().__init__(wiring)
        self._status = bytearray(3)

    def count_entries(self, elapsed_ms: int) -> int:
        status = self._status
        self.read_registers(_FIFO_WR_PTR, status)
        is_full = status[_OVF_INDEX] > 0
        if status[_WR_INDEX] == status[_RD_INDEX] and elapsed_ms > _MAX_EMPTY_MS and not is_full:
            # Equal pointers mean a full FIFO or a stopped chip. The next entry shows which.
            write_pointer = status[_WR_INDEX]
            sleep_ms(1000 // self.rate_hz + 2)
            self.read_registers(_FIFO_WR_PTR, status)
            if status[_WR_INDEX] == write_pointer and not status[_OVF_INDEX]:
                raise OSError("the sensor has stopped, probably after a supply dip")
            is_full = status[_OVF_INDEX] > 0 or status[_WR_INDEX] == status[_RD_INDEX]
        self.overflow_count = status[_OVF_INDEX]
        return _FIFO_DEPTH if is_full else (status[_WR_INDEX] - status[_RD_INDEX]) % _FIFO_DEPTH


class Max30102(_PointerFifoSensor):
    """Infrared PPG, 16 bits. Each pulse is 118 us long, and the range is 4,096 nA."""

    i2c_address = 0x57
    part_id = 0x15
    control_register = _MODE_CONFIG
    reset_command = 0x40
    shutdown_command = 0x80
    led_register = _LED2_PA
    ppg_format = (3, 0, 2, 16, 0)

    def choose_settings(self) -> "tuple[tuple[int, int], ...]":
        # The poll intervals are not multiples of a mains period, since the AD8232 shares them.
        if self.wiring.SAFE_MODE:
            # 1,000 pulses a second, averaged by 8, need no resampling.
            self.rate_hz, self.poll_interval_ms, spo2_sr, smp_ave = 125, 193, 5, 3
        elif self.ppg_level == PPG_FULL:
            self.rate_hz, self.poll_interval_ms, spo2_sr, smp_ave = 100, 227, 1, 0
        else:
            self.rate_hz, self.poll_interval_ms, spo2_sr, smp_ave = 50, 393, 0, 0
        return (
            (_SPO2_CONFIG, 0x21 | spo2_sr << 2),
            (_FIFO_CONFIG, 0x10 | smp_ave << 5),  # FIFO_ROLLOVER_EN
            (_MULTI_LED_CONTROL_1, 0x02),  # Slot 1 infrared, and no other slot
            (_MODE_CONFIG, 0x07),  # Multi-LED mode
            (_FIFO_WR_PTR, 0),
            (_OVF_COUNTER, 0),
            (_FIFO_RD_PTR, 0),
        )


class Max86150(_PointerFifoSensor):
    """Infrared PPG (19 bits) and ECG (18 bits) at 200 Hz."""

    channels = ("ecg", "ppg")
    poll_interval_ms = 113
    # The delay of the resampler's low-pass filter. That of the chip's own ECG filter is unknown.
    delay_ms = 25
    i2c_address = 0x5E
    part_id = 0x1E
    control_register = _SYSTEM_CONTROL
    reset_command = 0x01
    shutdown_command = 0x02
    led_register = _LED1_PA
    ppg_format = (6, 0, 0, 19, 0)
    ecg_format = (6, 3, 0, 18, pircore.SLOT_SIGNED)
    # 12.247 uV per code, before the gain of 76.
    ecg_codes_per_mv = 6206

    def choose_settings(self) -> "tuple[tuple[int, int], ...]":
        self.rate_hz = 200
        return (
            (_ECG_CONFIG_1, 0x03),  # 200 Hz, the lowest ECG rate
            (_ECG_CONFIG_3, 0x0D),  # Gain 8 * 9.5 = 76, the only factory-trimmed setting
            (_PPG_CONFIG_1, 0x95),  # PPG_SR 200 Hz, PPG_LED_PW 100 us
            (_FIFO_CONFIG, 0x10),  # FIFO_ROLLS_ON_FULL
            (_FIFO_DATA_CONTROL_1, 0x91),  # Slot 1 infrared, slot 2 ECG
            (_FIFO_DATA_CONTROL_2, 0x00),  # Slots 3 and 4 unused
            (_SYSTEM_CONTROL, 0x04),  # FIFO_EN
        )
