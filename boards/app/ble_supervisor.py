"""Ends BLE connections that are unauthenticated or idle.

The board accepts one connection and does not advertise during it, so such a connection would lock
out the real host.
"""

from machine import reset
from micropython import const

from pirboards.drivers.ticks import ticks_add, ticks_diff, ticks_ms
from pirboards.drivers.watchdog import start_watchdog
from pirboards.protocol import AUTH_TIMEOUT_MS, IDLE_TIMEOUT_MS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pirboards.drivers.ble_link import BleLink

# If the peer is still connected this long after a disconnect request, the board resets.
_DISCONNECT_TIMEOUT_MS = const(10000)


class BleSupervisor:
    def __init__(self) -> None:
        self._deadline_ms = ticks_add(ticks_ms(), AUTH_TIMEOUT_MS)
        self._is_disconnecting = False

    def record_activity(self) -> None:
        """Restart the idle timeout. Call this for each frame of an authenticated session."""
        self._deadline_ms = ticks_add(ticks_ms(), IDLE_TIMEOUT_MS)

    def check_timeout(self, link: "BleLink") -> None:
        """Disconnect the peer if its timeout has expired. Call this on every loop iteration."""
        now_ms = ticks_ms()
        if not link.is_connected:
            self._is_disconnecting = False
            self._deadline_ms = ticks_add(now_ms, AUTH_TIMEOUT_MS)
            return
        # The watchdog cannot be stopped and would reset a board at its REPL, so it starts only
        # with the first connection, from when the BLE driver can hang.
        start_watchdog()
        if ticks_diff(now_ms, self._deadline_ms) >= 0:
            if self._is_disconnecting:
                reset()
            self._is_disconnecting = True
            self._deadline_ms = ticks_add(now_ms, _DISCONNECT_TIMEOUT_MS)
            link.disconnect()
