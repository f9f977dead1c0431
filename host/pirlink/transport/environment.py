"""The clock, event loop, serial ports and Bluetooth adapter that the transports use.

By default they are this computer's. A virtual board supplies its own with `use_environment`.
"""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import serial
    from bleak.backends.client import BaseBleakClient
    from bleak.backends.scanner import BaseBleakScanner

    from pirlink.board_models import BoardModel


@dataclass(frozen=True)
class HostEnvironment:
    """The transports' access to the outside. None selects the operating system's implementation.

    Attributes:
        get_wall_time: Returns the Unix time in seconds.
        create_runner: Returns the runner for a session's event loop.
        open_port: Replaces `serial.Serial`, and takes its arguments.
        list_board_ports: Returns the model of the board on each serial port.
        scanner_backend: The class behind `bleak.BleakScanner`.
        client_backend: The class behind `bleak.BleakClient`.
    """

    get_wall_time: Callable[[], float] = time.time
    create_runner: Callable[[], asyncio.Runner] = asyncio.Runner
    open_port: "Callable[..., serial.Serial] | None" = None
    list_board_ports: "Callable[[], dict[str, BoardModel]] | None" = None
    scanner_backend: "type[BaseBleakScanner] | None" = None
    client_backend: "type[BaseBleakClient] | None" = None


_SYSTEM_ENVIRONMENT = HostEnvironment()
_environment = ContextVar("environment", default=_SYSTEM_ENVIRONMENT)


def get_environment() -> HostEnvironment:
    return _environment.get()


@contextmanager
def use_environment(environment: HostEnvironment) -> Iterator[None]:
    """Make the transports of the current context use `environment`."""
    token = _environment.set(environment)
    try:
        yield
    finally:
        _environment.reset(token)
