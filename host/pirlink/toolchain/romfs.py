"""Compiles the firmware into a ROMFS image, from which MicroPython executes bytecode in place."""

import importlib.metadata
import itertools
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import mpy_cross
from mpremote.romfs import VfsRomWriter

from pircore.bindings.declarations import parse_constants
from pirlink.toolchain.cache import get_or_build
from pirlink.toolchain.constants import inline_constants
from pirlink.toolchain.native import Arch, build_native_module
from pirlink.toolchain.programs import run_program
from pirlink.toolchain.sources import collect_sources, sort_imports

IMAGE_FILE = "firmware.romfs"
# Preloaded, or a handshake would import it when the stack is already deep.
DEFAULT_POLICY_MODULE = "pirnode.policies.adaptive"
_MOUNT_POINT = "/pirlink"


@dataclass(frozen=True)
class Program:
    """The input of an image, which also includes every firmware module that it imports."""

    # Code that imports from the image, such as main.py.
    entry_sources: tuple[str, ...]
    # Top-level modules to add unchanged, by name.
    extra_modules: Mapping[str, str] = field(default_factory=dict)
    # Replacements for firmware source files, by path.
    source_overrides: Mapping[str, str] = field(default_factory=dict)
    # What `pirboards.heap.preload_modules` imports, with their dependencies.
    preloaded_modules: tuple[str, ...] = ()
    # The native module's name if it is installed outside the image, or else empty.
    external_native_module: str = ""


def render_mount_code(buffer_expression: str) -> str:
    """Return MicroPython code that puts the image in `buffer_expression` first on `sys.path`."""
    return (
        "import sys, vfs\n"
        f"if {_MOUNT_POINT!r} not in sys.path:\n"
        f"    vfs.mount(vfs.VfsRom({buffer_expression}), {_MOUNT_POINT!r})\n"
        f"    sys.path.insert(0, {_MOUNT_POINT!r})\n"
    )


def compile_module(path: str, source: str, arch: Arch) -> bytes:
    """Return the .mpy content for `source`. Tracebacks show `path` and true line numbers."""
    command = [mpy_cross.mpy_cross, f"-march={arch}", "-s", path, "-o", "module.mpy", "module.py"]
    with tempfile.TemporaryDirectory() as directory:
        working_directory = Path(directory)
        (working_directory / "module.py").write_text(source, encoding="utf-8")
        run_program(
            f"compile {path} for MicroPython",
            "use MicroPython's syntax",
            command,
            working_directory,
        )
        return (working_directory / "module.mpy").read_bytes()


def pack_files(files: Mapping[str, bytes]) -> bytes:
    """Return a ROMFS image of `files`, whose keys are paths with forward slashes."""
    writer = VfsRomWriter()

    def add_directory(prefix: str, paths: list[str]) -> None:
        for name, group in itertools.groupby(paths, lambda path: path.partition("/")[0]):
            if prefix + name in files:
                writer.mkfile(name, files[prefix + name])
            else:
                writer.opendir(name)
                add_directory(f"{prefix}{name}/", [path.partition("/")[2] for path in group])
                writer.closedir()

    add_directory("", sorted(files))
    return bytes(writer.finalise())


def build_image(arch: Arch, program: Program) -> Path:
    """Return the path of the cached image for `program`."""
    native = build_native_module(arch)
    entry_sources = [*program.extra_modules.values(), *program.entry_sources]
    sources = collect_sources(entry_sources, program.source_overrides)
    native_constants = parse_constants(node=True)

    def build_files(working_directory: Path) -> Path:
        modules, used_names = inline_constants(sources, native_constants, entry_sources)
        modules |= {f"{name}.py": source for name, source in program.extra_modules.items()}
        native_name = program.external_native_module or "_pircore"
        # The native module has only functions. This adds the constants that were not inlined.
        modules["pircore.py"] = f"from {native_name} import *\n" + "".join(
            f"{name} = {value}\n" for name, value in native_constants.items() if name in used_names
        )
        # In dependency order, because each level of nested imports takes about 700 bytes of stack.
        import_order = ["pircore", *sort_imports(program.preloaded_modules, sources)]
        modules["_preload.py"] = "".join(f"import {name}\n" for name in import_order)
        files = {
            path.removesuffix(".py") + ".mpy": compile_module(path, source, arch)
            for path, source in modules.items()
        }
        output_directory = working_directory / "output"
        output_directory.mkdir()
        if not program.external_native_module:
            files[f"{native_name}.mpy"] = native.read_bytes()
        (output_directory / IMAGE_FILE).write_bytes(pack_files(files))
        return output_directory

    build_inputs = [*sorted(Path(__file__).parent.glob("*.py")), native]
    inputs = repr((importlib.metadata.version("mpy-cross"), program, sources, native_constants))
    return get_or_build("romfs", [*build_inputs, inputs], build_files) / IMAGE_FILE
