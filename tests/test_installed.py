"""The last commit, built as a wheel from its git URL, and used away from the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from pirlink.emulation.virtual_board.pty_server import serve_board

CHECKOUT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def installed(tmp_path_factory, require_program, skip_or_fail):
    """Call with interpreter arguments to run Python on the installed wheel."""
    require_program("git")
    if not (CHECKOUT / ".git").exists():
        skip_or_fail("this is not a git checkout")
    directory = tmp_path_factory.mktemp("installed")
    environment = {"PYTHONPATH": str(directory / "site"), "PIRLINK_KEYS": str(directory / "keys")}

    def run_python(*arguments):
        command = [sys.executable, *arguments]
        return subprocess.check_output(
            command, cwd=directory, env=os.environ | environment, text=True
        )

    run_python(
        "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", f"git+{CHECKOUT.as_uri()}"
    )
    run_python("-m", "pip", "install", "--no-deps", "--target", "site", *directory.glob("*.whl"))
    packages = "pirlink, pirnode, pirboards, pircore"
    paths = run_python("-c", f"import {packages}; print(*(p.__file__ for p in ({packages})))")
    assert paths.count(environment["PYTHONPATH"]) == 4
    return run_python


def test_installed_wheel_runs(installed):
    summary = json.loads(installed("site/bin/pirlink", "run", "--windows", "5", "--json"))
    assert (summary["windows"], summary["waveform_delivered"]) == (5, 1)


def test_installed_wheel_flashes_without_a_compiler(require_device, installed, monkeypatch):
    require_device("qemu")
    with serve_board() as port:
        monkeypatch.setenv("PATH", "")
        assert "has authenticated with its key" in installed("site/bin/pirlink", "flash", port)


def test_installed_wheel_runs_virtual_board_without_a_compiler(
    require_device, installed, monkeypatch
):
    require_device("virtual")
    monkeypatch.setenv("PATH", "")
    arguments = ("run", "--device", "virtual", "--windows", "2", "--no-rhythm", "--json")
    assert json.loads(installed("site/bin/pirlink", *arguments))["waveform_delivered"] == 1


def test_example_test_passes_with_installed_plugin(require_device, installed):
    require_device("virtual")
    installed("site/bin/pirlink", "examples", "project")
    assert "1 passed" in installed("-m", "pytest", "project")
