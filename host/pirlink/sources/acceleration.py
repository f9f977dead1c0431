"""Converts a recording's accelerometer channels, in any unit, to the node's acceleration codes."""

import math
import re

import numpy as np

from pirlink.errors import SourceError
from pirlink.samples import ACCEL_CHANNELS, CodeArray, Float64Array
from pirlink.sources.recording import SignalReader
from pirlink.sources.resampling import Resampler
from pirlink.sources.scaling import quantize_values
from pirnode.window import ACCEL_RATE_HZ, NOMINAL_ACCEL_SAMPLES

_STANDARD_GRAVITY = 9.80665
# The value of 1 g in each unit, by the unit's spelling in lower case without spaces.
_UNIT_SCALES = {
    r"g|gs": 1.0,
    r"mg|milli-?g": 1000.0,
    r"m/s(ec)?(\^?2|²|/s)|m[.*·]?s(\^?-2|⁻²)": _STANDARD_GRAVITY,
}
# The value of 1 g in the usual units and digital accelerometers.
_COMMON_SCALES = np.array([_STANDARD_GRAVITY, 1000, 1, *2 ** np.arange(5, 17)], float)
_COMMON_SCALE_TOLERANCE = 0.15
_CALIBRATION_WINDOWS = 450


class AccelerationEncoder:
    """Resamples three axes to 25 Hz, and scales them by their unit or else by gravity.

    Attributes:
        notice: Tells the user which channels and which scale are used.

    Raises:
        SourceError: The unit is not stated, and the values contain no gravity to calibrate with.
    """

    def __init__(self, axes: tuple[SignalReader, ...]) -> None:
        self._resamplers = [Resampler(axis, ACCEL_RATE_HZ) for axis in axes]
        names = ", ".join(repr(axis.label.name) for axis in axes)
        self.notice = f"Acceleration: {names}."
        self._zero = 0.0
        stated_scales = [_get_unit_scale(axis.label.unit) for axis in axes]
        if None not in stated_scales:
            self._scales = np.array(stated_scales, float)
            return
        window_count = math.ceil(self._resamplers[0].sample_count / NOMINAL_ACCEL_SAMPLES)
        values = self._read_values(range(min(window_count, _CALIBRATION_WINDOWS)))
        self._zero, scale = _calibrate_by_gravity(values, names)
        self._scales = np.full(len(axes), scale)
        self.notice += f" No unit is stated; by gravity, 1 g is {scale:.4g}"
        self.notice += f" and 0 g is {self._zero:g}." if self._zero else "."

    def read_codes(self, block: range) -> CodeArray:
        """Return the codes of the windows in `block`, of shape (windows, axes, samples)."""
        values_g = (self._read_values(block) - self._zero) / self._scales[:, None]
        codes = quantize_values(values_g, ACCEL_CHANNELS["accel_x"])
        return codes.reshape(len(codes), len(block), -1).swapaxes(0, 1)

    def _read_values(self, block: range) -> Float64Array:
        start, stop = block.start * NOMINAL_ACCEL_SAMPLES, block.stop * NOMINAL_ACCEL_SAMPLES
        return np.array([resampler.read_range(start, stop) for resampler in self._resamplers])


def _get_unit_scale(unit: str) -> float | None:
    spelling = unit.lower().replace(" ", "")
    return next((scale for key, scale in _UNIT_SCALES.items() if re.fullmatch(key, spelling)), None)


def _calibrate_by_gravity(values: Float64Array, names: str) -> tuple[float, float]:
    """Return the values of 0 g and of a difference of 1 g, from whole windows of all axes."""
    seconds = values.reshape(len(values), -1, ACCEL_RATE_HZ)
    seconds = seconds[:, np.isfinite(seconds).all(axis=(0, 2))]
    if not seconds.size:
        raise SourceError(f"{names} have no samples to calibrate with; give --accel none.")
    means = seconds.mean(axis=2)
    zero = _find_converter_midpoint(means)
    gravity = float(np.median(np.linalg.norm(means - zero, axis=0)))
    # Without gravity, a second's mean is much smaller than the variation within that second.
    if gravity <= 0.5 * np.median(np.linalg.norm(seconds.std(axis=2), axis=0)):
        raise SourceError(
            f"{names} state no unit and contain no gravity; add a unit such as [g] or [m/s^2] to "
            "their names, or give --accel none."
        )
    deviations = np.abs(_COMMON_SCALES / gravity - 1)
    is_common = deviations.min() < _COMMON_SCALE_TOLERANCE
    return zero, float(_COMMON_SCALES[deviations.argmin()]) if is_common else gravity


def _find_converter_midpoint(means: Float64Array) -> float:
    """Return the power of two on which unsigned ADC codes are centered, or 0 for signed values."""
    if means.min() < _STANDARD_GRAVITY * 2:
        return 0.0
    midpoint = 2.0 ** round(math.log2(means.mean()))
    gravity = np.median(np.linalg.norm(means - midpoint, axis=0))
    # An analog accelerometer's range is at least 3 g on either side of the midpoint.
    return midpoint if gravity < midpoint / 3 else 0.0
