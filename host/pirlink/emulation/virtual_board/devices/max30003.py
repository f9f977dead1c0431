"""The MAX30003 ECG front end at 125 Hz, from its datasheet, on ProtoCentral's breakout."""

from array import array
from collections import deque

from pirlink.emulation.virtual_board.devices.base import Connections, SampledSensor
from pirlink.emulation.virtual_board.devices.maxim_optical import ECG_RANGE_V
from pirlink.emulation.virtual_board.peripherals.serial_bus import SpiPins
from pirlink.models import currents

_NO_OP, _STATUS, _MNGR_DYN, _SW_RST, _SYNCH, _FIFO_RST = 0x00, 0x01, 0x05, 0x08, 0x09, 0x0A
_INFO, _CNFG_GEN, _CNFG_EMUX, _CNFG_ECG, _FIFO_BURST = 0x0F, 0x10, 0x14, 0x15, 0x20
_RESET_VALUES = {
    _NO_OP: 0,
    _MNGR_DYN: 0x3F0000,
    _INFO: 0x503000,
    _CNFG_GEN: 0x000004,
    _CNFG_EMUX: 0x300000,
    _CNFG_ECG: 0x805000,
}
_EOVF, _DCLOFFINT, _PLLINT = 1 << 22, 1 << 20, 1 << 8
_EN_ECG, _OPEN_INPUTS = 1 << 19, 3 << 20
_TAG_VALID, _TAG_LAST, _TAG_EMPTY, _TAG_OVERFLOW = 0, 2, 6, 7
_FIFO_DEPTH, _WORD_BYTES, _ZERO_CODE = 32, 3, 1 << 17
# The latency of the decimation filter, without and with the low-pass filter.
_DELAYS_S = (0.105, 0.153)
# Assumed: the PLL's lock time, and the input noise.
_PLL_LOCK_S, _NOISE_V = 0.02, 1e-6


class Max30003(SampledSensor):
    """The chip. Its clock is a crystal oscillator, which is taken to be exact.

    Attributes:
        is_lead_off: Set this to detach an electrode.
        codes: Every sample taken, offset to be unsigned.
    """

    def __init__(self, connections: Connections, pins: SpiPins) -> None:
        super().__init__(connections, clock_ppm=0)
        self.is_lead_off = False
        self.codes = array("i")
        self._received = self._reply = b""
        self._reset_chip()
        connections.buses.attach_spi_device(self, pins)

    def select(self) -> None:
        self._advance_to_present()
        self._received = self._reply = b""

    def deselect(self) -> None:
        if len(self._received) >= 1 + _WORD_BYTES and not self._received[0] & 1:
            self._write_register(self._received[0] >> 1, int.from_bytes(self._received[1:4]))

    def transfer(self, data: bytes) -> bytes:
        start = len(self._received)
        self._received += data
        command = self._received[0]
        self._reply = self._reply or b"\0"
        while len(self._reply) < len(self._received):
            has_word = command & 1 and (len(self._reply) == 1 or command >> 1 == _FIFO_BURST)
            word = self._read_register(command >> 1) if has_word else 0
            self._reply += word.to_bytes(_WORD_BYTES)
        self._is_first_command = False
        return self._reply[start : len(self._received)]

    def _reset_registers(self) -> None:
        self._registers = dict(_RESET_VALUES)
        self._fifo: deque[int] = deque()
        self._has_overflowed, self._is_first_command = False, True
        self._latched_status, self._lock_time_s = 0, 0.0

    def _read_register(self, register: int) -> int:
        if register == _FIFO_BURST:
            if self._has_overflowed or not self._fifo:
                return (_TAG_OVERFLOW if self._has_overflowed else _TAG_EMPTY) << 3
            code = self._fifo.popleft()
            return code << 6 | (_TAG_VALID if self._fifo else _TAG_LAST) << 3
        if register == _STATUS:
            status = self._latched_status | self._has_overflowed * _EOVF
            self._latched_status = _PLLINT * (self._chip.clock.time_s < self._lock_time_s)
            return status
        if register == _INFO and self._is_first_command:
            return 0
        return self._registers[self._check_register(register)]

    def _write_register(self, register: int, value: int) -> None:
        now_s = self._chip.clock.time_s
        if register == _SW_RST:
            self._reset_chip()
        elif register in (_SYNCH, _FIFO_RST):
            if register == _SYNCH:
                if now_s < self._lock_time_s:
                    self._chip.raise_fault("the MAX30003 got SYNCH before its PLL had locked")
                self._last_sample_s = now_s
            self._fifo.clear()
            self._has_overflowed = False
        else:
            self._registers[self._check_register(register)] = value
            if register == _CNFG_GEN and value & _EN_ECG:
                self._lock_time_s, self._latched_status = now_s + _PLL_LOCK_S, _PLLINT
            self._update_supply()

    def _check_register(self, register: int) -> int:
        if register not in self._registers:
            self._chip.raise_fault(f"Max30003 register {register:#x} is not modelled")
        return register

    def _get_sample_rate_hz(self) -> float:
        general = self._registers[_CNFG_GEN]
        if not general & _EN_ECG:
            return 0
        if general >> 20 & 3 != 1 or self._registers[_CNFG_ECG] >> 22 != 2:
            self._chip.raise_fault("only the MAX30003's rate of 125 Hz is modelled")
        return 125

    def _take_sample(self, time_s: float) -> None:
        config = self._registers[_CNFG_ECG]
        volts = self._stimulus.rng.gauss(0, _NOISE_V)
        if self.is_lead_off:
            volts = 1
            self._latched_status |= _DCLOFFINT * (self._registers[_CNFG_GEN] >> 12 & 3 == 1)
        elif not self._registers[_CNFG_EMUX] & _OPEN_INPUTS:
            delay_s = _DELAYS_S[config >> 12 & 3 != 0]
            volts += (self._stimulus.get_ecg(time_s - delay_s) - 0.5) * ECG_RANGE_V
        code = min(round(volts * (20 << (config >> 16 & 3)) * _ZERO_CODE), _ZERO_CODE - 1)
        self.codes.append(code + _ZERO_CODE)
        if len(self._fifo) == _FIFO_DEPTH:
            self._has_overflowed = True
        else:
            self._fifo.append(code & 0x3FFFF)

    def _get_currents(self) -> dict[str, float]:
        is_enabled = self._registers[_CNFG_GEN] & _EN_ECG
        chip_a = currents.MAX30003_A if is_enabled else currents.MAX30003_SHUTDOWN_A
        return {"ECG sensor": chip_a + currents.MAX30003_BREAKOUT_A}
