"""The writer lock, which excludes a second writer and tells readers that a run is live."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from pirlink.errors import RunFileError

# `is_locked` acquires the lock briefly, so a writer must not give up at once.
_ACQUIRE_TIMEOUT_S = 0.5


@contextmanager
def hold_lock(run_path: Path) -> Iterator[None]:
    """Hold the writer lock of `run_path` inside the block.

    Raises:
        RunFileError: Another writer holds the lock, or the directory is missing or read-only.
    """
    if not run_path.parent.is_dir():
        raise RunFileError(
            f"There is no directory {run_path.parent}; create it or choose another --out."
        )
    lock_path = _get_lock_path(run_path)
    lock = FileLock(lock_path, timeout=_ACQUIRE_TIMEOUT_S)
    try:
        lock.acquire()
    except Timeout:
        raise RunFileError(f"Another run is writing {run_path}; choose another --out.") from None
    except OSError as error:
        raise RunFileError(
            f"Cannot write {run_path} ({error.strerror}); choose another --out."
        ) from error
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            lock_path.unlink()


def is_locked(run_path: Path) -> bool:
    """Return whether a process holds the writer lock of `run_path`."""
    lock_path = _get_lock_path(run_path)
    if not lock_path.exists():
        return False
    try:
        with FileLock(lock_path, timeout=0):
            return False
    except Timeout:
        return True
    except PermissionError:
        return False


def _get_lock_path(run_path: Path) -> Path:
    # Every symbolic link to a run file shares its lock.
    return Path(f"{os.path.realpath(run_path)}-lock")
