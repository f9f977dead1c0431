"""The MAXM86161 optical module. Register names are those of the datasheet."""

from micropython import const

from pirboards.sensors.optical import OpticalSensor
from pirnode.window import PPG_FULL

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pirboards.wiring_schema import Wiring

_OVF_COUNTER = const(0x06)
_FIFO_DATA = const(0x08)
_FIFO_CONFIG_2 = const(0x0A)
_SYSTEM_CONTROL = const(0x0D)
_PPG_CONFIG_1 = const(0x11)
_PPG_CONFIG_2 = const(0x12)
_PHOTODIODE_BIAS = const(0x15)
_LED_SEQUENCE_1 = const(0x20)
_LED1_PA = const(0x23)

_FIFO_DEPTH = const(128)
# After this time without a read, the FIFO of a running chip cannot be empty.
_MAX_EMPTY_MS = const(100)


class Maxm86161(OpticalSensor):
    """Green PPG, 19 bits, in the chip's low-power mode."""

    poll_interval_ms = 793
    i2c_address = 0x62
    part_id = 0x36
    control_register = _SYSTEM_CONTROL
    reset_command = 0x01
    shutdown_command = 0x02
    led_register = _LED1_PA
    # The lowest LED range has 31 mA in 255 steps.
    led_step_ua = 122
    data_register = _FIFO_DATA
    fifo_depth = _FIFO_DEPTH
    # The five tag bits above the sample are ignored, because there is only one slot.
    ppg_format = (3, 0, 0, 19, 0)

    def __init__(self, wiring: "Wiring") -> None:
        super().__init__(wiring)
        self._counters = bytearray(2)

    def choose_settings(self) -> "tuple[tuple[int, int], ...]":
        self.rate_hz, ppg_sr = (128, 0x0E) if self.ppg_level == PPG_FULL else (25, 0x00)
        return (
            (_PPG_CONFIG_2, ppg_sr << 3),
            (_SYSTEM_CONTROL, self.shutdown_command),
            (_PPG_CONFIG_1, 0x02),  # Range 4 uA, pulse 65 us
            (_PHOTODIODE_BIAS, 0x01),  # Up to 65 pF
            (_LED_SEQUENCE_1, 0x01),  # Slot 1 LED 1, and no other slot
            (_FIFO_CONFIG_2, 0x12),  # FLUSH_FIFO, FIFO_RO
            (_SYSTEM_CONTROL, 0x0C),  # SINGLE_PPG, LP_MODE
        )

    def count_entries(self, elapsed_ms: int) -> int:
        # FIFO_DATA_COUNT follows OVF_COUNTER.
        self.read_registers(_OVF_COUNTER, self._counters)
        self.overflow_count = self._counters[0]
        entry_count = _FIFO_DEPTH if self.overflow_count else self._counters[1]
        if not entry_count and elapsed_ms > _MAX_EMPTY_MS:
            raise OSError("the sensor has stopped, probably after a supply dip")
        return entry_count
