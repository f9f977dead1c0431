"""A run ends, normally or by Ctrl-C, even if closing its transport raises an error."""

import asyncio

import pytest
from bleak.exc import BleakError

from pirlink.emulation.virtual_board.usb import VirtualSerialPort


@pytest.fixture(autouse=True)
def limit_virtual_time(testbed):
    """Stop the event loop after 60 s, so that a run that never ends fails the test."""
    testbed.call_later(60, testbed.loop.stop)


@pytest.mark.parametrize(
    ("error_class", "window_count"), [(BleakError, 1), (EOFError, None), (AssertionError, None)]
)
def test_run_ends_when_ble_disconnect_raises(testbed, host, error_class, window_count):
    testbed.add_board()
    disconnect = testbed.adapter.client_class.disconnect

    async def disconnect_and_raise(client):
        await disconnect(client)
        raise error_class

    testbed.adapter.client_class.disconnect = disconnect_and_raise
    if window_count is None:
        host.schedule_ctrl_c(12)
    assert host.run("sensors", "ble", window_count).interrupted == (window_count is None)
    assert testbed.loop.time() < 14


def test_run_ends_when_ble_disconnect_hangs(testbed, host):
    testbed.add_board()
    testbed.adapter.client_class.disconnect = lambda client: asyncio.sleep(1000)
    assert host.run("sensors", "ble", 1).summary.waveform_delivered == 1


def test_ctrl_c_ends_run_when_stopping_scan_raises(testbed, host):
    board = testbed.add_board()

    async def raise_error(scanner):
        raise BleakError

    testbed.call_later(10, lambda: board.radio.leave_range(100))
    testbed.call_later(10, lambda: setattr(testbed.adapter.scanner_class, "stop", raise_error))
    host.schedule_ctrl_c(20)
    assert host.run("sensors", "ble", None).interrupted


def test_run_ends_when_closing_serial_port_raises(testbed, host, monkeypatch):
    def raise_error(port, *exception):
        raise OSError

    testbed.wait_until_booted(testbed.add_board())
    monkeypatch.setattr(VirtualSerialPort, "__exit__", raise_error)
    assert host.run("sensors", "serial", 1).summary.waveform_delivered == 1
