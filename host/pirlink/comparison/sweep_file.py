"""Parses a sweep file: lists of values, each combination of which is one comparison."""

import dataclasses
import glob
import itertools
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from pirlink.errors import SettingsError
from pirlink.fileio.toml import load_toml
from pirlink.models.channel import ChannelModel, LossTrace
from pirlink.models.costs import Costs
from pirlink.settings import Settings

MAX_POINT_COUNT = 10_000
_OPTION_TYPES: dict[str, type] = {
    "source": str,
    "channel": str,
    "costs": str,
    "waveform": str,
    "sensing": str,
    "exploration": float,
    "frame": int,
    "queue": int,
    "bits": int,
    "windows": int,
}
# For these options, any other value is a path.
_BUILT_IN_VALUES = {
    "source": ("paper", "synthetic"),
    "channel": ("paper", "none"),
    "costs": ("paper", "nrf52840"),
}
_COST_FIELDS = [field.name for field in dataclasses.fields(Costs) if field.type is float]


class SweepPoint(NamedTuple):
    """One combination: the values by sweep key, and the settings that result from them."""

    varied: dict[str, object]
    settings: Settings


@dataclasses.dataclass(frozen=True)
class SweepFile:
    """A parsed sweep file. `policies` and `seeds` are None if the file omits them."""

    points: list[SweepPoint]
    policies: list[str] | None
    seeds: int | None


def read_sweep_file(path: str | os.PathLike[str], base: Settings) -> SweepFile:
    """Expand the file at `path` over `base`. Paths in the file are relative to its directory.

    Raises:
        SettingsError: A key or value is invalid, or there are over 10,000 combinations.
    """
    table = load_toml(path, dict[str, Any], "sweep")
    directory = Path(path).parent
    try:
        policies = _convert_value("policies", table.pop("policies", None), list[str] | None)
        if policies:
            policies = [
                path
                for name in policies
                for path in (_expand_path(directory, name) if name.endswith(".py") else [name])
            ]
        seeds = _convert_value("seeds", table.pop("seeds", None), int | None)
        axes = dict(_flatten_axes(table, ""))
        for key in axes.keys() & ("channel", "costs"):
            axes[key] = [name for value in axes[key] for name in _expand_names(directory, value)]
        point_count = math.prod(map(len, axes.values()))
        if not 0 < point_count <= MAX_POINT_COUNT:
            raise ValueError(f"{point_count:,} combinations; expected 1 to {MAX_POINT_COUNT:,}")
        rows = (dict(zip(axes, row, strict=True)) for row in itertools.product(*axes.values()))
        points = [SweepPoint(row, _apply_values(row, base, directory)) for row in rows]
    except ValueError as error:
        raise SettingsError(f"The sweep file {path} is invalid ({error}); correct it.") from error
    return SweepFile(points, policies, seeds)


def _convert_value(key: str, value: object, expected_type: Any) -> Any:
    try:
        return msgspec.convert(value, expected_type)
    except msgspec.ValidationError as error:
        raise ValueError(f"{key}: {error}") from error


def _expand_path(directory: Path, name: str) -> list[str]:
    return [str(directory / match) for match in _expand_names(directory, name)]


def _expand_names(directory: Path, value: Any) -> list[Any]:
    """Return the matches of a glob pattern, relative to `directory`; any other value unchanged."""
    if not isinstance(value, str) or glob.escape(value) == value or (directory / value).exists():
        return [value]
    if matches := sorted(glob.glob(value, root_dir=directory, recursive=True)):
        return matches
    raise ValueError(f"no file matches {value}")


def _flatten_axes(table: dict[str, Any], prefix: str) -> Iterator[tuple[str, list[object]]]:
    """Yield each dotted key with its list of values."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten_axes(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value if isinstance(value, list) else [value]


def _apply_values(values: dict[str, object], base: Settings, directory: Path) -> Settings:
    options: dict[str, Any] = {}
    overrides: dict[str, dict[str, object]] = {"channel": {}, "costs": {}, "param": {}}
    for key, value in values.items():
        section, _, field = key.partition(".")
        if field and section in overrides:
            overrides[section][field] = value
        elif key in _OPTION_TYPES:
            options[key] = _convert_value(key, value, _OPTION_TYPES[key])
            if key in _BUILT_IN_VALUES and value not in _BUILT_IN_VALUES[key]:
                options[key] = str(directory / options[key])
        else:
            raise ValueError(
                f"unknown key {key}; expected policies, seeds, param.NAME, "
                f"{', '.join(_OPTION_TYPES)}"
            )
    settings = dataclasses.replace(base, **options)
    options["params"] = {**base.params, **overrides["param"]}
    if overrides["channel"]:
        options["channel"] = _override_channel(settings.channel_model, overrides["channel"])
    if overrides["costs"]:
        options["costs"] = _override_costs(settings.cost_table, overrides["costs"])
    return dataclasses.replace(base, **options)


def _override_channel(model: ChannelModel, overrides: dict[str, object]) -> ChannelModel:
    if isinstance(model, LossTrace):
        raise ValueError(f"channel.{min(overrides)} does not apply to a loss trace")
    table = msgspec.to_builtins(model)
    for key, value in overrides.items():
        state, _, field = key.rpartition(".")
        if state not in ("", "good", "bad"):
            raise ValueError(f"unknown channel state {state}; expected good or bad")
        (table[state] if state else table)[field] = value
    overridden: ChannelModel = _convert_value("channel", table, ChannelModel)
    return overridden


def _override_costs(costs: Costs, overrides: dict[str, object]) -> Costs:
    values: dict[str, Any] = {}
    for field, value in overrides.items():
        if field not in _COST_FIELDS:
            raise ValueError(f"unknown key costs.{field}; expected {', '.join(_COST_FIELDS)}")
        number = values[field] = _convert_value(f"costs.{field}", value, float)
        if not 0 <= number < math.inf or (field in ("battery_j", "volts") and not number):
            raise ValueError(f"costs.{field} cannot be {value}; expected a finite positive number")
    return dataclasses.replace(costs, origin="modelled", **values)
