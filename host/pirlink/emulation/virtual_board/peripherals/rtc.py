"""RTC2, with compare register 0 routed to PPI (Product Specification 6.22)."""

from pirlink.emulation.virtual_board.chip import Nrf52840
from pirlink.emulation.virtual_board.clock import Timer
from pirlink.emulation.virtual_board.peripherals.base import Peripheral
from pirlink.emulation.virtual_board.peripherals.ppi import Ppi

_RTC2 = 0x40024000
_TASKS_START, _TASKS_STOP, _TASKS_CLEAR, _EVENTS_COMPARE0 = 0x000, 0x004, 0x008, 0x140
_EVTEN, _EVTENSET, _PRESCALER, _CC0 = 0x340, 0x344, 0x508, 0x540
_EVTEN_COMPARE0 = 1 << 16
_COUNTER_PERIOD = 1 << 24
# Keeps a time that was computed from a tick from rounding down to the previous tick.
_TICK_EPSILON = 1e-3


class Rtc(Peripheral):
    def __init__(self, chip: Nrf52840, ppi: Ppi) -> None:
        tasks = {
            _TASKS_START: self._start,
            _TASKS_STOP: self._stop,
            _TASKS_CLEAR: self._clear_counter,
        }
        offsets = (_EVENTS_COMPARE0, _EVTEN, _PRESCALER, _CC0)
        super().__init__(chip, _RTC2, dict.fromkeys(offsets, 0), tasks)
        self._ppi = ppi
        self._timer: Timer | None = None
        self._is_running = False
        # In LFCLK ticks: when the counter was 0, and for how long it had run when it stopped.
        self._zero_tick = self._stopped_ticks = 0

    def reset_registers(self) -> None:
        super().reset_registers()
        self._is_running, self._stopped_ticks = False, 0
        self._schedule_compare()

    def write_register(self, offset: int, value: int) -> None:
        if offset == _EVTENSET:
            self._registers[_EVTEN] |= value
        # PRESCALER is read-only while the RTC runs.
        elif offset != _PRESCALER or not self._is_running:
            super().write_register(offset, value)
        self._schedule_compare()

    def _get_tick(self) -> int:
        return int(self._chip.clock.time_s * self._chip.lfclk_hz + _TICK_EPSILON)

    def _start(self) -> None:
        if not self._is_running:
            self._is_running, self._zero_tick = True, self._get_tick() - self._stopped_ticks

    def _stop(self) -> None:
        if self._is_running:
            self._is_running, self._stopped_ticks = False, self._get_tick() - self._zero_tick

    def _clear_counter(self) -> None:
        # CLEAR takes effect on the next tick, so COMPARE to CLEAR has a period of CC + 1.
        self._zero_tick, self._stopped_ticks = self._get_tick() + 1, 0

    def _schedule_compare(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, registers = None, self._registers
        if self._is_running and registers[_EVTEN] & _EVTEN_COMPARE0:
            divider, now_tick = registers[_PRESCALER] + 1, self._get_tick()
            compare_tick = self._zero_tick + registers[_CC0] * divider
            tick = now_tick + 1 + (compare_tick - now_tick - 1) % (_COUNTER_PERIOD * divider)
            self._timer = self._chip.clock.call_at(tick / self._chip.lfclk_hz, self._signal_compare)

    def _signal_compare(self) -> None:
        self._timer = None
        self._registers[_EVENTS_COMPARE0] = 1
        self._ppi.signal_event(_RTC2 + _EVENTS_COMPARE0)
        if self._timer is None:
            self._schedule_compare()
