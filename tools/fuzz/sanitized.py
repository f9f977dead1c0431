"""Builds the fuzzers and the pircore package with clang's sanitizers and coverage."""

import contextlib
import os
import shutil
import sysconfig
from pathlib import Path

from pircore.bindings.cpython import create_ffi_builder
from pircore.bindings.declarations import CORE_DIRECTORY, list_headers, list_sources
from pirlink.toolchain.cache import get_or_build
from pirlink.toolchain.programs import run_program
from tools.fuzz.calls import generate_dispatch_source

_FUZZ_DIRECTORY = Path(__file__).parent
_SANITIZER_FLAGS = [
    "-g",
    "-O1",
    "-fPIC",
    "-fsanitize=address,undefined",
    "-fno-sanitize-recover=all",
]
# Comparison tracing is disabled: most comparisons belong to the sanitizers, and tracing them slows
# fuzzing several times.
_COVERAGE_FLAGS = ["-fsanitize=fuzzer-no-link", "-fno-sanitize-coverage=trace-cmp"]
FUZZERS = ("calls", "decoders")


def _run_clang(*arguments: str | Path, working_directory: Path | None = None) -> str:
    command = ["clang", *_SANITIZER_FLAGS, "-iquote", CORE_DIRECTORY, *arguments]
    return run_program(
        "build under sanitizers", "install clang and libclang-rt-dev", command, working_directory
    )


def _compile_targets(build_directory: Path) -> Path:
    output_directory = build_directory / "kept"
    package = shutil.copytree(
        CORE_DIRECTORY.parent, output_directory / "pircore", ignore=shutil.ignore_patterns("*.so")
    )
    _run_clang(*_COVERAGE_FLAGS, "-c", *list_sources(), working_directory=build_directory)
    objects = sorted(build_directory.glob("*.o"))
    (build_directory / "dispatch.h").write_text(generate_dispatch_source())
    for name in FUZZERS:
        _run_clang(
            *_COVERAGE_FLAGS,
            "-c",
            f"-I{build_directory}",
            _FUZZ_DIRECTORY / f"{name}.c",
            "-o",
            build_directory / "target",
        )
        _run_clang(
            "-fsanitize=fuzzer", build_directory / "target", *objects, "-o", output_directory / name
        )
    with contextlib.redirect_stdout(None):
        create_ffi_builder().emit_c_code(str(build_directory / "native.c"))
    python_include_flag = f"-I{sysconfig.get_path('include')}"
    _run_clang(
        "-O0",
        "-shared",
        python_include_flag,
        build_directory / "native.c",
        *objects,
        "-o",
        package / "_native.so",
    )
    return output_directory


def build_sanitized_core() -> Path:
    """Return the cached directory that holds the FUZZERS executables and the pircore package."""
    fuzzer_sources = [Path(__file__), *sorted(_FUZZ_DIRECTORY.glob("*.[ch]"))]
    core_sources = [
        *sorted(CORE_DIRECTORY.parent.glob("**/*.py")),
        *list_headers(),
        *list_sources(),
    ]
    return get_or_build(
        "sanitized",
        [_run_clang("--version"), generate_dispatch_source(), *fuzzer_sources, *core_sources],
        _compile_targets,
    )


def get_sanitizer_environment(runtime: Path | None = None) -> dict[str, str]:
    """Return an environment in which Python uses the sanitized package and ASan's allocator.

    Args:
        runtime: The ASan library to preload; by default, clang's.
    """
    print_runtime_flag = f"-print-file-name=libclang_rt.asan-{os.uname().machine}.so"
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(
            [str(build_sanitized_core()), str(_FUZZ_DIRECTORY.parents[1])]
        ),
        "PYTHONMALLOC": "malloc",
        "LD_PRELOAD": str(runtime or _run_clang(print_runtime_flag).strip()),
        # CPython does not free all memory at exit, and allocation stack traces are slow.
        "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=0:quarantine_size_mb=16",
    }
