"""The NVIC and the system control block (ARMv7-M Architecture Reference Manual, B3.2 and B3.4)."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pirlink.emulation.virtual_board.chip import Nrf52840

NVIC_ADDRESS = 0xE000E000
IRQ_COUNT = 48
# The nRF52840 implements the top 3 bits of a priority. Thread mode is below every level.
THREAD_PRIORITY = 8
PRIORITY_SHIFT = 5

_ISER, _ICER, _ISPR, _ICPR, _IABR = 0x100, 0x180, 0x200, 0x280, 0x300
_IPR = 0x400
_AIRCR, _SCR, _CPACR, _DEMCR = 0xD0C, 0xD10, 0xD88, 0xDFC
_AIRCR_SYSRESETREQ = 0x05FA0004
_SCR_SEVONPEND = 1 << 4
_WORD_MASK = 0xFFFFFFFF


def iter_irqs(mask: int) -> Iterator[int]:
    """Yield the numbers of the bits that are set in `mask`, in ascending order."""
    while mask:
        lowest_bit = mask & -mask
        yield lowest_bit.bit_length() - 1
        mask ^= lowest_bit


class Nvic:
    """Interrupt masking, pending flags and priorities.

    Attributes:
        enabled_mask: One bit per enabled IRQ. `pending_mask` and `active_mask` are alike.
        priorities: By IRQ, from 0 (highest) to 7.
        pend_count: How often a model has made an IRQ pending.
    """

    def __init__(self, chip: "Nrf52840") -> None:
        self._chip = chip
        self.pend_count = 0
        self.reset_registers()

    def reset_registers(self) -> None:
        self.enabled_mask = self.pending_mask = self.active_mask = self._asserted_mask = 0
        self.priorities = [0] * IRQ_COUNT
        self._system_registers = dict.fromkeys((_SCR, _CPACR, _DEMCR), 0)

    @property
    def sends_event_on_pend(self) -> bool:
        """Whether SCR.SEVONPEND is set, so that a disabled IRQ also ends a wait for an event."""
        return bool(self._system_registers[_SCR] & _SCR_SEVONPEND)

    def set_pending(self, irq: int) -> None:
        """Signal a pulse on an interrupt line."""
        self.pend_count += 1
        if self.sends_event_on_pend and not self.pending_mask >> irq & 1:
            self._chip.cpu.has_event = True
        self.pending_mask |= 1 << irq
        self._chip.clock.preempt_slice()

    def set_line(self, irq: int, level: bool | int) -> None:
        """Drive a level-sensitive line. If it is high when its handler returns, it pends again."""
        bit = 1 << irq
        if not level:
            self._asserted_mask &= ~bit
        elif not self._asserted_mask & bit:
            self._asserted_mask |= bit
            self.set_pending(irq)

    def find_preempting_irq(self, priority: int) -> int | None:
        """Return the most urgent enabled, pending IRQ that preempts code at `priority`."""
        found_irq = None
        for irq in iter_irqs(self.pending_mask & self.enabled_mask):
            if self.priorities[irq] < priority:
                found_irq, priority = irq, self.priorities[irq]
        return found_irq

    def activate_irq(self, irq: int) -> None:
        self.pending_mask &= ~(1 << irq)
        self.active_mask |= 1 << irq

    def deactivate_irq(self, irq: int) -> None:
        self.active_mask &= ~(1 << irq)
        self.pending_mask |= self._asserted_mask & 1 << irq

    def read_register(self, offset: int) -> int:
        register, shift = offset & ~4, 32 * (offset >> 2 & 1)
        if register in (_ISER, _ICER):
            return self.enabled_mask >> shift & _WORD_MASK
        if register in (_ISPR, _ICPR):
            return self.pending_mask >> shift & _WORD_MASK
        if register == _IABR:
            return self.active_mask >> shift & _WORD_MASK
        if _IPR <= offset < _IPR + IRQ_COUNT:
            priorities = self.priorities[offset - _IPR : offset - _IPR + 4]
            return int.from_bytes(bytes(level << PRIORITY_SHIFT for level in priorities), "little")
        if offset not in self._system_registers:
            self._chip.raise_unimplemented(NVIC_ADDRESS + offset)
        return self._system_registers[offset]

    def write_register(self, offset: int, value: int) -> None:
        register, mask = offset & ~4, (value << 32 * (offset >> 2 & 1)) % (1 << IRQ_COUNT)
        if register == _ISER:
            self.enabled_mask |= mask
            self._chip.softdevice.check_application_irqs(mask)
        elif register == _ICER:
            self.enabled_mask &= ~mask
        elif register == _ISPR:
            self.pending_mask |= mask
        elif register == _ICPR:
            self.pending_mask &= ~mask | self._asserted_mask & ~self.active_mask
        elif _IPR <= offset < _IPR + IRQ_COUNT:
            for index, byte in enumerate(value.to_bytes(4, "little")):
                self.priorities[offset - _IPR + index] = byte >> PRIORITY_SHIFT
            self._chip.softdevice.check_application_irqs(self.enabled_mask)
        elif offset == _AIRCR and value == _AIRCR_SYSRESETREQ:
            self._chip.request_reset("software")
        elif offset in self._system_registers:
            self._system_registers[offset] = value
        else:
            self._chip.raise_unimplemented(NVIC_ADDRESS + offset)
        if self.pending_mask & self.enabled_mask:
            self._chip.clock.preempt_slice()

    @staticmethod
    def is_byte_accessible(address: int) -> bool:
        """Return whether `address` is in IPR, the only register here that allows byte access."""
        return 0 <= address - NVIC_ADDRESS - _IPR < IRQ_COUNT
