"""The SQL that reads a run file, as named queries.

Parameters named `first` and `stop` are window indices; `stop` is exclusive.
"""

import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from pirlink.runfile import integrity, schema, summary
from pirlink.samples import WINDOW_S

_WINDOWS_SQL = f"""
    SELECT windows.*, rhythm, rhythm_group, level, confidence, deferred,
        CASE WHEN NOT deferred THEN {summary.RHYTHM_LABEL_SQL} END AS usable_rhythm
    FROM windows LEFT JOIN readings USING (window)"""
# One channel's beats, or with `channel` NULL those that gave each window's heart rate.
_BEAT_FILTER_SQL = "coalesce(channel = :channel, is_primary)"
_RANGE_SQL = "window >= ? AND window < ?"
_FOLLOW_BATCH_ROWS = 1000


class Table(NamedTuple):
    """A query's result. `rows` is lazy and can be iterated once."""

    column_names: list[str]
    rows: Iterator[tuple[Any, ...]]


class Marker(NamedTuple):
    """A user's event marker, `time_s` seconds after the start of the run."""

    time_s: float
    text: str


class StoredBeat(NamedTuple):
    """A row of the `beats` table. `shifted_s` is its time in the window that contains it."""

    shifted_s: float
    channel: str
    window: int
    offset_s: float


class WindowSequenceRow(NamedTuple):
    """The columns that position and annotate one window in an export."""

    window: int
    start_s: float
    # Time to the start of the next window; None for the last.
    duration_s: float | None
    boot_id: str | None
    continuous: int | None
    overruns: int | None
    state_ecg: str | None
    state_ppg: str | None
    # The rhythm, the group of a coarse reading, or "deferred" for a deferred reading.
    rhythm_label: str | None


class RunQueries:
    """Owns a reader's connection. Every method raises RunFileError in place of SQLite's errors."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._connection = schema.open_database(path)

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def open_snapshot(self) -> Iterator[None]:
        """Check the file's integrity, then hide a live writer's commits until the block exits."""
        with schema.translate_errors(self._path):
            self._connection.execute("SAVEPOINT snapshot")
            try:
                integrity.check_integrity(self._connection)
                yield
            finally:
                # SQLite ends the transaction itself after an I/O error.
                if self._connection.in_transaction:
                    self._connection.execute("RELEASE snapshot")

    def get_data_version(self) -> int:
        """Return a number that changes whenever another connection commits."""
        return int(self._query_value("PRAGMA data_version"))

    def get_metadata(self) -> dict[str, Any]:
        with schema.translate_errors(self._path):
            return {
                key: json.loads(text)
                for key, text in self._execute_query("SELECT * FROM meta").rows
            }

    def count_windows(self) -> int:
        return int(self._query_value("SELECT coalesce(max(window) + 1, 0) FROM windows"))

    def get_end_s(self) -> float:
        """Return the end of the last window."""
        start_s = self._query_value("SELECT start_s FROM windows ORDER BY window DESC LIMIT 1")
        return 0.0 if start_s is None else float(start_s) + WINDOW_S

    def list_unknown_time_spans(self) -> list[tuple[float, float]]:
        """Return the start and end in seconds of each span of windows without a clock time."""
        sql = """SELECT min(start_s), max(start_s) + ? FROM (
            SELECT start_s, window - row_number() OVER (ORDER BY window) AS span FROM windows
            WHERE NOT time_known
        ) GROUP BY span ORDER BY 1"""
        return list(self._execute_query(sql, (WINDOW_S,)).rows)

    def get_rhythms(self, first: int, stop: int) -> dict[int, tuple[str, str]]:
        """Return the `rhythm` and the `level` of each reading, by window."""
        sql = f"SELECT window, rhythm, level FROM readings WHERE {_RANGE_SQL}"
        rows = self._execute_query(sql, (first, stop)).rows
        return {window: (rhythm, level) for window, rhythm, level in rows}

    def select_windows(self) -> Table:
        """Return every window with its rhythm reading."""
        return self._execute_query(f"{_WINDOWS_SQL} ORDER BY window")

    def select_started_windows(self, column_names: Sequence[str]) -> Table:
        """Return the windows up to the last one that has vitals or is finished."""
        return self._execute_query(
            f"""SELECT {", ".join(column_names)} FROM ({_WINDOWS_SQL})
            WHERE window <= (
                SELECT max(window) FROM windows WHERE vitals != 'missing' OR energy_j IS NOT NULL
            ) ORDER BY window"""
        )

    def list_complete_windows(self, first: int) -> list[dict[str, Any]]:
        """Return the next batch of windows that are finished or have a waveform status."""
        column_names, rows = self._execute_query(
            f"""{_WINDOWS_SQL} WHERE window >= ? AND (energy_j IS NOT NULL OR waveform != 'missing')
            ORDER BY window LIMIT {_FOLLOW_BATCH_ROWS}""",
            (first,),
        )
        return [dict(zip(column_names, row, strict=True)) for row in rows]

    def iter_window_sequence(self, first: int, stop: int) -> Iterator[WindowSequenceRow]:
        table = self._execute_query(
            f"""SELECT window, start_s, lead(start_s) OVER (ORDER BY window) - start_s, boot_id,
                continuous, overruns, state_ecg, state_ppg,
                CASE WHEN deferred THEN 'deferred' ELSE {summary.RHYTHM_LABEL_SQL} END
            FROM windows LEFT JOIN readings USING (window) WHERE {_RANGE_SQL} ORDER BY window""",
            (first, stop),
        )
        return map(WindowSequenceRow._make, table.rows)

    def find_window_range(self, start_s: float, end_s: float) -> tuple[int, int, float]:
        """Return `first`, `stop` and the start time of the windows that overlap a span."""
        sql = """SELECT coalesce(min(window), 0), coalesce(max(window) + 1, 0),
            coalesce(min(start_s), 0) FROM windows WHERE start_s > ? AND start_s < ?"""
        first, stop, first_start_s = next(
            self._execute_query(sql, (start_s - WINDOW_S, end_s)).rows
        )
        return first, stop, first_start_s

    def list_start_times(self, first: int, stop: int) -> list[tuple[int, float]]:
        """Return each window's index and `start_s`."""
        sql = f"SELECT window, start_s FROM windows WHERE {_RANGE_SQL} ORDER BY window"
        return list(self._execute_query(sql, (first, stop)).rows)

    def list_received_start_times(self) -> list[float]:
        """Return `start_s` of each window whose vitals arrived."""
        sql = "SELECT start_s FROM windows WHERE vitals != 'missing' ORDER BY window"
        return [start_s for (start_s,) in self._execute_query(sql).rows]

    def list_sensor_states(self, channel: str, first: int, stop: int) -> list[tuple[float, str]]:
        """Return each window's `start_s` and the state of `channel`."""
        sql = f"""SELECT start_s, CASE ? WHEN 'ecg' THEN state_ecg ELSE state_ppg END
            FROM windows WHERE {_RANGE_SQL} ORDER BY window"""
        return list(self._execute_query(sql, (channel, first, stop)).rows)

    def has_samples(self) -> bool:
        return bool(self._query_value("SELECT EXISTS (SELECT 1 FROM samples)"))

    def iter_samples(self, channel: str, first: int, stop: int) -> Iterator[tuple[Any, ...]]:
        """Yield the index, `start_s`, bit width and code bytes of each window that has samples."""
        sql = f"""SELECT window, start_s, bits, codes FROM samples JOIN windows USING (window)
            WHERE channel = ? AND {_RANGE_SQL} ORDER BY window"""
        return self._execute_query(sql, (channel, first, stop)).rows

    def iter_beat_rows(self, channel: str | None) -> Iterator[tuple[Any, ...]]:
        """Yield the window, `time_s`, channel and `offset_s` of each beat, in time order."""
        sql = f"""SELECT window, start_s + offset_s AS time_s, channel, offset_s
            FROM beats JOIN windows USING (window) WHERE {_BEAT_FILTER_SQL} ORDER BY time_s"""
        return self._execute_query(sql, {"channel": channel}).rows

    def list_beat_times(self, channel: str, first: int, stop: int) -> list[float]:
        sql = f"""SELECT start_s + offset_s FROM beats JOIN windows USING (window)
            WHERE channel = ? AND {_RANGE_SQL}"""
        return [time_s for (time_s,) in self._execute_query(sql, (channel, first, stop)).rows]

    def list_ecg_beats(self, first: int, stop: int) -> list[tuple[int, float, int]]:
        """Return each ECG beat's window, its `offset_s`, and that window's `continuous`."""
        sql = f"""SELECT window, offset_s, continuous FROM beats JOIN windows USING (window)
            WHERE channel = 'ecg' AND {_RANGE_SQL} ORDER BY window, offset_s"""
        return list(self._execute_query(sql, (first, stop)).rows)

    def list_beat_offsets(self, window: int, channel: str | None = None) -> list[StoredBeat]:
        """Return the beats that lie within `window`: those of `channel`, or the primary ones.

        The node can report a beat with the following window, at a negative offset.
        """
        sql = f"""SELECT offset_s + :window_s * (window - :window) AS shifted_s, channel, window,
                offset_s
            FROM beats WHERE window BETWEEN :window - 1 AND :window + 1 AND {_BEAT_FILTER_SQL}
                AND shifted_s >= 0 AND shifted_s < :window_s
            ORDER BY shifted_s"""
        parameters = {"window": window, "window_s": WINDOW_S, "channel": channel}
        return list(map(StoredBeat._make, self._execute_query(sql, parameters).rows))

    def select_packets(self) -> Table:
        return self._execute_query("SELECT * FROM packets ORDER BY rowid")

    def get_explanation(self, window: int) -> dict[str, Any] | None:
        text = self._query_value("SELECT explanation FROM readings WHERE window = ?", (window,))
        with schema.translate_errors(self._path):
            return None if text is None else json.loads(text)

    def list_markers(self) -> list[Marker]:
        table = self._execute_query("SELECT time_s, text FROM markers ORDER BY time_s, rowid")
        return [Marker(*row) for row in table.rows]

    def insert_marker(self, marker: Marker) -> None:
        with schema.translate_errors(self._path), self._connection:
            self._connection.execute("INSERT INTO markers VALUES (?, ?)", marker)

    def delete_marker(self, marker: Marker) -> None:
        """Delete one row that equals `marker`."""
        sql = """DELETE FROM markers
            WHERE rowid = (SELECT min(rowid) FROM markers WHERE time_s = ? AND text = ?)"""
        with schema.translate_errors(self._path), self._connection:
            self._connection.execute(sql, marker)

    def compute_summary(self, first: int, regime: str | None) -> summary.Summary:
        with schema.translate_errors(self._path):
            return summary.compute_summary(self._connection, first, regime)

    def find_lost_spans(self) -> list[tuple[int, int]]:
        """Return the first and last index of each span of windows whose waveform was lost."""
        with schema.translate_errors(self._path):
            return summary.find_lost_spans(self._connection)

    def _execute_query(
        self, sql: str, parameters: Sequence[object] | Mapping[str, object] = ()
    ) -> Table:
        with schema.translate_errors(self._path):
            cursor = self._connection.execute(sql, parameters)
        return Table([column[0] for column in cursor.description], self._iter_rows(cursor))

    def _query_value(self, sql: str, parameters: Sequence[object] = ()) -> Any:
        """Return the first column of the first row, or None if there is no row."""
        return next(self._execute_query(sql, parameters).rows, (None,))[0]

    def _iter_rows(self, cursor: sqlite3.Cursor) -> Iterator[tuple[Any, ...]]:
        with schema.translate_errors(self._path):
            # `yield from cursor` would close the cursor when this generator is garbage-collected,
            # which raises if the connection is already closed.
            yield from iter(cursor.fetchone, None)
