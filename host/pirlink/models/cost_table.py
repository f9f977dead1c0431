"""Loads cost tables, and defines the cost file: each cost with its origin and 95 % interval."""

import os
from pathlib import Path
from typing import Annotated, Literal, get_args

import msgspec

from pirlink.errors import SettingsError
from pirlink.fileio.toml import load_toml
from pirlink.models.costs import COULOMBS_PER_MAH, PAPER_COSTS, Costs, compute_energy_weight
from pirlink.models.nrf52840_costs import NRF52840_COSTS
from pirlink.models.validation import check_choice

Origin = Literal["modelled", "simulated", "measured"]
# The bounds also reject NaN and infinity.
NonNegativeFloat = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
PositiveFloat = Annotated[float, msgspec.Meta(gt=0, le=1e12)]

BUILT_IN_COSTS = {costs.name: costs for costs in (PAPER_COSTS, NRF52840_COSTS)}
_COST_NAMES = (
    "packet_j",
    "large_packet_j",
    "feedback_j",
    "idle_w",
    "radio_off_w",
    "sleep_w",
    "assess_j",
    "decide_j",
    "compress_j",
    "seal_byte_j",
    "byte_multiply_j",
    "operation_j",
    "ppg_j",
    "ppg_low_j",
)
# From least to most reliable.
_ORIGIN_RANKING = ("simulated", "modelled", "measured")


class CostEstimate(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, frozen=True):
    """One cost, its origin, and the bounds of its 95 % confidence interval."""

    value: NonNegativeFloat
    origin: str
    ci95: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        check_choice("origin", self.origin, get_args(Origin))


# A plain number counts as modelled.
CostValue = CostEstimate | NonNegativeFloat


class CostTable(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """The schema of a cost file. The fields are those of `Costs`, except as commented."""

    volts: PositiveFloat
    battery_mah: PositiveFloat
    frame_bytes: Annotated[int, msgspec.Meta(ge=1, le=512)] | None = None
    # Derived from packet_j if omitted.
    energy_weight: NonNegativeFloat | None = None
    notes: tuple[str, ...] = ()
    packet_j: CostValue
    large_packet_j: CostValue | None = None
    feedback_j: CostValue
    idle_w: CostValue
    # The part of idle_w that remains with the radio off.
    radio_off_w: CostValue | None = None
    # The power with the radio and the sensors off. It is not used for accounting.
    sleep_w: CostValue | None = None
    assess_j: CostValue | None = None
    decide_j: CostValue | None = None
    compress_j: CostValue | None = None
    seal_byte_j: CostValue | None = None
    byte_multiply_j: CostValue | None = None
    operation_j: CostValue | None = None
    ppg_j: CostValue | None = None
    ppg_low_j: CostValue | None = None

    def __post_init__(self) -> None:
        if self.get_estimates()["packet_j"].value == 0:
            raise ValueError("packet_j must be above 0, got 0")

    def get_estimates(self) -> dict[str, CostEstimate]:
        """Return the costs that are present, by name."""
        values = {name: getattr(self, name) for name in _COST_NAMES}
        return {
            name: value if isinstance(value, CostEstimate) else CostEstimate(value, "modelled")
            for name, value in values.items()
            if value is not None
        }

    def to_costs(self, name: str) -> Costs:
        """Convert to `Costs`, whose origin is that of the least reliable value."""
        estimates = self.get_estimates()
        values = {cost_name: estimate.value for cost_name, estimate in estimates.items()}
        values.pop("sleep_w", None)
        idle_parts: tuple[tuple[str, float], ...] = ()
        if "radio_off_w" in values:
            radio_off_w = min(values.pop("radio_off_w"), values["idle_w"])
            connection_w = values["idle_w"] - radio_off_w
            idle_parts = (("sensors and sampling", radio_off_w), ("idle connection", connection_w))
        energy_weight = self.energy_weight
        if energy_weight is None:
            energy_weight = compute_energy_weight(values["packet_j"], self.frame_bytes)
        origins = (estimate.origin for estimate in estimates.values())
        return Costs(
            name=name,
            origin=min(origins, key=_ORIGIN_RANKING.index),
            battery_j=self.battery_mah * COULOMBS_PER_MAH * self.volts,
            volts=self.volts,
            energy_weight=energy_weight,
            frame_bytes=self.frame_bytes,
            idle_parts=idle_parts,
            **values,
        )


def load_costs(name_or_path: str | os.PathLike[str]) -> Costs:
    """Return the built-in table `paper` or `nrf52840`, or read a cost file.

    Raises:
        SettingsError: The name is unknown, or the file is unreadable or invalid.
    """
    if isinstance(name_or_path, str) and name_or_path in BUILT_IN_COSTS:
        return BUILT_IN_COSTS[name_or_path]
    path = Path(name_or_path)
    if path.suffix.lower() != ".toml" and not path.exists():
        raise SettingsError(
            f"Unknown --costs {str(path)!r}; use {', '.join(BUILT_IN_COSTS)} or a .toml file."
        )
    return load_toml(path, CostTable, "cost table").to_costs(os.fspath(name_or_path))


def write_cost_table(table: CostTable, path: str | os.PathLike[str]) -> None:
    Path(path).write_bytes(msgspec.toml.encode(table))
