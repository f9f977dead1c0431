"""Serves a virtual board's USB console on a pseudo-terminal, in real time, for other processes."""

import os
import select
import tempfile
import threading
import time
import tty
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from pirlink.emulation.virtual_board.board import VirtualBoard
from pirlink.emulation.virtual_board.testbed import Testbed
from pirlink.samples import Source

_POLL_INTERVAL_S = 0.005
# If the computer cannot keep up, virtual time falls behind instead of advancing by more than this.
_MAX_STEP_S = 0.1
_READ_BYTES = 4096


class PtyServer:
    """Runs `board`, and keeps `path` a symbolic link to its serial port.

    As with a real board, the port disappears at each reset, and a new one appears afterwards.
    """

    def __init__(self, testbed: Testbed, board: VirtualBoard, path: Path) -> None:
        self._testbed, self._board, self.path = testbed, board, path
        self._master_fd: int | None = None
        self._boot_count = 0
        self._unsent_output = b""

    def serve(self, stop_event: threading.Event) -> None:
        """Run the board until `stop_event` is set, or until the board has a fault."""
        board, last_time_s = self._board, time.monotonic()
        try:
            while not (stop_event.is_set() or board.chip.faults):
                self.update_port()
                has_exchanged = self._exchange_bytes()
                # Nothing depends on the time at the REPL, so flash erases need not take real time.
                is_hurried = board.runtime.stage == "repl" and (
                    has_exchanged or not board.chip.cpu.is_asleep
                )
                if not is_hurried:
                    self._wait_for_input()
                    self._exchange_bytes()
                now_s = time.monotonic()
                step_s = _POLL_INTERVAL_S if is_hurried else now_s - last_time_s
                self._testbed.advance_time(min(step_s, _MAX_STEP_S))
                last_time_s = now_s
        finally:
            self._remove_port()

    def update_port(self) -> None:
        """Create or remove the pseudo-terminal, following the board's USB state."""
        board = self._board
        if not board.console.is_attached or board.chip.boot_count != self._boot_count:
            self._remove_port()
        if board.console.is_attached and self._master_fd is None:
            self._master_fd, slave_fd = os.openpty()
            self._boot_count = board.chip.boot_count
            tty.setraw(slave_fd)
            os.set_blocking(self._master_fd, False)
            self.path.symlink_to(os.ttyname(slave_fd))
            os.close(slave_fd)

    def _remove_port(self) -> None:
        if self._master_fd is not None:
            self.path.unlink(missing_ok=True)
            os.close(self._master_fd)
            self._master_fd, self._unsent_output = None, b""

    def _wait_for_input(self) -> None:
        # A pseudo-terminal that no program has open is always readable.
        fds = [self._master_fd] if self._master_fd is not None and self._board.console.port else []
        select.select(fds, [], [], _POLL_INTERVAL_S)

    def _exchange_bytes(self) -> bool:
        """Copy the waiting bytes in both directions, and return whether there were any."""
        console, received = self._board.console, b""
        if self._master_fd is None:
            return False
        try:
            with suppress(BlockingIOError):
                received = os.read(self._master_fd, _READ_BYTES)
        except OSError:
            # No program has the port open.
            console.port = None
            return False
        port = console.port or console.open_port(str(self.path))
        if received:
            port.write(received)
        output = self._unsent_output = self._unsent_output or port.read(_READ_BYTES)
        with suppress(OSError):
            self._unsent_output = output[os.write(self._master_fd, output) :]
        return bool(received or output)


@contextmanager
def open_server(source: Source | None = None, **options: Any) -> Iterator[PtyServer]:
    """Boot a board that has MicroPython but no firmware, and yield a server that has its port.

    `options` are those of `Testbed.add_board`.

    Raises:
        DeviceError: On exit, if the board had a fault.
    """
    with tempfile.TemporaryDirectory(prefix="pirlink-") as directory, closing(Testbed()) as testbed:
        board = testbed.add_board(source, is_flashed=False, **options)
        # Sessions of this board can share a key, so they must not share their random numbers.
        board.chip.rng.seed()
        testbed.wait_until_booted(board)
        server = PtyServer(testbed, board, Path(directory, "port"))
        server.update_port()
        yield server


@contextmanager
def serve_board(source: Source | None = None, **options: Any) -> Iterator[str]:
    """Like `open_server`, but serve in a thread, and yield the path of the port."""
    stop_event = threading.Event()
    with open_server(source, **options) as server, ThreadPoolExecutor(1) as executor:
        future = executor.submit(server.serve, stop_event)
        try:
            yield str(server.path)
        finally:
            stop_event.set()
            future.result()
