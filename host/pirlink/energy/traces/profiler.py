"""Reads and writes the .ppk2 files of Nordic's Power Profiler app."""

import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np

from pirlink.energy.traces.block import (
    UNKNOWN_LOGIC,
    CurrentBlock,
    check_current_range,
    format_overload_notice,
)
from pirlink.errors import OutputError, SourceError
from pirlink.models.cost_table import Origin
from pirlink.samples import (
    Float64Array,
    Int16Array,
    create_run_mask,
    find_true_runs,
    mask_overloads,
)

_SAMPLE_DTYPE = np.dtype([("microamps", "<f4"), ("logic", ">u2")])
_BLOCK_SAMPLES = 1 << 16
_MAX_METADATA_BYTES = 1 << 20
# The app stores a lost sample as this current, with every input low.
_PLACEHOLDER_A = 0.2e-6
# A run of this many placeholder values is always a loss.
_MIN_CERTAIN_LOSS_SAMPLES = 8
# The two-bit state of one input in a stored logic word.
_INPUT_LOW, _INPUT_HIGH, _INPUT_CHANGING = 1, 2, 3


class _SessionSettings(msgspec.Struct, rename="camel"):
    samples_per_second: Annotated[float, msgspec.Meta(gt=0, le=1e9)]
    # Only pirlink writes these two fields.
    origin: Origin = "measured"
    volts: float | None = None


class _Metadata(msgspec.Struct, rename="camel"):
    format_version: Literal[2]
    metadata: _SessionSettings


def mask_lost_samples(amps: Float64Array, logic: Int16Array) -> None:
    """Replace the app's placeholders for lost samples with NaN, in place."""
    is_placeholder = (np.abs(amps - _PLACEHOLDER_A) < 1e-13) & (logic <= 0)
    if not is_placeholder.any():
        return
    starts, stops = find_true_runs(is_placeholder)
    # A board that sleeps below 1 µA occasionally measures the same value.
    neighbors = np.where(starts > 0, starts - 1, np.minimum(stops, len(amps) - 1))
    is_asleep = (amps[neighbors] < 1e-6) & (logic[neighbors] <= 0)
    is_lost = (stops - starts >= _MIN_CERTAIN_LOSS_SAMPLES) | ~is_asleep
    amps[create_run_mask(starts[is_lost], stops[is_lost], len(amps))] = np.nan


@cache
def _build_logic_table() -> Int16Array:
    """Return the logic value of each of the 65,536 stored words."""
    states = np.arange(1 << 16)[:, None] >> 2 * np.arange(8) & 3
    values = (states == _INPUT_HIGH) @ (1 << np.arange(8))
    values[(states == _INPUT_CHANGING).any(axis=1)] = values[0] = UNKNOWN_LOGIC
    return np.asarray(values, np.int16)


class ProfilerReader:
    """Reads a .ppk2 file: a ZIP archive of metadata.json and session.raw."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.notices: list[str] = []
        with self._open_archive() as archive, archive.open("metadata.json") as member:
            metadata_json = member.read(_MAX_METADATA_BYTES)
            settings = msgspec.json.decode(metadata_json, type=_Metadata).metadata
        self.origin, self.volts = settings.origin, settings.volts
        self._step_s = 1 / settings.samples_per_second

    def read_blocks(self) -> Iterator[CurrentBlock]:
        overload_count = 0
        with self._open_archive() as archive, archive.open("session.raw") as member:
            while data := member.read(_BLOCK_SAMPLES * _SAMPLE_DTYPE.itemsize):
                sample_count, extra_bytes = divmod(len(data), _SAMPLE_DTYPE.itemsize)
                if extra_bytes:
                    self.notices.append("The file ends inside a sample, so it may be truncated.")
                samples = np.frombuffer(data, _SAMPLE_DTYPE, sample_count)
                microamps = samples["microamps"].astype(np.float64)
                overload_count += mask_overloads(microamps)
                amps = microamps * 1e-6
                check_current_range(amps, lambda _: str(self._path))
                logic = _build_logic_table().take(samples["logic"])
                mask_lost_samples(amps, logic)
                yield CurrentBlock(amps, logic, self._step_s)
        if overload_count:
            self.notices.append(format_overload_notice(overload_count))

    @contextmanager
    def _open_archive(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self._path) as archive:
                yield archive
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise SourceError(
                f"{self._path} is truncated, corrupt or not a .ppk2 file; copy or save it again."
            ) from error
        except (KeyError, msgspec.DecodeError, RuntimeError) as error:
            raise SourceError(
                f"{self._path} is not a .ppk2 file of format 2 ({error.args[0]}); "
                "export it from the Power Profiler as CSV."
            ) from error


@contextmanager
def open_profiler_writer(
    path: Path, rate_hz: int, volts: float, origin: Origin
) -> Iterator[Callable[[CurrentBlock], None]]:
    """Create a .ppk2 file, and yield a function that appends a block to it."""
    inputs = np.arange(8)
    states = _INPUT_LOW + (np.arange(256)[:, None] >> inputs & 1)
    # Indexed by logic value, so UNKNOWN_LOGIC selects the final 0.
    logic_words = np.append(states @ (1 << 2 * inputs), 0)
    metadata = _Metadata(2, _SessionSettings(rate_hz, origin, volts))

    def append_block(block: CurrentBlock) -> None:
        samples = np.empty(len(block.amps), _SAMPLE_DTYPE)
        samples["microamps"] = block.amps * 1e6
        samples["logic"] = logic_words[block.logic]
        repeat_counts = np.rint(block.get_durations_s() * rate_hz).astype(np.intp)
        member.write(np.repeat(samples, repeat_counts).tobytes())

    try:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("metadata.json", msgspec.json.encode(metadata))
            with archive.open("session.raw", "w", force_zip64=True) as member:
                yield append_block
    except OSError as error:
        raise OutputError(f"Cannot write {path} ({error}); choose another path.") from error
