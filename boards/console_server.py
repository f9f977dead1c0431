"""Serves an `EmulationServer` on standard input and output, for the Unix port and QEMU.

A request is its length, as LENGTH_DIGITS decimal digits, followed by one serial frame. The length
avoids `readline`, which makes one system call per byte. The response is one RECORD frame per
record, followed by a DONE frame.
"""

import sys

from pirnode.wire.serial_framing import TO_HOST, TO_NODE, FrameDecoder, encode_frame

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from pirnode.emulation.server import EmulationServer

RECORD = b"r"
DONE = b"d"
LENGTH_DIGITS = 3


def _write_record(record: bytes | bytearray | memoryview) -> None:
    sys.stdout.buffer.write(encode_frame(TO_HOST, RECORD + record))


def serve_console(server: "EmulationServer", get_trailer: "Callable[[], bytes]" = bytes) -> None:
    """Handle requests until the input ends. An initial DONE frame signals readiness.

    Args:
        server: Handles each request.
        get_trailer: Returns the payload of each DONE frame, such as a profile.
    """
    decoder = FrameDecoder(TO_NODE)
    while True:
        sys.stdout.buffer.write(encode_frame(TO_HOST, DONE + get_trailer()))
        length = sys.stdin.buffer.read(LENGTH_DIGITS)
        if not length:
            return
        request = decoder.feed_bytes(sys.stdin.buffer.read(int(length)))[0]
        server.handle_message(request, _write_record)
