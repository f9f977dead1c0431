"""Reads the regularly sampled streams of a Lab Streaming Layer XDF file with pyxdf."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyxdf

from pirlink.sources.channel_names import infer_signal_kinds
from pirlink.sources.channels import ReadRequest
from pirlink.sources.formats.arrays import ArrayChannel, select_array_channels
from pirlink.sources.recording import ChannelLabel, Recording, translate_format_errors
from pirlink.sources.segments import SegmentMap

# Without a handler, Python would print pyxdf's warnings to the user.
logging.getLogger("pyxdf").addHandler(logging.NullHandler())

# pyxdf removes the jitter within a segment, so any step longer than this is a gap.
_MAX_STEP_SAMPLES = 1.5
_MIN_GAP_S = 0.5


def read_xdf(request: ReadRequest) -> Recording:
    with translate_format_errors(request.path):
        streams, _ = pyxdf.load_xdf(
            request.path,
            jitter_break_threshold_seconds=_MIN_GAP_S,
            jitter_break_threshold_samples=1,
        )
        streams = [stream for stream in streams if _is_sampled(stream)]
        start_s = min((stream["time_stamps"][0] for stream in streams), default=0)
        channels = [channel for stream in streams for channel in _list_channels(stream, start_s)]
    # Start at the first selected sample, even if another stream began earlier.
    selected = request.select_channels([channel.label for channel in channels]).indices
    delay_s = min(_get_start_s(channels[index]) for index in selected)
    return select_array_channels([_shift_channel(each, delay_s) for each in channels], request)


def _is_sampled(stream: dict[str, Any]) -> bool:
    is_numeric = isinstance(stream["time_series"], np.ndarray)
    has_rate = (
        float(stream["info"]["nominal_srate"][0]) > 0 and stream["info"]["effective_srate"] > 0
    )
    return is_numeric and has_rate and len(stream["time_stamps"]) > 1


def _list_channels(stream: dict[str, Any], start_s: float) -> Iterator[ArrayChannel]:
    info, times_s = stream["info"], stream["time_stamps"] - start_s
    rate_hz = round(float(info["effective_srate"]), 3)
    first_rows = np.flatnonzero(np.diff(times_s, prepend=-np.inf) * rate_hz > _MAX_STEP_SAMPLES)
    lost_counts = np.rint(times_s[first_rows] * rate_hz).astype(np.int64) - first_rows
    first_samples = first_rows + np.maximum.accumulate(lost_counts)
    segments = SegmentMap(first_rows, first_samples, len(times_s))

    descriptions = (_get_child(_get_child(info, "desc"), "channels") or {}).get("channel", [])
    columns = stream["time_series"].T
    for index, values in enumerate(columns):
        description = descriptions[index] if index < len(descriptions) else None
        name = _get_child(description, "label") or f"{_get_child(info, 'name')} {index + 1}"
        kind = _get_child(description, "type") or _get_child(info, "type") or ""
        is_kind_useful = not infer_signal_kinds(name) and infer_signal_kinds(kind)
        label = ChannelLabel(
            name, _get_child(description, "unit") or "", kind * bool(is_kind_useful)
        )
        yield ArrayChannel(label, values, rate_hz, segments)


def _get_child(element: Any, name: str) -> Any:
    """Return the first child `name` of an XML element, as pyxdf represents it, or None."""
    return element[name][0] if isinstance(element, dict) and element.get(name) else None


def _get_start_s(channel: ArrayChannel) -> float:
    assert channel.segments
    return float(channel.segments.first_samples[0] / channel.rate_hz)


def _shift_channel(channel: ArrayChannel, delay_s: float) -> ArrayChannel:
    assert channel.segments
    first_samples = channel.segments.first_samples
    shift = min(round(delay_s * channel.rate_hz), int(first_samples[0]))
    return channel._replace(segments=replace(channel.segments, first_samples=first_samples - shift))
