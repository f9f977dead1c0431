"""A session that reads or discards a board's log, and leaves its sampling undisturbed."""

import dataclasses
import os
from collections.abc import Callable

from pirlink import keystore
from pirlink.errors import AuthenticationError, DeviceError
from pirlink.receiver import Receiver, SessionEstablished, WindowReceived
from pirlink.receiver.events import LogStatus
from pirlink.settings import Settings
from pirlink.transport import base, factory
from pirlink.transport.base import ConnectionState, Transport, TransportEventQueue
from pirnode.wire import session_config

_FLAGS = (
    session_config.AWAIT_SELECTION | session_config.PIPELINE_BACKFILL | session_config.KEEP_SOURCE
)
_POLL_INTERVAL_S = 0.5
_STATUS_INTERVAL_S = 1.0
# Give up after this long without a window, or without a status that shows an erase in progress.
_STALL_TIMEOUT_S = 120.0


class SyncSession:
    """Sends one log request at a time, and repeats it after a reconnection.

    Args:
        settings: The device's settings.
        transport: A transport that has connected once.
        events: Its events.
        store_windows: Must store the windows durably, since the board then deletes them.

    Attributes:
        boot_id: The board's current boot.
    """

    def __init__(
        self,
        settings: Settings,
        transport: Transport,
        events: TransportEventQueue,
        store_windows: Callable[[list[WindowReceived]], None],
    ) -> None:
        self._settings = settings
        self._transport = transport
        self._events = events
        self._store_windows = store_windows
        key = keystore.load_key(transport.name)
        self._receiver = Receiver(key, self._encode_config(), os.urandom, factory.BURST_TIMEOUT_S)
        self._is_connected = False
        self._deadline_s = base.get_wall_time() + factory.HANDSHAKE_TIMEOUT_S
        self.boot_id = b""

    async def run_request(
        self, request: bytes, is_done: Callable[[LogStatus], bool] = lambda status: True
    ) -> LogStatus:
        """Repeat `request`, and receive windows, until a status satisfies `is_done`.

        Raises:
            AuthenticationError: The board rejected the key.
            DeviceError: The board stopped answering.
        """
        receiver = self._receiver
        receiver.start_log_request(request, base.get_wall_time())
        if self.boot_id:
            self._extend_deadline()
        while True:
            status = await self._exchange_frames(request)
            if status and is_done(status):
                return status
            if status:
                receiver.start_log_request(request, base.get_wall_time() + _STATUS_INTERVAL_S)
                if status.is_erasing and not status.selected_count:
                    self._extend_deadline()
            self._check_progress()

    async def _exchange_frames(self, request: bytes) -> LogStatus | None:
        """Handle the events of one wait, send the frames that are due, and return any status."""
        receiver, timeout_s = self._receiver, _POLL_INTERVAL_S
        if (deadline_s := receiver.get_next_deadline()) is not None:
            timeout_s = min(timeout_s, deadline_s - base.get_wall_time())
        status, windows = None, []
        for time_s, item in await self._events.pop_events(timeout_s):
            if isinstance(item, ConnectionState):
                self._is_connected = item is ConnectionState.CONNECTED
                receiver.set_config(self._encode_config())
                continue
            for event in receiver.receive_frame(item, time_s) if self._is_connected else ():
                if isinstance(event, SessionEstablished):
                    if not self.boot_id:
                        self._extend_deadline()
                    self.boot_id, status = event.boot_id, None
                    receiver.start_log_request(request, time_s)
                elif isinstance(event, LogStatus):
                    status = event
                else:
                    windows.append(event)
        if windows:
            self._store_windows(windows)
            self._extend_deadline()
        now_s = base.get_wall_time()
        if self._is_connected and receiver.session is None:
            receiver.handshake.ensure_started(now_s)
        for frame in receiver.poll_frames(now_s):
            await self._transport.send_frame(frame)
        return status

    def _encode_config(self) -> bytes:
        settings = dataclasses.replace(self._settings, frame=self._transport.max_frame_bytes)
        config = settings.encode_session_config(False)
        return session_config.add_flags(config, _FLAGS)

    def _extend_deadline(self) -> None:
        self._deadline_s = base.get_wall_time() + _STALL_TIMEOUT_S

    def _check_progress(self) -> None:
        name, handshake = self._transport.name, self._receiver.handshake
        is_overdue = base.get_wall_time() > self._deadline_s
        if self.boot_id and is_overdue:
            raise DeviceError(
                f"{name} has sent nothing for {_STALL_TIMEOUT_S:g} s; bring it closer, and run "
                "`pirlink sync` again to continue."
            )
        if not self.boot_id and (reason := factory.get_rejection_reason(handshake, name)):
            raise (AuthenticationError if handshake.is_key_rejected else DeviceError)(reason)
        if is_overdue:
            raise DeviceError(factory.format_handshake_timeout(name))
