"""The paper's reward model: the probability of decoding, and the penalty for the resources used."""

import math

from pirlink.models.costs import Costs, OperationCounts
from pirlink.models.latency import (
    compute_single_shot_latency_s,
    count_single_shot_operations,
    get_waveform_deadline_s,
)
from pirlink.samples import WINDOW_S
from pirnode.wire.frames import PAPER_SYMBOL_BYTES

_PAPER_SOURCE_SYMBOL_COUNT = 32
_POWER_LIMIT_MW = 100
_LATENCY_WEIGHT_PER_MS = 0.05
_POWER_WEIGHT_PER_MW = 0.02


def compute_decode_probability(k: int, packet_count: int, erasure: float) -> float:
    """Return the binomial probability that at least `k` of `packet_count` packets arrive.

    Each packet is erased independently, with probability `erasure`.
    """
    if erasure <= 0 or erasure >= 1:
        return float(erasure <= 0 and packet_count >= k)
    log_erased, log_received = math.log(erasure), math.log1p(-erasure)
    return sum(
        math.exp(
            math.log(math.comb(packet_count, erased_count))
            + erased_count * log_erased
            + (packet_count - erased_count) * log_received
        )
        for erased_count in range(packet_count - k + 1)
    )


def compute_penalty(
    costs: Costs, energy_j: float, latency_s: float, symbol_bytes: int, duration_s: float = WINDOW_S
) -> float:
    """Return the reward lost to energy, to latency past the deadline and to power above 100 mW.

    Args:
        costs: Provides the energy weight.
        energy_j: Energy used.
        latency_s: The waveform's latency.
        symbol_bytes: Determines the waveform's deadline.
        duration_s: The time over which `energy_j` was used.
    """
    excess_ms = 1000 * (latency_s - get_waveform_deadline_s(symbol_bytes))
    excess_mw = 1000 * energy_j / duration_s - _POWER_LIMIT_MW
    return (
        costs.compute_energy_penalty(energy_j)
        + _LATENCY_WEIGHT_PER_MS * _compute_softplus(excess_ms)
        + _POWER_WEIGHT_PER_MW * _compute_softplus(excess_mw)
    )


def evaluate_single_shot_arm(
    costs: Costs, symbol_bytes: int, repair_count: int, use_edge: bool, erasure: float
) -> tuple[float, float]:
    """Return the decode probability and the penalty of one of the paper's arms.

    Args:
        costs: The cost table.
        symbol_bytes: The link's symbol size. The arm sends the same number of bytes at any size.
        repair_count: The arm's number of 64-byte repair symbols.
        use_edge: Whether the arm computes on the edge device.
        erasure: The probability that a packet is erased.
    """
    k = math.ceil(_PAPER_SOURCE_SYMBOL_COUNT * PAPER_SYMBOL_BYTES / symbol_bytes)
    repair_packet_count = math.ceil(repair_count * PAPER_SYMBOL_BYTES / symbol_bytes)
    packet_count = k + repair_packet_count
    counts = OperationCounts(
        packets=packet_count,
        feedback_packets=1,
        operations=count_single_shot_operations(k, packet_count),
        sealed_bytes=k * symbol_bytes,
        byte_multiplies=repair_packet_count * k * symbol_bytes,
    )
    energy_j = sum(costs.compute_energy_parts(counts).values())
    latency_s = compute_single_shot_latency_s(k, packet_count, symbol_bytes, use_edge)
    penalty = compute_penalty(costs, energy_j, latency_s, symbol_bytes)
    return compute_decode_probability(k, packet_count, erasure), penalty


def _compute_softplus(value: float) -> float:
    """Return 2 log(1 + exp(value / 2)), in a form that does not overflow."""
    return max(value, 0) + 2 * math.log1p(math.exp(-abs(value) / 2))
