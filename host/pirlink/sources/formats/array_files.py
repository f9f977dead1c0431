"""Reads MATLAB and NumPy files: variables that are signals, and perhaps one that is the rate."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pirlink.errors import SourceError
from pirlink.sources.channels import ReadRequest
from pirlink.sources.formats.arrays import ArrayChannel, select_array_channels
from pirlink.sources.recording import (
    MIN_RATE_HZ,
    ChannelLabel,
    Recording,
    translate_format_errors,
)

_RATE_NAME = re.compile(r"(?i)(.*\W)?(fs|sfreq|srate|sampl(e|ing)_?(rate|freq(uency)?))(_?hz)?")
# A wider matrix holds beats or segments, not channels.
_MAX_CHANNEL_COUNT = 512


def read_matlab(request: ReadRequest) -> Recording:
    from scipy.io import loadmat

    with translate_format_errors(request.path):
        return _read_variables(loadmat(request.path, simplify_cells=True), request)


def read_numpy(request: ReadRequest) -> Recording:
    with translate_format_errors(request.path), request.path.open("rb") as file:
        content = np.load(file, allow_pickle=False)
        return _read_variables(
            {"": content} if isinstance(content, np.ndarray) else content, request
        )


def _read_variables(variables: Mapping[str, Any], request: ReadRequest) -> Recording:
    arrays = dict(_flatten_variables(variables, ""))
    rates_hz = {
        float(array)
        for name, array in arrays.items()
        if not array.ndim and _RATE_NAME.fullmatch(name)
    }
    rate_hz = rates_hz.pop() if len(rates_hz) == 1 else request.fs
    if rate_hz is None:
        raise SourceError(
            f"{request.path.name} has no single variable `fs` with its rate; give --fs HZ."
        )
    channels = []
    for name, array in arrays.items():
        if array.ndim == 1 and array.size >= MIN_RATE_HZ:
            channels.append(ArrayChannel(ChannelLabel(name or "1"), array, rate_hz))
        elif array.ndim == 2 and min(array.shape) <= _MAX_CHANNEL_COUNT:
            rows = array if array.shape[0] < array.shape[1] else array.T
            channels += [
                ArrayChannel(ChannelLabel(f"{name} {number}".strip()), row, rate_hz)
                for number, row in enumerate(rows, 1)
            ]
    return select_array_channels(channels, request)


def _flatten_variables(
    variables: Mapping[str, Any], prefix: str
) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield each numeric variable, and each numeric field of a structure."""
    for name, value in variables.items():
        if isinstance(value, np.ndarray) and value.dtype.names:
            value = {field: value[field] for field in value.dtype.names}
        if isinstance(value, Mapping):
            yield from _flatten_variables(value, f"{prefix}{name} ".lstrip())
        elif not isinstance(value, list) and (array := np.squeeze(value)).dtype.kind in "iuf":
            yield prefix + name, array
