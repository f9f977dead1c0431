"""The block of samples that every power meter and trace reader produces."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pirlink.errors import SourceError
from pirlink.samples import Float64Array, Int16Array

# The logic value of a sample that was lost, or during which an input changed.
UNKNOWN_LOGIC = -1
# A larger reading is corrupt or has the wrong unit.
MAX_CURRENT_A = 1000


@dataclass(frozen=True)
class CurrentBlock:
    """Consecutive current samples.

    Attributes:
        amps: Each sample's current in A, or NaN if it was lost.
        logic: Each sample's inputs D0 to D7, with D0 in bit 0, or UNKNOWN_LOGIC.
        step_s: The nominal sampling period.
        durations_s: Each sample's duration, or None if all last `step_s`.
    """

    amps: Float64Array
    logic: Int16Array
    step_s: float
    durations_s: Float64Array | None = None

    def get_durations_s(self) -> Float64Array:
        if self.durations_s is None:
            return np.full(len(self.amps), self.step_s)
        return self.durations_s


def create_gap_block(duration_s: float, step_s: float) -> CurrentBlock:
    """Return a block that represents `duration_s` of lost samples."""
    logic = np.array([UNKNOWN_LOGIC], np.int16)
    return CurrentBlock(np.array([np.nan]), logic, step_s, np.array([duration_s]))


def check_current_range(amps: Float64Array, locate_sample: Callable[[int], str]) -> None:
    """Raise SourceError for a reading above MAX_CURRENT_A, at `locate_sample(index)`."""
    is_out_of_range = np.abs(amps) > MAX_CURRENT_A
    if is_out_of_range.any():
        index = int(is_out_of_range.argmax())
        raise SourceError(
            f"{locate_sample(index)}: the current is {amps[index]:g} A, above the limit of "
            f"{MAX_CURRENT_A:,} A; correct the value or its unit."
        )


def format_overload_notice(overload_count: int) -> str:
    return (
        f"Overload values counted as lost samples: {overload_count:,}. The current exceeded the "
        "meter's range there, so the energy is an underestimate; record with a larger range."
    )
