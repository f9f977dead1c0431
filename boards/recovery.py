"""Counts failed starts across resets, records why they failed, and selects the safe mode.

A start fails if it ends in a reset or an uncaught exception before STABLE_MS. The host reads the
same journal, so this module imports nothing of MicroPython's. Until `begin_start` is called, the
other functions have no effect.
"""

import gc
import io
import sys

from pirnode.window import WINDOW_MS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from pirboards.drivers.ble_link import BleLink
    from pirboards.journal import Journal

# Numbers of consecutive failed starts that select the safe mode, and the REPL.
SAFE_MODE_FAILED_STARTS = 3
REPL_FAILED_STARTS = 6
STABLE_MS = 300000
# The main loop is running; it has run for STABLE_MS; the firmware has stopped on purpose.
LOOP_STEP = "main loop"
STABLE_STEP = "stable operation"
STOPPED_STEP = "stopped"
# The cause of a failure that is not a reset. The others are in RESET_CAUSES.
EXCEPTION_CAUSE = "an uncaught exception"
POLICY_CAUSE = "an error in the user's policy"
# Indexed by the nRF port's `machine.reset_cause()`, which cannot tell power-on from the button.
RESET_CAUSES = (
    "a power loss or the reset button",
    "a watchdog reset",
    "a software reset or SoftDevice fault",
    "a CPU lockup",
)
# The journal key with which the host selects the `ubluepy` driver, if the other one fails.
BLE_FALLBACK_KEY = "ble_fallback"
_EXTERNAL_RESET = 0
_MAX_TRACEBACK_CHARACTERS = 600
_MAX_REPORT_BYTES = 400

# The journal's keys are "step", "failed_starts", "has_exception" (the last start ended with one),
# "failure" (the latest: "cause", "step", "failed_starts", "traceback") and "is_reported".
_journal: "Journal | None" = None
_link: "BleLink | None" = None
_window_count = 0


def begin_start(journal: "Journal", reset_cause: int) -> int:
    """Record how the previous start ended, and return the number of consecutive failed starts."""
    global _journal, _link, _window_count
    _journal, _link, _window_count = journal, None, 0
    state = journal.state
    step = state.get("step", STOPPED_STEP)
    failed_starts: int = state.get("failed_starts", 0)
    has_exception = state.get("has_exception")
    is_external = reset_cause == _EXTERNAL_RESET or reset_cause >= len(RESET_CAUSES)
    update: dict[str, Any] = {"has_exception": False}
    # A power loss during start-up counts, since a driver's current may cause it.
    if is_external and not has_exception and step in (STOPPED_STEP, LOOP_STEP, STABLE_STEP):
        failed_starts = 0
    elif step != STOPPED_STEP:
        if step != STABLE_STEP:
            failed_starts += 1
        else:
            failed_starts = SAFE_MODE_FAILED_STARTS * (failed_starts >= SAFE_MODE_FAILED_STARTS)
        cause = RESET_CAUSES[_EXTERNAL_RESET if is_external else reset_cause]
        failure = state["failure"] if has_exception else {"cause": cause, "step": step}
        failure["failed_starts"] = failed_starts
        update.update(failure=failure, is_reported=False)
    step = "boot" if failed_starts < REPL_FAILED_STARTS else STOPPED_STEP
    update.update(step=step, failed_starts=failed_starts)
    journal.write_update(update)
    return failed_starts


def attach_link(link: "BleLink | None") -> None:
    """Name the running BLE driver, which must pause for each write to internal flash."""
    global _link
    _link = link


def enter_step(step: str) -> None:
    """Record the name of the start-up step that follows."""
    _write_update({"step": step})


def confirm_start() -> None:
    """Count one window. After STABLE_MS, the start has succeeded."""
    global _window_count
    _window_count += 1
    if _window_count == STABLE_MS // WINDOW_MS:
        enter_step(STABLE_STEP)


def record_failure(cause: str, error: BaseException) -> None:
    """Store the traceback of `error`. `cause` is EXCEPTION_CAUSE or POLICY_CAUSE."""
    if _journal is not None:
        failure = {
            "cause": cause,
            "step": _journal.state["step"],
            "traceback": _format_traceback(error),
        }
        has_exception = cause == EXCEPTION_CAUSE
        _write_update({"failure": failure, "has_exception": has_exception, "is_reported": False})


def pop_crash_report() -> bytes:
    """Return the latest failure as text for the host, once, or else empty bytes."""
    if _journal is None or _journal.state.get("is_reported", True):
        return b""
    _write_update({"is_reported": True})
    lines = format_failure(_journal.state["failure"]).encode().split(b"\n")
    # Keep the summary and the innermost frames.
    while len(lines) > 3 and len(b"\n".join(lines)) > _MAX_REPORT_BYTES:
        del lines[1]
    return b"\n".join(lines)[:_MAX_REPORT_BYTES]


def format_failure(failure: "dict[str, Any]") -> str:
    """Return a one-line summary of the journal's "failure", followed by any traceback."""
    text: str = "Step '" + failure["step"] + "' ended with " + failure["cause"]
    if failure["cause"] == POLICY_CAUSE:
        text = "The user's policy failed, and the default policy took over"
    elif failure.get("failed_starts"):
        text += " (consecutive failed starts: " + str(failure["failed_starts"]) + ")"
    traceback: str = failure.get("traceback", "")
    return (text + ".\n" + traceback).strip()


def _format_traceback(error: BaseException) -> str:
    """Return the innermost frames and the start of the message, in printable ASCII."""
    gc.collect()
    stream = io.StringIO()
    # Only MicroPython has this function, and CPython's type checker also reads this module.
    getattr(sys, "print_exception")(error, stream)  # noqa: B009
    text = stream.getvalue()
    lines = text.strip().split("\n")[1:]
    frames = [line.strip() for line in lines if line.startswith("  File ")]
    # The frames that lead to a user's policy are of no use to its author.
    while any("user_policy.py" in frame for frame in frames) and "user_policy.py" not in frames[0]:
        del frames[0]
    message = " ".join(line for line in lines if not line.startswith("  File ")) or text
    frames.append(message.strip()[: _MAX_TRACEBACK_CHARACTERS // 4])
    while len(frames) > 1 and len("\n".join(frames)) > _MAX_TRACEBACK_CHARACTERS:
        del frames[0]
    return "".join(
        char if " " <= char <= "~" or char == "\n" else "?" for char in "\n".join(frames)
    )


def _write_update(update: "dict[str, Any]") -> None:
    if _journal is None:
        return
    if _link is not None:
        _link.begin_flash_write()
    try:
        _journal.write_update(update)
    finally:
        if _link is not None:
            _link.end_flash_write()
