"""The nRF52840's device identifier (FICR), instruction cache (NVMC) and unused RAM."""

import sys

from machine import mem32
from micropython import const
from uctypes import bytearray_at

import pircore

_FICR_DEVICEID0 = const(0x10000060)
_NVMC_ICACHECNF = const(0x4001E540)
_ICACHECNF_CACHEEN = const(1)
# The XIAO's image reserves the RAM below this end for the SoftDevice (ports/nrf/boards/
# s140_7.3.0.ld), but both BLE drivers give it only the RAM below 0x200039C0.
_SPARE_RAM_START = const(0x20003A00)
_SPARE_RAM_END = const(0x2000E000)
_ZERO_BLOCK_BYTES = const(256)


class SpareRam:
    """Allocates permanent buffers outside the heap, if the image leaves RAM unused."""

    def __init__(self) -> None:
        # `sys.modules` is static data. Other images put theirs right after the SoftDevice's RAM.
        is_unused = id(sys.modules) >= _SPARE_RAM_END
        self._address = _SPARE_RAM_START if is_unused else _SPARE_RAM_END

    def allocate(self, byte_count: int) -> bytearray:
        """Return a zeroed, word-aligned buffer. It is on the heap if the unused RAM is full."""
        if self._address + byte_count > _SPARE_RAM_END:
            return bytearray(byte_count)
        buffer = bytearray_at(self._address, byte_count)
        # The heap may have no space for `byte_count` zeros.
        zeros = bytes(_ZERO_BLOCK_BYTES)
        for offset in range(0, byte_count, _ZERO_BLOCK_BYTES):
            pircore.copy_bytes(
                buffer, offset, zeros, 0, min(_ZERO_BLOCK_BYTES, byte_count - offset)
            )
        self._address += byte_count + 3 & ~3
        return buffer


def read_board_name() -> str:
    """Return a name such as "pir3fa2c". An advertisement has space for only 8 characters."""
    return "pir%05x" % (mem32[_FICR_DEVICEID0] & 0xFFFFF)


def enable_instruction_cache() -> None:
    """Enable the flash cache, unless the image has a SoftDevice (and so the module `ble`).

    The SoftDevice is running before main.py starts. It has enabled the cache itself, and a write
    to the NVMC, which it protects, resets the chip.
    """
    try:
        __import__("ble")
    except ImportError:
        mem32[_NVMC_ICACHECNF] = _ICACHECNF_CACHEEN
