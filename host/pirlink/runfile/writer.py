"""The queries with which a run writes its file and reads its own progress."""

import json
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from pirlink.runfile import schema
from pirlink.runfile.statistics import RunStatistics
from pirlink.runfile.storage import RunStorage
from pirlink.samples import WINDOW_S, CodeArray

# A row of the `packets` table. Flags are ints, because sqlite3 binds a bool several times slower.
PacketRow = tuple[int | None, float, int, str, int, int, float]
# A row of the `readings` table.
ReadingRow = tuple[int, str, str, str, float, bool, str]
# The codes and the sample width of each stored channel of a window, by channel name.
StoredChannels = dict[str, tuple[CodeArray, int]]


class ReceivedWindow(NamedTuple):
    """The position of a window whose vitals were received."""

    window_index: int
    start_s: float
    boot_id: str


class RunWriter(RunStorage):
    """Reads and writes the tables of a run. Writes take effect at the next `commit`.

    A temporary run skips the bulk tables: `samples`, `beats` and `packets`.
    """

    @property
    def statistics(self) -> RunStatistics:
        return RunStatistics(self._database)

    def get_metadata(self, key: str) -> Any:
        """Return the decoded `meta` value of `key`, or None if there is none."""
        value = self._query_value("SELECT value FROM meta WHERE key = ?", key)
        return None if value is None else json.loads(value)

    def get_boot_offset(self, boot_id: str) -> int | None:
        """Return the run's index of a boot's window 0, or None if the boot is unknown."""
        offset = self._query_value("SELECT first_window FROM boots WHERE boot_id = ?", boot_id)
        return None if offset is None else int(offset)

    def get_max_boot_offset(self) -> int | None:
        offset = self._query_value("SELECT max(first_window) FROM boots")
        return None if offset is None else int(offset)

    def has_packets(self) -> bool:
        return bool(self._query_value("SELECT 1 FROM packets"))

    def is_empty(self) -> bool:
        """Return whether no window has been received or accounted for."""
        query = "SELECT 1 FROM windows WHERE vitals != 'missing' OR energy_j NOT NULL"
        return not self._query_value(query)

    def count_rows(self) -> int:
        """Return the index after the last row of `windows`."""
        return int(self._query_value("SELECT coalesce(max(window) + 1, 0) FROM windows"))

    def count_unknown_times(self) -> int:
        return int(self._query_value("SELECT count(*) FROM windows WHERE NOT time_known"))

    def get_end_s(self) -> float:
        """Return the time at which the last window ends, or 0 if there is none."""
        start_s = self._query_value("SELECT start_s FROM windows ORDER BY window DESC LIMIT 1")
        return 0.0 if start_s is None else float(start_s + WINDOW_S)

    def count_finished_windows(self) -> int:
        """Return the index after the last window whose accounting interval has ended."""
        query = "SELECT coalesce(max(window) + 1, 0) FROM windows WHERE energy_j IS NOT NULL"
        return int(self._query_value(query))

    def count_delivered_windows(self, first_index: int) -> int:
        """Count the windows from `first_index` on whose waveform status is not `missing`."""
        query = "SELECT count(*) FROM windows WHERE window >= ? AND waveform != 'missing'"
        return int(self._query_value(query, first_index))

    def get_last_delivered_index(self) -> int:
        """Return the last window whose waveform status is not `missing`, or -1."""
        query = "SELECT coalesce(max(window), -1) FROM windows WHERE waveform != 'missing'"
        return int(self._query_value(query))

    def get_last_received_window(self) -> ReceivedWindow:
        """Return the last window whose vitals were received, or window -1 if there is none."""
        query = """SELECT window, start_s, boot_id FROM windows WHERE vitals != 'missing'
            ORDER BY window DESC LIMIT 1"""
        row = self._database.execute(query).fetchone()
        return ReceivedWindow(*row) if row else ReceivedWindow(-1, -WINDOW_S, "")

    def get_window_status(self, index: int) -> tuple[str, str, int]:
        """Return the columns `vitals`, `waveform` and `live_channels` of window `index`."""
        query = "SELECT vitals, waveform, live_channels FROM windows WHERE window = ?"
        return self._database.execute(query, (index,)).fetchone() or ("missing", "missing", 0)

    def get_samples(self, index: int) -> StoredChannels:
        """Return the stored channels of window `index`."""
        query = "SELECT channel, bits, codes FROM samples WHERE window = ?"
        return {
            channel: (np.frombuffer(blob, schema.get_code_dtype(bits)).astype(np.int32), bits)
            for channel, bits, blob in self._database.execute(query, (index,))
        }

    def get_latest_waveforms(
        self, window_count: int
    ) -> Iterator[tuple[dict[str, Any], StoredChannels]]:
        """Yield the row and the samples of the last `window_count` windows that have samples."""
        cursor = self._database.execute(
            """SELECT * FROM windows WHERE window IN (
                SELECT DISTINCT window FROM samples ORDER BY window DESC LIMIT ?
            ) ORDER BY window""",
            (window_count,),
        )
        column_names = [column[0] for column in cursor.description]
        for values in cursor.fetchall():
            row = dict(zip(column_names, values, strict=True))
            yield row, self.get_samples(row["window"])

    def insert_boot(self, boot_id: str, index_offset: int) -> None:
        """Store `index_offset`, the run's index of the boot's window 0."""
        self._database.execute("INSERT INTO boots VALUES (?, ?)", (boot_id, index_offset))

    def update_window(self, index: int, columns: Mapping[str, object]) -> None:
        """Set `columns` of window `index`. A new row's `start_s` is by default the nominal one."""
        statement = _build_window_upsert(tuple(columns))
        values = {"start_s": index * WINDOW_S, **columns}
        self._database.execute(statement, (index, *values.values()))

    def update_start_times(
        self,
        first_index: int,
        last_index: int,
        first_start_s: float,
        window_s: float,
        boot_id: str | None = None,
    ) -> None:
        """Space an inclusive range of windows `window_s` apart, from `first_start_s`.

        With a `boot_id`, the received windows of other boots keep their times.
        """
        self._database.execute(
            """UPDATE windows SET start_s = ?1 + (window - ?2) * ?3
            WHERE window BETWEEN ?2 AND ?4
            AND (?5 IS NULL OR vitals = 'missing' OR boot_id = ?5)""",
            (first_start_s, first_index, window_s, last_index, boot_id),
        )

    def insert_samples(self, index: int, channel: str, bits: int, codes: CodeArray) -> None:
        if not self._is_temporary:
            blob = codes.astype(schema.get_code_dtype(bits)).tobytes()
            statement = "INSERT OR REPLACE INTO samples VALUES (?, ?, ?, ?)"
            self._database.execute(statement, (index, channel, bits, blob))

    def insert_beats(
        self, index: int, channel: str, offsets_s: Iterable[float], is_primary: bool = True
    ) -> None:
        """Store beats, given in seconds from the start of window `index`.

        `is_primary` states whether `channel` gave the window's heart rate.
        """
        if not self._is_temporary:
            self._database.executemany(
                """INSERT OR REPLACE INTO beats (window, offset_s, channel, is_primary)
                VALUES (?, ?, ?, ?)""",
                [(index, offset_s, channel, int(is_primary)) for offset_s in offsets_s],
            )

    def replace_secondary_beats(self, index: int, offsets_s: Mapping[str, list[float]]) -> None:
        """Store the beats of each channel in `offsets_s` that has no primary beats in a window."""
        self._database.execute("DELETE FROM beats WHERE window = ? AND NOT is_primary", (index,))
        primary_channel = self._query_value("SELECT channel FROM beats WHERE window = ?", index)
        for channel, channel_offsets_s in offsets_s.items():
            if channel != primary_channel:
                self.insert_beats(index, channel, channel_offsets_s, is_primary=False)

    def insert_markers(self, markers: Iterable[tuple[float, str]]) -> None:
        """Store and commit markers, each a time in seconds and a text."""
        with self._database:
            self._database.executemany("INSERT INTO markers VALUES (?, ?)", markers)

    def insert_crash_report(self, index: int, text: str) -> None:
        self._database.execute("INSERT OR REPLACE INTO crash_reports VALUES (?, ?)", (index, text))

    def delete_beats(self, index: int) -> None:
        self._database.execute("DELETE FROM beats WHERE window = ?", (index,))

    def insert_reading(self, row: ReadingRow) -> None:
        self._database.execute("INSERT OR REPLACE INTO readings VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def insert_packets(self, rows: Iterable[PacketRow]) -> None:
        if not self._is_temporary:
            self._database.executemany("INSERT INTO packets VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def _query_value(self, query: str, *parameters: object) -> Any:
        """Return the first column of the first row, or None if there is no row."""
        row = self._database.execute(query, parameters).fetchone()
        return row[0] if row else None


@cache
def _build_window_upsert(column_names: tuple[str, ...]) -> str:
    assignments = ", ".join(f"{name} = excluded.{name}" for name in column_names)
    names = dict.fromkeys(("start_s", *column_names))
    return (
        f"INSERT INTO windows (window, {', '.join(names)}) "
        f"VALUES (?{', ?' * len(names)}) ON CONFLICT DO UPDATE SET {assignments}"
    )
