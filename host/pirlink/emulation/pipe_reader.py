"""Reads a child process's output with a timeout. On Windows, `select` does not accept pipes."""

import contextlib
import queue
import threading
from typing import IO

_READ_BYTES = 65536


class PipeReader:
    """Reads the unbuffered `pipe` on a thread, until its end."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._chunks: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._read_pipe, args=(pipe,), daemon=True).start()

    def read_chunk(self, timeout_s: float) -> bytes | None:
        """Return the next bytes, empty bytes at the end of the output, or None on a timeout."""
        try:
            return self._chunks.get(timeout=timeout_s)
        except queue.Empty:
            return None

    def _read_pipe(self, pipe: IO[bytes]) -> None:
        # Closing the process closes the pipe.
        with contextlib.suppress(OSError, ValueError):
            while chunk := pipe.read(_READ_BYTES):
                self._chunks.put(chunk)
        self._chunks.put(b"")
