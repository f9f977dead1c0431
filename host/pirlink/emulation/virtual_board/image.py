"""Writes the MicroPython image, the ROMFS partition and the file system into a chip's flash."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass

import littlefs

from pirlink.emulation.virtual_board.bootloader import APPLICATION_ADDRESS
from pirlink.emulation.virtual_board.memory import FLASH_PAGE_BYTES, Memory
from pirlink.toolchain.virtual_board import build_virtual_image

# The release whose nRF port the image follows.
DEFAULT_RELEASE = "1.28.0"
_ROMFS_ADDRESS, _ROMFS_BYTES = 0x74000, 0x40000
_FILE_SYSTEM_ADDRESS = _ROMFS_ADDRESS + _ROMFS_BYTES
# The address and the layout of `board_config` in the port's chip.h. The machine name follows it.
_CONFIG_ADDRESS, _CONFIG_FORMAT = 0x800, "<IIQQ16s"
_MACHINE_NAME_ADDRESS = 0x900


@dataclass(frozen=True)
class StockImage:
    """What differs between the stock images (MicroPython, ports/nrf/boards).

    Every model gets the XIAO's memory map and heap, which is the smallest.

    Attributes:
        machine: The value of `os.uname().machine`.
        high_pins: The pins that the start-up code drives high: LEDs (off) and sensor supplies.
        high_drive_pins: Those among them that have high drive strength.
    """

    machine: str
    has_softdevice: bool
    file_system_bytes: int
    high_pins: tuple[int, ...]
    high_drive_pins: tuple[int, ...] = ()


STOCK_IMAGES = {
    "xiao": StockImage(
        "XIAO nRF52840 Sense with NRF52840", True, 256 << 10, (6, 17, 26, 30, 40), (40,)
    ),
    "nano33": StockImage(
        "Arduino Nano 33 BLE Sense with NRF52840", True, 64 << 10, (6, 16, 22, 24, 32)
    ),
    "dk": StockImage("PCA10056 with NRF52840", False, 64 << 10, (13, 14, 15, 16)),
}


class FlashContent:
    """Direct access to a chip's flash, as a debug probe has. Use it while the firmware is idle."""

    def __init__(self, memory: Memory, image: StockImage, release: str) -> None:
        self._flash, self._image = memory.flash, image
        binary = build_virtual_image().read_bytes()
        self._write_bytes(APPLICATION_ADDRESS, self._set_machine_name(binary))
        masks = (sum(1 << pin for pin in pins) for pins in (image.high_pins, image.high_drive_pins))
        config = (image.has_softdevice, image.file_system_bytes, *masks, release.encode())
        self._write_bytes(_CONFIG_ADDRESS, struct.pack(_CONFIG_FORMAT, *config))

    def write_romfs(self, content: bytes) -> None:
        self._write_bytes(_ROMFS_ADDRESS, content.ljust(_ROMFS_BYTES, b"\xff"))

    def read_romfs(self) -> bytes:
        """Return the whole partition."""
        return self._flash[_ROMFS_ADDRESS : _ROMFS_ADDRESS + _ROMFS_BYTES]

    def write_files(self, files: Mapping[str, bytes | None]) -> None:
        """Write files into the root of the file system. A content of None deletes the file."""
        file_system = self._mount_file_system()
        for name, content in files.items():
            if content is None:
                file_system.remove(name)
            else:
                with file_system.open(name, "wb") as file:
                    file.write(content)
        self._write_bytes(_FILE_SYSTEM_ADDRESS, file_system.context.buffer)

    def read_files(self) -> dict[str, bytes]:
        """Return every file of the file system, by path."""
        file_system, files = self._mount_file_system(), {}
        for directory, _, names in file_system.walk("/"):
            for name in names:
                path = f"{directory}/{name}".lstrip("/")
                with file_system.open(path, "rb") as file:
                    files[path] = file.read()
        return files

    def _mount_file_system(self) -> littlefs.LittleFS:
        """Return a copy of the file system, with MicroPython's geometry. It is formatted if new."""
        byte_count = self._image.file_system_bytes
        content = self._flash[_FILE_SYSTEM_ADDRESS : _FILE_SYSTEM_ADDRESS + byte_count]
        return littlefs.LittleFS(
            littlefs.UserContext(buffer=bytearray(content)),
            block_size=FLASH_PAGE_BYTES,
            block_count=byte_count // FLASH_PAGE_BYTES,
            read_size=32,
            prog_size=32,
            cache_size=128,
        )

    def _set_machine_name(self, binary: bytes) -> bytes:
        """Point the constant string object of `os.uname().machine` at this model's name."""
        built_name, name = STOCK_IMAGES["xiao"].machine.encode(), self._image.machine.encode()
        self._write_bytes(_MACHINE_NAME_ADDRESS, name + b"\0")
        built_address = APPLICATION_ADDRESS + binary.index(built_name)
        return binary.replace(
            struct.pack("<II", len(built_name), built_address),
            struct.pack("<II", len(name), _MACHINE_NAME_ADDRESS),
        )

    def _write_bytes(self, address: int, content: bytes | bytearray) -> None:
        self._flash[address : address + len(content)] = content
