"""Charges every frame and every joule to the window interval in which it was spent."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pirlink.models.channel import ChannelCondition
from pirlink.models.costs import Costs, OperationCounts
from pirlink.models.reward import compute_penalty
from pirlink.runfile.writer import PacketRow, RunWriter
from pirlink.samples import WINDOW_S
from pirnode.window import PPG_FULL
from pirnode.wire import frames

# Returns the metered joules of an interval, given its operation counts, start time and end time.
EnergyMeter = Callable[[OperationCounts, float, float], float | None]

_HOST_FRAME_KINDS = {
    frames.REPORT: "report",
    frames.TELEMETRY: "telemetry",
    frames.COMMAND: "command",
    frames.LOG_REQUEST: "command",
}
_MAX_CODED_SEQUENCES = 64


class SymbolHeader(NamedTuple):
    """The cleartext header of a symbol frame, as returned by `frames.read_header`."""

    is_single_shot: int
    truncated_sequence: int
    symbol_index: int
    k: int


@dataclass
class WindowUsage:
    """The totals of one interval, from the close of a window to the close of the next.

    Attributes:
        index: The window's index, or None for the interval before the first window.
        close_time_s: When the window's last sample was taken, which starts the interval.
        condition: The channel model's state during the interval.
        counts: The packets and operations to charge.
        packet_rows: The interval's rows of the `packets` table, with times on the host's clock.
        piv: The window's physiological information value, from 0 to 1.
        is_edge: Whether the node left the heart-rate inference to the host.
        is_on_time: Whether the waveform met its deadline.
        latency_s: From the close to the last frame that the host needed, or else to the last frame
            sent before the node queued the window.
        is_latency_final: Whether later frames leave `latency_s` unchanged.
        single_shot_header: The header of the window's generation, if it has no retransmission.
        symbol_count: Symbol frames that the node sent.
        erased_count: Frames from the node that the channel model erased.
        decode_probability: For a single-shot window, if the channel model defines one.
        interval_count: The length in units of `WINDOW_S`. It exceeds 1 only for the last window,
            while the backlog drains.
    """

    index: int | None
    close_time_s: float
    condition: ChannelCondition = field(default_factory=ChannelCondition)
    counts: OperationCounts = field(default_factory=OperationCounts)
    packet_rows: list[PacketRow] = field(default_factory=list)
    piv: float = 0.0
    is_edge: bool = False
    is_on_time: bool = False
    latency_s: float | None = None
    is_latency_final: bool = False
    single_shot_header: SymbolHeader | None = None
    symbol_count: int = 0
    erased_count: int = 0
    decode_probability: float | None = None
    interval_count: int = 1


class EnergyAccumulator:
    """Accumulates the current interval's `WindowUsage`, and stores it when the interval ends."""

    def __init__(
        self, costs: Costs, symbol_bytes: int, writer: RunWriter, meter: EnergyMeter | None
    ) -> None:
        self._costs = costs
        self._symbol_bytes = symbol_bytes
        self._writer = writer
        self._meter = meter
        self._usage = WindowUsage(None, 0.0)
        self._spent_j = 0.0
        self._last_sequence: int | None = None
        # An ordered set of the generations whose coding setup has been charged.
        self._coded_sequences: dict[int, None] = {}

    @property
    def usage(self) -> WindowUsage:
        """The totals of the current interval."""
        return self._usage

    @property
    def battery_percent(self) -> int:
        """The modelled battery's remaining charge."""
        return max(0, int(100 * (1 - self._spent_j / self._costs.battery_j) + 0.5))

    def set_frame_costs(self, costs: Costs, symbol_bytes: int) -> None:
        """Charge the following frames at another frame size."""
        self._costs, self._symbol_bytes = costs, symbol_bytes

    def reset_sequences(self) -> None:
        """Forget all sequence numbers, because a new session reuses them."""
        self._last_sequence, self._coded_sequences = None, {}

    def is_generation_switch(self, header: SymbolHeader) -> bool:
        """Return whether `header` is of another generation than the last symbol charged."""
        return header.truncated_sequence != self._last_sequence

    def charge_symbol(self, header: SymbolHeader) -> int:
        """Charge the sealing and coding of one symbol, and return its coding operation count.

        The count follows the PIR paper's n_ops: k for each symbol, plus k**3 once for each
        generation that sends more than its first symbol.
        """
        _, sequence, symbol_index, k = header
        usage, counts = self._usage, self._usage.counts
        usage.symbol_count += 1
        if self.is_generation_switch(header):
            self._last_sequence = sequence
            counts.sealed_bytes += k * self._symbol_bytes
            if header.is_single_shot:
                usage.single_shot_header = header
        operation_count = k
        if symbol_index and sequence not in self._coded_sequences:
            operation_count += k**3
            self._coded_sequences[sequence] = None
            if len(self._coded_sequences) > _MAX_CODED_SEQUENCES:
                del self._coded_sequences[next(iter(self._coded_sequences))]
        counts.operations += operation_count
        if symbol_index >= k:
            counts.byte_multiplies += k * self._symbol_bytes
        return operation_count

    def charge_node_frame(
        self, frame: bytes, header: SymbolHeader | None, is_erased: bool, now_s: float
    ) -> None:
        """Charge and log the transmission of a frame. `header` is None for a control frame."""
        usage, kind = self._usage, _classify_node_frame(header)
        usage.counts.packets += 1
        usage.erased_count += is_erased
        usage.packet_rows.append(
            (usage.index, now_s, 1, kind, len(frame), int(is_erased), self._costs.packet_j)
        )
        if header and not usage.is_latency_final:
            usage.latency_s = now_s - usage.close_time_s

    def charge_host_frame(self, frame: bytes, is_erased: bool, now_s: float) -> None:
        """Charge and log a frame from the host to the node."""
        usage, kind = self._usage, _HOST_FRAME_KINDS.get(frame[0], "handshake")
        usage.counts.feedback_packets += 1
        usage.packet_rows.append(
            (usage.index, now_s, 0, kind, len(frame), int(is_erased), self._costs.feedback_j)
        )

    def compute_reward(self, counts: OperationCounts) -> float:
        """Return the current window's utility, less the penalties for `counts` and its latency."""
        usage = self._usage
        probability = usage.decode_probability
        utility = usage.piv * (usage.is_on_time if probability is None else probability)
        if counts.ppg_level != PPG_FULL:
            # This reward scores the link. The energy that sensing saves has a reward of its own.
            counts = replace(counts, ppg_level=PPG_FULL)
        energy_j = sum(self._costs.compute_energy_parts(counts).values())
        duration_s = usage.interval_count * WINDOW_S
        latency_s = usage.latency_s or 0.0
        return utility - compute_penalty(
            self._costs, energy_j, latency_s, self._symbol_bytes, duration_s
        )

    def start_interval(self, usage: WindowUsage, epoch_s: float) -> None:
        """Store the current interval, which ends at `usage.close_time_s`, and switch to `usage`.

        Args:
            usage: The next interval.
            epoch_s: The time of the run's first sample, to which stored packet times are relative.
        """
        rows = self._usage.packet_rows
        self._writer.insert_packets((row[0], round(row[1] - epoch_s, 6), *row[2:]) for row in rows)
        if self._usage.index is None:
            self._spent_j += sum(energy_j for *_, energy_j in rows)
        else:
            self._store_window_totals(self._usage.index, usage.close_time_s)
        self._usage = usage

    def _store_window_totals(self, index: int, end_time_s: float) -> None:
        usage, counts = self._usage, self._usage.counts
        energy_parts = self._costs.compute_energy_parts(counts)
        energy_j = sum(energy_parts.values())
        if self._spent_j < self._costs.battery_j <= self._spent_j + energy_j:
            self._writer.set_metadata({"battery_spent_s": (index + 1) * WINDOW_S})
        self._spent_j += energy_j
        columns = {
            "packets": counts.packets,
            "feedback_packets": counts.feedback_packets,
            "latency_ms": None if usage.latency_s is None else round(1000 * usage.latency_s, 3),
            "energy_j": energy_j,
            **{f"{name}_j": joules for name, joules in energy_parts.items()},
            "meter_j": self._meter(counts, usage.close_time_s, end_time_s) if self._meter else None,
            "reward": self.compute_reward(counts),
            "channel_bad": usage.condition.is_bad,
            "snr_db": usage.condition.snr_db,
            "erasure": usage.condition.erasure,
        }
        self._writer.update_window(index, columns)


def _classify_node_frame(header: SymbolHeader | None) -> str:
    """Return the frame's `kind` in the `packets` table."""
    if header is None:
        return "handshake"
    if header.symbol_index >= header.k:
        return "repair"
    return "source" if header.symbol_index or header.is_single_shot else "vitals"
