"""Validates the arguments of models and experiments, and converts NumPy scalars."""

import numbers
from collections.abc import Collection, Iterable

from pirlink.errors import SettingsError


def require_integer(name: str, value: object, minimum: int, maximum: int | None = None) -> int:
    """Return `value` as an `int`, or raise SettingsError naming the parameter `name`."""
    if isinstance(value, numbers.Integral):
        integer = int(value)
        if minimum <= integer and (maximum is None or integer <= maximum):
            return integer
    bounds = f"of at least {minimum}" if maximum is None else f"from {minimum} to {maximum}"
    raise SettingsError(f"{name} must be an integer {bounds}, got {value!r}.")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Raise ValueError, to which msgspec adds the key's path, unless `value` is in `choices`."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, got {value!r}")


def convert_numpy_fields(record: object, field_names: Iterable[str]) -> dict[str, object]:
    """Return the Python equivalents of `record`'s NumPy scalars, which msgspec cannot encode."""
    values = {name: getattr(record, name) for name in field_names}
    return {name: value.item() for name, value in values.items() if hasattr(value, "item")}
