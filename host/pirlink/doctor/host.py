"""Checks of the host computer."""

import os
import stat
from collections.abc import Iterator

from pirlink import keystore
from pirlink.doctor.finding import Finding, run_check
from pirlink.errors import AuthenticationError
from pirlink.toolchain.native import build_native_module
from pirlink.toolchain.programs import find_program
from pirlink.transport import ble

_SCAN_DURATION_S = 3.0


def check_host() -> Iterator[Finding]:
    yield run_check("Toolchain", _check_toolchain)
    yield run_check("Emulators", _check_emulators, failure_status="note")
    yield run_check("Keys", _check_keys)
    yield run_check("Bluetooth", _check_bluetooth, failure_status="note")


def _check_toolchain() -> str:
    build_native_module("armv7emsp")
    return "The native module for the Cortex-M4 is available."


def _check_emulators() -> str:
    find_program("qemu-system-arm")
    find_program("micropython")
    return "QEMU and MicroPython's Unix port are installed."


def _check_keys() -> str:
    board_names, key_directory = keystore.list_board_names(), keystore.get_key_directory()
    if not board_names:
        return "No keys are stored."
    for name in board_names:
        keystore.load_key(name)
    modes = (path.stat().st_mode for path in key_directory.glob("*.key"))
    if os.name == "posix" and any(mode & (stat.S_IRGRP | stat.S_IROTH) for mode in modes):
        raise AuthenticationError(
            f"Other users can read your keys; run `chmod -R go= {key_directory}`."
        )
    return f"Keys are stored for {', '.join(board_names)}."


def _check_bluetooth() -> str:
    board_names = ble.scan_board_names(_SCAN_DURATION_S)
    return f"Bluetooth is on. Boards in range: {', '.join(board_names) or 'none'}."
