"""Replaces a board's firmware so that a failure leaves the previous firmware working."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mpremote.transport import TransportError

from pirboards.journal import PAGE_BYTES, parse_journal
from pirboards.protocol import CLIP_FILE
from pirlink.board_models import BoardModel
from pirlink.errors import DeviceError, PolicyError
from pirlink.flashing import backups
from pirlink.flashing.partition import Partition
from pirlink.flashing.repl import RemoteExecutionError, Repl
from pirlink.toolchain import firmware
from pirlink.toolchain.firmware import BOOT_FILE, FILE_PREFIX, MAIN_FILE, InstalledFirmware
from pirlink.toolchain.slots import DEVICE_EXPRESSION, Slot, allocate_slot

# Firmware from before ROMFS is in this file.
_OLD_FIRMWARE_FILE = "pirlink.mpy"
# The raw REPL treats an uncaught SystemExit as a request for a soft reset, and reports no error.
_IMPORT_POLICY_CODE = """
from pirnode.policies.base import Policy
try:
    from user_policy import UserPolicy
except SystemExit:
    raise RuntimeError('it called sys.exit')
if not (isinstance(UserPolicy, type) and issubclass(UserPolicy, Policy)):
    raise TypeError('UserPolicy is not derived from Policy')
"""


def read_installed_firmware(repl: Repl) -> InstalledFirmware | None:
    """Return the board's firmware, or None if it has no main.py that `flash` wrote."""
    has_main_file = MAIN_FILE in repl.list_files()
    return firmware.parse_main_file(repl.read_file(MAIN_FILE)) if has_main_file else None


def find_slot(
    repl: Repl,
    model: BoardModel,
    image_bytes: int,
    current: Slot | None,
    force: bool,
    on_notice: Callable[[str], None],
) -> Slot:
    """Return a slot beside the user's ROMFS image. With `force`, move that image if necessary."""
    partition = Partition(repl)
    usable_bytes = min(model.romfs_bytes, partition.read_size())
    user_bytes = min(partition.read_image_size(0), partition.read_size())
    if slot := allocate_slot(image_bytes, user_bytes, usable_bytes, current):
        return slot
    slot = allocate_slot(image_bytes, 0, usable_bytes, current)
    if slot is None:
        raise DeviceError(
            f"The firmware has {image_bytes:,} bytes, too many for the board's {usable_bytes:,} "
            "bytes of ROMFS; make your policy or driver smaller."
        )
    if not force:
        raise DeviceError(
            f"Your files in the board's ROMFS ({user_bytes:,} bytes) leave no space for the "
            f"firmware ({image_bytes:,} bytes); add --force to move them to this computer."
        )
    contents = {"rom.romfs": partition.read_bytes(0, user_bytes)}
    directory = backups.save_backup(repl.read_board_name(), contents)
    on_notice(f"Moved the board's ROMFS to {directory}; `mpremote romfs deploy` restores it.")
    partition.erase_page(0)
    # boot.py may have imported from /rom, and so refer to the pages that will be overwritten.
    repl.reset_interpreter()
    return slot


class FirmwareReplacement:
    """Installs firmware in `slot`, and keeps what is needed to restore the previous one."""

    def __init__(self, repl: Repl, model: BoardModel, slot: Slot, current: Slot | None) -> None:
        self.slot = slot
        self._native_files = firmware.build_native_files(model)
        self._start_files = firmware.render_start_files(model, slot)
        paths = {*self._start_files, _OLD_FIRMWARE_FILE} & repl.list_files().keys()
        self._previous_files = {path: repl.read_file(path) for path in paths}
        boot_source = self._previous_files.get(BOOT_FILE, b"")
        self.keeps_user_boot_file = bool(boot_source) and not boot_source.startswith(
            FILE_PREFIX.encode()
        )
        if self.keeps_user_boot_file:
            del self._start_files[BOOT_FILE], self._previous_files[BOOT_FILE]
        # The offset and content of the current slot, if the partition cannot hold both.
        self._overwritten: tuple[int, bytes] | None = None
        if current and current.overlaps(slot):
            content = Partition(repl).read_bytes(current.offset, current.end - current.offset)
            self._overwritten = current.offset, content

    def write_image(
        self, repl: Repl, image: bytes, on_progress: Callable[[int, int], None]
    ) -> None:
        """Write and mount `image`. `on_progress` receives the bytes written, and the total."""
        written_bytes = 0

        def report_progress(page_bytes: int) -> None:
            nonlocal written_bytes
            written_bytes += page_bytes
            on_progress(written_bytes, len(image))

        if self._overwritten:
            # A power loss then leaves the board in the REPL, and not in a partial image.
            self._write_start_files(repl, {})
        for path, content in self._native_files.items():
            if not (path in repl.list_files() and repl.has_content(path, content)):
                repl.replace_file(path, content)
        partition = Partition(repl)
        partition.write_pages(self.slot.offset, image, report_progress)
        partition.erase_page(self.slot.journal_offset)
        repl.execute_code(firmware.render_slot_mount(self.slot))

    def activate_image(self, repl: Repl) -> None:
        self._write_start_files(repl, self._start_files)

    def remove_unused_files(self, repl: Repl) -> None:
        """Remove the native modules of other versions. After this, a rollback is impossible."""
        for path in repl.list_files().keys() - self._native_files.keys():
            if path.startswith(firmware.NATIVE_FILE_PREFIX):
                repl.remove_file(path)

    @contextmanager
    def roll_back_on_failure(self, repl: Repl) -> Iterator[None]:
        """Restore the previous firmware if the body raises an exception."""
        try:
            yield
        except BaseException:
            # If the board is disconnected, the original exception says so.
            with suppress(DeviceError, TransportError, OSError):
                repl.reset_interpreter()
                if self._overwritten:
                    self._write_start_files(repl, {})
                    Partition(repl).write_pages(*self._overwritten)
                self._write_start_files(repl, self._previous_files)
            raise

    def _write_start_files(self, repl: Repl, files: dict[str, bytes]) -> None:
        """Make `files` the start-up files. At no time do two of them name different slots."""
        if BOOT_FILE in self._start_files:
            repl.remove_file(BOOT_FILE)
        if _OLD_FIRMWARE_FILE in files and _OLD_FIRMWARE_FILE not in repl.list_files():
            repl.remove_file(CLIP_FILE)
            repl.replace_file(_OLD_FIRMWARE_FILE, files[_OLD_FIRMWARE_FILE])
        if MAIN_FILE in files:
            repl.replace_file(MAIN_FILE, files[MAIN_FILE])
        else:
            repl.remove_file(MAIN_FILE)
        # On a Nano, boot.py needs the space of the old firmware.
        if _OLD_FIRMWARE_FILE not in files:
            repl.remove_file(_OLD_FIRMWARE_FILE)
        if BOOT_FILE in files:
            repl.replace_file(BOOT_FILE, files[BOOT_FILE])


def read_journal(repl: Repl, slot: Slot) -> dict[str, Any]:
    """Return the state of `pirboards.recovery` for the firmware in `slot`."""
    return parse_journal(Partition(repl).read_bytes(slot.journal_offset, PAGE_BYTES))


def write_journal(repl: Repl, slot: Slot, update: dict[str, Any]) -> None:
    repl.execute_code(
        f"{firmware.render_slot_mount(slot)}from pirboards.journal import Journal\n"
        f"Journal({DEVICE_EXPRESSION}, {slot.journal_offset}).write_update({update!r})"
    )


def verify_imports(repl: Repl, policy: str | os.PathLike[str] | None) -> None:
    """Import the mounted firmware, and the user's `policy` if there is one."""
    repl.execute_code("from pirboards.heap import preload_modules\npreload_modules()")
    if policy is None:
        return
    try:
        repl.execute_code(_IMPORT_POLICY_CODE)
        return
    except RemoteExecutionError as error:
        cause = error.cause.replace("user_policy.py", Path(policy).name)
    except TransportError:
        cause = "its import does not finish"
    raise PolicyError(
        f"The policy {policy} does not load on the board ({cause}); correct it, and run "
        "`pirlink flash` again."
    )
