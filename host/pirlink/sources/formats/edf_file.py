"""Opens an EDF or BDF file with edfio, correcting common departures in its header."""

import math
import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import edfio

from pirlink.errors import SourceError
from pirlink.sources.formats import check_loadable_size
from pirlink.sources.recording import translate_format_errors

# Byte ranges of the header's fixed part.
_RECORD_COUNT_FIELD = slice(236, 244)
_RECORD_DURATION_FIELD = slice(244, 252)
_SIGNAL_COUNT_FIELD = slice(252, 256)
_HEADER_BLOCK_BYTES = 256
# Per signal, the label, transducer and unit precede the physical minimum and maximum.
_PHYSICAL_RANGE_START, _PHYSICAL_RANGE_STOP = 104, 120


class EdfFile:
    """An EDF or BDF file. NUL padding and decimal commas in its header are corrected in memory.

    Attributes:
        stated_record_count: The header's number of data records, which edfio would correct.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with translate_format_errors(path):
            self._header = _read_corrected_header(path)
            self.stated_record_count = int(self._header[_RECORD_COUNT_FIELD])
            duration_s = float(self._header[_RECORD_DURATION_FIELD])
        if not 0 < duration_s < math.inf:
            raise SourceError(
                f"{path.name} has a data record duration of {duration_s:g} s, but signals need a "
                "positive duration; correct the header, or give the file that contains the signals."
            )
        self._loaded_bdf: edfio.Bdf | None = None
        if self._header.startswith(b"\xff"):
            # edfio cannot load BDF lazily.
            check_loadable_size(path)
            with translate_format_errors(path):
                self._loaded_bdf = edfio.read_bdf(self._map_file(), header_encoding="latin-1")

    @contextmanager
    def open_content(self) -> Iterator[edfio.Edf | edfio.Bdf]:
        """Yield the content. An EDF file is mapped anew each time, which bounds resident memory."""
        with translate_format_errors(self.path):
            yield self._loaded_bdf or edfio.read_edf(self._map_file(), header_encoding="latin-1")

    def _map_file(self) -> memoryview:
        with self.path.open("rb") as file:
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        content[: len(self._header)] = self._header
        return memoryview(content)


def _read_corrected_header(path: Path) -> bytes:
    with path.open("rb") as file:
        header = bytearray(file.read(_HEADER_BLOCK_BYTES).replace(b"\0", b" "))
        signal_count = max(int(header[_SIGNAL_COUNT_FIELD]), 0)
        header += file.read(signal_count * _HEADER_BLOCK_BYTES).replace(b"\0", b" ")
    physical_ranges = slice(
        _HEADER_BLOCK_BYTES + signal_count * _PHYSICAL_RANGE_START,
        _HEADER_BLOCK_BYTES + signal_count * _PHYSICAL_RANGE_STOP,
    )
    for field in (_RECORD_DURATION_FIELD, physical_ranges):
        header[field] = header[field].replace(b",", b".")
    return bytes(header)
