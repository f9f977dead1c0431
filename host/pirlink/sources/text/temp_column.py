"""Stores a parsed column on disk, so that a table of any length is parsed only once."""

import io
import tempfile
import weakref
from collections.abc import Iterator

import numpy as np

from pirlink.samples import Float64Array
from pirlink.sources.timestamps import BLOCK_ROWS


class TempFileColumn:
    """An append-only array of float64 in a temporary file."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.row_count = 0

    def append_values(self, values: Float64Array) -> None:
        self._file.seek(0, io.SEEK_END)
        self._file.write(values.tobytes())
        self.row_count += len(values)

    def read_range(self, start: int, stop: int) -> Float64Array:
        values = np.empty(stop - start)
        self._file.seek(start * values.itemsize)
        self._file.readinto(values.data)
        return values

    def read_blocks(self) -> Iterator[tuple[int, Float64Array]]:
        """Yield each block's first row index and its values."""
        for start in range(0, self.row_count, BLOCK_ROWS):
            yield start, self.read_range(start, min(start + BLOCK_ROWS, self.row_count))
