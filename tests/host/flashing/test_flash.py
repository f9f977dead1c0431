"""`flash` and `doctor`, through mpremote, on a virtual board."""

import errno
import os
import pty
from types import SimpleNamespace

import pytest
import serial

from pirlink import PirlinkError, keystore
from pirlink.doctor.board import check_board
from pirlink.flashing.identify import identify_board_model
from pirlink.flashing.install import flash
from pirlink.flashing.partition import Partition
from pirlink.flashing.repl import RuntimeInfo, open_repl
from pirlink.flashing.upgrade import wait_for_port
from pirlink.toolchain.romfs import pack_files
from pirlink.transport.command_session import open_command_session
from pirlink.transport.serial_ports import create_port_error

POLICY = """
from pirnode.policies.base import Deliver, Policy

class UserPolicy(Policy):
    def choose(self, situation):
        return Deliver("mine", waveform=False)
"""


def get_faults(port):
    return {f.subject: f.sentence for f in check_board(port) if f.status == "fault"}


def read_file(port, path):
    with open_repl(wait_for_port(port)) as repl:
        return repl.read_file(path)


def write_user_romfs(content):
    def prepare(testbed, board):
        board.flash.write_romfs(pack_files({"mine.bin": content}))

    return prepare


def test_flash_upgrades_old_firmware_and_keeps_user_files(serve_board, tmp_path):
    # The files of the first release leave one free block on a Nano.
    files = {
        "main.py": b"# pirlink 0.1.0 0\nimport pirlink\nimport pirboards.nano33.main\n",
        "pirlink.mpy": bytes(50000),
        "pirlink.clip": bytes(3000),
        "pirlink.key": bytes(range(32)),
        "notes.txt": b"keep me",
    }
    keystore.save_key("pira0001", files["pirlink.key"])
    port = serve_board(write_user_romfs(b"rom data"), model="nano33", files=files)
    assert "run `pirlink flash`" in get_faults(port)["Firmware"]
    (tmp_path / "mine.py").write_text(POLICY)
    (tmp_path / "wiring.toml").write_text("sensors = []")
    result = flash(port, policy=tmp_path / "mine.py", wiring=tmp_path / "wiring.toml")
    assert (result.model, result.new_key, result.clip_windows) == ("Arduino Nano 33 BLE", False, 8)
    assert get_faults(port) == {}
    with open_repl(wait_for_port(port)) as repl:
        assert "pirlink.mpy" not in repl.list_files()
        assert repl.read_file("notes.txt") == b"keep me"
        assert repl.read_file("/rom/mine.bin") == b"rom data"


@pytest.mark.usefixtures("require_slow_tests")
def test_user_program_is_replaced_only_with_force_and_a_backup(serve_board):
    content = b"first" + bytes(160_000)
    port = serve_board(write_user_romfs(content), files={"main.py": b"print('mine')"})
    with pytest.raises(PirlinkError, match=r"main\.py that is not pirlink's; add --force"):
        flash(port)
    with open_repl(wait_for_port(port)) as repl:
        repl.execute_code("os.rename('main.py', 'later.py')")
    with pytest.raises(PirlinkError, match=r"ROMFS \(160,\d+ bytes\) leave no space.*--force"):
        flash(port)
    with open_repl(wait_for_port(port)) as repl:
        repl.execute_code("os.rename('later.py', 'main.py')")
    assert flash(port, force=True).new_key
    backups = {
        path.name: path.read_bytes() for path in keystore.get_key_directory().glob("backups/*/*")
    }
    assert backups == {"main.py": b"print('mine')", "rom.romfs": pack_files({"mine.bin": content})}


@pytest.mark.parametrize("model", ["xiao", "nano33"])
def test_failed_flash_leaves_previous_firmware_working(serve_board, tmp_path, request, model):
    if model == "nano33":
        # Its ROMFS cannot hold two images, so the previous one is read and written back.
        request.getfixturevalue("require_slow_tests")
    port = serve_board(is_flashed=True, model=model)
    main_source = read_file(port, "main.py")
    (tmp_path / "mine.py").write_text(f"import sys\nsys.exit()\n{POLICY}")
    with pytest.raises(PirlinkError, match=r"mine\.py does not load on the board.*sys\.exit"):
        flash(port, policy=tmp_path / "mine.py")
    with open_command_session(f"serial:{wait_for_port(port)}") as session:
        assert session.frame_bytes >= 20
    assert read_file(port, "main.py") == main_source


@pytest.mark.usefixtures("require_slow_tests")
def test_firmware_that_does_not_start_is_rolled_back(serve_board, tmp_path):
    port = serve_board(is_flashed=True)
    (tmp_path / "probe.py").write_text("\nraise OSError(5)")
    (tmp_path / "wiring.toml").write_text('drivers = ["probe.py"]')
    with pytest.raises(PirlinkError, match=r'(?s)was restored.*"driver_probe\.py", line 2'):
        flash(port, wiring=tmp_path / "wiring.toml")
    assert get_faults(port) == {}


@pytest.mark.usefixtures("require_slow_tests")
def test_flash_replaces_mismatched_key_and_backs_up_foreign_chip(serve_board):
    def write_foreign_data(testbed, board):
        board.log_flash.cells.data[[0, 1, 0x1FFFFF]] = 0, 7, 9

    port = serve_board(write_foreign_data, is_flashed=True)
    first_key = keystore.load_key("pira0001")
    keystore.save_key("pira0001", bytes(32))
    findings = {finding.subject: finding.sentence for finding in check_board(port)}
    assert "rejected this computer's key" in findings["Key"]
    assert "holds other data" in findings["Log"] and "4 minutes" in findings["Log"]
    assert flash(port).new_key
    assert keystore.load_key("pira0001") not in (first_key, bytes(32))
    (backup,) = keystore.get_key_directory().glob("backups/*/flash-chip.bin")
    assert backup.read_bytes() == b"\0\7".ljust(0x1FFFFF, b"\xff") + b"\x09"
    findings = {finding.subject: finding.sentence for finding in check_board(port)}
    assert "2 MiB flash chip holds about 3.0 hours" in findings["Log"]


def test_board_with_old_micropython_is_not_modified(serve_board):
    port = serve_board(model="nano33", release="1.27.0")
    message = r"1\.27\.0 is older than 1\.28; install .* with Arduino's bossac"
    with pytest.raises(PirlinkError, match=message) as caught:
        flash(port)
    assert list(get_faults(wait_for_port(port)).values()) == [str(caught.value)]
    with open_repl(wait_for_port(port)) as repl:
        assert repl.list_files() == {}


@pytest.mark.parametrize(
    ("machine", "message"),
    [
        ("Raspberry Pi Pico with RP2040", "is not an nRF52840"),
        ("PCA10059 with NRF52840", "none of xiao, nano33, dk; select the closest"),
    ],
)
def test_unsupported_board_is_rejected(machine, message):
    with pytest.raises(PirlinkError, match=message):
        identify_board_model(RuntimeInfo("micropython", (1, 29, 0), machine, 0), None)


def test_missing_or_ambiguous_board_is_reported(monkeypatch):
    monkeypatch.setattr("pirlink.flashing.upgrade._DISCOVERY_TIMEOUT_S", 0)
    with pytest.raises(PirlinkError, match="No board was found on USB"):
        flash()
    assert "There is no board at /dev/absent" in get_faults("/dev/absent")["Board"]
    ports = [SimpleNamespace(device=f"/dev/{name}", vid=0x2886, pid=0x45) for name in "ab"]
    monkeypatch.setattr("serial.tools.list_ports.comports", lambda: ports)
    with pytest.raises(PirlinkError, match=r"several boards \(/dev/a, /dev/b\)"):
        flash()


def test_permission_error_names_the_group(monkeypatch):
    def deny_permission(self):
        raise serial.SerialException(errno.EACCES, "could not open port")

    monkeypatch.setattr(serial.Serial, "open", deny_permission)
    assert "dialout" in get_faults("/dev/absent")["Board"]


def test_busy_or_unresponsive_port_is_reported(monkeypatch):
    monkeypatch.setattr("pirlink.flashing.repl._INTERRUPT_TIMEOUT_S", 0.05)
    monkeypatch.setattr("pirlink.flashing.upgrade._INTERRUPT_TIMEOUT_S", 0.05)
    master_fd, slave_fd = pty.openpty()
    port = os.ttyname(slave_fd)
    with serial.Serial(port, exclusive=True):
        assert "is in use" in get_faults(port)["Board"]
    assert "MicroPython does not respond" in get_faults(port)["Board"]
    os.close(master_fd)
    os.close(slave_fd)


def test_disconnection_during_write_is_reported(serve_board):
    port = serve_board()
    with (
        pytest.raises(PirlinkError, match="stopped responding; check the cable"),
        open_repl(port) as repl,
    ):
        Partition(repl).write_pages(0, b"x" * 9000, lambda count: repl.restart_board("reset"))


def test_busy_port_is_recognized_on_windows():
    error = serial.SerialException("could not open port 'COM3': PermissionError(13, 'Zugriff', 5)")
    assert "COM3 is in use" in str(create_port_error("COM3", error))


@pytest.mark.parametrize(
    ("text", "cause"), [("scl = 48", "scl"), ("sda_pin = 3", "sda_pin"), ('sensors = ["x"]', "'x'")]
)
def test_invalid_wiring_is_rejected_before_board_discovery(tmp_path, text, cause):
    (tmp_path / "wiring.toml").write_text(text)
    with pytest.raises(PirlinkError, match=f"wiring file .*{cause}"):
        flash(wiring=tmp_path / "wiring.toml")
