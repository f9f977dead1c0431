"""Installing MicroPython, with a directory as the bootloader's drive."""

import struct
import subprocess
from types import SimpleNamespace

import pytest

from pirlink import PirlinkError
from pirlink.flashing import backups, rescue, uf2, upgrade
from pirlink.flashing.repl import Repl, open_repl
from pirlink.toolchain.romfs import pack_files

INFO = "UF2 Bootloader 0.6.1\r\nModel: Seeed XIAO nRF52840\r\nSoftDevice: S140 version {}\r\n"


def build_image(start=0x27000, family=0xADA52840, blocks=3):
    return b"".join(
        struct.pack("<8I", 0x0A324655, 0x9E5D5157, 0x2000, start + 256 * n, 256, n, blocks, family)
        + bytes(476)
        + struct.pack("<I", 0x0AB16F30)
        for n in range(blocks)
    )


@pytest.fixture
def drive(tmp_path, monkeypatch):
    directory = tmp_path / "XIAO-SENSE"
    directory.mkdir()
    (directory / "INFO_UF2.TXT").write_text(INFO.format("7.3.0"))
    monkeypatch.setattr("psutil.disk_partitions", lambda: [SimpleNamespace(mountpoint=directory)])
    return directory


def test_old_micropython_is_replaced_and_erased_files_are_restored(serve_board, drive, monkeypatch):
    copy_image = uf2.copy_image

    def emulate_bootloader(content, directory):
        copy_image(content, directory)
        (directory / "INFO_UF2.TXT").unlink()
        with open_repl(upgrade.wait_for_port(port)) as repl:
            repl.execute_code("os.remove('lib/mine.py'); os.rmdir('lib')")

    monkeypatch.setattr(uf2, "copy_image", emulate_bootloader)
    monkeypatch.setattr(uf2, "download_image", build_image)
    # The virtual board's bootloader accepts no image, so the board is reset instead.
    monkeypatch.setattr(
        Repl, "restart_board", lambda repl, name, restart=Repl.restart_board: restart(repl, "reset")
    )
    port = serve_board(release="1.22.2")
    with open_repl(port) as repl:
        repl.write_file("lib/mine.py", b"user data")
    assert upgrade.ensure_micropython(upgrade.wait_for_port(port), None, None, False, print) == port
    assert (drive / "firmware.uf2").read_bytes() == build_image()
    with open_repl(port) as repl:
        backups.restore_files(repl, repl.read_board_name())
        assert repl.read_file("lib/mine.py") == b"user data"
        repl.execute_code("os.remove('lib/mine.py')")
        backups.restore_files(repl, repl.read_board_name())
        assert "lib/mine.py" not in repl.list_files()


def test_rescue_disables_start_files_and_removes_itself(serve_board):
    def write_rescue_romfs(testbed, board):
        board.flash.write_romfs(rescue.RESCUE_ROMFS)

    files = {"main.py": b"print('mine')", "boot.py": b"# pirlink 0"}
    with open_repl(serve_board(write_rescue_romfs, files=files)) as repl:
        rescue.finish_rescue(repl, print)
        assert repl.list_files() == {"main.py.disabled": 13}
        assert repl.evaluate_expression("os.listdir('/')") == ["flash"]


def test_only_a_xiao_bootloader_drive_is_detected(drive):
    assert upgrade.find_board(None) is None
    (drive / "INFO_UF2.TXT").write_text("UF2 Bootloader v3.0\nModel: Raspberry Pi RP2\n")
    assert uf2.find_drive() is None


def test_wrong_softdevice_is_rejected(drive):
    (drive / "INFO_UF2.TXT").write_text(INFO.format("6.1.1"))
    with pytest.raises(PirlinkError, match=r"6\.1\.1 and MicroPython needs S140 7\.3\.0"):
        uf2.copy_image(build_image(), drive)
    assert not (drive / "firmware.uf2").exists()


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"<html>",
        build_image()[:1024],
        build_image(start=0x26000),
        build_image(family=0xE48BFF56),
    ],
    ids=["empty", "page", "truncated", "over the SoftDevice", "another chip"],
)
def test_invalid_image_is_rejected(tmp_path, content):
    (tmp_path / "a.uf2").write_bytes(content)
    with pytest.raises(PirlinkError, match="not a complete UF2 image"):
        uf2.read_image(tmp_path / "a.uf2")


def test_newest_compatible_release_is_downloaded(tmp_path, monkeypatch):
    versions = ["2.0.0", "1.30.0-preview.5.gabc", "1.26.1", "1.29.0", "1.25.0"]
    names = [f"SEEED_XIAO_NRF52-20260101-v{version}.uf2" for version in versions]
    page = tmp_path / "page.html"
    page.write_text("".join(f'<a href="./{name}">' for name in names))
    monkeypatch.setattr("pirlink.board_models.BoardModel.download_page", page.as_uri())
    with pytest.raises(PirlinkError, match=r"Cannot download.*--micropython"):
        uf2.download_image()
    (tmp_path / names[3]).write_bytes(build_image())
    assert uf2.download_image() == build_image()


def test_double_reset_is_requested_and_awaited(drive, monkeypatch):
    monkeypatch.setattr(upgrade, "_DOUBLE_RESET_PROMPT_S", 0.01)
    info_file = (drive / "INFO_UF2.TXT").rename(drive / "hidden")
    notices = []

    def press_reset_twice(notice):
        notices.append(notice)
        info_file.rename(drive / "INFO_UF2.TXT")

    assert upgrade._wait_for_drive(press_reset_twice) == drive
    assert len(notices) == 1 and "reset button twice" in notices[0]


def test_drive_is_found_in_macos_volumes(drive, monkeypatch):
    monkeypatch.setattr(uf2, "_MACOS_VOLUMES", drive.parent)
    assert uf2.find_drive() == drive
    monkeypatch.setattr("psutil.disk_partitions", list)
    assert uf2.find_drive() == drive


def test_rescue_image_is_valid_and_spares_user_romfs(drive, tmp_path):
    current_file = drive / uf2.FLASH_CONTENT_FILE
    current_file.write_bytes(uf2.append_block(build_image(), 0x74000, b""))
    (tmp_path / "a.uf2").write_bytes(rescue.add_rescue_romfs(build_image(), drive, force=False))
    current_file.write_bytes(uf2.read_image(tmp_path / "a.uf2"))
    assert uf2.read_flash_block(drive, 0x74000).rstrip(b"\xff") == rescue.RESCUE_ROMFS
    current_file.write_bytes(uf2.append_block(build_image(), 0x74000, pack_files({"a": b"b"})))
    with pytest.raises(PirlinkError, match=r"CURRENT\.UF2 as a backup, then add --force"):
        rescue.add_rescue_romfs(build_image(), drive, force=False)


def test_rescue_romfs_disables_chdir_under_micropython(require_program, tmp_path):
    script = (
        f"import sys, vfs; vfs.mount(vfs.VfsRom({rescue.RESCUE_ROMFS!r}), '/rom')\n"
        "sys.path.append('/rom'); import os; before = os.getcwd(); os.chdir('inner')\n"
        "print(os.getcwd() == before); import uos; uos.chdir('inner'); print(os.getcwd() == before)"
    )
    (tmp_path / "inner").mkdir()
    output = subprocess.check_output([require_program("micropython"), "-c", script], cwd=tmp_path)
    assert output.split() == [b"True", b"False"]
