"""The effects of the XIAO's bootloader (Adafruit_nRF52_Bootloader: src/main.c, linker/nrf52840.ld).

It does not accept a new image: the MicroPython image of a virtual board is fixed.
"""

from typing import TYPE_CHECKING

from pirlink.emulation.virtual_board import memory

if TYPE_CHECKING:
    from pirlink.emulation.virtual_board.chip import Nrf52840, ResetReason

APPLICATION_ADDRESS, BOOTLOADER_ADDRESS = 0x27000, 0xF4000
# The values of GPREGRET that select an update over BLE or over USB, and the one that skips it.
_BLE_REQUESTS, _USB_REQUESTS, _SKIP_REQUEST = (0xB1, 0xA8), (0x4E, 0x57), 0x6D
# After a request for USB, the application starts if no host enumerates the device in this time.
_USB_TIMEOUT_S = 8.0
_DOUBLE_RESET_ADDRESS, _DOUBLE_RESET_MAGIC, _DOUBLE_RESET_DELAY_S = 0x20007F7C, 0x5A1AD5, 0.5
# The bootloader is linked to the RAM from here up, so none of that survives a reset.
_RAM_ADDRESS = 0x20008000
_OVERWRITTEN_BYTE = b"\x5a"
# An assumption: mostly the start-up time of the 32,768 Hz crystal.
_START_DELAY_S = 0.25


def run_bootloader(chip: "Nrf52840", reason: "ResetReason") -> float | None:
    """Return the delay until the application starts, or None if the bootloader keeps running."""
    request = chip.power_block.gpregret[0]
    (magic,) = chip.memory.unpack("<I", _DOUBLE_RESET_ADDRESS)
    is_double_reset = reason == "pin" and magic == _DOUBLE_RESET_MAGIC
    is_update = is_double_reset or request in _BLE_REQUESTS + _USB_REQUESTS
    if is_update or request == _SKIP_REQUEST:
        chip.power_block.gpregret[0] = 0
    byte_count = memory.RAM_ADDRESS + memory.RAM_BYTES - _RAM_ADDRESS
    chip.memory.write(_RAM_ADDRESS, _OVERWRITTEN_BYTE * byte_count)
    awaits_double_reset = reason == "pin" and not is_update
    chip.memory.pack("<I", _DOUBLE_RESET_ADDRESS, _DOUBLE_RESET_MAGIC * awaits_double_reset)
    if request in _USB_REQUESTS and not chip.power_block.has_vbus:
        return _USB_TIMEOUT_S
    if is_update:
        # It would reload a running watchdog for as long as it waits.
        chip.watchdog.reset_registers()
        return None
    return _START_DELAY_S + _DOUBLE_RESET_DELAY_S * awaits_double_reset


def start_application(chip: "Nrf52840") -> None:
    chip.memory.pack("<I", _DOUBLE_RESET_ADDRESS, 0)
    chip.softdevice.handle_start()
    chip.cpu.start(APPLICATION_ADDRESS)
