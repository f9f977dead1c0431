"""One connection's link layer: events, latency, fragmentation, retransmission and supervision.

It follows the Core Specification, Vol 6, Part B, 4.5. Only events that carry data take a timer.
The others are accounted for afterwards, by arithmetic if the path is lossless.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pirlink.emulation.virtual_board.radio.central import (
    MIN_DATA_LENGTH,
    CentralProfile,
    ConnectionParameters,
)
from pirlink.emulation.virtual_board.radio.energy import RadioEnergy
from pirlink.emulation.virtual_board.radio.propagation import PathCondition, RadioPath
from pirlink.emulation.virtual_board.radio.status import HciStatus

if TYPE_CHECKING:
    from pirlink.emulation.virtual_board.clock import Clock, Timer

Callback = Callable[[], object]

_INTER_FRAME_SPACE_S = 150e-6
# The access address, the header and the CRC. The preamble adds one byte per Mbit/s.
_PACKET_OVERHEAD_BYTES = 9
# The SoftDevice needs this notice to add a packet to an event, or to attend one. Assumed.
_PREPARATION_S = 1e-3
# A new PHY or new parameters apply this many events after the central announces them (5.1.1).
_INSTANT_EVENT_COUNT = 6
# An event closes after two consecutive CRC errors (4.5.6).
_MAX_CONSECUTIVE_ERRORS = 2
_NEGLIGIBLE_LOSS = 1e-6


@dataclass
class _Pdu:
    remaining_bytes: int
    on_delivered: Callback
    on_acknowledged: Callback | None


class _PduQueue:
    """The PDUs that one side sends, in order, each as fragments that await acknowledgement."""

    def __init__(self) -> None:
        self.pdus: deque[_Pdu] = deque()
        # The size of the first fragment if it has been received but not yet acknowledged, or 0.
        self._delivered_bytes = 0

    def get_fragment_bytes(self, data_length: int) -> int:
        """Return the payload size of the next packet; 0 if it is empty."""
        if not self.pdus:
            return 0
        return self._delivered_bytes or min(self.pdus[0].remaining_bytes, data_length)

    def has_undelivered_data(self) -> bool:
        pdus = self.pdus
        return len(pdus) > 1 or (bool(pdus) and pdus[0].remaining_bytes > self._delivered_bytes)

    def deliver_fragment(self, fragment_bytes: int, callbacks: list[Callback]) -> None:
        """Record that the peer has received the next packet, which may be a duplicate."""
        if fragment_bytes and not self._delivered_bytes:
            self._delivered_bytes = fragment_bytes
            if fragment_bytes == self.pdus[0].remaining_bytes:
                callbacks.append(self.pdus[0].on_delivered)

    def acknowledge_fragment(self, callbacks: list[Callback]) -> None:
        """Record that a packet has arrived from the peer, which acknowledges what it received."""
        if self._delivered_bytes:
            pdu = self.pdus[0]
            pdu.remaining_bytes -= self._delivered_bytes
            self._delivered_bytes = 0
            if not pdu.remaining_bytes:
                self.pdus.popleft()
                if pdu.on_acknowledged:
                    callbacks.append(pdu.on_acknowledged)


class LinkLayer:
    """A connection, from its first event until `close` or the supervision timeout.

    Call `account_idle_events` before changing an attribute.

    Args:
        clock: The chip's clock.
        path: Decides which packets are lost.
        energy: Receives the radio's activity.
        central: The peer.
        event_length_s: The time that the SoftDevice's configuration reserves per event.

    Attributes:
        on_event_end: Called after the callbacks of each event that carried data.
        on_closed: Called with the reason when the connection ends.
        is_event_extended: Whether an event may last for the whole interval.
        is_latency_enabled: Whether the board uses the granted peripheral latency.
        rssi_dbm: The strength of the latest packet from the central, or None.
        retransmission_count: The board's data packets that were lost.
    """

    def __init__(
        self,
        clock: "Clock",
        path: RadioPath,
        energy: RadioEnergy,
        central: CentralProfile,
        event_length_s: float,
    ) -> None:
        self._clock, self._path, self._energy = clock, path, energy
        self.central = central
        self.event_length_s = event_length_s
        self.on_event_end: Callback = lambda: None
        self.on_closed: Callable[[HciStatus], object] = lambda reason: None
        self.parameters = central.initial_parameters
        self.phy_mbps = 1
        self.data_length = MIN_DATA_LENGTH
        self.tx_power_dbm = 0
        self.is_event_extended = False
        self.is_latency_enabled = True
        self.rssi_dbm: float | None = None
        self.retransmission_count = 0
        self.is_open = True
        self._uplink, self._downlink = _PduQueue(), _PduQueue()
        # Event n starts at `_anchor_s` + n intervals.
        self._anchor_s = clock.time_s
        # The next event that the board attends. All earlier ones are accounted for.
        self._next_index = 1
        self._attended_index = 0
        self._board_rx_time_s = self._central_rx_time_s = clock.time_s
        self._event_timer: Timer | None = None
        self._supervision_timer: Timer | None = None
        self._check_supervision()

    @property
    def has_queued_data(self) -> bool:
        """Whether the board has a PDU that the central has not acknowledged."""
        return bool(self._uplink.pdus)

    def send_to_central(
        self, size_bytes: int, on_delivered: Callback, on_acknowledged: Callback | None = None
    ) -> None:
        """Queue a PDU of `size_bytes`, for which the board attends the next event."""
        self.account_idle_events()
        self._uplink.pdus.append(_Pdu(size_bytes, on_delivered, on_acknowledged))
        self._attend_next_event()

    def send_to_board(self, size_bytes: int, on_delivered: Callback) -> None:
        """Queue a PDU of `size_bytes`, which waits until the board attends an event."""
        self.account_idle_events()
        self._downlink.pdus.append(_Pdu(size_bytes, on_delivered, None))
        self._schedule_event()

    def set_latency_enabled(self, is_enabled: bool) -> None:
        self.account_idle_events()
        self.is_latency_enabled = is_enabled
        if not is_enabled:
            self._attend_next_event()

    def call_at_instant(self, callback: Callback) -> None:
        """Call `callback` when a change that the central has just announced takes effect."""

        def run_callback() -> None:
            if self.is_open:
                self.account_idle_events()
                callback()

        self._clock.call_later(_INSTANT_EVENT_COUNT * self.parameters.interval_s, run_callback)

    def apply_parameters(self, parameters: ConnectionParameters) -> None:
        self.parameters = parameters
        self._anchor_s, self._attended_index, self._next_index = self._clock.time_s, 0, 1
        self._schedule_event()

    def close(self, reason: HciStatus) -> None:
        if self.is_open:
            self.account_idle_events()
            self.is_open = False
            for timer in (self._event_timer, self._supervision_timer):
                if timer:
                    timer.cancel()
            self.on_closed(reason)

    def account_idle_events(self) -> None:
        """Process the events that the board has attended since the last call, without data."""
        now_s, interval_s = self._clock.time_s, self.parameters.interval_s
        while self.is_open and not self._event_timer:
            time_s = self._get_event_time(self._next_index)
            if time_s > now_s:
                return
            condition, end_s = self._path.get_condition(time_s)
            loss = self._compute_loss(condition, 0, min(0, self.tx_power_dbm))
            step = self._get_idle_step()
            repeat_count = math.floor((min(now_s, end_s) - time_s) / (step * interval_s))
            self._exchange_packets(condition)
            if loss < _NEGLIGIBLE_LOSS and repeat_count > 1:
                repeat_count -= 1
                self._energy.add_connection_events(repeat_count, step * interval_s)
                self._attended_index += repeat_count * step
                self._next_index = self._attended_index + step
                self._board_rx_time_s = self._get_event_time(self._attended_index)
                self._central_rx_time_s = self._board_rx_time_s

    def _get_event_time(self, index: int) -> float:
        return self._anchor_s + index * self.parameters.interval_s

    def _get_idle_step(self) -> int:
        return 1 + self.parameters.latency * self.is_latency_enabled

    def _attend_next_event(self) -> None:
        elapsed_s = self._clock.time_s + _PREPARATION_S - self._anchor_s
        index = max(self._attended_index + 1, math.ceil(elapsed_s / self.parameters.interval_s))
        if index < self._next_index or not self._event_timer:
            self._next_index = min(self._next_index, index)
            self._schedule_event()

    def _schedule_event(self) -> None:
        if self._event_timer:
            self._event_timer.cancel()
            self._event_timer = None
        if self.is_open and (self._uplink.pdus or self._downlink.pdus):
            time_s = self._get_event_time(self._next_index)
            self._event_timer = self._clock.call_at(time_s, self._run_data_event)

    def _run_data_event(self) -> None:
        self._event_timer = None
        time_s = self._get_event_time(self._next_index)
        duration_s, callbacks = self._exchange_packets(self._path.get_condition(time_s)[0])
        self._schedule_event()

        def end_event() -> None:
            for callback in [*callbacks, self.on_event_end]:
                if self.is_open:
                    callback()

        if callbacks:
            self._clock.call_at(time_s + duration_s, end_event)

    def _exchange_packets(self, condition: PathCondition) -> tuple[float, list[Callback]]:
        """Run event `_next_index`. Return its duration, and the callbacks due at its end."""
        time_s = self._get_event_time(self._next_index)
        self._energy.add_connection_events(1, time_s - self._board_rx_time_s)
        uplink, downlink = self._uplink, self._downlink
        max_duration_s = self.parameters.interval_s - _PREPARATION_S
        if not self.is_event_extended:
            max_duration_s = min(max_duration_s, self.event_length_s)
        callbacks: list[Callback] = []
        tx_s = rx_s = exchange_s = 0.0
        error_count = 0
        for _ in range(self.central.max_packets_per_event):
            if tx_s + rx_s + exchange_s > max_duration_s:
                break
            rx_bytes = downlink.get_fragment_bytes(self.data_length)
            exchange_s = self._compute_airtime_s(rx_bytes) + 2 * _INTER_FRAME_SPACE_S
            rx_s += exchange_s
            if self._draw_loss(condition, rx_bytes, to_host=False):
                break
            self._board_rx_time_s, self.rssi_dbm = time_s, condition.rssi_dbm
            uplink.acknowledge_fragment(callbacks)
            downlink.deliver_fragment(rx_bytes, callbacks)
            tx_bytes = uplink.get_fragment_bytes(self.data_length)
            exchange_s += self._compute_airtime_s(tx_bytes)
            tx_s += self._compute_airtime_s(tx_bytes)
            if self._draw_loss(condition, tx_bytes, to_host=True):
                self.retransmission_count += tx_bytes > 0
                error_count += 1
            else:
                self._central_rx_time_s, error_count = time_s, 0
                downlink.acknowledge_fragment(callbacks)
                uplink.deliver_fragment(tx_bytes, callbacks)
            has_more_data = uplink.has_undelivered_data() or downlink.has_undelivered_data()
            if error_count == _MAX_CONSECUTIVE_ERRORS or not has_more_data:
                break
        self._energy.add_packets(tx_s, rx_s, self.phy_mbps, self.tx_power_dbm)
        # The board uses its latency only after an event in which it received a packet (4.5.1).
        may_skip = self._board_rx_time_s == time_s and not uplink.pdus
        self._attended_index = self._next_index
        self._next_index += self._get_idle_step() if may_skip else 1
        return tx_s + rx_s, callbacks

    def _count_bits(self, payload_bytes: int) -> int:
        return 8 * (self.phy_mbps + _PACKET_OVERHEAD_BYTES + payload_bytes)

    def _compute_airtime_s(self, payload_bytes: int) -> float:
        return self._count_bits(payload_bytes) / (self.phy_mbps * 1e6)

    def _compute_loss(self, condition: PathCondition, payload_bytes: int, power_dbm: int) -> float:
        return condition.compute_loss(self._count_bits(payload_bytes), self.phy_mbps, power_dbm)

    def _draw_loss(self, condition: PathCondition, payload_bytes: int, to_host: bool) -> bool:
        if payload_bytes and self._path.draw_data_erasure(to_host):
            return True
        loss = self._compute_loss(condition, payload_bytes, self.tx_power_dbm if to_host else 0)
        return loss >= _NEGLIGIBLE_LOSS and self._path.rng.random() < loss

    def _check_supervision(self) -> None:
        """Close the connection if either side has received nothing for the timeout (4.5.2)."""
        self.account_idle_events()
        deadline_s = min(self._board_rx_time_s, self._central_rx_time_s) + self.parameters.timeout_s
        if deadline_s <= self._clock.time_s + 1e-9:
            self.close(HciStatus.CONNECTION_TIMEOUT)
        else:
            self._supervision_timer = self._clock.call_at(deadline_s, self._check_supervision)
