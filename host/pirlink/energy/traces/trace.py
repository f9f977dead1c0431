"""Reduces a stream of current samples to totals, phases and energy trials."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from pirlink.energy.traces.block import UNKNOWN_LOGIC, CurrentBlock
from pirlink.energy.traces.markers import (
    CHARGE_COLUMN,
    ELAPSED_COLUMN,
    MEASURED_COLUMN,
    PROFILE_STEP_S,
    EnergyTrial,
    RunAccumulator,
    TrialDetector,
    find_run_starts,
)
from pirlink.energy.traces.overview import TraceOverview
from pirlink.errors import SourceError
from pirlink.samples import BoolArray, Float64Array, Int16Array


@dataclass(frozen=True)
class Phase:
    """The totals of the `count` intervals in which the logic inputs equaled `marker`."""

    marker: int
    count: int
    duration_s: float
    charge_c: float


@dataclass(frozen=True)
class CurrentTrace:
    """The summary of a trace.

    `charge_c` includes lost time, at the mean current of its phase, or of the whole trace if its
    phase is unknown.
    """

    duration_s: float
    step_s: float
    charge_c: float
    lost_s: float
    gap_count: int
    phases: list[Phase]
    trials: list[EnergyTrial]
    incomplete_trial_count: int
    overview: TraceOverview

    @property
    def lost_sample_count(self) -> int:
        return round(self.lost_s / self.step_s)


class TraceBuilder:
    """Accumulates blocks into a `CurrentTrace` in bounded memory."""

    def __init__(self) -> None:
        self._totals = np.zeros(3)
        self._step_s = 0.0
        self._gap_count = 0
        self._is_in_gap = False
        self._runs = RunAccumulator()
        # Indexed by logic value, so UNKNOWN_LOGIC selects the last row.
        self._phase_sums = np.zeros((257, 3))
        self._phase_counts = np.zeros(257, np.int64)
        self._trial_detector = TrialDetector()
        self._overview: TraceOverview | None = None

    def add_block(self, block: CurrentBlock) -> None:
        sample_count = len(block.amps)
        if not sample_count:
            return
        self._step_s = block.step_s
        is_lost = np.isnan(block.amps)
        self._gap_count += int(np.count_nonzero(is_lost[1:] > is_lost[:-1]))
        self._gap_count += int(is_lost[0] and not self._is_in_gap)
        self._is_in_gap = bool(is_lost[-1])
        cumulative_sums = self._accumulate_sums(block, is_lost)

        logic = block.logic
        if is_lost.any():
            logic = np.where(is_lost, np.int16(UNKNOWN_LOGIC), logic)
        starts = find_run_starts(logic)
        sums = np.diff(cumulative_sums[:, np.append(starts, sample_count)]).T
        self._add_to_phases(*self._runs.add_segments(logic[starts], sums))
        # Keep about two points per profile step, if the sample rate is high enough for a profile.
        if samples_per_step := int(PROFILE_STEP_S / block.step_s * 1.01):
            indices = np.arange(0, sample_count, max(1, samples_per_step // 2))
            self._trial_detector.add_history(cumulative_sums[:, np.append(indices, sample_count)])
        self._trial_detector.add_segments(logic[starts], sums)
        self._overview = self._overview or TraceOverview(block.step_s)
        self._overview.add_samples(cumulative_sums, block.amps)

    def build_trace(self) -> CurrentTrace:
        """Return the summary, after the last block. Raises SourceError if there is no reading."""
        duration_s, measured_s, charge_c = self._totals.tolist()
        if self._overview is None or measured_s == 0:
            raise SourceError("The trace has no readings of current; record it again.")
        self._add_to_phases(*self._runs.get_pending_runs())
        self._trial_detector.flush_runs()
        *known_sums, unknown_sums = self._phase_sums.tolist()
        phases = [
            Phase(marker, int(self._phase_counts[marker]), phase_s, phase_c * phase_s / reading_s)
            for marker, (phase_s, reading_s, phase_c) in enumerate(known_sums)
            if reading_s > 0
        ]
        unknown_lost_s = unknown_sums[ELAPSED_COLUMN] - unknown_sums[MEASURED_COLUMN]
        unknown_charge_c = unknown_sums[CHARGE_COLUMN] + unknown_lost_s * charge_c / measured_s
        return CurrentTrace(
            duration_s=duration_s,
            step_s=self._step_s,
            charge_c=sum(phase.charge_c for phase in phases) + unknown_charge_c,
            lost_s=duration_s - measured_s if self._gap_count else 0.0,
            gap_count=self._gap_count,
            phases=phases,
            trials=self._trial_detector.trials,
            incomplete_trial_count=self._trial_detector.incomplete_count,
            overview=self._overview,
        )

    def _accumulate_sums(self, block: CurrentBlock, is_lost: BoolArray) -> Float64Array:
        """Update the totals, and return their values before each sample and after the last."""
        sums = np.empty((3, len(is_lost) + 1))
        sums[:, 0] = 0
        sums[ELAPSED_COLUMN, 1:] = sums[MEASURED_COLUMN, 1:] = block.get_durations_s()
        np.multiply(block.amps, sums[ELAPSED_COLUMN, 1:], out=sums[CHARGE_COLUMN, 1:])
        sums[MEASURED_COLUMN:, np.flatnonzero(is_lost) + 1] = 0
        np.cumsum(sums, axis=1, out=sums)
        sums += self._totals[:, None]
        self._totals = sums[:, -1].copy()
        return sums

    def _add_to_phases(self, logic: Int16Array, sums: Float64Array) -> None:
        np.add.at(self._phase_sums, logic, sums)
        np.add.at(self._phase_counts, logic, 1)


def reduce_blocks(blocks: Iterable[CurrentBlock]) -> CurrentTrace:
    builder = TraceBuilder()
    for block in blocks:
        builder.add_block(block)
    return builder.build_trace()
