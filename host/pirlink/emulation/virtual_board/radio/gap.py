"""S140's GAP calls and events for a peripheral's connection (ble_gap.h)."""

import struct
from collections.abc import Callable

from pirlink.emulation.virtual_board.radio.advertiser import Advertiser
from pirlink.emulation.virtual_board.radio.central import (
    MAX_DATA_LENGTH,
    MIN_DATA_LENGTH,
    ConnectionParameters,
)
from pirlink.emulation.virtual_board.radio.link_layer import LinkLayer
from pirlink.emulation.virtual_board.radio.stack import BleStack
from pirlink.emulation.virtual_board.radio.status import HciStatus, Status, check_condition

_EVT_CONNECTED = 0x10
_EVT_DISCONNECTED = 0x11
_EVT_CONN_PARAM_UPDATE = 0x12
_EVT_PHY_UPDATE_REQUEST = 0x21
_EVT_PHY_UPDATE = 0x22
_EVT_DATA_LENGTH_UPDATE_REQUEST = 0x23
_EVT_DATA_LENGTH_UPDATE = 0x24

_ROLE_PERIPHERAL = 1
_ADDRESS_TYPE_RANDOM_STATIC = 1
_TX_POWER_ROLE_ADV, _TX_POWER_ROLE_CONN = 1, 3
_TX_POWERS_DBM = (-40, -20, -16, -12, -8, -4, 0, 2, 3, 4, 5, 6, 7, 8)
_PHY_AUTO, _PHY_1M, _PHY_2M, _PHY_ALL = 0, 1, 2, 7
_RSSI_THRESHOLD_INVALID = 0xFF
_MAX_NAME_BYTES = 31
# Two packets of the maximum length on the 1M PHY, and their spacing.
_MAX_EXCHANGE_S = 4.54e-3
_MAX_PACKET_US = 2120
# The size of a link-layer control PDU or an L2CAP signal, rounded up.
CONTROL_PDU_BYTES = 16
# The link ends if a link-layer request has no response (Core Specification, Vol 6, Part B, 5.2).
_PROCEDURE_TIMEOUT_S = 40.0


class Gap:
    """Serves the GAP calls other than advertising.

    Attributes:
        device_name: The value of the Device Name characteristic.
    """

    def __init__(self, stack: BleStack, advertiser: Advertiser) -> None:
        self._stack, self._advertiser = stack, advertiser
        self.reset_state()
        stack.register_calls(
            {
                0x6D: self._get_address,
                0x75: self._request_parameters,
                0x76: self._disconnect,
                0x77: self._set_tx_power,
                0x7A: self._set_preferred_parameters,
                0x7B: self._get_preferred_parameters,
                0x7C: self._set_device_name,
                0x88: self._start_rssi,
                0x8E: self._get_rssi,
                0x8F: self._update_phy,
                0x90: self._update_data_length,
            }
        )

    def reset_state(self) -> None:
        self.device_name = b"nRF5x"
        self._preferred_parameters = ConnectionParameters(0xFFFF, 0xFFFF, 0, 0xFFFF)

    def open_connection(self, link: LinkLayer) -> None:
        self._is_updating_parameters = self._is_disconnecting = self._is_rssi_started = False
        # Only one link-layer procedure runs at a time.
        self._is_procedure_active = False
        # The event with which the central has requested a procedure, until the firmware replies.
        self._peer_request: int | None = None
        peer_address = bytes([_ADDRESS_TYPE_RANDOM_STATIC << 1]) + bytes(6)
        self._post_event(
            _EVT_CONNECTED, "<7sB4H20x", peer_address, _ROLE_PERIPHERAL, *link.parameters
        )
        self._peer_procedures = []
        if link.central.initiates_procedures:
            self._peer_procedures = [_EVT_DATA_LENGTH_UPDATE_REQUEST, _EVT_PHY_UPDATE_REQUEST]
        self._start_peer_procedure(link)

    def post_disconnection(self, reason: HciStatus) -> None:
        self._post_event(_EVT_DISCONNECTED, "B", reason)

    def _post_event(self, event_id: int, layout: str, *values: object) -> None:
        # The parameters of a ble_gap_evt_t are word-aligned.
        self._stack.post_event(event_id, bytes(2) + struct.pack(layout, *values))

    def _get_active_link(self, handle: int) -> LinkLayer:
        link = self._stack.get_link(handle)
        check_condition(not self._is_disconnecting, Status.INVALID_STATE)
        return link

    def _send_request(self, link: LinkLayer, on_response: Callable[[], object]) -> None:
        link.send_to_central(
            CONTROL_PDU_BYTES, lambda: link.send_to_board(CONTROL_PDU_BYTES, on_response)
        )

    def _start_peer_procedure(self, link: LinkLayer) -> None:
        """Let the central start its next procedure, which the firmware must answer."""
        self._is_procedure_active = bool(self._peer_procedures)
        if not self._peer_procedures:
            return
        event_id = self._peer_procedures.pop(0)

        def post_request() -> None:
            self._peer_request = event_id
            if event_id == _EVT_PHY_UPDATE_REQUEST:
                self._post_event(event_id, "BB", _PHY_2M, _PHY_2M)
            else:
                self._post_data_length(event_id, MAX_DATA_LENGTH)

        def check_response() -> None:
            if self._peer_request == event_id:
                link.close(HciStatus.LMP_RESPONSE_TIMEOUT)

        link.send_to_board(CONTROL_PDU_BYTES, post_request)
        self._stack.chip.clock.call_later(_PROCEDURE_TIMEOUT_S, check_response)

    def _begin_procedure(self, request_event_id: int) -> None:
        """Start a procedure, or answer the central's request for it."""
        is_reply = self._peer_request == request_event_id
        check_condition(is_reply or not self._is_procedure_active, Status.BUSY)
        self._peer_request, self._is_procedure_active = None, True

    def _post_data_length(self, event_id: int, data_length: int) -> None:
        self._post_event(event_id, "<4H", data_length, data_length, _MAX_PACKET_US, _MAX_PACKET_US)

    def _get_address(self, address: int) -> None:
        # The two high bits of a static address are set.
        value = (self._stack.chip.device_id & (1 << 46) - 1 | 3 << 46).to_bytes(6, "little")
        self._stack.write_struct("B6s", address, _ADDRESS_TYPE_RANDOM_STATIC << 1, value)

    def _set_device_name(self, permission_address: int, name_address: int, length: int) -> None:
        self._stack.read_bytes(permission_address, 1)
        check_condition(length <= _MAX_NAME_BYTES, Status.DATA_SIZE)
        self.device_name = self._stack.read_bytes(name_address, length)

    def _set_preferred_parameters(self, address: int) -> None:
        self._preferred_parameters = ConnectionParameters(*self._stack.read_struct("<4H", address))

    def _get_preferred_parameters(self, address: int) -> None:
        self._stack.write_struct("<4H", address, *self._preferred_parameters)

    def _request_parameters(self, handle: int, address: int) -> None:
        link = self._get_active_link(handle)
        requested = self._preferred_parameters
        if address:
            requested = ConnectionParameters(*self._stack.read_struct("<4H", address))
        check_condition(requested.is_valid(), Status.INVALID_PARAM)
        check_condition(not self._is_updating_parameters, Status.BUSY)
        self._is_updating_parameters = True
        granted = link.central.select_parameters(requested)

        def finish_update() -> None:
            if granted:
                link.apply_parameters(granted)
            self._is_updating_parameters = False
            self._post_event(_EVT_CONN_PARAM_UPDATE, "<4H", *link.parameters)

        self._send_request(link, lambda: link.call_at_instant(finish_update))

    def _disconnect(self, handle: int, reason: int) -> None:
        link = self._get_active_link(handle)
        valid_reasons = (HciStatus.REMOTE_USER_TERMINATED, HciStatus.CONN_INTERVAL_UNACCEPTABLE)
        check_condition(reason in valid_reasons, Status.INVALID_PARAM)
        self._is_disconnecting = True
        link.send_to_central(CONTROL_PDU_BYTES, lambda: link.close(HciStatus.LOCAL_HOST_TERMINATED))

    def _set_tx_power(self, role: int, handle: int, power_register: int) -> None:
        power_dbm = int.from_bytes([power_register & 0xFF], signed=True)
        check_condition(power_dbm in _TX_POWERS_DBM, Status.INVALID_PARAM)
        if role == _TX_POWER_ROLE_ADV:
            self._advertiser.check_handle(handle)
            self._advertiser.tx_power_dbm = power_dbm
        else:
            check_condition(role == _TX_POWER_ROLE_CONN, Status.INVALID_PARAM)
            link = self._stack.get_link(handle)
            link.account_idle_events()
            link.tx_power_dbm = power_dbm

    def _start_rssi(self, handle: int, threshold_dbm: int) -> None:
        link = self._stack.get_link(handle)
        check_condition(not self._is_rssi_started, Status.INVALID_STATE)
        if threshold_dbm != _RSSI_THRESHOLD_INVALID:
            self._stack.chip.raise_fault("BLE_GAP_EVT_RSSI_CHANGED is not modelled")
        link.account_idle_events()
        self._is_rssi_started, link.rssi_dbm = True, None

    def _get_rssi(self, handle: int, rssi_address: int, channel_address: int) -> None:
        link = self._stack.get_link(handle)
        check_condition(self._is_rssi_started, Status.INVALID_STATE)
        link.account_idle_events()
        check_condition(link.rssi_dbm is not None, Status.NOT_FOUND)
        self._stack.write_struct("b", rssi_address, max(-127, min(round(link.rssi_dbm or 0), -20)))
        self._stack.write_struct("B", channel_address, 0)

    def _update_phy(self, handle: int, address: int) -> None:
        link = self._get_active_link(handle)
        tx_phys, rx_phys = self._stack.read_struct("BB", address)
        check_condition(max(tx_phys, rx_phys) <= _PHY_ALL, Status.INVALID_PARAM)
        if tx_phys != rx_phys or tx_phys > _PHY_1M | _PHY_2M:
            self._stack.chip.raise_fault("asymmetric and coded PHYs are not modelled")
        self._begin_procedure(_EVT_PHY_UPDATE_REQUEST)
        is_supported = link.central.supports_2m_phy

        def finish_update() -> None:
            status = HciStatus.SUCCESS if is_supported else HciStatus.UNSUPPORTED_REMOTE_FEATURE
            allows_2m = tx_phys == _PHY_AUTO or tx_phys & _PHY_2M
            link.phy_mbps = 2 if is_supported and allows_2m else 1
            self._post_event(_EVT_PHY_UPDATE, "3B", status, link.phy_mbps, link.phy_mbps)
            self._start_peer_procedure(link)

        self._send_request(link, lambda: link.call_at_instant(finish_update))

    def _update_data_length(self, handle: int, parameters_address: int) -> None:
        link = self._get_active_link(handle)
        if parameters_address:
            self._stack.chip.raise_fault("only the automatic data length is modelled")
        self._begin_procedure(_EVT_DATA_LENGTH_UPDATE_REQUEST)

        def finish_update() -> None:
            # S140 would select an intermediate length for a short event. The model keeps 27.
            is_extended = (
                link.central.supports_data_length and link.event_length_s >= _MAX_EXCHANGE_S
            )
            link.data_length = MAX_DATA_LENGTH if is_extended else MIN_DATA_LENGTH
            self._post_data_length(_EVT_DATA_LENGTH_UPDATE, link.data_length)
            self._start_peer_procedure(link)

        self._send_request(link, finish_update)
