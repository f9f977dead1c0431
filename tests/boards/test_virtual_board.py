"""The virtual board behaves and fails as the hardware would. The other board tests rely on this."""

import pytest

from pirlink.emulation.virtual_board.clock import INSTRUCTION_S
from pirlink.emulation.virtual_board.testbed import Testbed
from pirlink.errors import DeviceError

PROLOGUE = """
import array, ble, gc, machine, micropython, sys, time, uctypes
from machine import mem8, mem32
"""
BLE_SETUP = """
from ubluepy import UUID, Characteristic, Peripheral, Service
uuid_format = "7c9a000%d-51e6-4b0d-9d3a-70e1a1c5b2f4"
service = Service(UUID(uuid_format % 1))
to_host = Characteristic(UUID(uuid_format % 2), props=16, attrs=1)
service.addCharacteristic(to_host)
peripheral = Peripheral()
peripheral.addService(service)
def advertise(name="a"):
    peripheral.advertise(device_name=name, services=[service])
"""
# IRQs 20 and 21 get one handler, which appends the active IRQs (IABR) to the array `log`.
INTERRUPT_SETUP = """
@micropython.asm_thumb
def set_vector_table(r0):
    data(2, 0xDF13)
@micropython.asm_thumb
def set_primask(r0):
    data(2, 0xF380, 0x8810)
log = array.array("I", [0] * 8)
# ldr r0, =log; ldr r1, =IABR; ldr r1, [r1]; ldr r2, [r0]; adds r2, 4; str r2, [r0];
# str r1, [r0, r2]; bx lr
handler = array.array("I", [0x49044803, 0x68026809, 0x60023204, 0x47705081, 0, 0xE000E300])
handler[4] = uctypes.addressof(log)
vectors = array.array("I", [mem32[0x27000 + 4 * index] for index in range(64)])
vectors[36] = vectors[37] = uctypes.addressof(handler) - 0x20000000 + 0x00800001
set_vector_table(uctypes.addressof(vectors))
mem8[0xE000E400 + 20], mem8[0xE000E400 + 21] = 7 << 5, 2 << 5
def print_log():
    print([mask >> 20 for mask in log[1 : 1 + log[0] // 4]])
"""


def run_program(testbed, program, duration_s=2, **options):
    """Run `program` as main.py on a board without firmware, and return the board."""
    files = {"main.py": (PROLOGUE + program).encode()} | options.pop("files", {})
    board = testbed.add_board(is_flashed=False, files=files, **options)
    testbed.advance_time(duration_s)
    return board


def get_printed_lines(board):
    return board.console_text.partition("MicroPython v")[0].splitlines()


@pytest.mark.parametrize(
    ("program", "expected_error"),
    [
        ("import bluetooth", "no module named"),
        ("import typing", "no module named"),
        ("machine.WDT", "no attribute"),
        ("time.time()", "no attribute"),
        ("machine.freq()", "NotImplementedError"),
        ("bytearray(171 * 1024)", "MemoryError"),
        ("machine.I2C(0, machine.Pin(5), machine.Pin(4)).readfrom(0x10, 1)", "ENODEV"),
        ("to_host.write(b'x')", "status: 0x3002"),
        ("UUID(bytes(16))", "ValueError"),
        ("advertise(); advertise()", "status: 0x08"),
        (
            "advertise(); ble.disable(); ble.enable(); peripheral.advertise(data=b'a')",
            "status: 0x3004",
        ),
    ],
)
def test_invalid_api_use_raises_as_on_a_board(testbed, program, expected_error):
    assert expected_error in run_program(testbed, BLE_SETUP + program).console_text


@pytest.mark.parametrize(
    ("program", "expected_fault"),
    [
        ("mem32[0x40009000] = 1", "0x40009000, which is not a modelled register"),
        ("mem32[0x40010100]", "0x40010100, which is not a modelled register"),
        ("mem8[0x40010600] = 1", "1-byte access"),
        (
            "machine.SPI(2, sck=45, mosi=47, miso=46).write(bytearray(1))",
            "EasyDMA cannot reach 0x0",
        ),
        ("mem32[0x30000000]", "hard fault"),
        ("mem32[0x80000] = 0", "hard fault"),
        ("mem32[0xE000E100] = 1 << 20", "IRQ 20 is enabled at priority 0"),
        ("@micropython.asm_thumb\ndef call():\n data(2, 0xDF4C)\ncall()", "SVC 0x4c is not"),
        ("def recurse():\n recurse()\nrecurse()", "stack overflow"),
    ],
)
def test_unmodelled_or_forbidden_operation_is_an_error(require_device, program, expected_fault):
    require_device("virtual")
    with pytest.raises(DeviceError, match=expected_fault), Testbed() as testbed:
        run_program(testbed, program)


def test_boot_py_runs_before_softdevice_and_can_write_protected_blocks(testbed):
    boot_program = b"import ble, machine; machine.mem32[0x4001E540] = 1; print(ble.enabled())"
    board = run_program(testbed, "print(ble.enabled())", files={"boot.py": boot_program})
    assert (get_printed_lines(board), board.chip.boot_count) == (["0", "1"], 1)


def test_exception_in_boot_py_skips_main_py(testbed):
    board = run_program(testbed, "print('started')", files={"boot.py": b"1 // 0"})
    assert board.runtime.stage == "repl" and "started" not in board.console_text


def test_write_to_protected_block_resets_chip(testbed):
    board = run_program(testbed, "mem32[0x4001E540] = 1; print('survived')")
    assert board.chip.reset_reasons[:3] == ["power", "software", "software"]
    assert "survived" not in board.console_text


def test_watchdog_survives_software_reset_and_low_ram_is_retained(testbed):
    program = """
cause = machine.reset_cause()
print(cause, mem32[0x20004000] == 7, mem32[0x20009000] == 7, mem32[0x40010400])
if cause == machine.HARD_RESET:
    mem32[0x20004000] = mem32[0x20009000] = 7
    mem32[0x40010504], mem32[0x40010000] = 32768, 1
    machine.reset()
elif cause == machine.SOFT_RESET:
    time.sleep(5)
"""
    board = run_program(testbed, program, 3)
    assert board.chip.reset_reasons == ["power", "software", "watchdog"]
    assert get_printed_lines(board) == ["0 False False 0", "2 True False 1", "1 True False 0"]


def test_double_reset_and_bootloader_call_enter_bootloader(testbed):
    board = run_program(testbed, "")
    for _ in range(2):
        board.chip.request_reset("pin")
        testbed.advance_time(0.2)
    assert board.chip.is_in_bootloader and not board.console.is_attached
    assert run_program(testbed, "machine.bootloader()", is_plugged_in=True).chip.is_in_bootloader
    unplugged_board = run_program(testbed, "machine.bootloader()", 9)
    assert unplugged_board.chip.reset_reasons == ["power", "software", "software"]


def test_interrupts_follow_masks_and_priorities(testbed):
    program = """
mem32[0xE000E200] = 3 << 20
print_log()
set_primask(1)
mem32[0xE000E100] = 3 << 20
print_log()
set_primask(0)
print_log()
"""
    board = run_program(testbed, INTERRUPT_SETUP + program)
    assert get_printed_lines(board) == ["[]", "[]", "[2, 1]"]


def test_interrupts_preempt_computation_without_changing_it(testbed):
    program = """
handler[3] = 0x4770BF00  # A NOP replaces the store, which would overflow the log.
mem32[0xE000E100] = 1 << 20
print(sum(i * i % 7 / 2 for i in range(3000)))
"""
    board = run_program(testbed, INTERRUPT_SETUP + program, 0.25)

    def pend_irq():
        board.chip.nvic.set_pending(20)
        if board.runtime.stage != "repl":
            board.chip.clock.call_later(37e-6, pend_irq)

    pend_irq()
    testbed.advance_time(2)
    assert get_printed_lines(board) == [str(sum(i * i % 7 / 2 for i in range(3000)))]
    assert board.chip.cpu.interrupt_count > 1000


def test_instructions_advance_clock(testbed):
    program = """
@micropython.asm_thumb
def spin(r0):
    label(loop)
    movw(r1, 1000)
    sub(r0, 1)
    bne(loop)
start_us = time.ticks_us()
spin(1_000_000)
print(time.ticks_diff(time.ticks_us(), start_us))
"""
    board = run_program(testbed, program, clock_ppm=0)
    assert int(get_printed_lines(board)[0]) == pytest.approx(3e6 * INSTRUCTION_S * 1e6, abs=100)


@pytest.mark.parametrize(
    ("setup", "expected_tick_count", "expected_duration_ms"),
    [
        ("", 993, 1000),
        ("mem32[0x40011540] = mem32[0x40011504] + 32768", 1, 1000),
        # The port tests the time only at an interrupt, so a later compare value oversleeps.
        ("mem32[0x40011540] = mem32[0x40011504] + 49152", 1, 1500),
    ],
)
def test_tick_is_counted_and_can_be_postponed(
    testbed, setup, expected_tick_count, expected_duration_ms
):
    program = f"""
sys.stdin.read(1)
{setup}
start_ms = time.ticks_ms()
time.sleep_ms(1000)
print(time.ticks_ms() - start_ms)
"""
    board = run_program(testbed, program, 1, clock_ppm=0)
    tick, start_charge_c = board.chip.tick, board.get_charges()["tick"]
    start_count = tick.tick_count
    board.console.write_to_board(b"x")
    testbed.advance_time(expected_duration_ms / 1000 + 0.0009)
    assert board.get_charges()["tick"] > start_charge_c
    assert tick.tick_count - start_count == pytest.approx(expected_tick_count, abs=1)
    testbed.advance_time(0.01)
    assert int(get_printed_lines(board)[0]) == pytest.approx(expected_duration_ms, abs=1)


@pytest.mark.parametrize("is_masked", [False, True])
def test_file_write_needs_softdevice_event_interrupt(testbed, is_masked):
    program = f"""
mem32[0xE000E180] = {is_masked} << 22
with open("note", "w") as file:
    file.write("text")
"""
    board = run_program(testbed, program)
    assert board.runtime.stage == ("main.py" if is_masked else "repl")
    assert board.flash.read_files().get("note") == (None if is_masked else b"text")


def test_boards_run_concurrently_on_their_own_clocks(testbed):
    program = "time.sleep_ms(20_000); print('done')"
    fast_board = run_program(testbed, program, 0, clock_ppm=10_000)
    slow_board = run_program(testbed, program, 20.3, clock_ppm=-10_000)
    assert ["done" in board.console_text for board in (fast_board, slow_board)] == [True, False]
