"""Writes output files atomically, and never over an input file or a database."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pirlink.errors import OutputError

_SQLITE_MAGIC = b"SQLite format"
_SQLITE_SIDECAR_SUFFIXES = ("-wal", "-shm", "-journal")


@contextmanager
def stage_output_files(
    targets: Sequence[Path], force: bool, input_paths: Sequence[Path] = ()
) -> Iterator[Path]:
    """Yield a temporary directory, then move the files written there to `targets`.

    Args:
        targets: Output paths in one directory. The caller writes a file of each name.
        force: Whether to replace existing files.
        input_paths: Files that are never replaced, even with `force`.

    Raises:
        OutputError: A target is not available, or a write failed.
    """
    with _create_staging_directory(targets, force, input_paths) as staging_directory:
        yield staging_directory
        _check_targets(targets, force, input_paths)
        # Move the first target last: once it exists, so do the others.
        for target in reversed(targets):
            # Physiological data is readable by its owner only.
            (staging_directory / target.name).chmod(0o600)
            (staging_directory / target.name).replace(target)


def check_output_available(path: Path, force: bool, input_paths: Sequence[Path] = ()) -> None:
    """Raise OutputError if `path` cannot be written. Call this before a long computation."""
    with _create_staging_directory([path], force, input_paths):
        pass


def check_not_input(
    targets: Iterable[str | os.PathLike[str]], input_paths: Iterable[str | os.PathLike[str]]
) -> None:
    """Raise OutputError if a target is one of `input_paths`, or a hard or symbolic link to one."""
    existing_inputs = [path for path in input_paths if os.path.exists(path)]
    for target in filter(os.path.exists, targets):
        for input_path in existing_inputs:
            if os.path.samefile(target, input_path):
                raise OutputError(
                    f"The output {target} would overwrite the input file {input_path}; choose "
                    "another output name."
                )


@contextmanager
def _create_staging_directory(
    targets: Sequence[Path], force: bool, input_paths: Sequence[Path]
) -> Iterator[Path]:
    output_directory = targets[0].parent
    try:
        if not output_directory.is_dir():
            raise OutputError(
                f"The output directory {output_directory} does not exist; create it or choose "
                "another path."
            )
        _check_targets(targets, force, input_paths)
        with tempfile.TemporaryDirectory(prefix=".pirlink-", dir=output_directory) as name:
            yield Path(name)
    except OSError as error:
        raise OutputError(
            f"Cannot write {targets[0]} ({error.strerror or error}); free disk space or choose "
            "another path."
        ) from error


def _check_targets(targets: Sequence[Path], force: bool, input_paths: Sequence[Path]) -> None:
    check_not_input(targets, input_paths)
    for target in filter(os.path.lexists, targets):
        if not target.is_file():
            raise OutputError(f"The output {target} is a directory or a device; give a file name.")
        if _is_database_file(target):
            raise OutputError(
                f"The output {target} is a run file or part of a database; choose another name."
            )
        if not force:
            raise OutputError(f"{target} already exists; choose another name, or add --force.")


def _is_database_file(path: Path) -> bool:
    """Return whether `path` is an SQLite database, or the log or journal of one."""
    for suffix in ("", *_SQLITE_SIDECAR_SUFFIXES):
        if (database_path := Path(str(path).removesuffix(suffix))).is_file():
            with database_path.open("rb") as file:
                if file.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC:
                    return True
    return False
