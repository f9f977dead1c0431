"""The node's lossless sample codec, for arrays of any length."""

import struct

import numpy as np
from numpy.typing import ArrayLike

import pircore
from pirlink.samples import CodeArray
from pirnode.window import MAX_BITS, MIN_BITS, MISSING, NOMINAL_SAMPLES

# The sample count and the sample width. Blocks of NOMINAL_SAMPLES follow, as a node encodes them.
_HEADER = struct.Struct("<IB")


def compress(samples: ArrayLike, bits: int = 12) -> bytes:
    """Compress ADC codes losslessly.

    Args:
        samples: One-dimensional integers of any type, from 0 to `2**bits - 1`, or -1 if missing.
        bits: The sample width, 8 to 19.

    Returns:
        Self-describing bytes for `expand`.

    Raises:
        ValueError: An argument is out of range.
    """
    values = np.asarray(samples)
    if not MIN_BITS <= bits <= MAX_BITS:
        raise ValueError(f"bits must be from {MIN_BITS} to {MAX_BITS}, not {bits}.")
    if values.ndim != 1 or (values.size and values.dtype.kind not in "iu"):
        raise ValueError(
            f"samples must be one-dimensional integers, not {values.dtype} of shape {values.shape}."
        )
    if values.size and not MISSING <= int(values.min()) <= int(values.max()) < 1 << bits:
        raise ValueError(
            f"samples range from {values.min()} to {values.max()}; with bits={bits}, expected "
            f"{MISSING} to {(1 << bits) - 1}."
        )
    codes = np.ascontiguousarray(values, np.int32)
    output, scratch = bytearray(pircore.COMPRESSED_MAX_BYTES), bytearray(pircore.SCRATCH_BYTES)
    parts = [_HEADER.pack(codes.size, bits)]
    for start in range(0, codes.size, NOMINAL_SAMPLES):
        block = codes[start : start + NOMINAL_SAMPLES]
        size = pircore.compress(output, 0, block, block.size, bits, scratch)
        parts.append(bytes(output[:size]))
    return b"".join(parts)


def expand(data: bytes) -> CodeArray:
    """Return the int32 samples that `compress` encoded in `data`.

    Raises:
        ValueError: `data` is truncated or malformed.
    """
    if len(data) < _HEADER.size:
        raise ValueError(f"data has {len(data)} bytes, which is too few for its header.")
    sample_count, bits = _HEADER.unpack_from(data)
    if sample_count > len(data) * NOMINAL_SAMPLES:
        raise ValueError(f"data has {len(data)} bytes, too few for its {sample_count} samples.")
    codes, offset = np.empty(sample_count, np.int32), _HEADER.size
    for start in range(0, sample_count, NOMINAL_SAMPLES):
        block = codes[start : start + NOMINAL_SAMPLES]
        size = pircore.expand(block, data, offset, block.size, bits)
        if size < 0:
            raise ValueError(f"data is malformed or truncated in the block at byte {offset}.")
        offset += size
    return codes
