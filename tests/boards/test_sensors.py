"""The sensor drivers, the sampler and their energy, on a virtual board."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from pirlink.emulation.virtual_board.devices.maxim_optical import Rollover
from pirlink.emulation.virtual_board.supply import summarize_energy
from pirlink.runfile.reader import Run
from pirlink.sources import open_source
from pirlink.toolchain.wiring import WiringOverrides
from pirlink.transport.command_session import open_command_session
from pirnode import energy_trials
from pirnode.window import ACCEL_CODES_PER_G, ACCEL_ZERO, MISSING

LOW_POWER_SENSORS = ("max30003", "maxm86161", "lsm6ds3")
EXAMPLE_DRIVER = Path(__file__).parents[2] / "examples" / "sensor_driver.py"
SWITCHING_POLICY = """
from pirnode.policies.base import Deliver, Policy

class UserPolicy(Policy):
    levels = [1, 0]

    def choose(self, situation):
        return Deliver("all")

    def choose_ppg_level(self, situation):
        return self.levels.pop() if self.levels else 2
"""


def add_board(testbed, *sensors, source=None, wiring=None, **options):
    """Add a board with `sensors`, or the default ones, and wait until it samples."""
    if "max30003" in sensors:
        wiring = WiringOverrides(sensors=(*LOW_POWER_SENSORS, "max30102"))
    board = testbed.add_board(
        source, is_plugged_in=False, sensor_names=sensors or None, wiring=wiring, **options
    )
    testbed.wait_until_booted(board)
    return board


def run_sensors(host, board, window_count, **options):
    host.run("sensors", f"ble:{board.name}", window_count, **options)


def assert_rates_match_reference(host, board, tolerance_bpm):
    reference_bpm = [window.reference_bpm for window in board.source.windows()][:4]
    for rate_bpm in host.read_column("hr_bpm"):
        assert min(reference_bpm) - tolerance_bpm < rate_bpm < max(reference_bpm) + tolerance_bpm


def measure_energy(testbed, board, duration_s):
    start_charges = board.get_charges()
    testbed.advance_time(duration_s)
    return summarize_energy(start_charges, board.get_charges(), duration_s)["board_energy_parts"]


@pytest.mark.parametrize(
    ("sensors", "ecg_range_mv"),
    [(("ad8232", "max30102"), 2.4), (("max86150",), 1.6), (LOW_POWER_SENSORS, 1.6)],
)
def test_channels_share_one_time_base_and_ecg_is_in_millivolts(
    testbed, host, sensors, ecg_range_mv
):
    # Both sensors measure the same pulse wave, so any lag between the channels is an error.
    source = open_source("synthetic", windows=1)
    windows = [replace(window, ecg=window.ppg) for window in source.windows()]
    source = replace(source, windows=lambda: iter(windows))
    run_sensors(host, add_board(testbed, *sensors, source=source, sensor_clock_ppm=0), 1)
    ecg, ppg = (np.array(host.read_codes(name)[0], float) for name in ("ecg", "ppg"))
    assert [len(ecg), len(ppg)] == pytest.approx([1000, 1000], abs=2)
    correlations = [
        np.corrcoef(ecg[30:960], -ppg[30 + lag : 960 + lag])[0, 1] for lag in range(-25, 26)
    ]
    assert abs(np.argmax(correlations) - 25) <= 1 and max(correlations) > 0.98
    assert host.read_column("overruns") == [0]
    assert host.read_column("battery") == [0.5]
    with Run(host.run_path) as run:
        assert np.ptp(run.signal("ecg")[1]) == pytest.approx(ecg_range_mv, rel=0.1)


def test_accelerometer_axes_reach_the_run_file(testbed, host):
    run_sensors(host, add_board(testbed, "max30102", "lsm6ds3", sensor_clock_ppm=0), 1)
    for name, expected_g in ("accel_x", 0), ("accel_y", 0), ("accel_z", 1):
        codes = host.read_codes(name)[0]
        assert len(codes) == pytest.approx(208, abs=1)
        assert np.mean(codes) == pytest.approx(ACCEL_ZERO + ACCEL_CODES_PER_G * expected_g, abs=1)


@pytest.mark.parametrize(("sensor", "missing_channel"), [("ad8232", "ppg"), ("max30102", "ecg")])
def test_missing_sensor_is_reported_once_and_other_gives_rate(
    testbed, host, sensor, missing_channel
):
    board = add_board(testbed, sensor)
    run_sensors(host, board, 2)
    assert host.count_notices(f"finds no {missing_channel.upper()} sensor") == 1
    assert host.read_codes(missing_channel) == []
    assert host.read_column("battery") == [0.5, 0.5]
    assert_rates_match_reference(host, board, 2)


def test_missing_sensors_are_reported_without_waveforms(testbed, host):
    run_sensors(host, testbed.add_board(sensor_names=()), 2, waveform="never")
    assert host.count_notices("senses nothing") == 1
    assert host.read_column("hr_bpm") == [None] * 2


@pytest.mark.parametrize(("reflectance", "expected_ma"), [(0.15, (10, 20)), (3, (0.4, 3))])
def test_led_current_follows_the_skin_and_steps_between_windows(
    testbed, host, reflectance, expected_ma
):
    wiring = WiringOverrides(led_ma=6)
    board = add_board(testbed, "max30102", wiring=wiring, reflectance=reflectance)
    run_sensors(host, board, 3)
    first_ma, *later_ma = host.read_column("led_ma")
    assert first_ma == 6 and later_ma[0] == later_ma[1]
    assert expected_ma[0] <= later_ma[0] <= expected_ma[1]
    # A sample from the other current would differ by far more than the pulse does.
    assert all(np.ptp(codes) < 0.025 * max(codes) for codes in host.read_codes("ppg"))
    assert_rates_match_reference(host, board, 2)


def test_dimmer_light_has_a_lower_signal_to_noise_ratio(testbed):
    stimulus = testbed.add_board(is_flashed=False).hardware.stimulus

    def measure_ratio(led_a, pulse_count=1):
        currents_a = [
            stimulus.measure_photocurrent(0, led_a, 118e-6, pulse_count) for _ in range(2000)
        ]
        return np.mean(currents_a) / np.std(currents_a)

    assert 6 < measure_ratio(10e-3) / measure_ratio(1e-3) < 9.5
    assert measure_ratio(4e-3, 8) / measure_ratio(4e-3) == pytest.approx(8**0.5, rel=0.1)


@pytest.mark.parametrize("sensor", ["max30102", "maxm86161"])
def test_policy_switches_the_ppg_off_and_on(testbed, host, tmp_path, sensor):
    (tmp_path / "policy.py").write_text(SWITCHING_POLICY)
    board = add_board(testbed, "max30003", sensor, policy_text=SWITCHING_POLICY, sensor_clock_ppm=0)
    run_sensors(host, board, 4, policy=str(tmp_path / "policy.py"), sensing="adaptive")
    assert host.read_column("ppg_level") == [2, 0, 1, 2]
    assert host.read_column("state_ppg")[1:] == ["off", "good", "good"]
    assert host.read_column("overruns") == [0] * 4
    assert [len(codes) for codes in host.read_codes("ppg")[1:]] == pytest.approx([1000] * 2, abs=10)
    assert not host.count_notices("finds no PPG")


def test_users_driver_takes_precedence(testbed, host):
    board = add_board(testbed, "max30102", wiring=WiringOverrides(drivers=(str(EXAMPLE_DRIVER),)))
    run_sensors(host, board, 2)
    # The built-in driver has 16 bits.
    assert all(min(codes) > 1 << 16 for codes in host.read_codes("ppg"))
    assert_rates_match_reference(host, board, 2)


def test_energy_trial_signal_never_reaches_run(testbed, host):
    board = add_board(testbed, "ad8232")
    run_sensors(host, board, 1)
    with open_command_session("ble") as session:
        session.send_command(bytes([energy_trials.ASSESS]))
        session.receive_frames(4)
    testbed.advance_time(20)
    run_sensors(host, board, 6, resume=True)
    windows, conversions = host.read_codes("ecg"), board.hardware.saadc.codes.tobytes()
    assert MISSING in windows[1] and host.read_codes("ppg") == []
    for codes in windows:
        assert len(codes) == pytest.approx(1000, abs=5)
        assert np.array([code for code in codes if code != MISSING], "h").tobytes() in conversions


@pytest.mark.parametrize("sensor", ["ad8232", "max30003"])
def test_lead_off_gives_steady_state(testbed, host, sensor):
    board = add_board(testbed, sensor)
    model = getattr(board.hardware, sensor)
    testbed.call_later(7.5, lambda: setattr(model, "is_lead_off", True))
    testbed.call_later(23, lambda: setattr(model, "is_lead_off", False))
    run_sensors(host, board, 4)
    is_lead_off = [state == "lead_off" for state in host.read_column("state_ecg")]
    assert is_lead_off == [False, True, True, False]


def test_disconnected_sensor_leaves_counted_gap_and_recovers(testbed, host):
    board = add_board(testbed, "max30102", sensor_clock_ppm=0)
    testbed.call_later(12, board.hardware.fifo_sensor.disconnect)
    testbed.call_later(13, board.hardware.fifo_sensor.connect)
    run_sensors(host, board, 3)
    gap_lengths = [codes.count(MISSING) for codes in host.read_codes("ppg")]
    assert gap_lengths == host.read_column("overruns")
    assert gap_lengths == [0, pytest.approx(500, abs=50), pytest.approx(5, abs=5)]
    assert host.count_notices(f"lost {gap_lengths[1]} samples in window 1") == 1


@pytest.mark.parametrize(
    ("sensors", "rollover", "stall_s"),
    [
        (("ad8232", "max30102"), Rollover.COUNTED, 0.35),
        (("ad8232", "max30102"), Rollover.UNCOUNTED, 1.5),
        (("ad8232", "max30102"), Rollover.LAPPED, 0.6),
        (("max86150",), Rollover.COUNTED, 0.9),
        (LOW_POWER_SENSORS, Rollover.COUNTED, 1.5),
    ],
)
def test_stalled_cpu_counts_overruns_and_keeps_window_length(
    testbed, host, sensors, rollover, stall_s
):
    board = add_board(testbed, *sensors, sensor_clock_ppm=0)
    board.hardware.fifo_sensor.rollover = rollover
    testbed.call_later(3, lambda: board.chip.cpu.stall(stall_s))
    run_sensors(host, board, 1)
    (ecg,), (ppg,) = host.read_codes("ecg"), host.read_codes("ppg")
    assert MISSING in ecg and MISSING in ppg
    assert host.read_column("overruns") == [ecg.count(MISSING) + ppg.count(MISSING)]
    assert [len(ecg), len(ppg)] == pytest.approx([1000, 1000], abs=5)


@pytest.mark.parametrize(
    ("is_safe_mode", "expected_mj"),
    [
        (False, {"ADC": 0.65, "PPG LED": 1.25, "tick": 0}),
        (True, {"ADC": 26.6, "PPG LED": 12.5, "tick": 0.4}),
    ],
)
def test_both_modes_sample_at_125_07_hz_with_their_own_energy(testbed, is_safe_mode, expected_mj):
    board = add_board(testbed, wiring=WiringOverrides(safe_mode=is_safe_mode), clock_ppm=0)
    testbed.advance_time(1)
    parts_j = measure_energy(testbed, board, 2)
    parts_mj = {name: 1000 * parts_j.get(name, 0) for name in expected_mj}
    assert parts_mj == pytest.approx(expected_mj, abs=0.1)
    periods_s = np.diff(board.hardware.saadc.sample_times_s)
    assert periods_s == pytest.approx(262 / 32768, abs=1e-6)


def test_unused_sensors_are_left_in_their_lowest_state(testbed, host):
    board = add_board(testbed)
    first, second, *_ = (window.ppg.tolist() for window in board.source.windows())
    host.run("clip", f"ble:{board.name}", 3)
    assert host.read_codes("ppg") == [first, second, first]
    parts_j = measure_energy(testbed, board, 1)
    assert not {"ADC", "PPG LED"} & parts_j.keys() and parts_j["PPG sensor"] < 20e-6
    # Shutting it down would cost more in the breakout's pull-up.
    assert board.hardware.ad8232.is_active


@pytest.mark.parametrize(("volts", "expected_level"), [(3.77, 0.3), (3.2, 0.0), (2.9, 1.0)])
def test_battery_voltage_gives_charge_level(testbed, host, volts, expected_level):
    board = testbed.add_board(sensor_names=["ad8232"])
    board.hardware.battery_volts = volts
    run_sensors(host, board, 1)
    assert host.read_column("battery") == [pytest.approx(expected_level, abs=0.021)]
