"""Aggregates the reports of the emulated Cortex-M4's profiler (boards/qemu/port/profiler.c)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pirnode import stages

# The profiler's last stage, which the firmware does not define.
_RECEIVE_STAGE = 7
_STAGE_NAMES = {
    stages.ASSESS: "assess",
    stages.DECIDE: "decide",
    stages.COMPRESS: "compress",
    stages.SEAL: "seal",
    stages.ENCODE: "encode",
    stages.SEND: "send",
    _RECEIVE_STAGE: "receive",
}
# A report is this many int32 totals, followed by three counters for each stage.
_HEADER_WORDS = 4
_INSTRUCTIONS, _ALLOCATED_BYTES, _PEAK_HEAP_BYTES = range(3)


class Profile:
    """Instruction and heap counts by window and stage. A window starts at its `assess` stage."""

    def __init__(self) -> None:
        # One array per window, indexed by stage and counter.
        self._window_counters: list[NDArray[np.int64]] = []
        self._heap_bytes = 0
        self._max_live_bytes = 0
        self._collection_instructions = 0
        self._stack_bytes = 0

    def add_report(self, report: bytes) -> None:
        """Add the counts since the previous report."""
        words = np.frombuffer(report, "<i4").astype(np.int64)
        header = words[:_HEADER_WORDS].tolist()
        self._heap_bytes, live_bytes, self._collection_instructions, self._stack_bytes = header
        self._max_live_bytes = max(self._max_live_bytes, live_bytes)
        counters = words[_HEADER_WORDS:].reshape(-1, 3)
        counters[stages.IDLE] = 0
        if counters[stages.ASSESS, _INSTRUCTIONS]:
            self._window_counters.append(counters)
        elif self._window_counters:
            totals = self._window_counters[-1]
            totals[:, _INSTRUCTIONS] += counters[:, _INSTRUCTIONS]
            totals[:, _ALLOCATED_BYTES] += counters[:, _ALLOCATED_BYTES]
            totals[:, _PEAK_HEAP_BYTES] = np.maximum(totals, counters)[:, _PEAK_HEAP_BYTES]

    def compute_summary(self) -> dict[str, Any]:
        """Return the keys listed in docs/guide/emulation.md, or {} before the first window."""
        if not self._window_counters:
            return {}
        counters = np.array(self._window_counters)
        return {
            "stages": {
                name: _summarize_stages(counters[:, [stage]])
                for stage, name in _STAGE_NAMES.items()
            },
            "window": _summarize_stages(counters),
            "heap_bytes": self._heap_bytes,
            "heap_free_bytes": self._heap_bytes - self._max_live_bytes,
            "collection_instructions": self._collection_instructions,
            "stack_bytes": self._stack_bytes,
        }


def _summarize_stages(counters: NDArray[np.int64]) -> dict[str, int]:
    """Reduce an array indexed by window, stage and counter to per-window means and maxima."""
    window_totals = counters.sum(axis=1)
    return {
        "instructions": round(window_totals[:, _INSTRUCTIONS].mean()),
        "most_instructions": int(window_totals[:, _INSTRUCTIONS].max()),
        "allocated_bytes": round(window_totals[:, _ALLOCATED_BYTES].mean()),
        "peak_heap_bytes": int(counters[:, :, _PEAK_HEAP_BYTES].max()),
    }
