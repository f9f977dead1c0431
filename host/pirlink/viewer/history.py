"""The viewer's in-memory copy of the windows table. Samples are read only when displayed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pirlink.physiology.episodes import Episode, find_episodes
from pirlink.runfile.queries import Marker
from pirlink.runfile.reader import Run
from pirlink.samples import WINDOW_S

_NUMERIC_COLUMNS = ("window", "start_s", "hr_bpm", "reference_bpm", "sqi_ecg", "sqi_ppg", "piv")
_COLUMNS = (
    *_NUMERIC_COLUMNS,
    *("state_ecg", "state_ppg", "vitals", "waveform", "channel_bad", "plan"),
    *("level", "rhythm", "rhythm_group", "usable_rhythm"),
)
# A board's window can last slightly longer than WINDOW_S by the host's clock.
_MAX_WINDOW_DURATION_S = WINDOW_S + 1


class WindowHistory:
    """Maps a column name to an array with one element per window. A numeric NULL is NaN."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._data_version: int | None = None
        self._columns: dict[str, NDArray[Any]] = {}
        self.markers: list[Marker] = []
        self.episodes: list[Episode] = []
        self.reload_if_changed()

    def __getitem__(self, column_name: str) -> NDArray[Any]:
        return self._columns[column_name]

    def __len__(self) -> int:
        return len(self["window"])

    @property
    def end_s(self) -> float:
        return float(self["start_s"][-1]) + WINDOW_S if len(self) else 0.0

    def reload_if_changed(self) -> bool:
        """Return whether the file changed. All rows are reloaded, as backfill can alter any."""
        data_version = self._run.queries.get_data_version()
        if data_version == self._data_version:
            return False
        rows = list(self._run.queries.select_started_windows(_COLUMNS).rows)
        columns = np.array(rows, object).reshape(len(rows), len(_COLUMNS)).T
        self._columns = {
            name: column.astype(float) if name in _NUMERIC_COLUMNS else column
            for name, column in zip(_COLUMNS, columns, strict=True)
        }
        self._data_version, self.markers = data_version, self._run.get_markers()
        self.episodes = find_episodes(self["start_s"], self["usable_rhythm"])
        return True

    def add_marker(self, text: str, time_s: float | None) -> None:
        self._run.add_marker(text, time_s)
        # A connection's own commit does not change its data version.
        self.markers = self._run.get_markers()

    def find_row(self, time_s: float) -> dict[str, Any] | None:
        """Return the row of the window that contains `time_s`, or None."""
        index = int(np.searchsorted(self["start_s"], time_s, "right")) - 1
        if index < 0 or time_s > self["start_s"][index] + _MAX_WINDOW_DURATION_S:
            return None
        return {name: column[index] for name, column in self._columns.items()}

    def find_window_range(self, start_s: float, stop_s: float) -> tuple[int, int]:
        """Return the first index, and the last plus one, of the windows that overlap a span."""
        start_times_s = self["start_s"]
        indices = self["window"][(start_times_s > start_s - WINDOW_S) & (start_times_s < stop_s)]
        return (int(indices[0]), int(indices[-1]) + 1) if len(indices) else (0, 0)
