"""The serial transport, with a virtual board."""

import random

import pytest

from pirlink.errors import DeviceError
from pirlink.sources import open_source


def get_expected_ecg(window_count):
    return [
        window.ecg.tolist() for window in open_source("synthetic", windows=window_count).windows()
    ]


@pytest.mark.parametrize("model", ["nano33", "dk"])
def test_nano_and_dk_stream_their_sensors(testbed, host, model):
    testbed.wait_until_booted(testbed.add_board(model=model))
    summary = host.run("sensors", "ble" if model == "nano33" else "serial", 2).summary
    assert (summary.waveform_delivered, summary.hr_coverage) == (1, 1)
    assert host.count_notices("Keep electrodes off") == (model == "dk")


def test_corrupted_bytes_lose_no_sample(testbed, host, board):
    rng = random.Random(0)

    def corrupt_data(data):
        if rng.random() > 0.1:
            return data
        index = rng.randrange(len(data))
        return data[:index] + bytes([rng.choice(b"\x01\x02\x03\x04\n#@\xff")]) + data[index + 1 :]

    testbed.call_later(4, lambda: setattr(board.console, "corrupt_data", corrupt_data))
    host.run("synthetic", "serial", 3, frame=68)
    assert host.read_codes("ecg") == get_expected_ecg(3)
    assert (board.runtime.stage, board.chip.boot_count) == ("main.py", 1)


def test_ctrl_c_stops_firmware_after_host_disconnects(testbed, host, board):
    host.run("sensors", "serial", 1)
    testbed.advance_time(0.1)
    board.console.write_to_board(b"\x03")
    testbed.advance_time(1)
    assert board.runtime.stage == "repl"
    assert not (board.hardware.saadc.is_started or board.hardware.fifo_sensor.is_active)
    assert board.radio.advertising_interval_s is None


def test_undelivered_windows_are_injected_again_after_reboot(testbed, host, board):
    testbed.call_later(14, board.chip.power_cycle)
    host.run("synthetic", "serial", 4)
    assert host.read_codes("ecg") == get_expected_ecg(4)
    assert host.count_notices("has restarted") == 1


@pytest.mark.parametrize("device", ["serial", "ble"])
def test_run_resumes_after_cable_is_unplugged(testbed, host, board, device):
    testbed.call_later(16, board.console.unplug_cable)
    testbed.call_later(16, board.chip.power_off)
    with pytest.raises(
        DeviceError, match=r"has not responded for 8 s; the recorded windows are kept.*--resume\.$"
    ):
        host.run("synthetic", device, 4)
    assert host.read_codes("ecg") == get_expected_ecg(4)[:2]
    board.console.plug_cable()
    board.chip.power_on()
    testbed.wait_until_booted(board)
    host.run("synthetic", device, 4, resume=True)
    assert host.read_codes("ecg") == get_expected_ecg(4)
