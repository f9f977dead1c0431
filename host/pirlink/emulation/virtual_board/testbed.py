"""Connects the unmodified host code to virtual boards, on one virtual clock."""

import asyncio
import errno
import secrets
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self, cast

import serial
from bumble.device import Device
from bumble.link import LocalLink

from pirlink import keystore
from pirlink.board_models import BoardModel
from pirlink.emulation.virtual_board.bleak_backend import Adapter, create_bumble_device
from pirlink.emulation.virtual_board.board import BoardOptions, VirtualBoard
from pirlink.emulation.virtual_board.cpu import HardwareFault
from pirlink.emulation.virtual_board.virtual_time import SharedLoopRunner, VirtualTimeLoop
from pirlink.errors import DeviceError
from pirlink.samples import Source
from pirlink.sources import open_source
from pirlink.transport.environment import HostEnvironment, use_environment

_PORT_PREFIX = "/dev/ttyVIRTUAL"
# The serial port of the first board.
PORT = f"{_PORT_PREFIX}0"
_FIRST_SERIAL_NUMBER = 0xA0001
_DEFAULT_WINDOW_COUNT = 8
_BOOT_TIMEOUT_S = 30.0
_POLL_INTERVAL_S = 0.05


class Testbed:
    """A context manager within which pirlink finds virtual boards instead of real ones.

    Inside the block, `pirlink.run` and the other calls that use a board get this testbed's clock,
    Bluetooth adapter, serial ports and temporary key store. Time passes only during those calls,
    `advance_time` and `wait_until`. Other threads are not affected.

    Args:
        epoch_s: The wall time at which the virtual clock reads 0; by default the present.

    Attributes:
        boards: The boards, in the order in which they were added.
        adapter: The host's Bluetooth adapter.
        loop: The event loop, whose `time()` is the virtual clock.

    Raises:
        DeviceError: On exit, if a board has a fault in `chip.faults`, or a callback has failed.
    """

    # pytest would collect the class, because its name starts with "Test".
    __test__ = False

    def __init__(self, epoch_s: float | None = None) -> None:
        self.epoch_s = time.time() if epoch_s is None else epoch_s
        self.loop = VirtualTimeLoop(self.epoch_s)
        self.boards: list[VirtualBoard] = []
        self._radio_link = LocalLink()
        self._exit_stack = ExitStack()
        self._loop_errors: list[str] = []
        self.adapter = Adapter(self.create_ble_device())
        self.loop.set_exception_handler(self._record_loop_error)

    def __enter__(self) -> Self:
        environment = HostEnvironment(
            get_wall_time=lambda: self.epoch_s + self.loop.time(),
            create_runner=lambda: SharedLoopRunner(loop_factory=lambda: self.loop),
            open_port=self._open_port,
            list_board_ports=self._list_board_ports,
            scanner_backend=self.adapter.scanner_class,
            client_backend=self.adapter.client_class,
        )
        key_directory = self._exit_stack.enter_context(tempfile.TemporaryDirectory())
        self._exit_stack.enter_context(keystore.use_key_directory(Path(key_directory)))
        self._exit_stack.enter_context(use_environment(environment))
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Switch the boards off, and raise the error of a board's fault or a failed callback."""
        self._exit_stack.close()
        for board in self.boards:
            board.chip.power_off()
        self.loop.shut_down()
        for board in self.boards:
            if board.chip.faults:
                raise DeviceError(
                    f"The virtual board {board.name} halted ({board.chip.faults[0]}); a real board "
                    "would fail too, unless the model lacks that feature."
                )
        if self._loop_errors:
            raise DeviceError(f"A callback of the testbed failed ({self._loop_errors[0]}).")

    def add_board(
        self,
        source: Source | None = None,
        *,
        is_flashed: bool = True,
        is_plugged_in: bool | None = None,
        policy_text: str = "",
        source_overrides: Mapping[str, str] | None = None,
        files: Mapping[str, bytes | None] | None = None,
        **options: Any,
    ) -> VirtualBoard:
        """Add a board and switch it on. It boots as soon as time passes.

        Args:
            source: What its sensors measure, and its clip. By default, 8 synthetic windows.
            is_flashed: Whether it has the firmware, and the key store its key.
            is_plugged_in: Whether it has a USB cable. By default only the first board has.
            policy_text: The source of a user's policy to flash.
            source_overrides: Replacements for firmware source files, by path.
            files: Files to write afterwards, such as another main.py. None deletes a file.
            **options: The fields of `BoardOptions`.
        """
        source = source or open_source("synthetic", windows=_DEFAULT_WINDOW_COUNT)
        serial_number = _FIRST_SERIAL_NUMBER + len(self.boards)
        board = VirtualBoard(
            self.loop, self.create_ble_device(), serial_number, source, BoardOptions(**options)
        )
        if is_flashed:
            key = secrets.token_bytes(keystore.KEY_BYTES)
            keystore.save_key(board.name, key)
            board.install_firmware(key, policy_text, source_overrides)
        if files:
            board.flash.write_files(files)
        if not self.boards if is_plugged_in is None else is_plugged_in:
            board.console.plug_cable()
        self.boards.append(board)
        board.chip.power_on()
        return board

    def get_port(self, board: VirtualBoard) -> str:
        """Return the name of the board's serial port."""
        return f"{_PORT_PREFIX}{self.boards.index(board)}"

    def create_ble_device(self) -> Device:
        """Return a new Bumble device that is in range of the others."""
        return self.loop.run_until_complete(create_bumble_device(self._radio_link))

    def call_later(self, delay_s: float, callback: Callable[[], object]) -> None:
        """Call `callback` after `delay_s` of virtual time, even in the middle of a run."""
        self.loop.call_later(delay_s, callback)

    def advance_time(self, duration_s: float) -> None:
        """Run the boards for `duration_s` of virtual time."""
        self.loop.run_until_complete(asyncio.sleep(duration_s))

    def wait_until(self, condition: Callable[[], object], timeout_s: float) -> None:
        """Run the boards until `condition()` is true, or raise TimeoutError."""
        deadline_s = self.loop.time() + timeout_s
        while not condition():
            if self.loop.time() >= deadline_s:
                raise TimeoutError(f"The condition was still false after {timeout_s:g} s.")
            self.advance_time(_POLL_INTERVAL_S)

    def wait_until_booted(self, board: VirtualBoard) -> None:
        """Run until `board` sleeps in main.py or the REPL, and its port, if any, has appeared."""
        chip, console = board.chip, board.console
        self.wait_until(
            lambda: (
                chip.faults
                or (
                    board.runtime.stage in ("main.py", "repl")
                    and chip.cpu.is_asleep
                    and console.is_attached == console.is_plugged_in
                )
            ),
            _BOOT_TIMEOUT_S,
        )

    def _open_port(self, path: str, *arguments: Any, **options: Any) -> serial.Serial:
        for board in self.boards:
            if path == self.get_port(board):
                return cast(serial.Serial, board.console.open_port(path))
        raise serial.SerialException(errno.ENOENT, f"could not open port {path}")

    def _list_board_ports(self) -> dict[str, BoardModel]:
        attached_boards = (board for board in self.boards if board.console.is_attached)
        return {self.get_port(board): board.model for board in attached_boards}

    def _record_loop_error(self, _: object, context: dict[str, Any]) -> None:
        # The board has recorded its own faults.
        if not isinstance(context.get("exception"), HardwareFault):
            self._loop_errors.append(repr(context))
