"""The firmware for a board: its ROMFS image, and the files that start it."""

import importlib.metadata
import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass

from pircore.bindings.declarations import list_headers, list_sources
from pirlink.board_models import BOARD_MODELS, BoardModel
from pirlink.toolchain.cache import compute_digest
from pirlink.toolchain.native import build_native_module
from pirlink.toolchain.romfs import DEFAULT_POLICY_MODULE, Program, build_image, render_mount_code
from pirlink.toolchain.slots import DEVICE_EXPRESSION, Slot, allocate_slot
from pirlink.toolchain.sources import collect_sources
from pirlink.toolchain.wiring import WiringOverrides, read_driver_sources, render_wiring_module

BOOT_FILE, MAIN_FILE = "boot.py", "main.py"
NATIVE_FILE_PREFIX = "pirlink_core_"
SELF_TEST_CODE = "from pirboards.selftest import run_self_test\n"
# Identifies a file written by `flash`.
FILE_PREFIX = "# pirlink "
# boot.py also runs at each soft reset, and after the user has replaced main.py. It must then do
# nothing. SWI2's priority, in NVIC_IPR5, is 0 until the port has started BLE for the first time.
_BOOT_CONDITION = (
    "import machine\n"
    "if not machine.mem32[0xE000E414] & 0xFF0000 and "
    f"open({MAIN_FILE!r}).read({len(FILE_PREFIX)}) == {FILE_PREFIX!r}:\n"
)


@dataclass(frozen=True)
class FirmwareFiles:
    """The start of the ROMFS partition, and the files by path, of a flashed board."""

    romfs: bytes
    files: dict[str, bytes]


@dataclass(frozen=True)
class InstalledFirmware:
    """What a board's main.py says about its firmware. `slot` is None if it predates ROMFS."""

    version: str
    model: BoardModel | None
    slot: Slot | None


def parse_main_file(content: bytes) -> InstalledFirmware | None:
    """Return the firmware that a main.py starts, or None if `flash` did not write it."""
    text = content.decode(errors="replace")
    if not text.startswith(FILE_PREFIX):
        return None
    models = (model for name, model in BOARD_MODELS.items() if f"pirboards.{name}" in text)
    bounds = re.search(r"\[(\d+):(\d+)\]", text)
    slot = Slot(int(bounds[1]), int(bounds[2]) - int(bounds[1])) if bounds else None
    return InstalledFirmware(" ".join(text.split()[2:4]), next(models, None), slot)


def compute_version(model: BoardModel) -> str:
    """Return the package's version, and a digest of the sources of the firmware for `model`."""
    python_sources = collect_sources(_list_entry_sources(model), {}).values()
    digest = compute_digest([*python_sources, *list_headers(node=True), *list_sources(node=True)])
    return f"{importlib.metadata.version('pirlink')} {digest}"


def render_sensor_probe(model: BoardModel) -> str:
    """Return board code that stores the detected sensors' names in `sensor_names`."""
    return (
        f"{_render_imports(model)}from pirboards.app.sampler import probe_sensors\n"
        "sensor_names = probe_sensors(wiring)\n"
    )


def render_log_probe(model: BoardModel) -> str:
    """Return board code that stores the log's flash chip, or None, in `chip`."""
    return (
        f"{_render_imports(model)}from pirboards.drivers.nor_flash import probe_chip\n"
        "from pirnode.log import ring\nchip = probe_chip(wiring.LOG_FLASH)\n"
    )


def render_slot_mount(slot: Slot) -> str:
    """Return board code that makes the firmware in `slot` importable."""
    end = slot.offset + slot.image_bytes
    return render_mount_code(f"memoryview({DEVICE_EXPRESSION})[{slot.offset}:{end}]")


def render_start_files(model: BoardModel, slot: Slot) -> dict[str, bytes]:
    """Return, by path, the files that start the firmware in `slot`."""
    header = f"{FILE_PREFIX}{compute_version(model)}\n"
    start_code = f"{render_slot_mount(slot)}{_render_imports(model)}"
    main_source = f"{header}{start_code}startup.run_main(wiring, {slot.journal_offset})\n"
    boot_code = textwrap.indent(
        f"{start_code}startup.run_boot(wiring, {slot.journal_offset})\n", "    "
    )
    return {
        MAIN_FILE: main_source.encode(),
        BOOT_FILE: (header + _BOOT_CONDITION + boot_code).encode(),
    }


def build_native_files(model: BoardModel) -> dict[str, bytes]:
    """Return the native module, by path, if it goes in the file system and not in the image.

    It is copied to the heap from either, and without it two images fit in ROMFS. Its name is unique
    to its content, so that the previous firmware keeps its own.
    """
    if not model.has_large_file_system:
        return {}
    content = build_native_module("armv7emsp").read_bytes()
    return {f"{NATIVE_FILE_PREFIX}{compute_digest([content])}.mpy": content}


def compile_firmware(
    model: BoardModel,
    overrides: WiringOverrides,
    policy_text: str = "",
    source_overrides: Mapping[str, str] | None = None,
) -> bytes:
    """Return the firmware's ROMFS image. `source_overrides` replaces source files, by path."""
    wiring_source = {f"pirboards/{model.name}/wiring.py": render_wiring_module(model, overrides)}
    program = Program(
        _list_entry_sources(model),
        read_driver_sources(overrides) | ({"user_policy": policy_text} if policy_text else {}),
        {**wiring_source, **(source_overrides or {})},
        ("pirboards.app.main_loop", DEFAULT_POLICY_MODULE),
        next(iter(build_native_files(model)), "").removesuffix(".mpy"),
    )
    return build_image("armv7emsp", program).read_bytes()


def build_firmware(
    model: BoardModel,
    overrides: WiringOverrides,
    policy_text: str = "",
    source_overrides: Mapping[str, str] | None = None,
) -> FirmwareFiles:
    """Return what `flash` writes to a blank board, apart from the key and the clip."""
    image = compile_firmware(model, overrides, policy_text, source_overrides)
    slot = allocate_slot(len(image), 0, model.romfs_bytes, None)
    assert slot is not None
    files = render_start_files(model, slot) | build_native_files(model)
    return FirmwareFiles(b"\xff" * slot.offset + image, files)


def _render_imports(model: BoardModel) -> str:
    return f"from pirboards import startup\nfrom pirboards.{model.name} import wiring\n"


def _list_entry_sources(model: BoardModel) -> tuple[str, ...]:
    """Return code that imports every module of the image."""
    return (render_sensor_probe(model), render_log_probe(model), SELF_TEST_CODE)
