"""Computes a trace's totals and phases, and a cost table if it contains the energy trials."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

from pirlink.energy.burst_detection import RadioEstimate, estimate_radio_energy
from pirlink.energy.traces.markers import LARGE_BURST_MARKERS
from pirlink.energy.traces.trace import CurrentTrace, Phase
from pirlink.models.cost_table import CostEstimate, CostTable, Origin
from pirlink.models.costs import COULOMBS_PER_MAH, SECONDS_PER_DAY
from pirlink.models.nrf52840_costs import FRAME_BYTES, NRF52840_COSTS
from pirnode import energy_trials

logger = logging.getLogger(__name__)

_REQUIRED_COST_NAMES = ("packet_j", "feedback_j", "idle_w")
# The plausible fraction of the fitted `packet_j` that lies within connection events.
_MIN_RADIO_FRACTION = 0.25
_MAX_RADIO_FRACTION = 1.15
_LOGIC_INPUT_COUNT = 8
_TRIAL_NAME_BY_MARKER = {
    energy_trials.RADIO_OFF: "radio off",
    energy_trials.CONNECTED: "connected",
    **{
        marker: f"{energy_trials.REPEAT_COUNTS[marker]} packets "
        + ("sent" if marker < energy_trials.FIRST_FEEDBACK else "received")
        for marker in range(energy_trials.FIRST_BURST, energy_trials.ASSESS)
    },
    energy_trials.ASSESS: "assess",
    energy_trials.DECIDE: "decide",
    energy_trials.COMPRESS: "compress",
    energy_trials.SEAL: "seal",
    energy_trials.ENCODE: "encode",
    **{
        marker: f"{energy_trials.REPEAT_COUNTS[marker]} large packets sent"
        for marker in LARGE_BURST_MARKERS
    },
    energy_trials.ASLEEP: "asleep",
}


@dataclass(frozen=True)
class PhaseEnergy:
    """Totals over the `count` intervals in which the logic inputs read `marker` (D0 is bit 0)."""

    marker: int
    name: str
    count: int
    duration_s: float
    mean_current_a: float
    energy_j: float


@dataclass(frozen=True)
class TraceAnalysis:
    """The result of `measure_energy` and `import_trace`.

    Attributes:
        origin: "measured" or "simulated".
        volts: Supply voltage.
        duration_s: Length of the trace, including lost samples.
        mean_current_a: Mean current.
        energy_j: Total energy. Lost time counts at the mean current of its phase.
        sample_rate_hz: The meter's sample rate.
        lost_samples: Number of samples lost.
        gaps: Number of contiguous runs of lost samples.
        battery_days: Battery life at `mean_current_a`; None unless that is positive.
        phases: Totals per trial type if there is a `table`, otherwise per value of the inputs.
        table: The fitted costs; None if the trace lacks usable trials.
        radio: The cross-check from the connection events; None if they are not visible.
        notices: Warnings for the user.
        trace: The reduced trace, for plotting.
    """

    origin: Origin
    volts: float
    duration_s: float
    mean_current_a: float
    energy_j: float
    sample_rate_hz: float
    lost_samples: int
    gaps: int
    battery_days: float | None
    phases: list[PhaseEnergy]
    table: CostTable | None
    radio: RadioEstimate | None
    notices: list[str]
    trace: CurrentTrace = field(repr=False)


def analyze_trace(
    trace: CurrentTrace,
    volts: float,
    origin: Origin,
    battery_mah: float,
    notices: Sequence[str] = (),
) -> TraceAnalysis:
    """Analyze `trace`. `notices` from the trace's reader come first in the result's notices."""
    logger.debug("Analyzing %.1f s of current with %d trials", trace.duration_s, len(trace.trials))
    volts, battery_mah = float(volts), float(battery_mah)
    notices = [*notices, *_get_trace_warnings(trace)]
    table = _fit_table(trace, volts, origin, battery_mah, notices) if trace.trials else None
    radio = None
    if table:
        radio = estimate_radio_energy(trace.trials, volts)
        notices += _get_radio_warnings(table, radio)
    mean_current_a = trace.charge_c / trace.duration_s
    battery_c = battery_mah * COULOMBS_PER_MAH
    return TraceAnalysis(
        origin=origin,
        volts=volts,
        duration_s=trace.duration_s,
        mean_current_a=mean_current_a,
        energy_j=volts * trace.charge_c,
        sample_rate_hz=1 / trace.step_s,
        lost_samples=trace.lost_sample_count,
        gaps=trace.gap_count,
        battery_days=battery_c / mean_current_a / SECONDS_PER_DAY if mean_current_a > 0 else None,
        phases=_summarize_trials(trace, volts) if table else _summarize_inputs(trace, volts),
        table=table,
        radio=radio,
        notices=notices,
        trace=trace,
    )


def _summarize_trials(trace: CurrentTrace, volts: float) -> list[PhaseEnergy]:
    phases = []
    for marker, name in _TRIAL_NAME_BY_MARKER.items():
        if trials := [trial for trial in trace.trials if trial.marker == marker]:
            duration_s = sum(trial.duration_s for trial in trials)
            charge_c = sum(trial.charge_c for trial in trials)
            phase = Phase(marker, len(trials), duration_s, charge_c)
            phases.append(_compute_phase_energy(phase, name, volts))
    return phases


def _summarize_inputs(trace: CurrentTrace, volts: float) -> list[PhaseEnergy]:
    """Return one phase per value of the logic inputs, or none if the inputs are constant."""
    if len(trace.phases) <= 1:
        return []
    return [
        _compute_phase_energy(phase, _format_high_inputs(phase.marker), volts)
        for phase in trace.phases
    ]


def _compute_phase_energy(phase: Phase, name: str, volts: float) -> PhaseEnergy:
    return PhaseEnergy(
        marker=phase.marker,
        name=name,
        count=phase.count,
        duration_s=phase.duration_s,
        mean_current_a=phase.charge_c / phase.duration_s,
        energy_j=volts * phase.charge_c,
    )


def _format_high_inputs(marker: int) -> str:
    names = [f"D{pin}" for pin in range(_LOGIC_INPUT_COUNT) if marker >> pin & 1]
    return "+".join(names) or "all low"


def _fit_table(
    trace: CurrentTrace, volts: float, origin: Origin, battery_mah: float, notices: list[str]
) -> CostTable | None:
    """Return the fitted table, or None. Append the reason, or any warning, to `notices`."""
    # SciPy is slow to import, and a trace without trials does not need it.
    from pirlink.energy.fit import FITTED_COST_NAMES, fit_costs

    estimates = fit_costs(trace.trials, volts, origin)
    if missing_names := [name for name in _REQUIRED_COST_NAMES if name not in estimates]:
        notices.append(
            f"The trace has too few complete trials to fit {', '.join(missing_names)}; check the "
            "four marker wires, and record all of the trials."
        )
        return None
    packet_interval = estimates["packet_j"].ci95
    if not packet_interval or packet_interval[0] <= 0:
        notices.append(
            "The fitted packet_j is not significantly above 0; disconnect the board's USB cable, "
            "so that all of its supply current passes through the meter."
        )
        return None
    for name in FITTED_COST_NAMES:
        if name == "large_packet_j" and name not in estimates:
            notices.append(
                "The trace has too few 244-byte frames to fit large_packet_j; they need a "
                "connection with an MTU of 247, which `pirlink doctor` checks."
            )
        elif name not in estimates and hasattr(NRF52840_COSTS, name):
            estimates[name] = CostEstimate(getattr(NRF52840_COSTS, name), "modelled")
            notices.append(f"{name} had too few trials, so the table has the modelled value.")
    return CostTable(
        volts=volts,
        battery_mah=battery_mah,
        frame_bytes=FRAME_BYTES,
        notes=(
            f"Fitted to {len(trace.trials)} trials in a {origin} trace.",
            "The intervals exclude the meter's gain error, about 10 % on a PPK2.",
        ),
        **estimates,  # type: ignore[arg-type]
    )


def _get_trace_warnings(trace: CurrentTrace) -> list[str]:
    warnings = []
    if trace.gap_count:
        warnings.append(
            f"Samples were lost: {trace.lost_sample_count:,} in {trace.gap_count:,} "
            f"gap{'s' * (trace.gap_count > 1)}, {trace.lost_s / trace.duration_s:.2%} of the "
            "trace; that time counts at the mean current of its phase."
        )
    if trace.incomplete_trial_count:
        warnings.append(
            "Trials excluded because samples were lost or too far apart: "
            f"{trace.incomplete_trial_count}."
        )
    if trace.charge_c < 0:
        warnings.append("The mean current is negative; the meter's leads may be swapped.")
    return warnings


def _get_radio_warnings(table: CostTable, radio: RadioEstimate | None) -> list[str]:
    if radio is None:
        return [
            "No periodic connection events are visible, as is normal with peripheral latency, so "
            "the fit has no cross-check."
        ]
    radio_fraction = radio.packet_j / table.get_estimates()["packet_j"].value
    if _MIN_RADIO_FRACTION < radio_fraction < _MAX_RADIO_FRACTION:
        return []
    return [
        f"The connection events contain {radio_fraction:.0%} of the fitted packet_j (expected "
        f"{_MIN_RADIO_FRACTION:.0%} to {_MAX_RADIO_FRACTION:.0%}); check the plot before you use "
        "the table."
    ]
