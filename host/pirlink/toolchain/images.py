"""Builds the MicroPython images of the emulated Arm targets."""

import os
import shutil
import sys
from pathlib import Path

from pirlink.toolchain.cache import get_or_build
from pirlink.toolchain.downloads import get_micropython_source
from pirlink.toolchain.programs import find_program, run_program


def build_port_image(port_directory: Path, file_name: str) -> Path:
    """Return the cached `file_name` that the port's Makefile builds. That takes about 30 s once.

    Raises:
        ToolchainError: A compiler or MicroPython's source is missing, or the build failed.
    """
    target_name = port_directory.parent.name
    error_context = (
        f"build MicroPython for the {target_name} device",
        "check the Arm compiler and its newlib",
    )
    version = run_program(*error_context, [find_program("arm-none-eabi-gcc"), "--version"])
    source_tree = get_micropython_source()

    def build_image(build_directory: Path) -> Path:
        shutil.copytree(port_directory, build_directory, dirs_exist_ok=True)
        settings = [f"MPY_DIR={source_tree}", f"PYTHON={sys.executable}", f"-j{os.cpu_count()}"]
        command = [find_program("make"), *settings, f"build/{file_name}"]
        run_program(*error_context, command, build_directory)
        output_directory = build_directory / "output"
        output_directory.mkdir()
        (build_directory / "build" / file_name).rename(output_directory / file_name)
        return output_directory

    inputs: list[str | Path] = [version, str(source_tree), source_tree / "py" / "mpconfig.h"]
    inputs += sorted(port_directory.iterdir())
    return get_or_build(target_name, inputs, build_image) / file_name
