"""The format-independent form of a recording: signals with random access, and a reference."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pirlink.errors import PirlinkError, SourceError
from pirlink.samples import WINDOW_S, Float64Array

# Maps a start index and an exclusive stop index to values, with NaN for a missing value.
RangeReader = Callable[[int, int], Float64Array]
# Maps a first window index and a window count to heart rates in bpm, with NaN if unknown.
HeartRateReference = Callable[[int, int], Float64Array]

MIN_RATE_HZ = 20
MAX_RATE_HZ = 32_000
MAX_DURATION_DAYS = 14
DAY_S = 86_400


class ChannelLabel(NamedTuple):
    """A channel's name and unit, and its sensor type if the format stores that separately."""

    name: str
    unit: str = ""
    sensor: str = ""


class QuantizationGrid(NamedTuple):
    """A channel's native resolution: each value is `origin` plus an integer multiple of `step`."""

    step: float
    origin: float = 0.0


@dataclass(frozen=True)
class SignalReader:
    """Random access to one channel's uniformly sampled physical values."""

    label: ChannelLabel
    rate_hz: float
    sample_count: int
    read_range: RangeReader
    grid: QuantizationGrid | None


@dataclass(frozen=True)
class Recording:
    """The selected channels of a file, as every format's reader returns them."""

    ecg: SignalReader | None
    ppg: SignalReader | None
    start_time: datetime | None = None
    reference: HeartRateReference | None = None
    notices: tuple[str, ...] = ()
    # The X, Y and Z axes, or empty.
    accel: tuple[SignalReader, ...] = ()
    markers: tuple[tuple[float, str], ...] = ()


def check_sample_rate(subject: str, rate_hz: float) -> None:
    """Raise SourceError, naming `subject`, if `rate_hz` is outside the supported range."""
    if not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
        raise SourceError(
            f"{subject} has a rate of {rate_hz:g} Hz; give a waveform sampled at "
            f"{MIN_RATE_HZ} to {MAX_RATE_HZ:,} Hz."
        )


def check_duration(subject: str, duration_s: float) -> None:
    """Raise SourceError, naming `subject`, if `duration_s` exceeds MAX_DURATION_DAYS."""
    if (days := duration_s / DAY_S) > MAX_DURATION_DAYS:
        raise SourceError(
            f"{subject} spans {days:,.1f} days and the limit is {MAX_DURATION_DAYS}; split the "
            "recording."
        )


def compute_window_heart_rates(
    beat_times_s: Float64Array, first_window: int, window_count: int
) -> Float64Array:
    """Return 60 over each window's mean beat interval, in bpm; NaN with fewer than two beats."""
    edges_s = np.arange(first_window, first_window + window_count + 1) * WINDOW_S
    first_beats = np.searchsorted(beat_times_s, edges_s)
    interval_counts = np.diff(first_beats) - 1
    valid = np.flatnonzero(interval_counts > 0)
    spans_s = beat_times_s[first_beats[valid + 1] - 1] - beat_times_s[first_beats[valid]]
    rates_bpm = np.full(window_count, np.nan)
    rates_bpm[valid] = 60 * interval_counts[valid] / spans_s
    return rates_bpm


def create_monitor_reference(times_s: Float64Array, rates_bpm: Float64Array) -> HeartRateReference:
    """Average a bedside monitor's heart rate over each window, ignoring readings of 0 or NaN."""
    is_valid = (rates_bpm > 0) & (times_s >= 0)
    window_indices = (times_s[is_valid] // WINDOW_S).astype(np.intp)
    readings_bpm = rates_bpm[is_valid]

    def compute_means(first_window: int, window_count: int) -> Float64Array:
        offsets = window_indices - first_window
        is_in_range = (offsets >= 0) & (offsets < window_count)
        totals = np.bincount(offsets[is_in_range], readings_bpm[is_in_range], window_count)
        counts = np.bincount(offsets[is_in_range], minlength=window_count)
        return np.where(counts > 0, totals / np.maximum(counts, 1), np.nan)

    return compute_means


@contextmanager
def translate_format_errors(path: Path) -> Iterator[None]:
    """Convert the exceptions that a format's library raises for a malformed file to SourceError.

    The library's warnings are suppressed. A reader reports what matters as a notice.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except FileNotFoundError as error:
        raise SourceError(
            f"{path.name} needs {Path(error.filename or '').name}, which is not in its directory; "
            "copy the whole record."
        ) from error
    except (PirlinkError, OSError):
        raise
    except Exception as error:  # The libraries define no exception type for malformed input.
        raise SourceError(
            f"{path.name} or its data is corrupt or truncated ({error}); copy the record again."
        ) from error
