"""Verifies a board's BLE driver with a round trip, and selects `ubluepy` if only that one works."""

from dataclasses import dataclass

from pirboards.recovery import BLE_FALLBACK_KEY
from pirlink.errors import DeviceError
from pirlink.flashing import upgrade
from pirlink.flashing.repl import open_repl
from pirlink.flashing.transaction import write_journal
from pirlink.toolchain.slots import Slot
from pirlink.transport.ble import BluetoothUnavailableError
from pirlink.transport.link_check import check_ble_link


@dataclass(frozen=True)
class BleCheckResult:
    """`has_fallen_back` is whether the check changed the board's driver."""

    message: str
    has_fallen_back: bool = False


def check_ble_driver(port: str | None, board_name: str, slot: Slot, driver: str) -> BleCheckResult:
    """Test the running firmware in `slot`, whose BLE driver is `driver`.

    Raises:
        BluetoothUnavailableError: This computer cannot test the board.
        DeviceError: No driver works. The board keeps `driver`.
    """
    try:
        return BleCheckResult(f"BLE works: {check_ble_link(board_name).format_summary()}.")
    except DeviceError as error:
        if isinstance(error, BluetoothUnavailableError) or driver != "softdevice":
            raise
        driver_error = error
    _set_fallback(port, slot, True)
    try:
        summary = check_ble_link(board_name).format_summary()
    except DeviceError:
        _set_fallback(port, slot, False)
        raise
    return BleCheckResult(
        f"The softdevice driver failed ({str(driver_error).partition(';')[0]}), so until the next "
        f"flash the board uses the {summary}.",
        has_fallen_back=True,
    )


def _set_fallback(port: str | None, slot: Slot, is_enabled: bool) -> None:
    with open_repl(upgrade.stop_program(port, was_present=True)) as repl:
        write_journal(repl, slot, {BLE_FALLBACK_KEY: is_enabled})
    upgrade.wait_for_port(port)
