"""Downsamples a trace of any length to a fixed number of bins, for plotting."""

import numpy as np

from pirlink.energy.traces.markers import ELAPSED_COLUMN
from pirlink.samples import Float64Array

_BIN_COUNT = 2048


class TraceOverview:
    """Bins of equal width, which doubles whenever the trace exceeds the last bin.

    Attributes:
        bin_s: The width of a bin.
        sums: Each bin's elapsed time, measured time and charge.
        peak_amps: Each bin's maximum current, or NaN if it has no reading.
    """

    def __init__(self, step_s: float) -> None:
        self.bin_s = 2 * step_s
        self.sums = np.zeros((_BIN_COUNT, 3))
        self.peak_amps = np.full(_BIN_COUNT, np.nan)

    def add_samples(self, cumulative_sums: Float64Array, amps: Float64Array) -> None:
        """Add a block. `cumulative_sums` holds the three sums before each sample and at the end."""
        times_s = cumulative_sums[ELAPSED_COLUMN, :-1]
        while times_s[-1] >= self.bin_s * _BIN_COUNT:
            self._double_bin_width()
        bins = np.arange(int(times_s[0] / self.bin_s), int(times_s[-1] / self.bin_s) + 1)
        starts = np.append(0, np.searchsorted(times_s, bins[1:] * self.bin_s))
        has_samples = np.diff(starts, append=len(amps)) > 0
        bins, starts = bins[has_samples], starts[has_samples]
        self.sums[bins] += np.diff(cumulative_sums[:, np.append(starts, len(amps))]).T
        self.peak_amps[bins] = np.fmax(self.peak_amps[bins], np.fmax.reduceat(amps, starts))

    def _double_bin_width(self) -> None:
        self.bin_s *= 2
        free_count = _BIN_COUNT // 2
        self.sums = np.vstack([self.sums[::2] + self.sums[1::2], np.zeros((free_count, 3))])
        peak_amps = np.fmax(self.peak_amps[::2], self.peak_amps[1::2])
        self.peak_amps = np.append(peak_amps, np.full(free_count, np.nan))
