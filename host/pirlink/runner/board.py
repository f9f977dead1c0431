"""Runs a session with a real board, over serial or BLE, on the host's wall clock."""

import logging
import os

from pirboards import protocol
from pirlink import keystore
from pirlink.errors import AuthenticationError, DeviceError, RunFileError, SettingsError
from pirlink.pipeline.context import RunContext
from pirlink.pipeline.endpoint import HostEndpoint, WindowCallback
from pirlink.pipeline.window_indexer import FreeRunningIndexer, InjectedSampleIndexer, WindowIndexer
from pirlink.receiver import SessionEstablished
from pirlink.runner.backlog_tracker import BacklogTracker
from pirlink.runner.sample_injector import SampleInjector
from pirlink.runner.sensor_monitor import SensorMonitor
from pirlink.runner.window_aligner import WindowAligner
from pirlink.samples import WINDOW_S
from pirlink.transport import base, factory
from pirlink.transport.base import ConnectionState, Transport, TransportEventQueue
from pirlink.transport.serial import SerialTransport
from pirnode.wire.session_config import AWAIT_SELECTION, PIPELINE_BACKFILL

logger = logging.getLogger(__name__)

_BOARD_SOURCE_TYPES = {"sensors": protocol.SOURCE_SENSORS, "clip": protocol.SOURCE_CLIP}
_RECORDING_OPTIONS = ("ecg", "ppg", "fs", "bits")
_POLL_INTERVAL_S = 0.5
# After the last window, stop once the board has delivered no queued window for this long.
_DRAIN_TIMEOUT_S = 600.0
# Lets the last feedback frame leave before the transport closes.
_CLOSE_DELAY_S = 0.3


def run_on_board(context: RunContext) -> None:
    """Run `stream_from_board` on an event loop of its own."""
    with base.create_runner() as asyncio_runner:
        asyncio_runner.run(stream_from_board(context))


async def stream_from_board(context: RunContext) -> None:
    """Connect to the board of `context.settings`, and receive windows until the run ends."""
    settings = context.settings
    if settings.source in _BOARD_SOURCE_TYPES:
        for option in _RECORDING_OPTIONS:
            if (value := getattr(settings, option)) is not None:
                raise SettingsError(
                    f"--{option} is for recordings; omit --{option} {value} with {settings.source}."
                )
    source_type = _BOARD_SOURCE_TYPES.get(settings.source, protocol.SOURCE_SERIAL)
    device, events = context.settings.device, TransportEventQueue()
    recorded_name = context.writer.get_metadata("board") or ""
    transport = factory.create_transport(device, recorded_name)
    sample_transport = None
    if source_type == protocol.SOURCE_SERIAL:
        sample_transport = factory.get_sample_transport(device, transport)
    elif source_type == protocol.SOURCE_SENSORS and isinstance(transport, SerialTransport):
        context.on_notice("Keep electrodes off people while the cable is attached.")
    try:
        events.start_task(transport.maintain_connection(events))
        if sample_transport and sample_transport is not transport:
            events.start_task(sample_transport.maintain_connection(events))
        await events.wait_until_connected()
        if recorded_name not in ("", transport.name):
            raise RunFileError(
                f"This run is from the board {recorded_name}, not {transport.name}; resume it "
                "with that board."
            )
        if sample_transport and sample_transport.name not in ("", transport.name):
            raise SettingsError(
                f"The cable leads to {sample_transport.name}, but BLE to {transport.name}; "
                f"use --device ble:{sample_transport.name}."
            )
        await BoardRunner(context, source_type, transport, sample_transport, events).run()
    finally:
        await events.close()


class BoardRunner:
    """Moves frames between a connected transport and the endpoint, across reconnections.

    Args:
        context: The run's settings, source and run file.
        source_type: The `protocol.SOURCE_*` that the board samples.
        transport: Carries the link's frames.
        sample_transport: Carries the source's samples to the board; None if it has its own.
        events: The frames and connection changes from `transport`.
    """

    def __init__(
        self,
        context: RunContext,
        source_type: int,
        transport: Transport,
        sample_transport: SerialTransport | None,
        events: TransportEventQueue,
    ) -> None:
        self._context = context
        self._writer = writer = context.writer
        self._transport = transport
        self._events = events
        # Given the same token again, a board goes on sampling, and offers the run's windows.
        stored_token = writer.get_metadata("source_token")
        self._source_token = stored_token or factory.create_source_token(source_type)
        self._indexer: WindowIndexer
        self._injector: SampleInjector | None = None
        self._aligner: WindowAligner | None = None
        if sample_transport:
            self._indexer = InjectedSampleIndexer(writer, context.source.window_count)
            self._endpoint = self._create_endpoint(None)
            self._injector = SampleInjector(
                self._endpoint, self._indexer, context.source, sample_transport, events
            )
        else:
            self._indexer = FreeRunningIndexer(writer, context.source.window_count)
            self._endpoint = self._create_endpoint(SensorMonitor(context).check_window)
            self._aligner = WindowAligner(self._endpoint, self._indexer, writer)
        self._endpoint.restore_analysis()
        self._backlog = BacklogTracker(context, self._indexer, transport.name)
        self._is_connected = False
        self._handshake_deadline_s = base.get_wall_time() + factory.HANDSHAKE_TIMEOUT_S
        self._disconnect_time_s: float | None = None
        self._rejection_reason: str | None = None
        self._min_pending_count: int | None = None
        self._drain_deadline_s = 0.0

    async def run(self) -> None:
        """Receive until the last window has closed and the board holds none of the run."""
        try:
            while not self._poll_completion(base.get_wall_time()):
                timeout_s = _POLL_INTERVAL_S
                if (deadline_s := self._endpoint.get_next_deadline()) is not None:
                    timeout_s = min(timeout_s, deadline_s - base.get_wall_time())
                await self._process_events(timeout_s)
            close_time_s = base.get_wall_time() + _CLOSE_DELAY_S
            while base.get_wall_time() < close_time_s:
                await self._process_events(close_time_s - base.get_wall_time())
        finally:
            # A failed run that received nothing must stay empty, so that its file is removed.
            if self._writer.get_last_received_window().window_index >= 0:
                self._endpoint.finish_run(base.get_wall_time())

    def _create_endpoint(self, on_window_received: WindowCallback | None) -> HostEndpoint:
        return HostEndpoint(
            self._context,
            self._indexer,
            keystore.load_key(self._transport.name),
            os.urandom,
            burst_timeout_s=factory.BURST_TIMEOUT_S,
            source_token=self._source_token,
            config_flags=AWAIT_SELECTION | PIPELINE_BACKFILL,
            on_window_received=on_window_received,
        )

    async def _process_events(self, timeout_s: float) -> None:
        """Wait up to `timeout_s` for events, handle them, and send the frames that are due."""
        endpoint = self._endpoint
        for time_s, event in await self._events.pop_events(timeout_s):
            if isinstance(event, ConnectionState):
                self._handle_connection_change(event, time_s)
            elif self._is_connected:
                self._handle_frame(event, time_s)
        now_s = base.get_wall_time()
        if self._aligner:
            self._aligner.begin_overdue_windows(now_s)
        if self._is_connected and endpoint.receiver.session is None:
            endpoint.receiver.handshake.ensure_started(now_s)
        self._check_handshake(now_s)
        outgoing = endpoint.poll_outgoing_frames(now_s)
        # The board deletes the windows that these frames acknowledge, so store them first.
        self._writer.commit()
        for frame in outgoing:
            await self._transport.send_frame(frame)

    def _handle_connection_change(self, state: ConnectionState, now_s: float) -> None:
        logger.debug("Transport to %s: %s", self._transport.name, state)
        self._is_connected = state is ConnectionState.CONNECTED
        self._endpoint.receiver.handle_disconnect()
        if self._is_connected:
            max_bytes = self._transport.max_frame_bytes
            self._endpoint.set_frame_bytes(min(self._context.settings.frame_bytes, max_bytes))
        if self._is_connected or not self._endpoint.latest_session:
            return
        if self._disconnect_time_s is None:
            self._disconnect_time_s = now_s
            if not isinstance(self._transport, SerialTransport):
                self._context.on_notice(
                    f"Lost {self._transport.name}; it logs its windows until it reconnects."
                )

    def _handle_frame(self, frame: bytes, now_s: float) -> None:
        endpoint = self._endpoint
        previous_session = endpoint.latest_session
        header = endpoint.parse_header(frame)
        if self._aligner and header:
            self._aligner.observe_symbol(frame, header, now_s)
        endpoint.receive_frame(frame, header, now_s)
        session = endpoint.latest_session
        if session and session is not previous_session:
            self._announce_session(session, previous_session, now_s)
            self._handle_session(session, now_s)
        if status := endpoint.pop_log_status():
            if self._aligner:
                self._aligner.handle_log_status(status)
            self._backlog.handle_status(endpoint.receiver, status, now_s)

    def _announce_session(
        self, session: SessionEstablished, previous: SessionEstablished | None, now_s: float
    ) -> None:
        name, on_notice = self._transport.name, self._context.on_notice
        if previous is None:
            on_notice(f"Connected to {name}.")
        elif self._disconnect_time_s is not None:
            on_notice(f"{name} is back after {now_s - self._disconnect_time_s:.0f} s.")
        self._disconnect_time_s = None

    def _handle_session(self, session: SessionEstablished, now_s: float) -> None:
        metadata = {"board": self._transport.name, "source_token": self._source_token}
        self._writer.set_metadata(metadata)
        self._backlog.handle_session(self._endpoint.receiver, session, now_s)
        if self._injector:
            self._injector.handle_session(session)
        if self._aligner:
            self._aligner.handle_session(session, now_s)

    def _check_handshake(self, now_s: float) -> None:
        name, handshake = self._transport.name, self._endpoint.receiver.handshake
        reason = factory.get_rejection_reason(handshake, name)
        if self._endpoint.latest_session:
            # A rejection is not authenticated, so it must not end a run that has begun.
            if reason and reason != self._rejection_reason:
                self._context.on_notice(reason)
            self._rejection_reason = reason
        elif reason:
            raise (AuthenticationError if handshake.is_key_rejected else DeviceError)(reason)
        elif now_s > self._handshake_deadline_s:
            raise DeviceError(factory.format_handshake_timeout(name))

    def _poll_completion(self, now_s: float) -> bool:
        """Return whether the run is complete, and extend the last interval while it drains."""
        endpoint, usage = self._endpoint, self._endpoint.usage
        if self._indexer.next_index < self._indexer.end_index or not endpoint.latest_session:
            return False
        if endpoint.has_pending_reply():
            return False
        has_interval_ended = now_s >= usage.close_time_s + usage.interval_count * WINDOW_S
        if self._context.meter and usage.interval_count == 1 and not has_interval_ended:
            # The meter must cover the whole of the last window's interval.
            return False
        pending_count = self._backlog.poll_pending_count(endpoint.receiver, now_s)
        if pending_count <= 0 or usage.single_shot_header:
            return True
        if self._min_pending_count is None or pending_count < self._min_pending_count:
            self._min_pending_count = pending_count
            self._drain_deadline_s = now_s + _DRAIN_TIMEOUT_S
        if has_interval_ended and usage.index is not None:
            if usage.interval_count == 1:
                self._context.on_notice(
                    f"Waiting for the windows that the board still holds ({pending_count})."
                )
            endpoint.extend_last_interval()
        return now_s > self._drain_deadline_s
