"""The PIR paper's feedback: one telemetry frame after each single-shot burst."""

import dataclasses

from pirlink.models.channel import ErasureChannel
from pirlink.pipeline.energy_accounting import EnergyAccumulator
from pirlink.receiver import Receiver


class TelemetrySender:
    """Reports the channel's condition and the reward of a single-shot window to the node.

    As in the paper's model, the frame is never erased, except during an outage.
    """

    def __init__(
        self,
        receiver: Receiver,
        channel: ErasureChannel,
        accumulator: EnergyAccumulator,
        burst_timeout_s: float,
    ) -> None:
        self._receiver = receiver
        self._channel = channel
        self._accumulator = accumulator
        self._burst_timeout_s = burst_timeout_s
        self._deadline_s: float | None = None

    @property
    def deadline_s(self) -> float | None:
        """When the current single-shot burst counts as ended; None if no telemetry is pending."""
        return self._deadline_s

    def restart_timer(self, now_s: float) -> None:
        """Handle a frame of a single-shot burst, which postpones the burst's end."""
        if not self._accumulator.usage.counts.feedback_packets:
            self._deadline_s = now_s + self._burst_timeout_s

    def cancel_timer(self) -> None:
        self._deadline_s = None

    def build_frames(self, now_s: float) -> list[bytes]:
        """Finalize the window's accounting, and return its telemetry frame if it gets through."""
        self.cancel_timer()
        usage, session = self._accumulator.usage, self._receiver.session
        assert usage.single_shot_header
        if not self._channel.is_constant_per_window:
            loss_rate = usage.erased_count / usage.symbol_count
            usage.condition = dataclasses.replace(self._channel.condition, erasure=loss_rate)
        # A single-shot window carries uncompressed 8-bit samples.
        usage.counts.compressed = False
        if session is None:
            return []
        # The reward includes the cost of the frame that reports it.
        feedback_count = usage.counts.feedback_packets + 1
        counts = dataclasses.replace(usage.counts, feedback_packets=feedback_count)
        frame = session.build_telemetry_frame(
            usage.single_shot_header.truncated_sequence,
            usage.condition.is_bad,
            usage.condition.snr_db,
            usage.condition.erasure,
            self._accumulator.compute_reward(counts),
        )
        self._accumulator.charge_host_frame(frame, self._channel.is_down, now_s)
        return [] if self._channel.is_down else [frame]
