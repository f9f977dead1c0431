"""Writes the tables of a run as CSV."""

from collections import deque
from collections.abc import Iterator
from itertools import chain, pairwise
from pathlib import Path

from pirlink.exports.csv_writer import escape_formulas, format_clock_time, open_csv
from pirlink.exports.intervals import Beat, iter_beats
from pirlink.exports.physiology_tables import RunPhysiology
from pirlink.runfile.clock import TimeRange
from pirlink.runfile.queries import Table
from pirlink.runfile.reader import Run
from pirlink.samples import WINDOW_S

TABLE_NAMES = ("windows", "beats", "packets", "episodes", "hrv", "hourly")


def write_table(
    run: Run, path: Path, name: str, time_range: TimeRange, beat_channel: str | None
) -> list[str]:
    """Write the rows of table `name` that overlap `time_range`, and return notices for the user."""
    notices = []
    if name == "windows":
        table = run.queries.select_windows()
    elif name == "packets":
        table = run.queries.select_packets()
    elif name == "beats":
        table = Table(list(Beat._fields), iter_beats(run, beat_channel))
    else:
        physiology = RunPhysiology(run)
        table = {
            "episodes": physiology.build_episode_table,
            "hrv": physiology.build_hrv_table,
            "hourly": physiology.build_hourly_table,
        }[name]()
        if name == "episodes":
            notices.append(physiology.describe_af_burden(*time_range))
    with open_csv(path, [*table.column_names, "clock_time", "markers", "note"]) as writer:
        writer.write_rows(_iter_annotated_rows(run, table, time_range))
    return notices


def _iter_annotated_rows(run: Run, table: Table, time_range: TimeRange) -> Iterator[list[object]]:
    """Append the clock time, the row's markers and, on the first row, the note.

    A row with an `end_s` has the markers inside its span; any other has those before the next row.
    """
    names = table.column_names
    time_index = names.index("start_s" if "start_s" in names else "time_s")
    end_index = names.index("end_s") if "end_s" in names else None
    clock, markers, note = run.clock, run.get_markers(), run.meta["note"]
    pending_markers = deque(markers)
    for row, next_row in pairwise(chain(table.rows, [None])):
        assert row is not None
        time_s, row_markers = row[time_index], []
        if end_index is None:
            end_s = time_s + (WINDOW_S if "start_s" in names else 0)
            while pending_markers and (
                next_row is None or pending_markers[0].time_s < next_row[time_index]
            ):
                row_markers.append(pending_markers.popleft())
        else:
            end_s = row[end_index]
            row_markers = [marker for marker in markers if time_s <= marker.time_s < end_s]
        is_after_start = time_s >= time_range.start_s or end_s > time_range.start_s
        if is_after_start and time_s < time_range.end_s:
            text = " | ".join(f"{marker.text} ({marker.time_s:.3f} s)" for marker in row_markers)
            yield [
                _format_cell(cell) for cell in (*row, format_clock_time(clock, time_s), text, note)
            ]
            note = ""


def _format_cell(cell: object) -> object:
    if isinstance(cell, float):
        return f"{cell:.12g}"
    return escape_formulas(cell) if cell and isinstance(cell, str) else cell
