"""The AD8232 ECG front end (its datasheet), on SparkFun's breakout (its schematic)."""

from pirlink.emulation.virtual_board.devices.base import Connections
from pirlink.models import currents
from pirlink.models.nrf52840_costs import VOLTS

_MAINS_HZ = 50
_LEAD_OFF_DUTY_CYCLE = 0.6


class Ad8232:
    """A pin-level model. Connect `get_output_volts` to an analog input.

    Attributes:
        is_lead_off: Set this to detach an electrode.
    """

    def __init__(
        self, connections: Connections, lead_off_pins: tuple[int, int], shutdown_pin: int
    ) -> None:
        self._chip, self._gpio = connections.chip, connections.gpio
        self._stimulus, self._shutdown_pin = connections.stimulus, shutdown_pin
        self.is_lead_off = False
        self._gpio.digital_inputs[lead_off_pins[0]] = self._get_lead_off_level
        self._gpio.digital_inputs[lead_off_pins[1]] = lambda: 0
        self._gpio.pulled_up_pins.add(shutdown_pin)
        self._gpio.listeners[shutdown_pin].append(self._update_supply)
        self._chip.power_callbacks.append(lambda is_powered: self._update_supply())
        self._update_supply()

    @property
    def is_active(self) -> bool:
        return bool(self._gpio.get_level(self._shutdown_pin))

    def get_output_volts(self, time_s: float) -> float:
        if not self.is_active:
            return 0
        return VOLTS if self.is_lead_off else VOLTS * self._stimulus.get_ecg(time_s)

    def _get_lead_off_level(self) -> int:
        """Return LO+, which toggles at the mains frequency while an electrode is detached."""
        mains_phase = self._chip.clock.time_s * _MAINS_HZ % 1
        return int(self.is_lead_off and mains_phase < _LEAD_OFF_DUTY_CYCLE)

    def _update_supply(self) -> None:
        shutdown_a = currents.AD8232_SHUTDOWN_A + currents.AD8232_SDN_PULL_UP_A
        current_a = currents.AD8232_A if self.is_active else shutdown_a
        self._chip.supply.set_current("ECG sensor", current_a * self._chip.is_powered)
