"""Lookup and execution of external build programs."""

import logging
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from pirlink.errors import ToolchainError

logger = logging.getLogger(__name__)

_ARM_COMPILER_HINTS = {
    # Homebrew's formula arm-none-eabi-gcc has no C headers.
    "darwin": "run `brew install --cask gcc-arm-embedded`",
    "linux": "run `sudo apt install gcc-arm-none-eabi libnewlib-arm-none-eabi` on Debian, or "
    "install the Arm GNU toolchain",
    "win32": "run `winget install Arm.GnuArmEmbeddedToolchain`",
}
_INSTALL_HINTS = {
    "apt-get": "set MPY_DIR to a checkout of MicroPython 1.25",
    "arm-none-eabi-gcc": _ARM_COMPILER_HINTS.get(sys.platform, _ARM_COMPILER_HINTS["linux"]),
    "gcc": "install it (on Debian, build-essential)",
    "make": "install it (on Debian, build-essential)",
    "micropython": "install MicroPython's Unix port, 1.23 or later (conda-forge has it)",
    "qemu-system-arm": "install QEMU (on Debian, qemu-system-arm)",
}


def find_program(name: str) -> str:
    """Return the path of the program `name`, or raise ToolchainError with an install hint."""
    path = shutil.which(name)
    if path is None:
        raise ToolchainError(f"{name} is not on the PATH; {_INSTALL_HINTS[name]}.")
    return path


def run_program(
    action: str, hint: str, command: Sequence[str | Path], working_directory: Path | None = None
) -> str:
    """Run `command` and return its standard output.

    Raises:
        ToolchainError: "Could not `action` (the first error line); `hint`."
    """
    logger.debug("Running %s", command)
    result = subprocess.run(
        command, cwd=working_directory, capture_output=True, text=True, errors="replace"
    )
    if result.returncode:
        output = result.stderr + result.stdout
        logger.debug("Exit status %d:\n%s", result.returncode, output)
        lines = output.splitlines() or [f"exit status {result.returncode}"]
        cause = next((line for line in lines if re.search(r"(?i)error:|^E:", line)), lines[-1])
        raise ToolchainError(f"Could not {action} ({cause.strip()}); {hint}.")
    return result.stdout
