"""Start-up of the firmware on images with and without a SoftDevice."""

import pytest

from pirlink.emulation.virtual_board.soc import SOFTDEVICE_STACK_BYTES, STACK_BYTES


@pytest.mark.parametrize(
    ("model", "has_softdevice"), [("xiao", True), ("nano33", True), ("dk", True), ("dk", False)]
)
def test_board_boots_with_instruction_cache_enabled(testbed, model, has_softdevice):
    board = testbed.add_board(model=model, has_softdevice=has_softdevice)
    testbed.advance_time(3)
    chip = board.chip
    assert (board.runtime.stage, chip.boot_count) == ("main.py", 1), board.console_text
    assert chip.flash.is_cache_enabled and board.console.is_attached
    assert chip.softdevice.is_enabled == has_softdevice
    assert chip.softdevice.get_used_stack_bytes() < STACK_BYTES - SOFTDEVICE_STACK_BYTES


def test_usb_attaches_when_cable_is_plugged_in_later(testbed):
    board = testbed.add_board(is_plugged_in=False)
    testbed.wait_until_booted(board)
    board.console.plug_cable()
    testbed.wait_until(lambda: board.console.is_attached, 10)


def test_windows_continue_when_ticks_wrap(testbed, host):
    board = testbed.add_board()
    board.chip.tick.start_count = (2**30 - 12_000) * 32768 // 1000
    assert host.run("sensors", "ble", 3).summary.waveform_on_time == 1
    assert host.read_column("start_s") == pytest.approx([0, 8, 16], abs=0.1)
