"""An authenticated session that sends commands to a board, and acknowledges no window."""

import asyncio
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pirboards import protocol
from pirlink import keystore
from pirlink.errors import AuthenticationError, DeviceError
from pirlink.receiver.handshake import Handshake
from pirlink.receiver.session_keys import SessionKeys
from pirlink.settings import Settings
from pirlink.transport import base, factory
from pirlink.transport.base import ConnectionState, Transport, TransportEventQueue
from pirlink.transport.link_status import LinkStatus
from pirnode.wire import frames

_POLL_INTERVAL_S = 0.1
_HANDSHAKE_RETRY_INTERVAL_S = 1.0


class CommandSession:
    """A blocking interface. The transport's event loop runs only during its calls."""

    def __init__(
        self,
        runner: asyncio.Runner,
        transport: Transport,
        events: TransportEventQueue,
        keys: SessionKeys,
    ) -> None:
        self._runner = runner
        self._transport = transport
        self._events = events
        self._keys = keys

    @property
    def frame_bytes(self) -> int:
        """The largest frame that the board can send on this connection."""
        return self._transport.max_frame_bytes

    def read_link_status(self) -> LinkStatus | None:
        """Return the BLE connection's parameters, or None if the board reports none."""
        return self._runner.run(self._transport.read_link_status())

    def send_command(self, payload: bytes, kind: int = frames.COMMAND) -> None:
        """Send `payload`, of at most 9 bytes, in one authenticated frame of type `kind`."""
        self._runner.run(self._transport.send_frame(self._keys.build_frame(kind, payload)))

    def receive_frames(
        self, timeout_s: float, until: Callable[[bytes], bool] | None = None
    ) -> list[bytes]:
        """Return the frames received within `timeout_s`, or until one satisfies `until`.

        Raises:
            DeviceError: The connection was lost.
        """
        received_frames: list[bytes] = []
        deadline_s = base.get_wall_time() + timeout_s
        while (remaining_s := deadline_s - base.get_wall_time()) > 0:
            events = [event for _, event in self._runner.run(self._events.pop_events(remaining_s))]
            if ConnectionState.DISCONNECTED in events:
                raise DeviceError(f"The connection to {self._transport.name} was lost; try again.")
            new_frames = [event for event in events if isinstance(event, bytes)]
            received_frames += new_frames
            if until and any(map(until, new_frames)):
                break
        return received_frames


@contextmanager
def open_command_session(device: str) -> Iterator[CommandSession]:
    """Connect to `device`, which is `ble[:NAME]` or `serial[:PORT]`, and authenticate.

    Raises:
        AuthenticationError: The board's key is missing or was rejected.
        DeviceError: The board was not found, or did not complete the handshake.
    """
    packed_config = Settings(device=device).encode_session_config(False, protocol.SOURCE_SENSORS)
    transport, events = factory.create_transport(device), TransportEventQueue()
    with base.create_runner() as runner:
        try:
            keys = runner.run(_perform_handshake(transport, events, packed_config))
            yield CommandSession(runner, transport, events, keys)
        finally:
            runner.run(events.close())


async def _perform_handshake(
    transport: Transport, events: TransportEventQueue, packed_config: bytes
) -> SessionKeys:
    events.start_task(transport.maintain_connection(events))
    await events.wait_until_connected()
    key = keystore.load_key(transport.name)
    handshake = Handshake(key, packed_config, os.urandom, _HANDSHAKE_RETRY_INTERVAL_S)
    deadline_s = base.get_wall_time() + factory.HANDSHAKE_TIMEOUT_S
    while base.get_wall_time() < deadline_s:
        for time_s, event in await events.pop_events(_POLL_INTERVAL_S):
            if event is ConnectionState.CONNECTED:
                handshake.start(time_s)
            elif isinstance(event, bytes) and event:
                result = handshake.receive_frame(event, time_s)
                if result:
                    return result[0]
        if reason := factory.get_rejection_reason(handshake, transport.name):
            raise AuthenticationError(reason) if handshake.is_key_rejected else DeviceError(reason)
        for frame in handshake.poll_frames(base.get_wall_time()):
            await transport.send_frame(frame)
    raise DeviceError(factory.format_handshake_timeout(transport.name))
