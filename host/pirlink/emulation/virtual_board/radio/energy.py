"""The energy of radio events, which includes the SoftDevice's CPU time in them.

The whole-chip figures are those of `pirlink.models.nrf52840_costs`, at 3 V with DC/DC enabled.
"""

from typing import TYPE_CHECKING

from pirlink.models.nrf52840_costs import EMPTY_EVENT_J, RX_W, TX_W, VOLTS

if TYPE_CHECKING:
    from pirlink.emulation.virtual_board.chip import Nrf52840

# The radio's TX current in mA, by dBm (Product Specification 6.20.15.2). That table omits the
# other valid levels, which take the current of the next higher one.
_RADIO_TX_MA = {-40: 2.3, -20: 2.7, -16: 2.8, -12: 3.0, -8: 3.3, -4: 3.3, 0: 4.8, 4: 9.6, 8: 14.8}
_SPECIFIED_VOLTS = 3.0
# The receiver takes 5.2 mA on the 2M PHY, and 4.6 mA on the 1M PHY (6.20.15.3).
_RX_2M_EXTRA_W = 0.6e-3 * _SPECIFIED_VOLTS
# Without the converter, the whole chip takes 10.8 mA instead of 6.4 mA (5.2.1).
_LDO_FACTOR = 10.8 / 6.4
# Nordic's Online Power Profiler gives 20.2 uC per connectable event without the converter.
_ADVERTISING_EVENT_J = 20.2e-6 * _SPECIFIED_VOLTS / _LDO_FACTOR
# EMPTY_EVENT_J includes one exchange of empty packets on the 1M PHY, at 0 dBm.
_EMPTY_EXCHANGE_J = 80e-6 * TX_W + 380e-6 * RX_W
# The receiver starts early by the sum of both sleep clocks' tolerances, times the time since the
# last packet (Core Specification, Vol 6, Part B, 4.5.7). The central's 50 ppm is assumed.
_WINDOW_WIDENING = (20 + 50) * 1e-6


class RadioEnergy:
    """Charges radio activity to the chip's supply."""

    def __init__(self, chip: "Nrf52840") -> None:
        self._chip = chip

    def add_advertising_events(self, event_count: int) -> None:
        self._add_energy("radio: advertising", event_count * _ADVERTISING_EVENT_J)

    def add_connection_events(self, event_count: int, silence_s: float) -> None:
        """Charge events as if they were empty. Each follows `silence_s` without a packet."""
        event_j = EMPTY_EVENT_J + _WINDOW_WIDENING * silence_s * RX_W
        self._add_energy("radio: connection events", event_count * event_j)

    def add_packets(self, tx_s: float, rx_s: float, phy_mbps: int, tx_power_dbm: int) -> None:
        """Charge what one event's time in TX and RX costs beyond an empty event."""
        tx_ma = next(ma for level_dbm, ma in _RADIO_TX_MA.items() if level_dbm >= tx_power_dbm)
        tx_w = TX_W + (tx_ma - _RADIO_TX_MA[0]) * 1e-3 * _SPECIFIED_VOLTS
        rx_w = RX_W + (phy_mbps - 1) * _RX_2M_EXTRA_W
        self._add_energy("radio: packets", max(0.0, tx_s * tx_w + rx_s * rx_w - _EMPTY_EXCHANGE_J))

    def _add_energy(self, part: str, energy_j: float) -> None:
        factor = 1.0 if self._chip.is_dcdc_enabled else _LDO_FACTOR
        self._chip.supply.add_charge(part, factor * energy_j / VOLTS)
