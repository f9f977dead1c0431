"""Estimates the energy per window by part, and the battery life, from an emulated run."""

from dataclasses import dataclass, replace

from pirlink import choices
from pirlink.runner.run import compute_run_statistics
from pirlink.samples import WINDOW_S
from pirlink.settings import Settings

# Emulates a board's BLE link and costs.
BOARD_SETTINGS = Settings(frame=244, channel="none", costs="nrf52840", windows=60, rhythm=False)


@dataclass(frozen=True)
class EnergyBudget:
    """Modelled means per window.

    Attributes:
        policy: The policy that ran.
        waveform: Its waveform mode.
        packets: Packets sent.
        waveform_delivered: Fraction of waveforms delivered.
        energy_j: Total energy.
        battery_days: Battery life at that energy.
        parts_j: `energy_j` by part, largest first.
    """

    policy: str
    waveform: str
    packets: float
    waveform_delivered: float
    energy_j: float
    battery_days: float
    parts_j: dict[str, float]


def energy_budget(settings: Settings = BOARD_SETTINGS) -> EnergyBudget:
    """Run `settings`, and break down the modelled energy per window.

    Args:
        settings: By default, 60 synthetic windows with the `nrf52840` costs, on a lossless link
            with 244-byte frames.

    Returns:
        The energy by part, and the battery life.
    """
    costs = settings.cost_table
    with compute_run_statistics(settings) as statistics:
        means = statistics.compute_energy_means()
    idle_parts = costs.idle_parts or (("idle", costs.idle_w),)
    parts_j = {name: watts * WINDOW_S for name, watts in idle_parts} | {
        "packets": means.packets_j,
        "feedback packets": means.feedback_j,
        "scoring the window": costs.assess_j,
        "deciding": costs.decide_j,
        "compressing, sealing and coding": means.compute_j - costs.assess_j - costs.decide_j,
    }
    return EnergyBudget(
        policy=settings.policy,
        waveform=settings.waveform,
        packets=means.packets,
        waveform_delivered=means.waveform_delivered,
        energy_j=means.energy_j,
        battery_days=costs.estimate_battery_days(means.energy_j),
        parts_j=dict(sorted(parts_j.items(), key=lambda part: -part[1])),
    )


def compute_policy_budgets(settings: Settings = BOARD_SETTINGS) -> list[EnergyBudget]:
    """Return the budget of each policy that a board can run, in each of its waveform modes."""
    return [
        energy_budget(replace(settings, policy=policy, waveform=waveform))
        for policy in choices.POLICIES
        if policy != "oracle"
        for waveform in (["always"] if policy in choices.PAPER_POLICIES else choices.WAVEFORM_MODES)
    ]
