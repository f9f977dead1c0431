"""12-bit sampling of one analog signal at 125.07 Hz, and of the battery voltage.

RTC2 triggers the SAADC through PPI; a TIMER would keep a 0.65 mA clock running. Both drivers fill
a ring with (signal, battery) pairs, and `pircore.capture_adc` overwrites each pair that it has read
with a value that no conversion gives. `machine.ADC` must not be used: it has 8 bits, and
reconfigures the peripheral.

Register names are those of the nRF52840 Product Specification.
"""

from array import array
from time import sleep_ms

from machine import mem32
from micropython import const
from uctypes import addressof

import pircore
from pirboards.drivers import interrupts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pirnode.window import SampleChannel

# If reads are further apart than this, unread samples may have been overwritten.
RING_MS = const(1000)
# 128 pairs of (signal, battery).
_RING_LENGTH = const(2 * 128)

_SAADC = const(0x40007000)
_SAADC_TASKS_START = const(_SAADC)
_SAADC_TASKS_SAMPLE = const(_SAADC + 0x004)
_SAADC_TASKS_STOP = const(_SAADC + 0x008)
_SAADC_EVENTS_STARTED = const(_SAADC + 0x100)
_SAADC_EVENTS_END = const(_SAADC + 0x104)
_SAADC_INTEN = const(_SAADC + 0x300)
_SAADC_ENABLE = const(_SAADC + 0x500)
_SAADC_CH0_PSELP = const(_SAADC + 0x510)
_SAADC_CH0_CONFIG = const(_SAADC + 0x518)
_SAADC_CH1_PSELP = const(_SAADC + 0x520)
_SAADC_CH1_CONFIG = const(_SAADC + 0x528)
_SAADC_RESOLUTION = const(_SAADC + 0x5F0)
_SAADC_OVERSAMPLE = const(_SAADC + 0x5F4)
_SAADC_RESULT_PTR = const(_SAADC + 0x62C)
_SAADC_RESULT_MAXCNT = const(_SAADC + 0x630)
# Erratum 212's undocumented registers: three calibration words, and the power switch.
_SAADC_CALIBRATION = (0x40007640, 0x40007644, 0x40007648)
_SAADC_POWER = const(_SAADC + 0xFFC)
_INTEN_END = const(1 << 1)
_PSELP_AIN0 = const(1)
_PSELP_VDD = const(9)
_RESOLUTION_12BIT = const(2)
# GAIN 1/4, REFSEL VDD/4, TACQ 10 us: a range of 0 to VDD.
_CONFIG_SIGNAL = const(0x00021200)
# GAIN 1/6, REFSEL 0.6 V: a range of 0 to 3.6 V. TACQ is 40 us for the divider's high impedance.
_CONFIG_BATTERY = const(0x00050000)

_RTC2 = const(0x40024000)
_RTC2_TASKS_START = const(_RTC2)
_RTC2_TASKS_STOP = const(_RTC2 + 0x004)
_RTC2_TASKS_CLEAR = const(_RTC2 + 0x008)
_RTC2_EVENTS_COMPARE0 = const(_RTC2 + 0x140)
_RTC2_EVTENSET = const(_RTC2 + 0x344)
_RTC2_PRESCALER = const(_RTC2 + 0x508)
_RTC2_CC0 = const(_RTC2 + 0x540)
_EVTEN_COMPARE0 = const(1 << 16)
# 32,768 Hz / 262 = 125.07 Hz.
_SAMPLE_PERIOD_TICKS = const(262)

_PPI = const(0x4001F000)
_PPI_CHENSET = const(_PPI + 0x504)
_PPI_CHENCLR = const(_PPI + 0x508)
_PPI_CH0_EEP = const(_PPI + 0x510)
_PPI_CH0_TEP = const(_PPI + 0x514)
_PPI_CH1_EEP = const(_PPI + 0x518)
_PPI_CH1_TEP = const(_PPI + 0x51C)
_PPI_FORK0_TEP = const(_PPI + 0x910)
_PPI_CHANNEL_MASK = const(0b11)

_SAADC_IRQ = const(7)
# The SoftDevice reserves priorities 0, 1 and 4. The port's handlers that run Python have 6.
_SAADC_IRQ_PRIORITY = const(3)

# Fields of the state of `pircore.capture_adc`.
_STATE_READ_INDEX = const(0)
_STATE_BATTERY_Q4 = const(1)
_DISCARD_BUFFER = array("i", (0,))

# Shared by the interrupt handler and `pircore.sleep_tickless`.
handler_state = array("i", (0,) * pircore.SAADC_STATE_LENGTH)


def _write_registers(*writes: "tuple[int, int]") -> None:
    for address, value in writes:
        mem32[address] = value


class Saadc:
    """Base class of both drivers. Samples `signal_ain` and `battery_ain` (VDD if None).

    Attributes:
        is_running: True between `start` and `stop`.
    """

    def __init__(self, signal_ain: int, battery_ain: "int | None") -> None:
        self.is_running = False
        self._signal_pselp = _PSELP_AIN0 + signal_ain
        self._battery_pselp = _PSELP_VDD if battery_ain is None else _PSELP_AIN0 + battery_ain
        self._ring = array("h", (pircore.ADC_UNWRITTEN for _ in range(_RING_LENGTH)))
        self._state = array("i", (0, 0))

    def start(self) -> None:
        self._state[_STATE_READ_INDEX] = self._state[_STATE_BATTERY_Q4] = 0
        self._configure_conversions()
        _write_registers(
            (_SAADC_CH0_PSELP, self._signal_pselp),
            (_SAADC_CH0_CONFIG, _CONFIG_SIGNAL),
            (_SAADC_RESOLUTION, _RESOLUTION_12BIT),
            (_SAADC_OVERSAMPLE, 0),
            (_RTC2_PRESCALER, 0),
            # An RTC that is cleared through PPI has a period of CC + 1 ticks.
            (_RTC2_CC0, _SAMPLE_PERIOD_TICKS - 1),
            (_RTC2_EVTENSET, _EVTEN_COMPARE0),
            (_PPI_CH0_EEP, _RTC2_EVENTS_COMPARE0),
            (_PPI_FORK0_TEP, _RTC2_TASKS_CLEAR),
            (_PPI_CHENSET, _PPI_CHANNEL_MASK),
            (_RTC2_TASKS_START, 1),
            (_RTC2_TASKS_CLEAR, 1),
        )
        self.is_running = True

    def stop(self) -> None:
        """Stop sampling. Unread signal samples are discarded; battery readings are kept."""
        if not self.is_running:
            return
        self.is_running = False
        _write_registers((_SAADC_INTEN, 0), (_PPI_CHENCLR, _PPI_CHANNEL_MASK))
        _write_registers((_RTC2_TASKS_STOP, 1), (_SAADC_TASKS_STOP, 1))
        # A sleep of 1 ms can end at once, at the next tick.
        sleep_ms(2)
        mem32[_SAADC_ENABLE] = 0
        pircore.capture_adc(_DISCARD_BUFFER, 0, self._ring, self._state)

    def read_samples(self, channel: "SampleChannel") -> None:
        """Append the signal's unread samples to `channel`."""
        channel.bits = 12
        channel.count = pircore.capture_adc(channel.samples, channel.count, self._ring, self._state)

    def request_battery_reading(self) -> None:
        """Convert the battery input with the next sample. `start` also does this."""

    def get_battery_mv(self) -> int:
        """Return the smoothed voltage at the battery input, after the divider; 0 if unknown."""
        # Full scale is 3600 mV, and the state holds 16 times the code: 3600 / 16 = 225.
        return self._state[_STATE_BATTERY_Q4] * 225 >> 12

    def _configure_conversions(self) -> None:
        """Enable the SAADC, and set its buffer, PPI channel 0's task and PPI channel 1."""
        raise NotImplementedError


class FreeRunningSaadc(Saadc):
    """The safe mode's driver. It needs no interrupt, but its DMA draws about 1 mA all the time."""

    def _configure_conversions(self) -> None:
        _write_registers(
            (_SAADC_INTEN, 0),
            (_SAADC_CH1_PSELP, self._battery_pselp),
            (_SAADC_CH1_CONFIG, _CONFIG_BATTERY),
            (_SAADC_RESULT_PTR, addressof(self._ring)),
            (_SAADC_RESULT_MAXCNT, _RING_LENGTH),
            (_PPI_CH0_TEP, _SAADC_TASKS_SAMPLE),
            # When the buffer is full, restart at its first slot.
            (_PPI_CH1_EEP, _SAADC_EVENTS_END),
            (_PPI_CH1_TEP, _SAADC_TASKS_START),
            (_SAADC_ENABLE, 1),
            (_SAADC_TASKS_START, 1),
        )


class TriggeredSaadc(Saadc):
    """Starts the SAADC for each conversion; a native interrupt handler stores it and stops it.

    It requires an image with a SoftDevice, which can relocate the vector table.
    """

    def stop(self) -> None:
        if self.is_running:
            super().stop()
            interrupts.remove_handler(_SAADC_IRQ)

    def request_battery_reading(self) -> None:
        handler_state[pircore.SAADC_BATTERY_REQUEST] = 1

    def _configure_conversions(self) -> None:
        # Erratum 212: after a scan of several channels, only a power cycle resets the SAADC.
        calibration = [(address, mem32[address]) for address in _SAADC_CALIBRATION]
        mem32[_SAADC_POWER] = 0
        _ = mem32[_SAADC_POWER]  # The read completes the write.
        _write_registers((_SAADC_POWER, 1), *calibration)

        state = handler_state
        for index in range(len(state)):
            state[index] = 0
        state[pircore.SAADC_RING_ADDRESS] = addressof(self._ring)
        state[pircore.SAADC_RING_LENGTH] = _RING_LENGTH
        state[pircore.SAADC_SIGNAL_INPUT] = self._signal_pselp
        state[pircore.SAADC_SIGNAL_INPUT + 1] = _CONFIG_SIGNAL
        state[pircore.SAADC_BATTERY_INPUT] = self._battery_pselp
        state[pircore.SAADC_BATTERY_INPUT + 1] = _CONFIG_BATTERY
        self.request_battery_reading()
        interrupts.install_handler(_SAADC_IRQ, pircore.get_saadc_handler(), _SAADC_IRQ_PRIORITY)
        _write_registers(
            (_SAADC_RESULT_PTR, addressof(state)),
            (_SAADC_RESULT_MAXCNT, 1),
            (_SAADC_INTEN, _INTEN_END),
            (_PPI_CH0_TEP, _SAADC_TASKS_START),
            (_PPI_CH1_EEP, _SAADC_EVENTS_STARTED),
            (_PPI_CH1_TEP, _SAADC_TASKS_SAMPLE),
            (_SAADC_ENABLE, 1),
        )
