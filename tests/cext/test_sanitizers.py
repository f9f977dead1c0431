"""The core compiles without warnings, and runs without ASan or UBSan errors."""

import subprocess
import sys

import pytest

from pircore.bindings.declarations import CORE_DIRECTORY, list_sources
from tools.fuzz import sanitized
from tools.fuzz.seeds import generate_seeds


@pytest.mark.parametrize(
    "compiler",
    [
        "gcc -O2",
        "clang -fsyntax-only",
        "arm-none-eabi-gcc -O2 -mthumb -mcpu=cortex-m4 -mfloat-abi=hard",
    ],
)
def test_core_compiles_without_warnings(compiler, require_program, tmp_path):
    program, *flags = compiler.split()
    sources = list_sources(node="arm" in program)
    strict_flags = ["-std=gnu11", "-Wall", "-Wextra", "-Werror", "-iquote", CORE_DIRECTORY]
    subprocess.run(
        [require_program(program), *flags, *strict_flags, "-c", *sources], cwd=tmp_path, check=True
    )


@pytest.mark.parametrize("target", sanitized.FUZZERS)
def test_fuzz_seeds_and_mutations_pass_sanitizers(target, require_program, tmp_path):
    require_program("clang")
    for index, seed in enumerate(generate_seeds(target)):
        (tmp_path / str(index)).write_bytes(seed)
    fuzzer = [sanitized.build_sanitized_core() / target, ".", "-seed=1", "-runs=1500"]
    subprocess.run(fuzzer, cwd=tmp_path, check=True)


def run_sanitized(*arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, env=sanitized.get_sanitizer_environment(), capture_output=True, text=True
    )


def test_sanitized_package_detects_python_buffer_overflow(require_program):
    require_program("clang")
    overflowing_call = (
        "lib.call_copy_bytes(ffi.from_buffer(bytearray(16)), 64, 0, bytes(64), 64, 0, 64)"
    )
    process = run_sanitized("-c", f"from pircore._native import ffi, lib; {overflowing_call}")
    assert "heap-buffer-overflow" in process.stderr
