"""The board's USB console, and a replacement for the host's `serial.Serial`.

It follows MicroPython's ports/nrf/drivers/usb/usb_cdc.c: with a SoftDevice, the device attaches
only after the port's event handler has received the USB power events.
"""

import errno
from collections.abc import Callable
from typing import Self

import serial

from pirlink.emulation.virtual_board import soc
from pirlink.emulation.virtual_board.chip import Nrf52840
from pirlink.emulation.virtual_board.clock import Timer

_USBD_IRQ = 39
# The event with which the port reports that its USB driver has started.
_DRIVER_STARTED = 0
# Assumptions: the start-up time of the USB regulator, and the time that a host takes to enumerate.
_REGULATOR_DELAY_S, _ENUMERATION_S = 0.002, 0.1
# While the port is closed, the device keeps this much of its latest output.
_TX_FIFO_BYTES = 256
_MAX_LOG_BYTES = 1 << 16


class UsbConsole:
    """The USB CDC device. The cable is unplugged at first.

    Attributes:
        is_attached: Whether the host sees the serial port.
        has_permission: Whether the host may open the port.
        corrupt_data: Applied to the bytes in both directions. By default it changes nothing.
        port: The host's open port, if any.
        output_log: The latest 64 KiB that MicroPython has printed, even without a cable.
    """

    def __init__(self, chip: Nrf52840) -> None:
        self._chip = chip
        self.has_permission = True
        self.corrupt_data: Callable[[bytes], bytes] = lambda data: data
        self.output_log = bytearray()
        self._board_input, self._host_input = bytearray(), bytearray()
        self._timer: Timer | None = None
        self._handle_reset()
        chip.reset_callbacks.append(self._handle_reset)

    @property
    def is_plugged_in(self) -> bool:
        return self._chip.power_block.has_vbus

    def plug_cable(self) -> None:
        if not self.is_plugged_in:
            self._chip.power_block.has_vbus = True
            self._signal_power_event(soc.EVENT_USB_DETECTED)

    def unplug_cable(self) -> None:
        self._chip.power_block.has_vbus = False
        self._detach_device()
        self._signal_power_event(soc.EVENT_USB_REMOVED)

    def open_port(self, path: str) -> "VirtualSerialPort":
        """Open the port, with the errors of `serial.Serial`."""
        if not self.is_attached:
            raise serial.SerialException(errno.ENOENT, f"could not open port {path}")
        if not self.has_permission:
            raise serial.SerialException(errno.EACCES, f"could not open port {path}")
        self.port: VirtualSerialPort | None = VirtualSerialPort(self)
        return self.port

    def write_to_board(self, data: bytes) -> None:
        """Send `data` to MicroPython's standard input, if the device is attached."""
        if self.is_attached:
            self._board_input += self.corrupt_data(data)
            self._chip.nvic.set_pending(_USBD_IRQ)

    def read_from_board(self, max_bytes: int) -> bytes:
        data = bytes(self._host_input[:max_bytes])
        del self._host_input[:max_bytes]
        return data

    # The port's calls.

    def handle_power_event(self, event: int, *_: int) -> int:
        self._is_driver_started |= event == _DRIVER_STARTED
        if self.is_plugged_in and not self.is_attached:
            if event == soc.EVENT_USB_POWER_READY:
                self._schedule_step(_ENUMERATION_S, lambda: setattr(self, "is_attached", True))
            elif event != soc.EVENT_USB_REMOVED:
                self._schedule_step(
                    _REGULATOR_DELAY_S, lambda: self._signal_power_event(soc.EVENT_USB_POWER_READY)
                )
        return 0

    def read_input(self, address: int, max_bytes: int, *_: int) -> int:
        data = self._board_input[:max_bytes]
        del self._board_input[:max_bytes]
        self._chip.memory.write(address, data)
        return len(data)

    def write_output(self, address: int, byte_count: int, *_: int) -> int:
        data = self._chip.memory.read(address, byte_count) if byte_count else b""
        self.output_log += data
        del self.output_log[:-_MAX_LOG_BYTES]
        if self._is_driver_started and data:
            self._host_input += self.corrupt_data(data)
            if not self.port:
                del self._host_input[:-_TX_FIFO_BYTES]
        return 0

    def _signal_power_event(self, event: int) -> None:
        if self._chip.softdevice.is_installed:
            self._chip.softdevice.post_event(event)
        elif self._is_driver_started:
            self.handle_power_event(event)

    def _schedule_step(self, delay_s: float, step: Callable[[], object]) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._chip.clock.call_later(delay_s, step)

    def _detach_device(self) -> None:
        if self._timer:
            self._timer.cancel()
        self.is_attached, self.port = False, None
        self._board_input.clear()
        self._host_input.clear()

    def _handle_reset(self) -> None:
        self._is_driver_started = False
        self._detach_device()


class VirtualSerialPort:
    """A non-blocking port, which fails once the board has been reset or unplugged."""

    write_timeout: float | None = None

    def __init__(self, console: UsbConsole) -> None:
        self._console = console

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self._console.port is self:
            self._console.port = None

    def read(self, max_bytes: int) -> bytes:
        self._check_connected()
        return self._console.read_from_board(max_bytes)

    def write(self, data: bytes) -> None:
        self._check_connected()
        self._console.write_to_board(data)

    def _check_connected(self) -> None:
        if self._console.port is not self:
            raise serial.SerialException("device disconnected")
