"""Storage that lets the host repeat its analysis when a waveform arrives out of order."""

import sqlite3
import weakref


class AnalysisCache:
    """Each window's serialized analysis input and resulting state, by window index.

    The rows are in a private temporary database, so memory use is limited to SQLite's page cache.
    """

    def __init__(self) -> None:
        self._database = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.executescript(
            """PRAGMA journal_mode = OFF;
            CREATE TABLE inputs (window INTEGER PRIMARY KEY, data BLOB);
            CREATE TABLE states (window INTEGER PRIMARY KEY, data BLOB NOT NULL);"""
        )

    def __contains__(self, index: int) -> bool:
        query = "SELECT 1 FROM inputs WHERE window = ?"
        return self._database.execute(query, (index,)).fetchone() is not None

    def set_input(self, index: int, data: bytes | None) -> None:
        """Store a window's input. `data=None` records that the window is never analyzed."""
        self._database.execute("INSERT OR REPLACE INTO inputs VALUES (?, ?)", (index, data))

    def get_input(self, index: int) -> bytes:
        query = "SELECT data FROM inputs WHERE window = ?"
        return bytes(self._database.execute(query, (index,)).fetchone()[0])

    def set_state(self, index: int, data: bytes) -> None:
        self._database.execute("INSERT OR REPLACE INTO states VALUES (?, ?)", (index, data))

    def get_states(self, first_index: int, last_index: int) -> dict[int, bytes]:
        """Return the states of the analyzed windows in an inclusive index range."""
        query = "SELECT window, data FROM states WHERE window BETWEEN ? AND ?"
        return dict(self._database.execute(query, (first_index, last_index)))

    def delete_before(self, index: int) -> None:
        self._database.execute("DELETE FROM inputs WHERE window < ?", (index,))
        self._database.execute("DELETE FROM states WHERE window < ?", (index,))
