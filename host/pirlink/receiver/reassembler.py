"""Decodes and authenticates one session's symbols into windows, and builds the feedback."""

import logging
import struct
from dataclasses import replace

from pirlink.receiver.events import (
    SessionEstablished,
    WindowReceived,
    read_8bit_record,
    read_compressed_record,
)
from pirlink.receiver.generation import Generation
from pirlink.receiver.session_keys import SessionKeys
from pirnode.wire import frames
from pirnode.wire.log_messages import ARCHIVE_MARKER, ORIGIN_BYTES, ORIGIN_FORMAT
from pirnode.wire.record import BATCH, LAST_PART
from pirnode.wire.vitals import NUMBER_MASK, VITALS_BYTES, Vitals

logger = logging.getLogger(__name__)

MAX_OPEN_GENERATIONS = 32
_MAX_PENDING_FEEDBACK = 4
_HALF_SEQUENCE_RANGE = (frames.SEQUENCE_MASK + 1) // 2
# A truncated window number is unwrapped to at most this far past the highest known number.
_MAX_WINDOW_NUMBER_ADVANCE = 4096

# The result of `frames.read_header`.
SymbolHeader = tuple[int, int, int, int]


def _split_batch(body: bytes, start: int) -> list[bytes]:
    """Return the packed vitals from offset `start` of a body whose type byte counts them."""
    offsets = range(start, start + (body[0] ^ BATCH) * VITALS_BYTES, VITALS_BYTES)
    if len(body) < offsets.stop:
        raise ValueError(f"The batch has {len(body)} bytes; expected {offsets.stop}.")
    return [body[offset : offset + VITALS_BYTES] for offset in offsets]


class Reassembler:
    """The receive state of one session. Its memory use is bounded for any input.

    Attributes:
        keys: The session's keys.
        auth_failure_count: Consecutive invalid authentication tags.
        is_feedback_urgent: A generation has ended, so feedback is due before the burst timeout.
    """

    def __init__(self, keys: SessionKeys, symbol_bytes: int, session: SessionEstablished) -> None:
        self.keys = keys
        self._symbol_bytes = symbol_bytes
        self._boot_id = session.boot_id
        self._highest_window_number = session.next_window_number
        self._highest_sequence = 0
        # Keyed by (sequence, single_shot, k). Headers are not authenticated, so a corrupted one
        # must open a separate generation.
        self._generations: dict[tuple[int, int, int], Generation] = {}
        self._completed_sequences: set[int] = set()
        # The parts so far of records that span several generations, by vitals block.
        self._record_parts: dict[bytes, list[bytes]] = {}
        self._pending_feedback: list[Generation] = []
        # The arguments and the result of the latest `_decrypt_vitals_block`.
        self._cached_block: tuple[bytes, int, int] | None = None
        self._cached_vitals: bytes | None = None
        self.auth_failure_count = 0
        self.is_feedback_urgent = False

    @property
    def has_pending_feedback(self) -> bool:
        return bool(self._pending_feedback)

    def receive_symbol(self, frame: bytes, header: SymbolHeader) -> list[WindowReceived]:
        """Handle a symbol frame of the session's size, and return the windows that it yields."""
        single_shot, truncated_sequence, index, k = header
        sequence = self._unwrap_sequence(truncated_sequence)
        if sequence < 0 or not 0 < k * self._symbol_bytes <= frames.MAX_GENERATION_BYTES:
            return []
        key = sequence, single_shot, k
        generation = self._generations.get(key) or self._open_generation(key)
        if not single_shot and generation not in self._pending_feedback:
            retained = self._pending_feedback[1 - _MAX_PENDING_FEEDBACK :]
            self._pending_feedback = [*retained, generation]
        generation.received_count += 1
        if index > generation.highest_index:
            generation.highest_index = index
        if sequence in self._completed_sequences:
            return []
        events = []
        symbol = frame[frames.HEADER_BYTES :]
        if index == 0 and not single_shot:
            packed_vitals = self._unseal_vitals(symbol, generation)
            if packed_vitals is None:
                return []
            if not generation.has_vitals:
                generation.has_vitals = True
                if not packed_vitals.endswith(ARCHIVE_MARKER):
                    events.append(self._read_vitals(packed_vitals))
        data = generation.add_symbol(index, symbol)
        if data is not None:
            events += self._complete_generation(generation, data)
        return events

    def peek_window_number(self, frame: bytes, header: SymbolHeader | None = None) -> int | None:
        """Return the window number in an authentic vitals block, without receiving `frame`."""
        single_shot, truncated_sequence, index, k = header or frames.read_header(frame)
        sequence = self._unwrap_sequence(truncated_sequence)
        if single_shot or index or sequence < 0:
            return None
        packed = self._decrypt_vitals_block(frame[frames.HEADER_BYTES :], sequence, k)
        if packed is None or packed.endswith(ARCHIVE_MARKER):
            return None
        return self._unwrap_window_number(Vitals(packed).window_number)

    def build_feedback_frames(self, has_burst_ended: bool = True) -> list[bytes]:
        """Return REPORT frames for the generations that received symbols since the last call.

        Unless `has_burst_ended`, a generation that is still arriving is left for the next call.
        """
        feedback_frames = []
        arriving = [
            generation
            for generation in self._pending_feedback[-1:]
            if not (has_burst_ended or generation.auth_failed)
            and generation.sequence not in self._completed_sequences
        ]
        for generation in self._pending_feedback[: len(self._pending_feedback) - len(arriving)]:
            frame = self.keys.build_frame(frames.REPORT, self._pack_feedback(generation))
            # The copies have the same counter, so the node accepts only one.
            feedback_frames += [frame] * generation.plan_feedback_copies()
        self._pending_feedback, self.is_feedback_urgent = arriving, False
        return feedback_frames

    def build_telemetry_frame(
        self,
        truncated_sequence: int,
        is_link_bad: bool,
        snr_db: float,
        erasure_probability: float,
        reward: float,
    ) -> bytes:
        """Return the TELEMETRY frame that answers a single-shot generation."""
        sequence = self._unwrap_sequence(truncated_sequence)
        payload = struct.pack(
            frames.TELEMETRY_FORMAT,
            sequence & 0xFFFF,
            sequence in self._completed_sequences,
            is_link_bad,
            max(0, min(round(8 * snr_db), 0xFF)),
            min(round(erasure_probability * 2**16), 0xFFFF),
            max(-0x8000, min(round(reward * 2**frames.REWARD_SHIFT), 0x7FFF)),
        )
        return self.keys.build_frame(frames.TELEMETRY, payload)

    def _pack_feedback(self, generation: Generation) -> bytes:
        sequence = generation.sequence
        is_complete = sequence in self._completed_sequences
        completion_bitmap = sum(
            1 << bit
            for bit in range(frames.COMPLETION_BITMAP_BITS)
            if sequence - 1 - bit in self._completed_sequences
        )
        flags = frames.VITALS_RECEIVED * (is_complete or generation.has_vitals)
        flags |= frames.AUTH_FAILED * (generation.auth_failed and not is_complete)
        return struct.pack(
            frames.REPORT_FORMAT,
            sequence & 0xFFFF,
            0 if is_complete else generation.compute_rank_deficit(),
            flags,
            min(generation.received_count, 0xFFFF),
            completion_bitmap & 0xFFFF,
            completion_bitmap >> 16,
        )

    def _open_generation(self, key: tuple[int, int, int]) -> Generation:
        generations = self._generations
        if len(generations) >= MAX_OPEN_GENERATIONS:
            # Evict a completed generation if possible, since the node may resume the others.
            completed = (other for other in generations if other[0] in self._completed_sequences)
            del generations[next(completed, next(iter(generations)))]
        generation = generations[key] = Generation(*key, self._symbol_bytes)
        return generation

    def _complete_generation(self, generation: Generation, data: bytes) -> list[WindowReceived]:
        self.is_feedback_urgent = not generation.single_shot
        read_data = self._read_single_shot if generation.single_shot else self._read_generation
        try:
            events = read_data(generation, data)
        except ValueError as error:
            logger.debug(
                "Discarded generation %d (k=%d): %s", generation.sequence, generation.k, error
            )
            generation.auth_failed = True
            generation.reset_decoder()
            return []
        self._completed_sequences.add(generation.sequence)
        if generation.single_shot:
            # Single-shot generations are sent in order, so a later one that is already open came
            # from a corrupted header. Its symbols would corrupt the real generation.
            for key, other in list(self._generations.items()):
                if other.single_shot and other.sequence > generation.sequence:
                    del self._generations[key]
        if len(self._completed_sequences) > 2 * _HALF_SEQUENCE_RANGE:
            min_sequence = self._highest_sequence - _HALF_SEQUENCE_RANGE
            self._completed_sequences = {
                sequence for sequence in self._completed_sequences if sequence >= min_sequence
            }
        return events

    def _read_single_shot(self, generation: Generation, data: bytes) -> list[WindowReceived]:
        record = self._unseal_body(data, frames.SINGLE_SHOT_DOMAIN, generation.sequence)
        if record is None:
            raise ValueError("Authentication failed.")
        waveform = read_8bit_record(record)
        return [replace(self._read_vitals(record), waveform=waveform)]

    def _read_generation(self, generation: Generation, data: bytes) -> list[WindowReceived]:
        packed_vitals = self._unseal_vitals(data, generation)
        body: bytes | None = b""
        if generation.k > 1:
            sealed_body = data[frames.VITALS_BLOCK_BYTES :]
            body = self._unseal_body(sealed_body, frames.BODY_DOMAIN, generation.sequence)
        if packed_vitals is None or body is None:
            raise ValueError("Authentication failed.")
        if packed_vitals.endswith(ARCHIVE_MARKER):
            return self._read_archived(packed_vitals, body)
        event = self._read_vitals(packed_vitals)
        events = [] if generation.has_vitals else [event]
        if not body:
            return events
        if body[0] & BATCH:
            return events + [self._read_vitals(packed) for packed in _split_batch(body, 1)]
        content = self._add_record_part(packed_vitals, body)
        if content is None:
            return events
        return [replace(event, waveform=read_compressed_record(packed_vitals + content))]

    def _read_archived(self, vitals_block: bytes, body: bytes) -> list[WindowReceived]:
        """Read a generation whose content starts with the boot ID and the window number."""
        if not body:
            raise ValueError("An archived generation has no body.")
        content = body[1:] if body[0] & BATCH else self._add_record_part(vitals_block, body)
        if content is None:
            return []
        if len(content) < ORIGIN_BYTES:
            raise ValueError(f"The content has {len(content)} bytes; expected an origin.")
        boot_id, number = struct.unpack_from(ORIGIN_FORMAT, content)
        if not body[0] & BATCH:
            waveform = read_compressed_record(content[ORIGIN_BYTES:])
            return [WindowReceived(boot_id, number, Vitals(content, ORIGIN_BYTES), waveform)]
        return [
            WindowReceived(boot_id, number + ((item.window_number - number) & NUMBER_MASK), item)
            for item in map(Vitals, _split_batch(body, 1 + ORIGIN_BYTES))
        ]

    def _add_record_part(self, vitals_block: bytes, body: bytes) -> bytes | None:
        """Store one part of a record. Return all parts joined if it is the last one."""
        part_index = body[0] & ~LAST_PART
        parts = [*self._record_parts.pop(vitals_block, [])[:part_index], body[1:]]
        if len(parts) != part_index + 1:
            raise ValueError(f"Part {part_index} arrived without part {len(parts) - 1}.")
        if body[0] & LAST_PART:
            return b"".join(parts)
        self._record_parts[vitals_block] = parts
        if len(self._record_parts) > MAX_OPEN_GENERATIONS:
            del self._record_parts[next(iter(self._record_parts))]
        return None

    def _decrypt_vitals_block(self, data: bytes, sequence: int, k: int) -> bytes | None:
        """Unseal the start of `data`. The result is cached, since a block is read repeatedly."""
        sealed = data[: frames.VITALS_BLOCK_BYTES]
        if (sealed, sequence, k) != self._cached_block:
            domain = frames.get_vitals_nonce_domain(k)
            self._cached_block = sealed, sequence, k
            self._cached_vitals = self.keys.unseal_bytes(
                sealed, domain, sequence, frames.SHORT_TAG_BYTES
            )
        return self._cached_vitals

    def _unseal_vitals(self, data: bytes, generation: Generation) -> bytes | None:
        plaintext = self._decrypt_vitals_block(data, generation.sequence, generation.k)
        self._record_auth_result(plaintext is not None, generation.sequence)
        return plaintext

    def _unseal_body(self, sealed: bytes, domain: int, sequence: int) -> bytes | None:
        plaintext = self.keys.unseal_bytes(sealed, domain, sequence, frames.FULL_TAG_BYTES)
        self._record_auth_result(plaintext is not None, sequence)
        return plaintext

    def _record_auth_result(self, is_authentic: bool, sequence: int) -> None:
        if is_authentic:
            self.auth_failure_count = 0
            self._highest_sequence = max(self._highest_sequence, sequence)
        else:
            self.auth_failure_count += 1

    def _read_vitals(self, packed: bytes) -> WindowReceived:
        vitals = Vitals(packed)
        window_number = self._unwrap_window_number(vitals.window_number)
        self._highest_window_number = max(self._highest_window_number, window_number)
        return WindowReceived(self._boot_id, window_number, vitals)

    def _unwrap_sequence(self, truncated_sequence: int) -> int:
        min_sequence = self._highest_sequence - _HALF_SEQUENCE_RANGE
        return min_sequence + ((truncated_sequence - min_sequence) & frames.SEQUENCE_MASK)

    def _unwrap_window_number(self, truncated_number: int) -> int:
        max_number = self._highest_window_number + _MAX_WINDOW_NUMBER_ADVANCE
        return max_number - ((max_number - truncated_number) & NUMBER_MASK)
