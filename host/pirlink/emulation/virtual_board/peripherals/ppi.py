"""The programmable peripheral interconnect (Product Specification 6.16)."""

from pirlink.emulation.virtual_board.chip import Nrf52840
from pirlink.emulation.virtual_board.peripherals.base import Peripheral

_PPI = 0x4001F000
_CHEN, _CHENSET, _CHENCLR, _CH0_EEP, _CH0_TEP, _FORK0_TEP = 0x500, 0x504, 0x508, 0x510, 0x514, 0x910
# The SoftDevice reserves the channels from this number up (nrf_soc.h).
_CHANNEL_COUNT = 17


class Ppi(Peripheral):
    def __init__(self, chip: Nrf52840) -> None:
        offsets = [_CHEN, *range(_CH0_EEP, _CH0_EEP + 8 * _CHANNEL_COUNT, 4)]
        offsets += range(_FORK0_TEP, _FORK0_TEP + 4 * _CHANNEL_COUNT, 4)
        super().__init__(chip, _PPI, dict.fromkeys(offsets, 0), {})
        # The addresses of the tasks that each event's address triggers.
        self._routes: dict[int, list[int]] = {}

    def reset_registers(self) -> None:
        super().reset_registers()
        self._routes = {}

    def signal_event(self, event_address: int) -> None:
        """Trigger the tasks that the enabled channels connect to the event."""
        for task_address in self._routes.get(event_address, ()):
            self._chip.write_register(task_address, 1)

    def write_register(self, offset: int, value: int) -> None:
        registers = self._registers
        if offset in (_CHEN, _CHENSET, _CHENCLR) and value >> _CHANNEL_COUNT:
            self._chip.raise_fault(f"mask {value:#x} has a PPI channel of the SoftDevice")
        if offset == _CHENSET:
            registers[_CHEN] |= value
        elif offset == _CHENCLR:
            registers[_CHEN] &= ~value
        else:
            super().write_register(offset, value)
        self._routes = {}
        for channel in range(_CHANNEL_COUNT):
            if registers[_CHEN] >> channel & 1:
                tasks = registers[_CH0_TEP + 8 * channel], registers[_FORK0_TEP + 4 * channel]
                event_address = registers[_CH0_EEP + 8 * channel]
                self._routes.setdefault(event_address, []).extend(filter(None, tasks))
