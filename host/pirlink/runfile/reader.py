"""The public reader of a run file, finished or live."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pirlink.errors import SettingsError
from pirlink.runfile import lock, schema
from pirlink.runfile.beat_type_index import BeatTypeIndex
from pirlink.runfile.clock import RunClock, TimeArgument
from pirlink.runfile.queries import Marker, RunQueries, Table
from pirlink.runfile.summary import Summary
from pirlink.samples import ACCEL_CHANNELS, WINDOW_S, ChannelInfo, CodeArray, Float64Array
from pirlink.sources.source_files import list_source_files
from pirnode.window import MISSING, NOMINAL_ACCEL_SAMPLES, NOMINAL_SAMPLES

if TYPE_CHECKING:
    import pandas as pd

_MAX_WINDOW_INDEX = 2**62
# Settings whose value is either a built-in name or the path of a file.
_FILE_SETTINGS = ("policy", "channel", "costs", "rhythm")


@dataclass(frozen=True)
class SampleBlock:
    """The samples of one channel in one window, evenly spaced over its 8 s.

    Attributes:
        window: The window's index.
        start_s: Time of the first sample, from the start of the run.
        codes: ADC codes, with MISSING for a missing sample.
        bits: Width of `codes`. It is less than `info.bits` if the policy sent only the top 8 bits.
        info: The channel's name, unit and scale.
    """

    window: int
    start_s: float
    codes: CodeArray
    bits: int
    info: ChannelInfo

    @property
    def times_s(self) -> Float64Array:
        return self.start_s + np.arange(len(self.codes)) * (WINDOW_S / len(self.codes))

    @property
    def values(self) -> Float64Array:
        """Physical values, with NaN if missing. A truncated code maps to its range's midpoint."""
        scale = 2.0 ** (self.info.bits - self.bits)
        values = self.info.offset + self.info.step * (self.codes * scale + (scale - 1) / 2)
        return np.where(self.codes == MISSING, np.nan, values)


class Run:
    """An open run file, which may still be being written. Use it as a context manager.

    Args:
        path: A file written by `pirlink run`.

    Raises:
        RunFileError: The file is missing, corrupt or not a run file. Any method can also raise it.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        # For pirlink's exports, reports and viewer; not part of the public API.
        self.queries = RunQueries(self.path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the file."""
        self.queries.close()

    @property
    def meta(self) -> dict[str, Any]:
        """The `meta` table, with its values decoded from JSON."""
        return self.queries.get_metadata()

    @property
    def start_time(self) -> datetime | None:
        """Date and time of the first sample, or None if unknown."""
        text = self.meta["start_time"]
        return datetime.fromisoformat(text) if text else None

    @property
    def clock(self) -> RunClock:
        """Converts between elapsed seconds and clock times."""
        spans_s = tuple(self.queries.list_unknown_time_spans())
        return RunClock(self.start_time, self.queries.get_end_s(), spans_s)

    @property
    def channels(self) -> dict[str, ChannelInfo]:
        """The recorded channels, keyed by "ecg" and "ppg"."""
        metadata = self.meta
        return {name: ChannelInfo(**metadata[name]) for name in schema.CHANNELS if metadata[name]}

    @property
    def all_channels(self) -> dict[str, ChannelInfo]:
        """`channels`, then "accel_x", "accel_y" and "accel_z" if the run has acceleration."""
        return self.channels | (ACCEL_CHANNELS if self.meta.get("has_accel") else {})

    @property
    def live(self) -> bool:
        """Whether a process is still writing the run."""
        return lock.is_locked(self.path)

    @property
    def window_count(self) -> int:
        """Number of windows so far, including those that have not arrived."""
        return self.queries.count_windows()

    def windows(self) -> "pd.DataFrame":
        """Return one row per window: the `windows` table joined with the rhythm reading."""
        return build_data_frame(self.queries.select_windows())

    def beats(self, channel: str | None = None) -> "pd.DataFrame":
        """Return one row per beat, in time order: `window`, `time_s`, `channel` and `beat_type`.

        Args:
            channel: "ecg" or "ppg". None selects the sensor that gave each window's heart rate,
                so that every heartbeat has one row.

        Raises:
            SettingsError: The run does not have `channel`.
        """
        self.check_beat_channel(channel)
        type_index = BeatTypeIndex(self.queries)
        rows = (
            (window, time_s, sensor, type_index.get_beat_type(window, offset_s, sensor))
            for window, time_s, sensor, offset_s in self.queries.iter_beat_rows(channel)
        )
        return build_data_frame(Table(["window", "time_s", "channel", "beat_type"], rows))

    def check_beat_channel(self, channel: str | None) -> None:
        """Raise SettingsError unless `channel` is None or one of `channels`."""
        if channel is not None and channel not in self.channels:
            raise SettingsError(
                f"{self.path} has no beats of {channel!r}; use {' or '.join(self.channels)}."
            )

    def packets(self) -> "pd.DataFrame":
        """Return the `packets` table: one row per frame in either direction."""
        return build_data_frame(self.queries.select_packets())

    def explanation(self, window: int) -> dict[str, Any] | None:
        """Return the explanation of the rhythm reading of `window`, or None if it has none."""
        return self.queries.get_explanation(window)

    def signal(
        self, channel: str, first: int = 0, stop: int | None = None
    ) -> tuple[Float64Array, Float64Array]:
        """Read one channel's samples.

        Args:
            channel: A key of `all_channels`, such as "ecg". Acceleration is in g, at 25 Hz.
            first: Index of the first window.
            stop: Index after the last window; None for the end of the run.

        Returns:
            Times in seconds from the start of the run, and values in the channel's unit. A missing
            sample is NaN, and a missing window is 8 s of NaNs.

        Raises:
            SettingsError: The run does not have `channel`.
        """
        stop = _MAX_WINDOW_INDEX if stop is None else stop
        received = {block.window: block for block in self.iter_blocks(channel, first, stop)}
        count = NOMINAL_ACCEL_SAMPLES if channel in ACCEL_CHANNELS else NOMINAL_SAMPLES
        missing_codes, info = np.full(count, MISSING, np.int32), self.all_channels[channel]
        blocks = [
            received.get(window) or SampleBlock(window, start_s, missing_codes, info.bits, info)
            for window, start_s in self.queries.list_start_times(first, stop)
        ]
        return (
            np.concatenate([np.empty(0), *(block.times_s for block in blocks)]),
            np.concatenate([np.empty(0), *(block.values for block in blocks)]),
        )

    def iter_blocks(
        self, channel: str, first: int = 0, stop: int = _MAX_WINDOW_INDEX
    ) -> Iterator[SampleBlock]:
        """Yield the samples of each received window in order. The arguments are as for `signal`."""
        info = self.all_channels.get(channel)
        if info is None:
            raise SettingsError(
                f"{self.path} has no channel {channel!r}; use {' or '.join(self.all_channels)}."
            )
        for window, start_s, bits, code_bytes in self.queries.iter_samples(channel, first, stop):
            codes = np.frombuffer(code_bytes, schema.get_code_dtype(bits)).astype(np.int32)
            yield SampleBlock(window, start_s, codes, bits, info)

    def follow(
        self, first: int = 0, poll_s: float = 0.2, *, samples: bool = False
    ) -> Iterator[dict[str, Any]]:
        """Yield the rows of `windows` as they are written, until the run ends.

        A row is yielded when its waveform arrives or its 8 s accounting interval ends.

        Args:
            first: Index of the first window.
            poll_s: Seconds between checks for new rows.
            samples: Add the key "samples" to each row: a `SampleBlock` for each channel that has
                arrived, by name.
        """
        while True:
            # Read before the query, so that rows committed just before the end are not skipped.
            is_live = self.live
            if rows := self.queries.list_complete_windows(first):
                first = rows[-1]["window"] + 1
                for row in rows:
                    yield row | {"samples": self._read_blocks(row["window"])} if samples else row
            elif is_live:
                time.sleep(poll_s)
            else:
                return

    def compute_summary(self, first: int = 0, regime: str | None = None) -> Summary:
        """Summarize the finished windows from index `first`, optionally of one `regime` only."""
        return self.queries.compute_summary(first, regime)

    def get_markers(self) -> list[Marker]:
        """Return the event markers in time order."""
        return self.queries.list_markers()

    def add_marker(self, text: str, at_s: TimeArgument | None = None) -> float:
        """Add an event marker, and return its time.

        Args:
            text: The marker's label.
            at_s: Seconds from the start of the run, a `datetime`, or text such as "1h5m" or
                "14:05:30"; None for the current time of a live run.

        Raises:
            SettingsError: `at_s` is invalid or before the start, is a clock time after the end,
                or is None and the run has ended.
        """
        if at_s is None:
            time_s = self._get_current_time_s()
        else:
            clock = self.clock
            time_s = clock.parse_time(at_s, "--at")
            clock.check_inside_run(at_s, "--at", self.live)
        if time_s < 0:
            raise SettingsError(
                f"--at must be 0 or more seconds from the start of the run, got {at_s}."
            )
        self.queries.insert_marker(Marker(time_s, text))
        return time_s

    def delete_marker(self, number: int) -> Marker:
        """Delete a marker, and return it.

        Args:
            number: Its position in `get_markers()`, counted from 1.

        Raises:
            SettingsError: There is no such marker.
        """
        markers = self.get_markers()
        if not 1 <= number <= len(markers):
            raise SettingsError(
                f"--delete {number} is not one of the {len(markers)} markers of {self.path}; see "
                "`pirlink mark RUN --list`."
            )
        self.queries.delete_marker(markers[number - 1])
        return markers[number - 1]

    def get_warnings(self) -> list[str]:
        """Return a message for each reason why the file may be incomplete."""
        if self.live or schema.is_closed(self.meta):
            return []
        name = self.path.name
        return [
            f"{name} was not closed: its writer was killed, or it was copied while being written. "
            f"If it was copied without {name}-wal, its last windows are absent."
        ]

    def list_input_files(self) -> list[Path]:
        """Return the possible paths of the recording and the other inputs of the run."""
        metadata = self.meta
        values = [metadata["settings"].get(name) for name in _FILE_SETTINGS]
        setting_paths = [value for value in values if isinstance(value, str) and Path(value).suffix]
        paths = [Path(path) for path in metadata.get("source_files", ())]
        # The run's working directory is not recorded, so try the likely ones.
        for directory in (Path(), self.path.parent):
            paths += [directory / path for path in setting_paths]
            # An empty list means a built-in source. Older files do not have the key.
            if metadata.get("source_files") != []:
                paths += list_source_files(directory / metadata["source"])
        return paths

    def _read_blocks(self, window: int) -> dict[str, SampleBlock]:
        return {
            channel: block
            for channel in self.all_channels
            for block in self.iter_blocks(channel, window, window + 1)
        }

    def _get_current_time_s(self) -> float:
        if not self.live:
            raise SettingsError(
                f"The run in {self.path} has ended; give the marker's time with --at."
            )
        start_time = self.start_time
        if start_time and self.meta["settings"]["source"] == "sensors":
            return time.time() - start_time.timestamp()
        return self.window_count * WINDOW_S


def build_data_frame(table: Table) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame.from_records(
        list(table.rows), columns=table.column_names, coerce_float=True
    )
