"""The radio path between the board and the host: signal strength, packet loss and outages."""

import math
import random
from typing import NamedTuple

import msgspec

from pirlink.models.channel import ChannelModel, ErasureChannel, compute_erasure_probability
from pirlink.samples import WINDOW_S

# The nRF52840's sensitivity is -95 dBm on the 1M PHY, at a bit error rate of 0.1 % (Product
# Specification 6.20.15), which `compute_erasure_probability` reaches at an SNR of 7 dB.
_NOISE_FLOOR_DBM = -102.0
# Its sensitivity on the 2M PHY is -92 dBm.
_PENALTY_2M_DB = 3.0
# The packet size for a channel model that steps once per packet.
_NOMINAL_PACKET_BITS = 512


class PathCondition(NamedTuple):
    """The state of the path, which is the same in both directions.

    Attributes:
        rssi_dbm: The received strength of a packet that is sent at 0 dBm.
        erasure: The probability that interference destroys a packet, whatever its strength.
    """

    rssi_dbm: float
    erasure: float

    def compute_loss(self, bit_count: int, phy_mbps: int, tx_power_dbm: int) -> float:
        """Return the probability that a packet is lost."""
        snr_db = self.rssi_dbm + tx_power_dbm - _NOISE_FLOOR_DBM - (phy_mbps - 1) * _PENALTY_2M_DB
        return 1 - (1 - self.erasure) * (1 - compute_erasure_probability(snr_db, bit_count))


class RadioPath:
    """The path's condition as a function of the true time.

    Attributes:
        rssi_dbm: The strength at 0 dBm when no channel model gives an SNR.
        rng: Draws the packet losses.
    """

    def __init__(self, rssi_dbm: float) -> None:
        self.rssi_dbm = rssi_dbm
        self.rng = random.Random(0)
        self._outages: list[tuple[float, float]] = []
        self._channel: ErasureChannel | None = None
        self._start_s = 0.0
        self._window_conditions: list[PathCondition] = []

    def set_channel(self, model: ChannelModel, seed: int, start_s: float) -> None:
        """Follow the states of `model` from `start_s`, with one step per window.

        The caller adds the model's outages with `add_outage`.
        """
        model = msgspec.structs.replace(model, outages=())
        self._channel = ErasureChannel(model, seed, _NOMINAL_PACKET_BITS)
        self._start_s = start_s
        self._window_conditions = []
        self.rng = random.Random(seed)

    def add_outage(self, start_s: float, end_s: float) -> None:
        self._outages.append((start_s, end_s))

    def is_blocked(self, time_s: float) -> bool:
        return any(start_s <= time_s < end_s for start_s, end_s in self._outages)

    def get_condition(self, time_s: float) -> tuple[PathCondition, float]:
        """Return the condition at `time_s`, and the time until which it holds."""
        edges = [edge for outage in self._outages for edge in outage if edge > time_s]
        end_s = min(edges, default=math.inf)
        if self.is_blocked(time_s):
            return PathCondition(_NOISE_FLOOR_DBM, 1.0), end_s
        # A window's condition is centered on its close, which is when the board sends it.
        window_count = math.floor((time_s - self._start_s) / WINDOW_S + 0.5)
        if self._channel is None:
            return PathCondition(self.rssi_dbm, 0.0), end_s
        end_s = min(end_s, self._start_s + (window_count + 0.5) * WINDOW_S)
        if window_count < 1:
            return PathCondition(self.rssi_dbm, 0.0), end_s
        while len(self._window_conditions) < window_count:
            self._window_conditions.append(self._draw_condition(self._channel))
        return self._window_conditions[window_count - 1], end_s

    def draw_data_erasure(self, to_host: bool) -> bool:
        """Return whether a model that steps per packet, or a packet trace, erases a data packet."""
        channel = self._channel
        return bool(
            channel and not channel.is_constant_per_window and channel.draw_erasure(to_host)
        )

    def _draw_condition(self, channel: ErasureChannel) -> PathCondition:
        channel.advance_window()
        condition = channel.condition
        if not channel.is_constant_per_window:
            return PathCondition(self.rssi_dbm, 0.0)
        if condition.is_erasure_from_snr:
            return PathCondition(_NOISE_FLOOR_DBM + condition.snr_db, 0.0)
        return PathCondition(self.rssi_dbm, condition.erasure)
