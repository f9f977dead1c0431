"""Converts a source's ADC codes to physical values."""

import numpy as np


def read_physical_values(source, kind):
    """Return all samples of the channel `kind`, "ecg" or "ppg", in its unit with NaN in gaps."""
    info = getattr(source, kind)
    codes = np.concatenate([getattr(window, kind) for window in source.windows()])
    return np.where(codes < 0, np.nan, info.offset + info.step * codes)
