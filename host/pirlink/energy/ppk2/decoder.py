"""Decodes the PPK2's byte stream into current samples, independently of read boundaries."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pirlink.energy.ppk2 import protocol
from pirlink.energy.ppk2.protocol import WORD_BYTES, Calibration
from pirlink.energy.traces.block import UNKNOWN_LOGIC, CurrentBlock
from pirlink.samples import BoolArray, Float64Array, UInt32Array

# The stream has no sync marker. This many words with consecutive counters establish alignment.
_SYNC_WORD_COUNT = 16
_SYNC_BYTES = _SYNC_WORD_COUNT * WORD_BYTES
# Samples that are unreliable after a range switch.
_SPIKE_SAMPLE_COUNT = 3
_MAX_TRANSIENT_SAMPLE_COUNT = 500
_RANGE_AND_CODE_MASK = protocol.RANGE_MASK << protocol.RANGE_SHIFT | protocol.CODE_MASK


class StreamDecoder:
    """Aligns the stream, applies the calibration, removes spikes and marks lost samples."""

    def __init__(self, calibration: Calibration, volts: float) -> None:
        codes = np.arange(protocol.CODE_MASK + 1, dtype=np.float64)
        self._aligner = _WordAligner()
        self._spike_filter = _SpikeFilter(calibration.convert_to_amps(codes, volts).ravel())

    def decode_bytes(self, data: bytes) -> CurrentBlock:
        """Return the samples completed by `data`, with NaN for each that the counter skipped."""
        words = self._aligner.extract_words(data)
        if not len(words):
            return CurrentBlock(np.empty(0), np.empty(0, np.int16), protocol.SAMPLE_PERIOD_S)
        words, amps = self._spike_filter.filter_words(words)
        lost_counts = (np.diff(words >> protocol.COUNTER_SHIFT) - 1) & protocol.COUNTER_MASK
        amps, logic = amps[1:], (words[1:] >> protocol.LOGIC_SHIFT).astype(np.int16)
        if lost_counts.any():
            gap_indices = np.flatnonzero(lost_counts)
            insert_indices = np.repeat(gap_indices, lost_counts[gap_indices])
            amps = np.insert(amps, insert_indices, np.nan)
            logic = np.insert(logic, insert_indices, UNKNOWN_LOGIC)
        return CurrentBlock(amps, logic, protocol.SAMPLE_PERIOD_S)


class _WordAligner:
    """Splits the stream into words, and discards the possibly corrupt ones next to lost bytes."""

    def __init__(self) -> None:
        self._pending = b""
        self._is_aligned = False

    def extract_words(self, new_data: bytes) -> UInt32Array:
        data, offset = self._pending + new_data, 0
        chunks = [np.empty(0, np.uint32)]
        while True:
            if not self._is_aligned:
                sync_offset = _find_sync_offset(data, offset)
                if sync_offset is None:
                    offset = max(offset, len(data) - _SYNC_BYTES)
                    break
                offset, self._is_aligned = sync_offset + WORD_BYTES, True
            words = _unpack_words(data, offset)
            is_successor = _find_valid_successors(words)
            valid_count = len(words) if is_successor.all() else int(is_successor.argmin()) + 1
            if len(words) < valid_count + _SYNC_WORD_COUNT:
                # Keep the last valid word until the words after it can be checked.
                chunks.append(words[: valid_count - 1])
                offset += WORD_BYTES * (valid_count - 1)
                break
            # If the counter runs on after the jump, whole words were lost and alignment holds.
            sync_stop = valid_count + _SYNC_WORD_COUNT - 1
            self._is_aligned = bool(is_successor[valid_count:sync_stop].all())
            chunks.append(words[: valid_count if self._is_aligned else valid_count - 1])
            offset += WORD_BYTES * valid_count
        self._pending = data[offset:]
        return np.concatenate(chunks)


class _SpikeFilter:
    """Interpolates linearly over the samples after a range switch.

    Nordic's app uses a running average instead, which passes part of each spike.
    """

    def __init__(self, amps_by_range_and_code: Float64Array) -> None:
        self._amps_by_range_and_code = amps_by_range_and_code
        # The last settled word, which was already returned, and the transient words after it.
        self._pending: UInt32Array = np.empty(0, np.uint32)

    def filter_words(self, new_words: UInt32Array) -> tuple[UInt32Array, Float64Array]:
        """Return the words and their currents, starting with the previous call's last word."""
        words = np.concatenate([self._pending, new_words])
        ranges = _extract_ranges(words)
        is_transient = np.zeros(len(words) + _SPIKE_SAMPLE_COUNT, np.bool_)
        for delay in range(1, 1 + _SPIKE_SAMPLE_COUNT):
            is_transient[delay : delay + len(words) - 1] |= ranges[1:] != ranges[:-1]
        is_transient = is_transient[: len(words)]
        tail = is_transient[-_MAX_TRANSIENT_SAMPLE_COUNT:]
        if len(words) > _MAX_TRANSIENT_SAMPLE_COUNT and tail.all():
            # The range switches continuously, so use the raw samples.
            tail[:] = False
        settled_indices = np.flatnonzero(~is_transient)
        stop = settled_indices[-1] + 1
        words, self._pending = words[:stop], words[stop - 1 :]
        amps = self._amps_by_range_and_code.take(words & _RANGE_AND_CODE_MASK)
        spike_indices = np.flatnonzero(is_transient[:stop])
        amps[spike_indices] = np.interp(spike_indices, settled_indices, amps[settled_indices])
        return words, amps


def _unpack_words(data: bytes, offset: int) -> UInt32Array:
    return np.frombuffer(data, "<u4", (len(data) - offset) // WORD_BYTES, offset)


def _extract_ranges(words: UInt32Array) -> UInt32Array:
    return np.asarray(words >> protocol.RANGE_SHIFT & protocol.RANGE_MASK, np.uint32)


def _find_valid_successors(words: UInt32Array) -> BoolArray:
    """For each word after the first, return whether it can directly follow the previous one."""
    counter_steps = np.diff(words >> protocol.COUNTER_SHIFT) & protocol.COUNTER_MASK
    has_valid_range = _extract_ranges(words) < protocol.RANGE_COUNT
    return np.asarray((counter_steps == 1) & has_valid_range[1:] & has_valid_range[:-1])


def _find_sync_offset(data: bytes, start: int) -> int | None:
    """Return the first offset from `start` at which _SYNC_WORD_COUNT valid words begin."""
    candidates = []
    for offset in range(start, start + WORD_BYTES):
        if len(data) - offset >= _SYNC_BYTES:
            is_successor = _find_valid_successors(_unpack_words(data, offset))
            is_sync = sliding_window_view(is_successor, _SYNC_WORD_COUNT - 1).all(axis=1)
            if is_sync.any():
                candidates.append(offset + WORD_BYTES * int(is_sync.argmax()))
    return min(candidates, default=None)
