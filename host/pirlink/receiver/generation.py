"""The receive state of one generation."""

from pirlink.rlnc import Decoder
from pirnode.wire import frames

_MAX_FEEDBACK_COPIES = 6


class Generation:
    """An RLNC decoder, with the statistics that the generation's feedback reports.

    Attributes:
        received_count: Frames received, including duplicates.
        highest_index: The highest symbol index received.
        has_vitals: The vitals block has been authenticated.
        auth_failed: The generation was decoded, but was not authentic or was malformed.
    """

    def __init__(self, sequence: int, single_shot: int, k: int, symbol_bytes: int) -> None:
        self.sequence = sequence
        self.single_shot = single_shot
        self.k = k
        self._symbol_bytes = symbol_bytes
        self.received_count = 0
        self.highest_index = 0
        self.has_vitals = False
        self.auth_failed = False
        self._stall_count = 0
        self.reset_decoder()

    def reset_decoder(self) -> None:
        """Discard all symbols."""
        self._decoder = Decoder(self.k, self._symbol_bytes, self.sequence & frames.SEQUENCE_MASK)
        self._pending_indices: list[int] = []
        self._pending_symbols: list[bytes] = []

    def add_symbol(self, index: int, symbol: bytes) -> bytes | None:
        """Add a symbol, and return the generation's bytes if it is now decoded.

        Symbols are buffered until there could be full rank, since one call for many is faster.
        """
        self._pending_indices.append(index)
        self._pending_symbols.append(symbol)
        if len(self._pending_indices) < self._decoder.rank_deficit or self.compute_rank_deficit():
            return None
        return self._decoder.data()

    def compute_rank_deficit(self) -> int:
        """Decode the buffered symbols, and return the number of symbols still required."""
        if self._pending_indices:
            self._decoder.add_many(self._pending_indices, b"".join(self._pending_symbols))
            self._pending_indices, self._pending_symbols = [], []
        return self._decoder.rank_deficit

    def plan_feedback_copies(self) -> int:
        """Return how often to send the next feedback frame, which crosses the same lossy channel.

        Call this once per feedback frame: it also counts those that the node appears to have lost.
        """
        loss_rate = 1 - self.received_count / (self.highest_index + 1)
        copy_count = 1 + (loss_rate > 0.2) + (loss_rate > 0.45) + 2 * (loss_rate > 0.6)
        copy_count += 2 * self._stall_count
        # Feedback in these states makes the node send something else. If the state is the same at
        # the next call, the feedback was lost.
        is_stalled = self.highest_index == 0 or not self.compute_rank_deficit()
        self._stall_count = self._stall_count + 1 if is_stalled else 0
        return min(_MAX_FEEDBACK_COPIES, copy_count)
