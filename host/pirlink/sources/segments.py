"""Maps stored rows to sample indices on a uniform time axis that includes gaps."""

from dataclasses import dataclass

import numpy as np

from pirlink.samples import Float64Array, Int64Array
from pirlink.sources.recording import RangeReader


@dataclass(frozen=True)
class SegmentMap:
    """The contiguous segments of a signal.

    Attributes:
        first_rows: The index of each segment's first stored row.
        first_samples: The index of that row on the time axis.
        row_count: The total number of stored rows.
    """

    first_rows: Int64Array
    first_samples: Int64Array
    row_count: int

    @classmethod
    def create_contiguous(cls, row_count: int) -> "SegmentMap":
        return cls(np.zeros(1, np.int64), np.zeros(1, np.int64), row_count)

    @property
    def sample_count(self) -> int:
        """The length of the time axis, including gaps."""
        return int(self.first_samples[-1] + self.row_count - self.first_rows[-1])

    def get_sample_indices(self, start_row: int, stop_row: int) -> Int64Array:
        rows = np.arange(start_row, stop_row)
        segments = np.searchsorted(self.first_rows, rows, "right") - 1
        return rows + (self.first_samples[segments] - self.first_rows[segments])

    def read_with_gaps(self, read_rows: RangeReader, start: int, stop: int) -> Float64Array:
        """Return the samples from `start` to `stop` on the time axis, with NaN between segments."""
        start_row, stop_row = self._find_next_row(start), self._find_next_row(stop)
        if stop_row - start_row == stop - start:
            return read_rows(start_row, stop_row)
        values = np.full(stop - start, np.nan)
        if start_row < stop_row:
            offsets = self.get_sample_indices(start_row, stop_row) - start
            values[offsets] = read_rows(start_row, stop_row)
        return values

    def _find_next_row(self, sample_index: int) -> int:
        """Return the first row at or after `sample_index`."""
        segment = int(np.searchsorted(self.first_samples, sample_index, "right")) - 1
        if segment < 0:
            return 0
        is_last = segment + 1 == len(self.first_rows)
        stop_row = self.row_count if is_last else self.first_rows[segment + 1]
        row = self.first_rows[segment] + sample_index - self.first_samples[segment]
        return int(min(row, stop_row))
