"""The I2C and SPI masters, TWIM and SPIM (Product Specification 6.31 and 6.25), and their buses.

Instances 0 and 1 of both share a register block, so each works as one of the two at a time.
"""

from typing import NamedTuple, Protocol

from pirlink.emulation.virtual_board.chip import Nrf52840
from pirlink.emulation.virtual_board.clock import Timer
from pirlink.emulation.virtual_board.peripherals.base import Peripheral
from pirlink.emulation.virtual_board.peripherals.gpio import Gpio
from pirlink.models import currents

_BLOCK_ADDRESSES = (0x40003000, 0x40004000, 0x40023000)
_TASKS_STARTRX, _TASKS_STARTTX, _TASKS_START = 0x000, 0x008, 0x010
_EVENTS_STOPPED, _EVENTS_END, _SHORTS, _ERRORSRC, _ENABLE = 0x104, 0x118, 0x200, 0x4C4, 0x500
# TWIM: SCL and SDA. SPIM: SCK, MOSI and MISO.
_PSEL_OFFSETS = (0x508, 0x50C, 0x510)
_FREQUENCY, _RXD_PTR, _RXD_MAXCNT, _TXD_PTR, _TXD_MAXCNT = 0x524, 0x534, 0x538, 0x544, 0x548
_CONFIG, _ADDRESS, _ORC = 0x554, 0x588, 0x5C0
_RESET_VALUES = {
    **dict.fromkeys((_EVENTS_STOPPED, _EVENTS_END, _SHORTS, _ERRORSRC, _ENABLE), 0),
    **dict.fromkeys((_RXD_PTR, _RXD_MAXCNT, _TXD_PTR, _TXD_MAXCNT, _CONFIG, _ADDRESS, _ORC), 0),
    **dict.fromkeys(_PSEL_OFFSETS, 0xFFFFFFFF),
    _FREQUENCY: 0x04000000,
}
_ENABLE_TWIM, _ENABLE_SPIM, _ERRORSRC_ANACK = 6, 7, 2
# FREQUENCY is a fraction of 16 MHz, in Q32.
_HZ_PER_FREQUENCY_STEP = 16e6 / 2**32
# Eight data bits and an acknowledgement; a START and a STOP condition.
_I2C_BITS_PER_BYTE, _I2C_FRAMING_BITS = 9, 2


class I2cDevice(Protocol):
    def write_bytes(self, data: bytes) -> None: ...

    def read_bytes(self, byte_count: int) -> bytes: ...


class SpiDevice(Protocol):
    """A device in SPI mode 0, most significant bit first."""

    def select(self) -> None: ...

    def deselect(self) -> None: ...

    def transfer(self, data: bytes) -> bytes:
        """Return as many bytes as `data` has."""


class SpiPins(NamedTuple):
    sck: int
    mosi: int
    miso: int
    cs: int


class SerialBuses:
    """The three masters, and the devices that are wired to the chip's pins.

    Attributes:
        i2c_devices: By SCL pin, SDA pin and address.
        selected_spi_devices: The devices whose CS is low, by their pins.
    """

    def __init__(self, chip: Nrf52840, gpio: Gpio) -> None:
        self.i2c_devices: dict[tuple[int, int, int], I2cDevice] = {}
        self.selected_spi_devices: dict[SpiPins, SpiDevice] = {}
        self._gpio = gpio
        for address in _BLOCK_ADDRESSES:
            _SerialMaster(chip, address, self)

    def attach_spi_device(self, device: SpiDevice, pins: SpiPins) -> None:
        def update_selection() -> None:
            is_selected = self._gpio.output_levels.get(pins.cs) == 0
            if is_selected and pins not in self.selected_spi_devices:
                self.selected_spi_devices[pins] = device
                device.select()
            elif not is_selected and pins in self.selected_spi_devices:
                del self.selected_spi_devices[pins]
                device.deselect()

        self._gpio.listeners[pins.cs].append(update_selection)


class _SerialMaster(Peripheral):
    def __init__(self, chip: Nrf52840, address: int, buses: SerialBuses) -> None:
        tasks = {
            _TASKS_STARTRX: lambda: self._transfer_i2c(is_read=True),
            _TASKS_STARTTX: lambda: self._transfer_i2c(is_read=False),
            _TASKS_START: self._transfer_spi,
        }
        super().__init__(chip, address, _RESET_VALUES, tasks)
        self._buses = buses
        self._timer: Timer | None = None

    def reset_registers(self) -> None:
        super().reset_registers()
        if self._timer:
            self._timer.cancel()

    def write_register(self, offset: int, value: int) -> None:
        if offset == _ERRORSRC:
            value = self._registers[_ERRORSRC] & ~value
        super().write_register(offset, value)

    def _transfer_i2c(self, is_read: bool) -> None:
        registers = self._registers
        scl, sda, _ = self._get_pins(_ENABLE_TWIM)
        device = self._buses.i2c_devices.get((scl, sda, registers[_ADDRESS]))
        byte_count = registers[_RXD_MAXCNT if is_read else _TXD_MAXCNT]
        if device is None:
            registers[_ERRORSRC] |= _ERRORSRC_ANACK
            byte_count = 0
        elif is_read:
            self._write_rx_buffer(device.read_bytes(byte_count))
        else:
            device.write_bytes(self._read_tx_buffer())
        bit_count = _I2C_BITS_PER_BYTE * (1 + byte_count) + _I2C_FRAMING_BITS
        self._finish_transfer(bit_count, _EVENTS_STOPPED)

    def _transfer_spi(self) -> None:
        registers, bus_pins = self._registers, self._get_pins(_ENABLE_SPIM)
        if registers[_CONFIG]:
            self._chip.raise_fault(f"SPIM CONFIG = {registers[_CONFIG]} is not modelled")
        data = self._read_tx_buffer().ljust(registers[_RXD_MAXCNT], bytes([registers[_ORC]]))
        selected = self._buses.selected_spi_devices
        devices = [device for pins, device in selected.items() if pins[:3] == bus_pins]
        if len(devices) > 1:
            self._chip.raise_fault("two SPI devices on one bus are selected")
        # An undriven MISO reads 0 here; on a board it floats.
        reply = devices[0].transfer(data) if devices else bytes(len(data))
        self._write_rx_buffer(reply[: registers[_RXD_MAXCNT]])
        self._finish_transfer(8 * len(data), _EVENTS_END)

    def _get_pins(self, required_enable: int) -> tuple[int, ...]:
        if (enable := self._registers[_ENABLE]) != required_enable:
            self._chip.raise_fault(
                f"the block at {self._address:#x} has ENABLE = {enable}, expected {required_enable}"
            )
        return tuple(self._registers[offset] for offset in _PSEL_OFFSETS)

    def _read_tx_buffer(self) -> bytes:
        address, byte_count = self._registers[_TXD_PTR], self._registers[_TXD_MAXCNT]
        self._check_dma_buffer(address, byte_count)
        return self._chip.memory.read(address, byte_count) if byte_count else b""

    def _write_rx_buffer(self, data: bytes) -> None:
        self._check_dma_buffer(self._registers[_RXD_PTR], len(data))
        if data:
            self._chip.memory.write(self._registers[_RXD_PTR], data)

    def _finish_transfer(self, bit_count: int, event_offset: int) -> None:
        duration_s = bit_count / (self._registers[_FREQUENCY] * _HZ_PER_FREQUENCY_STEP)
        self._chip.supply.add_charge("I2C and SPI", duration_s * currents.SERIAL_BUS_A)
        self._timer = self._chip.clock.call_later(
            duration_s, lambda: self._registers.update({event_offset: 1})
        )
