"""The board's SPI flash chip, which holds the log. The firmware must be mounted in the REPL."""

from collections.abc import Callable
from dataclasses import dataclass

from pirlink.board_models import BoardModel
from pirlink.flashing import backups
from pirlink.flashing.repl import CHUNK_BYTES, Repl
from pirlink.toolchain import firmware
from pirnode.log import ring

_ERASED = b"\xff"


@dataclass(frozen=True)
class LogChip:
    """`has_other_data` is whether the chip holds something other than the log."""

    capacity_bytes: int
    has_other_data: bool


def probe_log_chip(repl: Repl, model: BoardModel) -> LogChip | None:
    """Return the chip at the wiring's `log_flash` pins, or None if there is none."""
    repl.execute_code(firmware.render_log_probe(model))
    found = repl.evaluate_expression("chip and (chip.capacity_bytes, ring.inspect_device(chip))")
    return LogChip(found[0], found[1] == ring.FOREIGN) if found else None


def claim_log_chip(repl: Repl, model: BoardModel, on_notice: Callable[[str], None]) -> None:
    """If the chip holds other data, copy all of it to this computer, and start a log there."""
    chip = probe_log_chip(repl, model)
    if chip is None or not chip.has_other_data:
        return
    on_notice("The board's flash chip holds another program's data; backing it up.")
    repl.execute_code(f"block = bytearray({CHUNK_BYTES})")
    content = bytearray()
    for address in range(0, chip.capacity_bytes, CHUNK_BYTES):
        block = repl.read_buffer(f"block.rstrip({_ERASED!r})", f"chip.read({address}, block)")
        content += block.ljust(CHUNK_BYTES, _ERASED)
    directory = backups.save_backup(repl.read_board_name(), {"flash-chip.bin": bytes(content)})
    on_notice(f"Copied the flash chip to {directory}. The log will now overwrite it.")
    repl.execute_code("ring.claim_device(chip)")
