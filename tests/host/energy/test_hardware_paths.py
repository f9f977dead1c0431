"""Tests the code paths for a real board and a real meter, each against a fake."""

import threading
from contextlib import closing, nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

from pirlink.energy import measurement
from pirlink.energy.simulated.board import SimulatedBoard
from pirlink.energy.simulated.circuit import Circuit, TrueCosts
from pirlink.energy.simulated.ppk2 import SimulatedPpk2
from pirlink.models import currents
from pirlink.models.nrf52840_costs import NRF52840_COSTS, VOLTS


def test_virtual_board_gives_both_packet_costs_and_the_sleep_floor():
    analysis = measurement.measure_energy("simulated", "virtual", rounds=3)
    assert [phase.count for phase in analysis.phases] == [8] + [3] * 15
    table = analysis.table
    assert table.packet_j.value == pytest.approx(NRF52840_COSTS.packet_j, rel=0.25)
    assert table.large_packet_j.value == pytest.approx(NRF52840_COSTS.large_packet_j, rel=0.25)
    assert table.idle_w.value == pytest.approx(NRF52840_COSTS.idle_w, rel=0.15)
    # The breakout's pull-up makes the AD8232 cheaper to leave running.
    floor_w = (currents.BOARD_SLEEP_A + currents.AD8232_A) * VOLTS
    assert table.sleep_w.value == pytest.approx(floor_w, rel=0.15)


def test_meter_on_serial_port_powers_board_and_yields_table(monkeypatch):
    true_costs = TrueCosts.from_seed(2)
    with closing(SimulatedPpk2()) as meter:
        circuit = Circuit(true_costs, 3.0, 0, meter.send_samples)
        # `measure_energy` waits for the first samples before it connects.
        boot_samples = np.zeros(99), np.zeros(99, np.uint8)
        boot_thread = threading.Thread(target=meter.send_samples, args=boot_samples)
        boot_thread.start()
        boards = []

        def open_session(device):
            boot_thread.join()
            boards.append(SimulatedBoard(circuit, 0))
            return nullcontext(boards[0])

        clock = SimpleNamespace(monotonic=float, sleep=lambda delay: boards[0].disconnect(delay))
        monkeypatch.setattr(measurement, "time", clock)
        monkeypatch.setattr("pirlink.transport.command_session.open_command_session", open_session)
        analysis = measurement.measure_energy(f"ppk2:{meter.port}", volts=3.0, rounds=3)
    expected_j = true_costs.compute_expected_fit()["packet_j"]
    assert analysis.table.packet_j.value == pytest.approx(expected_j, rel=0.03)
    assert (meter.volts, meter.is_powered) == (3.0, False)
