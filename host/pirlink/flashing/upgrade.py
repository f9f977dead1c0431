"""Board discovery, and installation of a compatible MicroPython where necessary."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pirlink.board_models import XIAO, BoardModel
from pirlink.errors import DeviceError, DeviceNotFoundError
from pirlink.flashing import backups, rescue, uf2
from pirlink.flashing.identify import find_incompatibility, get_install_hint, identify_board_model
from pirlink.flashing.repl import ConnectionLostError, NoReplError, Repl, open_repl
from pirlink.transport import serial_ports

_ENUMERATION_TIMEOUT_S = 30.0
_POLL_INTERVAL_S = 0.5
# Without a drive after the first delay, the user is asked to press reset, and has until the second.
_DOUBLE_RESET_PROMPT_S, _DOUBLE_RESET_TIMEOUT_S = 3.0, 120.0
# The port of a board in a reset loop exists only briefly.
_DISCOVERY_TIMEOUT_S, _INTERRUPT_TIMEOUT_S, _FAST_POLL_INTERVAL_S = 3.0, 10.0, 0.02
_CTRL_C, _PROMPT = b"\x03", b">>> "
# Opening the port at this rate and dropping DTR requests the bootloader.
_BOOTLOADER_BAUD_RATE = 1200
_Result = TypeVar("_Result")


def find_board(requested_port: str | None) -> str | None:
    """Return the board's port, or None if the board is in its bootloader."""
    if not requested_port and uf2.find_drive():
        return None
    return _retry_until_timeout(
        lambda: serial_ports.find_port(requested_port), _DISCOVERY_TIMEOUT_S, _FAST_POLL_INTERVAL_S
    )


def stop_program(requested_port: str | None, was_present: bool = False) -> str:
    """Leave the board in its REPL, even if its program is in a reset loop. Return its port.

    With `was_present`, a missing port means that the board is restarting, and is awaited.

    Raises:
        NoReplError: MicroPython does not respond.
    """
    port = wait_for_port(requested_port) if was_present else find_board(requested_port)

    def enter_repl() -> str:
        with open_repl(serial_ports.find_port(requested_port)) as repl:
            repl.skip_reset = True
        return serial_ports.find_port(requested_port)

    def send_interrupt() -> None:
        current_port = serial_ports.find_port(requested_port)
        with suppress(OSError), serial_ports.open_port(current_port, _FAST_POLL_INTERVAL_S) as link:
            link.write_timeout = _POLL_INTERVAL_S
            link.write(_CTRL_C)
            if link.read_until(_PROMPT, size=4096).endswith(_PROMPT):
                return
        raise NoReplError(
            f"MicroPython does not respond on {port}; run `pirlink flash` to install it."
        )

    try:
        return enter_repl()
    except (NoReplError, ConnectionLostError, DeviceNotFoundError) as error:
        is_absent = isinstance(error, DeviceNotFoundError) and not was_present
        # Only as a second resort: repeated interrupts also abort a program's cleanup.
        _retry_until_timeout(
            send_interrupt, _DISCOVERY_TIMEOUT_S if is_absent else _INTERRUPT_TIMEOUT_S, 0.001
        )
        return enter_repl()


def ensure_micropython(
    requested_port: str | None,
    requested_model: BoardModel | None,
    image: bytes | None,
    force: bool,
    on_notice: Callable[[str], None],
) -> str:
    """Install `image`, or a downloaded one if the board's MicroPython is incompatible.

    Returns:
        The board's serial port, with the board in its REPL.
    """
    port = find_board(requested_port)
    if port is not None:
        usb_model = requested_model or serial_ports.list_board_ports().get(port)
        try:
            port = stop_program(requested_port)
            with open_repl(port) as repl:
                model = identify_board_model(repl.runtime, requested_model)
                if not _needs_installation(repl, model, image):
                    repl.skip_reset = True
                    return port
                image = _enter_bootloader(repl, image, force, on_notice)
        except NoReplError as error:
            if usb_model is not XIAO:
                hint = (
                    get_install_hint(usb_model) if usb_model else "check the port, or add --board"
                )
                raise DeviceError(f"MicroPython does not respond on {port}; {hint}.") from error
            image = image or uf2.download_image()
            _request_bootloader(port)
    image = image or uf2.download_image()
    on_notice("Installing MicroPython.")
    _install_image(image, _wait_for_drive(on_notice))
    try:
        return stop_program(requested_port, was_present=True)
    except (NoReplError, DeviceNotFoundError):
        on_notice("The board's program resets it before USB works, so it will be disabled.")
    drive = _wait_for_drive(on_notice)
    _install_image(rescue.add_rescue_romfs(image, drive, force), drive)
    return wait_for_port(requested_port)


def wait_for_port(requested_port: str | None) -> str:
    """Wait until the board's port can be opened after a reset, and return it."""

    def probe_port() -> str:
        port = serial_ports.find_port(requested_port)
        serial_ports.open_port(port).close()
        return port

    return _retry_until_timeout(probe_port, _ENUMERATION_TIMEOUT_S, _FAST_POLL_INTERVAL_S)


def _needs_installation(repl: Repl, model: BoardModel, image: bytes | None) -> bool:
    """Return whether an image must be installed; raise if `model` needs a manual installation."""
    cause = find_incompatibility(repl.runtime)
    if model.manual_install_method and (cause or image):
        raise DeviceError(
            f"{cause or 'This board does not accept a UF2 image'}; {get_install_hint(model)}."
        )
    return bool(cause or image)


def _enter_bootloader(
    repl: Repl, image: bytes | None, force: bool, on_notice: Callable[[str], None]
) -> bytes:
    """Back up the board's files, and start its bootloader. Return the image to install."""
    if repl.runtime.name != "micropython":
        if not force:
            raise DeviceError(
                f"{find_incompatibility(repl.runtime)}; back up its files, then add --force."
            )
        # The caller then requests the bootloader through the serial port.
        repl.skip_reset = True
        raise NoReplError
    image = image or uf2.download_image()
    if paths := repl.list_files():
        directory = backups.back_up_files(repl, repl.read_board_name(), paths, to_restore=True)
        on_notice(f"Copied the board's files to {directory}.")
    repl.restart_board("bootloader")
    return image


def _request_bootloader(port: str) -> None:
    with suppress(OSError, DeviceNotFoundError), serial_ports.open_port(port) as connection:
        connection.baudrate = _BOOTLOADER_BAUD_RATE
        connection.dtr = connection.rts = False


def _wait_for_drive(on_notice: Callable[[str], None]) -> Path:
    """Return the bootloader's drive. From an Arduino sketch, only a double reset provides one."""

    def require_drive() -> Path:
        if drive := uf2.find_drive():
            return drive
        raise DeviceNotFoundError(
            "The board's bootloader drive did not appear; press its reset button twice quickly, "
            "mount the drive, and run `pirlink flash` again."
        )

    with suppress(DeviceNotFoundError):
        return _retry_until_timeout(require_drive, _DOUBLE_RESET_PROMPT_S, _POLL_INTERVAL_S)
    on_notice("Press the board's reset button twice quickly, and mount the drive that appears.")
    return _retry_until_timeout(require_drive, _DOUBLE_RESET_TIMEOUT_S, _POLL_INTERVAL_S)


def _install_image(image: bytes, drive: Path) -> None:
    def require_no_drive() -> None:
        if uf2.find_drive():
            raise DeviceError("The bootloader rejected the image; run `pirlink flash` again.")

    uf2.copy_image(image, drive)
    _retry_until_timeout(require_no_drive, _ENUMERATION_TIMEOUT_S, _POLL_INTERVAL_S)


def _retry_until_timeout(
    operation: Callable[[], _Result], timeout_s: float, interval_s: float
) -> _Result:
    """Retry while `operation` raises DeviceError, for at most `timeout_s`."""
    deadline_s = time.monotonic() + timeout_s
    while True:
        try:
            return operation()
        except DeviceError:
            if time.monotonic() > deadline_s:
                raise
        time.sleep(interval_s)
