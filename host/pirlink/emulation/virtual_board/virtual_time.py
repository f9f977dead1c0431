"""An event loop on a virtual clock, which runs its devices instead of sleeping."""

import asyncio
import math
import selectors
from collections.abc import Callable
from typing import Any, Protocol

from pirlink.emulation.virtual_board.clock import Clock

# With several devices, one can be ahead of the others by up to this time.
_MAX_SKEW_S = 0.005
# The loop is deadlocked if no timer is scheduled, and no device wakes it for this time.
_DEADLOCK_TIMEOUT_S = 600.0


class Device(Protocol):
    """Hardware with its own clock."""

    clock: Clock

    def run_until(self, end_s: float) -> None:
        """Advance `clock` to `end_s`, but return early once the loop's `has_new_work` is set."""


class _VirtualTimeSelector(selectors.SelectSelector):
    def __init__(self, advance_time: Callable[[float], bool]) -> None:
        super().__init__()
        self._advance_time = advance_time

    def select(self, timeout: float | None = None) -> list[Any]:
        if timeout:
            self._advance_time(timeout)
        elif timeout is None and not self._advance_time(_DEADLOCK_TIMEOUT_S):
            raise RuntimeError("Deadlock: every task is waiting, and no timer is scheduled.")
        return []


class VirtualTimeLoop(asyncio.SelectorEventLoop):
    """An event loop whose clock starts at 0. It performs no real I/O.

    Attributes:
        epoch_s: The wall time at which the clock reads 0.
        has_new_work: Whether a callback has been scheduled since the devices began to run.
    """

    def __init__(self, epoch_s: float = 0.0) -> None:
        self.epoch_s = epoch_s
        self.has_new_work = False
        self._time_s = 0.0
        self._devices: list[Device] = []
        self._running_clock: Clock | None = None
        super().__init__(_VirtualTimeSelector(self._advance_time))

    def add_device(self, device: Device) -> None:
        self._devices.append(device)

    def shut_down(self) -> None:
        """Cancel the remaining tasks, and close the loop."""
        # A task that is cancelled before its first step leaves its coroutine unawaited.
        self.run_until_complete(asyncio.sleep(_MAX_SKEW_S))
        self._devices.clear()
        while tasks := asyncio.all_tasks(self):
            for task in tasks:
                task.cancel()
            self.run_until_complete(asyncio.wait(tasks))
        self.close()

    def time(self) -> float:
        return self._running_clock.time_s if self._running_clock else self._time_s

    def call_soon(self, *arguments: Any, **options: Any) -> asyncio.Handle:  # type: ignore[override]
        self._signal_new_work()
        return super().call_soon(*arguments, **options)

    def call_soon_threadsafe(self, *arguments: Any, **options: Any) -> asyncio.Handle:  # type: ignore[override]
        self.has_new_work = True
        return super().call_soon_threadsafe(*arguments, **options)

    def call_at(self, *arguments: Any, **options: Any) -> asyncio.TimerHandle:  # type: ignore[override]
        self._signal_new_work()
        return super().call_at(*arguments, **options)

    def _signal_new_work(self) -> None:
        self.has_new_work = True
        if self._running_clock:
            self._running_clock.preempt_slice()

    def _advance_time(self, duration_s: float) -> bool:
        """Run the devices for `duration_s` or until the loop has work; return whether it has."""
        end_s, self.has_new_work = self._time_s + duration_s, False
        step_s = _MAX_SKEW_S if len(self._devices) > 1 else math.inf
        while self._time_s < end_s and not self.has_new_work:
            self._run_devices(min(end_s, self._time_s + step_s))
        return self.has_new_work

    def _run_devices(self, end_s: float) -> None:
        has_new_work = False
        try:
            for device in self._devices:
                self._running_clock, self.has_new_work = device.clock, False
                device.run_until(end_s)
                end_s = min(end_s, device.clock.time_s)
                has_new_work |= self.has_new_work
        finally:
            self._running_clock = None
        self._time_s, self.has_new_work = end_s, has_new_work


class SharedLoopRunner(asyncio.Runner):  # type: ignore[misc]
    """A runner that does not close its loop, so that a virtual board outlives a host command."""

    def close(self) -> None:
        pass
