"""The modelled link layer: timing, latency, retransmission, supervision and energy."""

import math
from collections import Counter
from types import SimpleNamespace

import pytest

from pirlink.emulation.virtual_board.clock import Clock
from pirlink.emulation.virtual_board.radio.central import (
    CENTRAL_PROFILES,
    CentralProfile,
    ConnectionParameters,
)
from pirlink.emulation.virtual_board.radio.energy import RadioEnergy
from pirlink.emulation.virtual_board.radio.link_layer import LinkLayer
from pirlink.emulation.virtual_board.radio.propagation import RadioPath
from pirlink.emulation.virtual_board.radio.status import HciStatus
from pirlink.models.channel import ChannelModel, ChannelState
from pirlink.models.nrf52840_costs import VOLTS

PORT_PARAMETERS = ConnectionParameters(19, 19, 0, 400)
LATENCY_PARAMETERS = ConnectionParameters(24, 24, 30, 600)


class LinkFixture:
    def __init__(self, parameters, rssi_dbm=-60.0, event_length_s=7.5e-3):
        self.clock, self.path = Clock(0.0), RadioPath(rssi_dbm)
        self.charges_c, self.close_reasons = Counter(), []
        supply = SimpleNamespace(add_charge=lambda part, c: self.charges_c.update({part: c}))
        energy = RadioEnergy(SimpleNamespace(supply=supply, is_dcdc_enabled=True))
        central = CentralProfile(initial_parameters=parameters)
        self.link = LinkLayer(self.clock, self.path, energy, central, event_length_s)
        self.link.on_closed = self.close_reasons.append

    def run_until(self, end_s):
        while (next_s := self.clock.run_due_timers()) <= end_s:
            self.clock.advance_to(next_s)
        self.clock.advance_to(end_s)
        self.link.account_idle_events()

    def send_pdus(self, count, size_bytes):
        """Queue PDUs to the central, and return the list that receives (index, arrival time)."""
        arrivals = []
        for index in range(count):
            self.link.send_to_central(
                size_bytes, lambda index=index: arrivals.append((index, self.clock.time_s))
            )
        return arrivals

    def get_energy_j(self, part):
        return self.charges_c[f"radio: {part}"] * VOLTS


def test_idle_connection_costs_one_empty_event_per_interval():
    fixture = LinkFixture(PORT_PARAMETERS)
    fixture.run_until(8)
    assert fixture.get_energy_j("connection events") == pytest.approx(336 * 11e-6, rel=0.01)
    assert fixture.get_energy_j("packets") < 1e-9


def test_latency_skips_idle_events_and_delays_only_the_central():
    fixture = LinkFixture(LATENCY_PARAMETERS)
    fixture.run_until(93.1)
    assert 100 * 11e-6 < fixture.get_energy_j("connection events") < 100 * 13e-6
    write_times_s = []
    fixture.link.send_to_board(27, lambda: write_times_s.append(fixture.clock.time_s))
    fixture.run_until(95)
    assert write_times_s[0] > 93.9
    arrivals = fixture.send_pdus(1, 27)
    fixture.run_until(96)
    assert arrivals[0][1] < 95.035
    fixture.link.set_latency_enabled(False)
    fixture.link.send_to_board(27, lambda: write_times_s.append(fixture.clock.time_s))
    fixture.run_until(97)
    assert write_times_s[1] < 96.035


def test_event_length_limits_packets_per_event():
    fixture = LinkFixture(PORT_PARAMETERS, event_length_s=3.75e-3)
    arrivals = fixture.send_pdus(20, 27)
    fixture.run_until(1)
    assert list(Counter(time_s for _, time_s in arrivals).values()) == [5, 5, 5, 5]


@pytest.mark.parametrize(("data_length", "expected_j"), [(251, 47e-6), (27, 125e-6)])
def test_long_packet_energy_depends_on_data_length(data_length, expected_j):
    fixture = LinkFixture(PORT_PARAMETERS)
    fixture.link.data_length = data_length
    fixture.send_pdus(100, 251)
    fixture.run_until(10)
    assert fixture.get_energy_j("packets") / 100 == pytest.approx(expected_j, rel=0.1)


def test_poor_channel_costs_time_and_energy_but_no_data():
    results = []
    for erasure in (0.0, 0.3):
        fixture = LinkFixture(PORT_PARAMETERS)
        fixture.path.set_channel(ChannelModel(0, 1, ChannelState(erasure=erasure)), 1, -8)
        arrivals = fixture.send_pdus(200, 27)
        fixture.run_until(20)
        assert [index for index, _ in arrivals] == list(range(200))
        results.append((arrivals[-1][1], fixture.get_energy_j("packets")))
    assert results[1][0] > 2 * results[0][0] and results[1][1] > 1.2 * results[0][1]


def test_low_tx_power_loses_a_distant_link():
    for power_dbm, expected_reasons in ((0, []), (-20, [HciStatus.CONNECTION_TIMEOUT])):
        fixture = LinkFixture(PORT_PARAMETERS, rssi_dbm=-85)
        fixture.link.tx_power_dbm = power_dbm
        fixture.run_until(20)
        assert fixture.close_reasons == expected_reasons


@pytest.mark.parametrize(("outage_s", "is_open"), [(3.9, True), (4.1, False), (math.inf, False)])
def test_outage_closes_link_at_supervision_timeout(outage_s, is_open):
    fixture = LinkFixture(PORT_PARAMETERS)
    fixture.path.add_outage(10, 10 + outage_s)
    fixture.run_until(13.9)
    assert fixture.link.is_open
    fixture.run_until(30)
    assert fixture.link.is_open == is_open


def test_apple_central_rejects_the_ports_parameters():
    central = CENTRAL_PROFILES["apple"]
    assert central.select_parameters(PORT_PARAMETERS) is None
    assert central.select_parameters(ConnectionParameters(12, 24, 31, 600)) is None
    assert central.select_parameters(ConnectionParameters(12, 24, 30, 600)) == LATENCY_PARAMETERS
