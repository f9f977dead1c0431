"""The transport interface, its event queue, and access to the clock and the event loop."""

import asyncio
import enum
from collections.abc import Coroutine
from typing import Any, NoReturn, Protocol

from pirlink.transport.environment import get_environment
from pirlink.transport.link_status import LinkStatus

_CONNECT_POLL_S = 60.0


def get_wall_time() -> float:
    """Return the Unix time in seconds. Unlike the monotonic clock, it advances during suspend."""
    return get_environment().get_wall_time()


def create_runner() -> asyncio.Runner:
    """Return the runner for a session's event loop."""
    return get_environment().create_runner()


def raise_if_cancelling() -> None:
    """Raise CancelledError if the current task has a pending cancellation request.

    Call this after catching an I/O error: an error raised by cleanup code replaces the
    CancelledError that caused the cleanup, and a retry loop would then never end.
    """
    task = asyncio.current_task()
    if task and task.cancelling():
        raise asyncio.CancelledError


class ConnectionState(enum.Enum):
    CONNECTED = enum.auto()
    DISCONNECTED = enum.auto()


# The wall time, and either a received frame or a new connection state.
TransportEvent = tuple[float, bytes | ConnectionState]


class TransportEventQueue:
    """Queues transport events, and owns the background tasks, whose errors it re-raises."""

    def __init__(self) -> None:
        self._events: list[TransportEvent] = []
        self._wakeup = asyncio.Event()
        self._tasks: list[asyncio.Task[Any]] = []

    def put_event(self, event: bytes | ConnectionState) -> None:
        """Append `event`, with the current wall time."""
        self._events.append((get_wall_time(), event))
        self._wakeup.set()

    def start_task(self, coroutine: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Run `coroutine` in the background, until it ends or the queue is closed."""
        task = asyncio.create_task(coroutine)
        task.add_done_callback(lambda _: self._wakeup.set())
        self._tasks.append(task)
        return task

    async def pop_events(self, timeout_s: float) -> list[TransportEvent]:
        """Remove and return all events, waiting up to `timeout_s` if there are none.

        Raises:
            Exception: The error of a failed task, once every earlier event has been returned.
        """
        timer = asyncio.get_running_loop().call_later(max(timeout_s, 0), self._wakeup.set)
        await self._wakeup.wait()
        timer.cancel()
        events, self._events = self._events, []
        if not events:
            self._wakeup.clear()
            for task in [task for task in self._tasks if task.done()]:
                self._tasks.remove(task)
                if not task.cancelled():
                    task.result()
        return events

    async def wait_until_connected(self) -> None:
        """Wait for the first event, which follows the first connection, and leave it queued."""
        while not (events := await self.pop_events(_CONNECT_POLL_S)):
            pass
        self._events[:0] = events

    async def close(self) -> None:
        """Cancel the background tasks, and wait until they have ended."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)


class Transport(Protocol):
    """A connection to one board.

    Attributes:
        name: The board's name. It is set before the first CONNECTED event.
        max_frame_bytes: The largest frame that the board can send on the latest connection. It is
            set before each CONNECTED event.
    """

    name: str
    max_frame_bytes: int

    async def maintain_connection(self, events: TransportEventQueue) -> NoReturn:
        """Connect, reconnect after each disconnection, and put frames and states in `events`.

        Raises:
            DeviceError: The board cannot be reached, and retrying would not help.
        """

    async def send_frame(self, frame: bytes) -> None:
        """Send `frame`, or drop it if that fails: the protocol retransmits where necessary."""

    async def read_link_status(self) -> LinkStatus | None:
        """Return the BLE connection's current parameters, or None if the board reports none.

        Raises:
            DeviceError: The board is not connected, or did not respond.
        """
