"""What all peripherals have in common (Product Specification 6.1, "Peripheral interface")."""

from collections.abc import Callable, Mapping

from pirlink.emulation.virtual_board.chip import Nrf52840


class Peripheral:
    """A register block. An offset that is not a task and has no reset value is not modelled.

    Args:
        chip: The chip that has this block.
        address: The block's base address.
        reset_values: The value of each modelled register after a reset, by offset.
        tasks: The action of each modelled task, by offset.
    """

    def __init__(
        self,
        chip: Nrf52840,
        address: int,
        reset_values: Mapping[int, int],
        tasks: Mapping[int, Callable[[], None]],
    ) -> None:
        self._chip, self._address = chip, address
        self._reset_values, self._tasks = reset_values, tasks
        self._registers = dict(reset_values)
        chip.map_registers(address, self)
        chip.reset_callbacks.append(self.reset_registers)

    def reset_registers(self) -> None:
        self._registers.update(self._reset_values)

    def read_register(self, offset: int) -> int:
        if offset not in self._registers:
            self._chip.raise_unimplemented(self._address + offset)
        return self._registers[offset]

    def write_register(self, offset: int, value: int) -> None:
        if offset in self._registers:
            self._registers[offset] = value
        elif offset not in self._tasks:
            self._chip.raise_unimplemented(self._address + offset)
        elif value:
            self._tasks[offset]()

    def _check_dma_buffer(self, address: int, byte_count: int) -> None:
        if byte_count and not self._chip.memory.is_ram(address, byte_count):
            self._chip.raise_fault(f"EasyDMA cannot reach {address:#x}, which is not in RAM")
