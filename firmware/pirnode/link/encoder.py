"""Pads and encrypts a generation, and encodes it as frames of systematic RLNC symbols."""

import pircore
from pirnode import stages
from pirnode.link.session import Session
from pirnode.wire import frames, vitals

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    # Batches of frames. Each batch is valid until the next one is requested.
    Burst = Iterator[list[memoryview]]

# The minimum size of a single-shot generation: the paper's K = 32 symbols.
PAPER_GENERATION_BYTES = 32 * frames.PAPER_SYMBOL_BYTES

_ZEROS = bytes(frames.MAX_FRAME_BYTES)
# Symbol bytes per batch of frames.
_BATCH_BYTES = 8 * frames.PAPER_SYMBOL_BYTES


class GenerationEncoder:
    """Holds one generation at a time.

    Args:
        work_buffer: Holds the sealed generation. Its owner must not write to it while a burst is
            in progress, and the generation must be loaded again after such a write.
        scratch: Temporary memory for `pircore` calls.
        mark_stage: Called with a constant from `pirnode.stages` when that stage starts.

    Attributes:
        sequence: The loaded generation's sequence number, or -1.
        k: The loaded generation's number of source symbols.
        symbol_bytes: The session's symbol size.
        max_content_bytes: The largest content that fits one generation.
    """

    def __init__(
        self, work_buffer: bytearray, scratch: bytearray, mark_stage: "Callable[[int], None]"
    ) -> None:
        self.work_buffer = work_buffer
        self._scratch = scratch
        self._mark_stage = mark_stage
        self._repair_symbols = bytearray(_BATCH_BYTES)
        self._header = bytearray(frames.HEADER_BYTES)
        self.sequence = -1
        self.k = 0

    def bind_session(self, session: Session, frame_bytes: int) -> None:
        """Set the keys and the frame size for all following generations."""
        self._session = session
        self.symbol_bytes = frame_bytes - frames.HEADER_BYTES
        self._frame_buffer = bytearray(_BATCH_BYTES // self.symbol_bytes * frame_bytes)
        view = memoryview(self._frame_buffer)
        offsets = range(0, len(view), frame_bytes)
        self._frame_views = [view[offset : offset + frame_bytes] for offset in offsets]
        max_bytes = frames.MAX_GENERATION_BYTES // self.symbol_bytes * self.symbol_bytes
        self.max_content_bytes = max_bytes - frames.GENERATION_OVERHEAD_BYTES
        self.sequence = -1

    def count_symbols(self, content_bytes: int) -> int:
        """Return the symbol count for `content_bytes` of content, rounded up to its size class."""
        total_bytes = content_bytes + frames.GENERATION_OVERHEAD_BYTES
        symbol_count = (total_bytes + self.symbol_bytes - 1) // self.symbol_bytes
        return frames.round_up_to_size_class(symbol_count)

    def load_generation(
        self,
        sequence: int,
        source: bytearray,
        vitals_offset: int,
        body_type: int,
        content_offset: int,
        content_bytes: int,
    ) -> None:
        """Build and seal a generation: a vitals block, then a body if there is content.

        Args:
            sequence: The nonce counter. Loading it again with different data would reuse a nonce.
            source: The buffer that holds the vitals and the content.
            vitals_offset: Offset of the packed vitals in `source`.
            body_type: The body's first byte.
            content_offset: Offset of the content in `source`.
            content_bytes: Length of the content, 0 to `max_content_bytes`.
        """
        self._mark_stage(stages.SEAL)
        buffer, body_offset = self.work_buffer, frames.VITALS_BLOCK_BYTES
        pircore.copy_bytes(buffer, 0, source, vitals_offset, vitals.VITALS_BYTES)
        if content_bytes:
            buffer[body_offset] = body_type
            pircore.copy_bytes(buffer, body_offset + 1, source, content_offset, content_bytes)
            # k = 1 means that there is no body, so a body needs at least two symbols.
            padded_bytes = min(
                max(2, self.count_symbols(content_bytes)) * self.symbol_bytes,
                self.max_content_bytes + frames.GENERATION_OVERHEAD_BYTES,
            )
            end = body_offset + 1 + content_bytes
            self._pad_and_seal(body_offset, end, padded_bytes, frames.BODY_DOMAIN, sequence)
        else:
            self.k = 1
            pircore.copy_bytes(buffer, body_offset, _ZEROS, 0, self.symbol_bytes - body_offset)
        nonce_domain = frames.get_vitals_nonce_domain(self.k)
        self._session.seal_buffer(
            buffer, 0, vitals.VITALS_BYTES, nonce_domain, sequence, frames.SHORT_TAG_BYTES
        )
        self._write_header(0, sequence)

    def load_single_shot(self, sequence: int, record_size: int) -> None:
        """Seal the record at the start of the work buffer as a single-shot generation."""
        self._mark_stage(stages.SEAL)
        self._pad_and_seal(
            0, record_size, PAPER_GENERATION_BYTES, frames.SINGLE_SHOT_DOMAIN, sequence
        )
        self._write_header(1, sequence)

    def generate_burst(self, vitals_count: int, first_index: int, symbol_count: int) -> "Burst":
        """Yield `vitals_count` copies of symbol 0, then `symbol_count` from `first_index` on."""
        self._mark_stage(stages.SEND)
        end_index = first_index + symbol_count
        if vitals_count and first_index == 1:
            # Put the last copy in the same batch as the following symbols.
            vitals_count -= 1
            first_index = 0
        if vitals_count:
            yield self._build_batch(0, 1) * vitals_count
        while first_index < end_index:
            batch = self._build_batch(first_index, end_index)
            first_index += len(batch)
            yield batch

    def _build_batch(self, index: int, end_index: int) -> "list[memoryview]":
        """Return frames for consecutive symbols from `index`: all source or all repair symbols."""
        symbol_bytes, views = self.symbol_bytes, self._frame_views
        count = min(end_index - index, len(views))
        if index < self.k:
            count = min(count, self.k - index)
            symbols, offset = self.work_buffer, index * symbol_bytes
        else:
            symbols, offset = self._repair_symbols, 0
            self._encode_repair_symbols(index, count)
        pircore.write_symbol_frames(
            self._frame_buffer, self._header, index, symbols, offset, symbol_bytes, count
        )
        return views if count == len(views) else views[:count]

    def _encode_repair_symbols(self, first_index: int, count: int) -> None:
        self._mark_stage(stages.ENCODE)
        pircore.rlnc_encode(
            self._repair_symbols,
            self.work_buffer,
            self._scratch,
            self.k,
            self.symbol_bytes,
            self.sequence & frames.SEQUENCE_MASK,
            first_index,
            count,
        )
        self._mark_stage(stages.SEND)

    def _pad_and_seal(
        self, start: int, end: int, min_bytes: int, nonce_domain: int, sequence: int
    ) -> None:
        """Set k, zero-pad from `end` so that the tag ends symbol k - 1, and seal from `start`."""
        buffer, symbol_bytes = self.work_buffer, self.symbol_bytes
        self.k = (max(end + frames.FULL_TAG_BYTES, min_bytes) + symbol_bytes - 1) // symbol_bytes
        tag_offset = self.k * symbol_bytes - frames.FULL_TAG_BYTES
        while end < tag_offset:
            end += pircore.copy_bytes(buffer, end, _ZEROS, 0, min(tag_offset - end, len(_ZEROS)))
        self._session.seal_buffer(
            buffer, start, end - start, nonce_domain, sequence, frames.FULL_TAG_BYTES
        )

    def _write_header(self, single_shot: int, sequence: int) -> None:
        self.sequence = sequence
        frames.write_header(self._header, single_shot, sequence, self.k)
