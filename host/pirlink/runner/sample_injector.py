"""Hardware in the loop: sends a source's samples to a board over serial, in real time."""

import asyncio
import itertools

from pirlink.pipeline.endpoint import HostEndpoint
from pirlink.pipeline.window_indexer import WindowIndexer
from pirlink.receiver import SessionEstablished
from pirlink.runner.sample_messages import encode_window_messages
from pirlink.samples import WINDOW_S, Source
from pirlink.transport import base
from pirlink.transport.base import TransportEventQueue
from pirlink.transport.serial import SerialTransport

# Short messages are rarely corrupted on a noisy line, and do not delay feedback frames.
_MAX_MESSAGE_BYTES = 244
# Lets the board transmit a window before it has to receive the next one's samples.
_TRANSMIT_PAUSE_S = WINDOW_S / 4


class SampleInjector:
    """Uploads each window in advance, and closes one every `WINDOW_S` seconds."""

    def __init__(
        self,
        endpoint: HostEndpoint,
        indexer: WindowIndexer,
        source: Source,
        transport: SerialTransport,
        events: TransportEventQueue,
    ) -> None:
        self._endpoint = endpoint
        self._indexer = indexer
        self._source = source
        self._transport = transport
        self._events = events
        self._boot_id: bytes | None = None
        self._task: asyncio.Task[None] | None = None

    def handle_session(self, session: SessionEstablished) -> None:
        """Start injecting at the board's next window, unless `session` continues the same boot."""
        if session.boot_id != self._boot_id:
            self._boot_id = session.boot_id
            if self._task:
                self._task.cancel()
            self._task = self._events.start_task(self._inject_windows(session))

    async def _inject_windows(self, session: SessionEstablished) -> None:
        first_window_number = session.next_window_number
        endpoint, loop = self._endpoint, asyncio.get_running_loop()
        first_index = self._indexer.get_index(first_window_number)
        windows = itertools.islice(self._source.windows(), first_index, None)
        close_time_s = 0.0
        for window_number, window in enumerate(windows, first_window_number):
            *sample_messages, close_message = encode_window_messages(
                self._source,
                window,
                window_number > session.first_window_number,
                endpoint.battery_percent,
                _MAX_MESSAGE_BYTES,
            )
            for message_index, message in enumerate(sample_messages):
                await self._transport.send_samples(window_number, message_index, message)
            close_time_s = max(close_time_s, loop.time())
            await asyncio.sleep(close_time_s - loop.time())
            index = self._indexer.get_index(window_number)
            if index >= self._indexer.next_index:
                endpoint.begin_window(index, base.get_wall_time())
            endpoint.record_reference(index, window)
            await self._transport.send_samples(window_number, len(sample_messages), close_message)
            close_time_s += WINDOW_S
            await asyncio.sleep(_TRANSMIT_PAUSE_S)
