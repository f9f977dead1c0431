"""Builds the C core as a MicroPython native module."""

import sys
from pathlib import Path
from typing import Literal

from pircore.bindings.declarations import CORE_DIRECTORY, list_headers, list_sources
from pircore.bindings.micropython import generate_module_source
from pirlink.toolchain.cache import compute_digest, get_or_build
from pirlink.toolchain.downloads import get_natmod_sdk
from pirlink.toolchain.programs import find_program, run_program

Arch = Literal["x64", "armv7emsp"]

_COMPILERS = {
    "x64": "gcc -fno-stack-protector -fcf-protection=none",
    "armv7emsp": "arm-none-eabi-gcc -mthumb -mcpu=cortex-m4 -mfpu=fpv4-sp-d16 -mfloat-abi=hard",
}
_FLAGS = [
    *("-std=gnu11", "-O2", "-Wall", "-fpic", "-fno-common", "-U_FORTIFY_SOURCE"),
    *("-fno-tree-loop-distribute-patterns", "-DNDEBUG", "-DNO_QSTR"),
    *("-DMICROPY_ENABLE_DYNRUNTIME", "-DMP_CONFIGFILE=<names.h>"),
    "-DMICROPY_FLOAT_IMPL=MICROPY_FLOAT_IMPL_NONE",
    # MicroPython's linker does not remove unused sections, so a partial link removes them first.
    *("-ffunction-sections", "-fdata-sections", "-r", "-nostdlib", "-Wl,--gc-sections,-e,mpy_init"),
]
_ERROR_CONTEXT = ("build the native module", "check the compiler, or report this")


def get_prebuilt_path(arch: Arch) -> Path:
    """Return where a wheel has its native module. The name changes with the core's sources."""
    sources = [*list_headers(node=True), *list_sources(node=True)]
    # Text mode makes the digest independent of a checkout's line endings.
    texts = [generate_module_source(), *sorted(source.read_text() for source in sources)]
    return CORE_DIRECTORY.parent / "prebuilt" / f"{arch}-{compute_digest(texts)}.mpy"


def build_native_module(arch: Arch) -> Path:
    """Return the path of pircore.mpy for `arch`, building it unless it is prebuilt or cached.

    Raises:
        ToolchainError: The compiler or MicroPython's headers are missing, or the build failed.
    """
    if (prebuilt := get_prebuilt_path(arch)).is_file():
        return prebuilt
    compiler_name, *target_flags = _COMPILERS[arch].split()
    compiler = find_program(compiler_name)
    sdk_directory = get_natmod_sdk()
    binding_source = generate_module_source()
    linker_script = sdk_directory / "tools" / "mpy_ld.py"

    def compile_module(build_directory: Path) -> Path:
        (build_directory / "binding.c").write_text(binding_source)
        linker: list[str | Path] = [sys.executable, linker_script, "--arch", arch]
        run_program(
            *_ERROR_CONTEXT,
            [*linker, "--preprocess", "-o", "names.h", "binding.c"],
            build_directory,
        )
        include_flags = ["-I.", f"-I{sdk_directory}", "-iquote", str(CORE_DIRECTORY)]
        source_files: list[str | Path] = ["binding.c", *list_sources(node=True)]
        run_program(
            *_ERROR_CONTEXT,
            [compiler, *target_flags, *_FLAGS, *include_flags, *source_files, "-o", "core.o"],
            build_directory,
        )
        run_program(
            *_ERROR_CONTEXT,
            [*linker, "--qstrs", "names.h", "-o", "pircore.mpy", "core.o"],
            build_directory,
        )
        output_directory = build_directory / "kept"
        output_directory.mkdir()
        (build_directory / "pircore.mpy").rename(output_directory / "pircore.mpy")
        return output_directory

    compiler_version = run_program(*_ERROR_CONTEXT, [compiler, "--version"])
    cache_inputs: list[str | Path] = [
        Path(__file__),
        compiler_version,
        linker_script,
        binding_source,
    ]
    return (
        get_or_build(
            arch,
            [*cache_inputs, *list_headers(node=True), *list_sources(node=True)],
            compile_module,
        )
        / "pircore.mpy"
    )


if __name__ == "__main__":
    # setup.py runs this in the wheel's build directory.
    _prebuilt_path = get_prebuilt_path("armv7emsp")
    _content = build_native_module("armv7emsp").read_bytes()
    _prebuilt_path.parent.mkdir(exist_ok=True)
    _prebuilt_path.write_bytes(_content)
