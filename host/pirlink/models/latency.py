"""The paper's latency model: a 250 kbit/s link, a 64 MHz node and a 1.4 GHz edge device."""

from pirlink.samples import WINDOW_S
from pirnode.wire.frames import PAPER_SYMBOL_BYTES

_LINK_BITS_PER_S = 250e3
_NODE_CLOCK_HZ = 64e6
_EDGE_CLOCK_HZ = 1.4e9
_CYCLES_PER_OPERATION = 8
_NODE_INFERENCE_CYCLES = 2e6
_EDGE_INFERENCE_CYCLES = 5e6

VITALS_DEADLINE_S = 0.150
ROUND_TRIP_S = 0.012
NODE_INFERENCE_S = _NODE_INFERENCE_CYCLES / _NODE_CLOCK_HZ
NODE_OPERATION_S = _CYCLES_PER_OPERATION / _NODE_CLOCK_HZ


def compute_airtime_s(symbol_bytes: int) -> float:
    """Return the time to transmit one symbol."""
    return 8 * symbol_bytes / _LINK_BITS_PER_S


def get_waveform_deadline_s(symbol_bytes: int) -> float:
    """Return 150 ms for symbols of at least 64 bytes, and one window for smaller ones."""
    return VITALS_DEADLINE_S if symbol_bytes >= PAPER_SYMBOL_BYTES else WINDOW_S


def count_single_shot_operations(k: int, packet_count: int) -> int:
    """Return the paper's n_ops: encoding `packet_count` packets and decoding `k` source symbols."""
    return k * packet_count + k**3


def compute_single_shot_latency_s(
    k: int, packet_count: int, symbol_bytes: int, use_edge: bool
) -> float:
    """Return the airtime plus the computation time of a generation sent without retransmission.

    Args:
        k: Number of source symbols.
        packet_count: Number of source and repair symbols sent.
        symbol_bytes: Size of each symbol.
        use_edge: Whether the edge device computes instead of the node, which adds a round trip.
    """
    operation_count = count_single_shot_operations(k, packet_count)
    if use_edge:
        cycle_count = _CYCLES_PER_OPERATION * operation_count + _EDGE_INFERENCE_CYCLES
        compute_s = cycle_count / _EDGE_CLOCK_HZ + ROUND_TRIP_S
    else:
        compute_s = operation_count * NODE_OPERATION_S + NODE_INFERENCE_S
    return packet_count * compute_airtime_s(symbol_bytes) + compute_s
