"""The virtual board's two binaries. A wheel carries them if its build machine could make them."""

import shutil
from pathlib import Path

from pirlink.toolchain.cache import compute_digest, get_or_build
from pirlink.toolchain.downloads import get_micropython_source
from pirlink.toolchain.images import build_port_image
from pirlink.toolchain.programs import find_program, run_program
from pirlink.toolchain.sources import BOARDS_DIRECTORY

_PORT_DIRECTORY = BOARDS_DIRECTORY / "virtual" / "port"
_COUNTER_SOURCE = BOARDS_DIRECTORY / "virtual" / "instruction_counter.c"
_IMAGE_FILE, _COUNTER_FILE = "firmware.bin", "instruction_counter.so"


def build_virtual_image() -> Path:
    """Return the MicroPython image for address 0x27000. The first build takes about 30 s."""
    prebuilt = _get_prebuilt_directory() / _IMAGE_FILE
    return prebuilt if prebuilt.is_file() else build_port_image(_PORT_DIRECTORY, _IMAGE_FILE)


def build_instruction_counter() -> Path:
    """Return the shared library of the native Unicorn hook."""
    if (prebuilt := _get_prebuilt_directory() / _COUNTER_FILE).is_file():
        return prebuilt

    def compile_library(working_directory: Path) -> Path:
        output_directory = working_directory / "output"
        output_directory.mkdir()
        command = [find_program("gcc"), "-O2", "-Wall", "-shared", "-fpic", "-o", _COUNTER_FILE]
        run_program(
            "build the virtual board's instruction counter",
            "check the C compiler",
            [*command, _COUNTER_SOURCE],
            output_directory,
        )
        return output_directory

    return get_or_build("instruction-counter", [_COUNTER_SOURCE], compile_library) / _COUNTER_FILE


def _get_prebuilt_directory() -> Path:
    """Return where a wheel has the binaries. The name changes with their sources."""
    digest = compute_digest([_COUNTER_SOURCE, *sorted(_PORT_DIRECTORY.iterdir())])
    return BOARDS_DIRECTORY / "virtual" / f"prebuilt-{digest}"


if __name__ == "__main__":
    # setup.py runs this in the wheel's build directory.
    if not (_directory := _get_prebuilt_directory()).exists():
        _license = get_micropython_source() / "LICENSE"
        _files = build_virtual_image(), build_instruction_counter(), _license
        _directory.mkdir()
        for _file in _files:
            shutil.copy(_file, _directory)
