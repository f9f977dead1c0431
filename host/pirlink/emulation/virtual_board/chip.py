"""The nRF52840: its CPU, register bus, SVC dispatch and resets. Other models plug into it.

The resets follow the Product Specification's "Reset behavior" table (section 5.3.6.8).
"""

import random
from collections.abc import Callable, Sequence
from typing import Literal, NoReturn, Protocol

from pirlink.emulation.virtual_board import bootloader
from pirlink.emulation.virtual_board.clock import Clock, Timer
from pirlink.emulation.virtual_board.cpu import Cpu, HardwareFault
from pirlink.emulation.virtual_board.internal_flash import InternalFlash
from pirlink.emulation.virtual_board.memory import RAM_BYTES, Memory
from pirlink.emulation.virtual_board.nvic import NVIC_ADDRESS, Nvic
from pirlink.emulation.virtual_board.soc import SoftDeviceSoc
from pirlink.emulation.virtual_board.supply import Supply
from pirlink.emulation.virtual_board.system_blocks import Ficr, PowerBlock, Watchdog
from pirlink.emulation.virtual_board.tick import Tick
from pirlink.emulation.virtual_board.virtual_time import VirtualTimeLoop

LFCLK_HZ = 32768
_BLOCK_OFFSET_MASK = 0xFFF

ResetReason = Literal["power", "pin", "watchdog", "software"]
# Receives r0 to r3, and returns r0.
SvcHandler = Callable[[int, int, int, int], int]


class RegisterBlock(Protocol):
    """A 4 KiB page of 32-bit registers."""

    def read_register(self, offset: int) -> int: ...

    def write_register(self, offset: int, value: int) -> None: ...


class Nrf52840:
    """The chip, which is off until `power_on`.

    Args:
        loop: Runs the chip.
        device_id: The value of FICR.DEVICEID[0]. It also seeds `rng`.
        clock_ppm: The frequency error of the 32,768 Hz clock.

    Attributes:
        lfclk_hz: The true frequency of that clock.
        rng: The source of the chip's random numbers, and of the RAM's content at power-on.
        faults: A description of each `HardwareFault` so far.
        fault_callbacks: Called with each such description.
        reset_callbacks: Called at each reset and power loss, to reset a model's registers.
        power_callbacks: Called with `is_powered` when that changes.
        reset_reasons: The reason for each start of the chip so far.
        is_in_bootloader: Whether the bootloader waits for an image, until the next reset.
    """

    def __init__(self, loop: VirtualTimeLoop, device_id: int, clock_ppm: float = 0) -> None:
        self.loop = loop
        self.device_id = device_id
        self.lfclk_hz = LFCLK_HZ * (1 + clock_ppm / 1e6)
        self.rng = random.Random(device_id)
        self.is_powered = self.is_in_bootloader = False
        self.faults: list[str] = []
        self.fault_callbacks: list[Callable[[str], object]] = []
        self.reset_callbacks: list[Callable[[], object]] = []
        self.power_callbacks: list[Callable[[bool], object]] = []
        self.reset_reasons: list[ResetReason] = []
        self._blocks: dict[int, RegisterBlock] = {}
        self._svc_handlers: dict[int, SvcHandler] = {}
        self._boot_timer: Timer | None = None
        self.clock = Clock(loop.time())
        self.memory = Memory(self.raise_fault)
        self.nvic = Nvic(self)
        self.map_registers(NVIC_ADDRESS, self.nvic)
        self.cpu = Cpu(self)
        self.power_block = PowerBlock(self)
        self.supply = Supply(self)
        self.softdevice = SoftDeviceSoc(self)
        self.tick = Tick(self)
        self.watchdog = Watchdog(self)
        self.flash = InternalFlash(self)
        self.ficr = Ficr(self)
        loop.add_device(self)

    @property
    def boot_count(self) -> int:
        return len(self.reset_reasons)

    @property
    def is_dcdc_enabled(self) -> bool:
        return self.power_block.is_dcdc_enabled

    def map_registers(self, address: int, block: RegisterBlock) -> None:
        """Serve the 4 KiB page at `address` with `block`."""
        self._blocks[address] = block

    def register_svc(self, number: int, handler: SvcHandler) -> None:
        self._svc_handlers[number] = handler

    def read_register(self, address: int) -> int:
        block = self._blocks.get(address & ~_BLOCK_OFFSET_MASK)
        if block is None or address & 3:
            self.raise_unimplemented(address)
        return block.read_register(address & _BLOCK_OFFSET_MASK)

    def write_register(self, address: int, value: int) -> None:
        block_address = address & ~_BLOCK_OFFSET_MASK
        if block_address in self.softdevice.protected_blocks:
            # The SoftDevice calls the port's fault handler, which returns, and resets the chip.
            self.request_reset("software")
            return
        block = self._blocks.get(block_address)
        if block is None or address & 3:
            self.raise_unimplemented(address)
        block.write_register(address & _BLOCK_OFFSET_MASK, value)

    def call_svc(self, number: int, arguments: Sequence[int]) -> int:
        if number not in self._svc_handlers:
            self.raise_fault(f"SVC {number:#x} is not modelled")
        self.softdevice.check_call(number)
        return self._svc_handlers[number](*arguments) & 0xFFFFFFFF

    def raise_fault(self, description: str) -> NoReturn:
        """Record a fault, and halt the CPU until the next reset."""
        self.faults.append(description)
        self.cpu.halt_execution()
        for callback in self.fault_callbacks:
            callback(description)
        raise HardwareFault(description)

    def raise_unimplemented(self, address: int) -> NoReturn:
        self.raise_fault(f"access to {address:#x}, which is not a modelled register")

    def power_on(self) -> None:
        """Apply the supply, unless the chip is on. The RAM then has random content."""
        if not self.is_powered:
            self.memory.ram[:] = self.rng.randbytes(RAM_BYTES)
            self._set_powered(True)
            self.request_reset("power")

    def power_off(self) -> None:
        if self.is_powered:
            self._reset_state("power")
            self._set_powered(False)

    def power_cycle(self) -> None:
        self.power_off()
        self.power_on()

    def request_reset(self, reason: ResetReason) -> None:
        """Halt the CPU, and reset the chip once the CPU's time slice has ended."""
        if self.is_powered:
            self.cpu.halt_execution()
            self._schedule_boot_step(0, lambda: self._enter_bootloader(reason))

    def run_until(self, end_s: float) -> None:
        """Run until `end_s`, or until a model has given the event loop some work."""
        clock, run_step, loop = self.clock, self.cpu.run_step, self.loop
        while True:
            try:
                next_timer_s = clock.run_due_timers()
                if clock.time_s >= end_s or loop.has_new_work:
                    self.softdevice.check_stack()
                    return
                run_step(next_timer_s if next_timer_s < end_s else end_s)
            except HardwareFault:
                # `raise_fault` has recorded it. The peripherals and the watchdog keep running.
                continue

    def _set_powered(self, is_powered: bool) -> None:
        self.is_powered = is_powered
        for callback in self.power_callbacks:
            callback(is_powered)

    def _schedule_boot_step(self, delay_s: float, step: Callable[[], object]) -> None:
        if self._boot_timer:
            self._boot_timer.cancel()
        self._boot_timer = self.clock.call_later(delay_s, step)

    def _reset_state(self, reason: ResetReason) -> None:
        self.cpu.halt_execution()
        self.is_in_bootloader = False
        if self._boot_timer:
            self._boot_timer.cancel()
        for callback in self.reset_callbacks:
            callback()
        self.power_block.record_reset(reason)
        if reason != "software":
            self.watchdog.reset_registers()
        self.nvic.reset_registers()

    def _enter_bootloader(self, reason: ResetReason) -> None:
        self._reset_state(reason)
        self.reset_reasons.append(reason)
        delay_s = bootloader.run_bootloader(self, reason)
        self.is_in_bootloader = delay_s is None
        if delay_s is not None:
            self._schedule_boot_step(delay_s, lambda: bootloader.start_application(self))
