"""Sample types, constants and array helpers that all host packages share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pirnode.window import ACCEL_BITS, ACCEL_CODES_PER_G, ACCEL_ZERO, WINDOW_MS

BoolArray = NDArray[np.bool_]
Float32Array = NDArray[np.float32]
Float64Array = NDArray[np.float64]
IndexArray = NDArray[np.intp]
Int16Array = NDArray[np.int16]
Int64Array = NDArray[np.int64]
ObjectArray = NDArray[np.object_]
UInt32Array = NDArray[np.uint32]
# ADC codes from 0 to 2**bits - 1, with pirnode.window.MISSING for a missing sample.
CodeArray = NDArray[np.int32]

WINDOW_S = WINDOW_MS / 1000
# NumPy's hypergeometric sampler, which the source `paper` uses, needs a total below 1e9.
MAX_WINDOWS = 999_999_999
# Magnitudes from here up are markers, not measurements: SCPI instruments write 9.9e37 for an
# overload and 9.91e37 for NaN, and other programs write the largest float.
OVERLOAD_THRESHOLD = 1e30


@dataclass(frozen=True)
class ChannelInfo:
    """A channel's name and scale. Its physical value is `offset + step * code`, in `unit`."""

    name: str
    unit: str
    bits: int
    step: float
    offset: float


# The accelerometer's axes, by channel name. Their scale is the same for every source.
ACCEL_CHANNELS = {
    f"accel_{axis.lower()}": ChannelInfo(
        f"ACC_{axis}", "g", ACCEL_BITS, 1 / ACCEL_CODES_PER_G, -ACCEL_ZERO / ACCEL_CODES_PER_G
    )
    for axis in "XYZ"
}


@dataclass(frozen=True)
class SourceWindow:
    """One 8 s window at 125 Hz. The node receives only `ecg`, `ppg` and `accel`.

    Attributes:
        ecg: The ECG's codes, or None if the source has no ECG.
        ppg: The PPG's codes, or None if the source has no PPG.
        reference_bpm: The ground-truth heart rate, if known.
        regime: The noise regime of a synthetic window.
        is_ecg_absent: Whether `ecg` is the noise that simulates a detached sensor.
        is_ppg_absent: The same for `ppg`.
        accel: Acceleration codes at 25 Hz, one row for each of `ACCEL_CHANNELS`; or None.
    """

    ecg: CodeArray | None
    ppg: CodeArray | None
    reference_bpm: float | None = None
    regime: str | None = None
    is_ecg_absent: bool = False
    is_ppg_absent: bool = False
    accel: CodeArray | None = None


@dataclass(frozen=True)
class Source:
    """A repeatable sequence of windows.

    Attributes:
        name: The name of a built-in source, or the path of a recording.
        ecg: The ECG's scale, or None if the source has no ECG.
        ppg: The PPG's scale, or None if the source has no PPG.
        window_count: The number of windows that `windows()` yields.
        windows: Returns a new iterator from window 0, which uses bounded memory.
        start_time: The time of the first sample, if known.
        has_independent_windows: True for `paper`, whose windows are not consecutive. The node may
            then omit a sensor that it classifies as absent.
        notices: Messages for the user, such as the selected channels or a clipped sample count.
        has_accel: Whether the windows include acceleration.
        markers: The time in seconds and the text of each event that the recording annotates.
    """

    name: str
    ecg: ChannelInfo | None
    ppg: ChannelInfo | None
    window_count: int
    windows: Callable[[], Iterator[SourceWindow]]
    start_time: datetime | None = None
    has_independent_windows: bool = False
    notices: tuple[str, ...] = ()
    has_accel: bool = False
    markers: tuple[tuple[float, str], ...] = ()


def find_true_runs(flags: NDArray[Any]) -> tuple[IndexArray, IndexArray]:
    """Return the start indices and the exclusive stop indices of the runs of True in `flags`."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return edges[::2], edges[1::2]


def create_run_mask(starts: IndexArray, stops: IndexArray, length: int) -> BoolArray:
    """Return `length` flags that are True inside the runs; the inverse of `find_true_runs`."""
    toggles = np.zeros(length + 1, np.bool_)
    toggles[starts] = toggles[stops] = True
    return np.logical_xor.accumulate(toggles[:-1])


def mask_overloads(values: Float64Array) -> int:
    """Replace overload values and infinities with NaN in place, and return the overload count."""
    is_invalid = np.abs(values) >= OVERLOAD_THRESHOLD
    overload_count = int(np.isfinite(values[is_invalid]).sum())
    values[is_invalid] = np.nan
    return overload_count
