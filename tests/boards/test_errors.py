"""Each connection error has a specific class, names the value and the fix, and leaves no file."""

import pytest
from bleak.exc import BleakBluetoothNotAvailableReason as Reason

from pirboards import protocol
from pirlink import keystore
from pirlink.errors import AuthenticationError, DeviceError, DeviceNotFoundError, SettingsError


def assert_run_fails(host, error_class, pattern, source="sensors", device="ble", **options):
    with pytest.raises(error_class, match=pattern) as raised:
        host.run(source, device, 2, **options)
    assert "\n" not in str(raised.value)
    assert not host.run_path.exists()


def add_booted_board(testbed, **options):
    board = testbed.add_board(**options)
    testbed.wait_until_booted(board)
    return board


def test_absent_board_is_not_found(host):
    assert_run_fails(host, DeviceNotFoundError, "No board is in range; check that it is powered")
    assert_run_fails(host, DeviceNotFoundError, "No board was found on USB", device="serial:")
    assert_run_fails(host, DeviceNotFoundError, "No board was found on USB", "synthetic", "ble:")


def test_unknown_board_name_lists_boards_in_range(testbed, host):
    pattern = rf"pir00000 is not in range \(found {testbed.add_board().name}\); check .*--device"
    assert_run_fails(host, DeviceNotFoundError, pattern, device="ble:pir00000")


@pytest.mark.parametrize(
    ("reason", "error_class", "pattern"),
    [
        (Reason.POWERED_OFF, DeviceError, "Bluetooth is off; switch it on"),
        (Reason.NO_BLUETOOTH, DeviceNotFoundError, "no Bluetooth adapter; .*--device serial"),
        (Reason.NO_BLE_CENTRAL_ROLE, DeviceNotFoundError, "not support BLE; .*--device serial"),
        (Reason.DENIED_BY_USER, DeviceError, "no permission to use Bluetooth; grant it"),
        (Reason.UNKNOWN, DeviceError, r"Cannot use Bluetooth \(Not available\); check"),
    ],
)
def test_unavailable_bluetooth_names_reason(testbed, host, reason, error_class, pattern):
    testbed.adapter.unavailable_reason = reason
    assert_run_fails(host, error_class, pattern)


def test_denied_port_access_names_port(testbed, host):
    add_booted_board(testbed, is_flashed=False).console.has_permission = False
    assert_run_fails(host, DeviceError, f"(?i)permission .*{host.port}.*dialout", device="serial")


@pytest.mark.parametrize("device", ["serial", "ble"])
def test_wrong_or_missing_key_fails_authentication(testbed, host, device):
    name = add_booted_board(testbed).name
    keystore.save_key(name, bytes(32))
    pattern = f"{name} rejected this computer's key"
    assert_run_fails(host, AuthenticationError, pattern, device=device)
    (keystore.get_key_directory() / f"{name}.key").unlink()
    assert_run_fails(host, AuthenticationError, f"no key for the board {name}", device=device)


def test_board_without_firmware_suggests_flashing(testbed, host):
    add_booted_board(testbed, is_flashed=False)
    pattern = f"No pirlink firmware responds on {host.port}; .*pirlink flash"
    assert_run_fails(host, DeviceError, pattern, device="serial")


def test_exception_on_console_is_reported(testbed, host):
    add_booted_board(testbed, is_flashed=False, files={"main.py": b"1 // 0"})
    pattern = r"stopped \(ZeroDivisionError.*pirlink flash"
    assert_run_fails(host, DeviceError, pattern, device="serial")


@pytest.mark.parametrize(
    ("source", "pattern"), [("sensors", "finds no sensor"), ("clip", "has no clip")]
)
def test_absent_board_source_is_reported(testbed, host, source, pattern):
    testbed.add_board(sensor_names=(), files={protocol.CLIP_FILE: None})
    with pytest.raises(DeviceError, match=pattern):
        host.run(source, "ble", 2)


def test_recording_option_is_rejected_with_sensors(host):
    assert_run_fails(host, SettingsError, "--bits is for recordings", bits=8)
