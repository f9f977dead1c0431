"""Segments a trace by its logic inputs, and extracts the energy trials that the node marked."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pirlink.energy.traces.block import UNKNOWN_LOGIC
from pirlink.samples import Float64Array, IndexArray, Int16Array
from pirnode import energy_trials

# The three sums over a set of samples: elapsed time (s), time with a reading (s), and charge (C).
ELAPSED_COLUMN, MEASURED_COLUMN, CHARGE_COLUMN = range(3)

LARGE_BURST_MARKERS = range(energy_trials.FIRST_LARGE_BURST, energy_trials.TRIAL_LIMIT)

# The resolution of a trial's current profile.
PROFILE_STEP_S = 100e-6
# The marker pins switch one at a time, so shorter runs are transitions between two markers.
_SETTLING_S = 4e-3
_MIN_TRIAL_S = 0.4
_MAX_TRIAL_S = 12.0
_MAX_LOST_FRACTION = 0.002
_MAX_TRIAL_COUNT = 5000
_MAX_PROFILE_COUNT = 300


def find_run_starts(codes: Int16Array) -> IndexArray:
    """Return the index at which each run of equal codes starts."""
    return np.append(0, np.flatnonzero(codes[1:] != codes[:-1]) + 1)


class RunAccumulator:
    """Merges segments into runs of one code. A gap between equal codes joins their run."""

    def __init__(self) -> None:
        self._codes: Int16Array = np.empty(0, np.int16)
        self._sums: Float64Array = np.empty((0, 3))

    def add_segments(
        self, codes: Int16Array, sums: Float64Array
    ) -> tuple[Int16Array, Float64Array]:
        """Add one code and one row of sums per segment, and return the completed runs."""
        codes, sums = _merge_runs(np.append(self._codes, codes), np.vstack([self._sums, sums]))
        before_gap = np.flatnonzero((codes[1:-1] == UNKNOWN_LOGIC) & (codes[:-2] == codes[2:]))
        codes[before_gap + 1] = codes[before_gap]
        codes, sums = _merge_runs(codes, sums)
        # The next segment may extend the last run, or bridge it if it is a gap.
        self._codes, self._sums = codes[-2:], sums[-2:]
        return codes[:-2], sums[:-2]

    def get_pending_runs(self) -> tuple[Int16Array, Float64Array]:
        return self._codes, self._sums


def _merge_runs(codes: Int16Array, sums: Float64Array) -> tuple[Int16Array, Float64Array]:
    starts = find_run_starts(codes)
    return codes[starts], np.add.reduceat(sums, starts)


@dataclass(frozen=True)
class EnergyTrial:
    """One energy trial that the node marked as completed."""

    marker: int
    start_s: float
    duration_s: float
    charge_c: float
    # The current per PROFILE_STEP_S, for a burst or an idle connection in a fast enough trace.
    amps: Float64Array | None


class _MarkerRun(NamedTuple):
    marker: int
    start_s: float
    sums: Float64Array


class TrialDetector:
    """Detects the energy trials in the runs of the four marker inputs.

    Attributes:
        trials: The usable trials, in order.
        incomplete_count: The number of completed trials that lost too many samples.
    """

    def __init__(self) -> None:
        self.trials: list[EnergyTrial] = []
        self.incomplete_count = 0
        self._runs = RunAccumulator()
        self._elapsed_s = 0.0
        self._recent_runs: deque[_MarkerRun] = deque(maxlen=3)
        self._history: deque[Float64Array] = deque()

    def add_history(self, cumulative_sums: Float64Array) -> None:
        """Keep a block's cumulative sums, of shape (3, samples), for _MAX_TRIAL_S."""
        self._history.append(cumulative_sums)
        oldest_s = cumulative_sums[ELAPSED_COLUMN, 0] - _MAX_TRIAL_S
        while self._history[0][ELAPSED_COLUMN, -1] < oldest_s:
            self._history.popleft()

    def add_segments(self, logic: Int16Array, sums: Float64Array) -> None:
        markers = np.where(logic == UNKNOWN_LOGIC, logic, logic & energy_trials.DONE)
        self._process_runs(*self._runs.add_segments(markers, sums))

    def flush_runs(self) -> None:
        self._process_runs(*self._runs.get_pending_runs())

    def _process_runs(self, markers: Int16Array, sums: Float64Array) -> None:
        starts_s = self._elapsed_s + np.append(0, np.cumsum(sums[:, ELAPSED_COLUMN]))
        self._elapsed_s = float(starts_s[-1])
        is_stable = (sums[:, ELAPSED_COLUMN] >= _SETTLING_S) & (markers != UNKNOWN_LOGIC)
        for index in np.flatnonzero(is_stable):
            run = _MarkerRun(int(markers[index]), float(starts_s[index]), sums[index])
            self._recent_runs.append(run)
            if len(self._recent_runs) == 3 and len(self.trials) < _MAX_TRIAL_COUNT:
                self._detect_trial(*self._recent_runs)

    def _detect_trial(self, previous: _MarkerRun, run: _MarkerRun, following: _MarkerRun) -> None:
        """Record `run` as a trial if it follows PREFIX or a trial's end, and it completed."""
        if following.marker != energy_trials.DONE or not 0 < run.marker < energy_trials.ABORTED:
            return
        marker = run.marker
        if previous.marker == energy_trials.PREFIX:
            marker += energy_trials.EXTENDED
            if marker not in (energy_trials.ASLEEP, *LARGE_BURST_MARKERS):
                return
        elif previous.marker not in (energy_trials.DONE, energy_trials.ABORTED):
            return
        duration_s, measured_s, charge_c = run.sums.tolist()
        # The duration limits reject other uses of the logic inputs.
        if not _MIN_TRIAL_S < duration_s < _MAX_TRIAL_S:
            return
        # Time outside the three runs could contain an undetected edge.
        unassigned_s = (
            following.start_s - previous.start_s - previous.sums[ELAPSED_COLUMN] - duration_s
        )
        if unassigned_s > _SETTLING_S or duration_s - measured_s > _MAX_LOST_FRACTION * duration_s:
            self.incomplete_count += 1
            return
        amps = None
        is_transmit_trial = energy_trials.CONNECTED <= marker < energy_trials.FIRST_FEEDBACK
        if is_transmit_trial and len(self.trials) < _MAX_PROFILE_COUNT:
            amps = self._compute_profile(run.start_s, duration_s)
        charge_c = charge_c * duration_s / measured_s
        self.trials.append(EnergyTrial(marker, run.start_s, duration_s, charge_c, amps))

    def _compute_profile(self, start_s: float, duration_s: float) -> Float64Array | None:
        """Return the mean current per PROFILE_STEP_S, or None if the history starts too late."""
        blocks = [block for block in self._history if block[ELAPSED_COLUMN, -1] > start_s]
        if not blocks or blocks[0][ELAPSED_COLUMN, 0] > start_s + PROFILE_STEP_S:
            return None
        times_s, *sums = np.hstack(blocks)
        edges_s = np.arange(start_s, start_s + duration_s, PROFILE_STEP_S)
        measured_s, charges_c = (np.diff(np.interp(edges_s, times_s, column)) for column in sums)
        # Fill lost time with the trial's mean current.
        charges_c += (PROFILE_STEP_S - measured_s) * charges_c.sum() / measured_s.sum()
        return np.asarray(charges_c / PROFILE_STEP_S)
