"""Detects sample losses too long for the 6-bit counter, by comparison with the host's clock."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from pirlink.energy.traces.block import CurrentBlock, create_gap_block

# The lag from a late read disappears within this time. The lag from a loss is permanent.
_LOOKAHEAD_S = 1.0
_MIN_LOSS_S = 0.02


class _PendingBlock(NamedTuple):
    block: CurrentBlock
    read_time_s: float
    # `read_time_s` minus the duration of all samples read by then.
    lag_s: float


class LossDetector:
    """Delays blocks by _LOOKAHEAD_S, and inserts a gap wherever the lag rises permanently."""

    def __init__(self) -> None:
        self._sampled_s = 0.0
        self._pending: deque[_PendingBlock] = deque()
        self._baseline_lag_s: float | None = None

    def process_block(self, block: CurrentBlock, read_time_s: float) -> Iterator[CurrentBlock]:
        """Queue `block`, and yield the earlier blocks and gaps that are now final."""
        self._sampled_s += len(block.amps) * block.step_s
        self._pending.append(_PendingBlock(block, read_time_s, read_time_s - self._sampled_s))
        while read_time_s - self._pending[0].read_time_s > _LOOKAHEAD_S:
            yield from self._release_oldest()

    def flush(self) -> Iterator[CurrentBlock]:
        """Yield the remaining blocks."""
        while self._pending:
            yield self._pending.popleft().block

    def _release_oldest(self) -> Iterator[CurrentBlock]:
        min_lag_s = min(pending.lag_s for pending in self._pending)
        block, _, lag_s = self._pending.popleft()
        yield block
        if self._baseline_lag_s is None or min_lag_s - self._baseline_lag_s < _MIN_LOSS_S:
            # Updating the baseline also tracks the drift between the two clocks.
            self._baseline_lag_s = min_lag_s
        elif lag_s - min_lag_s < _MIN_LOSS_S:
            # The samples buffered before the loss have all been read, so the gap belongs here.
            yield create_gap_block(min_lag_s - self._baseline_lag_s, block.step_s)
            self._baseline_lag_s = min_lag_s
