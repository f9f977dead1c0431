"""The pytest plugin. pytest loads it in every project, so its fixtures import on demand."""

import argparse
import contextlib
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pirlink.emulation.virtual_board.testbed import Testbed
    from pirlink.testing.harness import BoardHarness, Harness, VirtualBoardHarness


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(parser: pytest.Parser) -> Generator[None, None, None]:
    """Add --board after the project's own options, unless the project has taken that name."""
    yield
    parser.addoption("--pirlink-board", metavar="PORT", help="also test on this flashed board")
    with contextlib.suppress(ValueError, argparse.ArgumentError):
        parser.addoption("--board", dest="pirlink_board", metavar="PORT", help="the same")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "pirlink_board" in metafunc.fixturenames:
        has_port = bool(metafunc.config.getoption("pirlink_board", None))
        metafunc.parametrize("pirlink_board", ["virtual"] + ["physical"] * has_port, indirect=True)


@pytest.fixture
def pirlink_emulator(tmp_path: Path) -> "Harness":
    """A harness with an emulated node."""
    from pirlink.testing.harness import Harness

    return Harness(tmp_path)


@pytest.fixture
def pirlink_testbed() -> Iterator["Testbed"]:
    """A virtual clock, radio and set of serial ports, with no boards yet."""
    from pirlink.emulation.virtual_board import check_installation

    check_installation()
    from pirlink.emulation.virtual_board.testbed import Testbed

    with Testbed() as testbed:
        yield testbed


@pytest.fixture
def pirlink_virtual_board(pirlink_testbed: "Testbed", tmp_path: Path) -> "VirtualBoardHarness":
    """A harness with a flashed virtual XIAO that has booted."""
    from pirlink.testing.harness import VirtualBoardHarness

    board = pirlink_testbed.add_board()
    pirlink_testbed.wait_until_booted(board)
    return VirtualBoardHarness(tmp_path, pirlink_testbed.get_port(board), pirlink_testbed)


@pytest.fixture
def pirlink_board(request: pytest.FixtureRequest, tmp_path: Path) -> "BoardHarness":
    """Runs the test on a virtual board and, with `--board PORT`, again on that board."""
    from pirlink.testing.harness import BoardHarness

    if request.param == "physical":
        return BoardHarness(tmp_path, request.config.getoption("pirlink_board"))
    harness: BoardHarness = request.getfixturevalue("pirlink_virtual_board")
    return harness
