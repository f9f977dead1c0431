"""The board's end of the BLE transport on the nRF port's `ubluepy`: the safe mode's driver.

The service has one characteristic for notifications to the host, and one for the host's writes.

The port's BLE driver allocates in its interrupt handler, which corrupts the heap or raises
MemoryError if the main loop is allocating or collecting at that moment. `machine.disable_irq` does
nothing in SoftDevice builds, so this module masks that one interrupt (SWI2_EGU2) at the NVIC,
except while the main loop sleeps, sends or writes a file. The SoftDevice queues events meanwhile.
"""

import ble
from micropython import const
from ubluepy import UUID, Characteristic, Peripheral, Service

import pircore
from pirboards.drivers import softdevice
from pirboards.drivers.ble_irq import mask_ble_irq, unmask_ble_irq
from pirboards.protocol import SERVICE_UUID, TO_HOST_UUID, TO_NODE_UUID
from pirnode.wire.frames import MIN_FRAME_BYTES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

_EVT_GAP_CONNECTED = const(16)
_EVT_GAP_DISCONNECTED = const(17)
# A subscription arrives as an ordinary write of this length. No frame from the host is as short.
_CCCD_BYTES = const(2)

# The receive ring buffer. A slot is a length byte followed by a frame.
_RX_SLOT_COUNT = const(16)
_RX_SLOT_BYTES = const(21)


class BleLink:
    """A BLE peripheral that starts advertising when it is created.

    `SoftDeviceLink` has the same interface, and documents it. `ubluepy` fixes the ATT MTU at 23
    bytes, and has no peripheral latency, RSSI or TX power control.

    Attributes:
        is_connected: A central is connected.
        needs_advertising: A connection has ended since the last `start_advertising`.
    """

    # The notification queue drains in two connection intervals of 23.75 ms.
    tx_queue_frames = 10
    tx_drain_ms = 48
    feedback_poll_ms = 24
    wake_irq_mask = 0
    frame_bytes = MIN_FRAME_BYTES

    def __init__(self, board_name: str) -> None:
        # The interrupt handler writes these two flags, `_connection_handle` and `_rx_head`.
        self.is_connected = self.needs_advertising = False
        self._connection_handle = self._rx_head = self._rx_tail = 0
        self._rx_ring = bytearray(_RX_SLOT_COUNT * _RX_SLOT_BYTES)
        self._board_name = board_name
        # The driver's pointers to these objects are not GC roots, so keep references here.
        self._service = Service(UUID(SERVICE_UUID))
        self._to_host = Characteristic(
            UUID(TO_HOST_UUID), props=Characteristic.PROP_NOTIFY, attrs=Characteristic.ATTR_CCCD
        )
        self._service.addCharacteristic(self._to_host)
        self._service.addCharacteristic(
            Characteristic(UUID(TO_NODE_UUID), props=Characteristic.PROP_WRITE_WO_RESP)
        )
        self._peripheral = Peripheral()
        self._peripheral.addService(self._service)
        self._peripheral.setConnectionHandler(self._handle_event)
        self.start_advertising()

    def start_advertising(self) -> None:
        """Discard the previous connection's frames, and accept a new connection."""
        self.needs_advertising = False
        self._rx_tail = self._rx_head
        # This resets the driver's count of notifications in flight. A disconnection leaves queued
        # ones counted, and once the count reaches 11, `Characteristic.write` never returns.
        ble.enable()
        mask_ble_irq()
        self._peripheral.advertise(device_name=self._board_name, services=[self._service])

    def disconnect(self) -> None:
        """End the connection through the SoftDevice, as `Peripheral.disconnect` does nothing."""
        softdevice.disconnect(self._connection_handle)

    def stop(self) -> None:
        """Disable the SoftDevice."""
        ble.disable()

    def prepare_sleep(self) -> None:
        """Let the port's interrupt handler run until `finish_sleep`."""
        unmask_ble_irq()

    def finish_sleep(self) -> None:
        mask_ble_irq()

    begin_flash_write = prepare_sleep
    end_flash_write = finish_sleep

    def poll_events(self) -> None:
        """Do nothing: the port's interrupt handler delivers the events."""

    def set_reply_expected(self, is_expected: bool) -> None:
        """Do nothing: the radio listens at every connection event."""

    def update_rssi(self) -> int:
        """Return 0, which means that the RSSI is unknown."""
        return 0

    def receive_frame(self) -> "bytearray | None":
        """Return the oldest frame that the host has written, if any."""
        if self._rx_tail == self._rx_head:
            return None
        offset = self._rx_tail * _RX_SLOT_BYTES + 1
        frame = self._rx_ring[offset : offset + self._rx_ring[offset - 1]]
        self._rx_tail = (self._rx_tail + 1) % _RX_SLOT_COUNT
        return frame

    def send_frames(self, frames: "Sequence[bytes | memoryview]", start: int, stop: int) -> int:
        """Queue `frames[start:stop]`, which have equal lengths, as notifications.

        Returns:
            The index of the first frame not queued: less than `stop` if the queue is full.
        """
        if len(frames[start]) > MIN_FRAME_BYTES:
            # The stack might truncate them. Dropping them is an erasure, which the link handles.
            return stop
        to_host = self._to_host
        # `write` may busy-wait until the interrupt handler counts a notification as sent.
        unmask_ble_irq()
        try:
            while start < stop:
                to_host.write(frames[start])
                start += 1
        except OSError:
            pass  # The queue is full, or the peer has not subscribed. The caller retries.
        mask_ble_irq()
        return start

    def _handle_event(self, event: int, handle: int, data: bytearray) -> None:
        """Record a BLE event. This runs in an interrupt, and must not allocate or raise."""
        if event == _EVT_GAP_CONNECTED:
            self._connection_handle = handle
            self.is_connected = True
        elif event == _EVT_GAP_DISCONNECTED:
            self.is_connected = False
            self.needs_advertising = True
        elif data:
            length = len(data)
            next_head = (self._rx_head + 1) % _RX_SLOT_COUNT
            if length != _CCCD_BYTES and length <= MIN_FRAME_BYTES and next_head != self._rx_tail:
                offset = self._rx_head * _RX_SLOT_BYTES
                self._rx_ring[offset] = length
                pircore.copy_bytes(self._rx_ring, offset + 1, data, 0, length)
                self._rx_head = next_head
