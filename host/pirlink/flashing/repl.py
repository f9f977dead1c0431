"""Access to a board's raw REPL, through mpremote."""

import ast
import base64
import hashlib
import io
import logging
import re
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from typing import Any

from mpremote.transport import TransportError, TransportExecError
from mpremote.transport_serial import SerialTransport

from pirlink.errors import DeviceError
from pirlink.transport import serial_ports

logger = logging.getLogger(__name__)

# The firmware ignores Ctrl-C for 3 s after the last serial message, so the attempts span 6 s.
_INTERRUPT_ATTEMPT_COUNT, _INTERRUPT_TIMEOUT_S = 4, 1.5
# The port still exists for a moment after the reset command.
_DISCONNECT_S, _RESTART_TIMEOUT_S, _RESTART_POLL_INTERVAL_S = 0.5, 15.0, 0.05
CHUNK_BYTES = 4096
_TEMPORARY_FILE = "pirlink.tmp"
_HASH_FILE_SOURCE = """
import hashlib
def hash_file(path):
    digest = hashlib.sha256()
    with open(path, 'rb') as file:
        while chunk := file.read(256):
            digest.update(chunk)
    return digest.digest()
"""
# Writes WDT.RR[0]. A watchdog that the firmware has started survives a software reset.
_RELOAD_WATCHDOG_SOURCE = "import machine; machine.mem32[0x40010600] = 0x6E524635"
# Reads FICR.DEVICEID[0].
_DEVICE_ID_EXPRESSION = "__import__('machine').mem32[0x10000060]"


class NoReplError(DeviceError):
    """The board's program is not MicroPython, or cannot be interrupted."""


class ConnectionLostError(DeviceError):
    """The board's port failed during a session."""


class RemoteExecutionError(DeviceError):
    """Code on the board raised an exception, described by `cause` with its file and line."""

    def __init__(self, cause: str, traceback_text: str = "") -> None:
        frames = re.findall(r'File "([^<"]+)", (line \d+)', traceback_text)
        cause = f"{', '.join(frames[-1])}: {cause}" if frames else cause
        super().__init__(f"The board failed ({cause}); reset it, and run `pirlink flash` again.")
        self.cause = cause


@dataclass(frozen=True)
class RuntimeInfo:
    """The board's Python implementation. `mpy_version` is `sys.implementation._mpy`."""

    name: str
    version: tuple[int, ...]
    machine: str
    mpy_version: int

    @property
    def is_nrf52840(self) -> bool:
        return "NRF52840" in self.machine.upper()

    @property
    def release(self) -> str:
        return ".".join(map(str, self.version))


def render_bytes(content: bytes) -> str:
    """Return a compact expression that evaluates to `content` on a board."""
    return f"__import__('binascii').a2b_base64({base64.b64encode(content)!r})"


class Repl:
    """Code execution and file access on a board. Created by `open_repl`.

    Attributes:
        runtime: The board's Python implementation.
        skip_reset: If set, `open_repl` does not reset the board on exit.
    """

    def __init__(self, transport: SerialTransport) -> None:
        self._transport = transport
        transport.exec("import os, sys")
        name, release, machine, mpy_version = transport.eval(
            "(sys.implementation.name, os.uname().release, os.uname().machine, "
            "getattr(sys.implementation, '_mpy', 0))"
        )
        version = tuple(int(part) for part in release.partition("-")[0].split("."))
        self.runtime = RuntimeInfo(name, version, machine, mpy_version)
        self.skip_reset = False
        logger.debug("REPL opened: %s", self.runtime)

    def execute_code(self, code: str) -> bytes:
        """Reload the watchdog, execute `code` on the board, and return its output."""
        with _translate_remote_errors():
            prologue = _RELOAD_WATCHDOG_SOURCE if self.runtime.is_nrf52840 else "pass"
            return bytes(self._transport.exec(f"{prologue}\n{code}"))

    def evaluate_expression(self, expression: str, setup_code: str = "") -> Any:
        """Execute `setup_code`, and return the value of `expression`, which must be a literal."""
        output = self.execute_code(f"{setup_code}\nprint(repr({expression}))")
        return ast.literal_eval(output.splitlines()[-1].decode())

    def read_buffer(self, expression: str, setup_code: str = "") -> bytes:
        """Like `evaluate_expression`, for a buffer, which is transferred in base64."""
        encoded = f"__import__('binascii').b2a_base64({expression})"
        return base64.b64decode(self.evaluate_expression(encoded, setup_code))

    def read_board_name(self) -> str:
        """Return the BLE name, which is derived from the chip's device ID."""
        return f"pir{self.evaluate_expression(_DEVICE_ID_EXPRESSION) & 0xFFFFF:05x}"

    def list_files(self, directory: str = "") -> dict[str, int]:
        """Return the size in bytes of each file under `directory`, by path."""
        file_sizes: dict[str, int] = {}
        for name, mode, _, size in self._transport.fs_listdir(directory):
            path = f"{directory}/{name}" if directory else name
            file_sizes |= self.list_files(path) if stat.S_ISDIR(mode) else {path: size}
        return file_sizes

    def has_content(self, path: str, content: bytes) -> bool:
        """Compare the existing file `path` with `content`, by SHA-256."""
        self.execute_code(_HASH_FILE_SOURCE)
        digest = self.evaluate_expression(f"hash_file({path!r})")
        return bool(digest == hashlib.sha256(content).digest())

    def read_file(self, path: str) -> bytes:
        self.execute_code("")
        return bytes(self._transport.fs_readfile(path))

    def write_file(self, path: str, content: bytes) -> None:
        """Write and verify a file."""
        logger.debug("Writing %d bytes to %s", len(content), path)
        *parents, _ = path.split("/")
        for depth in range(len(parents)):
            if not self._transport.fs_isdir(directory := "/".join(parents[: depth + 1])):
                self.execute_code(f"os.mkdir({directory!r})")
        self.execute_code(f"file = open({path!r}, 'wb')")
        for offset in range(0, len(content), CHUNK_BYTES):
            chunk = content[offset : offset + CHUNK_BYTES]
            self.execute_code(f"file.write({render_bytes(chunk)})")
        self.execute_code("file.close()")
        if not self.has_content(path, content):
            raise RemoteExecutionError(f"checksum mismatch in {path}")

    def remove_file(self, path: str) -> None:
        """Remove `path` if it exists."""
        if path in self.list_files():
            self.execute_code(f"os.remove({path!r})")

    def replace_file(self, path: str, content: bytes) -> None:
        """Write a file atomically: after an interruption it has its old or its new content."""
        self.write_file(_TEMPORARY_FILE, content)
        self.execute_code(f"os.rename({_TEMPORARY_FILE!r}, {path!r})")

    def reset_interpreter(self) -> None:
        """Interrupt any running code and do a soft reset, which forgets imports and mounts."""
        _enter_raw_repl(self._transport, self._transport.device_name)
        self._transport.exec("import os, sys")

    def restart_board(self, function_name: str) -> None:
        """Call `machine.reset` or `machine.bootloader`, which ends this session."""
        self.skip_reset = True
        self._transport.exec_raw_no_follow(
            # The delay lets the REPL's acknowledgement leave before USB disconnects.
            f"import machine, time\ntime.sleep_ms(100)\nmachine.{function_name}()"
        )


@contextmanager
def open_repl(port: str) -> Iterator[Repl]:
    """Interrupt the board's program. On exit the board is reset, which restarts the program."""
    # mpremote does not report why a port fails to open.
    serial_ports.open_port(port).close()
    try:
        transport = SerialTransport(port, serial_ports.BAUD_RATE, timeout=_INTERRUPT_TIMEOUT_S)
        with transport.serial:
            transport.serial.write_timeout = _INTERRUPT_ATTEMPT_COUNT * _INTERRUPT_TIMEOUT_S
            _enter_raw_repl(transport, port)
            repl = Repl(transport)
            try:
                yield repl
            finally:
                # A hard reset, because advertising fails after a soft reset.
                if not repl.skip_reset:
                    with suppress(TransportError, OSError):
                        repl.restart_board("reset")
                        transport.serial.close()
                        _wait_for_restart(port)
    except (TransportError, OSError) as error:
        raise ConnectionLostError(
            f"The board on {port} stopped responding; check the cable, and run the command again."
        ) from error


def _wait_for_restart(port: str) -> None:
    """Wait until `port` is back, so that the next command finds the board. It may be renamed."""
    time.sleep(_DISCONNECT_S)
    deadline_s = time.monotonic() + _RESTART_TIMEOUT_S
    while time.monotonic() < deadline_s:
        try:
            serial_ports.open_port(port).close()
            return
        except DeviceError:
            time.sleep(_RESTART_POLL_INTERVAL_S)


def _enter_raw_repl(transport: SerialTransport, port: str) -> None:
    for _ in range(_INTERRUPT_ATTEMPT_COUNT):
        # mpremote prints unexpected input to standard output.
        with suppress(TransportError, OSError), redirect_stdout(io.StringIO()):
            transport.enter_raw_repl(soft_reset=True, timeout_overall=_INTERRUPT_TIMEOUT_S)
            return
    raise NoReplError(f"MicroPython does not respond on {port}; run `pirlink flash` to install it.")


@contextmanager
def _translate_remote_errors() -> Iterator[None]:
    try:
        yield
    except TransportExecError as error:
        logger.debug("Traceback from the board:\n%s", error.error_output)
        text = error.error_output.strip()
        raise RemoteExecutionError(text.splitlines()[-1], text) from error
