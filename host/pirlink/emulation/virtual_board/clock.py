"""A board's virtual clock, which executed instructions advance, and its timers."""

import heapq
import itertools
import math
from collections.abc import Callable

from pirlink.emulation.virtual_board.instruction_counter import InstructionCounter

# 64 MHz, at an assumed mean of 1.5 cycles per instruction.
INSTRUCTION_S = 1.5 / 64e6


class Timer:
    """A scheduled call. `callback` is None once it is cancelled."""

    __slots__ = ("callback",)

    def __init__(self, callback: Callable[[], object]) -> None:
        self.callback: Callable[[], object] | None = callback

    def cancel(self) -> None:
        self.callback = None


class Clock:
    """The true time, in seconds, starting at `start_s`. Timers survive a reset of the chip.

    Attributes:
        counter: Counts the instructions of the CPU's current time slice.
    """

    def __init__(self, start_s: float) -> None:
        self.counter = InstructionCounter()
        self._slice_start_s = start_s
        self._timers: list[tuple[float, int, Timer]] = []
        self._sequence_numbers = itertools.count()

    @property
    def time_s(self) -> float:
        """The current time. During a time slice, it includes the current basic block."""
        instruction_count: int = self.counter.count
        return self._slice_start_s + instruction_count * INSTRUCTION_S

    def call_at(self, time_s: float, callback: Callable[[], object]) -> Timer:
        """Call `callback` at `time_s`, after every earlier timer for the same time."""
        timer = Timer(callback)
        heapq.heappush(self._timers, (time_s, next(self._sequence_numbers), timer))
        counter = self.counter
        if counter.limit:
            limit = int((time_s - self._slice_start_s) / INSTRUCTION_S) + 1
            if limit < counter.limit:
                counter.limit = limit
        return timer

    def call_later(self, delay_s: float, callback: Callable[[], object]) -> Timer:
        return self.call_at(self.time_s + delay_s, callback)

    def run_due_timers(self) -> float:
        """Call the timers that are due, and return the time of the next one, or infinity."""
        timers = self._timers
        while timers:
            time_s, _, timer = timers[0]
            if timer.callback is not None and time_s > self._slice_start_s:
                return time_s
            heapq.heappop(timers)
            if timer.callback is not None:
                timer.callback()
        return math.inf

    def advance_to(self, time_s: float) -> None:
        """Let time pass without executing instructions."""
        if time_s > self._slice_start_s:
            self._slice_start_s = time_s

    def begin_slice(self, end_s: float) -> None:
        """Let the CPU execute until `end_s`, or until an earlier timer that is added meanwhile."""
        self.counter.limit = int((end_s - self._slice_start_s) / INSTRUCTION_S) + 1
        self.counter.stop_reason = 0

    def preempt_slice(self) -> None:
        """Stop the CPU at the end of its current basic block."""
        self.counter.limit = 0

    def end_slice(self) -> int:
        """Return the number of instructions that the slice has executed."""
        counter = self.counter
        instruction_count: int = counter.count
        self._slice_start_s += instruction_count * INSTRUCTION_S
        counter.count = counter.limit = 0
        return instruction_count
