"""Millisecond timestamps modulo 2**30, like MicroPython's `ticks_ms`, so they never allocate."""

MASK = 0x3FFFFFFF


def get_elapsed_ms(start_ms: int, now_ms: int) -> int:
    """Return the time from `start_ms` to `now_ms`, allowing for one wraparound."""
    return (now_ms - start_ms) & MASK
