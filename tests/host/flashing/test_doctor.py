import json

from click.testing import CliRunner

from pirlink import PirlinkError, keystore
from pirlink.cli import pirlink


def test_doctor_reports_a_fix_for_each_fault(monkeypatch, tmp_path):
    def fail_scan(seconds):
        raise PirlinkError("Bluetooth is off; switch it on.")

    monkeypatch.setattr("pirlink.transport.ble.scan_board_names", fail_scan)
    monkeypatch.setattr("pirlink.flashing.upgrade._DISCOVERY_TIMEOUT_S", 0)
    monkeypatch.setenv("PATH", str(tmp_path))
    keystore.save_key("pir00000", bytes(32))
    (keystore.get_key_directory() / "pir00000.key").chmod(0o644)
    result = CliRunner().invoke(pirlink, ["doctor", "--json"])
    assert result.exit_code == 1
    findings = {finding["subject"]: finding for finding in json.loads(result.stdout)}
    assert {subject: finding["status"] for subject, finding in findings.items()} == {
        "Toolchain": "fault",
        "Emulators": "note",
        "Keys": "fault",
        "Bluetooth": "note",
        "Board": "fault",
    }
    assert "gcc-arm-none-eabi" in findings["Toolchain"]["sentence"]
    assert "chmod" in findings["Keys"]["sentence"]
    assert all("; " in finding["sentence"] for finding in findings.values())
