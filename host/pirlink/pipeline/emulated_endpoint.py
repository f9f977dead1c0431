"""The host's end of an emulated link, where latency is modelled as in the PIR paper."""

import random

from pirlink.models import latency
from pirlink.models.reward import compute_decode_probability
from pirlink.pipeline.context import RunContext
from pirlink.pipeline.endpoint import HostEndpoint, WindowCallback
from pirlink.pipeline.window_indexer import VirtualClockIndexer
from pirlink.pipeline.window_recorder import get_vitals_columns
from pirlink.receiver import WindowReceived
from pirnode.assessment import OFF
from pirnode.window import PPG_OFF
from pirnode.wire import vitals


class EmulatedEndpoint(HostEndpoint):
    """An endpoint on a virtual clock, with a handshake that depends only on the run's seed."""

    def __init__(
        self, context: RunContext, secret: bytes, on_window_received: WindowCallback | None
    ) -> None:
        indexer = VirtualClockIndexer(context.writer)
        entropy = random.Random(f"{context.settings.seed} host").randbytes
        super().__init__(context, indexer, secret, entropy, on_window_received=on_window_received)
        self._airtime_s = latency.compute_airtime_s(self._symbol_bytes)
        self._deferred_windows: list[WindowReceived] = []

    def record_node_decision(
        self, index: int, node_vitals: vitals.Vitals, payload_bytes: int, plan_name: str
    ) -> None:
        """Store what the node computed for the current window, even if the link then loses it."""
        self.usage.piv = node_vitals.piv / 100
        self.usage.is_edge = node_vitals.waveform_status == vitals.FOR_EDGE
        self.usage.counts.compressed = payload_bytes > 0
        if node_vitals.state_ppg == OFF:
            self.usage.counts.ppg_level = PPG_OFF
        columns = {"payload_bytes": payload_bytes, "plan": plan_name}
        self._writer.update_window(index, get_vitals_columns(node_vitals) | columns)

    def _get_arrival_time(self, now_s: float, operation_count: int) -> float:
        """Add the modelled time to encode and transmit the frame."""
        return now_s + (self._airtime_s + operation_count * latency.NODE_OPERATION_S)

    def _handle_window(self, window: WindowReceived, now_s: float) -> None:
        if self.usage.single_shot_header:
            # The modelled latency depends on the length of the whole burst.
            self._deferred_windows.append(window)
        else:
            super()._handle_window(window, now_s)

    def _end_single_shot_burst(self, now_s: float) -> list[bytes]:
        usage = self.usage
        assert usage.single_shot_header
        k = usage.single_shot_header.k
        latency_s = latency.compute_single_shot_latency_s(
            k, usage.symbol_count, self._symbol_bytes, usage.is_edge
        )
        for window in self._deferred_windows:
            super()._handle_window(window, usage.close_time_s + latency_s)
        self._deferred_windows.clear()
        usage.latency_s, usage.is_latency_final = latency_s, True
        if self._channel.is_constant_per_window:
            usage.decode_probability = compute_decode_probability(
                k, usage.symbol_count, usage.condition.erasure
            )
        return super()._end_single_shot_burst(now_s)
