"""Status codes of S140 7.3.0 (nrf_error.h, ble_err.h, ble_gatt.h) and HCI reasons (ble_hci.h)."""

import enum


class Status(enum.IntEnum):
    SUCCESS = 0x00
    SOFTDEVICE_NOT_ENABLED = 0x02
    NO_MEM = 0x04
    NOT_FOUND = 0x05
    INVALID_PARAM = 0x07
    INVALID_STATE = 0x08
    INVALID_LENGTH = 0x09
    INVALID_DATA = 0x0B
    DATA_SIZE = 0x0C
    INVALID_ADDR = 0x10
    BUSY = 0x11
    CONN_COUNT = 0x12
    RESOURCES = 0x13
    BLE_NOT_ENABLED = 0x3001
    INVALID_CONN_HANDLE = 0x3002
    INVALID_ATTR_HANDLE = 0x3003
    INVALID_ADV_HANDLE = 0x3004
    GATTS_INVALID_ATTR_TYPE = 0x3400
    GATTS_SYS_ATTR_MISSING = 0x3401


class HciStatus(enum.IntEnum):
    SUCCESS = 0x00
    CONNECTION_TIMEOUT = 0x08
    REMOTE_USER_TERMINATED = 0x13
    LOCAL_HOST_TERMINATED = 0x16
    UNSUPPORTED_REMOTE_FEATURE = 0x1A
    LMP_RESPONSE_TIMEOUT = 0x22
    CONN_INTERVAL_UNACCEPTABLE = 0x3B


class SvcError(Exception):
    """Ends the SoftDevice call that is in progress, which then returns `status`."""

    def __init__(self, status: Status) -> None:
        super().__init__(status.name)
        self.status = status


def check_condition(condition: object, status: Status) -> None:
    """Make the current SoftDevice call return `status` unless `condition` is true."""
    if not condition:
        raise SvcError(status)
