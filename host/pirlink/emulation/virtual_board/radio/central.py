"""What the host's Bluetooth controller supports, and how it answers the board's requests."""

from dataclasses import dataclass, replace
from typing import NamedTuple

MIN_ATT_MTU = 23
MIN_DATA_LENGTH = 27
MAX_DATA_LENGTH = 251

_INTERVAL_UNIT_S = 1.25e-3
_TIMEOUT_UNIT_S = 10e-3
# 15 ms, in units of 1.25 ms.
_APPLE_INTERVAL_STEP = 12


class ConnectionParameters(NamedTuple):
    """ble_gap_conn_params_t. Intervals are in units of 1.25 ms, and `timeout` in units of 10 ms."""

    min_interval: int
    max_interval: int
    latency: int
    timeout: int

    @property
    def interval_s(self) -> float:
        return self.max_interval * _INTERVAL_UNIT_S

    @property
    def timeout_s(self) -> float:
        return self.timeout * _TIMEOUT_UNIT_S

    @property
    def max_silence_s(self) -> float:
        """The longest time between two connection events in which the peripheral listens."""
        return self.interval_s * (self.latency + 1)

    def is_valid(self) -> bool:
        """Check the limits of ble_gap.h (BLE_GAP_CP_*), which are the Core Specification's."""
        return (
            6 <= self.min_interval <= self.max_interval <= 3200
            and self.latency <= 499
            and 10 <= self.timeout <= 3200
            and self.timeout_s > 2 * self.max_silence_s
        )

    def meets_apple_rules(self) -> bool:
        """Check the Accessory Design Guidelines' rules, old and current editions together."""
        return (
            self.min_interval % _APPLE_INTERVAL_STEP == 0
            and self.max_interval >= self.min_interval + _APPLE_INTERVAL_STEP
            and self.latency <= 30
            and self.max_silence_s <= 2
            and self.timeout_s > 3 * self.max_silence_s
            and self.timeout == 600
        )


# 45 ms, no latency, 4 s.
_INITIAL_PARAMETERS = ConnectionParameters(36, 36, 0, 400)


@dataclass(frozen=True)
class CentralProfile:
    """A central's behavior. The defaults are assumed, for a Bluetooth 5 desktop adapter.

    Attributes:
        att_mtu: The largest MTU that it requests.
        supports_data_length: Whether it accepts link-layer payloads over 27 bytes.
        supports_2m_phy: Whether it accepts the 2M PHY.
        initiates_procedures: Whether it requests the data length and the PHY itself.
        accepts_parameters: Whether it accepts any request for connection parameters.
        max_latency: It grants at most this peripheral latency.
        applies_apple_rules: Whether it rejects parameters that break Apple's rules.
        initial_parameters: The parameters with which it connects.
        max_packets_per_event: It closes a connection event after this many exchanges.
        rssi_dbm: Its signal at the board, if the channel model gives no SNR. It transmits at 0 dBm.
    """

    att_mtu: int = 517
    supports_data_length: bool = True
    supports_2m_phy: bool = True
    initiates_procedures: bool = False
    accepts_parameters: bool = True
    max_latency: int = 499
    applies_apple_rules: bool = False
    initial_parameters: ConnectionParameters = _INITIAL_PARAMETERS
    max_packets_per_event: int = 10
    rssi_dbm: float = -60.0

    def select_parameters(self, requested: ConnectionParameters) -> ConnectionParameters | None:
        """Return the parameters granted, with the longest interval allowed, or None to reject."""
        if not self.accepts_parameters:
            return None
        if self.applies_apple_rules and not requested.meets_apple_rules():
            return None
        return requested._replace(
            min_interval=requested.max_interval, latency=min(requested.latency, self.max_latency)
        )


_DEFAULT = CentralProfile()
CENTRAL_PROFILES = {
    "default": _DEFAULT,
    # The MTU, the initial parameters and the packet limit are assumed.
    "apple": CentralProfile(
        att_mtu=185,
        initiates_procedures=True,
        applies_apple_rules=True,
        initial_parameters=ConnectionParameters(24, 24, 0, 72),
        max_packets_per_event=6,
    ),
    "no-mtu": replace(_DEFAULT, att_mtu=MIN_ATT_MTU),
    "no-data-length": replace(_DEFAULT, supports_data_length=False),
    "no-2m-phy": replace(_DEFAULT, supports_2m_phy=False),
    "no-latency": replace(_DEFAULT, max_latency=0),
    "refuses-all": CentralProfile(
        att_mtu=MIN_ATT_MTU,
        supports_data_length=False,
        supports_2m_phy=False,
        accepts_parameters=False,
        max_packets_per_event=4,
    ),
}
