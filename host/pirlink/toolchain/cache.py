"""A cache of builds and downloads in the user's cache directory, keyed by their inputs."""

import hashlib
import logging
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import platformdirs
from filelock import FileLock

logger = logging.getLogger(__name__)


def compute_digest(inputs: Iterable[str | bytes | Path]) -> str:
    """Return a 16-digit hash of `inputs`. A Path contributes its base name and its content."""
    parts = [(item.name, item.read_bytes()) if isinstance(item, Path) else item for item in inputs]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def get_or_build(
    name: str, inputs: Iterable[str | bytes | Path], build: Callable[[Path], Path]
) -> Path:
    """Return the cache entry for `inputs`, building it if it is missing.

    An entry appears atomically, and concurrent processes build it once.

    Args:
        name: Prefix of the entry's directory name, and the name of its lock.
        inputs: Everything that determines the result.
        build: Receives an empty working directory, and returns the subdirectory to cache.
    """
    cache_directory = platformdirs.user_cache_path("pirlink", ensure_exists=True)
    entry = cache_directory / f"{name}-{compute_digest(inputs)}"
    with FileLock(cache_directory / f"{name}.lock"):
        if not entry.exists():
            logger.debug("Building %s", entry)
            with tempfile.TemporaryDirectory(dir=cache_directory, prefix="building-") as directory:
                build(Path(directory)).rename(entry)
    return entry
