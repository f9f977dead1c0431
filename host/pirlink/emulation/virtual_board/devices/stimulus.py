"""What the sensor models measure: a source's channels as functions of time, and the skin."""

import itertools
import math
import random
from collections.abc import Iterator

import numpy as np

from pirlink.samples import ACCEL_CHANNELS, WINDOW_S, CodeArray, Source, SourceWindow
from pirnode.window import ACCEL_CODES_PER_G, ACCEL_ZERO, MISSING

# The range of each signal in these first windows is mapped to 0.1 to 0.9.
_SCALING_WINDOW_COUNT = 64
_CACHED_WINDOW_COUNT = 8
_ECG, _PPG, _ACCEL_X = range(3)
_RESTING_CODES = (ACCEL_ZERO, ACCEL_ZERO, ACCEL_ZERO + ACCEL_CODES_PER_G)

# The MAX30102's datasheet gives 65,536 counts of 7.81 pA for an LED current of 2.4 mA.
_PHOTOCURRENT_PER_LED_CURRENT = 213e-6
_ELECTRON_C = 1.602e-19
# Assumed: the converter's input noise for a 118 us pulse, and the LED driver's relative noise.
_READ_NOISE_A, _READ_NOISE_PULSE_S = 100e-12, 118e-6
_LED_RELATIVE_NOISE = 10 ** (-89 / 20)


class Stimulus:
    """Plays `source` in a loop, linearly interpolated, from the first time that is asked for.

    Attributes:
        reflectance: The light that the skin returns, relative to a typical fingertip.
        perfusion: The fraction of that light which the PPG's full range absorbs.
        rng: The source of the sensors' noise.
    """

    def __init__(self, source: Source, seed: int, reflectance: float, perfusion: float) -> None:
        self.reflectance, self.perfusion = reflectance, perfusion
        self.rng = random.Random(seed)
        self._source = source
        self._start_s: float | None = None
        self._iterator: Iterator[SourceWindow] = iter(())
        self._next_index = source.window_count
        self._cache: dict[int, list[list[float]]] = {}
        windows = list(itertools.islice(source.windows(), _SCALING_WINDOW_COUNT))
        self._ranges = (
            _find_range([window.ecg for window in windows]),
            _find_range([window.ppg for window in windows]),
        )

    def restart_source(self, time_s: float) -> None:
        """Play the source's first sample at `time_s`."""
        self._start_s = time_s

    def get_ecg(self, time_s: float) -> float:
        """Return the ECG, on a scale of 0 to 1."""
        return self._interpolate_channel(_ECG, time_s)

    def get_acceleration_g(self, time_s: float) -> list[float]:
        codes = (self._interpolate_channel(_ACCEL_X + axis, time_s) for axis in range(3))
        return [(code - ACCEL_ZERO) / ACCEL_CODES_PER_G for code in codes]

    def measure_photocurrent(
        self, time_s: float, led_a: float, pulse_s: float, pulse_count: int
    ) -> float:
        """Return the mean photodiode current in `pulse_count` LED pulses, with its noise.

        The noise is the light's shot noise, the LED driver's noise and the converter's noise.
        """
        absorption = self.perfusion * self._interpolate_channel(_PPG, time_s)
        current_a = led_a * _PHOTOCURRENT_PER_LED_CURRENT * self.reflectance * (1 - absorption)
        variance = (_ELECTRON_C * current_a + _READ_NOISE_A**2 * _READ_NOISE_PULSE_S) / pulse_s
        variance += (_LED_RELATIVE_NOISE * current_a) ** 2
        return self.rng.gauss(current_a, math.sqrt(variance / pulse_count))

    def _interpolate_channel(self, channel: int, time_s: float) -> float:
        if self._start_s is None:
            self._start_s = time_s
        window_position = max(0.0, time_s - self._start_s) / WINDOW_S
        window_index = int(window_position)
        values = self._get_window(window_index)[channel]
        position = (window_position - window_index) * len(values)
        index = int(position)
        is_last = index + 1 == len(values)
        right = self._get_window(window_index + 1)[channel][0] if is_last else values[index + 1]
        return values[index] + (position - index) * (right - values[index])

    def _get_window(self, index: int) -> list[list[float]]:
        """Return the values of the ECG, the PPG and the three axes."""
        index %= self._source.window_count
        if index not in self._cache:
            if index < self._next_index:
                self._iterator, self._next_index = self._source.windows(), 0
            window = next(itertools.islice(self._iterator, index - self._next_index, None))
            self._next_index = index + 1
            if len(self._cache) == _CACHED_WINDOW_COUNT:
                del self._cache[next(iter(self._cache))]
            self._cache[index] = self._convert_window(window)
        return self._cache[index]

    def _convert_window(self, window: SourceWindow) -> list[list[float]]:
        channels = []
        for codes, (low, high) in zip((window.ecg, window.ppg), self._ranges, strict=True):
            filled = np.array(_fill_gaps(codes, (low + high) / 2))
            channels.append((0.1 + 0.8 * (filled - low) / (high - low)).clip(0, 1).tolist())
        axes = [None] * len(ACCEL_CHANNELS) if window.accel is None else list(window.accel)
        return channels + list(map(_fill_gaps, axes, _RESTING_CODES))


def _find_range(channel_windows: list[CodeArray | None]) -> tuple[int, int]:
    valid_parts = [codes[codes != MISSING] for codes in channel_windows if codes is not None]
    codes = np.concatenate([np.empty(0, np.int32), *valid_parts])
    return (int(codes.min()), max(int(codes.max()), int(codes.min()) + 1)) if len(codes) else (0, 1)


def _fill_gaps(codes: CodeArray | None, default_code: float) -> list[float]:
    """Interpolate over missing samples. Without any sample, return only `default_code`."""
    if codes is None or not len(indices := np.flatnonzero(codes != MISSING)):
        return [default_code]
    filled: list[float] = np.interp(np.arange(len(codes)), indices, codes[indices]).tolist()
    return filled
