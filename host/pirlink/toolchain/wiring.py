"""Wiring files: TOML overrides of a board's default pins and sensors."""

import importlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any, Literal

import msgspec

from pirlink.board_models import BoardModel
from pirlink.errors import SettingsError
from pirlink.fileio.toml import load_toml

_PIN_COUNT, _PINS_PER_PORT = 48, 32
# The pin of each analog input, from AIN0.
_ANALOG_PINS = (2, 3, 4, 5, 28, 29, 30, 31)
_PinName = Annotated[str, msgspec.Meta(pattern=r"^(?i:P[01]\.\d\d?|[AD]\d\d?)$")]
Pin = Annotated[int, msgspec.Meta(ge=0, lt=_PIN_COUNT)] | _PinName
AnalogInput = Annotated[int, msgspec.Meta(ge=0, lt=len(_ANALOG_PINS))] | _PinName
Sensor = Literal["ad8232", "lsm6ds3", "max30003", "max30102", "max86150", "maxm86161"]
_UNSET = msgspec.UNSET
_Unset = msgspec.UnsetType

# The keys that hold pins, each with the sensor that uses them, or None if they are always in use.
_PIN_KEYS = {
    "scl": None,
    "sda": None,
    "ecg_ain": "ad8232",
    "lead_off": "ad8232",
    "ecg_shutdown": "ad8232",
    "ecg_spi": "max30003",
    "accel_i2c": "lsm6ds3",
    "log_flash": None,
    "battery_ain": None,
    "low": None,
    "markers": None,
}


class WiringOverrides(msgspec.Struct, forbid_unknown_fields=True):
    """The attributes of `pirboards.wiring_schema.Wiring`, in lower case."""

    sensors: tuple[Sensor, ...] | _Unset = _UNSET
    # Paths of the user's driver files.
    drivers: tuple[str, ...] = ()
    scl: Pin | _Unset = _UNSET
    sda: Pin | _Unset = _UNSET
    led_ma: Annotated[int, msgspec.Meta(ge=1, le=50)] | _Unset = _UNSET
    led_control: bool | _Unset = _UNSET
    ecg_ain: AnalogInput | _Unset = _UNSET
    lead_off: tuple[Pin, Pin] | _Unset = _UNSET
    ecg_shutdown: Pin | _Unset = _UNSET
    ecg_spi: tuple[Pin, Pin, Pin, Pin] | _Unset = _UNSET
    accel_i2c: tuple[Pin, Pin] | _Unset = _UNSET
    log_flash: tuple[Pin, ...] | _Unset = _UNSET
    battery_ain: AnalogInput | _Unset = _UNSET
    battery_divider_permille: Annotated[int, msgspec.Meta(ge=1000, le=20000)] | _Unset = _UNSET
    markers: tuple[Pin, ...] | _Unset = _UNSET
    dcdc: bool | _Unset = _UNSET
    ble_driver: Literal["softdevice", "ubluepy", "none"] | _Unset = _UNSET
    safe_mode: bool | _Unset = _UNSET


def load_wiring_overrides(file: str | os.PathLike[str] | None) -> WiringOverrides:
    """Parse a wiring file, whose driver paths are relative to it. None gives the defaults."""
    if not file:
        return WiringOverrides()
    overrides = load_toml(os.fspath(file), WiringOverrides, "wiring")
    if overrides.log_flash is not _UNSET and len(overrides.log_flash) not in (0, 4, 6):
        raise SettingsError(
            f"The wiring file's log_flash has {len(overrides.log_flash)} pins; list SCK, CS, MOSI, "
            "MISO and optionally WP and HOLD, or none."
        )
    overrides.drivers = tuple(str(Path(file).parent / path) for path in overrides.drivers)
    read_driver_sources(overrides)
    return overrides


def read_driver_sources(overrides: WiringOverrides) -> dict[str, str]:
    """Return the source of each of the user's drivers, by its module name on the board."""
    sources: dict[str, str] = {}
    for path in map(Path, overrides.drivers):
        # The prefix prevents a driver from hiding another module.
        name = "driver_" + re.sub(r"\W", "_", path.stem, flags=re.ASCII)
        if name in sources:
            raise SettingsError(f"The wiring file has two drivers named {path.name}; rename one.")
        try:
            sources[name] = path.read_text(encoding="utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            raise SettingsError(
                f"Cannot read the driver {path} ({error}); correct `drivers` in the wiring file."
            ) from error
    return sources


def resolve_wiring(model: BoardModel, overrides: WiringOverrides) -> SimpleNamespace:
    """Return the constants of the board's wiring.py, with `overrides` applied.

    Raises:
        SettingsError: A pin name does not exist on `model`, or a pin has two uses.
    """
    defaults = vars(importlib.import_module(f"pirboards.{model.name}.wiring"))
    values = {name.lower(): value for name, value in defaults.items() if name.isupper()}
    given = {
        key: _resolve_pins(model, key, value) if key in _PIN_KEYS else value
        for key, value in msgspec.structs.asdict(overrides).items()
        if value is not _UNSET
    }
    if values["accel_i2c"] == (values["scl"], values["sda"]):
        values["accel_i2c"] = (given.get("scl", values["scl"]), given.get("sda", values["sda"]))
    values |= given | {"drivers": tuple(read_driver_sources(overrides))}
    given_pins = {pin for key, pin in _iter_used_pins(values) if key in given}
    # The markers are optional, so their defaults give way to any other use of their pins.
    if "markers" not in given and given_pins.intersection(values["markers"]):
        values["markers"] = ()
    _check_pins_are_distinct(model, values)
    return SimpleNamespace(**{key.upper(): value for key, value in values.items()})


def render_wiring_module(model: BoardModel, overrides: WiringOverrides) -> str:
    """Return the source of the board's wiring.py, with `overrides` applied."""
    values = vars(resolve_wiring(model, overrides))
    return "".join(f"{name} = {value!r}\n" for name, value in values.items())


def _resolve_pins(model: BoardModel, key: str, value: Any) -> Any:
    """Replace each pin name in `value` by its number, or by its AIN number if `key` is analog."""
    if isinstance(value, tuple):
        return tuple(_resolve_pins(model, key, item) for item in value)
    if not isinstance(value, str):
        return value
    pin = model.pin_labels.get(value.upper(), _PIN_COUNT)
    if (match := re.fullmatch(r"(?i)P(\d)\.(\d+)", value)) and int(match[2]) < _PINS_PER_PORT:
        pin = int(match[1]) * _PINS_PER_PORT + int(match[2])
    if pin >= _PIN_COUNT:
        raise SettingsError(
            f"The wiring file's {key} is {value!r}, which is not a pin of the {model.title}; use "
            f"P0.00 to P0.31, P1.00 to P1.15, or one of {', '.join(model.pin_labels)}."
        )
    if not key.endswith("_ain"):
        return pin
    if pin not in _ANALOG_PINS:
        names = ", ".join(_format_pin(model, pin) for pin in _ANALOG_PINS)
        raise SettingsError(
            f"The wiring file's {key} is {value!r}, which is not an analog input; use one of "
            f"{names}."
        )
    return _ANALOG_PINS.index(pin)


def _iter_used_pins(values: dict[str, Any]) -> Iterator[tuple[str, int]]:
    """Yield (key, pin number) for each pin that the firmware would use."""
    for key, sensor in _PIN_KEYS.items():
        value = values[key]
        is_shared_bus = key == "accel_i2c" and value == (values["scl"], values["sda"])
        if value is not None and not is_shared_bus and sensor in (None, *values["sensors"]):
            for pin in value if isinstance(value, tuple) else (value,):
                yield key, _ANALOG_PINS[pin] if key.endswith("_ain") else pin


def _check_pins_are_distinct(model: BoardModel, values: dict[str, Any]) -> None:
    keys_by_pin: dict[int, str] = {}
    for key, pin in _iter_used_pins(values):
        if pin in keys_by_pin:
            raise SettingsError(
                f"The wiring file uses {_format_pin(model, pin)} twice, for {keys_by_pin[pin]} and "
                f"for {key} (a key that it omits has its default); move one to another pin."
            )
        keys_by_pin[pin] = key


def _format_pin(model: BoardModel, pin: int) -> str:
    name = f"P{pin // _PINS_PER_PORT}.{pin % _PINS_PER_PORT:02}"
    label = next((label for label, number in model.pin_labels.items() if number == pin), None)
    return f"{label} ({name})" if label else name
