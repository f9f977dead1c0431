"""The AD8232 ECG front end, whose analog output the SAADC samples."""

from time import sleep_ms

from machine import Pin
from micropython import const

from pirboards.drivers.saadc import RING_MS
from pirboards.sensors.base import LeadOffFilter, Sensor, append_gap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pirboards.drivers.saadc import Saadc
    from pirboards.wiring_schema import Wiring
    from pirnode.window import Window

_SAMPLE_PERIOD_MS = const(8)
# Nominal: 4096 codes in 3.3 V, after the breakout's gain of 1100.
_CODES_PER_MV = const(1365)
# Error of a sample count that is estimated from the elapsed time.
_CLOCK_TOLERANCE_SAMPLES = const(2)


class Ad8232(Sensor):
    """ECG, 12 bits at 125.07 Hz."""

    channels = ("ecg",)
    # Not a multiple of a mains period, because each poll also samples the lead-off pins.
    poll_interval_ms = 393

    def __init__(self, wiring: "Wiring", adc: "Saadc") -> None:
        super().__init__(wiring)
        self._adc = adc
        self._lead_off_filter = LeadOffFilter()

    def start(self) -> None:
        # SDN is active low.
        Pin(self.wiring.ECG_SHUTDOWN, Pin.OUT).value(1)
        plus_number, minus_number = self.wiring.LEAD_OFF
        # The chip has no bus, but it drives LO+. Only a floating pin always follows its pull.
        is_present = False
        for pull_level in (1, 0) * 4:
            self._plus_pin = Pin(plus_number, Pin.IN, Pin.PULL_UP if pull_level else Pin.PULL_DOWN)
            sleep_ms(1)
            is_present = is_present or self._plus_pin.value() != pull_level
        if not is_present:
            raise OSError("no AD8232 drives LO+")
        self._minus_pin = Pin(minus_number, Pin.IN, Pin.PULL_DOWN)
        self._adc.stop()
        self._adc.start()

    def stop(self) -> None:
        self._adc.stop()
        # Holding SDN low against a breakout's pull-up takes more current than the running chip.
        # Without a pull-up, the released pin stays low.
        number = self.wiring.ECG_SHUTDOWN
        Pin(number, Pin.OUT).value(0)
        released_pin = Pin(number, Pin.IN)
        sleep_ms(2)
        if not released_pin.value():
            Pin(number, Pin.OUT).value(0)

    def read_samples(self, window: "Window", elapsed_ms: int) -> None:
        ecg = window.ecg
        ecg.gain = _CODES_PER_MV
        expected_count = ecg.count + elapsed_ms // _SAMPLE_PERIOD_MS
        if elapsed_ms < RING_MS:
            self._adc.read_samples(ecg)
        else:
            # The ring may have wrapped, so the order of its samples is unknown. Discard them.
            self._adc.stop()
            self._adc.start()
        # Samples are also lost while the interrupt handler cannot run, as during a flash erase.
        if ecg.count < expected_count - _CLOCK_TOLERANCE_SAMPLES:
            append_gap(window, ecg, expected_count - ecg.count)
        self._lead_off_filter.add_reading(self._plus_pin.value() or self._minus_pin.value())

    def finish_window(self, window: "Window", elapsed_ms: int) -> None:
        self.read_samples(window, elapsed_ms)
        window.ecg.lead_off = self._lead_off_filter.pop_flag()
