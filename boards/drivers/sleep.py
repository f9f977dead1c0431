"""Sleep without MicroPython's 1 ms tick, which would cost about 30 uA."""

import pircore
from pirboards.drivers.saadc import handler_state
from pirboards.drivers.ticks import ticks_add, ticks_diff, ticks_ms


def sleep_tickless(duration_ms: int, wake_irq_mask: int = 0) -> None:
    """Sleep for `duration_ms`, or until an IRQ whose bit is set in `wake_irq_mask` is pending."""
    end_ms = ticks_add(ticks_ms(), duration_ms)
    # Other interrupts return to this loop, where MicroPython serves USB and raises Ctrl-C.
    while duration_ms > 0 and not pircore.sleep_tickless(duration_ms, wake_irq_mask, handler_state):
        duration_ms = ticks_diff(end_ms, ticks_ms())
