"""An emulated node in a child process, reached through serial frames on its console."""

import contextlib
import subprocess
import sys
from collections import deque
from typing import NoReturn

from pirboards.console_server import DONE, LENGTH_DIGITS
from pirlink.emulation.base import Device
from pirlink.emulation.launcher import RESPONSE_TIMEOUT_S
from pirlink.emulation.pipe_reader import PipeReader
from pirlink.errors import DeviceError
from pirnode.wire import sample_messages, serial_framing

_MAX_CONSOLE_LINES = 200


class SubprocessDevice(Device):
    """The client of `pirboards.console_server`. Text that the node prints goes to standard error.

    Args:
        process: The started node, with unbuffered pipes for its standard input and output.
        device_description: Completes error messages, as in "The node crashed under MicroPython".
    """

    max_message_bytes = serial_framing.MAX_PAYLOAD_BYTES

    def __init__(self, process: subprocess.Popen[bytes], device_description: str) -> None:
        assert process.stdout
        self._process = process
        self._reader = PipeReader(process.stdout)
        self._device_description = device_description
        self._console_lines: deque[str] = deque(maxlen=_MAX_CONSOLE_LINES)
        self._decoder = serial_framing.FrameDecoder(
            serial_framing.TO_HOST,
            lambda line: self._console_lines.append(line.decode(errors="replace").strip()),
        )
        self._pending_requests: list[bytes] = []
        # The server sends one DONE frame when it is ready.
        self._read_responses(1)

    def send_request(self, message: bytes) -> list[bytes]:
        assert self._process.stdin
        frame = serial_framing.encode_frame(serial_framing.TO_NODE, message)
        self._pending_requests.append(b"%0*d%b" % (LENGTH_DIGITS, len(frame), frame))
        # Sample messages emit no records, so batching them with the next one saves round trips.
        if message[0] in (sample_messages.SAMPLES, sample_messages.CLOSE):
            return []
        requests, self._pending_requests = self._pending_requests, []
        # If the process has exited, `_read_responses` reports its last output as the cause.
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(b"".join(requests))
        return self._read_responses(len(requests))

    def close(self) -> None:
        with self._process:
            self._process.kill()

    def _handle_report(self, report: bytes) -> None:
        """Handle the payload of a DONE frame. Subclasses use it for profiling data."""

    def _read_responses(self, pending_count: int) -> list[bytes]:
        """Read until `pending_count` DONE frames have arrived, and return the other frames."""
        records: list[bytes] = []
        while pending_count:
            chunk = self._reader.read_chunk(RESPONSE_TIMEOUT_S)
            if chunk is None:
                self._raise_failure("hung", f"no response in {RESPONSE_TIMEOUT_S:g} s")
            if not chunk:
                self._raise_failure("crashed", self._get_crash_cause())
            for frame in self._decoder.feed_bytes(chunk):
                if frame.startswith(DONE):
                    self._handle_report(frame[1:])
                    pending_count -= 1
                else:
                    records.append(frame[1:])
        while self._console_lines:
            print(self._console_lines.popleft(), file=sys.stderr)
        return records

    def _get_crash_cause(self) -> str:
        """Return the last line printed, after the innermost frame of any traceback."""
        lines = [line for line in self._console_lines if line]
        frames = [line for line in lines if line.startswith("File ")]
        return (
            ": ".join([*frames[-1:], lines[-1]]) if lines else f"exit status {self._process.wait()}"
        )

    def _raise_failure(self, failure: str, cause: str) -> NoReturn:
        self.close()
        raise DeviceError(
            f"The node {failure} {self._device_description} ({cause}); check your policy file if "
            "you gave one, or else report this as a bug."
        )
