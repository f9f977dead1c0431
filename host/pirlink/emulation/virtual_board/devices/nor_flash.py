"""An SPI NOR flash chip.

The commands follow the W25Q128JV datasheet, section 8.2, and the other chips share them. The IDs
and wake times are those of Zephyr's board files. The W25Q128JV's timing and currents are from
sections 9.4 and 9.6 of its datasheet. Those of the other two are unconfirmed.
"""

from dataclasses import dataclass

from pirlink.emulation.nor_cells import NorCells
from pirlink.emulation.virtual_board.chip import Nrf52840
from pirlink.emulation.virtual_board.clock import Timer
from pirlink.emulation.virtual_board.peripherals.serial_bus import SerialBuses, SpiPins
from pirnode.log.block_device import PAGE_BYTES

_PAGE_PROGRAM, _READ, _READ_STATUS, _WRITE_ENABLE, _SECTOR_ERASE = 0x02, 0x03, 0x05, 0x06, 0x20
_READ_JEDEC_ID, _RELEASE_POWER_DOWN, _POWER_DOWN = 0x9F, 0xAB, 0xB9
_COMMAND_BYTES = 4
_SUPPLY_PART = "log flash"


@dataclass(frozen=True)
class NorChipType:
    """Durations are (typical, maximum). `active_a` applies while the chip is selected or busy."""

    jedec_id: bytes
    program_s: tuple[float, float]
    erase_s: tuple[float, float]
    wake_s: float
    active_a: float
    standby_a: float = 10e-6
    power_down_a: float = 1e-6


NOR_CHIP_TYPES = {
    "p25q16h": NorChipType(b"\x85\x60\x15", (2e-3, 3e-3), (8e-3, 20e-3), 8e-6, 3e-3),
    "mx25r6435f": NorChipType(b"\xc2\x28\x17", (3.2e-3, 10e-3), (58e-3, 240e-3), 35e-6, 3.5e-3),
    "w25q128": NorChipType(b"\xef\x40\x18", (0.7e-3, 3e-3), (45e-3, 400e-3), 3e-6, 20e-3),
}
_ONBOARD_CHIPS = {("xiao", 21): "p25q16h", ("dk", 19): "mx25r6435f"}


def attach_nor_flash(
    chip: Nrf52840, buses: SerialBuses, model_name: str, pins: tuple[int, ...]
) -> "NorFlashModel | None":
    """Fit the board's own chip if `pins` lead to it, a W25Q128 on other pins, or none without."""
    if not pins:
        return None
    sck, cs, mosi, miso = pins[:4]
    model = NorFlashModel(chip, NOR_CHIP_TYPES[_ONBOARD_CHIPS.get((model_name, sck), "w25q128")])
    buses.attach_spi_device(model, SpiPins(sck, mosi, miso, cs))
    return model


class NorFlashModel:
    """A command that the chip would ignore, or that the model lacks, is a fault.

    Attributes:
        cells: The contents, which outlast power cuts.
        is_worst_case: Whether programs and erases take their maximum time.
        is_powered_down: Whether the chip is in deep power-down.
    """

    def __init__(self, chip: Nrf52840, chip_type: NorChipType) -> None:
        self._chip = chip
        self._type = chip_type
        self.cells = NorCells(2 ** chip_type.jedec_id[2], seed=chip.device_id)
        self.is_worst_case = self.is_powered_down = False
        self._is_selected = self._is_write_enabled = False
        self._received = b""
        self._wake_time_s = 0.0
        # The program or erase in progress: its timer, command, start time and duration.
        self._operation: tuple[Timer, bytes, float, float] | None = None
        chip.power_callbacks.append(self._handle_power)

    def select(self) -> None:
        self._is_selected, self._received = True, b""
        self._update_current()

    def transfer(self, data: bytes) -> bytes:
        start = len(self._received)
        received = self._received = self._received + data
        opcode = received[0]
        if not start:
            self._check_opcode(opcode)
        reply = b""
        if opcode == _READ and len(received) > _COMMAND_BYTES:
            address = self._get_address(received)
            reply = bytes(_COMMAND_BYTES) + self.cells.read(address, len(received) - _COMMAND_BYTES)
        elif opcode == _READ_STATUS:
            status = (self._operation is not None) | self._is_write_enabled << 1
            reply = bytes([status]) * len(received)
        elif opcode == _READ_JEDEC_ID:
            reply = b"\0" + self._type.jedec_id
        return reply[start : len(received)].ljust(len(data), b"\xff")

    def deselect(self) -> None:
        command, self._received, self._is_selected = self._received, b"", False
        opcode = command[0] if command and self._chip.is_powered else None
        if opcode == _WRITE_ENABLE:
            self._is_write_enabled = True
        elif opcode == _POWER_DOWN:
            self.is_powered_down = True
        elif opcode == _RELEASE_POWER_DOWN and self.is_powered_down:
            self.is_powered_down = False
            self._wake_time_s = self._chip.clock.time_s + self._type.wake_s
        elif opcode in (_PAGE_PROGRAM, _SECTOR_ERASE) and len(command) >= _COMMAND_BYTES:
            self._start_operation(command)
        self._update_current()

    def _check_opcode(self, opcode: int) -> None:
        if opcode == _RELEASE_POWER_DOWN:
            return
        writes = (_PAGE_PROGRAM, _SECTOR_ERASE)
        if self.is_powered_down or self._chip.clock.time_s < self._wake_time_s:
            self._chip.raise_fault(f"the flash chip got command {opcode:#x} while powered down")
        if self._operation and opcode != _READ_STATUS:
            self._chip.raise_fault(f"the flash chip got command {opcode:#x} while busy")
        if opcode in writes and not self._is_write_enabled:
            self._chip.raise_fault(f"the flash chip got command {opcode:#x} without write enable")
        if opcode not in (*writes, _READ, _READ_STATUS, _WRITE_ENABLE, _READ_JEDEC_ID, _POWER_DOWN):
            self._chip.raise_fault(f"the flash chip's command {opcode:#x} is not modelled")

    def _get_address(self, command: bytes) -> int:
        return int.from_bytes(command[1:_COMMAND_BYTES]) % len(self.cells.data)

    def _start_operation(self, command: bytes) -> None:
        if self._get_address(command) % PAGE_BYTES + len(command) - _COMMAND_BYTES > PAGE_BYTES:
            self._chip.raise_fault("a program command wraps around in its page of the flash chip")
        durations_s = self._type.program_s if command[0] == _PAGE_PROGRAM else self._type.erase_s
        clock, duration_s = self._chip.clock, durations_s[self.is_worst_case]
        timer = clock.call_later(duration_s, lambda: self._end_operation(command, 1.0))
        self._operation = timer, command, clock.time_s, duration_s

    def _end_operation(self, command: bytes, progress: float) -> None:
        if command[0] == _PAGE_PROGRAM:
            self.cells.program_page(self._get_address(command), command[_COMMAND_BYTES:], progress)
        else:
            self.cells.erase_sector(self._get_address(command), progress)
        self._operation, self._is_write_enabled = None, False
        self._update_current()

    def _handle_power(self, is_powered: bool) -> None:
        if self._operation:
            timer, command, start_s, duration_s = self._operation
            timer.cancel()
            self._end_operation(command, (self._chip.clock.time_s - start_s) / duration_s)
        self.is_powered_down = self._is_write_enabled = False
        self._received = b""
        self._update_current()

    def _update_current(self) -> None:
        current_a = self._type.power_down_a if self.is_powered_down else self._type.standby_a
        if self._operation or self._is_selected:
            current_a = self._type.active_a
        self._chip.supply.set_current(_SUPPLY_PART, current_a * self._chip.is_powered)
