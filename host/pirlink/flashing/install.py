"""`pirlink flash`: installs MicroPython, the firmware and a key, and verifies the result."""

import math
import os
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from pirboards.protocol import CLIP_FILE, KEY_FILE
from pirboards.recovery import format_failure
from pirlink import keystore
from pirlink.board_models import BoardModel
from pirlink.errors import AuthenticationError, DeviceError, SettingsError
from pirlink.flashing import backups, rescue, uf2, upgrade
from pirlink.flashing.ble_check import check_ble_driver
from pirlink.flashing.identify import find_incompatibility, get_board_model, identify_board_model
from pirlink.flashing.log_chip import claim_log_chip
from pirlink.flashing.repl import Repl, open_repl
from pirlink.flashing.transaction import (
    FirmwareReplacement,
    find_slot,
    read_installed_firmware,
    read_journal,
    verify_imports,
)
from pirlink.policies.portable import render_portable_source
from pirlink.settings import Settings
from pirlink.sources import open_source
from pirlink.toolchain import firmware
from pirlink.toolchain.clip import CLIP_WINDOW_BYTES, pack_clip
from pirlink.toolchain.firmware import MAIN_FILE
from pirlink.toolchain.native import build_native_module
from pirlink.toolchain.wiring import load_wiring_overrides, resolve_wiring
from pirlink.transport.command_session import open_command_session

_MAX_CLIP_WINDOWS = 8
# littlefs stores skip-list pointers in each data block, and inlines small files in the directory.
_BLOCK_OVERHEAD_BYTES = 16
_MAX_INLINE_FILE_BYTES = 128
# Free blocks with which the start-up files can be replaced.
_RESERVED_BLOCKS = 2


@dataclass(frozen=True)
class FlashResult:
    """The outcome of `flash`.

    Attributes:
        name: The board's BLE name.
        model: The board's product name.
        port: The board's serial port.
        micropython: The MicroPython version.
        firmware_bytes: Size of the installed ROMFS image.
        clip_windows: Number of 8 s windows in the stored clip.
        new_key: Whether a new key was generated.
    """

    name: str
    model: str
    port: str
    micropython: str
    firmware_bytes: int
    clip_windows: int
    new_key: bool


def flash(
    port: str | None = None,
    *,
    board: str | None = None,
    micropython: str | os.PathLike[str] | None = None,
    policy: str | os.PathLike[str] | None = None,
    params: Mapping[str, object] | None = None,
    wiring: str | os.PathLike[str] | None = None,
    clip: str | os.PathLike[str] = "synthetic",
    new_key: bool = False,
    force: bool = False,
    say: Callable[[str], None] = lambda message: None,
    progress: Callable[[int, int], None] = lambda written_bytes, total_bytes: None,
) -> FlashResult:
    """Install the firmware on a board. After an interruption, call it again.

    Args:
        port: The board's serial port; by default that of the only attached board.
        board: "xiao", "nano33" or "dk"; detected by default.
        micropython: A UF2 image to install first, on a XIAO.
        policy: A policy file to store on the board.
        params: Values for the policy's own parameters.
        wiring: A TOML file with pins and sensors that differ from the defaults.
        clip: The source whose first windows are stored for `pirlink run clip`.
        new_key: Replace the board's key.
        force: Replace another program's main.py or ROMFS image after a backup, or CircuitPython.
        say: Receives status messages.
        progress: Receives the bytes written so far, and the total.

    Raises:
        DeviceError: The board is missing, unsupported, full or not responding.
        PolicyError: `policy` does not load on the board.
        ToolchainError: The firmware cannot be built.
    """
    # Validate every input before the board is modified.
    requested_model = get_board_model(board) if board else None
    image = uf2.read_image(micropython) if micropython else None
    policy_text = _load_policy(policy, params or {})
    overrides = load_wiring_overrides(wiring)
    upgrade.find_board(port)
    clip_content = pack_clip(open_source(clip, windows=_MAX_CLIP_WINDOWS), _MAX_CLIP_WINDOWS)
    build_native_module("armv7emsp")

    with open_repl(upgrade.ensure_micropython(port, requested_model, image, force, say)) as repl:
        model, name = identify_board_model(repl.runtime, requested_model), repl.read_board_name()
        if cause := find_incompatibility(repl.runtime):
            raise DeviceError(f"{cause}; pass another image with --micropython.")
        say(f"Flashing {name}, a {model.title} with MicroPython {repl.runtime.release}.")
        rescue.finish_rescue(repl, say)
        backups.restore_files(repl, name)
        romfs_image = firmware.compile_firmware(model, overrides, policy_text)
        replacement = _prepare_replacement(repl, model, len(romfs_image), force, say)
        with replacement.roll_back_on_failure(repl):
            replacement.write_image(repl, romfs_image, progress)
            verify_imports(repl, policy if policy_text else None)
            new_key = _install_key(repl, name, new_key, say)
            replacement.activate_image(repl)

    start_error = _find_start_error(port)
    with open_repl(upgrade.stop_program(port, was_present=True)) as repl:
        with replacement.roll_back_on_failure(repl):
            failure = read_journal(repl, replacement.slot).get("failure")
            if failure or start_error:
                cause = format_failure(failure) if failure else str(start_error)
                raise DeviceError(
                    "The new firmware does not start, so the board's previous program was "
                    f"restored; check your wiring file and drivers, or report this.\n{cause}"
                )
        replacement.remove_unused_files(repl)
        clip_windows = _install_clip(repl, clip_content)
        repl.execute_code(firmware.render_slot_mount(replacement.slot))
        claim_log_chip(repl, model, say)

    board_port = upgrade.wait_for_port(port)
    with open_command_session(f"serial:{board_port}"):
        pass
    driver = resolve_wiring(model, overrides).BLE_DRIVER
    if driver == "softdevice" and replacement.keeps_user_boot_file:
        say(
            "Your boot.py was kept, which limits BLE frames to 20 bytes; remove it and flash again."
        )
    if driver != "none":
        try:
            say(check_ble_driver(port, name, replacement.slot, driver).message)
        except DeviceError as error:
            say(f"BLE is not verified. {error}")
    release = repl.runtime.release
    return FlashResult(
        name, model.title, board_port, release, len(romfs_image), clip_windows, new_key
    )


def _prepare_replacement(
    repl: Repl, model: BoardModel, image_bytes: int, force: bool, on_notice: Callable[[str], None]
) -> FirmwareReplacement:
    """Find space for the firmware, and back up what it would replace of the user's."""
    installed = read_installed_firmware(repl)
    has_user_main = not installed and bool(repl.list_files().get(MAIN_FILE))
    if has_user_main and not force:
        raise DeviceError(
            "The board has a main.py that is not pirlink's; add --force to move it to this "
            "computer."
        )
    _ensure_free_space(repl, model)
    current_slot = installed.slot if installed else None
    slot = find_slot(repl, model, image_bytes, current_slot, force, on_notice)
    if has_user_main:
        directory = backups.back_up_files(repl, repl.read_board_name(), [MAIN_FILE])
        on_notice(f"Moved the board's main.py to {directory}.")
    return FirmwareReplacement(repl, model, slot, current_slot)


def _ensure_free_space(repl: Repl, model: BoardModel) -> None:
    """Check that the new files fit beside the current ones, removing the clip if necessary."""
    free_blocks, block_bytes = _read_free_space(repl)
    file_sizes = repl.list_files()
    native_blocks = sum(
        math.ceil(len(content) / (block_bytes - _BLOCK_OVERHEAD_BYTES))
        for path, content in firmware.build_native_files(model).items()
        if path not in file_sizes
    )
    if free_blocks < native_blocks + _RESERVED_BLOCKS:
        repl.remove_file(CLIP_FILE)
    # Only main.py must be written before anything of the current firmware can be removed.
    if (missing_blocks := native_blocks + 1 - _read_free_space(repl)[0]) > 0:
        raise DeviceError(
            f"The firmware needs {missing_blocks * block_bytes // 1024} KiB more than the board "
            "has free; remove some of your files from it (`mpremote ls` lists them)."
        )


def _find_start_error(requested_port: str | None) -> DeviceError | None:
    """Authenticate the board after a reset, and return the error if that fails."""
    try:
        with open_command_session(f"serial:{upgrade.wait_for_port(requested_port)}"):
            return None
    except DeviceError as error:
        return error


def _read_free_space(repl: Repl) -> tuple[int, int]:
    """Return the file system's number of free blocks, and the bytes per block."""
    block_bytes, _, _, free_blocks, *_ = repl.evaluate_expression("os.statvfs('')")
    return free_blocks, block_bytes


def _load_policy(policy: str | os.PathLike[str] | None, params: Mapping[str, object]) -> str:
    """Return the source to store on the board, which is empty without a `policy`."""
    source = Settings(policy=os.fspath(policy)).policy_text if policy else ""
    if params and not source:
        raise SettingsError(f"--param sets {', '.join(params)}; add --policy FILE, or omit it.")
    return render_portable_source(os.fspath(policy), source, params) if policy and source else ""


def _install_key(repl: Repl, name: str, renew: bool, on_notice: Callable[[str], None]) -> bool:
    """Give the board and the host the same key, and return whether it is new."""
    file_sizes = repl.list_files()
    is_new = renew or not _can_reuse_key(repl, name, file_sizes)
    if is_new:
        keystore.save_key(name, secrets.token_bytes(keystore.KEY_BYTES))
        if file_sizes.get(KEY_FILE):
            on_notice("The key is new: other computers need it from `pirlink key export`.")
    if is_new or not file_sizes.get(KEY_FILE):
        repl.replace_file(KEY_FILE, keystore.load_key(name))
    return is_new


def _install_clip(repl: Repl, content: bytes) -> int:
    """Store as many of the clip's windows as fit beside the user's files; return their number."""
    free_blocks, block_bytes = _read_free_space(repl)
    payload_bytes = block_bytes - _BLOCK_OVERHEAD_BYTES
    old_bytes = repl.list_files().get(CLIP_FILE)
    if old_bytes and old_bytes > _MAX_INLINE_FILE_BYTES:
        free_blocks += math.ceil(old_bytes / block_bytes)
    capacity_bytes: int = max(0, free_blocks - _RESERVED_BLOCKS) * payload_bytes
    window_count = min(len(content), capacity_bytes) // CLIP_WINDOW_BYTES
    content = content[: window_count * CLIP_WINDOW_BYTES]
    if old_bytes is None or not repl.has_content(CLIP_FILE, content):
        repl.remove_file(CLIP_FILE)
        repl.write_file(CLIP_FILE, content)
    return window_count


def _can_reuse_key(repl: Repl, name: str, file_sizes: dict[str, int]) -> bool:
    """Return whether the host has a key for the board, and the board has no different key.

    A key found only on the board is never adopted: whoever wrote it could read the signals.
    """
    try:
        key = keystore.load_key(name)
    except AuthenticationError:
        return False
    return not file_sizes.get(KEY_FILE) or repl.has_content(KEY_FILE, key)
