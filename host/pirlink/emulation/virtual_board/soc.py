"""The S140 SoftDevice's manager and system-on-chip calls, and the resources that it reserves.

Sources: the S140 7.3.0 headers nrf_sdm.h, nrf_soc.h, nrf_nvic.h and nrf_error.h.
"""

import struct
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from pirlink.emulation.virtual_board import memory
from pirlink.emulation.virtual_board.bootloader import APPLICATION_ADDRESS
from pirlink.emulation.virtual_board.nvic import iter_irqs

if TYPE_CHECKING:
    from pirlink.emulation.virtual_board.chip import Nrf52840, SvcHandler

NRF_SUCCESS = 0
NRF_ERROR_SOFTDEVICE_NOT_ENABLED = 2
NRF_ERROR_NOT_FOUND = 5
NRF_ERROR_INVALID_STATE = 8
NRF_ERROR_INVALID_ADDR = 16
_NRF_ERROR_SDM_INCORRECT_INTERRUPT_CONFIGURATION = 0x1001
EVENT_FLASH_SUCCESS, EVENT_USB_POWER_READY, EVENT_USB_DETECTED, EVENT_USB_REMOVED = 2, 9, 10, 11
EVENT_IRQ = 22

STACK_BYTES = 8192
# The SoftDevice's handlers run on the application's stack, at any time (S140 specification).
SOFTDEVICE_STACK_BYTES = 1536
_STACK_PAINT = b"\xa5"
_STACK_OFFSET = memory.RAM_BYTES - STACK_BYTES

_FIRST_SVC = 0x10
_SVC_PRIORITY = 4
_RESERVED_PRIORITIES = (0, 1, 4)
# By peripheral ID, which is also the IRQ: POWER and CLOCK, RADIO, TIMER0, RTC0, TEMP, RNG, ECB,
# CCM, SWI5 and NVMC.
_RESERVED_IDS = (0, 1, 8, 11, 12, 13, 14, 15, 25, 30)
_PROTECTED_BLOCKS = frozenset(0x40000000 + 0x1000 * number for number in _RESERVED_IDS)
# The information structure: magic number, size, firmware ID, variant and version.
_INFO_ADDRESS = 0x3004
_INFO = struct.pack("<5I", 0x51B1E5DB, APPLICATION_ADDRESS, 0xFFFF0123, 140, 7_003_000)


class SoftDeviceSoc:
    """The part of the SoftDevice that is not Bluetooth.

    Attributes:
        is_installed: False for an image that was built without a SoftDevice.
        app_ram_start: The lowest address of the MicroPython image's RAM.
        protected_blocks: The addresses of the blocks to which a write resets the chip.
        enable_callbacks: Called when it is enabled.
        disable_callbacks: Called when it is disabled, which includes a reset while it is enabled.
    """

    def __init__(self, chip: "Nrf52840") -> None:
        self._chip = chip
        self.is_installed = True
        self.is_enabled = False
        self.app_ram_start = 0x2000E000
        self.protected_blocks: frozenset[int] = frozenset()
        self.enable_callbacks: list[Callable[[], object]] = []
        self.disable_callbacks: list[Callable[[], object]] = []
        self._events: deque[int] = deque()
        self._enabled_usb_events: set[int] = set()
        self._seen_interrupt_count = 0
        chip.memory.flash[_INFO_ADDRESS : _INFO_ADDRESS + len(_INFO)] = _INFO
        chip.reset_callbacks.append(self._disable_softdevice)
        self._register_calls()

    def handle_start(self) -> None:
        """Apply the effects of the SoftDevice's reset handler, and paint the stack."""
        self._chip.flash.is_cache_enabled = self.is_installed
        self._chip.memory.ram[_STACK_OFFSET:] = _STACK_PAINT * STACK_BYTES

    def get_used_stack_bytes(self) -> int:
        """Return the application's high-water mark since the last reset."""
        return len(self._chip.memory.ram[_STACK_OFFSET:].lstrip(_STACK_PAINT))

    def check_stack(self) -> None:
        """Raise a fault if the application has left too little stack for the SoftDevice."""
        if self.is_enabled and self._chip.cpu.is_running:
            reserve = self._chip.memory.ram[_STACK_OFFSET : _STACK_OFFSET + SOFTDEVICE_STACK_BYTES]
            if reserve != _STACK_PAINT * SOFTDEVICE_STACK_BYTES:
                self._chip.raise_fault(
                    f"stack overflow: the firmware used {self.get_used_stack_bytes()} of "
                    f"{STACK_BYTES} bytes, and the SoftDevice needs {SOFTDEVICE_STACK_BYTES}"
                )

    def check_call(self, svc_number: int) -> None:
        """Raise a fault if the CPU cannot take this SVC. Lower numbers are the port's own."""
        if svc_number < _FIRST_SVC:
            return
        if not self.is_installed:
            self._chip.raise_fault(f"SVC {svc_number:#x} on a chip that has no SoftDevice")
        if (priority := self._chip.cpu.priority) <= _SVC_PRIORITY:
            self._chip.raise_fault(f"hard fault: SVC {svc_number:#x} at priority {priority}")

    def check_application_irqs(self, irq_mask: int) -> None:
        """Raise a fault if the SoftDevice runs, and reserves one of these IRQs or its priority."""
        if self.is_enabled and (irq := self._find_reserved_irq(irq_mask)) is not None:
            self._chip.raise_fault(
                f"IRQ {irq} is enabled at priority {self._chip.nvic.priorities[irq]}, but the "
                "SoftDevice reserves that IRQ or that priority"
            )

    def post_event(self, event: int) -> None:
        """Queue an NRF_EVT_*. It is lost if the SoftDevice, or that USB event, is disabled."""
        if self.is_enabled and (event < EVENT_USB_POWER_READY or event in self._enabled_usb_events):
            self._events.append(event)
            self._chip.nvic.set_pending(EVENT_IRQ)

    def _find_reserved_irq(self, irq_mask: int) -> int | None:
        priorities = self._chip.nvic.priorities
        for irq in iter_irqs(irq_mask):
            if irq in _RESERVED_IDS or priorities[irq] in _RESERVED_PRIORITIES:
                return irq
        return None

    def _register_calls(self) -> None:
        chip, power = self._chip, self._chip.power_block
        always_available: dict[int, SvcHandler] = {
            0x10: self._enable_softdevice,
            0x11: self._disable_softdevice,
            0x12: lambda address, *_: self._store_result("B", address, self.is_enabled),
            0x13: self._set_vector_table,
        }
        needing_softdevice: dict[int, SvcHandler] = {
            0x31: self._get_random_vector,
            0x34: lambda address, *_: self._store_result("<I", address, power.reset_reasons),
            0x35: self._clear_reset_reasons,
            0x3C: lambda index, mask, *_: self._update_gpregret(index, set_mask=mask),
            0x3D: lambda index, mask, *_: self._update_gpregret(index, clear_mask=mask),
            0x3E: lambda index, address, *_: self._store_result(
                "<I", address, power.gpregret[index & 1]
            ),
            0x3F: self._set_dcdc_mode,
            0x41: self._wait_for_event,
            0x4B: self._get_event,
            0x4D: lambda is_on, *_: self._enable_usb_event(EVENT_USB_POWER_READY, is_on),
            0x4E: lambda is_on, *_: self._enable_usb_event(EVENT_USB_DETECTED, is_on),
            0x4F: lambda is_on, *_: self._enable_usb_event(EVENT_USB_REMOVED, is_on),
            0x50: lambda address, *_: self._store_result("<I", address, power.usb_status),
        }
        for number, handler in always_available.items():
            chip.register_svc(number, handler)
        for number, handler in needing_softdevice.items():
            chip.register_svc(number, self._require_enabled(handler))

    def _require_enabled(self, handler: "SvcHandler") -> "SvcHandler":
        return lambda *arguments: (
            handler(*arguments) if self.is_enabled else NRF_ERROR_SOFTDEVICE_NOT_ENABLED
        )

    def _store_result(self, struct_format: str, address: int, value: int) -> int:
        self._chip.memory.pack(struct_format, address, value)
        return NRF_SUCCESS

    def _enable_softdevice(self, clock_address: int, fault_handler_address: int, *_: int) -> int:
        if self.is_enabled:
            return NRF_ERROR_INVALID_STATE
        if not self._chip.memory.is_readable(fault_handler_address):
            return NRF_ERROR_INVALID_ADDR
        if self._find_reserved_irq(self._chip.nvic.enabled_mask) is not None:
            return _NRF_ERROR_SDM_INCORRECT_INTERRUPT_CONFIGURATION
        self.is_enabled, self.protected_blocks = True, _PROTECTED_BLOCKS
        self._chip.nvic.priorities[EVENT_IRQ] = 6
        for callback in self.enable_callbacks:
            callback()
        return NRF_SUCCESS

    def _disable_softdevice(self, *_: int) -> int:
        if self.is_enabled:
            self.is_enabled, self.protected_blocks = False, frozenset()
            self._events.clear()
            self._enabled_usb_events.clear()
            for callback in self.disable_callbacks:
                callback()
        return NRF_SUCCESS

    def _set_vector_table(self, address: int, *_: int) -> int:
        self._chip.cpu.vector_table_address = address
        return NRF_SUCCESS

    def _get_random_vector(self, address: int, byte_count: int, *_: int) -> int:
        self._chip.memory.write(address, self._chip.rng.randbytes(byte_count & 0xFF))
        return NRF_SUCCESS

    def _clear_reset_reasons(self, mask: int, *_: int) -> int:
        self._chip.power_block.reset_reasons &= ~mask
        return NRF_SUCCESS

    def _update_gpregret(self, index: int, set_mask: int = 0, clear_mask: int = 0) -> int:
        gpregret = self._chip.power_block.gpregret
        gpregret[index & 1] = (gpregret[index & 1] | set_mask) & ~clear_mask & 0xFF
        return NRF_SUCCESS

    def _set_dcdc_mode(self, mode: int, *_: int) -> int:
        self._chip.power_block.is_dcdc_enabled = bool(mode & 0xFF)
        return NRF_SUCCESS

    def _enable_usb_event(self, event: int, is_enabled: int) -> int:
        (self._enabled_usb_events.add if is_enabled else self._enabled_usb_events.discard)(event)
        return NRF_SUCCESS

    def _get_event(self, address: int, *_: int) -> int:
        if not self._events:
            return NRF_ERROR_NOT_FOUND
        return self._store_result("<I", address, self._events.popleft())

    def _wait_for_event(self, *_: int) -> int:
        """Sleep until an application interrupt. One since the last call ends the wait at once."""
        cpu, nvic, tick = self._chip.cpu, self._chip.nvic, self._chip.tick

        def consume_event() -> bool:
            tick.advance_to_present()
            seen_count = self._seen_interrupt_count
            self._seen_interrupt_count = cpu.interrupt_count + tick.tick_count
            is_pending = nvic.sends_event_on_pend and nvic.pending_mask != 0
            return is_pending or seen_count != self._seen_interrupt_count

        if not (consume_event() or cpu.poll_fpu_interrupt()):
            tick.sleep_until(consume_event, ends_at_tick=False)
        return NRF_SUCCESS
