"""Wires the peripherals, the battery and the sensors to the chip."""

from collections.abc import Collection
from typing import Any

from pirlink.emulation.virtual_board.chip import Nrf52840
from pirlink.emulation.virtual_board.devices import maxim_optical
from pirlink.emulation.virtual_board.devices.ad8232 import Ad8232
from pirlink.emulation.virtual_board.devices.base import Connections
from pirlink.emulation.virtual_board.devices.lsm6ds3 import Lsm6ds3
from pirlink.emulation.virtual_board.devices.max30003 import Max30003
from pirlink.emulation.virtual_board.devices.stimulus import Stimulus
from pirlink.emulation.virtual_board.peripherals.gpio import Gpio
from pirlink.emulation.virtual_board.peripherals.ppi import Ppi
from pirlink.emulation.virtual_board.peripherals.rtc import Rtc
from pirlink.emulation.virtual_board.peripherals.saadc import Saadc
from pirlink.emulation.virtual_board.peripherals.serial_bus import SerialBuses, SpiPins
from pirlink.models import currents
from pirlink.samples import Source

# In the order in which the firmware prefers them.
_OPTICAL_SENSOR_CLASSES: dict[str, type[maxim_optical.OpticalSensor]] = {
    "max86150": maxim_optical.Max86150,
    "max30102": maxim_optical.Max30102,
    "maxm86161": maxim_optical.Maxm86161,
}
# The XIAO's battery divider: its tap, the pin that grounds it, and its ratio.
_BATTERY_AIN, _BATTERY_GROUND_PIN, _BATTERY_DIVIDER_RATIO = 7, 14, 510 / 1510
_XIAO_ACCEL_POWER_PIN = 40


def select_default_sensors(source: Source) -> list[str]:
    """Return the names of the sensors that measure the channels of `source`."""
    channels = {"ad8232": source.ecg, "max30102": source.ppg, "lsm6ds3": source.has_accel}
    return [name for name, channel in channels.items() if channel]


class Hardware:
    """Everything on the board that takes part in sampling.

    Args:
        chip: The board's nRF52840.
        model_name: "xiao", "nano33" or "dk".
        wiring: An object with the constants of `pirboards.wiring_schema.Wiring`.
        source: What the sensors measure. It starts with the first sample that any of them takes.
        sensor_names: The fitted sensors; by default, those of `select_default_sensors`.
        sensor_clock_ppm: The frequency error of the sensors that have an RC oscillator.
        reflectance: The light that the skin returns, relative to a typical fingertip.
        perfusion: The fraction of that light which the PPG's full range absorbs.

    Attributes:
        battery_volts: The cell's voltage, which only a XIAO senses.
        ad8232: Its model, if it is fitted; likewise `max30003` and `accelerometer`.
        fifo_sensor: The model of the optical sensor, if one is fitted.
    """

    def __init__(
        self,
        chip: Nrf52840,
        model_name: str,
        wiring: Any,
        source: Source,
        sensor_names: Collection[str] | None = None,
        sensor_clock_ppm: float = 8000,
        reflectance: float = 1.0,
        perfusion: float = 0.02,
    ) -> None:
        self._chip = chip
        self.battery_volts = 3.84
        self.stimulus = Stimulus(source, chip.device_id, reflectance, perfusion)
        self.gpio = Gpio(chip)
        self.buses = SerialBuses(chip, self.gpio)
        ppi = Ppi(chip)
        Rtc(chip, ppi)
        self.saadc = Saadc(chip, ppi, wiring.ECG_AIN)
        if model_name == "xiao":
            self.saadc.analog_inputs[_BATTERY_AIN] = self._get_battery_pin_volts
        chip.power_callbacks.append(self._update_sleep_current)
        self._update_sleep_current(chip.is_powered)

        names = select_default_sensors(source) if sensor_names is None else sensor_names
        connections = Connections(chip, self.gpio, self.buses, self.stimulus, sensor_clock_ppm)
        if "max30003" in names:
            self.max30003 = Max30003(connections, SpiPins(*wiring.ECG_SPI))
        elif "ad8232" in names:
            self.ad8232 = Ad8232(connections, wiring.LEAD_OFF, wiring.ECG_SHUTDOWN)
            self.saadc.analog_inputs[wiring.ECG_AIN] = self.ad8232.get_output_volts
        if optical_name := next((name for name in _OPTICAL_SENSOR_CLASSES if name in names), None):
            sensor_class = _OPTICAL_SENSOR_CLASSES[optical_name]
            self.fifo_sensor = sensor_class(connections, (wiring.SCL, wiring.SDA))
        if "lsm6ds3" in names:
            power_pin = _XIAO_ACCEL_POWER_PIN if model_name == "xiao" else None
            self.accelerometer = Lsm6ds3(connections, wiring.ACCEL_I2C, power_pin)

    def restart_source(self) -> None:
        """Play the source from its first sample, starting now."""
        self.stimulus.restart_source(self._chip.clock.time_s)

    def _update_sleep_current(self, is_powered: bool) -> None:
        self._chip.supply.set_current("board asleep", is_powered * currents.BOARD_SLEEP_A)

    def _get_battery_pin_volts(self, time_s: float) -> float:
        if self.gpio.output_levels.get(_BATTERY_GROUND_PIN) != 0:
            self._chip.raise_fault("the battery was sampled while its divider was not grounded")
        return self.battery_volts * _BATTERY_DIVIDER_RATIO
