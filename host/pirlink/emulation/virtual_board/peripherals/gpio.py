"""The GPIO ports P0 and P1 (Product Specification 6.9). A pin's number is 32 * port + pin."""

from collections import defaultdict
from collections.abc import Callable

from pirlink.emulation.virtual_board.chip import Nrf52840

_GPIO, _PORT_STRIDE, _PIN_COUNT = 0x50000000, 0x300, 48
_OUT, _OUTSET, _OUTCLR, _IN, _DIR, _PIN_CNF0 = 0x504, 0x508, 0x50C, 0x510, 0x514, 0x700
_CNF_OUTPUT, _CNF_DISCONNECT = 1, 2
_PULL_LEVELS = {1: 0, 3: 1}
# The values of the DRIVE field with a high-drive 1: S0H1, H0H1 and D0H1.
_HIGH_DRIVE_VALUES = (2, 3, 5)


class Gpio:
    """Both ports.

    Attributes:
        digital_inputs: By pin, a function that returns the level that a device drives, or None.
        pulled_up_pins: The pins that have an external pull-up resistor.
        listeners: By pin, the functions to call when the chip changes how it drives the pin.
        output_levels: The level of each pin that is an output.
    """

    def __init__(self, chip: Nrf52840) -> None:
        self._chip = chip
        self.digital_inputs: dict[int, Callable[[], int | None]] = {}
        self.pulled_up_pins: set[int] = set()
        self.listeners: defaultdict[int, list[Callable[[], object]]] = defaultdict(list)
        self.output_levels: dict[int, int] = {}
        self._out_bits = 0
        self._configs = [_CNF_DISCONNECT] * _PIN_COUNT
        chip.map_registers(_GPIO, self)
        chip.reset_callbacks.append(self.reset_registers)

    def reset_registers(self) -> None:
        self._out_bits = 0
        self._configs = [_CNF_DISCONNECT] * _PIN_COUNT
        for pin in list(self.output_levels):
            self._update_output(pin)

    def get_level(self, pin: int) -> int:
        """Return the pin's level. A floating pin keeps the level that it last drove."""
        if pin in self.output_levels:
            return self.output_levels[pin]
        if pin in self.digital_inputs and (level := self.digital_inputs[pin]()) is not None:
            return level
        if pin in self.pulled_up_pins:
            return 1
        return _PULL_LEVELS.get(self._configs[pin] >> 2 & 3, self._out_bits >> pin & 1)

    def is_driven_strongly_high(self, pin: int) -> bool:
        """Return whether the pin can supply a chip, which requires its high-drive setting."""
        is_high_drive = self._configs[pin] >> 8 & 7 in _HIGH_DRIVE_VALUES
        return is_high_drive and self.output_levels.get(pin) == 1

    def read_register(self, offset: int) -> int:
        pins, register = self._decode_offset(offset)
        if register >= _PIN_CNF0:
            return self._configs[pins[(register - _PIN_CNF0) // 4]]
        if register == _IN:
            configs = self._configs
            pins_at_1 = [p for p in pins if not configs[p] & _CNF_DISCONNECT and self.get_level(p)]
        elif register == _DIR:
            pins_at_1 = [pin for pin in pins if pin in self.output_levels]
        else:
            pins_at_1 = [pin for pin in pins if self._out_bits >> pin & 1]
        return sum(1 << pin for pin in pins_at_1) >> pins.start

    def write_register(self, offset: int, value: int) -> None:
        pins, register = self._decode_offset(offset)
        if register >= _PIN_CNF0:
            pin = pins[(register - _PIN_CNF0) // 4]
            self._configs[pin] = value
            self._update_output(pin, is_reconfigured=True)
            return
        bits = value << pins.start
        if register == _OUTSET:
            self._out_bits |= bits
        elif register == _OUTCLR:
            self._out_bits &= ~bits
        elif register == _OUT:
            self._out_bits = self._out_bits & ~(0xFFFFFFFF << pins.start) | bits
        else:
            self._chip.raise_unimplemented(_GPIO + offset)
        for pin in list(self.output_levels):
            self._update_output(pin)

    def _decode_offset(self, offset: int) -> tuple[range, int]:
        """Return the pins of the port that `offset` is in, and the register's offset in P0."""
        is_port_1 = offset >= _OUT + _PORT_STRIDE
        pins = range(32, _PIN_COUNT) if is_port_1 else range(32)
        register = offset - is_port_1 * _PORT_STRIDE
        if not (_OUT <= register <= _DIR or 0 <= register - _PIN_CNF0 < 4 * len(pins)):
            self._chip.raise_unimplemented(_GPIO + offset)
        return pins, register

    def _update_output(self, pin: int, is_reconfigured: bool = False) -> None:
        level = self._out_bits >> pin & 1 if self._configs[pin] & _CNF_OUTPUT else None
        if level == self.output_levels.get(pin) and not is_reconfigured:
            return
        if level is None:
            self.output_levels.pop(pin, None)
        elif pin in self.digital_inputs and self.digital_inputs[pin]() is not None:
            self._chip.raise_fault(f"pin {pin} is an output, but a sensor also drives it")
        else:
            self.output_levels[pin] = level
        for listener in self.listeners[pin]:
            listener()
