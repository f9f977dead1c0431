"""Stops a XIAO whose boot.py or main.py resets it before USB starts, without erasing its files.

The bootloader cannot edit the file system, but it can write ROMFS. The port's frozen _boot.py
imports `os`, which a module in /rom overrides, and calls `os.chdir("/flash")`. With that call
disabled, MicroPython finds neither boot.py nor main.py, and starts the REPL.
"""

from collections.abc import Callable
from pathlib import Path

from mpremote.romfs import VfsRomWriter

from pirlink.errors import DeviceError
from pirlink.flashing import uf2
from pirlink.flashing.partition import Partition
from pirlink.flashing.repl import Repl
from pirlink.toolchain.firmware import BOOT_FILE, FILE_PREFIX, MAIN_FILE
from pirlink.toolchain.romfs import pack_files

# In the XIAO's image; ports/nrf/boards/memory.ld.
_ROMFS_ADDRESS = 0x74000
RESCUE_ROMFS = pack_files({"os.py": b"from uos import *\ndef chdir(path): pass\n"})


def add_rescue_romfs(image: bytes, drive: Path, force: bool) -> bytes:
    """Return the UF2 `image` with RESCUE_ROMFS added, for the board behind `drive`."""
    current = uf2.read_flash_block(drive, _ROMFS_ADDRESS)
    is_free = current is not None and (
        current.startswith(RESCUE_ROMFS) or not current.startswith(VfsRomWriter.ROMFS_HEADER)
    )
    if not (is_free or force):
        raise DeviceError(
            "Stopping the board's program would overwrite any files of yours in its ROMFS; copy "
            f"{drive / uf2.FLASH_CONTENT_FILE} as a backup, then add --force."
        )
    return uf2.append_block(image, _ROMFS_ADDRESS, RESCUE_ROMFS)


def finish_rescue(repl: Repl, on_notice: Callable[[str], None]) -> None:
    """If the board has RESCUE_ROMFS, disable its start-up files, and remove RESCUE_ROMFS."""
    partition = Partition(repl)
    if not partition.has_content(0, RESCUE_ROMFS):
        return
    repl.execute_code("import uos as os\nos.chdir('/flash')")
    for path in sorted({BOOT_FILE, MAIN_FILE} & repl.list_files().keys()):
        if repl.read_file(path).startswith(FILE_PREFIX.encode()):
            repl.remove_file(path)
        else:
            repl.execute_code(f"os.rename({path!r}, '{path}.disabled')")
            on_notice(f"Renamed the board's {path} to {path}.disabled, to end the reset loop.")
    partition.erase_page(0)
    repl.reset_interpreter()
