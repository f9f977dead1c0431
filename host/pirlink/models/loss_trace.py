"""Reads a recorded loss trace: one erasure flag per packet, or an erasure probability over time."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from pirlink.errors import SettingsError, SourceError
from pirlink.fileio.delimited.columns import ColumnParser, create_number_parser
from pirlink.fileio.delimited.dialect import read_preview
from pirlink.fileio.delimited.layout import TableLayout, detect_layout
from pirlink.fileio.delimited.reader import TableReader
from pirlink.samples import BoolArray, Float64Array

# A header cell such as `time_s` is parsed as the name "time" with the unit "s".
_COLUMN_NAMES = ("erased", "to_host", "window", "bytes", "kind", "time", "erasure")
_SECONDS_PER_UNIT = {"": 1.0, "s": 1.0, "ms": 1e-3}
_FLAG_VALUES = {"0": 0.0, "1": 1.0, "false": 0.0, "true": 1.0}
_MAX_FILE_BYTES = 1 << 30


class PacketTrace(NamedTuple):
    """One element per packet. The last three fields are None if the file lacks the column."""

    is_erased: BoolArray
    is_to_host: BoolArray | None
    window_indices: Float64Array | None
    sizes_bytes: Float64Array | None


class ProbabilityTrace(NamedTuple):
    """Each erasure probability holds from its time, which counts from the first row."""

    times_s: Float64Array
    erasures: Float64Array


def read_loss_trace(path: Path) -> PacketTrace | ProbabilityTrace:
    """Read a table with a column `erased`, or with the columns `time_s` and `erasure`.

    From pirlink's packets export, the rows that no channel model can erase are omitted: the
    handshake before the first window, and the paper's telemetry frames.

    Raises:
        SettingsError: The file is unreadable, lacks those columns, or has an invalid value.
    """
    try:
        if (size := path.stat().st_size) > _MAX_FILE_BYTES:
            raise SourceError(f"It has {size:,} bytes; the limit is {_MAX_FILE_BYTES:,}.")
        preview = read_preview(path, "a CSV file")
        layout = detect_layout(preview, lambda name: name.lower() in _COLUMN_NAMES)
        indices = {label.name.lower(): index for index, label in enumerate(layout.labels)}
        if "erased" in indices:
            return _read_packet_trace(layout, indices)
        if {"time", "erasure"} <= indices.keys():
            return _read_probability_trace(layout, indices)
        raise SourceError(
            f"Its columns are {', '.join(label.name[:40] for label in layout.labels[:20])}; name "
            "one `erased`, or two `time_s` and `erasure`."
        )
    except OSError as error:
        raise SettingsError(
            f"Cannot read the loss trace {path} ({error.strerror}); check the path."
        ) from error
    except SourceError as error:
        raise SettingsError(f"The loss trace {path} is invalid. {error}") from error


def _read_packet_trace(layout: TableLayout, indices: dict[str, int]) -> PacketTrace:
    parsers: dict[str, ColumnParser] = {
        name: ColumnParser(indices[name], _parse_flag, "0 or 1")
        for name in ("erased", "to_host")
        if name in indices
    }
    for name in indices.keys() & ("window", "bytes"):
        parsers[name] = create_number_parser(layout, indices[name])
    is_export = {"kind", "window", "to_host"} <= indices.keys()
    if is_export:
        parsers["kind"] = ColumnParser(
            indices["kind"], lambda cell: float(cell == "telemetry"), "text", is_categorical=True
        )
    line_numbers, columns = _read_columns(layout, parsers)
    _check_values(line_numbers, columns["erased"], np.isin(columns["erased"], (0, 1)), "0 or 1")
    if is_export:
        is_erasable = ~np.isnan(columns["window"]) & (columns["kind"] != 1)
        columns = {name: values[is_erasable] for name, values in columns.items()}
    is_to_host = columns["to_host"] == 1 if "to_host" in columns else None
    if is_to_host is not None and not is_to_host.any():
        raise SourceError("It has no packet with to_host = 1.")
    return PacketTrace(
        columns["erased"] == 1, is_to_host, columns.get("window"), columns.get("bytes")
    )


def _read_probability_trace(layout: TableLayout, indices: dict[str, int]) -> ProbabilityTrace:
    parsers = {name: create_number_parser(layout, indices[name]) for name in ("time", "erasure")}
    line_numbers, columns = _read_columns(layout, parsers)
    times, erasures = columns["time"], columns["erasure"]
    if (unit := layout.labels[indices["time"]].unit.lower()) not in _SECONDS_PER_UNIT:
        raise SourceError(f"Its time is in {unit!r}; give seconds, in a column `time_s`.")
    is_ordered = np.diff(times, prepend=times[0]) >= 0
    _check_values(line_numbers, times, is_ordered, "a time no earlier than the previous row's")
    _check_values(line_numbers, erasures, (erasures >= 0) & (erasures <= 1), "an erasure of 0 to 1")
    return ProbabilityTrace((times - times[0]) * _SECONDS_PER_UNIT[unit], erasures)


def _read_columns(
    layout: TableLayout, parsers: dict[str, ColumnParser]
) -> tuple[Float64Array, dict[str, Float64Array]]:
    """Return the line number of each row, and the values of each column."""
    reader = TableReader(layout, list(parsers.values()), has_time_column=True)
    line_numbers, *columns = np.hstack([np.vstack(block) for block in reader])
    if not line_numbers.size:
        raise SourceError("It has no data rows.")
    return line_numbers, dict(zip(parsers, columns, strict=True))


def _check_values(
    line_numbers: Float64Array, values: Float64Array, is_valid: BoolArray, expected: str
) -> None:
    if not is_valid.all():
        row = np.argmin(is_valid)
        actual = "an empty cell" if np.isnan(values[row]) else f"{values[row]:g}"
        raise SourceError(f"Line {line_numbers[row]:,.0f}: expected {expected}, got {actual}.")


def _parse_flag(cell: str) -> float:
    text = cell.strip().lower()
    return _FLAG_VALUES[text] if text in _FLAG_VALUES else float(text.replace(",", "."))
