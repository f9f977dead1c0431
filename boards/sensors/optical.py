"""What Maxim's optical sensors share: a FIFO of 3-byte slots, and an adjustable LED."""

from time import sleep_ms

from micropython import const

import pircore
from pirboards.sensors.base import I2cSensor, append_gap, create_slot_state
from pirboards.sensors.led_control import choose_led_code
from pirnode.window import LED_CURRENT_STEP_UA, RATE_HZ

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pirboards.wiring_schema import Wiring
    from pirnode.window import Window

_PART_ID = const(0xFF)
_RESET_MS = const(10)
_CHUNK_ENTRIES = const(32)
# Error of an entry count that is estimated from the elapsed time.
_CLOCK_TOLERANCE_ENTRIES = const(4)
# Indices in a slot format.
_FORMAT_ENTRY_BYTES = const(0)
_FORMAT_BITS = const(3)


class OpticalSensor(I2cSensor):
    """Base class of the MAX30102's, the MAX86150's and the MAXM86161's drivers.

    Attributes:
        rate_hz: The rate of FIFO entries. The samples are resampled to 125 Hz.
        overflow_count: The chip's count of lost entries, as of the last `count_entries`.
    """

    channels: "tuple[str, ...]" = ("ppg",)
    part_id: int
    control_register: int
    reset_command: int
    shutdown_command: int
    led_register: int
    led_step_ua = 200
    data_register = 0x07
    fifo_depth = 32
    # The first five items of a format for `create_slot_state`. `ecg_format` is empty without ECG.
    ppg_format: "tuple[int, ...]"
    ecg_format: "tuple[int, ...]" = ()
    ecg_codes_per_mv = 0

    def __init__(self, wiring: "Wiring") -> None:
        super().__init__(wiring)
        self.rate_hz = self.overflow_count = 0
        self._initial_led_code = min(255, wiring.LED_MA * 1000 // self.led_step_ua)
        self._led_code = self._initial_led_code
        entry_bytes = self.ppg_format[_FORMAT_ENTRY_BYTES]
        buffer = memoryview(bytearray(_CHUNK_ENTRIES * entry_bytes))
        # One view per entry count, because slicing during a poll would allocate.
        self._views = [buffer[: count * entry_bytes] for count in range(_CHUNK_ENTRIES + 1)]

    def choose_settings(self) -> "tuple[tuple[int, int], ...]":
        """Set `rate_hz`, and return the (register, value) pairs to write. The first is the rate."""
        raise NotImplementedError

    def count_entries(self, elapsed_ms: int) -> int:
        """Return the number of entries in the FIFO, and set `overflow_count`."""
        raise NotImplementedError

    def start(self) -> None:
        self.verify_register(_PART_ID, self.part_id)
        self.write_register(self.control_register, self.reset_command)
        sleep_ms(_RESET_MS)
        self.write_register(self.led_register, self._led_code)
        settings = self.choose_settings()
        for register, value in settings:
            self.write_register(register, value)
        # The chip silently lowers a sample rate that is too high for the pulse width.
        self.verify_register(*settings[0])
        if not self.ecg_format:
            # Interpolation lags by 1.5 entries.
            self.delay_ms = 0 if self.rate_hz == RATE_HZ else 1500 // self.rate_hz
        self._ppg_state = create_slot_state(self.ppg_format + (self.rate_hz,))
        self._ecg_state = create_slot_state(self.ecg_format + (self.rate_hz,))

    def stop(self) -> None:
        self.write_register(self.control_register, self.shutdown_command)

    def read_samples(self, window: "Window", elapsed_ms: int) -> None:
        entry_count = self.count_entries(elapsed_ms)
        lost_count = self._count_lost_samples(entry_count, elapsed_ms)
        if lost_count:
            append_gap(window, window.ppg, lost_count)
            if self.ecg_format:
                append_gap(window, window.ecg, lost_count)
        while entry_count > 0:
            self._read_chunk(window, self._views[min(entry_count, _CHUNK_ENTRIES)])
            entry_count -= _CHUNK_ENTRIES
        window.ppg.gain = self._led_code * self.led_step_ua // LED_CURRENT_STEP_UA

    def finish_window(self, window: "Window", elapsed_ms: int) -> None:
        """Step the LED current, if necessary, between this window's last sample and the next."""
        code = self._led_code
        if self.wiring.LED_CONTROL and not self.wiring.SAFE_MODE:
            code = choose_led_code(window.ppg, code, self._initial_led_code, self.led_step_ua)
        if code == self._led_code:
            self.read_samples(window, elapsed_ms)
            return
        # Every entry that the read then finds was taken before this write.
        self.write_register(self.led_register, code)
        self.read_samples(window, elapsed_ms)
        # The resampler's history is from the old current, and would start the window with a step.
        state = self._ppg_state
        for index in range(pircore.FIFO_HISTORY_INDEX, len(state)):
            state[index] = min(state[index] * code // self._led_code, (1 << window.ppg.bits) - 1)
        self._led_code = code

    def _read_chunk(self, window: "Window", entries: memoryview) -> None:
        self.read_registers(self.data_register, entries)
        channel = window.ppg
        channel.bits = self.ppg_format[_FORMAT_BITS]
        channel.count = pircore.capture_fifo(
            channel.samples, channel.count, entries, self._ppg_state
        )
        if self.ecg_format:
            channel = window.ecg
            channel.bits, channel.gain = self.ecg_format[_FORMAT_BITS], self.ecg_codes_per_mv
            channel.count = pircore.capture_fifo(
                channel.samples, channel.count, entries, self._ecg_state
            )

    def _count_lost_samples(self, entry_count: int, elapsed_ms: int) -> int:
        """Return the number of 125 Hz samples that were overwritten in the last `elapsed_ms`.

        The overflow counter saturates, and may stay 0 while the FIFO rolls over. It is exact
        otherwise, so it is used if it agrees with the clock to within the clock's error.
        """
        lost_count = self.overflow_count
        expected_count = elapsed_ms * self.rate_hz // 1000
        if expected_count > self.fifo_depth:
            is_uncounted = entry_count == self.fifo_depth and lost_count % (entry_count - 1) == 0
            if expected_count - entry_count > lost_count + (
                0 if is_uncounted else _CLOCK_TOLERANCE_ENTRIES
            ):
                lost_count = expected_count - entry_count
        return (lost_count * RATE_HZ + self.rate_hz // 2) // self.rate_hz
