"""Failures on a virtual board, and how `doctor`, `flash` and the next connection handle them."""

import pytest

import pirlink
from pirlink.doctor.board import check_board
from pirlink.emulation.virtual_board.testbed import Testbed
from pirlink.errors import DeviceError
from pirlink.flashing import ble_check
from pirlink.flashing.install import flash
from pirlink.toolchain.sources import BOARDS_DIRECTORY

FAILING_POLICY = """\
from pirnode.policies.base import Policy
class UserPolicy(Policy):
    def choose(self, situation):
        raise SystemExit
"""


def inject_statement(path, function_name, statement):
    """Return `source_overrides` that start the function with `statement`, and its line number."""
    lines = (BOARDS_DIRECTORY / path).read_text().splitlines()
    index = next(index for index, line in enumerate(lines) if f"def {function_name}(" in line)
    lines.insert(index + 1, lines[index].partition("def")[0] + "    " + statement)
    return {f"pirboards/{path}": "\n".join(lines)}, index + 2


def wait_for_repl(testbed, board):
    testbed.wait_until(lambda: board.runtime.stage == "repl", 60)


def get_finding(port, subject):
    return next(finding for finding in check_board(port) if finding.subject == subject)


def test_protected_write_ends_in_repl_and_doctor_names_the_step(serve_board):
    overrides, _ = inject_statement(
        "drivers/system.py", "enable_instruction_cache", "mem32[0x4001E540] = 1"
    )

    def run_until_stable(testbed, board):
        wait_for_repl(testbed, board)
        assert board.chip.boot_count == 7
        # The watchdog of the last start expires once.
        testbed.advance_time(300)
        assert (board.chip.boot_count, board.runtime.stage) == (8, "repl")

    port = serve_board(run_until_stable, is_flashed=True, source_overrides=overrides)
    finding = get_finding(port, "Restarts")
    assert finding.status == "fault"
    assert "in the REPL after 6 failed starts" in finding.sentence
    assert "Step 'cache' ended with a software reset or SoftDevice fault" in finding.sentence


def test_driver_exception_is_reported_with_file_and_line(serve_board):
    overrides, line = inject_statement("drivers/serial_link.py", "__init__", "raise KeyError(7)")
    port = serve_board(wait_for_repl, is_flashed=True, source_overrides=overrides)
    assert get_finding(port, "Restarts").sentence.endswith(
        f'File "pirboards/drivers/serial_link.py", line {line}, in __init__\nKeyError: 7'
    )


@pytest.mark.usefixtures("require_slow_tests")
def test_hang_leads_to_safe_mode_and_next_connection_reports_it(tmp_path, caplog):
    (tmp_path / "hang.py").write_text("import time\nwhile True:\n    time.sleep(1)\n")
    (tmp_path / "wiring.toml").write_text('drivers = ["hang.py"]')
    with Testbed() as testbed:
        board = testbed.add_board(wiring=tmp_path / "wiring.toml")
        testbed.advance_time(200)
        result = pirlink.run(pirlink.Settings("sensors", "ble", windows=2, rhythm=False))
        assert (board.chip.boot_count, result.summary.waveform_delivered) == (4, 1)
    assert (
        "Step 'main loop' ended with a watchdog reset (consecutive failed starts: 3)" in caplog.text
    )


def test_default_policy_takes_over_from_a_failed_one(tmp_path, caplog):
    (tmp_path / "mine.py").write_text(FAILING_POLICY)
    with Testbed() as testbed:
        board = testbed.add_board(policy_text=FAILING_POLICY)
        policy = str(tmp_path / "mine.py")
        settings = pirlink.Settings("sensors", "ble", policy=policy, windows=3, rhythm=False)
        assert (pirlink.run(settings).summary.waveform_delivered, board.chip.boot_count) == (1, 1)
    assert 'took over.\nFile "user_policy.py", line 4, in choose\nSystemExit' in caplog.text


@pytest.mark.usefixtures("require_slow_tests")
def test_flash_interrupts_a_reset_loop(serve_board):
    main_source = b"import machine, time\ntime.sleep_ms(250)\nmachine.reset()\n"
    port = serve_board(files={"main.py": main_source})
    assert flash(port, force=True).port == port


def test_ble_check_falls_back_only_if_the_other_driver_works(monkeypatch):
    class Report:
        def format_summary(self):
            return "ubluepy driver"

    def check_link(board_name):
        if not (fallbacks and is_ubluepy_working):
            raise DeviceError("No frames arrived; move it closer.")
        return Report()

    monkeypatch.setattr(ble_check, "check_ble_link", check_link)
    monkeypatch.setattr(ble_check, "_set_fallback", lambda *call: fallbacks.append(call[-1]))
    fallbacks, is_ubluepy_working = [], True
    result = ble_check.check_ble_driver(None, "pir00000", None, "softdevice")
    assert (result.has_fallen_back, fallbacks) == (True, [True])
    fallbacks, is_ubluepy_working = [], False
    with pytest.raises(DeviceError, match="No frames"):
        ble_check.check_ble_driver(None, "pir00000", None, "softdevice")
    assert fallbacks == [True, False]
