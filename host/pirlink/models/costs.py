"""The energy model: a window's operation counts multiplied by the cost of each operation."""

import math
from dataclasses import dataclass, fields, replace

from pirlink.errors import SettingsError
from pirlink.models.validation import convert_numpy_fields
from pirlink.samples import WINDOW_S
from pirnode.window import PPG_FULL
from pirnode.wire.frames import MAX_FRAME_BYTES

COULOMBS_PER_MAH = 3.6
SECONDS_PER_DAY = 86400
_PAPER_FRAME_BYTES = 64
_MAX_BATTERY_MAH = 1_000_000
# A BLE notification adds the ATT and L2CAP headers, and is split into link-layer fragments.
_NOTIFICATION_HEADER_BYTES = 7
_FRAGMENT_BYTES = 27


@dataclass
class OperationCounts:
    """The node's operations during one window.

    Attributes:
        packets: Packets sent.
        feedback_packets: Packets received.
        operations: Coding operations, as the paper counts them (n_ops).
        compressed: Whether the window was compressed.
        sealed_bytes: Bytes encrypted.
        byte_multiplies: GF(256) multiplications: repair symbols x source symbols x symbol size.
        ppg_level: The level at which the PPG ran.
    """

    packets: int = 0
    feedback_packets: int = 0
    operations: int = 0
    compressed: bool = False
    sealed_bytes: int = 0
    byte_multiplies: int = 0
    ppg_level: int = PPG_FULL


@dataclass(frozen=True)
class Costs:
    """A cost table: joules per operation, idle power and the battery.

    Attributes:
        name: A built-in name, or the path of the cost file.
        origin: "modelled", "simulated" or "measured".
        packet_j: Per packet sent.
        feedback_j: Per packet received.
        idle_w: Power while sampling and connected.
        battery_j: Battery capacity at `volts`.
        energy_weight: Reward lost per joule.
        operation_j: Per coding operation, as the paper counts them.
        assess_j: Per window analyzed.
        compress_j: Per window compressed.
        seal_byte_j: Per byte encrypted.
        byte_multiply_j: Per GF(256) multiplication.
        decide_j: Per policy decision.
        frame_bytes: The frame size that `packet_j` applies to; None if it applies to any size.
        large_packet_j: Per packet of MAX_FRAME_BYTES; 0 if unknown.
        volts: Supply voltage.
        idle_parts: The known components of `idle_w`, as (name, watts).
        ppg_j: The part of a window's idle energy that the PPG takes at its full level.
        ppg_low_j: What the PPG takes instead at its low level.
    """

    name: str
    origin: str
    packet_j: float
    feedback_j: float
    idle_w: float
    battery_j: float
    energy_weight: float
    operation_j: float = 0.0
    assess_j: float = 0.0
    compress_j: float = 0.0
    seal_byte_j: float = 0.0
    byte_multiply_j: float = 0.0
    decide_j: float = 0.0
    frame_bytes: int | None = None
    volts: float = 3.3
    idle_parts: tuple[tuple[str, float], ...] = ()
    ppg_j: float = 0.0
    ppg_low_j: float = 0.0
    large_packet_j: float = 0.0

    def __post_init__(self) -> None:
        field_names = (field.name for field in fields(self))
        for name, value in convert_numpy_fields(self, field_names).items():
            object.__setattr__(self, name, value)

    @property
    def battery_mah(self) -> float:
        return self.battery_j / self.volts / COULOMBS_PER_MAH

    def compute_energy_parts(self, counts: OperationCounts) -> dict[str, float]:
        """Return one window's joules under the keys packets, feedback, compute and idle."""
        saved_j = self.ppg_j - (0.0, self.ppg_low_j, self.ppg_j)[counts.ppg_level]
        return {
            "packets": counts.packets * self.packet_j,
            "feedback": counts.feedback_packets * self.feedback_j,
            "compute": self.assess_j
            + self.decide_j
            + counts.compressed * self.compress_j
            + counts.sealed_bytes * self.seal_byte_j
            + counts.operations * self.operation_j
            + counts.byte_multiplies * self.byte_multiply_j,
            "idle": self.idle_w * WINDOW_S - saved_j,
        }

    def compute_energy_penalty(self, energy_j: float) -> float:
        """Return the reward lost by a window that uses `energy_j`; 4 per joule for `paper`.

        No policy can change the energy of idling, analysis and decision, which dominates on a
        real board. That part has the same penalty as in the paper, so rewards keep their range.
        """
        fixed_j = self.idle_w * WINDOW_S + self.assess_j + self.decide_j
        fixed_penalty = PAPER_COSTS.energy_weight * PAPER_COSTS.idle_w * WINDOW_S
        return self.energy_weight * (energy_j - fixed_j) + fixed_penalty

    def estimate_battery_days(self, window_j: float) -> float:
        """Return the battery life if every window uses `window_j`."""
        return self.battery_j / window_j * WINDOW_S / SECONDS_PER_DAY

    def replace_battery(self, battery_mah: float) -> "Costs":
        """Return a copy with a battery of `battery_mah`."""
        check_battery_capacity(battery_mah)
        return replace(self, battery_j=float(battery_mah) * COULOMBS_PER_MAH * self.volts)

    def scale_to_frame(self, frame_bytes: int) -> "Costs":
        """Return a copy whose `packet_j` applies to `frame_bytes`.

        It is interpolated towards `large_packet_j`, or else scaled by the number of fragments.
        """
        if self.frame_bytes is None:
            return self
        if self.large_packet_j and self.frame_bytes < frame_bytes <= MAX_FRAME_BYTES:
            fraction = (frame_bytes - self.frame_bytes) / (MAX_FRAME_BYTES - self.frame_bytes)
            packet_j = self.packet_j + fraction * (self.large_packet_j - self.packet_j)
        else:
            packet_j = self.packet_j * (
                _count_fragments(frame_bytes) / _count_fragments(self.frame_bytes)
            )
        return replace(self, packet_j=packet_j, frame_bytes=frame_bytes)


PAPER_COSTS = Costs(
    name="paper",
    origin="modelled",
    packet_j=2e-3,
    feedback_j=1e-3,
    idle_w=1e-3,
    battery_j=200.0,
    energy_weight=4.0,
    operation_j=0.2e-6,
)


def check_battery_capacity(battery_mah: float) -> None:
    if not 0 < battery_mah <= _MAX_BATTERY_MAH:
        raise SettingsError(
            f"--battery must be above 0 and at most {_MAX_BATTERY_MAH:,} mAh, got {battery_mah:g}."
        )


def _count_fragments(frame_bytes: int) -> int:
    """Return the number of BLE link-layer packets that carry a frame."""
    return math.ceil((frame_bytes + _NOTIFICATION_HEADER_BYTES) / _FRAGMENT_BYTES)


def compute_energy_weight(packet_j: float, frame_bytes: int | None) -> float:
    """Return the weight at which a transmitted byte loses as much reward as in the paper."""
    size_ratio = (frame_bytes or _PAPER_FRAME_BYTES) / _PAPER_FRAME_BYTES
    return PAPER_COSTS.energy_weight * PAPER_COSTS.packet_j * size_ratio / packet_j


def describe_energy_origin(costs_origin: str) -> str:
    """Return the origin label of a run's energy, which is modelled even with measured costs."""
    return "modelled" if costs_origin == "modelled" else f"modelled from {costs_origin} costs"
