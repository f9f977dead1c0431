"""S140's common BLE calls (ble.h): configuration, start-up, the event queue, UUIDs and options."""

import struct
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pirlink.emulation.virtual_board.radio.central import MIN_ATT_MTU
from pirlink.emulation.virtual_board.radio.link_layer import LinkLayer
from pirlink.emulation.virtual_board.radio.status import Status, SvcError, check_condition

if TYPE_CHECKING:
    from pirlink.emulation.virtual_board.chip import Nrf52840

CONNECTION_HANDLE = 0

_SWI2_EGU2_IRQ = 22
_SD_BLE_ENABLE = 0x60
_SD_BLE_CFG_SET = 0x69
_CONN_CFG_GAP, _CONN_CFG_GATTS, _CONN_CFG_GATT, _GAP_CFG_ROLE_COUNT = 0x20, 0x22, 0x23, 0x40
_COMMON_OPT_CONN_EVT_EXT, _GAP_OPT_SLAVE_LATENCY_DISABLE = 0x02, 0x25
_MIN_EVENT_LENGTH = 2
_UUID_TYPE_BLE, _UUID_TYPE_VENDOR_BEGIN = 1, 2
_MAX_UUID_BASE_COUNT = 10
_EVENT_ALIGNMENT = 4


@dataclass
class ConnectionConfig:
    """ble_conn_cfg_t, with S140's defaults. `event_length` is in units of 1.25 ms."""

    link_count: int = 1
    event_length: int = 3
    tx_queue_size: int = 1
    att_mtu: int = MIN_ATT_MTU

    def estimate_ram_end(self) -> int:
        """Return the address up to which S140 needs RAM.

        S140 7.3.0, run under Renode, reported 0x20003260 for one link with MTU 247 and 8 queued
        notifications, and about 256 bytes for each further one. The size of a further link is
        assumed, such that the stock port's configuration fits the 0x200039C0 that it reserves.
        """
        queue_bytes = self.tx_queue_size * (self.att_mtu + 9)
        return 0x20002460 + self.link_count * (0x600 + queue_bytes)


class BleStack:
    """The state that the GAP and GATT calls share. It resets when the SoftDevice is disabled.

    Attributes:
        configs: The connection configurations, by tag. Tag 0 is the default one.
        link: The current connection, or None.
        is_event_extension_enabled: The option BLE_COMMON_OPT_CONN_EVT_EXT.
    """

    def __init__(self, chip: "Nrf52840") -> None:
        self.chip = chip
        self.link: LinkLayer | None = None
        self.reset_state()
        self.register_calls(
            {
                _SD_BLE_ENABLE: self._enable_stack,
                0x61: self._get_event,
                0x62: self._add_uuid_base,
                0x64: self._encode_uuid,
                0x67: self._set_option,
                _SD_BLE_CFG_SET: self._set_config,
            }
        )

    def reset_state(self) -> None:
        self.configs: defaultdict[int, ConnectionConfig] = defaultdict(
            ConnectionConfig, {0: ConnectionConfig()}
        )
        self.is_event_extension_enabled = False
        self._is_enabled = False
        self._events: deque[bytes] = deque()
        self._uuid_bases: list[bytes] = []

    def register_calls(self, handlers: Mapping[int, Callable[..., None]]) -> None:
        """Serve SVCs by number. A handler takes its arguments, and fails by raising SvcError."""
        for number, handler in handlers.items():
            self.chip.register_svc(number, self._wrap_handler(number, handler))

    def post_event(self, event_id: int, parameters: bytes) -> None:
        """Queue a ble_evt_t, whose `parameters` follow the connection handle, and signal it."""
        header = struct.pack("<HHH", event_id, 6 + len(parameters), CONNECTION_HANDLE)
        self._events.append(header + parameters)
        self.chip.nvic.set_pending(_SWI2_EGU2_IRQ)

    def get_link(self, handle: int) -> LinkLayer:
        if self.link is None or handle != CONNECTION_HANDLE:
            raise SvcError(Status.INVALID_CONN_HANDLE)
        return self.link

    def read_bytes(self, address: int, length: int, alignment: int = 1) -> bytes:
        """Read an argument, or fail the call with INVALID_ADDR."""
        is_valid = address and address % alignment == 0
        check_condition(
            is_valid and self.chip.memory.is_readable(address, length), Status.INVALID_ADDR
        )
        return self.chip.memory.read(address, length)

    def read_struct(self, layout: str, address: int) -> tuple[Any, ...]:
        """Read a structure, which must have the alignment of its widest member."""
        data = self.read_bytes(address, struct.calcsize(layout), _get_alignment(layout))
        return struct.unpack(layout, data)

    def write_struct(self, layout: str, address: int, *values: object) -> None:
        """Write a result, or fail the call with INVALID_ADDR."""
        data = struct.pack(layout, *values)
        check_condition(address % _get_alignment(layout) == 0, Status.INVALID_ADDR)
        check_condition(self.chip.memory.is_ram(address, len(data)), Status.INVALID_ADDR)
        self.chip.memory.write(address, data)

    def read_uuid(self, address: int) -> bytes:
        """Return the 2 or 16 little-endian bytes of the ble_uuid_t at `address`."""
        short_uuid, uuid_type = self.read_struct("<HB", address)
        short_bytes: bytes = short_uuid.to_bytes(2, "little")
        if uuid_type == _UUID_TYPE_BLE:
            return short_bytes
        index: int = uuid_type - _UUID_TYPE_VENDOR_BEGIN
        check_condition(0 <= index < len(self._uuid_bases), Status.INVALID_PARAM)
        return self._uuid_bases[index][:12] + short_bytes + self._uuid_bases[index][12:]

    def _wrap_handler(
        self, number: int, handler: Callable[..., None]
    ) -> Callable[[int, int, int, int], int]:
        argument_count = handler.__code__.co_argcount - 1
        is_start_up_call = number in (_SD_BLE_ENABLE, _SD_BLE_CFG_SET)

        def call_handler(*registers: int) -> int:
            if not self.chip.softdevice.is_enabled:
                return Status.SOFTDEVICE_NOT_ENABLED
            if is_start_up_call == self._is_enabled:
                return Status.INVALID_STATE if is_start_up_call else Status.BLE_NOT_ENABLED
            try:
                handler(*registers[:argument_count])
            except SvcError as error:
                return error.status
            return Status.SUCCESS

        return call_handler

    def _set_config(self, config_id: int, address: int) -> None:
        if config_id == _GAP_CFG_ROLE_COUNT:
            _, peripheral_count, central_count, secure_count = self.read_struct("<4B", address)
            check_condition(secure_count <= central_count, Status.INVALID_PARAM)
            if peripheral_count != 1:
                self.chip.raise_fault(f"{peripheral_count} peripheral links are not modelled")
            return
        if config_id not in (_CONN_CFG_GAP, _CONN_CFG_GATTS, _CONN_CFG_GATT):
            self.chip.raise_fault(f"sd_ble_cfg_set with cfg_id {config_id:#x} is not modelled")
        tag, first_member, event_length = self.read_struct("<BxHH", address)
        check_condition(tag != 0, Status.INVALID_PARAM)
        config = self.configs[tag]
        if config_id == _CONN_CFG_GAP:
            check_condition(first_member & 0xFF, Status.CONN_COUNT)
            check_condition(event_length >= _MIN_EVENT_LENGTH, Status.INVALID_PARAM)
            config.link_count, config.event_length = first_member & 0xFF, event_length
        elif config_id == _CONN_CFG_GATTS:
            config.tx_queue_size = first_member & 0xFF
        else:
            check_condition(first_member >= MIN_ATT_MTU, Status.INVALID_PARAM)
            config.att_mtu = first_member

    def _enable_stack(self, ram_start_address: int) -> None:
        (ram_start,) = self.read_struct("<I", ram_start_address)
        ram_end = max(config.estimate_ram_end() for config in self.configs.values())
        self.write_struct("<I", ram_start_address, ram_end)
        check_condition(ram_end <= ram_start, Status.NO_MEM)
        self._is_enabled = True

    def _get_event(self, buffer_address: int, length_address: int) -> None:
        (capacity,) = self.read_struct("<H", length_address)
        check_condition(buffer_address % _EVENT_ALIGNMENT == 0, Status.INVALID_ADDR)
        check_condition(self._events, Status.NOT_FOUND)
        length = len(self._events[0])
        self.write_struct("<H", length_address, length)
        if buffer_address:
            check_condition(length <= capacity, Status.DATA_SIZE)
            self.write_struct(f"{length}s", buffer_address, self._events[0])
            self._events.popleft()

    def _add_uuid_base(self, uuid_address: int, type_address: int) -> None:
        uuid = self.read_bytes(uuid_address, 16)
        base = uuid[:12] + uuid[14:]
        if base not in self._uuid_bases:
            check_condition(len(self._uuid_bases) < _MAX_UUID_BASE_COUNT, Status.NO_MEM)
            self._uuid_bases.append(base)
        self.write_struct("B", type_address, _UUID_TYPE_VENDOR_BEGIN + self._uuid_bases.index(base))

    def _encode_uuid(self, uuid_address: int, length_address: int, output_address: int) -> None:
        uuid = self.read_uuid(uuid_address)
        self.write_struct("B", length_address, len(uuid))
        if output_address:
            self.write_struct(f"{len(uuid)}s", output_address, uuid)

    def _set_option(self, option_id: int, address: int) -> None:
        if option_id == _COMMON_OPT_CONN_EVT_EXT:
            self.is_event_extension_enabled = bool(self.read_bytes(address, 1)[0] & 1)
            if self.link:
                self.link.is_event_extended = self.is_event_extension_enabled
        elif option_id == _GAP_OPT_SLAVE_LATENCY_DISABLE:
            handle, is_disabled = self.read_struct("<HB", address)
            self.get_link(handle).set_latency_enabled(not is_disabled)
        else:
            self.chip.raise_fault(f"sd_ble_opt_set with opt_id {option_id:#x} is not modelled")


def _get_alignment(layout: str) -> int:
    return 4 if "I" in layout else 2 if "H" in layout else 1
