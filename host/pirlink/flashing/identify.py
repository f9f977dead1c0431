"""Identification of a board's model, and of MicroPython builds that can run the firmware."""

from pirlink.board_models import BOARD_MODELS, BoardModel
from pirlink.errors import DeviceError, SettingsError
from pirlink.flashing.repl import RuntimeInfo

MIN_VERSION, MAX_TESTED_VERSION = (1, 28), (1, 29)
# Fields of `sys.implementation._mpy`: .mpy version 6.3, and the native architecture.
_MPY_VERSION_MASK, _MPY_VERSION = 0x3FF, 6 | 3 << 8
_MPY_ARCH_SHIFT, _MPY_ARCH_ARMV7EMSP = 10, 7


def get_board_model(name: str) -> BoardModel:
    """Return the model for a value of `--board`."""
    if name not in BOARD_MODELS:
        raise SettingsError(f"--board is {name!r}; use one of {', '.join(BOARD_MODELS)}.")
    return BOARD_MODELS[name]


def identify_board_model(runtime: RuntimeInfo, requested: BoardModel | None) -> BoardModel:
    """Return the model that `runtime` reports, or `requested` for another nRF52840 board."""
    if not runtime.is_nrf52840:
        raise DeviceError(
            f"This board ({runtime.machine}) is not an nRF52840; connect one, or specify its port."
        )
    machine = runtime.machine.upper()
    detected = next((model for model in BOARD_MODELS.values() if model.machine in machine), None)
    if detected and requested and detected is not requested:
        raise SettingsError(f"This is a {detected.title}, not a {requested.title}; omit --board.")
    if model := detected or requested:
        return model
    raise DeviceError(
        f"This board ({runtime.machine}) is none of {', '.join(BOARD_MODELS)}; select the closest "
        "model with --board, and specify its pins with --wiring."
    )


def find_incompatibility(runtime: RuntimeInfo) -> str | None:
    """Return why the firmware cannot run on `runtime`, without a final period, or None."""
    if runtime.name != "micropython":
        return f"The board runs {runtime.name}, not MicroPython"
    if runtime.version < MIN_VERSION:
        return f"MicroPython {runtime.release} is older than {MIN_VERSION[0]}.{MIN_VERSION[1]}"
    if (
        runtime.mpy_version & _MPY_VERSION_MASK != _MPY_VERSION
        or runtime.mpy_version >> _MPY_ARCH_SHIFT & 15 != _MPY_ARCH_ARMV7EMSP
    ):
        return f"This build of MicroPython {runtime.release} cannot load the native module"
    return None


def get_install_hint(model: BoardModel) -> str:
    """Return instructions for installing a compatible MicroPython on `model`."""
    if not model.manual_install_method:
        return "run `pirlink flash`, which installs a compatible version"
    return (
        f"install MicroPython {MAX_TESTED_VERSION[0]}.{MAX_TESTED_VERSION[1]} from "
        f"{model.download_page} {model.manual_install_method}, then run `pirlink flash`"
    )
