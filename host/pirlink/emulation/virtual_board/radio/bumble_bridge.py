"""Joins the modelled link to a Bumble device, which the host's Bumble adapter connects to.

Bumble carries advertisements and ATT PDUs without delay or loss; `LinkLayer` adds both.
"""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from bumble.att import ATT_CID
from bumble.core import BaseBumbleError
from bumble.device import Connection, Device


class BumbleBridge:
    """The board's presence on a Bumble link. Its methods may be called from any model.

    Attributes:
        connection: Bumble's connection, which lasts until the central sees it end.
        on_connected: Called when a central has connected.
        on_disconnected: Called when `connection` has ended.
        on_pdu: Called with each ATT PDU that the central sends.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop, device: Device) -> None:
        self.connection: Connection | None = None
        self.on_connected: Callable[[], object] = lambda: None
        self.on_disconnected: Callable[[], object] = lambda: None
        self.on_pdu: Callable[[bytes], object] = lambda pdu: None
        self._loop = loop
        self._device = device
        self._advertisement: tuple[bytes, float] | None = None
        self._task_lock = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        device.on("connection", self._handle_connection)
        device.l2cap_channel_manager.register_fixed_channel(
            ATT_CID, lambda _, pdu: self.on_pdu(bytes(pdu))
        )

    def set_advertisement(self, advertisement: tuple[bytes, float] | None) -> None:
        """Advertise the given data at the given interval in seconds, or stop if None."""
        if advertisement != self._advertisement:
            self._advertisement = advertisement
            self._queue_task(self._update_advertising())

    def send_pdu(self, pdu: bytes) -> None:
        self._loop.call_soon(self._send_pdu, self.connection, pdu)

    def disconnect(self, delay_s: float = 0.0) -> None:
        """Make the central see the current connection end after `delay_s`."""
        connection = self.connection
        self._loop.call_later(delay_s, lambda: self._queue_task(self._disconnect(connection)))

    def _send_pdu(self, connection: Connection | None, pdu: bytes) -> None:
        if connection and connection is self.connection:
            connection.send_l2cap_pdu(ATT_CID, pdu)

    def _queue_task(self, coroutine: Coroutine[Any, Any, None]) -> None:
        """Run a Bumble call after all those that were queued earlier."""

        async def run_serialized() -> None:
            async with self._task_lock:
                await coroutine

        task = self._loop.create_task(run_serialized())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _disconnect(self, connection: Connection | None) -> None:
        if connection and connection is self.connection:
            with suppress(BaseBumbleError):
                await connection.disconnect()

    async def _update_advertising(self) -> None:
        if self._device.is_advertising:
            await self._device.stop_advertising()
        if self._advertisement and not self.connection:
            data, interval_s = self._advertisement
            await self._device.start_advertising(
                advertising_data=data,
                advertising_interval_min=1000 * interval_s,
                advertising_interval_max=1000 * interval_s,
            )

    def _handle_connection(self, connection: Connection) -> None:
        self.connection = connection
        connection.on("disconnection", lambda _: self._handle_disconnection())
        self.on_connected()

    def _handle_disconnection(self) -> None:
        self.connection = None
        self._queue_task(self._update_advertising())
        self.on_disconnected()
