"""Recovers an ADC's quantization step from values that were saved as text."""

import math

import numpy as np

from pirlink.samples import Float64Array
from pirlink.sources.recording import QuantizationGrid

# The step is fitted only to a column whose distinct value count is in this range.
_MIN_DISTINCT_VALUES = 16
MAX_DISTINCT_VALUES = 1 << 17
# The distance from the median, in interquartile ranges, beyond which a value is an outlier.
_OUTLIER_IQR_FACTOR = 100


def detect_quantization_grid(distinct_values: Float64Array) -> QuantizationGrid | None:
    """Return the grid of sorted `distinct_values`, else their decimal resolution, or None."""
    if len(distinct_values) < _MIN_DISTINCT_VALUES:
        return None
    values = _remove_outliers(distinct_values)
    if len(values) <= MAX_DISTINCT_VALUES and (grid := _fit_grid(values)):
        return grid
    resolution = _find_decimal_resolution(values)
    return QuantizationGrid(resolution) if resolution else None


def _remove_outliers(values: Float64Array) -> Float64Array:
    """Drop values so far from the median that their magnitude would determine the step."""
    low, median, high = np.quantile(values, (0.25, 0.5, 0.75))
    return np.asarray(values[np.abs(values - median) <= _OUTLIER_IQR_FACTOR * (high - low)])


def _find_decimal_resolution(values: Float64Array) -> float:
    """Return the power of ten to which all values are rounded, or 0 beyond ten digits."""
    leading_exponent = math.floor(math.log10(np.abs(values).max()))
    # The resolution cannot exceed the range, even if the values have a large offset.
    range_exponent = math.floor(math.log10(np.ptp(values) or 10.0**leading_exponent))
    for decimals in range(-min(leading_exponent, range_exponent), 10 - leading_exponent):
        scaled = values * 10.0**decimals
        if np.abs(scaled - np.rint(scaled)).max() < 1e-4:
            return 10.0**-decimals
    return 0.0


def _fit_grid(values: Float64Array) -> QuantizationGrid | None:
    # With a fixed number of significant digits, the largest values have the largest rounding error.
    magnitudes = np.abs(values)
    is_in_top_decade = magnitudes >= 10.0 ** math.floor(math.log10(magnitudes.max()))
    rounding_error = _find_decimal_resolution(values[is_in_top_decade])
    differences = np.diff(values)
    min_difference = differences[differences < 1.25 * differences.min()].mean()
    if differences.max() > min_difference * 2**40:
        return None
    # Adjacent codes need not both occur, so the step may be a fraction of the smallest difference.
    for divisor in (1, 2, 3, 4):
        step: float = min_difference / divisor
        # Refine the step on small differences before counting the steps in large ones.
        for max_step_count in (4, 64, np.inf):
            step_counts = np.rint(differences / step)
            is_included = step_counts <= max_step_count
            step = differences[is_included].sum() / step_counts[is_included].sum()
        codes = np.append(0, np.cumsum(step_counts))
        step, origin = np.polyfit(codes, values - values[0], 1)
        origin += values[0]
        tolerance = np.clip(rounding_error, 0.01 * step, 0.1 * step)
        if np.abs(origin + step * codes - values).max() < tolerance:
            step = float(f"{step:.9g}")
            includes_zero = np.abs(values - step * np.rint(values / step)).max() < 0.1 * step
            return QuantizationGrid(step, 0.0 if includes_zero else float(origin))
    return None
