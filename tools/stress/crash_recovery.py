"""Kills a real host process at random times, or fills its disk, while a virtual XIAO streams.

After each crash, the run file must pass SQLite's integrity check, and the run is resumed. The board
deletes what the host acknowledges, so the run can end complete only if the host stored that first.
"""

import asyncio
import multiprocessing
import random
import sqlite3
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self, cast
from unittest import mock

import click

from pirlink.emulation.virtual_board.board import VirtualBoard
from pirlink.emulation.virtual_board.testbed import PORT, Testbed
from pirlink.emulation.virtual_board.virtual_time import VirtualTimeLoop
from pirlink.errors import PirlinkError
from pirlink.runner.run import run
from pirlink.samples import WINDOW_S
from pirlink.settings import Settings
from pirlink.transport.environment import get_environment, use_environment
from tools.markdown import write_table
from tools.stress import reconnection

# Longer than the product's interval, because each poll is a round trip between two processes.
_POLL_INTERVAL_S = 0.05
_MAX_UPTIME_S = 20.0
_MAX_DOWNTIME_S = 30.0
# About the time that the host takes to store a window. Kills are spread over this time.
_STORE_DURATION_S = 0.004
# A serial read of more than this many bytes indicates that a window is arriving.
_MIN_BURST_BYTES = 200
_BURST_KILL_PROBABILITY = 0.8
_PAGE_BYTES = 4096
_MAX_FREE_PAGES = 20
_ERROR_EXIT_CODE = 3

# Called after each serial read with the host's uptime in seconds and the number of bytes read.
# Returns whether to kill the host.
_ReadHook = Callable[[float, int], bool]


class _RemoteSerialPort:
    """The host process's serial port. Each call first advances the board to the host's time."""

    def __init__(self, pipe: Connection, loop: VirtualTimeLoop) -> None:
        self._pipe = pipe
        self._loop = loop

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        pass

    def read(self, size: int) -> Any:
        self._pipe.send((self._loop.time(), "read", size))
        return self._pipe.recv()

    def write(self, data: bytes) -> None:
        self._pipe.send((self._loop.time(), "write", data))


def _run_host(pipe: Connection, start_time_s: float, path: Path, window_count: int | None) -> None:
    """Start or resume the run at `path`, in virtual time. This is the child process's target."""
    loop = VirtualTimeLoop()
    environment = replace(
        get_environment(),
        get_wall_time=lambda: start_time_s + loop.time(),
        create_runner=lambda: asyncio.Runner(loop_factory=lambda: loop),
        open_port=lambda *args, **kwargs: cast(Any, _RemoteSerialPort(pipe, loop)),
    )
    mock.patch("pirlink.transport.serial._POLL_INTERVAL_S", _POLL_INTERVAL_S).start()
    settings = Settings("sensors", f"serial:{PORT}", windows=window_count, rhythm=False)
    try:
        with use_environment(environment):
            run(settings, path, resume=path.exists())
    except PirlinkError:
        sys.exit(_ERROR_EXIT_CODE)


@dataclass(frozen=True)
class CrashTestResult:
    """The outcome of `run_crash_test`.

    Attributes:
        window_count: The length of the finished run.
        lost_count: Windows that the finished run lacks.
        is_contiguous: Whether the finished run has every sample, in order.
    """

    window_count: int
    lost_count: int
    is_contiguous: bool


class _CrashTest:
    """Connects a sequence of host processes to one virtual board and one run file."""

    def __init__(self, testbed: Testbed, board: VirtualBoard, path: Path, seed: int) -> None:
        self._testbed = testbed
        self._board = board
        self._path = path
        self._filler_path = path.with_name("filler")
        self._rng = random.Random(seed)
        testbed.wait_until_booted(board)
        testbed.advance_time(2)

    def crash_by_signal(self) -> None:
        """Run a host until SIGKILL. An idle host has nothing to lose, so most kills hit a burst."""
        min_uptime_s = self._rng.uniform(0, _MAX_UPTIME_S)
        waits_for_burst = self._rng.random() < _BURST_KILL_PROBABILITY

        def should_kill(uptime_s: float, byte_count: int) -> bool:
            is_burst = byte_count > _MIN_BURST_BYTES
            return uptime_s > min_uptime_s and (is_burst or not waits_for_burst)

        self._serve_host(should_kill)

    def crash_by_full_disk(self) -> None:
        """Run a host, fill its disk at a random time, and wait for it to exit with an error."""
        fill_time_s = self._rng.uniform(3, _MAX_UPTIME_S)

        def fill_disk_when_due(uptime_s: float, byte_count: int) -> bool:
            if uptime_s > fill_time_s and not self._filler_path.exists():
                self._fill_disk()
            return False

        if (exit_code := self._serve_host(fill_disk_when_due)) != _ERROR_EXIT_CODE:
            raise AssertionError(f"Expected a PirlinkError on a full disk, got exit {exit_code}.")

    def check_run_file(self) -> None:
        if self._path.exists():
            with closing(sqlite3.connect(self._path)) as database:
                if (result := database.execute("PRAGMA integrity_check").fetchone()[0]) != "ok":
                    raise AssertionError(f"The run file is damaged: {result}")

    def wait_for_restart(self) -> None:
        """Free the disk, and let the board run without a host for a random time."""
        self._filler_path.unlink(missing_ok=True)
        self._testbed.advance_time(self._rng.uniform(0, _MAX_DOWNTIME_S))

    def finish_run(self) -> int:
        """Resume the run and let it end normally. Return its number of windows."""
        window_count = int(self._testbed.loop.time() / WINDOW_S) + 1
        if exit_code := self._serve_host(lambda uptime_s, byte_count: False, window_count):
            raise AssertionError(f"The resumed run failed with exit code {exit_code}.")
        return window_count

    def _fill_disk(self) -> None:
        """Use all free space except a random number of pages."""
        with suppress(OSError), self._filler_path.open("wb", buffering=0) as file:
            while file.write(bytes(16 * _PAGE_BYTES)):
                pass
        free_bytes = _PAGE_BYTES * self._rng.randrange(_MAX_FREE_PAGES)
        with self._filler_path.open("r+b") as file:
            file.truncate(max(0, self._filler_path.stat().st_size - free_bytes))

    def _serve_host(self, on_read: _ReadHook, window_count: int | None = None) -> int | None:
        """Relay one host process's serial I/O until it exits, and return its exit code."""
        testbed, context = self._testbed, multiprocessing.get_context("fork")
        start_time_s, port = testbed.loop.time(), self._board.console.open_port(PORT)
        parent_pipe, child_pipe = context.Pipe()
        arguments = child_pipe, testbed.epoch_s + start_time_s, self._path, window_count
        process = context.Process(target=_run_host, args=arguments)
        process.start()
        child_pipe.close()
        # Read the pipe to its end, so that the host's last writes still reach the board.
        with port, parent_pipe, suppress(EOFError, ConnectionError):
            while True:
                uptime_s, operation, argument = parent_pipe.recv()
                testbed.advance_time(max(0, start_time_s + uptime_s - testbed.loop.time()))
                if operation == "write":
                    port.write(argument)
                    continue
                data = port.read(argument)
                parent_pipe.send(data)
                if on_read(uptime_s, len(data)):
                    time.sleep(self._rng.uniform(0, _STORE_DURATION_S))
                    process.kill()
        process.join()
        testbed.advance_time(0.5)
        return process.exitcode


def run_crash_test(
    output_directory: Path, crash_count: int, seed: int = 0, fill_disk: bool = False
) -> CrashTestResult:
    """Crash a run in `output_directory` `crash_count` times, by SIGKILL or with `fill_disk`."""
    path = output_directory / "run.db"
    with Testbed() as testbed:
        board = testbed.add_board()
        test = _CrashTest(testbed, board, path, seed)
        crash_host = test.crash_by_full_disk if fill_disk else test.crash_by_signal
        for _ in range(crash_count):
            crash_host()
            test.check_run_file()
            test.wait_for_restart()
        window_count = test.finish_run()
        verification = reconnection.verify_run(board, path)
    lost_count = window_count - verification.windows_delivered
    is_contiguous = not lost_count and all(verification.is_contiguous.values())
    return CrashTestResult(window_count, lost_count, is_contiguous)


@click.command(help=__doc__)
@click.option("--crashes", "crash_count", default=200, help="The number of crashes.")
@click.option("--seed", default=0, help="The seed of the crash times.")
@click.option(
    "--fill",
    "fill_directory",
    type=click.Path(exists=True, file_okay=False),
    help="Fill this directory's file system instead of killing the host. Use a small one.",
)
def main(crash_count: int, seed: int, fill_directory: str | None) -> None:
    with tempfile.TemporaryDirectory(dir=fill_directory) as output_directory:
        result = run_crash_test(Path(output_directory), crash_count, seed, bool(fill_directory))
    rows = {
        "Crashes": f"{crash_count:,}",
        "Windows": f"{result.window_count:,}",
        "Acknowledged windows missing": f"{result.lost_count:,}",
        "Samples complete and contiguous": "yes" if result.is_contiguous else "no",
    }
    table_name = "crash-recovery-full-disk" if fill_directory else "crash-recovery-kill"
    write_table(table_name, ("Metric", "Value"), rows.items())
    sys.exit(result.lost_count > 0 or not result.is_contiguous)


if __name__ == "__main__":
    main()
