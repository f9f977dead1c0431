"""Runs an emulated node and the host's endpoint in lockstep, on one virtual clock."""

import logging
import math
import struct
from contextlib import ExitStack, closing

from pirlink.emulation.base import Device
from pirlink.emulation.factory import open_device
from pirlink.errors import PolicyError
from pirlink.models import latency
from pirlink.models.reward import evaluate_single_shot_arm
from pirlink.pipeline.context import RunContext
from pirlink.pipeline.emulated_endpoint import EmulatedEndpoint
from pirlink.pipeline.endpoint import WindowCallback
from pirlink.runner.sample_messages import encode_window_messages
from pirlink.samples import WINDOW_S, SourceWindow
from pirnode import ticks
from pirnode.emulation import server
from pirnode.policies.base import Q16_ONE
from pirnode.policies.paper import ARMS
from pirnode.wire import vitals

logger = logging.getLogger(__name__)

# After the last window, stop once the backlog has not shrunk for this many windows (one hour).
_DRAIN_TIMEOUT_WINDOWS = 450
# Keeps the oracle's penalties within its Q16 format.
_MAX_ORACLE_INPUT = 1000
# Keeps a floating-point error from rounding a whole number of milliseconds up.
_ROUNDING_TOLERANCE_MS = 1e-4


def run_emulated(context: RunContext) -> dict[str, object]:
    """Run on the emulated device of `context.settings`, and return `Result.extras`."""
    with closing(open_device(context.settings)) as device:
        EmulatedRunner(context, device).run()
        profile = device.get_profile()
        return {} if profile is None else {"profile": profile}


class EmulatedRunner:
    """Feeds a source to an emulated node, and exchanges frames between the node and the endpoint.

    Args:
        context: The run's settings, source and run file.
        device: The emulated node, not yet booted.
        on_window_received: Called for each received window, including repeats.
        node_clock_offset_s: The node clock's reading at the start of the run.
    """

    def __init__(
        self,
        context: RunContext,
        device: Device,
        *,
        on_window_received: WindowCallback | None = None,
        node_clock_offset_s: float = 0.0,
    ) -> None:
        self._context = context
        self._settings = context.settings
        self._device = device
        self._node_clock_offset_s = node_clock_offset_s
        secret = server.derive_emulated_secret(struct.pack("<Q", self._settings.seed))
        self._endpoint = EmulatedEndpoint(context, secret, on_window_received)
        self._airtime_s = latency.compute_airtime_s(self._settings.symbol_bytes)
        self._node_deadline_s: float | None = None
        self._queued_window_count = 0

    def run(self) -> None:
        """Process every window of the source, then drain the node's log.

        Emulation is deterministic, so a resumed run restores its state by repeating the windows
        that the run file already has, without storing them again.
        """
        endpoint, writer = self._endpoint, self._context.writer
        stored_count = writer.count_finished_windows()
        with ExitStack() as replay:
            if writer.has_packets():
                logger.debug("Replaying %d stored windows", stored_count)
                replay.enter_context(writer.discard_writes())
            self._boot_node()
            endpoint.receiver.handshake.start(0.0)
            self._exchange_frames(0.0, WINDOW_S)
            for index, window in enumerate(self._context.source.windows()):
                endpoint.begin_window(index, (index + 1) * WINDOW_S)
                if index == stored_count:
                    replay.close()
                self._process_window(index, window)
            self._drain_log()

    def _boot_node(self) -> None:
        settings, chunk_bytes = self._settings, self._device.max_message_bytes - 1
        text = (
            server.ORACLE if settings.policy == "oracle" else settings.node_policy_source
        ).encode()
        for offset in range(0, len(text), chunk_bytes):
            self._send_request(bytes([server.POLICY_TEXT]) + text[offset : offset + chunk_bytes])
        boot_number = 0
        fields = struct.pack(server.BOOT_FORMAT, settings.seed, boot_number, settings.queue_bytes)
        self._send_request(bytes([server.BOOT]) + fields)

    def _process_window(self, index: int, window: SourceWindow) -> None:
        """Submit the current window to the node, and run the link until the next one closes."""
        endpoint = self._endpoint
        close_time_s = endpoint.usage.close_time_s
        endpoint.record_reference(index, window)
        for message in encode_window_messages(
            self._context.source,
            window,
            index > 0,
            endpoint.battery_percent,
            self._device.max_message_bytes,
        ):
            self._send_request(message)
        if self._settings.policy == "oracle":
            self._send_oracle_inputs()
        # The record is a type byte, the vitals, a 16-bit payload size and the plan's name.
        (record,) = self._send_request(self._encode_timed_header(server.SUBMIT, close_time_s))
        size_offset = 1 + vitals.VITALS_BYTES
        (payload_bytes,) = struct.unpack_from("<H", record, size_offset)
        plan_name = record[size_offset + 2 :].decode()
        endpoint.record_node_decision(index, vitals.Vitals(record, 1), payload_bytes, plan_name)
        self._node_deadline_s = close_time_s + latency.NODE_INFERENCE_S
        self._exchange_frames(self._node_deadline_s, close_time_s + WINDOW_S)

    def _drain_log(self) -> None:
        now_s = self._endpoint.usage.close_time_s + WINDOW_S
        stalled_windows = 0
        while self._queued_window_count and stalled_windows < _DRAIN_TIMEOUT_WINDOWS:
            previous_count = self._queued_window_count
            self._endpoint.extend_last_interval()
            self._exchange_frames(now_s, now_s + WINDOW_S)
            now_s += WINDOW_S
            has_shrunk = self._queued_window_count < previous_count
            stalled_windows = 0 if has_shrunk else stalled_windows + 1
        logger.debug("Finished with %d windows in the log", self._queued_window_count)
        self._endpoint.finish_run(now_s)

    def _exchange_frames(self, now_s: float, end_time_s: float) -> None:
        """Alternate host and node, half duplex, until neither has a deadline before the end."""
        endpoint = self._endpoint
        while True:
            deadlines_s = (self._node_deadline_s, endpoint.get_next_deadline(), end_time_s)
            deadline_s = min(time_s for time_s in deadlines_s if time_s is not None)
            if deadline_s == end_time_s:
                return
            now_s = max(now_s, deadline_s)
            # Erased frames are not returned, but they take airtime too.
            previous_count = endpoint.usage.counts.feedback_packets
            feedback_frames = endpoint.poll_outgoing_frames(now_s)
            if sent_count := endpoint.usage.counts.feedback_packets - previous_count:
                now_s += latency.ROUND_TRIP_S + (sent_count - 1) * self._airtime_s
            is_node_due = self._node_deadline_s is not None and self._node_deadline_s <= now_s
            if feedback_frames or is_node_due:
                now_s = self._step_node(now_s, feedback_frames)

    def _step_node(self, now_s: float, feedback_frames: list[bytes]) -> float:
        """Deliver `feedback_frames`, receive the node's burst, and return the burst's end time."""
        # The node ignores duplicates, so they need not be delivered.
        payload = b"".join(bytes([len(frame)]) + frame for frame in dict.fromkeys(feedback_frames))
        message = self._encode_timed_header(server.STEP, now_s) + payload
        *frame_records, status = self._send_request(message)
        for record in frame_records:
            frame = record[1:]
            now_s = self._endpoint.receive_frame(frame, self._endpoint.parse_header(frame), now_s)
        wait_ms, self._queued_window_count = struct.unpack_from(server.STATUS_FORMAT, status, 1)
        self._node_deadline_s = None if wait_ms < 0 else now_s + wait_ms / 1000
        return now_s

    def _send_oracle_inputs(self) -> None:
        """Send each arm's true decode probability and penalty on the current channel."""
        costs, symbol_bytes = self._settings.cost_table, self._settings.symbol_bytes
        erasure = self._endpoint.channel_condition.erasure
        evaluations = [
            evaluate_single_shot_arm(costs, symbol_bytes, arm.repair, arm.edge, erasure)
            for arm in ARMS
        ]
        probabilities, penalties = zip(*evaluations, strict=True)
        values = (
            round(min(value, _MAX_ORACLE_INPUT) * Q16_ONE) for value in probabilities + penalties
        )
        self._send_request(struct.pack(server.ORACLE_INPUTS_FORMAT, server.ORACLE_INPUTS, *values))

    def _encode_timed_header(self, message_type: int, now_s: float) -> bytes:
        node_time_s = now_s + self._node_clock_offset_s
        node_time_ms = math.ceil(1000 * node_time_s - _ROUNDING_TOLERANCE_MS) & ticks.MASK
        airtime_us = round(1e6 * self._airtime_s)
        return struct.pack(server.STEP_FORMAT, message_type, node_time_ms, airtime_us)

    def _send_request(self, message: bytes) -> list[bytes]:
        records = self._device.send_request(message)
        if records and records[-1].startswith(server.POLICY_ERROR):
            cause = records[-1][1:].decode()
            raise PolicyError(f"The policy {self._settings.policy} failed ({cause}); correct it.")
        return records
