"""An SQLite cache of finished trials, from which an interrupted comparison resumes."""

import dataclasses
import hashlib
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec

from pirlink.comparison.trial import TrialResult
from pirlink.errors import OutputError
from pirlink.models.channel import LossTrace
from pirlink.policies.policy_object import PolicyObject
from pirlink.runfile.storage import encode_json
from pirlink.settings import Settings
from pirlink.sources.source_files import list_source_files

_APPLICATION_ID = int.from_bytes(b"PIRT")
_SCHEMA_SQL = f"""
BEGIN;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = 1;
CREATE TABLE trials (key TEXT PRIMARY KEY, settings TEXT NOT NULL, outcome TEXT NOT NULL);
COMMIT;
"""
_LOCK_TIMEOUT_S = 30


def hash_input_files(source: str, rhythm: bool | str) -> list[str]:
    """Return the SHA-256 digest of each file of the recording and of the rhythm model.

    An unreadable file is skipped: the trial that opens it reports the error.
    """
    paths = [*list_source_files(source), *([Path(rhythm)] if isinstance(rhythm, str) else [])]
    digests = []
    for path in paths:
        with suppress(OSError), path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digests


def compute_input_digest(settings: Settings, file_digests: list[str]) -> str:
    """Return a SHA-256 digest of `settings` and of `file_digests` from `hash_input_files`."""
    options = dataclasses.replace(settings, channel=None, costs=None)
    policy = settings.policy
    definition = (
        policy.compute_digest() if isinstance(policy, PolicyObject) else settings.policy_text
    )
    contents = settings.channel_model, settings.cost_table, definition
    return hashlib.sha256(encode_json((options, contents, file_digests)).encode()).hexdigest()


class TrialCache:
    """Trial results, keyed by the digest of the code that ran and the digest of its inputs."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def find_result(self, code_digest: str, input_digest: str) -> TrialResult | None:
        row = self._database.execute(
            "SELECT outcome FROM trials WHERE key = ?", (f"{code_digest}:{input_digest}",)
        ).fetchone()
        return msgspec.json.decode(row[0], type=TrialResult) if row else None

    def store_result(
        self, code_digest: str, input_digest: str, settings: Settings, result: TrialResult
    ) -> None:
        if isinstance(settings.channel, LossTrace):
            # The key covers the trace, which is too large to repeat in every row.
            settings = dataclasses.replace(settings, channel="loss trace")
        documents = map(encode_json, (settings, result))
        with self._database:
            self._database.execute(
                "INSERT OR REPLACE INTO trials VALUES (?, ?, ?)",
                (f"{code_digest}:{input_digest}", *documents),
            )


@contextmanager
def open_trial_cache(path: str | os.PathLike[str] | None) -> Iterator[TrialCache]:
    """Open or create the cache at `path`, or a temporary cache if `path` is None.

    Raises:
        OutputError: `path` cannot be written, or is not a trial cache.
    """

    def create_error(error: Exception) -> OutputError:
        return OutputError(f"Cannot use {path} as a trial cache ({error}); choose another --out.")

    try:
        if path:
            Path(path).touch(0o600)
    except OSError as error:
        raise create_error(error) from error
    try:
        with closing(sqlite3.connect(path or "", timeout=_LOCK_TIMEOUT_S)) as database:
            if not database.execute("PRAGMA page_count").fetchone()[0]:
                database.executescript(_SCHEMA_SQL)
            if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise sqlite3.DatabaseError("it is another kind of database")
            yield TrialCache(database)
    except sqlite3.Error as error:
        raise create_error(error) from error
