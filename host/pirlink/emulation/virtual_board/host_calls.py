"""The host's side of the image's port layer: the HOST_* calls of boards/virtual/port/chip.h."""

from typing import Literal

from pirlink.emulation.virtual_board.chip import LFCLK_HZ, Nrf52840, SvcHandler
from pirlink.emulation.virtual_board.usb import UsbConsole

BootStage = Literal["off", "boot.py", "main.py", "repl"]
_STAGES: tuple[BootStage, ...] = ("boot.py", "main.py", "repl")
_SCHEDULER_PENDING = 1
# The heap's allocation table has 2 bits per block, which are 0 if the block is free.
_BLOCK_BYTES, _BLOCKS_PER_TABLE_BYTE = 16, 4
_FREE_BLOCK_COUNTS = bytes(
    sum(not byte >> shift & 3 for shift in range(0, 8, 2)) for byte in range(256)
)


class HostCalls:
    """Serves the image's calls, and records what it reports.

    Attributes:
        stage: The script that MicroPython is running, or "repl".
        heap_bytes: The size of the heap, without its tables.
        free_heap_bytes: The free heap after the latest garbage collection; None before the first.
        min_free_heap_bytes: The lowest such value so far.
        collection_count: Garbage collections so far.
    """

    def __init__(self, chip: Nrf52840, console: UsbConsole) -> None:
        self._chip = chip
        self.stage: BootStage = "off"
        self.heap_bytes = self.collection_count = 0
        self.free_heap_bytes: int | None = None
        self.min_free_heap_bytes: int | None = None
        handlers: list[SvcHandler] = [
            self._start_tick,
            lambda rate_hz, *_: chip.tick.get_count() * rate_hz // LFCLK_HZ,
            self._sleep_ms,
            self._spin_cpu,
            self._wait_for_event,
            self._get_random_bytes,
            chip.flash.erase_page,
            chip.flash.write_words,
            self._commit_code,
            self._report_stage,
            self._report_heap,
            console.handle_power_event,
            console.read_input,
            console.write_output,
        ]
        for number, handler in enumerate(handlers):
            chip.register_svc(number, handler)
        chip.reset_callbacks.append(lambda: setattr(self, "stage", "off"))

    def _start_tick(self, *_: int) -> int:
        self._chip.tick.start_counter()
        return 0

    def _sleep_ms(
        self, duration_ms: int, exception_address: int, state_address: int, _: int
    ) -> int:
        """Sleep. Without the addresses of MicroPython's two flags, any interrupt ends the sleep."""
        unpack = self._chip.memory.unpack

        def has_pending_work() -> bool:
            return (
                not exception_address
                or unpack("<I", exception_address) != (0,)
                or unpack("<h", state_address) == (_SCHEDULER_PENDING,)
            )

        nvic = self._chip.nvic
        if exception_address or not nvic.pending_mask & nvic.enabled_mask:
            self._chip.tick.sleep_ms(duration_ms, has_pending_work)
        return 0

    def _spin_cpu(self, event_address: int, duration_us: int, *_: int) -> int:
        """Keep the CPU busy until the event register is set, or without one, for the duration."""
        chip = self._chip
        if event_address:
            chip.cpu.block_until(lambda: chip.read_register(event_address) != 0, is_asleep=False)
        else:
            end_s = chip.clock.time_s + duration_us / 1e6
            chip.clock.call_at(end_s, lambda: None)
            chip.cpu.block_until(lambda: chip.clock.time_s >= end_s, is_asleep=False)
        return 0

    def _wait_for_event(self, *_: int) -> int:
        self._chip.cpu.wait_for_event()
        return 0

    def _get_random_bytes(self, address: int, byte_count: int, *_: int) -> int:
        self._chip.memory.write(address, self._chip.rng.randbytes(byte_count))
        return 0

    def _commit_code(self, address: int, byte_count: int, *_: int) -> int:
        self._chip.cpu.invalidate_code(address, byte_count)
        return 0

    def _report_stage(self, stage_index: int, *_: int) -> int:
        self.stage = _STAGES[stage_index]
        return 0

    def _report_heap(self, table_address: int, table_bytes: int, *_: int) -> int:
        table = self._chip.memory.read(table_address, table_bytes)
        self.heap_bytes = table_bytes * _BLOCKS_PER_TABLE_BYTE * _BLOCK_BYTES
        self.free_heap_bytes = free_bytes = sum(table.translate(_FREE_BLOCK_COUNTS)) * _BLOCK_BYTES
        if self.min_free_heap_bytes is None or free_bytes < self.min_free_heap_bytes:
            self.min_free_heap_bytes = free_bytes
        self.collection_count += 1
        return 0
