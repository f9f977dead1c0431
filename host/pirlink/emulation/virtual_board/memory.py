"""The nRF52840's flash and RAM (Product Specification, section 4.2, "Memory")."""

import ctypes
import mmap
import struct
from collections.abc import Callable
from typing import Any, NoReturn

FLASH_BYTES = 1 << 20
FLASH_PAGE_BYTES = 4096
RAM_ADDRESS, RAM_BYTES = 0x20000000, 256 << 10
# The same RAM, on the code bus. MicroPython executes native code here.
CODE_RAM_ADDRESS = 0x00800000


def get_host_address(region: mmap.mmap) -> int:
    """Return the address of `region` in this process."""
    return ctypes.addressof(ctypes.c_char.from_buffer(region))


class Memory:
    """Access by guest address, for DMA and SoftDevice calls. An invalid address is a fault.

    Attributes:
        flash: The content of the flash, which starts at address 0.
        ram: The content of the RAM.
    """

    def __init__(self, raise_fault: Callable[[str], NoReturn]) -> None:
        self._raise_fault = raise_fault
        self.flash = mmap.mmap(-1, FLASH_BYTES)
        self.flash[:] = b"\xff" * FLASH_BYTES
        self.ram = mmap.mmap(-1, RAM_BYTES)

    def is_ram(self, address: int, byte_count: int = 1) -> bool:
        """Return whether the range is in data RAM, the only memory that EasyDMA reaches."""
        return RAM_ADDRESS <= address <= RAM_ADDRESS + RAM_BYTES - byte_count

    def is_readable(self, address: int, byte_count: int = 1) -> bool:
        """Return whether the range is in RAM or flash. A null pointer is not readable."""
        return (
            self.is_ram(address, byte_count)
            or 0 < address <= FLASH_BYTES - byte_count
            or CODE_RAM_ADDRESS <= address <= CODE_RAM_ADDRESS + RAM_BYTES - byte_count
        )

    def read(self, address: int, byte_count: int) -> bytes:
        if not self.is_readable(address, byte_count):
            self._raise_fault(f"read of {byte_count} bytes at {address:#x}, outside RAM and flash")
        if address < FLASH_BYTES:
            return self.flash[address : address + byte_count]
        offset = address % RAM_BYTES
        return self.ram[offset : offset + byte_count]

    def write(self, address: int, data: bytes | bytearray) -> None:
        if not self.is_ram(address, len(data)):
            self._raise_fault(f"write of {len(data)} bytes at {address:#x}, outside RAM")
        offset = address - RAM_ADDRESS
        self.ram[offset : offset + len(data)] = data

    def unpack(self, struct_format: str, address: int) -> tuple[Any, ...]:
        return struct.unpack(struct_format, self.read(address, struct.calcsize(struct_format)))

    def pack(self, struct_format: str, address: int, *values: object) -> None:
        self.write(address, struct.pack(struct_format, *values))
