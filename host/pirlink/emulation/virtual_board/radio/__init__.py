"""The BLE half of the S140 SoftDevice (SVCs 0x60 and up), its link layer, and the central."""

from typing import TYPE_CHECKING

from bumble.device import Device

from pirlink.emulation.virtual_board.radio.advertiser import Advertiser
from pirlink.emulation.virtual_board.radio.bumble_bridge import BumbleBridge
from pirlink.emulation.virtual_board.radio.central import CENTRAL_PROFILES, CentralProfile
from pirlink.emulation.virtual_board.radio.energy import RadioEnergy
from pirlink.emulation.virtual_board.radio.gap import CONTROL_PDU_BYTES, Gap
from pirlink.emulation.virtual_board.radio.gatt_server import GattServer
from pirlink.emulation.virtual_board.radio.link_layer import LinkLayer
from pirlink.emulation.virtual_board.radio.propagation import RadioPath
from pirlink.emulation.virtual_board.radio.stack import BleStack
from pirlink.emulation.virtual_board.radio.status import HciStatus
from pirlink.models.channel import ChannelModel

if TYPE_CHECKING:
    from pirlink.emulation.virtual_board.chip import Nrf52840

_EVENT_LENGTH_UNIT_S = 1.25e-3


class Radio:
    """A board's BLE stack, and its radio path to one central.

    Args:
        chip: The chip whose SVCs this serves.
        ble_device: The Bumble device that the host's adapter sees.
        central: How the host's controller behaves.

    Attributes:
        central: The profile for the next connection.
        path: The radio path.
        address: The Bumble device's address.
        dropped_count: Connections ended by `drop_connection` or by the supervision timeout.
    """

    def __init__(
        self,
        chip: "Nrf52840",
        ble_device: Device,
        central: CentralProfile = CENTRAL_PROFILES["default"],
    ) -> None:
        self.central = central
        self.path = RadioPath(central.rssi_dbm)
        self.address = ble_device.random_address
        self.dropped_count = 0
        self._chip = chip
        self._energy = RadioEnergy(chip)
        self._bridge = BumbleBridge(chip.loop, ble_device)
        self._stack = BleStack(chip)
        self._advertiser = Advertiser(self._stack, self._energy, self._update_advertisement)
        self._gap = Gap(self._stack, self._advertiser)
        self._gatt_server = GattServer(self._stack, self._bridge.send_pdu)
        self._bridge.on_connected = self._open_connection
        self._bridge.on_disconnected = self._handle_central_disconnection
        self._bridge.on_pdu = self._handle_pdu
        chip.softdevice.disable_callbacks.append(self._handle_disable)

    @property
    def link(self) -> LinkLayer | None:
        """The connection as the board sees it, or None."""
        return self._stack.link

    @property
    def advertising_interval_s(self) -> float | None:
        """None if the board is not advertising."""
        advertisement = self._advertiser.advertisement
        return advertisement[1] if advertisement else None

    def update_charge(self) -> None:
        """Charge the idle connection events and advertising events up to now to the supply."""
        self._advertiser.account_events()
        if self.link:
            self.link.account_idle_events()

    def set_channel(self, model: ChannelModel, seed: int, start_s: float) -> None:
        """Apply `model`, whose times count from the true time `start_s`, to every packet."""
        self.update_charge()
        self.path.set_channel(model, seed, start_s)
        for outage in model.outages:
            self._add_outage(start_s + outage.start_s, outage.duration_s)

    def leave_range(self, duration_s: float) -> None:
        """Block the radio for `duration_s`. From the supervision timeout up, this disconnects."""
        self._add_outage(self._chip.clock.time_s, duration_s)

    def drop_connection(self) -> None:
        """End the connection immediately, as a failure of the host's stack does."""
        if self.link:
            self.dropped_count += 1
            self.link.close(HciStatus.REMOTE_USER_TERMINATED)

    def _add_outage(self, start_s: float, duration_s: float) -> None:
        self.path.add_outage(start_s, start_s + duration_s)
        for time_s in (start_s, start_s + duration_s):
            # The margin keeps a rounding error from putting the call before the edge.
            self._chip.clock.call_at(time_s + 1e-6, self._update_advertisement)

    def _update_advertisement(self) -> None:
        is_blocked = self.path.is_blocked(self._chip.clock.time_s)
        self._bridge.set_advertisement(None if is_blocked else self._advertiser.advertisement)

    def _open_connection(self) -> None:
        advertiser = self._advertiser
        if not advertiser.advertisement:
            self._bridge.disconnect()
            return
        advertiser.check_data_buffer()
        advertiser.stop_advertising()
        event_length_s = advertiser.config.event_length * _EVENT_LENGTH_UNIT_S
        link = LinkLayer(self._chip.clock, self.path, self._energy, self.central, event_length_s)
        link.tx_power_dbm = advertiser.tx_power_dbm
        link.is_event_extended = self._stack.is_event_extension_enabled
        link.on_closed = self._handle_link_closed
        self._stack.link = link
        self._gatt_server.open_connection(link, advertiser.config, self._gap.device_name)
        self._gap.open_connection(link)

    def _handle_pdu(self, pdu: bytes) -> None:
        if self.link:
            self._gatt_server.queue_pdu_from_central(pdu)

    def _handle_central_disconnection(self) -> None:
        if link := self.link:
            link.send_to_board(
                CONTROL_PDU_BYTES, lambda: link.close(HciStatus.REMOTE_USER_TERMINATED)
            )

    def _handle_link_closed(self, reason: HciStatus) -> None:
        self._stack.link = None
        self.dropped_count += reason == HciStatus.CONNECTION_TIMEOUT
        self._bridge.disconnect()
        self._gap.post_disconnection(reason)

    def _handle_disable(self) -> None:
        """Stop transmitting. A connected central notices only at its supervision timeout."""
        if link := self.link:
            link.on_closed = lambda _: self._bridge.disconnect(link.parameters.timeout_s)
            link.close(HciStatus.CONNECTION_TIMEOUT)
            self._stack.link = None
        for part in (self._advertiser, self._stack, self._gap, self._gatt_server):
            part.reset_state()
