"""Estimates the battery's charge from its voltage."""

from time import sleep_ms

from micropython import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pirboards.drivers.saadc import Saadc
    from pirboards.wiring_schema import Wiring

_WINDOWS_PER_READING = const(8)
# Longer than one sample period.
_SAMPLING_MS = const(11)
# Open-circuit voltage of a lithium-polymer cell at 0 %, 10 %, ..., 100 % charge.
_DISCHARGE_CURVE_MV = (3300, 3690, 3730, 3770, 3800, 3840, 3870, 3950, 4020, 4110, 4200)
# A lower reading means that no cell is fitted, as when a power meter supplies the board.
_MIN_CELL_MV = const(3000)


class BatteryMonitor:
    """Reads the voltage about once a minute. A board that has or senses no cell reports 100 %."""

    def __init__(self, wiring: "Wiring", adc: "Saadc") -> None:
        self._adc = adc
        self._divider_permille = (
            0 if wiring.BATTERY_AIN is None else wiring.BATTERY_DIVIDER_PERMILLE
        )
        self._window_count = self._cell_mv = 0

    def read_if_due(self) -> None:
        """Call this at the start of each window."""
        if self._divider_permille and self._window_count % _WINDOWS_PER_READING == 0:
            if self._adc.is_running:
                self._adc.request_battery_reading()
            else:
                self._adc.start()
                sleep_ms(_SAMPLING_MS)
                self._adc.stop()
        self._window_count += 1

    def get_percent(self) -> int:
        """Interpolate the discharge curve at the latest reading."""
        cell_mv = self._adc.get_battery_mv() * self._divider_permille // 1000 or self._cell_mv
        self._cell_mv = cell_mv
        if cell_mv < _MIN_CELL_MV:
            return 100
        for index in range(10):
            low_mv = _DISCHARGE_CURVE_MV[index]
            high_mv = _DISCHARGE_CURVE_MV[index + 1]
            if cell_mv < high_mv:
                return max(0, 10 * index + 10 * (cell_mv - low_mv) // (high_mv - low_mv))
        return 100
