"""The interactive viewer. Its submodules require the extra `view`; this module does not."""

import logging
import os
import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from pirlink.errors import ToolchainError
from pirlink.runfile.reader import Run

logger = logging.getLogger(__name__)

_QT_PROBE_SCRIPT = "from PySide6.QtWidgets import QApplication; QApplication([])"
_DISPLAY_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")


def check_display() -> None:
    """Raise ToolchainError unless Qt is installed and can open a window."""
    if not (find_spec("pyqtgraph") and find_spec("PySide6")):
        raise ToolchainError(
            "The viewer requires the extra `view`; run `pip install '.[view]'` in pirlink's source "
            "directory, or use `pirlink report`."
        )
    if sys.platform == "linux" and not any(map(os.environ.get, _DISPLAY_VARIABLES)):
        raise ToolchainError(
            "The viewer has no display: DISPLAY and WAYLAND_DISPLAY are unset; use a desktop "
            "session, `ssh -X` or `pirlink report`."
        )
    # Qt aborts the process if it cannot initialize, so test it in a subprocess.
    command = [sys.executable, "-P", "-c", _QT_PROBE_SCRIPT]
    probe = subprocess.run(command, capture_output=True, text=True)
    if probe.returncode:
        logger.debug("The Qt probe exited with status %d: %s", probe.returncode, probe.stderr)
        lines = probe.stderr.strip().splitlines() or [f"exit status {probe.returncode}"]
        reason = lines[-1] if lines[0].startswith("Traceback") else lines[0]
        raise ToolchainError(
            f"Qt cannot open a window ({reason.rstrip('. ')}); check the display and Qt's system "
            "libraries, such as libxcb-cursor0, or use `pirlink report`."
        )


def view(run: str | os.PathLike[str]) -> None:
    """Show a run in the viewer, and return when the viewer is closed.

    Args:
        run: Path of a finished or live run file.

    Raises:
        RunFileError: `run` is missing or corrupt.
        ToolchainError: The extra `view` is not installed, or there is no display.
    """
    with Run(run) as reader:
        check_display()
        # pyqtgraph would otherwise prefer PyQt if both are installed.
        os.environ["PYQTGRAPH_QT_LIB"] = "PySide6"
        from pirlink.viewer.main_window import MainWindow, create_application

        application, main_window = create_application(), MainWindow(reader)
        main_window.show()
        # Python runs this handler when the window's poll timer returns control to the interpreter.
        previous_handler = signal.signal(signal.SIGINT, lambda *_: main_window.close())
        try:
            application.exec()
        finally:
            signal.signal(signal.SIGINT, previous_handler)


def launch_viewer(run_path: Path) -> "subprocess.Popen[bytes]":
    """Start the viewer as a detached process, whose lifetime is independent of the caller's."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "pirlink", "view", str(run_path.absolute())],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
