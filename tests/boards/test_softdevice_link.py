"""The SoftDevice driver on a virtual board, against centrals and channels that limit it."""

import numpy as np
import pytest
from bleak.exc import BleakBluetoothNotAvailableReason as Reason

from pirlink.emulation.virtual_board.radio.central import CENTRAL_PROFILES, CentralProfile
from pirlink.errors import DeviceError
from pirlink.models.channel import ChannelModel, ChannelState, Outage
from pirlink.runfile.reader import Run
from pirlink.toolchain.wiring import WiringOverrides
from pirlink.transport.ble import BluetoothUnavailableError
from pirlink.transport.link_check import check_ble_link
from tools.bench.board_link import compute_drain_rate
from tools.stress.reconnection import stream_and_verify, verify_run


def read_symbol_frame_sizes(run_path):
    with Run(run_path) as run:
        packets = run.packets()
    return packets[packets["to_host"].astype(bool) & (packets["kind"] != "handshake")]["bytes"]


def assert_complete(result, window_count):
    assert result.windows_delivered == window_count
    assert result.is_contiguous == {"ecg": True, "ppg": True}


def test_driver_uses_what_each_central_grants(testbed):
    board = testbed.add_board()
    # The frame size, the data length, the PHY and the latency.
    expected = {
        "default": (244, 251, 2, 30),
        "apple": (182, 251, 2, 30),
        "no-mtu": (20, 251, 2, 30),
        "no-data-length": (244, 27, 2, 30),
        "no-2m-phy": (244, 251, 1, 30),
        "no-latency": (244, 251, 2, 0),
        "refuses-all": (20, 27, 1, 0),
    }
    actual = {}
    for name, central in CENTRAL_PROFILES.items():
        board.radio.central = central
        link = check_ble_link(board.name).parameters
        actual[name] = (link.max_frame_bytes, link.data_length_bytes, link.phy_mbps, link.latency)
    assert actual == expected


def test_link_meets_the_deadline_idles_between_windows_and_serves_usb(testbed, host):
    board = testbed.add_board(is_plugged_in=False)
    charges_c = []
    for time_s in (12, 28):
        testbed.call_later(
            time_s, lambda: charges_c.append(board.get_charges()["radio: connection events"])
        )
    testbed.call_later(20, board.console.plug_cable)
    result = stream_and_verify(board, 4, host.run_path)
    assert_complete(result, 4)
    assert board.console.is_attached and board.chip.boot_count == 1
    assert result.waveform_latencies_s.max() < 0.15
    # Without latency, the idle connection would take 110 uA.
    assert np.diff(charges_c)[0] / 16 < 8e-6


def test_backlog_drains_at_40_kb_per_s(testbed, host):
    board = testbed.add_board(is_plugged_in=False)
    testbed.call_later(12, lambda: board.radio.leave_range(120))
    assert_complete(stream_and_verify(board, 19, host.run_path), 19)
    assert compute_drain_rate(host.run_path) > 40_000


def test_frame_size_follows_the_mtu_of_each_connection(testbed, host):
    board = testbed.add_board()

    def change_central():
        board.radio.central = CENTRAL_PROFILES["refuses-all"]
        board.radio.drop_connection()

    testbed.call_later(12, change_central)
    assert_complete(stream_and_verify(board, 3, host.run_path), 3)
    sizes = read_symbol_frame_sizes(host.run_path)
    assert (sizes.max(), sizes.iloc[-2]) == (244, 20)


def test_mtu_stays_at_23_without_boot_py(testbed):
    board = testbed.add_board(files={"boot.py": None})
    report = check_ble_link(board.name)
    assert (report.driver, report.frame_bytes) == ("softdevice", 20)


@pytest.mark.parametrize(("rssi_dbm", "expected"), [(-58, (-8, 2)), (-90, (8, 1))])
def test_rssi_is_stored_and_sets_tx_power_and_phy(testbed, host, rssi_dbm, expected):
    board = testbed.add_board(central=CentralProfile(rssi_dbm=rssi_dbm))
    settings = []
    testbed.call_later(
        20, lambda: settings.append((board.radio.link.tx_power_dbm, board.radio.link.phy_mbps))
    )
    host.run("sensors", "ble", 3)
    assert host.read_column("rssi_dbm") == [rssi_dbm] * 3
    assert settings == [expected]


def test_fading_channel_loses_no_sample(testbed, host):
    board = testbed.add_board()
    outages = (Outage(30, 10),)
    channel = ChannelModel(1, 1, ChannelState(50.0), ChannelState(7.0, 1.0), outages=outages)
    board.radio.set_channel(channel, seed=1, start_s=0)
    host.run("sensors", "ble", 6)
    assert_complete(verify_run(board, host.run_path), 6)
    assert board.radio.dropped_count
    assert min(filter(None, host.read_column("rssi_dbm"))) < -90


def test_advertising_slows_down_and_restarts_fast(testbed):
    board = testbed.add_board()
    testbed.wait_until(lambda: board.radio.advertising_interval_s, 10)
    assert board.radio.advertising_interval_s == pytest.approx(0.1525)
    testbed.advance_time(32)
    assert board.radio.advertising_interval_s == pytest.approx(1.0225)
    check_ble_link(board.name)
    testbed.advance_time(2)
    assert board.radio.advertising_interval_s == pytest.approx(0.1525)


def test_safe_mode_delivers_every_sample_through_ubluepy(testbed, host):
    board = testbed.add_board(wiring=WiringOverrides(safe_mode=True))
    for time_s in (8.7, 16.7):
        testbed.call_later(time_s, board.radio.drop_connection)
    assert_complete(stream_and_verify(board, 3, host.run_path), 3)
    assert host.read_column("rssi_dbm") == [None] * 3 and board.chip.boot_count == 1
    report = check_ble_link(board.name)
    assert (report.driver, report.frame_bytes) == ("ubluepy", 20)
    assert 2000 < report.throughput_bytes_per_s < 5000


def test_link_check_tells_host_failures_from_board_failures(testbed):
    board = testbed.add_board()
    assert "244-byte frames, 2M PHY" in check_ble_link(board.name).format_summary()
    testbed.adapter.unavailable_reason = Reason.POWERED_OFF
    with pytest.raises(BluetoothUnavailableError):
        check_ble_link(board.name)
    testbed.adapter.unavailable_reason = None
    board.chip.power_off()
    with pytest.raises(DeviceError) as error:
        check_ble_link(board.name)
    assert not isinstance(error.value, BluetoothUnavailableError)
