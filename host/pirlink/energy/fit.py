"""Fits the costs to the energy trials by least squares."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from pirlink.energy.traces.markers import LARGE_BURST_MARKERS, EnergyTrial
from pirlink.models.cost_table import CostEstimate, Origin
from pirnode import energy_trials

COST_NAME_BY_MARKER = {
    energy_trials.RADIO_OFF: "radio_off_w",
    energy_trials.CONNECTED: "idle_w",
    **dict.fromkeys(range(energy_trials.FIRST_BURST, energy_trials.FIRST_FEEDBACK), "packet_j"),
    **dict.fromkeys(range(energy_trials.FIRST_FEEDBACK, energy_trials.ASSESS), "feedback_j"),
    energy_trials.ASSESS: "assess_j",
    energy_trials.DECIDE: "decide_j",
    energy_trials.COMPRESS: "compress_j",
    energy_trials.SEAL: "seal_byte_j",
    energy_trials.ENCODE: "byte_multiply_j",
    **dict.fromkeys(LARGE_BURST_MARKERS, "large_packet_j"),
    energy_trials.ASLEEP: "sleep_w",
}
FITTED_COST_NAMES = tuple(dict.fromkeys(COST_NAME_BY_MARKER.values()))
_MIN_TRIAL_COUNT = 3
# Relative systematic error from the meter's range switches, which the residuals cannot show.
# The value was chosen on the simulated meter.
_RANGE_SWITCH_ERROR = 0.005


def fit_costs(
    trials: Sequence[EnergyTrial], volts: float, origin: Origin
) -> dict[str, CostEstimate]:
    """Fit `energy = idle power x duration + cost x count` over all trials.

    The variance grows with a burst's length, so the intervals use heteroscedasticity-consistent
    (HC3) standard errors (MacKinnon and White, 1985), with Welch-Satterthwaite degrees of freedom.

    Args:
        trials: The completed trials of a trace.
        volts: Supply voltage.
        origin: The label for the estimates.

    Returns:
        An estimate with a 95 % interval for each cost that has at least three trials, by name.
        Empty if `idle_w` has fewer.
    """
    trial_counts = Counter(COST_NAME_BY_MARKER[trial.marker] for trial in trials)
    names = [name for name in FITTED_COST_NAMES if trial_counts[name] >= _MIN_TRIAL_COUNT]
    if "idle_w" not in names:
        return {}
    trials = [trial for trial in trials if COST_NAME_BY_MARKER[trial.marker] in names]
    design = np.array([[_get_regressors(trial).get(name, 0) for name in names] for trial in trials])
    joules = volts * np.array([trial.charge_c for trial in trials])
    # The columns span six orders of magnitude, so normalize them before inverting.
    column_scales = design.max(axis=0)
    weights = np.linalg.pinv(design / column_scales) / column_scales[:, None]
    values = weights @ joules

    leverage = np.einsum("ij,ji->i", design, weights)
    residuals = (joules - design @ values) / (1 - leverage)
    standard_errors = np.sqrt(weights**2 @ residuals**2)
    degrees_of_freedom = (weights**2).sum(axis=1) ** 2 / (weights**4).sum(axis=1)
    random_margins = stdtrit(degrees_of_freedom, 0.975) * standard_errors
    margins = np.hypot(random_margins, _RANGE_SWITCH_ERROR * values)
    return {
        name: CostEstimate(max(0.0, value), origin, (value - margin, value + margin))
        for name, value, margin in zip(names, values.tolist(), margins.tolist(), strict=True)
    }


def count_units_per_repeat(marker: int) -> int:
    """Return how many times one repetition of the trial `marker` incurs its cost."""
    generation_bytes = energy_trials.SOURCE_SYMBOL_COUNT * energy_trials.SYMBOL_BYTES
    return {
        energy_trials.SEAL: generation_bytes,
        energy_trials.ENCODE: generation_bytes * energy_trials.REPAIR_SYMBOL_COUNT,
    }.get(marker, 1)


def _get_regressors(trial: EnergyTrial) -> dict[str, float]:
    """Return the non-zero entries of the trial's row of the design matrix, by cost name."""
    if trial.marker in (energy_trials.RADIO_OFF, energy_trials.ASLEEP):
        return {COST_NAME_BY_MARKER[trial.marker]: trial.duration_s}
    unit_count = energy_trials.REPEAT_COUNTS[trial.marker] * count_units_per_repeat(trial.marker)
    return {COST_NAME_BY_MARKER[trial.marker]: unit_count} | {"idle_w": trial.duration_s}
