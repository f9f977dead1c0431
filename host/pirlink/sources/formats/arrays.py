"""Builds a recording from arrays in memory, for `ArraySource` and the binary formats' readers."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pirlink.errors import SourceError
from pirlink.samples import Float64Array, mask_overloads
from pirlink.sources.channels import ReadRequest
from pirlink.sources.recording import ChannelLabel, Recording, SignalReader
from pirlink.sources.segments import SegmentMap
from pirlink.sources.text.quantization import detect_quantization_grid


class ArrayChannel(NamedTuple):
    """A channel's samples. `segments` places them in time, if they have gaps."""

    label: ChannelLabel
    values: NDArray[Any]
    rate_hz: float
    segments: SegmentMap | None = None


def read_arrays(channels: Mapping[str, Float64Array], request: ReadRequest) -> Recording:
    """Select among `channels`, by name, all of which are sampled at `request.fs`."""
    if request.fs is None:
        raise SourceError("An array has no sample rate; give it in Hz with `fs`.")
    if list(channels) == ["1"] and request.ppg in (None, "none"):
        channels = {"ECG": channels["1"]}
    return select_array_channels(
        [ArrayChannel(ChannelLabel(name), values, request.fs) for name, values in channels.items()],
        request,
    )


def select_array_channels(channels: Sequence[ArrayChannel], request: ReadRequest) -> Recording:
    """Return the requested channels, whose rate must match --fs."""
    selection = request.select_channels([channel.label for channel in channels])
    signals: dict[int | None, SignalReader] = {
        index: _create_reader(channels[index]) for index in selection.indices
    }
    request.check_requested_rate([signal.rate_hz for signal in signals.values()], "the metadata")
    return Recording(
        ecg=signals.get(selection.ecg_index),
        ppg=signals.get(selection.ppg_index),
        accel=tuple(signals[index] for index in selection.accel_indices),
        notices=(selection.notice,),
    )


def _create_reader(channel: ArrayChannel) -> SignalReader:
    values = np.array(channel.values, np.float64)
    mask_overloads(values)
    segments = channel.segments or SegmentMap.create_contiguous(values.size)

    def read_range(start: int, stop: int) -> Float64Array:
        return segments.read_with_gaps(lambda first, end: values[first:end].copy(), start, stop)

    grid = detect_quantization_grid(np.unique(values[~np.isnan(values)]))
    return SignalReader(channel.label, channel.rate_hz, segments.sample_count, read_range, grid)
