import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from pirlink.emulation.virtual_board.pty_server import PtyServer
from pirlink.emulation.virtual_board.testbed import Testbed
from pirlink.transport.ble import BluetoothUnavailableError


@pytest.fixture(autouse=True)
def isolate_from_hardware(tmp_path, monkeypatch):
    """Hides the user's keys, serial ports, drives and Bluetooth from the test."""
    monkeypatch.setenv("PIRLINK_KEYS", str(tmp_path / "keys"))
    monkeypatch.setattr("serial.tools.list_ports.comports", list)
    monkeypatch.setattr("psutil.disk_partitions", list)

    def fail_link_check(board_name):
        raise BluetoothUnavailableError("Bluetooth is off; switch it on.")

    monkeypatch.setattr("pirlink.flashing.ble_check.check_ble_link", fail_link_check)


@pytest.fixture
def require_slow_tests():
    if not os.environ.get("PIRLINK_SLOW_TESTS"):
        pytest.skip("takes 10 s or more of real time: set PIRLINK_SLOW_TESTS=1")


@pytest.fixture
def serve_board(require_device, tmp_path):
    """Call with the options of `Testbed.add_board` to get the serial port of a virtual board.

    `prepare(testbed, board)` runs first, on the virtual clock. The board is blank by default.
    """
    require_device("qemu")
    stop_event = threading.Event()

    def serve(prepare=None, is_flashed=False, **options):
        testbed = stack.enter_context(closing(Testbed()))
        board = testbed.add_board(is_flashed=is_flashed, **options)
        if prepare:
            prepare(testbed, board)
        testbed.wait_until(lambda: board.console.is_attached, 30)
        server = PtyServer(testbed, board, tmp_path / "port")
        server.update_port()
        stack.callback(
            stack.enter_context(ThreadPoolExecutor(1)).submit(server.serve, stop_event).result
        )
        stack.callback(stop_event.set)
        return str(server.path)

    with ExitStack() as stack:
        yield serve
