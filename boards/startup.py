"""The entry points of a board's boot.py and main.py: start and restart the firmware."""

import os
import sys

import machine
import vfs

from pirboards import recovery
from pirboards.drivers import ble_irq, watchdog
from pirboards.heap import preload_modules
from pirboards.journal import Journal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pirboards.drivers.ble_link import BleLink
    from pirboards.wiring_schema import Wiring
    from pirnode.policies.base import Policy

_POLICY_FILE = "user_policy.mpy"
_failed_starts = -1


def run_boot(wiring: "Wiring", journal_offset: int) -> None:
    """Configure the SoftDevice for large frames, which is possible only before USB starts."""
    if wiring.BLE_DRIVER != "softdevice":
        return
    try:
        if _begin_start(wiring, journal_offset) and wiring.BLE_DRIVER == "softdevice":
            from pirboards.drivers.softdevice import configure_stack

            recovery.enter_step("SoftDevice configuration")
            configure_stack()
    except Exception as error:
        _restart_after_exception(wiring, error)


def run_main(wiring: "Wiring", journal_offset: int) -> None:
    """Run the firmware until Ctrl-C. After repeated failures, return to the REPL at once."""
    try:
        if _begin_start(wiring, journal_offset):
            from pirboards.app.main_loop import run_firmware

            run_firmware(wiring, _get_link_class(wiring), _load_user_policy(wiring))
        else:
            print("pirlink: the firmware failed to start repeatedly; run `pirlink doctor`.")
    except KeyboardInterrupt:
        _release_flash(wiring)
        recovery.enter_step(recovery.STOPPED_STEP)
    except BaseException as error:
        _restart_after_exception(wiring, error)


def _load_user_policy(wiring: "Wiring") -> "type[Policy] | None":
    """Return the policy that `flash --policy` installed, guarded, or None if there is none."""
    if _POLICY_FILE not in os.listdir(sys.path[0]):
        return None
    from pirboards.policy_guard import load_guarded_policy

    return load_guarded_policy(wiring.SAFE_MODE)


def _begin_start(wiring: "Wiring", journal_offset: int) -> bool:
    """Count this start and import the firmware, once. Return whether the firmware should run."""
    global _failed_starts
    if _failed_starts < 0:
        journal = Journal(vfs.rom_ioctl(2, 0), journal_offset)
        _failed_starts = recovery.begin_start(journal, machine.reset_cause())
        if _failed_starts >= recovery.SAFE_MODE_FAILED_STARTS:
            wiring.SAFE_MODE = True
        needs_fallback = wiring.SAFE_MODE or journal.state.get(recovery.BLE_FALLBACK_KEY)
        if needs_fallback and wiring.BLE_DRIVER == "softdevice":
            wiring.BLE_DRIVER = "ubluepy"
        if _failed_starts < recovery.REPL_FAILED_STARTS:
            watchdog.start_watchdog()
            preload_modules()
    return _failed_starts < recovery.REPL_FAILED_STARTS


def _get_link_class(wiring: "Wiring") -> "type[BleLink] | None":
    if wiring.BLE_DRIVER == "none":
        return None
    if wiring.BLE_DRIVER == "softdevice":
        from pirboards.drivers.softdevice_link import SoftDeviceLink

        # It has the interface of BleLink, but does not derive from it.
        return SoftDeviceLink  # type: ignore[return-value]
    from pirboards.drivers.ble_link import BleLink

    return BleLink


def _release_flash(wiring: "Wiring") -> None:
    """Unmask the SoftDevice's event interrupt, without which a write to flash never finishes."""
    recovery.attach_link(None)
    if wiring.BLE_DRIVER != "none":
        ble_irq.unmask_ble_irq()


def _restart_after_exception(wiring: "Wiring", error: BaseException) -> None:
    """Record `error` and reset. If no start was counted, raise it, since a reset would loop."""
    if _failed_starts < 0:
        raise error
    try:
        _release_flash(wiring)
        recovery.record_failure(recovery.EXCEPTION_CAUSE, error)
    finally:
        machine.reset()
