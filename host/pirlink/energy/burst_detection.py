"""Detects BLE connection events in a trace by their period, as a cross-check of the fit.

An amplitude threshold would fail: the CPU and an LED together draw as much as the radio.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pirlink.energy.traces.markers import PROFILE_STEP_S, EnergyTrial
from pirlink.samples import BoolArray, Float64Array
from pirnode import energy_trials

# BLE connection intervals are multiples of 1.25 ms.
_CANDIDATE_INTERVALS_S = np.arange(6, 101) * 1.25e-3
# A 1 ms moving average suppresses the LED pulses and the CPU's tick.
_SMOOTHING_SAMPLE_COUNT = round(1e-3 / PROFILE_STEP_S)
# An event spans 1 ms before its rising edge to 5 ms after; the stack limits it to 3.75 ms.
_PRE_EVENT_SAMPLE_COUNT = round(1e-3 / PROFILE_STEP_S)
_EVENT_SAMPLE_COUNT = _PRE_EVENT_SAMPLE_COUNT + round(5e-3 / PROFILE_STEP_S)
# The MAX30102's pulses are the strongest periodic current if peripheral latency skips the events.
_LED_PERIOD_S = 10e-3
_MIN_EVENT_A = 0.3e-3
_MIN_RELATIVE_PEAK = 0.7
_MAX_SEARCH_TRIAL_COUNT = 4


@dataclass(frozen=True)
class RadioEstimate:
    """The radio's activity, estimated from the connection events alone.

    Attributes:
        interval_s: The connection interval.
        empty_event_j: Energy of an event with no data.
        packet_j: Energy per packet within events. The fit also counts CPU time outside them.
    """

    interval_s: float
    empty_event_j: float
    packet_j: float


def estimate_radio_energy(trials: Sequence[EnergyTrial], volts: float) -> RadioEstimate | None:
    """Regress the energy within connection events on the numbers of events and packets.

    Returns:
        None if the trace's sample rate or bandwidth is too low to show the events.
    """
    profiles = [
        (energy_trials.REPEAT_COUNTS[trial.marker], trial.amps)
        for trial in trials
        if trial.amps is not None
    ]
    idle_profiles = [amps for packet_count, amps in profiles if not packet_count]
    if not 0 < len(idle_profiles) < len(profiles):
        return None
    interval_s = _find_connection_interval(idle_profiles)
    if interval_s is None:
        return None
    baseline_a = np.mean(
        [amps[~_compute_event_mask(amps, interval_s)].mean() for amps in idle_profiles]
    )
    design = [
        (len(amps) * PROFILE_STEP_S / interval_s, packet_count) for packet_count, amps in profiles
    ]
    joules = [
        volts * PROFILE_STEP_S * (amps[_compute_event_mask(amps, interval_s)] - baseline_a).sum()
        for _, amps in profiles
    ]
    empty_event_j, packet_j = np.linalg.lstsq(np.array(design), np.array(joules))[0].tolist()
    return RadioEstimate(interval_s, empty_event_j, packet_j)


def _find_connection_interval(idle_profiles: Sequence[Float64Array]) -> float | None:
    smoothed_profiles = [_smooth_current(amps) for amps in idle_profiles[:_MAX_SEARCH_TRIAL_COUNT]]
    peaks_a = np.array(
        [
            np.median([_fold_by_period(amps, interval_s).max() for amps in smoothed_profiles])
            for interval_s in _CANDIDATE_INTERVALS_S
        ]
    )
    if peaks_a.max() < _MIN_EVENT_A:
        return None
    # Multiples of the true interval also show a peak, so take the shortest strong candidate.
    interval_s = _CANDIDATE_INTERVALS_S[np.argmax(peaks_a > _MIN_RELATIVE_PEAK * peaks_a.max())]
    return None if np.isclose(interval_s, _LED_PERIOD_S) else float(interval_s)


def _compute_event_mask(amps: Float64Array, interval_s: float) -> BoolArray:
    """Return whether each sample lies within a connection event."""
    cycle = _fold_by_period(_smooth_current(amps), interval_s)
    peak_index = int(cycle.argmax())
    # The rising edge is the last sample before the peak that is below half of its height.
    backwards_from_peak = np.roll(cycle, -peak_index - 1)[::-1]
    half_height_a = (cycle[peak_index] + cycle.min()) / 2
    edge_index = peak_index - int(np.argmax(backwards_from_peak < half_height_a))
    offsets = np.arange(len(amps)) - edge_index + _PRE_EVENT_SAMPLE_COUNT
    return np.asarray(offsets % (interval_s / PROFILE_STEP_S) < _EVENT_SAMPLE_COUNT)


def _smooth_current(amps: Float64Array) -> Float64Array:
    kernel = np.ones(_SMOOTHING_SAMPLE_COUNT) / _SMOOTHING_SAMPLE_COUNT
    return np.convolve(amps - np.median(amps), kernel, "same")


def _fold_by_period(amps: Float64Array, interval_s: float) -> Float64Array:
    """Return the 20th percentile at each phase of the period, which keeps only periodic current."""
    period = interval_s / PROFILE_STEP_S
    starts = np.rint(np.arange(len(amps) // period - 1) * period).astype(np.intp)
    cycles = amps[starts[:, None] + np.arange(int(period))]
    return np.asarray(np.sort(cycles, axis=0)[len(cycles) // 5])
