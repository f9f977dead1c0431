"""The run file's schema, the checks made on opening one, and the translation of its errors."""

import json
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from pirlink.errors import PirlinkError, RunFileError

# "PIRL" in ASCII.
APPLICATION_ID = 0x5049524C
VERSION = 2

_BUSY_TIMEOUT_S = 30
_TABLES = {"meta", "boots", "windows", "packets", "samples", "beats", "readings", "markers"}
_REQUIRED_META_KEYS = {"settings", "channel", "costs", "source", "ecg", "ppg", "start_time"}

CHANNELS = ("ecg", "ppg")
# The values of `state_ecg` and `state_ppg`, indexed by the constants in `pirnode.assessment`.
STATES = ("good", "absent", "lead_off", "saturated", "noisy", "no_beats", "off")

# What format 2 added to the tables of format 1: each column's type and default.
_ADDED_COLUMNS = {
    "windows": {
        "hr_confidence": ("REAL", "NULL"),
        "emergency": ("INTEGER", "NULL"),
        "motion_g": ("REAL", "NULL"),
        "pulse_arrival_ms": ("REAL", "NULL"),
        "max_error_ecg": ("REAL", "NULL"),
        "max_error_ppg": ("REAL", "NULL"),
        "ppg_level": ("INTEGER", "NULL"),
        "led_ma": ("REAL", "NULL"),
        "rssi_dbm": ("INTEGER", "NULL"),
        "time_known": ("INTEGER NOT NULL", "1"),
        "board_j": ("REAL", "NULL"),
    },
    "beats": {"is_primary": ("INTEGER NOT NULL", "1")},
}
# The tables that format 2 added, with their columns.
_ADDED_TABLES = {
    "crash_reports": "window INTEGER PRIMARY KEY, text TEXT NOT NULL",
}


def _format_added_columns(table: str) -> str:
    return ",\n    ".join(
        f"{name} {sql_type} DEFAULT {default}"
        for name, (sql_type, default) in _ADDED_COLUMNS[table].items()
    )


CREATE_SCRIPT = f"""
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE boots (boot_id TEXT PRIMARY KEY, first_window INTEGER NOT NULL);
CREATE TABLE windows (
    window INTEGER PRIMARY KEY,
    start_s REAL NOT NULL,
    boot_id TEXT,
    hr_bpm REAL,
    node_hr_bpm REAL,
    reference_bpm REAL,
    regime TEXT,
    sqi_ecg REAL,
    sqi_ppg REAL,
    state_ecg TEXT,
    state_ppg TEXT,
    present_ecg INTEGER,
    present_ppg INTEGER,
    piv REAL,
    battery REAL,
    overruns INTEGER,
    continuous INTEGER,
    plan TEXT,
    vitals TEXT NOT NULL DEFAULT 'missing',
    waveform TEXT NOT NULL DEFAULT 'missing',
    vitals_ms REAL,
    waveform_ms REAL,
    live_channels INTEGER NOT NULL DEFAULT 0,
    payload_bytes INTEGER,
    packets INTEGER,
    feedback_packets INTEGER,
    latency_ms REAL,
    energy_j REAL,
    packets_j REAL,
    feedback_j REAL,
    compute_j REAL,
    idle_j REAL,
    meter_j REAL,
    reward REAL,
    channel_bad INTEGER,
    snr_db REAL,
    erasure REAL,
    {_format_added_columns("windows")}
);
CREATE TABLE packets (
    window INTEGER,
    time_s REAL NOT NULL,
    to_host INTEGER NOT NULL,
    kind TEXT NOT NULL,
    bytes INTEGER NOT NULL,
    erased INTEGER NOT NULL,
    energy_j REAL NOT NULL
);
CREATE TABLE samples (
    window INTEGER NOT NULL,
    channel TEXT NOT NULL,
    bits INTEGER NOT NULL,
    codes BLOB NOT NULL,
    PRIMARY KEY (window, channel)
);
CREATE TABLE beats (
    window INTEGER NOT NULL,
    offset_s REAL NOT NULL,
    channel TEXT NOT NULL,
    {_format_added_columns("beats")},
    PRIMARY KEY (window, offset_s, channel)
) WITHOUT ROWID;
CREATE TABLE readings (
    window INTEGER PRIMARY KEY,
    rhythm TEXT NOT NULL,
    rhythm_group TEXT NOT NULL,
    level TEXT NOT NULL,
    confidence REAL NOT NULL,
    deferred INTEGER NOT NULL,
    explanation TEXT NOT NULL
);
CREATE TABLE markers (time_s REAL NOT NULL, text TEXT NOT NULL);
{"".join(f"CREATE TABLE {name} ({columns});" for name, columns in _ADDED_TABLES.items())}
COMMIT;
"""


def get_code_dtype(bits: int) -> str:
    """Return the NumPy dtype of the `codes` blob of a channel with samples of `bits` bits."""
    return "<i2" if bits < 16 else "<i4"


def is_closed(metadata: Mapping[str, object]) -> bool:
    """Return whether the last writer closed the file: False for a live or a killed run."""
    # A file from before the key "closed" has the key "extras" only if its run ended normally.
    return bool(metadata.get("closed", "extras" in metadata))


def _build_damage_error(path: str | os.PathLike[str], cause: object) -> RunFileError:
    """Return the error for a run file whose contents are corrupt."""
    return RunFileError(
        f"The run file {path} is damaged ({cause}); restore it from a copy, or salvage its rows "
        "with the sqlite3 shell's .recover command."
    )


@contextmanager
def translate_errors(path: str | os.PathLike[str], is_writing: bool = False) -> Iterator[None]:
    """Convert the SQLite and JSON errors of the run file at `path` to `RunFileError`."""
    try:
        yield
    except json.JSONDecodeError as error:
        if is_writing:
            # `open_database` has parsed all the JSON that a writer reads from the file.
            raise
        raise _build_damage_error(path, f"invalid JSON: {error}") from error
    except PirlinkError:
        raise
    except Exception as error:
        # pandas wraps SQLite's errors in its own.
        cause = error if isinstance(error, sqlite3.Error) else error.__cause__
        if not isinstance(cause, sqlite3.DatabaseError):
            raise
        # A missing table or column gives SQLITE_ERROR, and invalid UTF-8 gives no error code.
        code = getattr(cause, "sqlite_errorcode", sqlite3.SQLITE_ERROR)
        if type(cause) is sqlite3.DatabaseError or (
            isinstance(cause, sqlite3.OperationalError) and code == sqlite3.SQLITE_ERROR
        ):
            raise _build_damage_error(path, cause) from error
        if not isinstance(cause, sqlite3.OperationalError):
            raise
        raise RunFileError(
            f"Cannot write {path} ({cause}); it keeps the windows so far, so free some disk "
            "space and run again with --resume."
            if is_writing
            else f"Cannot access {path} ({cause}); check its permissions and the free disk space."
        ) from error


def open_database(path: str | os.PathLike[str]) -> sqlite3.Connection:
    """Open an existing run file, even one that is being written or whose writer was killed.

    A file of format 1 is not changed, but the connection presents it with the current schema.
    """
    if not Path(path).is_file():
        raise RunFileError(
            f"There is no run file {path}; check the path, or make one with `pirlink run`."
        )
    with translate_errors(path):
        database = sqlite3.connect(path, timeout=_BUSY_TIMEOUT_S)
        try:
            _check_format(database, path)
            if get_format_version(database) < VERSION:
                _create_format_1_views(database)
            _check_tables(database, path)
        except BaseException:
            database.close()
            raise
    return database


def get_format_version(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def check_replaceable(path: Path) -> None:
    """Raise `RunFileError` unless `path` is a run file of a known version, damaged or not."""
    if not path.is_file():
        raise RunFileError(f"{path} is not a run file; choose another --out.")
    with translate_errors(path), closing(sqlite3.connect(path, _BUSY_TIMEOUT_S)) as database:
        # With this pragma, SQLite reads the header of a truncated file.
        database.execute("PRAGMA writable_schema = ON")
        _check_format(database, path)


def _check_format(database: sqlite3.Connection, path: str | os.PathLike[str]) -> None:
    try:
        application_id = database.execute("PRAGMA application_id").fetchone()[0]
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_NOTADB:
            raise
        application_id = None
    if application_id != APPLICATION_ID:
        raise RunFileError(f"{path} is not a run file; give one that `pirlink run` wrote.")
    version = get_format_version(database)
    if not 1 <= version <= VERSION:
        raise RunFileError(
            f"{path} is a run file of version {version}; upgrade pirlink to read it."
        )


def _create_format_1_views(database: sqlite3.Connection) -> None:
    """Supply the newer columns and tables as temporary objects, which hide those of the file."""
    for table, columns in _ADDED_COLUMNS.items():
        defaults = ", ".join(f"{default} AS {name}" for name, (_, default) in columns.items())
        database.execute(f"CREATE TEMP VIEW {table} AS SELECT *, {defaults} FROM main.{table}")
    for table, definition in _ADDED_TABLES.items():
        database.execute(f"CREATE TEMP TABLE {table} ({definition})")


def _check_tables(database: sqlite3.Connection, path: str | os.PathLike[str]) -> None:
    tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
    if missing := _TABLES - tables:
        raise _build_damage_error(path, f"no table {min(missing)}")
    rows = database.execute("SELECT key, CAST(value AS TEXT) FROM meta").fetchall()
    metadata = {key: json.loads(value or "") for key, value in rows}
    if missing := _REQUIRED_META_KEYS - metadata.keys():
        raise _build_damage_error(path, f"no meta key {min(missing)}")
