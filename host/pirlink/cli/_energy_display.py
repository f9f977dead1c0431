"""Prints the results of `pirlink energy` as tables or JSON."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click
import msgspec

from pirlink.cli._console import print_notice, print_table, stdout_console
from pirlink.energy.burst_detection import RadioEstimate
from pirlink.energy.trace_analysis import PhaseEnergy, TraceAnalysis
from pirlink.models.cost_table import CostTable
from pirlink.models.costs import Costs, describe_energy_origin

if TYPE_CHECKING:
    from pirlink.comparison.energy_budget import EnergyBudget

# A header and its rows.
TextTable = tuple[Sequence[str], list[Sequence[str]]]

_SI_PREFIXES = ((1.0, ""), (1e-3, "m"), (1e-6, "µ"), (1e-9, "n"), (1e-12, "p"))
_COST_LABELS = {
    "packet_j": "Packet sent, 20 bytes",
    "large_packet_j": "Packet sent, 244 bytes",
    "feedback_j": "Feedback packet",
    "idle_w": "Idle, connected",
    "radio_off_w": "Idle, radio off",
    "sleep_w": "Asleep, sensors off",
    "assess_j": "Analysis, per window",
    "decide_j": "Decision, per window",
    "compress_j": "Compression, per window",
    "seal_byte_j": "Encryption, per byte",
    "byte_multiply_j": "Coding, per byte multiplication",
}
_MAX_PRINTED_PHASE_COUNT = 32


def print_json(value: object) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(value)))


def print_trace_summary(analysis: TraceAnalysis) -> None:
    rows = [
        ("Duration", _format_quantity(analysis.duration_s, "s")),
        ("Mean current", _format_quantity(analysis.mean_current_a, "A")),
        (f"Energy at {analysis.volts:g} V", _format_quantity(analysis.energy_j, "J")),
        ("Sample rate", f"{analysis.sample_rate_hz:,.6g} Hz"),
        ("Lost samples", f"{analysis.lost_samples:,}"),
    ]
    if analysis.battery_days and not analysis.table:
        rows.append(("Battery life at this current", f"{analysis.battery_days:,.2f} days"))
    print_table(("", ""), [*rows, ("Origin", analysis.origin)])
    if analysis.phases:
        stdout_console.print()
        _print_phases(analysis.phases)


def print_fitted_costs(
    table: CostTable, radio: RadioEstimate | None, budget: "EnergyBudget"
) -> None:
    rows = []
    for name, estimate in table.get_estimates().items():
        unit = "W" if name.endswith("_w") else "J"
        value = _format_quantity(estimate.value, unit)
        bounds = [_format_quantity(bound, unit, estimate.value) for bound in estimate.ci95 or ()]
        rows.append((_COST_LABELS[name], value, " to ".join(bounds), estimate.origin))
    stdout_console.print()
    print_table(("Cost", "Fit", "95 % interval", "Origin"), rows)
    stdout_console.print()
    if radio:
        stdout_console.print(
            f"The connection interval is {1000 * radio.interval_s:g} ms. An empty event uses "
            f"{_format_quantity(radio.empty_event_j, 'J')}, and each packet adds "
            f"{_format_quantity(radio.packet_j, 'J')}.",
            soft_wrap=True,
        )
    stdout_console.print(
        f"With these costs, the default policy uses {_format_quantity(budget.energy_j, 'J')} per "
        f"window, and {table.battery_mah:g} mAh lasts {budget.battery_days:.2f} days.",
        soft_wrap=True,
    )


def print_budgets(budgets: "Sequence[EnergyBudget]", costs: Costs, as_json: bool) -> None:
    origin = describe_energy_origin(costs.origin)
    if as_json:
        print_json({"costs": costs.name, "origin": origin, "budgets": budgets})
        return
    print_table(*format_parts_table(budgets[0]))
    stdout_console.print()
    print_table(*format_policy_table(budgets))
    print_notice(f"Energy is {origin} ({costs.name}), with a {costs.battery_mah:.4g} mAh battery.")


def format_parts_table(budget: "EnergyBudget") -> TextTable:
    return (f"Part ({budget.policy})", "mJ per window", "Fraction"), [
        (name, f"{1000 * part_j:.3f}", f"{100 * part_j / budget.energy_j:.1f} %")
        for name, part_j in budget.parts_j.items()
        if part_j
    ]


def format_policy_table(budgets: "Sequence[EnergyBudget]") -> TextTable:
    return ("Policy", "--waveform", "Packets", "Waveforms", "mJ per window", "Days"), [
        (
            budget.policy,
            budget.waveform,
            f"{budget.packets:.1f}",
            f"{100 * budget.waveform_delivered:.0f} %",
            f"{1000 * budget.energy_j:.2f}",
            f"{budget.battery_days:.2f}",
        )
        for budget in budgets
    ]


def _print_phases(phases: Sequence[PhaseEnergy]) -> None:
    longest = sorted(phases, key=lambda phase: -phase.duration_s)[:_MAX_PRINTED_PHASE_COUNT]
    print_table(
        ("Phase", "Count", "Duration", "Mean current", "Energy"),
        (
            (
                phase.name,
                str(phase.count),
                _format_quantity(phase.duration_s, "s"),
                _format_quantity(phase.mean_current_a, "A"),
                _format_quantity(phase.energy_j, "J"),
            )
            for phase in phases
            if phase in longest
        ),
    )
    if len(longest) < len(phases):
        print_notice(f"Showing the {len(longest)} longest of {len(phases)} phases; --json has all.")


def _format_quantity(value: float, unit: str, reference: float | None = None) -> str:
    """Format `value` with the SI prefix that suits `reference`, by default `value` itself."""
    magnitude = abs(value if reference is None else reference)
    scale, prefix = next((item for item in _SI_PREFIXES if magnitude >= item[0]), _SI_PREFIXES[0])
    decimal_count = 3 if magnitude < 10 * scale else 2
    return f"{value / scale:,.{decimal_count}f} {prefix}{unit}"
