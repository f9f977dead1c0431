"""The nRF52840's watchdog timer (WDT). The nRF port has no `machine.WDT`."""

from machine import mem32
from micropython import const

_WDT = const(0x40010000)
_WDT_TASKS_START = const(_WDT)
_WDT_CRV = const(_WDT + 0x504)
_WDT_RR0 = const(_WDT + 0x600)
_WDT_RR_RELOAD = const(0x6E524635)
_TIMEOUT_TICKS = const(60 * 32768)


def start_watchdog() -> None:
    """Start the watchdog with a 60 s timeout. This has no effect if it is running.

    Software cannot stop it: it keeps running after Ctrl-C and after `machine.reset()`.
    """
    mem32[_WDT_CRV] = _TIMEOUT_TICKS
    mem32[_WDT_TASKS_START] = 1


def reload_watchdog() -> None:
    """Restart the timeout. This has no effect before `start_watchdog`."""
    mem32[_WDT_RR0] = _WDT_RR_RELOAD
