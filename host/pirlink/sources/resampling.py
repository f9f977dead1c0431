"""Resamples a signal to the node's rate, with results that do not depend on the block size."""

from fractions import Fraction
from typing import Any, cast

import numpy as np

from pirlink.samples import BoolArray, Float64Array
from pirlink.sources.recording import SignalReader
from pirnode.window import RATE_HZ

# The filter's half width, in samples at the lower of the two rates.
_FILTER_HALF_WIDTH = 10
# Makes the ratio exact for integer rates, and accurate to 16 ppm for other rates.
_MAX_DENOMINATOR = 32_000


class Resampler:
    """Polyphase resampling to `rate_hz` with a Kaiser-windowed FIR filter, preserving gaps.

    Attributes:
        sample_count: The length of the resampled signal.
    """

    def __init__(self, signal: SignalReader, rate_hz: int = RATE_HZ) -> None:
        self._signal = signal
        ratio = (rate_hz / Fraction(signal.rate_hz)).limit_denominator(_MAX_DENOMINATOR)
        self._up, self._down = ratio.as_integer_ratio()
        self.sample_count = -(-signal.sample_count * self._up // self._down)
        self._taps = None if ratio == 1 else _design_low_pass(self._up, self._down)

    def read_range(self, start: int, stop: int) -> Float64Array:
        """Return the resampled values from `start` to `stop`, with NaN in gaps and past the end."""
        values = np.full(stop - start, np.nan)
        stop = min(stop, self.sample_count)
        if start < stop:
            read_range = self._signal.read_range if self._taps is None else self._filter_range
            values[: stop - start] = read_range(start, stop)
        values[np.isinf(values)] = np.nan
        return values

    def _filter_range(self, start: int, stop: int) -> Float64Array:
        from scipy.signal import resample_poly

        up, down = self._up, self._down
        # Twice the filter's half width, so that adjacent blocks also fill a gap identically.
        margin = 2 * (_FILTER_HALF_WIDTH * max(up, down) // up + 1)
        # The input starts at a multiple of `down` samples, which preserves the filter's phase.
        skipped_cycles = max(0, (start * down // up - margin) // down)
        input_stop = min(stop * down // up + margin, self._signal.sample_count)
        inputs = self._signal.read_range(skipped_cycles * down, input_stop)
        start, stop = start - skipped_cycles * up, stop - skipped_cycles * up
        is_missing = ~np.isfinite(inputs)
        if is_missing.all():
            return np.full(stop - start, np.nan)
        if is_missing.any():
            inputs = _fill_with_nearest(inputs, is_missing)
        # SciPy's type stubs omit that `window` may be an array of taps.
        values = resample_poly(inputs, up, down, window=cast(Any, self._taps), padtype="edge")
        values = values[start:stop]
        if is_missing.any():
            values[self._find_missing_outputs(is_missing, start, stop)] = np.nan
        return np.asarray(values, np.float64)

    def _find_missing_outputs(self, is_missing: BoolArray, start: int, stop: int) -> BoolArray:
        """Flag each output that is adjacent to a missing input, or within half a period of one."""
        up, down = self._up, self._down
        centers = np.arange(start, stop) * down
        first = np.minimum(centers // up, -((down - 2 * centers) // (2 * up)))
        end = np.maximum(1 - (-centers // up), -((-down - 2 * centers) // (2 * up)))
        missing_counts = np.append(0, np.cumsum(is_missing))
        return np.asarray(
            missing_counts.take(end, mode="clip") > missing_counts.take(first, mode="clip")
        )


def _fill_with_nearest(values: Float64Array, is_missing: BoolArray) -> Float64Array:
    """Return a copy with each gap filled from the nearest sample, so that its edges do not ring."""
    valid, missing = np.flatnonzero(~is_missing), np.flatnonzero(is_missing)
    filled = values.copy()
    filled[missing] = values[valid[np.searchsorted((valid[1:] + valid[:-1]) / 2, missing)]]
    return filled


def _design_low_pass(up: int, down: int) -> Float64Array:
    from scipy.signal import firwin

    factor = max(up, down)
    taps = firwin(2 * _FILTER_HALF_WIDTH * factor + 1, 1 / factor, window=("kaiser", 5.0))
    # Normalize each phase to unit DC gain. Otherwise a large offset causes ripple.
    phases = np.arange(len(taps)) % up
    return np.asarray(taps / (up * np.bincount(phases, taps)[phases]), np.float64)
