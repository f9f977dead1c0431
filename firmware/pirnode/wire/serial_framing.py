"""Framing on a serial line, for both the host and the node.

A frame is one line: a start character, then the payload and its CRC-32 in base64. It contains no
REPL control character, and a reader resynchronizes at the next start character. Each direction has
its own start character, so a board at its REPL treats the host's frames as comments, and the host
ignores their echo.
"""

from binascii import a2b_base64, b2a_base64, crc32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

TO_NODE = b"#"
TO_HOST = b"@"
MAX_PAYLOAD_BYTES = 512
_CRC_BYTES = 4
# The start character, the base64 text and CR LF.
MAX_LINE_BYTES = 1 + (MAX_PAYLOAD_BYTES + _CRC_BYTES + 2) // 3 * 4 + 2
# The CRC-32 of any message that ends in its own CRC-32.
_CRC_RESIDUE = 0x2144DF1C
_LINE_FEED = 10


def encode_frame(direction: bytes, payload: bytes | bytearray | memoryview) -> bytes:
    """Return the line that carries `payload`. `direction` is TO_NODE or TO_HOST.

    Raises:
        ValueError: `payload` is longer than MAX_PAYLOAD_BYTES.
    """
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise ValueError(f"payload={len(payload)} bytes (max {MAX_PAYLOAD_BYTES})")
    return direction + b2a_base64(bytes(payload) + crc32(payload).to_bytes(_CRC_BYTES, "little"))


class FrameDecoder:
    """Extracts one direction's frames from a byte stream, buffering at most MAX_LINE_BYTES.

    Args:
        direction: TO_NODE or TO_HOST.
        on_text: Called with each line that is not a valid frame, such as a line of a traceback.
    """

    def __init__(
        self, direction: bytes, on_text: "Callable[[bytes], object] | None" = None
    ) -> None:
        self._direction = direction
        self._start_byte = direction[0]
        self._on_text = on_text
        self._partial_line = b""
        self._line_buffer = memoryview(bytearray(MAX_LINE_BYTES))
        self._line_length = 0

    def feed_bytes(self, data: bytes | bytearray | memoryview) -> list[bytes]:
        """Consume the next chunk of the stream, and return the payloads that it completes."""
        lines = (self._partial_line + data).split(b"\n")
        self._partial_line = lines.pop()[-MAX_LINE_BYTES:]
        return [payload for payload in map(self._decode_line, lines) if payload is not None]

    def push_byte(self, byte: int) -> bytes | None:
        """Consume one byte, and return the payload that it completes, if any.

        This allocates only at the end of a line. Do not mix it with `feed_bytes`.
        """
        length = self._line_length
        if byte == _LINE_FEED:
            self._line_length = 0
            return self._decode_line(bytes(self._line_buffer[:length]))
        if byte == self._start_byte or length == MAX_LINE_BYTES:
            length = 0
        self._line_buffer[length] = byte
        self._line_length = length + 1
        return None

    def _decode_line(self, line: bytes) -> bytes | None:
        start = line.rfind(self._direction)
        try:
            body = a2b_base64(line[start + 1 :]) if start >= 0 else b""
        except ValueError:
            body = b""
        if (
            _CRC_BYTES <= len(body) <= MAX_PAYLOAD_BYTES + _CRC_BYTES
            and crc32(body) == _CRC_RESIDUE
        ):
            return body[:-_CRC_BYTES]
        if self._on_text:
            self._on_text(line)
        return None
