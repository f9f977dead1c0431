"""Installs one native interrupt handler, in a copy of the port's vector table.

The SoftDevice forwards each interrupt through the table whose address it was last given.
"""

from array import array

from machine import mem8, mem32
from micropython import const
from uctypes import addressof

import pircore

# The word of the SoftDevice's information structure that holds its end address (SD_SIZE_GET in
# nrf_sdm.h). The port's image starts there, with its vector table.
_SD_SIZE = const(0x3008)
_SD_SOFTDEVICE_VECTOR_TABLE_BASE_SET = const(0x13)
_SYSTEM_VECTOR_COUNT = const(16)
_VECTOR_COUNT = const(64)
_NVIC_ISER0 = const(0xE000E100)
_NVIC_ICER0 = const(0xE000E180)
_NVIC_ICPR0 = const(0xE000E280)
_NVIC_IPR0 = const(0xE000E400)
# The nRF52840 implements the upper three bits of each priority.
_PRIORITY_SHIFT = const(5)

_vector_table = array("I")


def install_handler(irq: int, handler_address: int, priority: int) -> None:
    """Route `irq` (0 to 29) to the handler, and enable it."""
    if not _vector_table:
        port_table_address = mem32[_SD_SIZE]
        for index in range(_VECTOR_COUNT):
            _vector_table.append(mem32[port_table_address + 4 * index])
    _vector_table[_SYSTEM_VECTOR_COUNT + irq] = handler_address
    _select_table(addressof(_vector_table))
    mem8[_NVIC_IPR0 + irq] = priority << _PRIORITY_SHIFT
    mem32[_NVIC_ICPR0] = mem32[_NVIC_ISER0] = 1 << irq


def remove_handler(irq: int) -> None:
    """Disable `irq`, and restore the port's table. This must precede a soft reset."""
    mem32[_NVIC_ICER0] = 1 << irq
    _select_table(mem32[_SD_SIZE])


def _select_table(address: int) -> None:
    status = pircore.call_softdevice(_SD_SOFTDEVICE_VECTOR_TABLE_BASE_SET, address, 0, 0, 0)
    if status:
        raise OSError(f"sd_softdevice_vector_table_base_set returned status {status}")
