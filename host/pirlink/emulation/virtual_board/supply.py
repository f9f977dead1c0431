"""Integrates the current that each part of the board draws."""

from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, TypedDict

from pirlink.models import currents
from pirlink.models.nrf52840_costs import NRF52840_COSTS, VOLTS
from pirlink.samples import WINDOW_S

if TYPE_CHECKING:
    from pirlink.emulation.virtual_board.chip import Nrf52840

# By whether the DC/DC converter is on.
_CPU_A = {False: currents.CPU_LDO_A, True: currents.CPU_DCDC_A}


class BoardEnergy(TypedDict):
    """Modelled joules per window at 3.3 V, the same by part, and days on a 100 mAh battery."""

    board_energy_j: float
    board_energy_parts: dict[str, float]
    battery_days: float


def summarize_energy(
    start_charges_c: Mapping[str, float], end_charges_c: Mapping[str, float], duration_s: float
) -> BoardEnergy:
    """Summarize the `duration_s` between two results of `Supply.get_charges`."""
    parts_j = {
        part: (charge_c - start_charges_c.get(part, 0.0)) * VOLTS * WINDOW_S / duration_s
        for part, charge_c in end_charges_c.items()
    }
    largest_first = sorted(parts_j.items(), key=lambda item: -item[1])
    energy_j = sum(parts_j.values())
    return BoardEnergy(
        board_energy_j=energy_j,
        board_energy_parts={part: joules for part, joules in largest_first if joules},
        battery_days=NRF52840_COSTS.estimate_battery_days(energy_j),
    )


class Supply:
    """The charge drawn so far, by part."""

    def __init__(self, chip: "Nrf52840") -> None:
        self._chip = chip
        self._charges_c: defaultdict[str, float] = defaultdict(float)
        # By part: its current, and the time up to which that has been integrated.
        self._loads: dict[str, tuple[float, float]] = {}

    def set_current(self, part: str, current_a: float) -> None:
        """Draw `current_a` from now on, instead of the part's previous current."""
        now_s = self._chip.clock.time_s
        previous_a, since_s = self._loads.get(part, (0.0, now_s))
        self._charges_c[part] += previous_a * (now_s - since_s)
        self._loads[part] = current_a, now_s

    def add_charge(self, part: str, charge_c: float) -> None:
        self._charges_c[part] += charge_c

    def add_cpu_time(self, part: str, duration_s: float) -> None:
        """Charge the CPU's current for `duration_s`, which for "cpu" has just ended."""
        self._charges_c[part] += duration_s * _CPU_A[self._chip.is_dcdc_enabled]

    def get_charges(self) -> dict[str, float]:
        """Return the charge in coulombs that each part has drawn up to now."""
        self._chip.tick.advance_to_present()
        for part, (current_a, _) in self._loads.items():
            self.set_current(part, current_a)
        return dict(self._charges_c)
