"""The host's end of the serial transport, on pyserial."""

import asyncio
import logging
from contextlib import suppress
from typing import NoReturn

import serial

from pirboards import protocol
from pirlink.errors import DeviceError
from pirlink.transport import serial_ports
from pirlink.transport.base import ConnectionState, TransportEventQueue, raise_if_cancelling
from pirnode.wire import frames, serial_framing

logger = logging.getLogger(__name__)

# pyserial has no portable way to wait for data in an event loop, so the port is polled.
_POLL_INTERVAL_S = 0.005
_KEEPALIVE_INTERVAL_S = 1.0
_REOPEN_DELAY_S = 0.5
# Long enough for a board to boot, and for its port to reappear after a reset.
_RESPONSE_TIMEOUT_S = 8.0
_ACK_TIMEOUT_S = 0.4
_WRITE_TIMEOUT_S = 2.0
_READ_BYTES = 4096
_MAX_ERROR_LENGTH = 120
_FRAME_PREFIX = bytes([protocol.MESSAGE_FRAME])


class SerialTransport:
    """A `Transport` over a serial port, which can also inject samples into the board.

    Args:
        port: The port's path. If empty or None, that of the only board on USB.
        carries_frames: Whether the node's frames use this port. If not, they stay on BLE, and this
            transport only injects samples and reports no event.
    """

    def __init__(self, port: str | None, carries_frames: bool) -> None:
        self.name = ""
        self.max_frame_bytes = frames.MAX_FRAME_BYTES
        self._path = serial_ports.find_port(port)
        self._carries_frames = carries_frames
        self._keepalive = bytes(
            [protocol.MESSAGE_LISTEN if carries_frames else protocol.MESSAGE_INJECT]
        )
        self._port: serial.Serial | None = None
        self._firmware_error = ""
        self._last_message_s = 0.0
        self._expected_ack = b""
        self._ack_received = asyncio.Event()

    async def maintain_connection(self, events: TransportEventQueue) -> NoReturn:
        loop = asyncio.get_running_loop()
        self._last_message_s = loop.time()
        while True:
            try:
                self._port = serial_ports.open_port(self._path, timeout=0)
            except DeviceError as error:
                # After the first connection, the port disappears whenever the board resets.
                if not self.name:
                    raise
                logger.debug("Cannot reopen %s; retrying: %s", self._path, error)
            else:
                with suppress(OSError), self._port:
                    self._port.write_timeout = _WRITE_TIMEOUT_S
                    await self._run_connection(self._port, events)
            raise_if_cancelling()
            if loop.time() - self._last_message_s >= _RESPONSE_TIMEOUT_S:
                raise self._create_timeout_error()
            await asyncio.sleep(_REOPEN_DELAY_S)

    async def send_frame(self, frame: bytes) -> None:
        self._write_message(_FRAME_PREFIX + frame)

    async def read_link_status(self) -> None:
        return None

    async def send_samples(self, window_number: int, message_index: int, message: bytes) -> None:
        """Send one sample message, and resend it until the board acknowledges it.

        Args:
            window_number: The node's number for the window.
            message_index: The position of `message` among the window's messages.
            message: A message of `pirnode.wire.sample_messages`.
        """
        header = bytes([protocol.MESSAGE_SAMPLES, window_number & 0xFF, message_index & 0xFF])
        self._expected_ack = header
        self._ack_received.clear()
        while not self._ack_received.is_set():
            self._write_message(header + message)
            with suppress(TimeoutError):
                async with asyncio.timeout(_ACK_TIMEOUT_S):
                    await self._ack_received.wait()

    async def _run_connection(self, port: serial.Serial, events: TransportEventQueue) -> None:
        """Send keepalives and dispatch messages, until none arrives for _RESPONSE_TIMEOUT_S."""
        loop = asyncio.get_running_loop()
        decoder = serial_framing.FrameDecoder(serial_framing.TO_HOST, self._handle_text_line)
        last_keepalive_s = -_KEEPALIVE_INTERVAL_S
        is_connected = False
        try:
            while True:
                for message in decoder.feed_bytes(port.read(_READ_BYTES)):
                    self._last_message_s = loop.time()
                    if message == self._expected_ack:
                        self._ack_received.set()
                    elif is_connected and message.startswith(_FRAME_PREFIX):
                        events.put_event(message[1:])
                    elif not is_connected and message.startswith(self._keepalive):
                        self._check_board_name(message[1:].decode(errors="replace"))
                        is_connected = self._carries_frames
                        if is_connected:
                            logger.debug("Connected to %s on %s", self.name, self._path)
                            events.put_event(ConnectionState.CONNECTED)
                if loop.time() - self._last_message_s >= _RESPONSE_TIMEOUT_S:
                    return
                if loop.time() - last_keepalive_s >= _KEEPALIVE_INTERVAL_S:
                    last_keepalive_s = loop.time()
                    self._write_message(self._keepalive)
                await asyncio.sleep(_POLL_INTERVAL_S)
        finally:
            self._write_message(bytes([protocol.MESSAGE_CLOSE]))
            if is_connected:
                events.put_event(ConnectionState.DISCONNECTED)

    def _check_board_name(self, name: str) -> None:
        """Record the first board's name, and reject any other board on the same port."""
        self.name = self.name or name
        if name != self.name:
            raise DeviceError(
                f"The board on {self._path} changed from {self.name} to {name}; reconnect "
                f"{self.name}."
            )

    def _write_message(self, message: bytes) -> None:
        # If the port has failed, the next read detects it.
        with suppress(OSError):
            if self._port:
                self._port.write(serial_framing.encode_frame(serial_framing.TO_NODE, message))

    def _handle_text_line(self, line: bytes) -> None:
        """Keep the last line of a traceback. A line with "#" is the REPL's echo of a frame."""
        text = line.decode(errors="replace").strip()
        logger.debug("Console output on %s: %r", self._path, text)
        if "Error" in text and text.isprintable() and " " in text and "#" not in text:
            self._firmware_error = text[:_MAX_ERROR_LENGTH]

    def _create_timeout_error(self) -> DeviceError:
        if self._firmware_error:
            return DeviceError(
                f"The firmware on {self._path} stopped ({self._firmware_error}); fix the error, "
                "run `pirlink flash`, and reset the board."
            )
        if self.name:
            return DeviceError(
                f"The board on {self._path} has not responded for {_RESPONSE_TIMEOUT_S:g} s; the "
                "recorded windows are kept, so reconnect it and run again with --resume."
            )
        return DeviceError(
            f"No pirlink firmware responds on {self._path}; press the board's reset button, or run "
            "`pirlink flash`."
        )
