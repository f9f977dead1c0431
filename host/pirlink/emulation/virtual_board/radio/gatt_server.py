"""S140's GATT server calls and events (ble_gatts.h): writes, notifications and the MTU exchange."""

import struct
from collections.abc import Callable

from pirlink.emulation.virtual_board.radio import attribute_table as att
from pirlink.emulation.virtual_board.radio.attribute_table import Attribute, AttributeTable
from pirlink.emulation.virtual_board.radio.central import MIN_ATT_MTU
from pirlink.emulation.virtual_board.radio.link_layer import LinkLayer
from pirlink.emulation.virtual_board.radio.stack import BleStack, ConnectionConfig
from pirlink.emulation.virtual_board.radio.status import Status, SvcError, check_condition

_EVT_WRITE = 0x50
_EVT_SYS_ATTR_MISSING = 0x52
_EVT_EXCHANGE_MTU_REQUEST = 0x55
_EVT_HVN_TX_COMPLETE = 0x57

_ATT_EXCHANGE_MTU = 0x02
_ATT_WRITE_REQUEST = 0x12
_ATT_NOTIFICATION = 0x1B
_ATT_WRITE_COMMAND = 0x52
_ATT_HEADER_BYTES = 3
_L2CAP_HEADER_BYTES = 4

_SERVICE_TYPE_PRIMARY = 1
_HVX_NOTIFICATION = 1
_OP_WRITE_REQUEST, _OP_WRITE_COMMAND = 1, 2
_PROPERTY_READ, _PROPERTY_NOTIFY, _PROPERTY_INDICATE = 0x02, 0x10, 0x20
_SECURITY_OPEN = 0x11
# In ble_gatts_attr_md_t: variable length, stored in the stack, and no authorization.
_VARIABLE_LENGTH_IN_STACK = 0b011
_MAX_VALUE_BYTES = 512
_CCCD_BYTES = 2


class GattServer:
    """Serves the GATTS calls, and the central's ATT PDUs.

    Args:
        stack: The shared state.
        send_pdu: Passes an ATT PDU that has crossed the link to the central's host.

    Attributes:
        att_mtu: The current connection's MTU.
    """

    def __init__(self, stack: BleStack, send_pdu: Callable[[bytes], None]) -> None:
        self._stack, self._send_pdu = stack, send_pdu
        self.att_mtu = MIN_ATT_MTU
        self.reset_state()
        stack.register_calls(
            {
                0xA8: self._add_service,
                0xAA: self._add_characteristic,
                0xAC: self._set_value,
                0xAE: self._send_notification,
                0xB1: self._set_system_attributes,
                0xB5: self._reply_to_mtu_request,
            }
        )

    def reset_state(self) -> None:
        self._table = AttributeTable()
        # Of S140's built-in attributes, the model has the GAP service with the Device Name.
        self._table.add_attribute(att.PRIMARY_SERVICE_TYPE, b"\x00\x18")
        self._device_name = self._table.add_characteristic(b"\x00\x2a", _PROPERTY_READ, b"")
        self._last_service_handle: int | None = None

    def open_connection(self, link: LinkLayer, config: ConnectionConfig, name: bytes) -> None:
        self._link, self._config, self._device_name.value = link, config, name
        self.att_mtu = MIN_ATT_MTU
        self._requested_mtu = self._queued_count = self._completed_count = 0
        self._has_system_attributes = False
        self._deferred_write = b""
        link.on_event_end = self._post_completions

    def queue_pdu_from_central(self, pdu: bytes) -> None:
        self._link.send_to_board(_L2CAP_HEADER_BYTES + len(pdu), lambda: self._handle_pdu(pdu))

    def _queue_pdu(self, pdu: bytes, on_acknowledged: Callable[[], None] | None = None) -> None:
        size_bytes = _L2CAP_HEADER_BYTES + len(pdu)
        self._link.send_to_central(size_bytes, lambda: self._send_pdu(pdu), on_acknowledged)

    def _handle_pdu(self, pdu: bytes) -> None:
        if pdu[0] == _ATT_EXCHANGE_MTU:
            self._requested_mtu = min(self._link.central.att_mtu, int.from_bytes(pdu[1:], "little"))
            self._stack.post_event(
                _EVT_EXCHANGE_MTU_REQUEST, struct.pack("<H", self._requested_mtu)
            )
        elif pdu[0] in (_ATT_WRITE_REQUEST, _ATT_WRITE_COMMAND):
            self._handle_write(pdu)
        else:
            self._queue_pdu(self._table.answer_request(pdu, self.att_mtu))

    def _handle_write(self, pdu: bytes) -> None:
        opcode, handle = struct.unpack_from("<BH", pdu)
        attribute, value = self._table.get_attribute(handle), pdu[_ATT_HEADER_BYTES:]
        if attribute is None:
            response = att.encode_error(opcode, handle, att.ERROR_INVALID_HANDLE)
        elif not attribute.is_writable:
            response = att.encode_error(opcode, handle, att.ERROR_WRITE_NOT_PERMITTED)
        elif len(value) > min(attribute.max_bytes, self.att_mtu - _ATT_HEADER_BYTES):
            response = att.encode_error(opcode, handle, att.ERROR_INVALID_LENGTH)
        elif attribute.uuid == att.CCCD_TYPE and not self._has_system_attributes:
            self._deferred_write = pdu
            self._stack.post_event(_EVT_SYS_ATTR_MISSING, bytes(1))
            return
        else:
            attribute.value, response = value, bytes([opcode + 1])
            operation = _OP_WRITE_REQUEST if opcode == _ATT_WRITE_REQUEST else _OP_WRITE_COMMAND
            # The event's copy of the attribute's UUID is left as zeros.
            parameters = struct.pack("<H4xB3xH", handle, operation, len(value))
            self._stack.post_event(_EVT_WRITE, parameters + value)
        if opcode == _ATT_WRITE_REQUEST:
            self._queue_pdu(response)

    def _count_completion(self) -> None:
        self._completed_count += 1

    def _post_completions(self) -> None:
        """Free the queue entries at the end of an event. S140 may do so during the event."""
        if self._completed_count:
            self._stack.post_event(_EVT_HVN_TX_COMPLETE, bytes([self._completed_count]))
            self._queued_count -= self._completed_count
            self._completed_count = 0

    def _add_service(self, service_type: int, uuid_address: int, handle_address: int) -> None:
        if service_type != _SERVICE_TYPE_PRIMARY:
            self._stack.chip.raise_fault(f"the service type {service_type} is not modelled")
        uuid = self._stack.read_uuid(uuid_address)
        self._last_service_handle = self._table.add_attribute(att.PRIMARY_SERVICE_TYPE, uuid).handle
        self._stack.write_struct("<H", handle_address, self._last_service_handle)

    def _add_characteristic(
        self, service_handle: int, metadata_address: int, value_address: int, handles_address: int
    ) -> None:
        stack = self._stack
        check_condition(self._last_service_handle, Status.INVALID_STATE)
        check_condition(service_handle in (0, self._last_service_handle), Status.INVALID_PARAM)
        properties, *pointers = stack.read_struct("<B3xI4xIIII", metadata_address)
        uuid_address, access_address, length, offset, max_bytes, data_address = stack.read_struct(
            "<IIHHH2xI", value_address
        )
        uuid = stack.read_uuid(uuid_address)
        read_mode, write_mode, flags = stack.read_struct("3B", access_address)
        check_condition(offset + length <= max_bytes <= _MAX_VALUE_BYTES, Status.INVALID_PARAM)
        description, presentation, _, _, sccd = pointers
        if description or presentation or sccd or flags & 0x1F != _VARIABLE_LENGTH_IN_STACK:
            stack.chip.raise_fault(
                "only variable-length values in the stack, with no descriptor but a CCCD, are "
                "modelled"
            )
        value = stack.read_bytes(data_address, length) if data_address else bytes(length)
        attribute = self._table.add_characteristic(uuid, properties, value)
        attribute.max_bytes = max_bytes
        attribute.is_readable = read_mode == _SECURITY_OPEN
        attribute.is_writable = write_mode == _SECURITY_OPEN
        cccd_handle = 0
        if properties & (_PROPERTY_NOTIFY | _PROPERTY_INDICATE):
            cccd = self._table.add_attribute(att.CCCD_TYPE, bytes(_CCCD_BYTES))
            cccd.max_bytes, cccd.is_writable, cccd_handle = _CCCD_BYTES, True, cccd.handle
        stack.write_struct("<4H", handles_address, attribute.handle, 0, cccd_handle, 0)

    def _get_value_attribute(self, handle: int, missing_status: Status) -> Attribute:
        attribute = self._table.get_attribute(handle)
        if attribute is None:
            raise SvcError(missing_status)
        check_condition(attribute.properties is not None, Status.GATTS_INVALID_ATTR_TYPE)
        return attribute

    def _store_value(self, attribute: Attribute, offset: int, address: int, length: int) -> None:
        check_condition(offset + length <= attribute.max_bytes, Status.DATA_SIZE)
        attribute.value = attribute.value[:offset] + self._stack.read_bytes(address, length)

    def _set_value(self, connection_handle: int, handle: int, value_address: int) -> None:
        length, offset, address = self._stack.read_struct("<HHI", value_address)
        attribute = self._get_value_attribute(handle, Status.NOT_FOUND)
        self._store_value(attribute, offset, address, length)

    def _send_notification(self, connection_handle: int, parameters_address: int) -> None:
        stack = self._stack
        stack.get_link(connection_handle)
        handle, kind, offset, length_address, address = stack.read_struct(
            "<HBxH2xII", parameters_address
        )
        if kind != _HVX_NOTIFICATION:
            stack.chip.raise_fault("indications are not modelled")
        attribute = self._get_value_attribute(handle, Status.INVALID_ATTR_HANDLE)
        check_condition((attribute.properties or 0) & _PROPERTY_NOTIFY, Status.INVALID_PARAM)
        self._store_value(attribute, offset, address, *stack.read_struct("<H", length_address))
        check_condition(self._has_system_attributes, Status.GATTS_SYS_ATTR_MISSING)
        is_subscribed = int.from_bytes(self._table.attributes[handle].value, "little") & 1
        check_condition(is_subscribed and not self._requested_mtu, Status.INVALID_STATE)
        check_condition(self._queued_count < self._config.tx_queue_size, Status.RESOURCES)
        self._queued_count += 1
        # A value that exceeds the MTU is truncated (Core Specification, Vol 3, Part F, 3.4.7.1).
        pdu = struct.pack("<BH", _ATT_NOTIFICATION, handle) + attribute.value
        self._queue_pdu(pdu[: self.att_mtu], self._count_completion)

    def _set_system_attributes(self, connection_handle: int, data_address: int) -> None:
        self._stack.get_link(connection_handle)
        if data_address:
            self._stack.chip.raise_fault("stored system attributes are not modelled")
        for attribute in self._table.attributes:
            if attribute.uuid == att.CCCD_TYPE:
                attribute.value = bytes(_CCCD_BYTES)
        self._has_system_attributes = True
        if self._deferred_write:
            pdu, self._deferred_write = self._deferred_write, b""
            self._handle_write(pdu)

    def _reply_to_mtu_request(self, connection_handle: int, server_mtu: int) -> None:
        self._stack.get_link(connection_handle)
        check_condition(self._requested_mtu, Status.INVALID_STATE)
        check_condition(MIN_ATT_MTU <= server_mtu <= self._config.att_mtu, Status.INVALID_PARAM)
        self.att_mtu, self._requested_mtu = min(server_mtu, self._requested_mtu), 0
        self._queue_pdu(struct.pack("<BH", _ATT_EXCHANGE_MTU + 1, self.att_mtu))
