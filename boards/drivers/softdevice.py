"""Direct calls to the S140 SoftDevice that set up a peripheral: stack, service and advertising.

Numbers and layouts are those of the S140 7.3.0 headers, and are the same in 6.1.1.
"""

import struct
from binascii import unhexlify

from micropython import const
from uctypes import addressof

import pircore
from pirboards.drivers.ble_irq import unmask_ble_irq

ATT_MTU = const(247)
TX_QUEUE_FRAMES = const(12)

PROPERTY_READ = const(0x02)
PROPERTY_WRITE_WITHOUT_RESPONSE = const(0x04)
PROPERTY_NOTIFY = const(0x10)

_SD_SOFTDEVICE_DISABLE = const(0x11)
_SD_BLE_ENABLE = const(0x60)
_SD_BLE_UUID_VS_ADD = const(0x62)
_SD_BLE_CFG_SET = const(0x69)
_SD_BLE_GAP_ADV_SET_CONFIGURE = const(0x72)
_SD_BLE_GAP_ADV_START = const(0x73)
_SD_BLE_GAP_ADV_STOP = const(0x74)
_SD_BLE_GAP_DISCONNECT = const(0x76)
_SD_BLE_GAP_DEVICE_NAME_SET = const(0x7C)
_SD_BLE_GATTS_SERVICE_ADD = const(0xA8)
_SD_BLE_GATTS_CHARACTERISTIC_ADD = const(0xAA)

_CONN_CFG_GAP = const(0x20)
_CONN_CFG_GATTS = const(0x22)
_CONN_CFG_GATT = const(0x23)
_GAP_CFG_ROLE_COUNT = const(0x40)
# The port's tag, so that advertising also works if the port has configured the stack.
_CONFIG_TAG = const(1)
# 7.5 ms, in units of 1.25 ms.
_EVENT_LENGTH = const(6)
# Every stock image leaves the RAM below this address to the SoftDevice.
_APP_RAM_START = const(0x200039C0)

_HCI_REMOTE_USER_TERMINATED = const(0x13)
_SERVICE_TYPE_PRIMARY = const(1)
_SECURITY_OPEN = const(0x11)
_VARIABLE_LENGTH_IN_STACK = const(3)
_ADV_TYPE_CONNECTABLE = const(1)
_ADV_HANDLE_NOT_SET = const(0xFF)


def call_checked(number: int, *arguments: "int | bytes | bytearray") -> None:
    """Make a SoftDevice call, passing each buffer by its address.

    Raises:
        OSError: The call failed.
    """
    registers = [value if isinstance(value, int) else addressof(value) for value in arguments]
    status = pircore.call_softdevice(number, *(registers + [0] * (4 - len(registers))))
    if status:
        raise OSError(f"SoftDevice call 0x{number:02x} failed with status 0x{status:x}")


def configure_stack() -> None:
    """Start the SoftDevice for one connection with ATT_MTU. Do nothing if it is running.

    The configuration is fixed once BLE runs, and the port starts BLE right after boot.py, so call
    this from boot.py. The port's own start then fails harmlessly.

    Raises:
        OSError: The SoftDevice rejected the configuration. It is left disabled.
    """
    # The low-frequency clock is a 20 ppm crystal.
    if pircore.enable_softdevice(bytes((1, 0, 0, 7))):
        return
    try:
        for config_id, config in (
            (_CONN_CFG_GAP, struct.pack("<HHH", _CONFIG_TAG, 1, _EVENT_LENGTH)),
            (_CONN_CFG_GATTS, struct.pack("<HHH", _CONFIG_TAG, TX_QUEUE_FRAMES, 0)),
            (_CONN_CFG_GATT, struct.pack("<HHH", _CONFIG_TAG, ATT_MTU, 0)),
            # One advertising set, one peripheral link, and no central link.
            (_GAP_CFG_ROLE_COUNT, bytes((1, 1, 0, 0, 0))),
        ):
            call_checked(_SD_BLE_CFG_SET, config_id, config, _APP_RAM_START)
        call_checked(_SD_BLE_ENABLE, bytearray(struct.pack("<I", _APP_RAM_START)))
    except OSError:
        call_checked(_SD_SOFTDEVICE_DISABLE)
        raise
    # From now on, a write to internal flash waits for the port's interrupt handler.
    unmask_ble_irq()


def disconnect(connection: int) -> None:
    """Start to end the connection with this handle. Do nothing if it has ended already."""
    pircore.call_softdevice(_SD_BLE_GAP_DISCONNECT, connection, _HCI_REMOTE_USER_TERMINATED, 0, 0)


def _parse_uuid(text: str) -> bytes:
    """Return the 16 little-endian bytes of a UUID."""
    return bytes(reversed(unhexlify(text.replace("-", ""))))


def _register_uuid(text: str) -> bytes:
    """Register the UUID's base, and return its ble_uuid_t."""
    uuid, uuid_type = _parse_uuid(text), bytearray(1)
    call_checked(_SD_BLE_UUID_VS_ADD, uuid, uuid_type)
    return bytes((uuid[12], uuid[13], uuid_type[0], 0))


def add_service(uuid: str) -> int:
    """Add a primary service, and return its handle."""
    handle = bytearray(2)
    call_checked(_SD_BLE_GATTS_SERVICE_ADD, _SERVICE_TYPE_PRIMARY, _register_uuid(uuid), handle)
    return handle[0] | handle[1] << 8


def add_characteristic(service_handle: int, uuid: str, properties: int, max_bytes: int) -> int:
    """Add a characteristic to the latest service, and return its value's handle.

    A peer can read or write the value only if `properties` says so.
    """
    short_uuid = _register_uuid(uuid)
    read_mode = _SECURITY_OPEN if properties & PROPERTY_READ else 0
    write_mode = _SECURITY_OPEN if properties & PROPERTY_WRITE_WITHOUT_RESPONSE else 0
    access = bytes((read_mode, write_mode, _VARIABLE_LENGTH_IN_STACK))
    attribute = struct.pack("<5I", addressof(short_uuid), addressof(access), 0, max_bytes, 0)
    # With no metadata for it, the SoftDevice gives a notifying characteristic an open CCCD.
    metadata = bytes((properties,)) + bytes(27)
    handles = bytearray(8)
    call_checked(_SD_BLE_GATTS_CHARACTERISTIC_ADD, service_handle, metadata, attribute, handles)
    return handles[0] | handles[1] << 8


class Advertiser:
    """Connectable advertising of a name, of at most 8 characters, and one service."""

    def __init__(self, name: str, service_uuid: str) -> None:
        name_bytes = bytearray(name.encode())
        # Hosts replace the advertised name with this one, which no peer may write.
        call_checked(_SD_BLE_GAP_DEVICE_NAME_SET, bytearray(1), name_bytes, len(name_bytes))
        # The flags, the complete list of 128-bit UUIDs, and the complete name. The SoftDevice
        # reads this buffer for as long as it advertises.
        self._data = b"\x02\x01\x06\x11\x07" + _parse_uuid(service_uuid)
        self._data += bytes((1 + len(name_bytes), 0x09)) + name_bytes
        self._handle = bytearray((_ADV_HANDLE_NOT_SET,))

    def start(self, interval: int) -> None:
        """Advertise until a central connects. `interval` is in units of 0.625 ms."""
        buffers = struct.pack("<4I", addressof(self._data), len(self._data), 0, 0)
        parameters = struct.pack("<6I", _ADV_TYPE_CONNECTABLE, 0, interval, 0, 0, 0)
        call_checked(_SD_BLE_GAP_ADV_SET_CONFIGURE, self._handle, buffers, parameters)
        call_checked(_SD_BLE_GAP_ADV_START, self._handle[0], _CONFIG_TAG)

    def stop(self) -> bool:
        """Stop advertising. Return False if it had already stopped, as when a central connects."""
        return not pircore.call_softdevice(_SD_BLE_GAP_ADV_STOP, self._handle[0], 0, 0, 0)
