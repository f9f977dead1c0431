"""Discovery and opening of a board's serial port."""

import errno
import os

import serial
from serial.tools import list_ports

from pirlink.board_models import BOARD_MODELS, BoardModel
from pirlink.errors import DeviceError, DeviceNotFoundError, SettingsError
from pirlink.transport.environment import get_environment

BAUD_RATE = 115_200


def list_board_ports() -> dict[str, BoardModel]:
    """Return the serial ports whose USB IDs match a supported board model."""
    if list_environment_ports := get_environment().list_board_ports:
        return list_environment_ports()
    return {
        port.device: model
        for port in list_ports.comports()
        for model in BOARD_MODELS.values()
        if (port.vid, port.pid) in model.usb_ids
    }


def find_port(requested_port: str | None = None) -> str:
    """Return `requested_port` if given, and otherwise the port of the only attached board."""
    ports = [requested_port] if requested_port else sorted(list_board_ports())
    if not ports:
        raise DeviceNotFoundError(
            "No board was found on USB; connect it with a data cable, or specify its port. If "
            "it is connected, press its reset button twice quickly."
        )
    if len(ports) > 1:
        raise SettingsError(f"Found several boards ({', '.join(ports)}); specify one port.")
    return ports[0]


def open_port(port: str, timeout: float | None = 0.1) -> serial.Serial:
    """Open `port` exclusively, with a read timeout in seconds."""
    open_serial = get_environment().open_port or serial.Serial
    try:
        return open_serial(port, BAUD_RATE, timeout=timeout, exclusive=True)
    except OSError as error:
        raise create_port_error(port, error) from error


def create_port_error(port: str, error: OSError) -> DeviceError:
    """Translate the OSError from opening `port` into an error with a fix."""
    # On Windows, pyserial's exception has no errno, and its text contains the original exception.
    # A port that another program has open gives ERROR_ACCESS_DENIED there.
    windows_errors = {"PermissionError": errno.EBUSY, "FileNotFoundError": errno.ENOENT}
    windows_errno = next((code for name, code in windows_errors.items() if name in str(error)), 0)
    match error.errno or windows_errno:
        case errno.EACCES | errno.EPERM:
            return DeviceError(
                f"Permission denied for {port}; join the group that owns it (on Debian, "
                "`sudo usermod -aG dialout $USER`) and log in again."
            )
        case errno.EBUSY | errno.EAGAIN:
            return DeviceError(f"{port} is in use; close the program that has it open.")
        case errno.ENOENT | errno.ENODEV | errno.ENXIO:
            return DeviceNotFoundError(
                f"There is no board at {port}; check the cable and the port name."
            )
    cause = os.strerror(error.errno) if error.errno else str(error)
    return DeviceError(f"Cannot open {port} as a serial port ({cause}); check the port name.")
