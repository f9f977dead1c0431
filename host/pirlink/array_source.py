"""Samples in memory, as the source of a run."""

import hashlib
from collections.abc import Mapping
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from pirlink.errors import SourceError
from pirlink.samples import Float64Array


class ArraySource(str):
    """The name of a source, together with its samples. The name includes a digest of the samples.

    `Settings` and `open_source` wrap an array or a mapping in this automatically. The sample rate
    is their `fs`.

    Args:
        channels: A one-dimensional array, which is an ECG unless `ppg="1"` selects it; a
            two-dimensional array with one column per channel, selected by number; or a mapping or
            pandas DataFrame of channels by name, such as "ecg" and "ppg". NaN is a missing sample.

    Raises:
        SourceError: A channel is not a one-dimensional array of real numbers.
    """

    channels: dict[str, Float64Array]

    def __new__(cls, channels: Mapping[str, ArrayLike] | ArrayLike) -> Self:
        if not hasattr(channels, "items"):
            array = np.asarray(channels)
            columns = array.T if array.ndim == 2 else [array]
            channels = {str(number): column for number, column in enumerate(columns, 1)}
        arrays = {str(name): _convert_channel(name, values) for name, values in channels.items()}
        digest = hashlib.sha256()
        for name, values in arrays.items():
            digest.update(f"{name} {values.size}".encode())
            digest.update(values.data)
        instance = super().__new__(cls, f"arrays-{digest.hexdigest()[:16]}")
        instance.channels = arrays
        return instance

    def __reduce__(self) -> tuple[object, ...]:
        return ArraySource, (self.channels,)


def is_array_like(value: object) -> bool:
    """Return whether `value` holds samples, as opposed to naming a source."""
    return isinstance(value, Mapping) or np.ndim(value) > 0  # type: ignore[arg-type]


def _convert_channel(name: object, values: ArrayLike) -> Float64Array:
    array = np.asarray(values)
    if array.ndim != 1 or array.dtype.kind not in "iuf":
        raise SourceError(
            f"The channel {name!r} is {array.dtype} of shape {array.shape}; give a one-dimensional "
            "array of real numbers."
        )
    # A copy, so that the digest stays valid if the caller modifies the array.
    return np.array(array, np.float64, order="C")
