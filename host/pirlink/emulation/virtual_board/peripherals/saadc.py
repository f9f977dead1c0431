"""The SAADC with EasyDMA, single-ended and without oversampling (Product Specification 6.23)."""

from array import array
from collections.abc import Callable

from pirlink.emulation.virtual_board.chip import Nrf52840
from pirlink.emulation.virtual_board.clock import Timer
from pirlink.emulation.virtual_board.peripherals.base import Peripheral
from pirlink.emulation.virtual_board.peripherals.ppi import Ppi
from pirlink.models import currents
from pirlink.models.nrf52840_costs import VOLTS

_SAADC, _IRQ = 0x40007000, 7
_TASKS_START, _TASKS_SAMPLE, _TASKS_STOP = 0x000, 0x004, 0x008
_EVENTS_STARTED, _EVENTS_END, _EVENTS_STOPPED = 0x100, 0x104, 0x114
_INTEN, _ENABLE, _CH0_PSELP, _CH0_CONFIG = 0x300, 0x500, 0x510, 0x518
_RESOLUTION, _OVERSAMPLE = 0x5F0, 0x5F4
_RESULT_PTR, _RESULT_MAXCNT, _RESULT_AMOUNT = 0x62C, 0x630, 0x634
# Erratum 212's undocumented registers. The calibration's value here is arbitrary.
_POWER, _CALIBRATION_OFFSETS, _CALIBRATION = 0xFFC, (0x640, 0x644, 0x648), 0x00A5C3E1
_CHANNEL_OFFSETS = range(0, 8 * 16, 16)
_RESET_VALUES = {
    **dict.fromkeys((_EVENTS_STARTED, _EVENTS_END, _EVENTS_STOPPED, _INTEN, _ENABLE), 0),
    **dict.fromkeys((_OVERSAMPLE, _RESULT_PTR, _RESULT_MAXCNT, _RESULT_AMOUNT), 0),
    **{_CH0_PSELP + offset: 0 for offset in _CHANNEL_OFFSETS},
    **{_CH0_CONFIG + offset: 0x00020000 for offset in _CHANNEL_OFFSETS},
    **dict.fromkeys(_CALIBRATION_OFFSETS, _CALIBRATION),
    _RESOLUTION: 1,
    _POWER: 1,
}
_PSELP_AIN0, _PSELP_VDD = 1, 9
# Indexed by the GAIN and TACQ fields of CH[n].CONFIG.
_GAINS = (1 / 6, 1 / 5, 1 / 4, 1 / 3, 1 / 2, 1, 2, 4)
_ACQUISITION_TIMES_S = (3e-6, 5e-6, 10e-6, 15e-6, 20e-6, 40e-6)
# The MODE and BURST fields.
_UNMODELLED_CONFIG_MASK = 1 << 20 | 1 << 24
_CONVERSION_S = 2e-6
_INTERNAL_REFERENCE_V = 0.6
# The converter's offset makes a grounded input slightly negative.
_GROUND_CODE = -2
_PART = "ADC"


class Saadc(Peripheral):
    """The converter.

    Attributes:
        analog_inputs: By AIN number, a function from the true time to volts.
        recorded_ain: The input whose conversions are kept in `sample_times_s` and `codes`.
        is_started: Whether the SAADC has a buffer and accepts TASKS_SAMPLE.
    """

    def __init__(self, chip: Nrf52840, ppi: Ppi, recorded_ain: int) -> None:
        tasks = {
            _TASKS_START: self._start,
            _TASKS_SAMPLE: self._start_conversion,
            _TASKS_STOP: self._stop,
        }
        super().__init__(chip, _SAADC, _RESET_VALUES, tasks)
        self.analog_inputs: dict[int, Callable[[float], float]] = {}
        self.recorded_ain = recorded_ain
        self.sample_times_s, self.codes = array("d"), array("h")
        self._ppi = ppi
        self._conversion_timer: Timer | None = None
        # TASKS_START latches RESULT.PTR and RESULT.MAXCNT.
        self._result_address = self._result_max_count = 0
        self._ready_s = 0.0
        self._is_powered = False
        self.reset_registers()

    def reset_registers(self) -> None:
        super().reset_registers()
        self._channel_offsets: list[int] = []
        self._has_scanned = False
        self._power_down()
        self._update_interrupt()

    def write_register(self, offset: int, value: int) -> None:
        super().write_register(offset, value)
        if offset < _EVENTS_STARTED:
            return
        registers = self._registers
        if offset <= _INTEN:
            self._update_interrupt()
        elif offset == _POWER and not value:
            self.reset_registers()
            registers.update(dict.fromkeys((_POWER, *_CALIBRATION_OFFSETS), 0))
        elif offset == _OVERSAMPLE and value:
            self._chip.raise_fault(f"SAADC OVERSAMPLE = {value} is not modelled")
        elif offset == _ENABLE and not value:
            # Without TASKS_STOP, the current stays up (embassy pull request 928).
            self.is_started = False
        else:
            self._channel_offsets = [
                channel for channel in _CHANNEL_OFFSETS if registers[_CH0_PSELP + channel]
            ]

    def _start(self) -> None:
        registers, chip = self._registers, self._chip
        if not registers[_ENABLE]:
            return
        if not self._is_powered:
            if any(registers[offset] != _CALIBRATION for offset in _CALIBRATION_OFFSETS):
                chip.raise_fault("the SAADC's calibration was not restored after its power cycle")
            self._is_powered = True
            self._ready_s = chip.clock.time_s + currents.SAADC_STARTUP_S
            chip.supply.add_charge(_PART, currents.SAADC_STARTUP_C)
            chip.supply.set_current(_PART, currents.SAADC_STARTED_A)
        self._result_address = registers[_RESULT_PTR]
        self._result_max_count = registers[_RESULT_MAXCNT]
        self._check_dma_buffer(self._result_address, 2 * self._result_max_count)
        self.is_started, registers[_RESULT_AMOUNT] = True, 0
        self._signal_event(_EVENTS_STARTED)

    def _start_conversion(self) -> None:
        if not self.is_started or self._conversion_timer:
            return
        clock, duration_s = self._chip.clock, 0.0
        for offset in self._channel_offsets:
            config = self._registers[_CH0_CONFIG + offset]
            if config & _UNMODELLED_CONFIG_MASK or config >> 16 & 7 >= len(_ACQUISITION_TIMES_S):
                self._chip.raise_fault(f"SAADC CONFIG = {config:#x} is not modelled")
            duration_s += _ACQUISITION_TIMES_S[config >> 16 & 7] + _CONVERSION_S
        self._has_scanned |= len(self._channel_offsets) > 1
        self._sample_time_s = clock.time_s
        duration_s += max(0.0, self._ready_s - self._sample_time_s)
        self._chip.supply.add_charge(_PART, duration_s * currents.SAADC_CONVERTING_A)
        self._conversion_timer = clock.call_later(duration_s, self._store_results)

    def _stop(self) -> None:
        if self._registers[_ENABLE]:
            was_started = self.is_started
            self._power_down()
            if was_started:
                self._signal_event(_EVENTS_END)
            self._signal_event(_EVENTS_STOPPED)

    def _power_down(self) -> None:
        if self._conversion_timer:
            self._conversion_timer.cancel()
        self._conversion_timer = None
        self.is_started = self._is_powered = False
        self._chip.supply.set_current(_PART, self._has_scanned * currents.SAADC_AFTER_SCAN_A)

    def _store_results(self) -> None:
        self._conversion_timer, registers = None, self._registers
        for offset in self._channel_offsets:
            if not self.is_started:
                return
            code = self._convert_input(
                registers[_CH0_PSELP + offset], registers[_CH0_CONFIG + offset]
            )
            self._chip.memory.pack("<h", self._result_address + 2 * registers[_RESULT_AMOUNT], code)
            registers[_RESULT_AMOUNT] += 1
            if registers[_RESULT_AMOUNT] >= self._result_max_count:
                self.is_started = False
                self._signal_event(_EVENTS_END)

    def _convert_input(self, pselp: int, config: int) -> int:
        """Return the code for a channel with these PSELP and CONFIG values."""
        ain, time_s = pselp - _PSELP_AIN0, self._sample_time_s
        get_volts = self.analog_inputs.get(ain)
        volts = get_volts(time_s) if get_volts else VOLTS * (pselp == _PSELP_VDD)
        reference_v = VOLTS / 4 if config >> 12 & 1 else _INTERNAL_REFERENCE_V
        code_count = 256 << 2 * self._registers[_RESOLUTION]
        code = round(volts * _GAINS[config >> 8 & 7] / reference_v * code_count)
        code = min(code or _GROUND_CODE, code_count - 1)
        if ain == self.recorded_ain:
            self.sample_times_s.append(time_s)
            self.codes.append(code)
        return code

    def _signal_event(self, offset: int) -> None:
        self._registers[offset] = 1
        self._update_interrupt()
        self._ppi.signal_event(_SAADC + offset)

    def _update_interrupt(self) -> None:
        registers = self._registers
        events = registers[_EVENTS_STARTED] | registers[_EVENTS_END] << 1
        self._chip.nvic.set_line(
            _IRQ, (events | registers[_EVENTS_STOPPED] << 5) & registers[_INTEN]
        )
