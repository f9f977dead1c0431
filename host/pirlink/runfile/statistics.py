"""Aggregate queries on a run that is still open in its writer."""

import sqlite3
from typing import NamedTuple

from pirlink.runfile import summary


class EnergyMeans(NamedTuple):
    """Means per window. `waveform_delivered` is a fraction, and `_j` fields are in joules."""

    packets: float
    waveform_delivered: float
    energy_j: float
    packets_j: float
    feedback_j: float
    compute_j: float


class RunStatistics:
    """Read-only queries on the `windows` and `readings` tables."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def count_windows(self) -> int:
        return int(self._database.execute("SELECT count(*) FROM windows").fetchone()[0])

    def compute_summary(self, first_index: int = 0, regime: str | None = None) -> summary.Summary:
        """Summarize the finished windows from `first_index` on, optionally of one `regime`."""
        return summary.compute_summary(self._database, first_index, regime)

    def find_lost_spans(self) -> list[tuple[int, int]]:
        """Return the inclusive index ranges of the windows whose waveform was lost."""
        return summary.find_lost_spans(self._database)

    def count_rhythms(self) -> dict[str, int]:
        """Return the number of windows for each rhythm."""
        return summary.count_rhythms(self._database)

    def list_regimes(self, first_index: int) -> list[str]:
        """Return the sorted names of the regimes that occur from window `first_index` on."""
        query = "SELECT DISTINCT regime FROM windows WHERE regime NOT NULL AND window >= ?"
        return sorted(name for (name,) in self._database.execute(query, (first_index,)))

    def compute_reward_curve(self, point_count: int) -> list[tuple[float, float]]:
        """Return the mean index and the mean reward of up to `point_count` equal spans."""
        query = "SELECT avg(window), avg(reward) FROM windows GROUP BY window * ? / ? ORDER BY 1"
        return self._database.execute(query, (point_count, self.count_windows())).fetchall()

    def compute_energy_means(self) -> EnergyMeans:
        query = """SELECT avg(packets), avg(waveform IN ('on_time', 'late')), avg(energy_j),
            avg(packets_j), avg(feedback_j), avg(compute_j) FROM windows"""
        return EnergyMeans(*self._database.execute(query).fetchone())
