"""The Cortex-M4F, on Unicorn.

Unicorn has no exception model, so this module adds interrupt entry and return, and sleep (ARMv7-M
Architecture Reference Manual, B1.5).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import unicorn
from unicorn import arm_const
from unicorn.unicorn_py3.unicorn import Uc, UcError

from pirlink.emulation.virtual_board import instruction_counter, memory
from pirlink.emulation.virtual_board.clock import INSTRUCTION_S
from pirlink.emulation.virtual_board.nvic import PRIORITY_SHIFT, THREAD_PRIORITY
from pirlink.emulation.virtual_board.register_group import RegisterGroup

if TYPE_CHECKING:
    from pirlink.emulation.virtual_board.chip import Nrf52840

FIRST_IRQ_VECTOR = 16
# A handler returns to this address, in the master boot record, instead of to EXC_RETURN.
_HANDLER_RETURN_ADDRESS = 0xF00
_THUMB_BIT, _XPSR_THUMB = 1, 1 << 24
# The exception frame includes the floating-point registers.
_EXCEPTION_FRAME_BYTES = 104
# Stacking and unstacking, and the forwarding by the master boot record and the SoftDevice.
_INTERRUPT_OVERHEAD_S = 40 * INSTRUCTION_S
# While PRIMASK or BASEPRI blocks a pending interrupt, they are checked at this interval.
_MASK_POLL_S = 64 * INSTRUCTION_S
# QEMU's number for the SVC exception.
_EXCEPTION_SVC = 2
_WFE_ENCODING = b"\x20\xbf"
_FPU_IRQ, _FPSCR_EXCEPTION_FLAGS = 38, 0x9F
# Start and size of the address ranges that have registers: FICR, APB, GPIO and the CPU's own.
_REGISTER_RANGES = (0x10000000, 0x2000), (0x40000000, 0x30000), (0x50000000, 0x1000)
_PRIVATE_RANGE = 0xE0000000, 0x10000


class HardwareFault(Exception):
    """An operation that would hang or corrupt a real chip, or that no model implements."""


@dataclass(slots=True)
class _Frame:
    """The state of thread mode, or of an active interrupt handler.

    Attributes:
        is_resumable: While the frame is blocked, returns whether it may continue.
        is_asleep: Whether the CPU's clock is off while the frame is blocked.
        is_saved: Whether the registers are in a saved context, and not in the engine.
        handler_sp: The stack pointer for a handler that preempts this frame, once it is saved.
        masked_priority: The priority that PRIMASK and BASEPRI impose, once it is saved.
    """

    irq: int
    priority: int
    pc: int
    is_resumable: Callable[[], bool] | None = None
    is_asleep: bool = False
    is_saved: bool = False
    handler_sp: int = 0
    masked_priority: int = THREAD_PRIORITY


class Cpu:
    """Executes the chip's code in time slices.

    Attributes:
        vector_table_address: The table to which the SoftDevice forwards interrupts.
        has_event: The event register, which WFE tests and clears.
        instruction_count: Instructions executed, without those of the port's tick.
        interrupt_count: Handlers entered, without the port's tick.
        sleep_count: How often the code has started to sleep.
    """

    def __init__(self, chip: "Nrf52840") -> None:
        self._chip, self._clock, self._nvic = chip, chip.clock, chip.nvic
        self.vector_table_address = 0
        self.has_event = False
        self.instruction_count = self.interrupt_count = self.sleep_count = 0
        self._frames: list[_Frame] = []
        self._stall_end_s = 0.0
        engine: Any = Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
        self._engine = engine
        engine.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M4)
        engine.ctl_set_tcg_buffer_size(32 << 20)
        engine.ctl_exits_enabled(True)
        self._map_memory()
        engine.hook_add(unicorn.UC_HOOK_INTR, self._handle_exception)
        self._clock.counter.attach_hook(engine)

        def create_group(*names: str) -> RegisterGroup:
            return RegisterGroup(engine, *(getattr(arm_const, f"UC_ARM_REG_{n}") for n in names))

        self._pc, self._r0, self._fpscr = map(create_group, ("PC", "R0", "FPSCR"))
        self._svc_registers = create_group("PC", "R0", "R1", "R2", "R3")
        self._preemption_registers = create_group("SP", "BASEPRI", "PRIMASK")
        self._entry_registers = create_group("SP", "LR", "XPSR")
        self._reset_context = engine.context_save()
        self._contexts = [engine.context_save() for _ in range(THREAD_PRIORITY + 1)]

    @property
    def is_running(self) -> bool:
        """Whether the CPU has started and has not been halted. It may be asleep."""
        return bool(self._frames)

    @property
    def is_asleep(self) -> bool:
        return any(frame.is_asleep and frame.is_resumable for frame in self._frames[:1])

    @property
    def priority(self) -> int:
        """The priority of the code that is executing."""
        return self._frames[-1].priority

    def start(self, vector_table_address: int) -> None:
        """Reset the registers, and start the application whose vector table is given."""
        self.vector_table_address, self.has_event = vector_table_address, False
        stack_top, reset_handler = self._chip.memory.unpack("<II", vector_table_address)
        self._engine.context_restore(self._reset_context)
        self._entry_registers.write_values((stack_top, 0, _XPSR_THUMB))
        self._frames = [_Frame(-1, THREAD_PRIORITY, reset_handler)]

    def halt_execution(self) -> None:
        """Execute nothing after the current basic block, until `start`."""
        self._frames = []
        self._clock.preempt_slice()

    def block_until(self, is_resumable: Callable[[], bool], is_asleep: bool) -> None:
        """Block the code that made the current SVC. Interrupts can still preempt it.

        Args:
            is_resumable: Tested after each timer and each interrupt.
            is_asleep: Whether the CPU sleeps meanwhile, instead of spinning.
        """
        frame = self._frames[-1]
        frame.is_resumable, frame.is_asleep = is_resumable, is_asleep
        self.sleep_count += is_asleep
        self._clock.preempt_slice()

    def stall(self, duration_s: float) -> None:
        """Stop all execution, including interrupts, as a flash operation does."""
        self._stall_end_s = self._clock.time_s + duration_s
        self._clock.preempt_slice()

    def wait_for_interrupt(self) -> None:
        """Sleep as WFI does. A masked IRQ also ends it: on a chip, its source is an interrupt."""
        nvic, priority = self._nvic, self.priority
        pend_count = nvic.pend_count
        if nvic.find_preempting_irq(priority) is None:
            self._chip.tick.sleep_until(lambda: nvic.pend_count != pend_count)

    def wait_for_event(self) -> None:
        """Sleep as WFE does. Each return from an interrupt, including a tick, is an event."""
        self.poll_fpu_interrupt()

        def consume_event() -> bool:
            self._chip.tick.advance_to_present()
            has_event, self.has_event = self.has_event, False
            return has_event

        if not consume_event():
            self._chip.tick.sleep_until(consume_event, ends_at_tick=False)

    def poll_fpu_interrupt(self) -> bool:
        """Pend the FPU's IRQ if FPSCR has an exception flag (erratum 87); return whether it is."""
        if self._fpscr.read_values()[0] & _FPSCR_EXCEPTION_FLAGS:
            self._nvic.set_pending(_FPU_IRQ)
        return bool(self._nvic.pending_mask >> _FPU_IRQ & 1)

    def invalidate_code(self, address: int, byte_count: int) -> None:
        """Discard the translations of code that has been overwritten."""
        self._engine.ctl_remove_cache(address, address + byte_count)

    def run_step(self, end_s: float) -> None:
        """Make progress, until `end_s` at the latest. No timer may be due before `end_s`."""
        frames, clock, nvic = self._frames, self._clock, self._nvic
        if not frames:
            clock.advance_to(end_s)
            return
        if self._stall_end_s > clock.time_s:
            self._spin_until(min(end_s, self._stall_end_s))
            return
        frame = frames[-1]
        if nvic.pending_mask & nvic.enabled_mask:
            irq = nvic.find_preempting_irq(frame.priority)
            if irq is not None:
                self._save_frame(frame)
                if nvic.priorities[irq] < frame.masked_priority:
                    frame = self._enter_handler(irq)
                else:
                    end_s = min(end_s, clock.time_s + _MASK_POLL_S)
        if frame.is_resumable is None:
            self._execute_frame(frame, end_s)
        elif frame.is_resumable():
            frame.is_resumable = None
        elif frame.is_asleep:
            clock.advance_to(end_s)
        else:
            self._spin_until(end_s)

    def _spin_until(self, end_s: float) -> None:
        duration_s = end_s - self._clock.time_s
        self._clock.advance_to(end_s)
        self._chip.supply.add_cpu_time("cpu", duration_s)

    def _save_frame(self, frame: _Frame) -> None:
        if frame.is_saved:
            return
        self._engine.context_update(self._contexts[len(self._frames) - 1])
        sp, basepri, primask = self._preemption_registers.read_values()
        frame.is_saved, frame.handler_sp = True, sp - _EXCEPTION_FRAME_BYTES & ~7
        frame.masked_priority = 0 if primask else basepri >> PRIORITY_SHIFT or THREAD_PRIORITY

    def _enter_handler(self, irq: int) -> _Frame:
        vector_address = self.vector_table_address + 4 * (FIRST_IRQ_VECTOR + irq)
        handler_address = int.from_bytes(self._chip.memory.read(vector_address, 4), "little")
        if not handler_address & _THUMB_BIT:
            self._chip.raise_fault(
                f"the vector of IRQ {irq} is {handler_address:#x}, not Thumb code"
            )
        # Writing xPSR clears the state of an IT block, which a handler must not inherit.
        self._entry_registers.write_values(
            (self._frames[-1].handler_sp, _HANDLER_RETURN_ADDRESS | _THUMB_BIT, _XPSR_THUMB)
        )
        self._nvic.activate_irq(irq)
        self.interrupt_count += 1
        self._spin_until(self._clock.time_s + _INTERRUPT_OVERHEAD_S)
        frame = _Frame(irq, self._nvic.priorities[irq], handler_address)
        self._frames.append(frame)
        return frame

    def _execute_frame(self, frame: _Frame, end_s: float) -> None:
        engine, clock, frames = self._engine, self._clock, self._frames
        if frame.is_saved:
            engine.context_restore(self._contexts[len(frames) - 1])
            frame.is_saved = False
        clock.begin_slice(max(end_s, clock.time_s))
        error = None
        try:
            engine.emu_start(frame.pc | _THUMB_BIT, 0)
        except UcError as unicorn_error:
            error = unicorn_error
        finally:
            instruction_count = clock.end_slice()
            self.instruction_count += instruction_count
            self._chip.supply.add_cpu_time("cpu", instruction_count * INSTRUCTION_S)
        if frames is not self._frames:
            return
        stop_reason = clock.counter.stop_reason
        if stop_reason == instruction_counter.STOPPED_AT_ADDRESS and len(frames) > 1:
            self._nvic.deactivate_irq(frames.pop().irq)
            self.has_event = True
            return
        (frame.pc,) = self._pc.read_values()
        if error:
            self._handle_error(error, frame.pc)
        elif not stop_reason:
            # Unicorn returns by itself only after WFI.
            self.wait_for_interrupt()

    def _handle_error(self, error: UcError, pc: int) -> None:
        # Unicorn executes WFE, but then reports it as invalid.
        is_invalid = error.errno == unicorn.UC_ERR_INSN_INVALID
        if not (is_invalid and self._chip.memory.read(pc - 2, 2) == _WFE_ENCODING):
            self._chip.raise_fault(f"hard fault near {pc:#x}: {error}")
        self.wait_for_event()

    def _handle_exception(self, engine: Any, exception_number: int, _: None) -> None:
        pc, *arguments = self._svc_registers.read_values()
        if exception_number != _EXCEPTION_SVC:
            self._chip.raise_fault(f"hard fault near {pc:#x}: CPU exception {exception_number}")
        if self._frames:
            svc_number = self._chip.memory.read(pc - 2, 1)[0]
            self._r0.write_values((self._chip.call_svc(svc_number, arguments),))

    def _map_memory(self) -> None:
        engine, chip, counter = self._engine, self._chip, self._clock.counter
        counter.flash = memory.get_host_address(chip.memory.flash)
        counter.ram = memory.get_host_address(chip.memory.ram)
        counter.ram_address = memory.CODE_RAM_ADDRESS
        counter.stop_address = _HANDLER_RETURN_ADDRESS
        executable = unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC
        writable = unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE
        engine.mem_map_ptr(0, memory.FLASH_BYTES, executable, counter.flash)
        # Writes to executable memory are slow in Unicorn, so only the code alias is executable.
        engine.mem_map_ptr(memory.RAM_ADDRESS, memory.RAM_BYTES, writable, counter.ram)
        engine.mem_map_ptr(
            memory.CODE_RAM_ADDRESS, memory.RAM_BYTES, unicorn.UC_PROT_ALL, counter.ram
        )
        for address, byte_count in *_REGISTER_RANGES, _PRIVATE_RANGE:
            engine.mmio_map(address, byte_count, self._read_bus, address, self._write_bus, address)

    def _read_bus(self, _: Any, offset: int, byte_count: int, base_address: int) -> int:
        address = base_address + offset
        try:
            if byte_count == 4:
                return self._chip.read_register(address)
            self._check_narrow_access(address, byte_count)
            return self._chip.read_register(address & ~3) >> 8 * (address & 3) & 0xFF
        except HardwareFault:
            # The CPU has been halted, but Unicorn still needs a value.
            return 0

    def _write_bus(
        self, _: Any, offset: int, byte_count: int, value: int, base_address: int
    ) -> None:
        if not self._frames:
            return
        address = base_address + offset
        if byte_count != 4:
            self._check_narrow_access(address, byte_count)
            address, shift = address & ~3, 8 * (address & 3)
            value = self._chip.read_register(address) & ~(0xFF << shift) | (value & 0xFF) << shift
        self._chip.write_register(address, value & 0xFFFFFFFF)

    def _check_narrow_access(self, address: int, byte_count: int) -> None:
        if byte_count != 1 or not self._nvic.is_byte_accessible(address):
            self._chip.raise_fault(f"{byte_count}-byte access to the 32-bit register {address:#x}")
