"""The LSM6DS3TR-C's accelerometer and FIFO, from ST's register map (lsm6ds3tr-c_reg.h)."""

import struct
from collections import deque

from pirlink.emulation.virtual_board.devices.base import Connections, I2cSensor
from pirlink.models import currents

_FIFO_CTRL3, _FIFO_CTRL5, _WHO_AM_I, _CTRL1_XL, _CTRL3_C, _CTRL6_C = 8, 0x0A, 0x0F, 0x10, 0x12, 0x15
_FIFO_STATUS1, _FIFO_STATUS2, _FIFO_STATUS3, _FIFO_STATUS4 = range(0x3A, 0x3E)
_SW_RESET, _IF_INC, _XL_HM_MODE, _FIFO_CONTINUOUS = 0x01, 0x04, 0x10, 6
_OVER_RUN, _FIFO_EMPTY = 0x40, 0x10
# Indexed by ODR_XL, and by FS_XL.
_SAMPLE_RATES_HZ = (0, 12.5, 26, 52, 104, 208, 416)
_FULL_SCALES_G = (2, 16, 4, 8)
_AXIS_COUNT = 3
# 4 kB hold this many whole samples.
_FIFO_WORD_COUNT = 682 * _AXIS_COUNT
# Assumed, for low-power mode.
_NOISE_G = 2e-3


class Lsm6ds3(I2cSensor):
    """The chip. On a XIAO Sense, `power_pin` supplies it and its pull-ups."""

    _I2C_ADDRESS, _FIFO_DATA = 0x6A, 0x3E
    _RESET_VALUES = dict.fromkeys((_FIFO_CTRL3, _FIFO_CTRL5, _CTRL1_XL, _CTRL6_C), 0)
    _RESET_VALUES |= dict.fromkeys(range(_FIFO_STATUS1, _FIFO_STATUS4 + 1), 0)
    _RESET_VALUES |= {_WHO_AM_I: 0x6A, _CTRL3_C: _IF_INC}

    def __init__(
        self, connections: Connections, pins: tuple[int, int], power_pin: int | None
    ) -> None:
        super().__init__(connections, pins)
        if power_pin is not None:
            gpio = connections.gpio

            def update_power() -> None:
                if not gpio.is_driven_strongly_high(power_pin):
                    self.disconnect()
                elif self._bus_key not in self._bus_devices:
                    self.connect()

            gpio.listeners[power_pin].append(update_power)
            update_power()

    def _reset_registers(self) -> None:
        super()._reset_registers()
        self._fifo: deque[int] = deque()
        self._has_overrun = False

    def _write_register(self, register: int, value: int) -> None:
        super()._write_register(register, value)
        if register == _CTRL3_C and value & _SW_RESET:
            self._reset_chip()
        elif register == _FIFO_CTRL5 and not value & 7:
            self._fifo.clear()
            self._has_overrun = False

    def _update_status(self) -> None:
        word_count = len(self._fifo)
        flags = self._has_overrun * _OVER_RUN | (not word_count) * _FIFO_EMPTY
        self._registers[_FIFO_STATUS1] = word_count & 0xFF
        self._registers[_FIFO_STATUS2] = word_count >> 8 | flags
        self._registers[_FIFO_STATUS3] = -word_count % _AXIS_COUNT

    def _read_fifo(self, byte_count: int) -> bytes:
        word_count, odd_bytes = divmod(byte_count, 2)
        if odd_bytes or word_count > len(self._fifo) or not self._registers[_CTRL3_C] & _IF_INC:
            self._chip.raise_fault(f"the LSM6DS3's FIFO cannot supply {byte_count} bytes")
        self._has_overrun = False
        return struct.pack(f"<{word_count}h", *(self._fifo.popleft() for _ in range(word_count)))

    def _get_sample_rate_hz(self) -> float:
        return _SAMPLE_RATES_HZ[self._registers[_CTRL1_XL] >> 4]

    def _take_sample(self, time_s: float) -> None:
        registers = self._registers
        if not registers[_FIFO_CTRL3] or not registers[_FIFO_CTRL5] & 7:
            return
        expected_control = registers[_CTRL1_XL] >> 4 << 3 | _FIFO_CONTINUOUS
        if registers[_FIFO_CTRL3] != 1 or registers[_FIFO_CTRL5] != expected_control:
            self._chip.raise_fault("only the LSM6DS3's continuous FIFO at full rate is modelled")
        codes_per_g = 32768 / _FULL_SCALES_G[registers[_CTRL1_XL] >> 2 & 3]
        for acceleration_g in self._stimulus.get_acceleration_g(time_s):
            code = round(self._stimulus.rng.gauss(acceleration_g, _NOISE_G) * codes_per_g)
            self._fifo.append(min(max(code, -32768), 32767))
        while len(self._fifo) > _FIFO_WORD_COUNT:
            self._fifo.popleft()
            self._has_overrun = True

    def _get_currents(self) -> dict[str, float]:
        current_a = currents.LSM6DS3_POWER_DOWN_A
        if rate_hz := self._get_sample_rate_hz():
            is_low_power = bool(self._registers[_CTRL6_C] & _XL_HM_MODE)
            current_a = currents.compute_lsm6ds3_current(rate_hz, is_low_power)
        return {"accelerometer": current_a}
