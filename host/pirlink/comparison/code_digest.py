"""Identifies the code that a process runs, so that cached trials of other code are not reused."""

import functools
import hashlib
import importlib.metadata
import importlib.util
import time
from collections.abc import Iterator
from pathlib import Path

import pirlink

_PACKAGES = ("pirlink", "pirboards", "pirnode", "pircore")
_SUFFIXES = {".py", ".c", ".h", ".so", ".pyd", ".onnx"}
# Libraries whose numerical results affect a trial.
_LIBRARIES = ("numpy", "scipy", "onnxruntime")


def get_code_digest() -> str | None:
    """Return the SHA-256 digest of the host code, firmware, C core and library versions.

    Returns:
        The digest in hexadecimal, or None if a file was modified after this process imported
        pirlink. The loaded modules may then differ from the files, so no digest describes them.
    """
    import_time_ns, now_ns = pirlink.IMPORT_TIME_NS, time.time_ns()
    try:
        if any(import_time_ns < path.stat().st_mtime_ns <= now_ns for _, path in _list_files()):
            return None
        return _hash_code()
    except FileNotFoundError:
        return None


def _list_files() -> Iterator[tuple[str, Path]]:
    """Yield each code file's installation-independent name and its path."""
    for package in _PACKAGES:
        spec = importlib.util.find_spec(package)
        assert spec and spec.submodule_search_locations
        for directory in spec.submodule_search_locations:
            for path in Path(directory).rglob("*"):
                if path.suffix in _SUFFIXES:
                    yield f"{package}/{path.relative_to(directory).as_posix()}", path


@functools.cache
def _hash_code() -> str:
    versions = [importlib.metadata.version(library) for library in _LIBRARIES]
    digest = hashlib.sha256(" ".join(versions).encode())
    for name, path in sorted(_list_files()):
        digest.update(name.encode() + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()
