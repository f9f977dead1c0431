"""The C11 forms of compiler.h, which MSVC uses, give the same results as the GCC forms."""

import re
import shutil
import subprocess
import sys
import sysconfig

from pircore.bindings.cpython import create_ffi_builder
from pircore.bindings.declarations import CORE_DIRECTORY, list_sources

C11_FLAGS = ["-std=c11", "-DPIR_FORCE_C11", "-iquote", CORE_DIRECTORY]
# Covers the node's functions, and through a lossy run the host's decoders.
RESULTS_SOURCE = """
import pircore, pirlink
from pirboards.selftest import run_self_test
summary = pirlink.run(pirlink.Settings(windows=10, seed=1, rhythm=False)).summary
print(pircore.__file__)
print(run_self_test(), summary.waveform_delivered, summary.hr_coverage, summary.energy_j)
"""


def test_core_is_c11_without_gcc_extensions(require_program):
    command = [require_program("gcc"), *C11_FLAGS, *list_sources()]
    subprocess.run([*command, "-fsyntax-only", "-pedantic-errors", "-Werror=vla"], check=True)
    # Each section starts with a line marker that names its file.
    sections = re.split(r"(?m)^# \d+ ", subprocess.check_output([*command, "-E"], text=True))
    core_text = "".join(text for text in sections if text.startswith(f'"{CORE_DIRECTORY}'))
    assert "pir_rlnc_encode" in core_text
    # The standard macro offsetof expands to a builtin.
    assert re.findall(r"__attribute__|__builtin_(?!offsetof)\w+|__asm|#pragma GCC", core_text) == []


def test_c11_build_gives_identical_results(require_program, tmp_path):
    ignored = shutil.ignore_patterns("*.so", "core")
    package = shutil.copytree(CORE_DIRECTORY.parent, tmp_path / "pircore", ignore=ignored)
    create_ffi_builder().emit_c_code(str(tmp_path / "native.c"))
    flags = [*C11_FLAGS, "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}"]
    sources = [tmp_path / "native.c", *list_sources()]
    output = package / "_native.so"
    subprocess.run([require_program("gcc"), *flags, *sources, "-o", output], check=True)

    def compute_results(directory):
        command = [sys.executable, "-c", RESULTS_SOURCE]
        return subprocess.check_output(command, cwd=directory, text=True).splitlines()

    portable, default = compute_results(tmp_path), compute_results(package)
    assert portable[0] == str(package / "__init__.py") != default[0]
    assert portable[1] == default[1]
