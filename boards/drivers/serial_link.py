"""The board's end of the serial transport, on the REPL's console (USB CDC or a UART)."""

import select
import sys

from micropython import const, kbd_intr

from pirboards import protocol
from pirboards.drivers.ticks import ticks_diff, ticks_ms
from pirnode.wire.frames import MAX_FRAME_BYTES
from pirnode.wire.serial_framing import MAX_LINE_BYTES, TO_HOST, TO_NODE, FrameDecoder, encode_frame

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

_CTRL_C = const(3)
_NO_INTERRUPT_CHAR = const(-1)
_FRAME_PREFIX = bytes((protocol.MESSAGE_FRAME,))


class SerialLink:
    """Exchanges messages with the host, and echoes its keepalives.

    Attributes:
        mode: The type of the host's last keepalive (MESSAGE_LISTEN or MESSAGE_INJECT), or 0 if no
            host is connected.
    """

    # As in the BLE drivers. The console accepts every frame, so these only bound one iteration.
    tx_queue_frames = 10
    tx_drain_ms = 0
    # Input ends `wait_for_input`, so feedback needs no frequent polling.
    feedback_poll_ms = 400
    frame_bytes = MAX_FRAME_BYTES

    def __init__(self, board_name: str) -> None:
        self.mode = 0
        self._board_name = board_name.encode()
        self._decoder = FrameDecoder(TO_NODE)
        self._byte_buffer = bytearray(1)
        self._poller = select.poll()
        self._poller.register(sys.stdin, select.POLLIN)
        self._last_message_ms = 0

    def receive_message(self) -> "bytes | None":
        """Return the next MESSAGE_FRAME or MESSAGE_SAMPLES, if one is complete. Never blocks."""
        poller, stdin, byte_buffer = self._poller, sys.stdin.buffer, self._byte_buffer
        for _ in range(MAX_LINE_BYTES):
            if not any(poller.ipoll(0)):
                break
            stdin.readinto(byte_buffer)
            message = self._decoder.push_byte(byte_buffer[0])
            if message:
                self._last_message_ms = ticks_ms()
                kind = message[0]
                if kind == protocol.MESSAGE_FRAME or kind == protocol.MESSAGE_SAMPLES:
                    return message
                if kind == protocol.MESSAGE_CLOSE:
                    # Return now, so that the caller sees `mode` at 0 before another host connects.
                    self.disconnect()
                    break
                self.mode = kind
                # Disable Ctrl-C, or a byte corrupted to 0x03 would stop the firmware.
                kbd_intr(_NO_INTERRUPT_CHAR)
                self.send_message(message + self._board_name)
        if self.mode and ticks_diff(ticks_ms(), self._last_message_ms) > protocol.SERIAL_TIMEOUT_MS:
            self.disconnect()
        return None

    def wait_for_input(self, timeout_ms: int) -> bool:
        """Sleep until a byte arrives, for up to `timeout_ms`. Return whether one has."""
        return any(self._poller.ipoll(timeout_ms))

    def disconnect(self) -> None:
        """Mark the host as disconnected, and enable Ctrl-C again."""
        self.mode = 0
        kbd_intr(_CTRL_C)

    def send_frames(self, frames: "Sequence[bytes | memoryview]", start: int, stop: int) -> int:
        """Send `frames[start:stop]`, and return `stop`: the console accepts every frame."""
        for index in range(start, stop):
            self.send_message(_FRAME_PREFIX + frames[index])
        return stop

    def send_message(self, message: bytes) -> None:
        sys.stdout.buffer.write(encode_frame(TO_HOST, message))
