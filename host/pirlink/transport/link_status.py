"""The parameters of a BLE connection, as the board's link status characteristic reports them."""

import struct
from dataclasses import dataclass
from typing import Self

from pirboards import protocol
from pirnode.wire import frames

_INTERVAL_UNIT_MS = 1.25
_TIMEOUT_UNIT_MS = 10


@dataclass(frozen=True)
class LinkStatus:
    """The negotiated parameters of one connection.

    Attributes:
        max_frame_bytes: The ATT MTU less its 3-byte header.
        interval_ms: The connection interval.
        latency: The number of consecutive connection events that the idle board may skip.
        supervision_timeout_ms: The time without a packet after which the connection ends.
        phy_mbps: The bit rate of the PHY: 1 or 2.
        data_length_bytes: The largest link-layer payload, from 27 to 251.
        rssi_dbm: The strength of the host's signal at the board, or None if not yet measured.
        tx_power_dbm: The board's transmit power.
    """

    max_frame_bytes: int
    interval_ms: float
    latency: int
    supervision_timeout_ms: int
    phy_mbps: int
    data_length_bytes: int
    rssi_dbm: int | None
    tx_power_dbm: int

    @classmethod
    def from_bytes(cls, value: bytes) -> Self | None:
        """Decode the characteristic's unauthenticated `value`. Return None if it is malformed."""
        if len(value) != struct.calcsize(protocol.LINK_STATUS_FORMAT):
            return None
        frame_bytes, interval, latency, timeout, phy, data_length, rssi, tx_power = struct.unpack(
            protocol.LINK_STATUS_FORMAT, value
        )
        if not frames.MIN_FRAME_BYTES <= frame_bytes <= frames.MAX_FRAME_BYTES:
            return None
        return cls(
            max_frame_bytes=frame_bytes,
            interval_ms=interval * _INTERVAL_UNIT_MS,
            latency=latency,
            supervision_timeout_ms=timeout * _TIMEOUT_UNIT_MS,
            phy_mbps=phy,
            data_length_bytes=data_length,
            rssi_dbm=rssi or None,
            tx_power_dbm=tx_power,
        )
