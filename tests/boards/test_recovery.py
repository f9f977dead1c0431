"""The journal and the counting of failed starts, on a model of internal flash."""

import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pirboards import recovery
from pirboards.journal import PAGE_BYTES, Journal

EXTERNAL, WATCHDOG, SOFTWARE = range(3)


class Flash(bytearray):
    def __init__(self):
        super().__init__(b"\xff" * PAGE_BYTES)
        self.erase_count = 0

    def ioctl(self, operation, page_index):
        self[:] = b"\xff" * PAGE_BYTES
        self.erase_count += 1

    def writeblocks(self, page_index, data, offset):
        assert offset % 4 == len(data) % 4 == 0
        assert self[offset : offset + len(data)] == b"\xff" * len(data)
        self[offset : offset + len(data)] = data


@pytest.fixture
def start_board(monkeypatch):
    """Call with a reset cause and the last step to reach. Returns the failed starts before it."""
    monkeypatch.setattr(recovery, "_journal", None)
    flash = Flash()

    def start(reset_cause, step=None):
        failed_starts = recovery.begin_start(Journal(flash, 0), reset_cause)
        if step and failed_starts < recovery.REPL_FAILED_STARTS:
            recovery.enter_step(step)
        return failed_starts

    return start


@given(st.lists(st.tuples(st.text(max_size=40), st.integers(0, 60)), max_size=30))
def test_torn_write_loses_only_its_own_update(updates):
    flash, expected = Flash(), {}
    for index, (text, written_bytes) in enumerate(updates):
        journal = Journal(flash, 0)
        assert journal.state == expected
        start, erase_count = len(flash.rstrip(b"\xff")), flash.erase_count
        journal.write_update({str(index % 3): text})
        assert flash.erase_count == erase_count
        if start + written_bytes < len(flash.rstrip(b"\xff ")):
            flash[start + written_bytes :] = b"\xff" * (PAGE_BYTES - start - written_bytes)
        else:
            expected[str(index % 3)] = text


def test_repeated_resets_end_in_the_repl_until_the_next_power_cycle(start_board):
    assert [start_board(SOFTWARE, "sensors") for _ in range(9)] == [0, 1, 2, 3, 4, 5, 6, 6, 6]
    assert start_board(WATCHDOG) == 6
    assert start_board(EXTERNAL, recovery.LOOP_STEP) == 0
    assert recovery.pop_crash_report() == (
        b"Step 'sensors' ended with a software reset or SoftDevice fault (consecutive failed "
        b"starts: 6)."
    )
    start_board(EXTERNAL)
    assert recovery.pop_crash_report() == b""


def test_power_loss_counts_only_during_start_up(start_board):
    assert {start_board(EXTERNAL, recovery.LOOP_STEP) for _ in range(100)} == {0}
    assert [start_board(EXTERNAL, "sensors") for _ in range(3)] == [0, 1, 2]


@pytest.mark.parametrize(("failed_starts", "expected"), [(2, 0), (5, 3)])
def test_stable_operation_resets_the_count_but_keeps_safe_mode(
    start_board, failed_starts, expected
):
    for _ in range(failed_starts + 1):
        start_board(WATCHDOG, recovery.LOOP_STEP)
    for _ in range(recovery.STABLE_MS // 8000):
        recovery.confirm_start()
    assert start_board(WATCHDOG) == expected
    assert b"'stable operation' ended with a watchdog reset" in recovery.pop_crash_report()


def test_long_traceback_keeps_innermost_frame_and_message(start_board, monkeypatch):
    frames = "".join(f'  File "module_{index}.py", line {index}, in run\n' for index in range(50))
    text = f"Traceback (most recent call last):\n{frames}ValueError: \x1bé{'x' * 5000}\n"
    monkeypatch.setattr(sys, "print_exception", lambda _, file: file.write(text), raising=False)
    start_board(EXTERNAL, "sensors")
    recovery.record_failure(recovery.EXCEPTION_CAUSE, ValueError())
    assert start_board(SOFTWARE) == 1
    report = recovery.pop_crash_report()
    assert len(report) <= 400
    assert b'File "module_49.py", line 49, in run\nValueError: ??xxx' in report
