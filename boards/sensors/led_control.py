"""Chooses the LED current from the light and the pulse amplitude of the last window.

The noise in a sample is nearly constant, so the pulse's amplitude in codes sets its quality. The
controller takes the least current that gives the target amplitude, within the converter's range.
"""

from array import array

from micropython import const

import pircore

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pirnode.window import SampleChannel

# The amplitude is the least range of these parts of a window, so that motion does not inflate it.
_BLOCK_COUNT = const(4)
_MIN_BLOCK_SAMPLES = const(125)
# Levels are in Q16 of the converter's full scale.
_TARGET_AMPLITUDE = const(128)
_MIN_LIGHT = const(4096)
_MAX_LIGHT = const(49152)
_LIGHT_LIMIT = const(57344)
_SATURATED_LIGHT = const(65000)
# Less light than this per mA of LED current means that no skin is on the sensor.
_NO_SKIN_LIGHT_PER_MA = const(40)
_MAX_LED_UA = const(20000)

_extremes = array("i", (0, 0))


def choose_led_code(ppg: "SampleChannel", code: int, initial_code: int, step_ua: int) -> int:
    """Return the next window's LED setting.

    Args:
        ppg: The samples that were taken with the setting `code`.
        code: The present setting, 1 to 255.
        initial_code: The setting to use while no skin is on the sensor.
        step_ua: The LED current per unit of the setting.
    """
    block_length = min(ppg.count, len(ppg.samples)) // _BLOCK_COUNT
    light, amplitude = 0, 1 << ppg.bits
    for block in range(_BLOCK_COUNT):
        start = block * block_length
        if pircore.find_extremes(ppg.samples, start, block_length, _extremes) < _MIN_BLOCK_SAMPLES:
            return code
        light = max(light, _extremes[1])
        amplitude = min(amplitude, _extremes[1] - _extremes[0])
    light >>= ppg.bits - 16
    amplitude >>= ppg.bits - 16
    if light >= _SATURATED_LIGHT:
        return max(1, code // 3)
    if light * 1000 <= _NO_SKIN_LIGHT_PER_MA * code * step_ua:
        return initial_code
    target = max(code * _TARGET_AMPLITUDE // max(1, amplitude), code * _MIN_LIGHT // light + 1)
    max_code = min(255, max(initial_code, _MAX_LED_UA // step_ua))
    target = max(1, min(target, code * _MAX_LIGHT // light, max_code))
    # Each step interrupts the signal, so a setting near the target stays.
    is_near_target = code // 2 <= target <= code * 3 // 2
    return code if is_near_target and light < _LIGHT_LIMIT else target
