"""The XIAO's firmware on a virtual board, connected through Bumble to bleak."""

from unittest import mock

import numpy as np
import pytest
from bleak.exc import BleakBluetoothNotAvailableReason as Reason

import pirlink
from pirlink import keystore
from pirlink.errors import PirlinkError
from pirlink.transport import ble
from tools.stress.reconnection import schedule_disconnections, stream_and_verify, verify_run


def test_all_samples_arrive_through_disconnections(testbed, host):
    board = testbed.add_board(clock_ppm=-400, is_plugged_in=False)
    schedule_disconnections(testbed, board, duration_s=160, count=4, seed=1)
    result = stream_and_verify(board, 20, host.run_path)
    assert (result.disconnection_count, result.windows_delivered, board.chip.boot_count) == (
        4,
        20,
        1,
    )
    assert result.is_contiguous == {"ecg": True, "ppg": True}
    # Without clock estimation, the last window's error would be 64 ms.
    assert np.abs(result.time_errors_s).max() < 0.03


def test_new_run_starts_at_the_present(testbed, host):
    board = testbed.add_board()
    testbed.advance_time(36)
    host.run("sensors", "ble", 2)
    assert np.abs(verify_run(board, host.run_path).time_errors_s).max() < 0.04
    assert testbed.loop.time() < 64
    assert max(host.read_column("packets")) < 12
    assert host.count_notices("holds windows from outside this run") == 1


def test_run_ending_during_outage_waits_for_queued_windows(testbed, host):
    board = testbed.add_board()
    testbed.call_later(12, lambda: board.radio.leave_range(30))
    result = host.run("sensors", "ble", 4)
    assert (result.summary.windows, result.summary.waveform_delivered) == (4, 1)
    assert host.count_notices("still holds (3)") == 1
    assert (host.count_notices("Lost"), host.count_notices("is back after")) == (1, 1)


def test_windows_after_reboot_during_outage_have_true_start_times(testbed, host):
    board = testbed.add_board()
    testbed.call_later(20, lambda: board.radio.leave_range(45))
    testbed.call_later(30, board.chip.power_off)
    testbed.call_later(53, board.chip.power_on)
    host.run("sensors", "ble", 9)
    start_times_s = np.array(host.read_column("start_s"))
    is_delivered = [status != "missing" for status in host.read_column("waveform")]
    first_after_gap = len(is_delivered) - is_delivered[::-1].index(False)
    assert host.count_notices("has restarted") == 1
    assert all(is_delivered[:2]) and first_after_gap <= 7
    assert start_times_s[first_after_gap] == pytest.approx(53.5, abs=1)
    assert np.diff(start_times_s).min() > 4


def test_unauthenticated_peer_is_disconnected_without_data_loss(testbed, host):
    board = testbed.add_board()
    peer = testbed.create_ble_device()
    host.run("sensors", "ble", 1)
    testbed.advance_time(1)
    testbed.loop.run_until_complete(peer.connect(board.radio.address))
    host.run("sensors", "ble", 5, resume=True)
    result = verify_run(board, host.run_path)
    assert result.is_contiguous["ecg"]
    assert (result.windows_delivered, board.chip.boot_count) == (5, 1)


def test_idle_connection_is_disconnected(testbed, host):
    board = testbed.add_board()
    with mock.patch.object(testbed.adapter.client_class, "disconnect"):
        host.run("sensors", "ble", 1)
    assert board.radio.link
    testbed.advance_time(20)
    assert host.run("sensors", "ble", 6, resume=True).summary.waveform_delivered == 1


def test_failed_disconnect_resets_board(testbed, host):
    board = testbed.add_board()
    # sd_ble_gap_disconnect succeeds, and does nothing.
    board.chip.register_svc(0x76, lambda *arguments: 0)
    peer = testbed.create_ble_device()
    testbed.loop.run_until_complete(peer.connect(board.radio.address))
    testbed.advance_time(20)
    assert host.run("sensors", "ble", 1).summary.waveform_delivered == 1
    assert board.chip.boot_count == 2


def test_watchdog_resets_hung_firmware(testbed, host):
    board = testbed.add_board()
    testbed.call_later(12, board.chip.cpu.halt_execution)
    host.run("sensors", "ble", 10)
    assert board.chip.reset_reasons == ["power", "watchdog"]
    assert host.read_column("waveform")[-1] == "on_time"


def test_run_continues_after_bluetooth_is_switched_off(testbed, host):
    board = testbed.add_board()

    def switch_bluetooth_off():
        testbed.adapter.unavailable_reason = Reason.POWERED_OFF
        board.radio.drop_connection()

    testbed.call_later(12, switch_bluetooth_off)
    testbed.call_later(30, lambda: setattr(testbed.adapter, "unavailable_reason", None))
    assert host.run("sensors", "ble", 5).summary.waveform_delivered == 1


def test_multiple_boards_require_explicit_name(testbed, host):
    first, second, keyless = testbed.add_board(), testbed.add_board(), testbed.add_board()
    (keystore.get_key_directory() / f"{keyless.name}.key").unlink()
    testbed.advance_time(2)
    assert ble.scan_board_names(3) == [first.name, second.name, keyless.name]
    with pytest.raises(PirlinkError, match=rf"Several .*\({first.name}, {second.name}\)"):
        host.run("sensors", "ble", 1)
    host.run("sensors", f"ble:{second.name.upper()}", 1)
    host.run("sensors", "ble", 2, resume=True)
    assert host.count_notices(f"Connected to {second.name}") == 2
    with pytest.raises(PirlinkError, match=f"is from the board {second.name}"):
        host.run("sensors", f"ble:{first.name}", 3, resume=True)
    with pytest.raises(PirlinkError, match=f"cable leads to {first.name}"):
        host.run("synthetic", f"ble:{second.name}", 1)


def test_flashed_user_policy_is_loaded(testbed, host, tmp_path):
    policy_source = (
        "from pirnode.policies.base import Deliver, Policy\n"
        "class UserPolicy(Policy):\n"
        "    def choose(self, situation):\n"
        "        return Deliver('vitals', waveform=False)\n"
    )
    (tmp_path / "policy.py").write_text(policy_source)
    board = testbed.add_board()
    settings = pirlink.Settings("sensors", f"ble:{board.name}", tmp_path / "policy.py", windows=1)
    with pytest.raises(PirlinkError, match="flash --policy"):
        pirlink.run(settings)
    # The harness flashes the policy file.
    host.run("sensors", "ble", 2, policy=settings.policy)
    assert host.read_column("waveform") == ["omitted"] * 2
