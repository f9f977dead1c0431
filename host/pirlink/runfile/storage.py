"""A writer's SQLite connection: atomic creation, commits, checkpoints and closing."""

import logging
import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Self

import msgspec
import numpy as np

from pirlink.errors import RunFileError
from pirlink.runfile import schema
from pirlink.runfile.integrity import check_integrity

logger = logging.getLogger(__name__)

# A checkpoint takes longer than an emulated window, so an emulated run makes one only at the first
# of these limits. A durable run makes one at every commit.
_CHECKPOINT_INTERVAL_COMMITS = 8
_CHECKPOINT_INTERVAL_S = 1.0


class RunStorage:
    """The base class of `RunWriter`, which makes every committed write survive a kill.

    Use `create`, `reopen` or `create_temporary` to get an instance.

    Args:
        database: A connection with the run file's schema.
        path: The run file, or None for a temporary run.
        durable: Whether each commit must also survive a power cut.
    """

    def __init__(self, database: sqlite3.Connection, path: Path | None, durable: bool) -> None:
        self._database = database
        self._path = path
        # Symbolic links and the working directory may change during the run.
        self._real_path = Path(os.path.realpath(path)) if path else None
        self._is_durable = durable
        self._is_temporary = path is None
        self._on_publish: Callable[[Path], None] | None = None
        # Identifies the file being written. None until `start_writing`.
        self._file_status: os.stat_result | None = None
        self._commits_since_checkpoint = 0
        self._checkpoint_time_s = 0.0

    @classmethod
    def create_temporary(cls) -> Self:
        """Start a run that has no file, and is deleted when it is closed."""
        return cls(_create_database(""), None, durable=False)

    @classmethod
    def create(
        cls,
        path: Path,
        metadata: Mapping[str, object],
        durable: bool,
        on_publish: Callable[[Path], None] | None = None,
    ) -> Self:
        """Start a run in memory.

        `publish_file`, or else the first commit of a complete window, moves the run to `path` and
        calls `on_publish`.
        """
        storage = cls(_create_database(":memory:"), path, durable)
        storage._on_publish = on_publish
        storage.set_metadata({**metadata, "closed": False})
        storage._database.commit()
        return storage

    @classmethod
    def reopen(cls, path: Path, durable: bool) -> Self:
        """Open and verify an existing run file. It is unchanged until `start_writing`."""
        if path.is_file() and (link_count := path.stat().st_nlink) > 1:
            # Each name would have its own lock and its own write-ahead log.
            raise RunFileError(
                f"{path} has {link_count} hard links, so another run may be writing it; copy it "
                "and resume the copy."
            )
        database = schema.open_database(path)
        try:
            if (version := schema.get_format_version(database)) < schema.VERSION:
                raise RunFileError(
                    f"{path} has format {version}, whose signal quality columns have another "
                    "meaning, so it cannot be resumed; it can still be read and exported. Choose "
                    "another --out."
                )
            check_integrity(database)
        except BaseException:
            database.close()
            raise
        return cls(database, path, durable)

    @property
    def path(self) -> Path | None:
        """The run file's path as given, or None for a temporary run."""
        return self._path

    @property
    def is_at_path(self) -> bool:
        """Whether `path` currently names the file being written."""
        if self._real_path is None or self._file_status is None:
            return False
        try:
            return os.path.samestat(self._real_path.stat(), self._file_status)
        except OSError:
            return False

    def publish_file(self) -> None:
        """Move the run from memory to `path`, atomically replacing any file there."""
        assert self._path and self._real_path
        real_path = self._real_path
        staging_path = real_path.with_name(f".{real_path.name}.{os.getpid()}")
        try:
            # Only the owner may read physiological data.
            staging_path.touch(0o600, exist_ok=False)
            with closing(sqlite3.connect(staging_path)) as staging_database:
                self._database.backup(staging_database)
            _remove_log_files(real_path)
            staging_path.replace(real_path)
        except (OSError, sqlite3.Error) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise RunFileError(
                f"Cannot create {self._path} ({cause}); choose another --out."
            ) from error
        finally:
            with suppress(OSError):
                staging_path.unlink()
        memory_database, self._database = self._database, schema.open_database(real_path)
        memory_database.close()
        self.start_writing()
        if self._on_publish:
            self._on_publish(self._path)

    def start_writing(self) -> None:
        """Switch the file to write-ahead logging, and mark it as not closed."""
        assert self._real_path
        logger.debug("Writing %s (durable=%s)", self._real_path, self._is_durable)
        self._file_status = self._real_path.stat()
        self._database.execute("PRAGMA journal_mode = WAL")
        self._database.execute(f"PRAGMA synchronous = {'FULL' if self._is_durable else 'NORMAL'}")
        self.set_metadata({"closed": False})
        self._database.commit()
        self._checkpoint_log()

    @contextmanager
    def discard_writes(self) -> Iterator[None]:
        """Direct all reads and writes inside the block to an empty temporary run."""
        saved_state = self._database, self._is_temporary
        with closing(_create_database("")) as temporary_database:
            try:
                self._database, self._is_temporary = temporary_database, True
                yield
            finally:
                self._database, self._is_temporary = saved_state

    def set_metadata(self, values: Mapping[str, object]) -> None:
        """Store `values` in the `meta` table, as JSON."""
        rows = [(key, encode_json(value)) for key, value in values.items()]
        self._database.executemany("INSERT OR REPLACE INTO meta VALUES (?, ?)", rows)

    def commit(self) -> None:
        """Make all writes so far survive a kill.

        Raises:
            RunFileError: The run file was deleted, moved or replaced.
        """
        has_changes = self._database.in_transaction
        self._database.commit()
        if self._is_temporary:
            return
        if self._file_status is None:
            if has_changes and self._has_complete_window():
                self.publish_file()
            return
        if not self.is_at_path:
            raise RunFileError(
                f"The run file {self._path} was deleted, moved or replaced during the run, so the "
                "run has stopped; if it was moved, continue it with --resume and its new --out."
            )
        if has_changes:
            self._commits_since_checkpoint += 1
            if self._is_checkpoint_due():
                self._checkpoint_log()

    def rollback(self) -> None:
        """Discard all writes since the last commit."""
        self._database.rollback()

    def close(self) -> None:
        """Discard uncommitted writes, and mark the file as closed.

        The write-ahead log is merged and removed, unless a reader has the file open.
        """
        with closing(self._database), suppress(sqlite3.DatabaseError):
            self._database.rollback()
            if self._real_path is None or self._file_status is None:
                return
            self.set_metadata({"closed": True})
            self._database.commit()
            is_log_merged = self._checkpoint_log()
            if self.is_at_path:
                self._database.execute("PRAGMA busy_timeout = 0")
                self._database.execute("PRAGMA journal_mode = DELETE")
            elif is_log_merged:
                # SQLite leaves the log of a moved file, and would apply it to the next file there.
                _remove_log_files(self._real_path)

    def _has_complete_window(self) -> bool:
        """Return whether a waveform's status is final, or an emulated node has run a window."""
        query = "SELECT 1 FROM windows WHERE waveform != 'missing' OR plan NOT NULL"
        return bool(self._database.execute(query).fetchone())

    def _is_checkpoint_due(self) -> bool:
        return (
            self._is_durable
            or self._commits_since_checkpoint >= _CHECKPOINT_INTERVAL_COMMITS
            or time.monotonic() - self._checkpoint_time_s >= _CHECKPOINT_INTERVAL_S
        )

    def _checkpoint_log(self) -> bool:
        """Copy the write-ahead log into the main file, and return whether all of it was copied."""
        query = "PRAGMA wal_checkpoint(PASSIVE)"
        is_busy, logged_pages, copied_pages = self._database.execute(query).fetchone()
        self._commits_since_checkpoint, self._checkpoint_time_s = 0, time.monotonic()
        return not is_busy and logged_pages == copied_pages


def encode_json(value: object) -> str:
    """Serialize a `meta` value, which may contain NumPy scalars and subclasses of str."""
    return msgspec.json.encode(value, enc_hook=_convert_to_builtin).decode()


def _convert_to_builtin(value: str | np.generic) -> object:
    return str(value) if isinstance(value, str) else value.item()


def _create_database(location: str) -> sqlite3.Connection:
    database = sqlite3.connect(location)
    database.executescript(schema.CREATE_SCRIPT)
    return database


def _remove_log_files(path: Path) -> None:
    for suffix in ("-wal", "-shm"):
        Path(f"{path}{suffix}").unlink(missing_ok=True)
