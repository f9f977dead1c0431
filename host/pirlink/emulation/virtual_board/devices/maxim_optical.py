"""The MAX30102, MAX86150 and MAXM86161, from the register maps in their datasheets."""

import abc
import enum
from array import array
from collections import deque
from typing import NamedTuple

from pirlink.emulation.virtual_board.devices.base import Connections, I2cSensor
from pirlink.models import currents

_FIFO_WR_PTR, _OVF_COUNTER, _FIFO_RD_PTR, _FIFO_CONFIG, _PART_ID = 0x04, 0x05, 0x06, 0x08, 0xFF
_SLOT_BYTES = 3
# The voltage that corresponds to the stimulus's range of 0 to 1.
ECG_RANGE_V = 2e-3


class Rollover(enum.Enum):
    """Possible behaviours of a full FIFO with roll-over enabled. The driver handles each one."""

    # The read pointer advances, and OVF_COUNTER counts the overwritten entry.
    COUNTED = enum.auto()
    # The read pointer advances, and OVF_COUNTER stays 0.
    UNCOUNTED = enum.auto()
    # The write pointer passes the read pointer, and OVF_COUNTER stays 0.
    LAPPED = enum.auto()


class _Optics(NamedTuple):
    """A chip's present settings. An entry is the mean of `pulse_count` pulses of each LED."""

    pulse_rate_hz: float
    pulse_count: int
    pulse_s: float
    full_scale_a: float
    bits: int
    led_currents_a: list[float]


class OpticalSensor(I2cSensor):
    """The optics and the FIFO. The defaults are those of the MAX30102 and the MAX86150.

    Attributes:
        codes: The code of the last LED slot of every entry.
        rollover: The behaviour when the FIFO overflows.
    """

    _FIFO_DATA, _FIFO_DEPTH, _OVF_COUNTER = 0x07, 32, _OVF_COUNTER
    # A register and the mask of a bit in it.
    _RESET_BIT: tuple[int, int]
    _ROLLOVER_BIT = _FIFO_CONFIG, 0x10

    def __init__(self, connections: Connections, pins: tuple[int, int]) -> None:
        self.codes = array("i")
        self.rollover = Rollover.COUNTED
        super().__init__(connections, pins)

    def _reset_registers(self) -> None:
        super()._reset_registers()
        self._fifo: deque[bytes] = deque()
        self._read_pointer = 0
        self._optics = self._decode_optics()

    def _write_register(self, register: int, value: int) -> None:
        super()._write_register(register, value)
        if register == self._RESET_BIT[0] and value & self._RESET_BIT[1]:
            self._reset_chip()
        elif self._is_flush(register, value):
            self._fifo.clear()
            self._read_pointer = self._registers[self._OVF_COUNTER] = 0
        self._optics = self._decode_optics()

    def _is_flush(self, register: int, value: int) -> bool:
        return register in (_FIFO_WR_PTR, _FIFO_RD_PTR)

    def _update_status(self) -> None:
        self._registers[_FIFO_RD_PTR] = self._read_pointer % self._FIFO_DEPTH
        self._registers[_FIFO_WR_PTR] = (self._read_pointer + len(self._fifo)) % self._FIFO_DEPTH

    def _read_fifo(self, byte_count: int) -> bytes:
        data = b""
        while len(data) < byte_count and self._fifo:
            data += self._pop_entry()
            self._registers[self._OVF_COUNTER] = 0
        if len(data) != byte_count:
            self._chip.raise_fault(
                f"a FIFO read of {byte_count} bytes ended within an entry or after the last one"
            )
        return data

    def _pop_entry(self) -> bytes:
        self._read_pointer += 1
        return self._fifo.popleft()

    def _get_sample_rate_hz(self) -> float:
        return self._optics.pulse_rate_hz / self._optics.pulse_count

    def _take_sample(self, time_s: float) -> None:
        optics, codes = self._optics, []
        for led_a in optics.led_currents_a:
            current_a = self._stimulus.measure_photocurrent(
                time_s, led_a, optics.pulse_s, optics.pulse_count
            )
            code = int(current_a / optics.full_scale_a * (1 << optics.bits))
            codes.append(min(max(code, 0), (1 << optics.bits) - 1))
        self.codes.extend(codes[-1:])
        words = self._format_words(codes, time_s)
        self._fifo.append(b"".join(word.to_bytes(_SLOT_BYTES) for word in words))
        if len(self._fifo) > self._FIFO_DEPTH:
            self._handle_overflow()

    def _handle_overflow(self) -> None:
        registers, counter = self._registers, self._OVF_COUNTER
        rolls_over = registers[self._ROLLOVER_BIT[0]] & self._ROLLOVER_BIT[1]
        if not rolls_over or self.rollover is Rollover.COUNTED:
            registers[counter] = min(registers[counter] + 1, self._FIFO_DEPTH - 1)
        if not rolls_over:
            self._fifo.pop()
        elif self.rollover is Rollover.LAPPED:
            self._fifo = deque([self._fifo.pop()])
        else:
            self._pop_entry()

    def _get_currents(self) -> dict[str, float]:
        optics = self._optics
        led_a = sum(optics.led_currents_a) * optics.pulse_s * optics.pulse_rate_hz
        return {"PPG sensor": self._get_supply_current(), "PPG LED": led_a}

    @abc.abstractmethod
    def _decode_optics(self) -> _Optics: ...

    @abc.abstractmethod
    def _format_words(self, codes: list[int], time_s: float) -> list[int]:
        """Return the 24-bit words of the entry that has these optical codes."""

    @abc.abstractmethod
    def _get_supply_current(self) -> float: ...


def _unpack_slots(*control_values: int) -> list[int]:
    """Return the slot types in these registers, low nibble first, up to the first empty slot."""
    slots = [value >> shift & 15 for value in control_values for shift in (0, 4)]
    return slots[: [*slots, 0].index(0)]


class Max30102(OpticalSensor):
    _MODE_CONFIG, _SPO2_CONFIG, _LED1_PA, _MULTI_LED_1, _MULTI_LED_2 = 0x09, 0x0A, 0x0C, 0x11, 0x12
    _I2C_ADDRESS, _RESET_BIT = 0x57, (_MODE_CONFIG, 0x40)
    _RESET_VALUES = dict.fromkeys((4, 5, 6, 8, 9, 0x0A, 0x0C, 0x0D, 0x11, 0x12), 0)
    _RESET_VALUES[_PART_ID] = 0x15
    _SHDN = 0x80
    # Indexed by SPO2_SR.
    _SAMPLE_RATES_HZ = (50, 100, 200, 400, 800, 1000, 1600, 3200)
    # Indexed by LED_PW: its duration, and the highest SPO2_SR with two LEDs (table 11).
    _PULSES_S, _MAX_SPO2_SR = (69e-6, 118e-6, 215e-6, 411e-6), (6, 5, 4, 3)

    def _write_register(self, register: int, value: int) -> None:
        if register == self._SPO2_CONFIG:
            spo2_sr = min(value >> 2 & 7, self._MAX_SPO2_SR[value & 3])
            value = value & ~(7 << 2) | spo2_sr << 2
        super()._write_register(register, value)

    def _decode_optics(self) -> _Optics:
        registers = self._registers
        config = registers[self._SPO2_CONFIG]
        multi_led_slots = _unpack_slots(registers[self._MULTI_LED_1], registers[self._MULTI_LED_2])
        leds = {2: [1], 3: [1, 2], 7: multi_led_slots}.get(registers[self._MODE_CONFIG], [])
        return _Optics(
            pulse_rate_hz=self._SAMPLE_RATES_HZ[config >> 2 & 7] if leds else 0,
            pulse_count=1 << min(registers[_FIFO_CONFIG] >> 5, 5),
            pulse_s=self._PULSES_S[config & 3],
            full_scale_a=2048e-9 * (1 << (config >> 5 & 3)),
            bits=15 + (config & 3),
            led_currents_a=[0.2e-3 * registers[self._LED1_PA + led - 1] for led in leds],
        )

    def _format_words(self, codes: list[int], time_s: float) -> list[int]:
        # A code is left-justified in 18 bits. The unused high bits are set, to test the masking.
        return [0xFC0000 | code << 18 - self._optics.bits for code in codes]

    def _get_supply_current(self) -> float:
        is_shut_down = self._registers[self._MODE_CONFIG] & self._SHDN
        return currents.MAX30102_SHUTDOWN_A if is_shut_down else currents.MAX30102_A


class Max86150(OpticalSensor):
    _DATA_CONTROL_1, _DATA_CONTROL_2, _SYSTEM_CONTROL, _PPG_CONFIG_1 = 0x09, 0x0A, 0x0D, 0x0E
    _LED1_PA, _ECG_CONFIG_1, _ECG_CONFIG_3 = 0x11, 0x3C, 0x3E
    _I2C_ADDRESS, _RESET_BIT = 0x5E, (_SYSTEM_CONTROL, 0x01)
    _RESET_VALUES = dict.fromkeys((4, 5, 6, 8, 9, 0x0A, 0x0D, 0x0E, 0x11, 0x12, 0x3C, 0x3E), 0)
    _RESET_VALUES[_PART_ID] = 0x1E
    _SHDN, _FIFO_EN, _SLOT_ECG = 0x02, 0x04, 9
    # Indexed by IA_GAIN.
    _IA_GAINS = (5, 9.5, 20, 50)
    _ECG_LSB_V = 12.247e-6

    def _decode_optics(self) -> _Optics:
        registers = self._registers
        config = registers[self._PPG_CONFIG_1]
        self._slots = _unpack_slots(
            registers[self._DATA_CONTROL_1], registers[self._DATA_CONTROL_2]
        )
        leds = [slot for slot in self._slots if slot != self._SLOT_ECG]
        is_sampling = registers[self._SYSTEM_CONTROL] == self._FIFO_EN
        return _Optics(
            # The PPG follows the ECG's rate.
            pulse_rate_hz=is_sampling * (1600 >> (registers[self._ECG_CONFIG_1] & 3)),
            pulse_count=1,
            pulse_s=50e-6 * (1 << (config & 3)),
            full_scale_a=4096e-9 * (1 << (config >> 6)),
            bits=19,
            led_currents_a=[0.2e-3 * registers[self._LED1_PA + led - 1] for led in leds],
        )

    def _format_words(self, codes: list[int], time_s: float) -> list[int]:
        words = [0xF80000 | code for code in codes]
        if self._SLOT_ECG in self._slots:
            config = self._registers[self._ECG_CONFIG_3]
            gain = (1 << (config >> 2 & 3)) * self._IA_GAINS[config & 3]
            volts = (self._stimulus.get_ecg(time_s) - 0.5) * ECG_RANGE_V
            words.append(round(volts * gain / self._ECG_LSB_V) & 0x3FFFF)
        return words

    def _get_supply_current(self) -> float:
        if self._registers[self._SYSTEM_CONTROL] & self._SHDN:
            return currents.MAX86150_SHUTDOWN_A
        return currents.MAX86150_PPG_A + (self._SLOT_ECG in self._slots) * currents.MAX86150_ECG_A


class Maxm86161(OpticalSensor):
    """One LED slot only. LED 1 (green) is given the same optical path as infrared."""

    _FIFO_DATA_COUNT, _FIFO_CONFIG_2, _SYSTEM_CONTROL = 0x07, 0x0A, 0x0D
    _PPG_CONFIG_1, _PPG_CONFIG_2, _LED_SEQUENCE_1, _LED1_PA = 0x11, 0x12, 0x20, 0x23
    _LED_RANGE = 0x2A
    _I2C_ADDRESS, _FIFO_DATA, _FIFO_DEPTH, _OVF_COUNTER = 0x62, 0x08, 128, 0x06
    _RESET_BIT, _ROLLOVER_BIT = (_SYSTEM_CONTROL, 0x01), (_FIFO_CONFIG_2, 0x02)
    _RESET_VALUES = dict.fromkeys((6, 7, 0x0A, 0x0D, 0x15, 0x20, 0x23, 0x24, 0x25, 0x2A), 0)
    _RESET_VALUES |= {_PPG_CONFIG_1: 0x03, _PPG_CONFIG_2: 0x88, _PART_ID: 0x36}
    _SHDN, _LP_MODE, _FLUSH_FIFO, _SLOT_1_TAG = 0x02, 0x04, 0x10, 1 << 19
    # Indexed by PPG_SR. The rates with two pulses per sample, 6 to 9, are not modelled.
    _SAMPLE_RATES_HZ = (25, 50, 84, 100, 200, 400, 0, 0, 0, 0, 8, 16, 32, 64, 128, 256, 512, 1024)
    # Indexed by PPG_TINT.
    _PULSES_S = (21.3e-6, 35.9e-6, 65.2e-6, 123.8e-6)
    _MAX_LOW_POWER_HZ = 256

    def _is_flush(self, register: int, value: int) -> bool:
        return register == self._FIFO_CONFIG_2 and bool(value & self._FLUSH_FIFO)

    def _update_status(self) -> None:
        self._registers[self._FIFO_DATA_COUNT] = len(self._fifo)

    def _decode_optics(self) -> _Optics:
        registers = self._registers
        config_1, config_2 = registers[self._PPG_CONFIG_1], registers[self._PPG_CONFIG_2]
        led = registers[self._LED_SEQUENCE_1]
        if led > 3 or not any(self._SAMPLE_RATES_HZ[config_2 >> 3 :][:1]):
            self._chip.raise_fault(f"LED sequence {led:#x} at rate {config_2:#x} is not modelled")
        is_sampling = led and not registers[self._SYSTEM_CONTROL] & self._SHDN
        led_currents_a = []
        if is_sampling:
            range_a = 31e-3 * (1 + (registers[self._LED_RANGE] >> 2 * (led - 1) & 3))
            led_currents_a.append(range_a * registers[self._LED1_PA + led - 1] / 255)
        return _Optics(
            pulse_rate_hz=self._SAMPLE_RATES_HZ[config_2 >> 3] if is_sampling else 0,
            pulse_count=1 << (config_2 & 7),
            pulse_s=self._PULSES_S[config_1 & 3],
            full_scale_a=4096e-9 * (1 << (config_1 >> 2 & 3)),
            bits=19,
            led_currents_a=led_currents_a,
        )

    def _format_words(self, codes: list[int], time_s: float) -> list[int]:
        return [self._SLOT_1_TAG | codes[0]]

    def _get_supply_current(self) -> float:
        control, optics = self._registers[self._SYSTEM_CONTROL], self._optics
        if control & self._SHDN:
            return currents.MAXM86161_SHUTDOWN_A
        if control & self._LP_MODE and optics.pulse_rate_hz <= self._MAX_LOW_POWER_HZ:
            return currents.compute_maxm86161_current(optics.pulse_rate_hz, optics.pulse_s)
        return currents.MAXM86161_NORMAL_MODE_A
