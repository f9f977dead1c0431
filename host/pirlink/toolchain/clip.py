"""Encoding of the clip: stored samples that a board replays without a serial connection."""

import itertools

import numpy as np

from pirboards.protocol import CLIP_BITS
from pirlink.samples import ChannelInfo, CodeArray, Source
from pirnode.window import NOMINAL_SAMPLES

CLIP_WINDOW_BYTES = 3 * NOMINAL_SAMPLES


def pack_clip(source: Source, window_count: int) -> bytes:
    """Return the clip file's content, 3 bytes per sample pair. Missing samples are stored as 0."""
    packed = b""
    for window in itertools.islice(source.windows(), window_count):
        pairs = _rescale_codes(window.ecg, source.ecg) << CLIP_BITS | _rescale_codes(
            window.ppg, source.ppg
        )
        packed += pairs.astype(">u4").view(np.uint8).reshape(-1, 4)[:, 1:].tobytes()
    return packed


def _rescale_codes(codes: CodeArray | None, info: ChannelInfo | None) -> CodeArray:
    if codes is None or info is None:
        return np.zeros(NOMINAL_SAMPLES, np.int32)
    return (np.maximum(codes, 0) << CLIP_BITS >> info.bits).astype(np.int32)
