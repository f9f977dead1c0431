"""The GATT attribute table, and the ATT discovery and read requests that S140 answers by itself.

PDU formats are those of the Core Specification, Vol 3, Part F, 3.4.
"""

import itertools
import struct
from dataclasses import dataclass

PRIMARY_SERVICE_TYPE = b"\x00\x28"
CHARACTERISTIC_TYPE = b"\x03\x28"
CCCD_TYPE = b"\x02\x29"

ERROR_INVALID_HANDLE = 0x01
ERROR_WRITE_NOT_PERMITTED = 0x03
ERROR_INVALID_LENGTH = 0x0D
_ERROR_READ_NOT_PERMITTED = 0x02
_ERROR_REQUEST_NOT_SUPPORTED = 0x06
_ERROR_ATTRIBUTE_NOT_FOUND = 0x0A

_ERROR_RESPONSE = 0x01
_FIND_INFORMATION = 0x04
_FIND_BY_TYPE_VALUE = 0x06
_READ_BY_TYPE = 0x08
_READ = 0x0A
_READ_BY_GROUP_TYPE = 0x10


def encode_error(opcode: int, handle: int, error_code: int) -> bytes:
    return struct.pack("<BBHB", _ERROR_RESPONSE, opcode, handle, error_code)


@dataclass
class Attribute:
    """One row of the table. `uuid` is its type, in little-endian bytes.

    Attributes:
        properties: For a characteristic's value, the characteristic's properties; otherwise None.
    """

    handle: int
    uuid: bytes
    value: bytes
    max_bytes: int = 0
    is_readable: bool = True
    is_writable: bool = False
    properties: int | None = None


class AttributeTable:
    """The attributes, in the order of their handles, which start at 1."""

    def __init__(self) -> None:
        self.attributes: list[Attribute] = []

    def get_attribute(self, handle: int) -> Attribute | None:
        return self.attributes[handle - 1] if 1 <= handle <= len(self.attributes) else None

    def add_attribute(self, uuid: bytes, value: bytes) -> Attribute:
        self.attributes.append(Attribute(len(self.attributes) + 1, uuid, value))
        return self.attributes[-1]

    def add_characteristic(self, uuid: bytes, properties: int, value: bytes) -> Attribute:
        """Append a declaration and a value to the last service, and return the value."""
        declaration = struct.pack("<BH", properties, len(self.attributes) + 2) + uuid
        self.add_attribute(CHARACTERISTIC_TYPE, declaration)
        attribute = self.add_attribute(uuid, value)
        attribute.properties = properties
        return attribute

    def answer_request(self, request: bytes, att_mtu: int) -> bytes:
        """Return the response to any request other than a write or an MTU exchange."""
        opcode, first_handle = request[0], int.from_bytes(request[1:3], "little")
        if opcode == _READ:
            attribute = self.get_attribute(first_handle)
            if attribute and attribute.is_readable:
                return bytes([opcode + 1]) + attribute.value[: att_mtu - 1]
            error_code = _ERROR_READ_NOT_PERMITTED if attribute else ERROR_INVALID_HANDLE
            return encode_error(opcode, first_handle, error_code)
        if opcode not in (
            _FIND_INFORMATION,
            _FIND_BY_TYPE_VALUE,
            _READ_BY_TYPE,
            _READ_BY_GROUP_TYPE,
        ):
            return encode_error(opcode, 0, _ERROR_REQUEST_NOT_SUPPORTED)
        last_handle = int.from_bytes(request[3:5], "little")
        entries = [
            entry
            for attribute in self.attributes[max(first_handle, 1) - 1 : last_handle]
            if (entry := self._encode_entry(opcode, attribute, request[5:]))
        ]
        if not entries:
            return encode_error(opcode, first_handle, _ERROR_ATTRIBUTE_NOT_FOUND)
        # A response holds the leading entries that have the same size.
        size = len(entries[0])
        entries = list(itertools.takewhile(lambda entry: len(entry) == size, entries))
        header = bytes([opcode + 1])
        if opcode == _FIND_INFORMATION:
            header += bytes([1 if size == 2 + len(CCCD_TYPE) else 2])
        elif opcode != _FIND_BY_TYPE_VALUE:
            header += bytes([size])
        return header + b"".join(entries[: (att_mtu - len(header)) // size])

    def _encode_entry(self, opcode: int, attribute: Attribute, search_key: bytes) -> bytes:
        """Return the attribute's entry in a discovery response; empty if it does not match."""
        handle = attribute.handle.to_bytes(2, "little")
        if opcode == _FIND_INFORMATION:
            return handle + attribute.uuid
        if opcode == _FIND_BY_TYPE_VALUE:
            is_match = attribute.uuid + attribute.value == search_key
            return handle + self._encode_group_end(attribute) if is_match else b""
        if attribute.uuid != search_key:
            return b""
        group_end = self._encode_group_end(attribute) if opcode == _READ_BY_GROUP_TYPE else b""
        return handle + group_end + attribute.value

    def _encode_group_end(self, service: Attribute) -> bytes:
        members = itertools.takewhile(
            lambda attribute: attribute.uuid != PRIMARY_SERVICE_TYPE,
            self.attributes[service.handle :],
        )
        return (service.handle + len(list(members))).to_bytes(2, "little")
