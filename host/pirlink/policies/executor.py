"""Calls a policy's code in a worker thread, so that a call that never returns can time out."""

import ctypes
import queue
import sys
import threading
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from types import FrameType
from typing import Any, TypeVar

import pirlink
import pirnode
from pirlink.errors import PirlinkError, PolicyError

_Result = TypeVar("_Result")
_LIBRARY_DIRECTORIES = (*pirlink.__path__, *pirnode.__path__)


class PolicyExecutor:
    """Converts a policy's exceptions and timeouts to PolicyError, with the file and line."""

    def __init__(self, policy_name: str) -> None:
        self._policy_name = policy_name
        self._requests: queue.SimpleQueue[Callable[[], Any] | None] = queue.SimpleQueue()
        self._responses: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()
        self._is_busy = False
        # A daemon thread, unlike one of a ThreadPoolExecutor, does not block the process's exit.
        self._thread = threading.Thread(target=self._serve_requests, name="policy", daemon=True)
        self._thread.start()

    def call_function(self, function: Callable[[], _Result], timeout_s: float) -> _Result:
        """Return `function()`. The timeout is suspended once the policy has entered pdb."""
        self._is_busy = True
        self._requests.put(function)
        while True:
            try:
                result: _Result
                result, error = self._responses.get(timeout=timeout_s)
                break
            except queue.Empty:
                if not _is_debugger_active(self._get_worker_frame()):
                    raise self._create_timeout_error(timeout_s) from None
        self._is_busy = False
        if error is None:
            return result
        if isinstance(error, KeyboardInterrupt | PirlinkError):
            raise error
        raise self._create_failure_error(error) from error

    def close(self) -> None:
        """End the worker thread, interrupting a call that is still running Python code."""
        self._requests.put(None)
        if self._is_busy:
            thread_id = ctypes.c_ulong(self._thread.ident or 0)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread_id, ctypes.py_object(SystemExit))

    def _serve_requests(self) -> None:
        while function := self._requests.get():
            try:
                self._responses.put((function(), None))
            except BaseException as error:
                self._responses.put((None, error))

    def _get_worker_frame(self) -> FrameType | None:
        return sys._current_frames().get(self._thread.ident or 0)

    def _create_timeout_error(self, timeout_s: float) -> PolicyError:
        location = _format_location(traceback.extract_stack(self._get_worker_frame()))
        return PolicyError(
            f"The policy {self._policy_name} timed out after {timeout_s:g} s{location}; correct "
            "it, or give its class a larger `timeout_s`."
        )

    def _create_failure_error(self, error: BaseException) -> PolicyError:
        frames = list(traceback.extract_tb(error.__traceback__))
        cause = f"{type(error).__name__}: {error}"
        if isinstance(error, SystemExit):
            cause = "it called sys.exit, but a policy must return a plan"
        elif isinstance(error, SyntaxError) and error.filename:
            frames = [traceback.FrameSummary(error.filename, error.lineno, "")]
            cause = f"SyntaxError: {error.msg}"
        location = _format_location(frames)
        return PolicyError(
            f"The policy {self._policy_name} failed{location} ({cause}); correct it."
        )


def _is_debugger_active(frame: FrameType | None) -> bool:
    return any(Path(entry.filename).name == "bdb.py" for entry in traceback.extract_stack(frame))


def _format_location(frames: Iterable[traceback.FrameSummary]) -> str:
    """Describe the innermost of `frames` that is neither pirlink's nor an installed library's."""
    library_directories = (*_LIBRARY_DIRECTORIES, sys.prefix + "/lib", sys.base_prefix + "/lib")
    for frame in reversed(list(frames)):
        path = Path(frame.filename)
        is_library = "site-packages" in path.parts or frame.filename.startswith("<frozen")
        if not is_library and not any(map(path.is_relative_to, library_directories)):
            return f" in {path.name}, line {frame.lineno}"
    return ""
