"""S140's advertising calls (ble_gap.h), for one legacy advertising set."""

import math
from collections.abc import Callable

from pirlink.emulation.virtual_board.radio.energy import RadioEnergy
from pirlink.emulation.virtual_board.radio.stack import BleStack, ConnectionConfig
from pirlink.emulation.virtual_board.radio.status import Status, check_condition

_HANDLE, _HANDLE_NOT_SET = 0, 0xFF
_TYPE_CONNECTABLE_SCANNABLE_UNDIRECTED = 1
_MAX_DATA_BYTES = 31
_MIN_INTERVAL, _MAX_INTERVAL = 0x20, 0x4000
_INTERVAL_UNIT_S = 0.625e-3
# The mean of the random delay of 0 to 10 ms that is added to each interval.
_MEAN_DELAY_S = 5e-3


def _has_valid_structures(data: bytes) -> bool:
    """Return whether the length fields of the AD structures in `data` add up to its length."""
    offset = 0
    while offset < len(data):
        offset += 1 + data[offset]
    return offset == len(data)


class Advertiser:
    """The advertising set.

    Attributes:
        advertisement: The data and the interval in seconds while advertising, or else None.
        config: The configuration of the connection that this advertising leads to.
        tx_power_dbm: The TX power, which that connection inherits.
    """

    def __init__(self, stack: BleStack, energy: RadioEnergy, on_change: Callable[[], None]) -> None:
        self._stack, self._energy, self._on_change = stack, energy, on_change
        self.advertisement: tuple[bytes, float] | None = None
        self.config = ConnectionConfig()
        self.tx_power_dbm = 0
        self._is_configured = False
        self._next_event_s = 0.0
        stack.register_calls({0x72: self._configure_set, 0x73: self._start, 0x74: self._stop})

    def reset_state(self) -> None:
        self.stop_advertising()
        self._is_configured, self.tx_power_dbm = False, 0

    def stop_advertising(self) -> None:
        self.account_events()
        self.advertisement = None
        self._on_change()

    def account_events(self) -> None:
        """Charge the advertising events since the last call."""
        if self.advertisement:
            period_s = self.advertisement[1] + _MEAN_DELAY_S
            elapsed_s = self._stack.chip.clock.time_s - self._next_event_s
            event_count = math.floor(elapsed_s / period_s) + 1
            self._energy.add_advertising_events(event_count)
            self._next_event_s += event_count * period_s

    def check_data_buffer(self) -> None:
        """Fault if the firmware has modified the data, which the SoftDevice does not copy."""
        if self.advertisement and self._read_data() != self.advertisement[0]:
            self._stack.chip.raise_fault("the advertising data was modified while in use")

    def check_handle(self, handle: int) -> None:
        check_condition(self._is_configured and handle & 0xFF == _HANDLE, Status.INVALID_ADV_HANDLE)

    def _read_data(self) -> bytes:
        address, length = self._data_span
        return self._stack.read_bytes(address, length) if length else b""

    def _configure_set(
        self, handle_address: int, data_address: int, parameters_address: int
    ) -> None:
        stack = self._stack
        (handle,) = stack.read_struct("B", handle_address)
        if handle == _HANDLE_NOT_SET:
            check_condition(not self._is_configured, Status.NO_MEM)
        else:
            self.check_handle(handle)
        if not (data_address and parameters_address):
            stack.chip.raise_fault("advertising without data or parameters is not modelled")
        check_condition(not self.advertisement, Status.INVALID_STATE)
        address, length, _, response_length = stack.read_struct("<IH2xIH2x", data_address)
        kind, interval, duration, max_events = stack.read_struct("<B7xIHB9x", parameters_address)
        check_condition(length <= _MAX_DATA_BYTES, Status.INVALID_LENGTH)
        check_condition(_MIN_INTERVAL <= interval <= _MAX_INTERVAL, Status.INVALID_PARAM)
        if (
            kind != _TYPE_CONNECTABLE_SCANNABLE_UNDIRECTED
            or response_length
            or duration
            or max_events
        ):
            stack.chip.raise_fault(
                "only unlimited connectable advertising without a scan response is modelled"
            )
        self._data_span, self._interval_s = (address, length), interval * _INTERVAL_UNIT_S
        check_condition(_has_valid_structures(self._read_data()), Status.INVALID_DATA)
        stack.write_struct("B", handle_address, _HANDLE)
        self._is_configured = True

    def _start(self, handle: int, config_tag: int) -> None:
        self.check_handle(handle)
        check_condition(not self.advertisement, Status.INVALID_STATE)
        check_condition(config_tag in self._stack.configs, Status.NOT_FOUND)
        check_condition(self._stack.link is None, Status.CONN_COUNT)
        self.config = self._stack.configs[config_tag]
        self.advertisement = self._read_data(), self._interval_s
        self._next_event_s = self._stack.chip.clock.time_s
        self._on_change()

    def _stop(self, handle: int) -> None:
        self.check_handle(handle)
        check_condition(self.advertisement, Status.INVALID_STATE)
        self.check_data_buffer()
        self.stop_advertising()
