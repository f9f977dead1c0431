"""The board's end of the BLE transport, on direct SoftDevice calls.

The SoftDevice's event interrupt stays masked and only ends the main loop's sleep. The loop fetches
the events itself, so no code of this driver allocates in an interrupt.

The port's interrupt handler must still run when USB is plugged or unplugged, and during a write to
internal flash. It then takes any waiting BLE event, and passes it to `_record_port_event`. For a
host's write the port allocates a bytearray in the interrupt, and that frame is lost.
"""

import struct
from array import array

import ble
from micropython import const
from ubluepy import Peripheral
from uctypes import addressof

from pirboards import protocol
from pirboards.drivers import ble_irq, softdevice
from pirboards.drivers.link_adaptation import LinkAdaptation
from pirboards.drivers.ticks import ticks_diff, ticks_ms
from pircore import call_softdevice
from pirnode.wire.frames import MAX_FRAME_BYTES, MIN_FRAME_BYTES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

_SD_POWER_USBREGSTATUS_GET = const(0x50)
_SD_BLE_EVT_GET = const(0x61)
_SD_BLE_OPT_SET = const(0x67)
_SD_BLE_GAP_CONN_PARAM_UPDATE = const(0x75)
_SD_BLE_GAP_TX_POWER_SET = const(0x77)
_SD_BLE_GAP_SEC_PARAMS_REPLY = const(0x7F)
_SD_BLE_GAP_SEC_INFO_REPLY = const(0x86)
_SD_BLE_GAP_RSSI_START = const(0x88)
_SD_BLE_GAP_RSSI_GET = const(0x8E)
_SD_BLE_GAP_PHY_UPDATE = const(0x8F)
_SD_BLE_GAP_DATA_LENGTH_UPDATE = const(0x90)
_SD_BLE_GATTS_VALUE_SET = const(0xAC)
_SD_BLE_GATTS_HVX = const(0xAE)
_SD_BLE_GATTS_SYS_ATTR_SET = const(0xB1)
_SD_BLE_GATTS_EXCHANGE_MTU_REPLY = const(0xB5)

_EVT_CONNECTED = const(0x10)
_EVT_DISCONNECTED = const(0x11)
_EVT_CONN_PARAM_UPDATE = const(0x12)
_EVT_SEC_PARAMS_REQUEST = const(0x13)
_EVT_SEC_INFO_REQUEST = const(0x14)
_EVT_PHY_UPDATE_REQUEST = const(0x21)
_EVT_PHY_UPDATE = const(0x22)
_EVT_DATA_LENGTH_UPDATE_REQUEST = const(0x23)
_EVT_DATA_LENGTH_UPDATE = const(0x24)
_EVT_WRITE = const(0x50)
_EVT_SYS_ATTR_MISSING = const(0x52)
_EVT_EXCHANGE_MTU_REQUEST = const(0x55)
_EVT_HVN_TX_COMPLETE = const(0x57)

_OPT_CONN_EVT_EXT = const(0x02)
_OPT_SLAVE_LATENCY_DISABLE = const(0x25)
_ERROR_BUSY = const(0x11)
_HCI_CONNECTION_TIMEOUT = const(0x08)
_SEC_STATUS_PAIRING_NOT_SUPPORTED = const(0x85)
_TX_POWER_ROLE_CONN = const(3)
_RSSI_THRESHOLD_INVALID = const(0xFF)
_HVX_NOTIFICATION = const(1)
_ATT_HEADER_BYTES = const(3)
_MIN_DATA_LENGTH = const(27)
# At least BLE_EVT_LEN_MAX for an MTU of 247.
_EVENT_BYTES = const(512)
_MAX_RECEIVED_FRAMES = const(16)

# 15 to 30 ms, a latency of 30 events and a timeout of 6 s, which meet Apple's and Linux's rules.
_CONNECTION_PARAMETERS = (12, 24, 30, 600)
# Advertising intervals in units of 0.625 ms, from Apple's recommended ones: 152.5 and 1022.5 ms.
_FAST_ADVERTISING_INTERVAL = const(244)
_SLOW_ADVERTISING_INTERVAL = const(1636)
_FAST_ADVERTISING_MS = const(30000)
# Notifications have stalled if none is acknowledged for this many connection intervals.
_STALL_INTERVAL_COUNT = const(8)

# After USB is plugged in, a second event follows within this time, when its regulator is ready.
_USB_START_MS = const(500)

# Indices into the link status; see protocol.LINK_STATUS_FORMAT.
_FRAME_BYTES = const(0)
_INTERVAL = const(1)
_PHY = const(4)
_DATA_LENGTH = const(5)
_RSSI = const(6)
_TX_POWER = const(7)


class SoftDeviceLink:
    """A BLE peripheral that starts advertising when it is created.

    Without an earlier `softdevice.configure_stack`, the MTU stays at 23.

    Attributes:
        is_connected: A central is connected.
        needs_advertising: A connection has ended since the last `start_advertising`.
        frame_bytes: The largest frame that the negotiated MTU allows.
        tx_queue_frames: The capacity of the notification queue.
        tx_drain_ms: How long the main loop may sleep while that queue is full.
        feedback_poll_ms: How long it may sleep while it expects a frame.
        wake_irq_mask: The masked interrupts that must end its sleep when they become pending.
    """

    tx_queue_frames = softdevice.TX_QUEUE_FRAMES
    tx_drain_ms = feedback_poll_ms = 120
    wake_irq_mask = ble_irq.BLE_IRQ_MASK

    def __init__(self, board_name: str) -> None:
        self.is_connected = self.needs_advertising = self._is_latency_suspended = False
        self.frame_bytes = MIN_FRAME_BYTES
        self._adaptation = LinkAdaptation()
        self._received_frames: list[bytearray] = []
        self._connection = self._port_event = self._port_connection = 0
        self._in_flight_count = self._progress_ms = 0
        self._event = bytearray(_EVENT_BYTES)
        # The argument or result of one call.
        self._word = bytearray(4)
        softdevice.configure_stack()
        self._register_port_handler()
        self._usb_status = self._read_usb_status()
        self._usb_change_ms: int | None = None
        ble_irq.mask_ble_irq()
        softdevice.call_checked(_SD_BLE_OPT_SET, _OPT_CONN_EVT_EXT, bytearray((1,)))
        self._add_service()
        self._advertiser = softdevice.Advertiser(board_name, protocol.SERVICE_UUID)
        self.start_advertising()

    def start_advertising(self) -> None:
        """Discard the previous connection's frames, and accept a new connection."""
        self.needs_advertising = False
        self._received_frames.clear()
        self._advertiser.start(_FAST_ADVERTISING_INTERVAL)
        self._fast_advertising_start_ms: int | None = ticks_ms()

    def disconnect(self) -> None:
        softdevice.disconnect(self._connection)

    def stop(self) -> None:
        """Disable the SoftDevice."""
        ble.disable()

    def prepare_sleep(self) -> None:
        """Do nothing: the interrupt stays masked."""

    finish_sleep = prepare_sleep

    def begin_flash_write(self) -> None:
        """Let the port's interrupt handler run until `end_flash_write`."""
        ble_irq.unmask_ble_irq()

    def end_flash_write(self) -> None:
        ble_irq.mask_ble_irq()
        # The port's handler may have taken the acknowledgements.
        self._in_flight_count = 0

    def poll_events(self) -> None:
        """Handle the SoftDevice's events and this driver's timeouts. Call this after each sleep."""
        if self._port_event:
            self._handle_port_event()
        if ble_irq.clear_pending_ble_irq():
            self._fetch_events()
        if self._in_flight_count:
            self._check_stall()
        start_ms = self._fast_advertising_start_ms
        if start_ms is not None and ticks_diff(ticks_ms(), start_ms) >= _FAST_ADVERTISING_MS:
            self._fast_advertising_start_ms = None
            if self._advertiser.stop():
                self._advertiser.start(_SLOW_ADVERTISING_INTERVAL)

    def receive_frame(self) -> "bytearray | None":
        """Return the oldest frame that the host has written, if any."""
        return self._received_frames.pop(0) if self._received_frames else None

    def send_frames(self, frames: "Sequence[bytes | memoryview]", start: int, stop: int) -> int:
        """Queue `frames[start:stop]`, which have equal lengths, as notifications.

        Returns:
            The index of the first frame not queued: less than `stop` if the queue is full, or the
            peer has not subscribed.
        """
        length = len(frames[start])
        if length > self.frame_bytes:
            # The stack would truncate them. Dropping them is an erasure, which the link handles.
            return stop
        if not self._in_flight_count:
            self._progress_ms = ticks_ms()
        notification = self._notification
        address = addressof(notification)
        while start < stop:
            notification[3] = addressof(frames[start])
            notification[4] = length
            if call_softdevice(_SD_BLE_GATTS_HVX, self._connection, address, 0, 0):
                break
            self._in_flight_count += 1
            start += 1
        return start

    def set_reply_expected(self, is_expected: bool) -> None:
        """Suspend peripheral latency while `is_expected`, so that the host's writes do not wait."""
        if self.is_connected and is_expected != self._is_latency_suspended:
            self._is_latency_suspended = is_expected
            struct.pack_into("<HB", self._word, 0, self._connection, is_expected)
            call_softdevice(
                _SD_BLE_OPT_SET, _OPT_SLAVE_LATENCY_DISABLE, addressof(self._word), 0, 0
            )

    def update_rssi(self) -> int:
        """Return the RSSI in dBm, or 0 if unknown, and adapt to it. Call this once per window."""
        rssi_dbm = self._read_rssi() if self.is_connected else 0
        if rssi_dbm:
            self._adaptation.record_rssi(rssi_dbm)
            self._apply_adaptation()
        return rssi_dbm

    def _register_port_handler(self) -> None:
        """Give the port's interrupt handler a callback. Without one, it would call address 0."""
        # The port's pointer to this object is not a GC root.
        self._peripheral = Peripheral()
        self._peripheral.setConnectionHandler(self._record_port_event)
        # Only `advertise` registers the callback. Oversized data makes it fail after that, and
        # before it takes the SoftDevice's only advertising set.
        try:
            self._peripheral.advertise(data=bytes(32))
        except OSError:
            pass

    def _record_port_event(self, event_id: int, handle: int, data: object) -> None:
        """Record a connection change. This runs in an interrupt, and must not allocate or raise."""
        if event_id != _EVT_WRITE:
            self._port_event, self._port_connection = event_id, handle

    def _handle_port_event(self) -> None:
        event_id, self._port_event = self._port_event, 0
        if event_id == _EVT_DISCONNECTED:
            self._close_connection()
        else:
            # The port has negotiated its own parameters. End the connection; the host reconnects.
            self._open_connection(self._port_connection)
            self.disconnect()

    def _read_usb_status(self) -> int:
        call_softdevice(_SD_POWER_USBREGSTATUS_GET, addressof(self._word), 0, 0, 0)
        return self._word[0]

    def _add_service(self) -> None:
        service = softdevice.add_service(protocol.SERVICE_UUID)
        to_host_handle = softdevice.add_characteristic(
            service, protocol.TO_HOST_UUID, softdevice.PROPERTY_NOTIFY, MAX_FRAME_BYTES
        )
        self._to_node_handle = softdevice.add_characteristic(
            service,
            protocol.TO_NODE_UUID,
            softdevice.PROPERTY_WRITE_WITHOUT_RESPONSE,
            MIN_FRAME_BYTES,
        )
        self._status_handle = softdevice.add_characteristic(
            service, protocol.LINK_STATUS_UUID, softdevice.PROPERTY_READ, MIN_FRAME_BYTES
        )
        # A ble_gatts_hvx_params_t, followed by the length to which it points.
        self._notification = array("I", (to_host_handle | _HVX_NOTIFICATION << 16, 0, 0, 0, 0))
        self._notification[2] = addressof(self._notification) + 16

    def _fetch_events(self) -> None:
        event, length = self._event, self._word
        while True:
            length[0], length[1] = _EVENT_BYTES & 0xFF, _EVENT_BYTES >> 8
            if call_softdevice(_SD_BLE_EVT_GET, addressof(event), addressof(length), 0, 0):
                break
            if event[0] == _EVT_HVN_TX_COMPLETE:
                self._in_flight_count = max(0, self._in_flight_count - event[6])
                self._progress_ms = ticks_ms()
            elif event[0] == _EVT_WRITE:
                is_frame = event[6] | event[7] << 8 == self._to_node_handle
                if is_frame and event[16] and len(self._received_frames) < _MAX_RECEIVED_FRAMES:
                    self._received_frames.append(event[18 : 18 + event[16]])
            else:
                self._handle_control_event(event)
        if self.is_connected:
            self._start_procedures()
        self._serve_usb_events()

    def _serve_usb_events(self) -> None:
        usb_status, now_ms = self._read_usb_status(), ticks_ms()
        if usb_status != self._usb_status:
            self._usb_status, self._usb_change_ms = usb_status, now_ms
        elif self._usb_change_ms is None or ticks_diff(now_ms, self._usb_change_ms) > _USB_START_MS:
            self._usb_change_ms = None
        if self._usb_change_ms is not None:
            # Run the port's handler once, as for a flash write.
            ble_irq.set_ble_irq_pending()
            self.begin_flash_write()
            self.end_flash_write()

    def _handle_control_event(self, event: bytearray) -> None:
        event_id, connection = event[0], event[4] | event[5] << 8
        if event_id == _EVT_CONNECTED:
            self._open_connection(connection)
            self._status[_INTERVAL:_PHY] = struct.unpack_from("<HHH", event, 18)
        elif event_id == _EVT_DISCONNECTED:
            if event[8] == _HCI_CONNECTION_TIMEOUT:
                self._adaptation.record_failure()
            self._close_connection()
        elif event_id == _EVT_EXCHANGE_MTU_REQUEST:
            self._answer_mtu_request(event[6] | event[7] << 8)
        elif event_id == _EVT_CONN_PARAM_UPDATE:
            self._status[_INTERVAL:_PHY] = struct.unpack_from("<HHH", event, 10)
        elif event_id == _EVT_PHY_UPDATE and not event[8]:
            self._status[_PHY] = event[9]
        elif event_id == _EVT_DATA_LENGTH_UPDATE:
            self._status[_DATA_LENGTH] = event[8]
        elif event_id == _EVT_PHY_UPDATE_REQUEST:
            self._requested_phy = 0
        elif event_id == _EVT_DATA_LENGTH_UPDATE_REQUEST:
            self._needs_data_length = True
        else:
            _refuse_bonding(event_id, connection)
        if self.is_connected:
            self._publish_status()

    def _open_connection(self, connection: int) -> None:
        self._connection, self.is_connected = connection, True
        self._fast_advertising_start_ms = None
        self._status = [MIN_FRAME_BYTES, 0, 0, 0, 1, _MIN_DATA_LENGTH, 0, 0]
        self._is_latency_suspended = False
        self._needs_parameters = self._needs_data_length = True
        self._requested_phy = 1
        call_softdevice(_SD_BLE_GAP_RSSI_START, connection, _RSSI_THRESHOLD_INVALID, 0, 0)
        # The path may have changed since the last connection, so start at 0 dBm or more.
        self._set_tx_power(max(0, self._adaptation.tx_power_dbm))

    def _close_connection(self) -> None:
        self.is_connected, self.needs_advertising = False, True
        self._fast_advertising_start_ms = None
        self.frame_bytes, self._in_flight_count = MIN_FRAME_BYTES, 0

    def _answer_mtu_request(self, client_mtu: int) -> None:
        # The first reply fails if the port has configured the stack.
        for mtu in (softdevice.ATT_MTU, MIN_FRAME_BYTES + _ATT_HEADER_BYTES):
            if not call_softdevice(_SD_BLE_GATTS_EXCHANGE_MTU_REPLY, self._connection, mtu, 0, 0):
                self.frame_bytes = max(MIN_FRAME_BYTES, min(mtu, client_mtu) - _ATT_HEADER_BYTES)
                self._status[_FRAME_BYTES] = self.frame_bytes
                return

    def _start_procedures(self) -> None:
        """Make or answer the outstanding requests. A busy stack is asked again at its next event.

        Any other error, like a refusal by the central, leaves the link as it is.
        """
        connection = self._connection
        if self._needs_data_length:
            status = call_softdevice(_SD_BLE_GAP_DATA_LENGTH_UPDATE, connection, 0, 0, 0)
            self._needs_data_length = status == _ERROR_BUSY
        # BLE_GAP_PHY_1MBPS is 1, and BLE_GAP_PHY_2MBPS is 2.
        phy = self._adaptation.phy_mbps
        if phy != self._requested_phy:
            self._word[0] = self._word[1] = phy
            status = call_softdevice(
                _SD_BLE_GAP_PHY_UPDATE, connection, addressof(self._word), 0, 0
            )
            if status != _ERROR_BUSY:
                self._requested_phy = phy
        if self._needs_parameters:
            request = array("H", _CONNECTION_PARAMETERS)
            status = call_softdevice(
                _SD_BLE_GAP_CONN_PARAM_UPDATE, connection, addressof(request), 0, 0
            )
            self._needs_parameters = status == _ERROR_BUSY

    def _check_stall(self) -> None:
        """Raise the TX power if no notification has been acknowledged for too long."""
        timeout_ms = _STALL_INTERVAL_COUNT * self._status[_INTERVAL] * 5 // 4
        if ticks_diff(ticks_ms(), self._progress_ms) > timeout_ms:
            self._progress_ms = ticks_ms()
            self._adaptation.record_failure()
            self._apply_adaptation()

    def _apply_adaptation(self) -> None:
        if self._adaptation.tx_power_dbm != self._status[_TX_POWER]:
            self._set_tx_power(self._adaptation.tx_power_dbm)
            self._publish_status()
        self._start_procedures()

    def _set_tx_power(self, power_dbm: int) -> None:
        call_softdevice(
            _SD_BLE_GAP_TX_POWER_SET, _TX_POWER_ROLE_CONN, self._connection, power_dbm, 0
        )
        self._status[_TX_POWER] = power_dbm

    def _read_rssi(self) -> int:
        address = addressof(self._word)
        if call_softdevice(_SD_BLE_GAP_RSSI_GET, self._connection, address, address + 1, 0):
            return 0
        return self._word[0] - 256

    def _publish_status(self) -> None:
        self._status[_RSSI] = self._read_rssi()
        value = struct.pack(protocol.LINK_STATUS_FORMAT, *self._status)
        descriptor = array("I", (len(value), addressof(value)))
        call_softdevice(
            _SD_BLE_GATTS_VALUE_SET, self._connection, self._status_handle, addressof(descriptor), 0
        )


def _refuse_bonding(event_id: int, connection: int) -> None:
    """Answer the events that concern pairing or stored state. The wire format has its own keys."""
    if event_id == _EVT_SYS_ATTR_MISSING:
        call_softdevice(_SD_BLE_GATTS_SYS_ATTR_SET, connection, 0, 0, 0)
    elif event_id == _EVT_SEC_PARAMS_REQUEST:
        call_softdevice(
            _SD_BLE_GAP_SEC_PARAMS_REPLY, connection, _SEC_STATUS_PAIRING_NOT_SUPPORTED, 0, 0
        )
    elif event_id == _EVT_SEC_INFO_REQUEST:
        call_softdevice(_SD_BLE_GAP_SEC_INFO_REPLY, connection, 0, 0, 0)
