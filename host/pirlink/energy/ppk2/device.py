"""Powers a board from a PPK2, and reads the samples on a background thread."""

import logging
import struct
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import serial
from serial.tools import list_ports

from pirlink.energy.ppk2 import protocol
from pirlink.energy.ppk2.decoder import StreamDecoder
from pirlink.energy.traces.block import CurrentBlock
from pirlink.errors import DeviceError, DeviceNotFoundError, SettingsError

logger = logging.getLogger(__name__)

BlockSink = Callable[[CurrentBlock], None]

# The nRF52840's VDD range, which is safe on any of a board's power pins.
_MIN_VOLTS = 1.8
_MAX_VOLTS = 3.6
_BAUD_RATE = 115200
_READ_BYTES = 1 << 16
# 10 s of samples. Windows' default of 4 KiB overflows in 10 ms.
_WINDOWS_RX_BUFFER_BYTES = 1 << 22
_READ_TIMEOUT_S = 0.02
# The stream has stopped once no byte arrives for this long.
_STREAM_IDLE_S = 0.1
_RESPONSE_TIMEOUT_S = 3.0


def check_supply_voltage(volts: float) -> None:
    if not _MIN_VOLTS <= volts <= _MAX_VOLTS:
        raise SettingsError(
            f"--volts must be {_MIN_VOLTS} to {_MAX_VOLTS} for an nRF52840, got {volts:g}; the "
            "board was not powered."
        )


def find_port() -> str:
    """Return the serial port of the only connected PPK2."""
    ports = [port for port in list_ports.comports() if (port.vid, port.pid) == protocol.USB_ID]
    if not ports:
        raise DeviceNotFoundError(
            "No PPK2 is connected; connect it and switch it on, or use --meter simulated."
        )
    if len({port.serial_number for port in ports}) > 1:
        names = ", ".join(sorted(port.device for port in ports))
        raise SettingsError(
            f"Several PPK2s are connected ({names}); select one with --meter ppk2:PORT."
        )
    # Newer firmware exposes two ports. The first USB interface carries the samples.
    return min(ports, key=lambda port: (port.location or "", port.device)).device


class SampleReader:
    """A thread that passes each decoded block to `sink`, until it is stopped or fails."""

    def __init__(self, port: serial.Serial, decoder: StreamDecoder, sink: BlockSink) -> None:
        self._port = port
        self._decoder = decoder
        self._sink = sink
        self._is_stopping = False
        self._error: Exception | None = None
        self._bytes_read = 0
        self._state_changed = threading.Condition()
        self._thread = threading.Thread(target=self._read_stream, name="ppk2", daemon=True)
        self._thread.start()

    def raise_if_failed(self) -> None:
        """Raise the exception that ended the thread, if there is one."""
        if self._error:
            raise self._error

    def wait_for_bytes(self, byte_count: int) -> None:
        """Block until the first `byte_count` bytes of the stream have been processed."""
        with self._state_changed:
            while self._bytes_read < byte_count and not self._error:
                if not self._state_changed.wait(_RESPONSE_TIMEOUT_S):
                    raise DeviceError(
                        f"The PPK2 sent no samples for {_RESPONSE_TIMEOUT_S:g} s; power-cycle it."
                    )
        self.raise_if_failed()

    def stop(self) -> None:
        self._is_stopping = True
        self._thread.join()
        logger.debug("Stopped reading the PPK2 after %d bytes", self._bytes_read)

    def _read_stream(self) -> None:
        while not (self._is_stopping or self._error):
            data = b""
            try:
                data = self._port.read(_READ_BYTES)
                if data and len((block := self._decoder.decode_bytes(data)).amps):
                    self._sink(block)
            except serial.SerialException:
                self._error = DeviceError("The PPK2 was disconnected; check its cable.")
            except Exception as error:
                self._error = error
            if data or self._error:
                with self._state_changed:
                    self._bytes_read += len(data)
                    self._state_changed.notify_all()


@contextmanager
def open_capture(
    port_name: str, volts: float, sink: BlockSink, ampere_mode: bool = False
) -> Iterator[SampleReader]:
    """Power the board and stream its current to `sink`, until the context exits.

    Args:
        port_name: The PPK2's serial port.
        volts: Supply voltage, 1.8 to 3.6.
        sink: Called with each block of samples, on the reader's thread.
        ampere_mode: Pass an external supply of `volts` through instead of sourcing it.

    Raises:
        SettingsError: `volts` is out of range.
        DeviceError: The port cannot be opened, or is not a PPK2.
    """
    check_supply_voltage(volts)
    try:
        port = serial.Serial(
            port_name, _BAUD_RATE, timeout=_READ_TIMEOUT_S, write_timeout=1, exclusive=True
        )
    except (serial.SerialException, ValueError) as error:
        raise DeviceNotFoundError(
            f"Cannot open the PPK2 at {port_name} ({error}); check the port, and close any "
            "program that uses it."
        ) from error
    with port:
        try:
            if sys.platform == "win32":
                port.set_buffer_size(rx_size=_WINDOWS_RX_BUFFER_BYTES)
            decoder = StreamDecoder(_read_calibration(port), volts)
            _start_stream(port, volts, ampere_mode)
        except serial.SerialException as error:
            raise DeviceError(
                f"The PPK2 at {port_name} failed ({error}); check its cable."
            ) from error
        reader = SampleReader(port, decoder, sink)
        try:
            yield reader
        finally:
            reader.stop()
            with suppress(serial.SerialException):
                port.write(bytes([protocol.COMMAND_STOP]))
                port.write(bytes([protocol.COMMAND_SET_OUTPUT, 0]))


def _read_calibration(port: serial.Serial) -> protocol.Calibration:
    timeout_error = DeviceError(
        f"{port.port} does not respond as a PPK2; check the port, and power-cycle the meter."
    )
    # An interrupted capture leaves the meter streaming, so stop it and drain the port.
    port.write(bytes([protocol.COMMAND_STOP]))
    start_time_s = last_data_time_s = time.monotonic()
    while time.monotonic() - last_data_time_s < _STREAM_IDLE_S:
        if port.read(_READ_BYTES):
            last_data_time_s = time.monotonic()
        if last_data_time_s - start_time_s > _RESPONSE_TIMEOUT_S:
            raise timeout_error
    port.write(bytes([protocol.COMMAND_GET_METADATA]))
    metadata, start_time_s = b"", time.monotonic()
    while protocol.METADATA_END not in metadata:
        if time.monotonic() - start_time_s > _RESPONSE_TIMEOUT_S:
            raise timeout_error
        metadata += port.read(_READ_BYTES)
    logger.debug("PPK2 metadata: %r", metadata)
    return protocol.parse_calibration(metadata)


def _start_stream(port: serial.Serial, volts: float, ampere_mode: bool) -> None:
    logger.debug("Starting the PPK2 at %s: %g V, ampere_mode=%s", port.port, volts, ampere_mode)
    mode = protocol.MODE_AMPERE if ampere_mode else protocol.MODE_SOURCE
    # Set the voltage first, or the board would receive the previously configured one.
    port.write(struct.pack(">BH", protocol.COMMAND_SET_VOLTAGE, round(1000 * volts)))
    port.write(bytes([protocol.COMMAND_SET_MODE, mode]))
    port.write(bytes([protocol.COMMAND_SET_OUTPUT, 1]))
    port.write(bytes([protocol.COMMAND_START]))
