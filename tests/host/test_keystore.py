import stat

import pytest
from click.testing import CliRunner

from pirlink import PirlinkError, keystore
from pirlink.cli import pirlink

NAME, KEY = "pir0a1b2", bytes(range(32))


@pytest.fixture(autouse=True)
def switch_computer(tmp_path, monkeypatch):
    """Call with a name to switch to that computer's key directory."""

    def set_key_directory(name):
        monkeypatch.setenv("PIRLINK_KEYS", str(tmp_path / name))

    set_key_directory("first")
    return set_key_directory


def test_exported_key_imports_with_owner_only_permissions(tmp_path, switch_computer):
    keystore.save_key(NAME, KEY)
    file = tmp_path / "moved.key"
    assert CliRunner().invoke(pirlink, ["key", "export", str(file)]).exit_code == 0
    switch_computer("second")
    with pytest.raises(PirlinkError, match=r"no key for the board pir0a1b2.*key import"):
        keystore.load_key(NAME)
    assert CliRunner().invoke(pirlink, ["key", "import", str(file)]).exit_code == 0
    assert keystore.load_key(NAME) == KEY
    assert NAME in CliRunner().invoke(pirlink, ["key", "list"]).output
    for path in file, keystore.get_key_directory(), *keystore.get_key_directory().iterdir():
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077


def test_export_and_import_do_not_overwrite_by_default(tmp_path):
    keystore.save_key(NAME, KEY)
    keystore.export_keys(tmp_path / "old.key")
    keystore.save_key(NAME, bytes(32))
    with pytest.raises(PirlinkError, match="exists"):
        keystore.export_keys(tmp_path / "old.key")
    with pytest.raises(PirlinkError, match="--force"):
        keystore.import_keys(tmp_path / "old.key")
    assert keystore.load_key(NAME) == bytes(32)
    keystore.import_keys(tmp_path / "old.key", force=True)
    assert keystore.load_key(NAME) == KEY


def test_import_accepts_bom_case_and_whitespace(tmp_path):
    file = tmp_path / "keys.txt"
    file.write_bytes(f"\ufeff\r\n  {NAME.upper()}\t{KEY.hex().upper()} \r\n\r\n".encode())
    assert keystore.import_keys(file) == [NAME]
    assert keystore.load_key(NAME) == KEY


@pytest.mark.parametrize("text", ["", f"{NAME} {KEY.hex()[:-1]}", f"../../x {KEY.hex()}"])
def test_corrupt_file_imports_no_key(tmp_path, text):
    file = tmp_path / "keys.txt"
    file.write_text(text and f"pir00000 {KEY.hex()}\n{text}")
    with pytest.raises(PirlinkError, match="not a key file"):
        keystore.import_keys(file)
    assert keystore.list_board_names() == []
