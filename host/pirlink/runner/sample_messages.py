"""Encodes a source's windows for the parser in `pirnode.wire.sample_messages`."""

import struct
from collections.abc import Iterator

from pirlink.samples import CodeArray, Source, SourceWindow
from pirnode.window import MIN_BITS
from pirnode.wire.sample_messages import (
    CLOSE,
    CLOSE_FORMAT,
    SAMPLES,
    SAMPLES_FORMAT,
    SAMPLES_HEADER_BYTES,
)

_CODE_BYTES = 4
_FIRST_ACCEL_CHANNEL = 2


def encode_window_messages(
    source: Source,
    window: SourceWindow,
    has_predecessor: bool,
    battery_percent: int,
    max_message_bytes: int,
) -> Iterator[bytes]:
    """Yield the `SAMPLES` messages of `window`, then the `CLOSE` message that completes it.

    Args:
        source: The source of `window`, which gives each channel's sample width.
        window: The codes to send.
        has_predecessor: Whether the node has received the source's previous window.
        battery_percent: The charge that the node reports to its policy.
        max_message_bytes: The size limit of one message.
    """
    # For the ECG and the PPG: the sample count, the sample width and the lead-off flag.
    channel_fields: list[int] = []
    for channel, (codes, info) in enumerate(((window.ecg, source.ecg), (window.ppg, source.ppg))):
        if codes is None or info is None:
            channel_fields += [0, MIN_BITS, False]
            continue
        channel_fields += [len(codes), info.bits, False]
        yield from _encode_samples(channel, codes, max_message_bytes)
    accel_count = 0
    if window.accel is not None:
        accel_count = window.accel.shape[1]
        for channel, axis_codes in enumerate(window.accel, _FIRST_ACCEL_CHANNEL):
            yield from _encode_samples(channel, axis_codes, max_message_bytes)
    is_continuous = has_predecessor and not source.has_independent_windows
    yield struct.pack(
        CLOSE_FORMAT, CLOSE, *channel_fields, is_continuous, battery_percent, accel_count
    )


def _encode_samples(channel: int, codes: CodeArray, max_message_bytes: int) -> Iterator[bytes]:
    codes_per_message = (max_message_bytes - SAMPLES_HEADER_BYTES) // _CODE_BYTES
    for start in range(0, len(codes), codes_per_message):
        chunk = codes[start : start + codes_per_message].astype("<i4", copy=False)
        yield struct.pack(SAMPLES_FORMAT, SAMPLES, channel, start) + chunk.tobytes()
