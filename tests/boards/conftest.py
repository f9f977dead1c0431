import signal

import pytest

from pirlink.emulation.virtual_board.testbed import PORT
from pirlink.testing.harness import VirtualBoardHarness


@pytest.fixture(autouse=True)
def default_sigint_handler():
    """Restore Python's SIGINT handler, because a shell's background job ignores the signal."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


@pytest.fixture
def pirlink_testbed(require_device, pirlink_testbed):
    require_device("virtual")
    return pirlink_testbed


@pytest.fixture
def testbed(pirlink_testbed):
    return pirlink_testbed


@pytest.fixture
def board(testbed):
    """A flashed XIAO that has booted."""
    board = testbed.add_board()
    testbed.wait_until_booted(board)
    return board


@pytest.fixture
def host(testbed, tmp_path):
    """A harness on the testbed, to which the test adds its own boards."""
    return VirtualBoardHarness(tmp_path, PORT, testbed)
