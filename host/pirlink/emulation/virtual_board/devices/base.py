"""The parts that the sensor models share: their connections, sample clock and I2C registers."""

import abc
from dataclasses import dataclass

from pirlink.emulation.virtual_board.chip import Nrf52840
from pirlink.emulation.virtual_board.devices.stimulus import Stimulus
from pirlink.emulation.virtual_board.peripherals.gpio import Gpio
from pirlink.emulation.virtual_board.peripherals.serial_bus import SerialBuses


@dataclass(frozen=True)
class Connections:
    """What a sensor is connected to. `clock_ppm` is the error of a sensor's RC oscillator."""

    chip: Nrf52840
    gpio: Gpio
    buses: SerialBuses
    stimulus: Stimulus
    clock_ppm: float


class SampledSensor(abc.ABC):
    """A chip that samples on its own clock. It is evaluated lazily, at each bus access."""

    def __init__(self, connections: Connections, clock_ppm: float) -> None:
        self._chip, self._stimulus = connections.chip, connections.stimulus
        self._clock_ratio = 1 + clock_ppm / 1e6
        self._last_sample_s = self._chip.clock.time_s
        self._chip.power_callbacks.append(lambda is_powered: self._reset_chip())

    @property
    def is_active(self) -> bool:
        return self._get_sample_rate_hz() > 0

    def _reset_chip(self) -> None:
        self._reset_registers()
        self._last_sample_s = self._chip.clock.time_s
        self._update_supply()

    def _update_supply(self) -> None:
        for part, current_a in self._get_currents().items():
            self._chip.supply.set_current(part, current_a * self._chip.is_powered)

    def _advance_to_present(self) -> None:
        """Take the samples that have been due since the last bus access."""
        now_s = self._chip.clock.time_s
        rate_hz = self._get_sample_rate_hz() * self._clock_ratio
        if not rate_hz:
            self._last_sample_s = now_s
            return
        while self._last_sample_s + 1 / rate_hz <= now_s:
            self._last_sample_s += 1 / rate_hz
            self._take_sample(self._last_sample_s)

    @abc.abstractmethod
    def _reset_registers(self) -> None: ...

    @abc.abstractmethod
    def _get_sample_rate_hz(self) -> float:
        """Return the nominal rate of FIFO entries, or 0 if the chip is not sampling."""

    @abc.abstractmethod
    def _take_sample(self, time_s: float) -> None: ...

    @abc.abstractmethod
    def _get_currents(self) -> dict[str, float]:
        """Return the mean supply current with the present settings, by part."""


class I2cSensor(SampledSensor):
    """A sensor with 8-bit registers, on the bus at `pins` (SCL, SDA)."""

    _I2C_ADDRESS: int
    # The modelled registers, with their values after a reset.
    _RESET_VALUES: dict[int, int]
    _FIFO_DATA: int

    def __init__(self, connections: Connections, pins: tuple[int, int]) -> None:
        super().__init__(connections, connections.clock_ppm)
        self._bus_devices = connections.buses.i2c_devices
        self._bus_key = (*pins, self._I2C_ADDRESS)
        self._register_pointer = 0
        self.connect()

    def connect(self) -> None:
        """Attach the sensor to the bus, in its power-on state."""
        self._bus_devices[self._bus_key] = self
        self._reset_chip()

    def disconnect(self) -> None:
        self._bus_devices.pop(self._bus_key, None)
        self._reset_chip()

    def write_bytes(self, data: bytes) -> None:
        self._advance_to_present()
        if data:
            self._register_pointer = data[0]
        for register, value in enumerate(data[1:], self._register_pointer):
            self._write_register(self._check_register(register), value)
            self._update_supply()

    def read_bytes(self, byte_count: int) -> bytes:
        self._advance_to_present()
        first = self._register_pointer
        if first == self._FIFO_DATA:
            return self._read_fifo(byte_count)
        self._update_status()
        return bytes(self._registers[self._check_register(first + i)] for i in range(byte_count))

    def _check_register(self, register: int) -> int:
        if register not in self._registers:
            self._chip.raise_fault(f"{type(self).__name__} register {register:#x} is not modelled")
        return register

    def _reset_registers(self) -> None:
        self._registers = dict(self._RESET_VALUES)

    def _write_register(self, register: int, value: int) -> None:
        self._registers[register] = value

    @abc.abstractmethod
    def _update_status(self) -> None:
        """Set the registers that describe the FIFO."""

    @abc.abstractmethod
    def _read_fifo(self, byte_count: int) -> bytes: ...
