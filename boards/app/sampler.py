"""Fills windows from the detected sensors, on one time base, and counts every lost sample."""

from time import sleep_ms

from micropython import const

from pirboards.drivers.battery import BatteryMonitor
from pirboards.drivers.saadc import FreeRunningSaadc, TriggeredSaadc
from pirboards.drivers.sleep import sleep_tickless
from pirboards.drivers.ticks import ticks_diff, ticks_ms
from pirboards.sensors.ad8232 import Ad8232
from pirboards.sensors.base import append_gap
from pirboards.sensors.lsm6ds3 import Lsm6ds3
from pirboards.sensors.maxim_fifo import Max30102, Max86150
from pirboards.sensors.maxm86161 import Maxm86161
from pirnode.window import ACCEL_RATE_HZ, PPG_FULL, PPG_OFF, RATE_HZ, Window

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pirboards.sensors.base import Sensor
    from pirboards.wiring_schema import Wiring
    from pirnode.window import SampleChannel

# In order of preference, after the MAX30003.
_BUILT_IN_DRIVERS: "tuple[type[Sensor], ...]" = (
    Max86150,
    Max30102,
    Maxm86161,
    Ad8232,
    Lsm6ds3,
)
_MAX_POLL_INTERVAL_MS = const(1000)


class _Input:
    """A detected sensor, and the time up to which its channels are filled."""

    def __init__(self, sensor: "Sensor") -> None:
        self.sensor = sensor
        self.is_running = True
        self.is_switched_off = False
        self.last_read_ms = ticks_ms()


class Sampler:
    """Moves samples from the sensors' buffers into a window.

    Between `close_window` and `open_window`, the node reads the window, and new samples stay in the
    sensors' buffers.

    Args:
        wiring: The board's pins and sensors.
        window: Receives the samples.
        is_low_power: Whether to use the native interrupt handler and tickless sleep.

    Attributes:
        sensor_names: The sensor that `start` selected, by channel: "ecg", "ppg" or "accel".
    """

    def __init__(self, wiring: "Wiring", window: Window, is_low_power: bool) -> None:
        self.sensor_names: dict[str, str] = {}
        self._wiring = wiring
        self._window = window
        adc_class = TriggeredSaadc if is_low_power else FreeRunningSaadc
        self._adc = adc_class(wiring.ECG_AIN, wiring.BATTERY_AIN)
        self._sleep_ms = sleep_tickless if is_low_power else sleep_ms
        self._battery = BatteryMonitor(wiring, self._adc)
        # In order of `delay_ms`.
        self._inputs: list[_Input] = []
        self._poll_interval_ms = _MAX_POLL_INTERVAL_MS
        self._last_poll_ms = 0
        self._is_suspended = False

    def start(self) -> int:
        """Detect and start the sensors, open a window, and return its start in `ticks_ms`.

        Users' drivers take precedence over the built-in ones.
        """
        wiring = self._wiring
        self.sensor_names = {}
        for module_name in () if wiring.SAFE_MODE else wiring.DRIVERS:
            self._probe_sensor(module_name, __import__(module_name).Driver)
        if "max30003" in wiring.SENSORS:
            # No board probes this chip by default, so its module takes heap only if it is listed.
            from pirboards.sensors.max30003 import Max30003

            self._probe_sensor("max30003", Max30003)
        for driver_class in _BUILT_IN_DRIVERS:
            if driver_class.__name__.lower() in wiring.SENSORS:
                self._probe_sensor(driver_class.__name__.lower(), driver_class)
        self._update_schedule()
        # Discarding a first, short window gives all channels the same start.
        self._clear_window()
        self.close_window()
        self.open_window(PPG_FULL)
        self._window.is_continuous = False
        return self._last_poll_ms

    def stop(self) -> None:
        """Shut down the sensors and the SAADC, and empty the window."""
        while self._inputs:
            self._stop_input(self._inputs.pop())
        self._adc.stop()
        self._clear_window()
        self._window.ppg_level = PPG_FULL

    def set_suspended(self, is_suspended: bool) -> None:
        """Stop the sensors, or start them again. Their samples in between are recorded as lost."""
        if is_suspended != self._is_suspended:
            self._is_suspended = is_suspended
            for item in self._inputs:
                if is_suspended:
                    self._stop_input(item)
                else:
                    self._restart_input(item, False)
            self._update_schedule()

    def switch_window(self, window: Window) -> None:
        """Continue in `window`. The samples collected so far are recorded there as lost."""
        previous_channels, self._window = _list_channels(self._window), window
        self._clear_window()
        for channel, previous_channel in zip(_list_channels(window), previous_channels):
            append_gap(window, channel, previous_channel.count)

    def get_wait_ms(self, now_ms: int) -> int:
        """Return the time until `poll_sensors` is due, which is negative if it is late."""
        return self._poll_interval_ms - ticks_diff(now_ms, self._last_poll_ms)

    def poll_sensors(self) -> None:
        """Read each sensor that cannot wait until the next poll."""
        self._last_poll_ms = ticks_ms()
        for item in self._inputs:
            self._read_if_due(item, self._poll_interval_ms)

    def close_window(self) -> None:
        """Make each sensor's last read after its delay, and set the battery level."""
        self._last_poll_ms = end_ms = ticks_ms()
        inputs, window = self._inputs, self._window
        least_delay_ms = inputs[0].sensor.delay_ms if inputs else 0
        for item in inputs:
            if item.sensor.delay_ms > least_delay_ms:
                self._read_if_due(item, item.sensor.delay_ms - least_delay_ms)
        for item in inputs:
            wait_ms = item.sensor.delay_ms - least_delay_ms - ticks_diff(ticks_ms(), end_ms)
            if wait_ms > 0 and item.is_running:
                self._sleep_ms(wait_ms)
            self._read_input(item, True)
        for channel in _list_channels(window):
            window.overrun_count += max(0, channel.count - len(channel.samples))
            channel.count = min(channel.count, len(channel.samples))
        window.battery_percent = self._battery.get_percent()

    def open_window(self, ppg_level: int) -> None:
        """Empty the window, set the PPG's level for it, and try to restart any failed sensor.

        A chip that also measures another channel always runs at PPG_FULL.
        """
        window = self._window
        self._clear_window()
        window.is_continuous, window.ppg_level = True, PPG_FULL
        for item in self._inputs:
            is_level_change = False
            if item.sensor.channels == ("ppg",):
                window.ppg_level = ppg_level
                is_level_change = self._select_ppg_level(item, ppg_level)
            self._restart_input(item, is_level_change)
        self._update_schedule()
        if not self._is_suspended:
            self._battery.read_if_due()

    def _probe_sensor(self, name: str, driver_class: "type[Sensor]") -> None:
        """Start the sensor, unless it is absent or another one has one of its channels."""
        if any(channel in self.sensor_names for channel in driver_class.channels):
            return
        arguments = (self._wiring, self._adc) if driver_class is Ad8232 else (self._wiring,)
        try:
            sensor = driver_class(*arguments)
            sensor.start()
        except OSError:
            return
        self._inputs.append(_Input(sensor))
        for channel in sensor.channels:
            self.sensor_names[channel] = name

    def _update_schedule(self) -> None:
        self._inputs.sort(key=lambda item: item.sensor.delay_ms)
        self._poll_interval_ms = _MAX_POLL_INTERVAL_MS
        for item in self._inputs:
            if item.is_running:
                self._poll_interval_ms = min(self._poll_interval_ms, item.sensor.poll_interval_ms)

    def _select_ppg_level(self, item: _Input, level: int) -> bool:
        """Stop the sensor if `level` is not its present one, and return whether that is so."""
        if level == (PPG_OFF if item.is_switched_off else item.sensor.ppg_level):
            return False
        self._stop_input(item)
        item.is_switched_off = level == PPG_OFF
        item.sensor.ppg_level = level or PPG_FULL
        return True

    def _stop_input(self, item: _Input) -> None:
        item.is_running = False
        try:
            item.sensor.stop()
        except OSError:
            pass  # The chip is disconnected, so it is already off.

    def _restart_input(self, item: _Input, is_level_change: bool) -> None:
        if item.is_running or item.is_switched_off or self._is_suspended:
            return
        try:
            item.sensor.start()
        except OSError:
            return  # The chip is still absent, and its channels stay empty.
        item.is_running = True
        overrun_count = self._window.overrun_count
        self._fill_gap(item)
        if is_level_change:
            self._window.overrun_count = overrun_count

    def _read_if_due(self, item: _Input, next_read_ms: int) -> None:
        """Read the sensor, unless it can wait for another `next_read_ms`."""
        if ticks_diff(ticks_ms(), item.last_read_ms) + next_read_ms >= item.sensor.poll_interval_ms:
            self._read_input(item, False)

    def _read_input(self, item: _Input, is_last: bool) -> None:
        now_ms = ticks_ms()
        if item.is_running:
            try:
                if is_last:
                    item.sensor.finish_window(self._window, ticks_diff(now_ms, item.last_read_ms))
                else:
                    item.sensor.read_samples(self._window, ticks_diff(now_ms, item.last_read_ms))
                item.last_read_ms = now_ms
                return
            except OSError:
                item.is_running = False
        if is_last:
            # The host spaces a window's samples evenly over its duration, so pad a short channel.
            if any(channel.count for channel in _list_channels(self._window, item.sensor.channels)):
                self._fill_gap(item)
            item.last_read_ms = now_ms

    def _fill_gap(self, item: _Input) -> None:
        """Record the time since the sensor's last read as missing samples."""
        window, now_ms = self._window, ticks_ms()
        for channel in _list_channels(window, item.sensor.channels):
            rate_hz = ACCEL_RATE_HZ if channel in window.accel else RATE_HZ
            append_gap(window, channel, ticks_diff(now_ms, item.last_read_ms) * rate_hz // 1000)
        item.last_read_ms = now_ms

    def _clear_window(self) -> None:
        window = self._window
        window.overrun_count, window.ecg.lead_off = 0, False
        for channel in _list_channels(window):
            channel.count = channel.gain = 0


def _list_channels(
    window: Window, names: "tuple[str, ...]" = ("ecg", "ppg", "accel")
) -> "list[SampleChannel]":
    channels: list[SampleChannel] = []
    for name in names:
        channels += window.accel if name == "accel" else (getattr(window, name),)
    return channels


def probe_sensors(wiring: "Wiring") -> "tuple[str | None, str | None, str | None]":
    """Return the names of the detected ECG, PPG and motion sensors, with None for an absent one."""
    sampler = Sampler(wiring, Window(0), False)
    sampler.start()
    sampler.stop()
    names = sampler.sensor_names
    return names.get("ecg"), names.get("ppg"), names.get("accel")
