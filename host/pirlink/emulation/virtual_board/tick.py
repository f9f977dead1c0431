"""RTC1 with the nRF port's handler for it (MicroPython, ports/nrf/mphalport.c).

The port counts time with RTC1. Its COMPARE0 handler sets CC[0] 33 counts ahead, so that the CPU
wakes about every millisecond. This model computes those ticks instead of executing them, and
charges their instructions.
"""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from pirlink.emulation.virtual_board.clock import INSTRUCTION_S, Timer

if TYPE_CHECKING:
    from pirlink.emulation.virtual_board.chip import Nrf52840

_RTC1 = 0x40011000
_COUNTER, _CC0 = 0x504, 0x540
_COUNTER_PERIOD = 1 << 24
_TICK_COUNTS = 33
_NOMINAL_HZ = 32768
# The handler and one iteration of `mp_hal_delay_ms`, as counted in the stock image.
_TICK_S = 190 * INSTRUCTION_S
# A compare value under 2 counts ahead may not match (Product Specification, 6.22.7).
_MIN_COMPARE_COUNTS = 2
# Keeps a timer for the start of a count from rounding down to the previous count.
_ROUNDING_COUNTS = 1e-4


class Tick:
    """The port's time base.

    Attributes:
        tick_count: How many COMPARE0 interrupts have occurred, up to the last update.
        start_count: The count at which the port's clock starts. A test can set it to reach an
            overflow early.
    """

    def __init__(self, chip: "Nrf52840") -> None:
        self._chip, self._clock = chip, chip.clock
        self.tick_count = self.start_count = 0
        self._zero_s = 0.0
        # The count of the next match of CC[0], without wrapping. Infinite while RTC1 is stopped.
        self._compare_count = math.inf
        self._wakeup_timer: Timer | None = None
        self._wakeup_count = 0.0
        chip.map_registers(_RTC1, self)
        chip.reset_callbacks.append(self._stop_counter)

    def start_counter(self) -> None:
        """Start RTC1, as the port does at each hard or soft reset. A running counter continues."""
        self.advance_to_present()
        if self._compare_count == math.inf:
            self._zero_s = self._clock.time_s - self.start_count / self._chip.lfclk_hz
        self._compare_count = self.get_count() + _TICK_COUNTS

    def get_count(self) -> int:
        """Return COUNTER, extended by the port's count of its overflows."""
        return int((self._clock.time_s - self._zero_s) * self._chip.lfclk_hz + _ROUNDING_COUNTS)

    def advance_to_present(self) -> None:
        """Count and charge the ticks since the last call."""
        overdue_counts = self.get_count() - self._compare_count
        if overdue_counts >= 0:
            new_tick_count = int(overdue_counts) // _TICK_COUNTS + 1
            self._compare_count += new_tick_count * _TICK_COUNTS
            self.tick_count += new_tick_count
            self._chip.cpu.has_event = True
            self._chip.supply.add_cpu_time("tick", new_tick_count * _TICK_S)

    def sleep_until(self, is_resumable: Callable[[], bool], ends_at_tick: bool = True) -> None:
        """Sleep until `is_resumable`, testing it at each tick, or by default until the next one."""
        self.advance_to_present()
        tick_count = self.tick_count

        def poll_wakeup() -> bool:
            self.advance_to_present()
            if (ends_at_tick and self.tick_count != tick_count) or is_resumable():
                return True
            self._schedule_wakeup(self._compare_count)
            return False

        self._schedule_wakeup(self._compare_count)
        self._chip.cpu.block_until(poll_wakeup, is_asleep=True)

    def sleep_ms(self, duration_ms: int, has_pending_work: Callable[[], bool]) -> None:
        """Sleep as `mp_hal_delay_ms` does, or until `has_pending_work` after an interrupt.

        The port tests the time only when an interrupt has woken the CPU.
        """
        nvic, pend_count = self._chip.nvic, self._chip.nvic.pend_count
        end_ms = self.get_count() * 1000 // _NOMINAL_HZ + duration_ms
        end_count = -(-end_ms * _NOMINAL_HZ // 1000)

        def poll_wakeup() -> bool:
            nonlocal pend_count
            count = self.get_count()
            if nvic.pend_count != pend_count:
                pend_count = nvic.pend_count
                if count >= end_count or has_pending_work():
                    return True
            if count >= self._wakeup_count >= end_count:
                return True
            self._schedule_wakeup(self._find_tick(end_count))
            return False

        self.advance_to_present()
        self._schedule_wakeup(self._find_tick(end_count))
        self._chip.cpu.block_until(poll_wakeup, is_asleep=True)

    def read_register(self, offset: int) -> int:
        if offset == _COUNTER:
            return self.get_count() % _COUNTER_PERIOD
        if offset != _CC0:
            self._chip.raise_unimplemented(_RTC1 + offset)
        self.advance_to_present()
        return int(self._compare_count) % _COUNTER_PERIOD

    def write_register(self, offset: int, value: int) -> None:
        if offset != _CC0:
            self._chip.raise_unimplemented(_RTC1 + offset)
        self.advance_to_present()
        earliest_count = self.get_count() + _MIN_COMPARE_COUNTS
        self._compare_count = earliest_count + (value - earliest_count) % _COUNTER_PERIOD

    def _find_tick(self, earliest_count: int) -> float:
        """Return the count of the first tick from `earliest_count` on."""
        missing_counts = max(0, earliest_count - self._compare_count)
        return self._compare_count + math.ceil(missing_counts / _TICK_COUNTS) * _TICK_COUNTS

    def _schedule_wakeup(self, count: float) -> None:
        """Make the CPU test its wake-up condition at `count`."""
        if count != self._wakeup_count:
            if self._wakeup_timer:
                self._wakeup_timer.cancel()
            self._wakeup_count = count
            time_s = self._zero_s + count / self._chip.lfclk_hz
            self._wakeup_timer = self._clock.call_at(time_s, lambda: None)

    def _stop_counter(self) -> None:
        self.advance_to_present()
        self._compare_count, self._wakeup_count = math.inf, 0
