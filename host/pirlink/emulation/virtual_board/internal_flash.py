"""The chip's own flash: the NVMC's cache register, and the SoftDevice's erase and write calls.

Sources: nRF52840 Product Specification, section 4.3, and S140's nrf_soc.h.
"""

from typing import TYPE_CHECKING

from pirlink.emulation.virtual_board import soc
from pirlink.emulation.virtual_board.bootloader import APPLICATION_ADDRESS, BOOTLOADER_ADDRESS
from pirlink.emulation.virtual_board.memory import FLASH_BYTES, FLASH_PAGE_BYTES

if TYPE_CHECKING:
    from pirlink.emulation.virtual_board.chip import Nrf52840

_NVMC = 0x4001E000
_ICACHECNF = 0x540
_SVC_FLASH_PAGE_ERASE, _SVC_FLASH_WRITE = 0x28, 0x29
_NRF_ERROR_INVALID_LENGTH, _NRF_ERROR_FORBIDDEN = 9, 15
_ERASE_S, _WORD_WRITE_S = 0.085, 41e-6


class InternalFlash:
    """Flash operations, each of which halts the CPU for its duration.

    Attributes:
        erase_count: Pages erased so far.
    """

    def __init__(self, chip: "Nrf52840") -> None:
        self._chip = chip
        self.is_cache_enabled = False
        self.erase_count = 0
        chip.map_registers(_NVMC, self)
        chip.register_svc(_SVC_FLASH_PAGE_ERASE, self.erase_page)
        chip.register_svc(_SVC_FLASH_WRITE, self.write_words)

    def read_register(self, offset: int) -> int:
        if offset != _ICACHECNF:
            self._chip.raise_unimplemented(_NVMC + offset)
        return int(self.is_cache_enabled)

    def write_register(self, offset: int, value: int) -> None:
        if offset != _ICACHECNF:
            self._chip.raise_unimplemented(_NVMC + offset)
        self.is_cache_enabled = bool(value & 1)

    def erase_page(self, page_number: int, *_: int) -> int:
        """Implement `sd_flash_page_erase`."""
        self.erase_count += 1
        return self._store_bytes(
            page_number * FLASH_PAGE_BYTES, b"\xff" * FLASH_PAGE_BYTES, _ERASE_S
        )

    def write_words(self, address: int, source_address: int, word_count: int, *_: int) -> int:
        """Implement `sd_flash_write`, which can only clear bits."""
        memory, byte_count = self._chip.memory, 4 * word_count
        if not 0 < byte_count <= FLASH_PAGE_BYTES:
            return _NRF_ERROR_INVALID_LENGTH
        if (address | source_address) & 3 or address + byte_count > FLASH_BYTES:
            return soc.NRF_ERROR_INVALID_ADDR
        old_bits = int.from_bytes(memory.flash[address : address + byte_count])
        new_bits = old_bits & int.from_bytes(memory.read(source_address, byte_count))
        return self._store_bytes(address, new_bits.to_bytes(byte_count), word_count * _WORD_WRITE_S)

    def _store_bytes(self, address: int, content: bytes, duration_s: float) -> int:
        chip = self._chip
        if not APPLICATION_ADDRESS <= address <= BOOTLOADER_ADDRESS - len(content):
            return _NRF_ERROR_FORBIDDEN
        chip.memory.flash[address : address + len(content)] = content
        chip.cpu.stall(duration_s)
        chip.softdevice.post_event(soc.EVENT_FLASH_SUCCESS)
        return soc.NRF_SUCCESS
