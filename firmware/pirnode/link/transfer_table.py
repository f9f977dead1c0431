"""Tracks the generations that the host has not decoded yet, and applies its feedback to them."""

import struct

from pirnode.link.encoder import GenerationEncoder
from pirnode.log.entry import Entry
from pirnode.log.window_log import WindowLog
from pirnode.wire import frames, log_messages, record, vitals
from pirnode.wire.vitals import VITALS_BYTES

MAX_OPEN_TRANSFERS = 8
# A payload is read to this offset in the work buffer, from where the encoder moves it down.
_PAYLOAD_OFFSET = 32
WORK_BUFFER_BYTES = _PAYLOAD_OFFSET + record.MAX_RECORD_BYTES


class Transfer:
    """One generation's progress. It persists between rounds, so received symbols stay useful.

    Attributes:
        entry: The log entry that is being sent.
        is_archived: Whether the generation states the entry's boot and full window number.
        part_index: Which part of the window's record the generation carries.
        next_index: The next symbol index to send. Index 0 is sent as the vitals copies.
        rank_deficit: Symbols that the host's decoder still needs; -1 until k is known.
        auth_failed: The host decoded the generation, but its authentication tag was invalid.
        has_vitals: The host has the window's vitals.
        in_flight_count: Frames sent since the latest feedback.
        received_count: Frames that the host had received at the latest feedback.
    """

    def __init__(self) -> None:
        self.entry = Entry(b"", 0, 0, 0, 0)
        self.is_archived = False
        self.reset_progress(0, 0)

    def reset_progress(self, part_index: int, sequence: int) -> None:
        self.part_index = part_index
        self.sequence = sequence
        self.is_last_part = True
        self.next_index = 1
        self.rank_deficit = -1
        self.auth_failed = False
        self.has_vitals = part_index > 0
        self.in_flight_count = 0
        self.received_count = 0


class TransferTable:
    """Assigns a session's sequence numbers. Each is a nonce, so its content never changes.

    Attributes:
        confirmed_sequence: The highest sequence that the host is known to have authenticated.
        reported_count: Frames covered by feedback since the scheduler last reset this count.
        lost_count: Those of them that the host did not receive.
    """

    def __init__(self, log: WindowLog, encoder: GenerationEncoder, boot_id: bytes) -> None:
        self._log = log
        self._boot_id = boot_id
        self._work_view = memoryview(encoder.work_buffer)
        self._encoder = encoder
        # Oldest first.
        self._open_transfers: list[Transfer] = []
        self._free_transfers = [Transfer() for _ in range(MAX_OPEN_TRANSFERS)]
        self._next_sequence = 0
        self.confirmed_sequence = 0
        self.reported_count = 0
        self.lost_count = 0

    def allocate_sequence(self) -> int:
        self._next_sequence += 1
        return self._next_sequence - 1

    def is_sequence_window_exceeded(self) -> bool:
        """Return whether the host might unwrap the next header's sequence incorrectly."""
        return self._next_sequence - self.confirmed_sequence > frames.SEQUENCE_WINDOW

    def unwrap_sequence(self, truncated_sequence: int) -> int:
        """Return the latest allocated sequence whose low 16 bits are `truncated_sequence`."""
        latest = self._next_sequence - 1
        return latest - ((latest - truncated_sequence) & 0xFFFF)

    def find_transfer(self, entry: Entry) -> Transfer | None:
        for transfer in self._open_transfers:
            if transfer.entry is entry:
                return transfer
        return None

    def count_in_flight(self) -> int:
        """Return the number of pending entries whose latest frames have had no feedback."""
        count = 0
        for transfer in self._open_transfers:
            count += transfer.in_flight_count > 0 and self._log.is_pending(transfer.entry)
        return count

    def load_entry(self, entry: Entry) -> Transfer | None:
        """Load the first undecoded part of `entry` into the encoder; None if it is damaged."""
        end = _PAYLOAD_OFFSET + entry.size
        if not self._log.read_payload(entry, self._work_view[_PAYLOAD_OFFSET:end]):
            return None
        transfer = self._resume_transfer(entry)
        encoder, start = self._encoder, _PAYLOAD_OFFSET
        if transfer.is_archived:
            start -= VITALS_BYTES + log_messages.ORIGIN_BYTES
            log_messages.write_archive_prefix(
                encoder.work_buffer, start, entry.boot_id, entry.number
            )
        offset = start + VITALS_BYTES + transfer.part_index * encoder.max_content_bytes
        length = min(end - offset, encoder.max_content_bytes)
        transfer.is_last_part = offset + length == end
        body_type = transfer.part_index | record.LAST_PART * transfer.is_last_part
        if entry.is_batch():
            body_type = record.BATCH | entry.count_windows() - (not transfer.is_archived)
        encoder.load_generation(
            transfer.sequence, encoder.work_buffer, start, body_type, offset, length
        )
        if transfer.rank_deficit < 0:
            transfer.rank_deficit = encoder.k
        return transfer

    def apply_feedback(self, frame: bytearray) -> int:
        """Apply a decrypted REPORT frame, release completed entries, and return its sequence."""
        fields = struct.unpack_from(frames.REPORT_FORMAT, frame, frames.HOST_HEADER_BYTES)
        truncated_sequence, rank_deficit, flags, received_count, bitmap_low, bitmap_high = fields
        sequence = self.unwrap_sequence(truncated_sequence)
        completion_bitmap = bitmap_low | bitmap_high << 16
        if flags & frames.VITALS_RECEIVED:
            self.confirmed_sequence = max(self.confirmed_sequence, sequence)
        # Iterate backwards, because a completed transfer is removed from the list.
        index = len(self._open_transfers)
        while index:
            index -= 1
            transfer = self._open_transfers[index]
            age = sequence - transfer.sequence
            if age == 0:
                self._update_loss_counts(transfer, received_count)
                transfer.auth_failed = bool(flags & frames.AUTH_FAILED)
                transfer.has_vitals = transfer.has_vitals or bool(flags & frames.VITALS_RECEIVED)
                self._apply_rank_deficit(transfer, rank_deficit)
            elif 0 < age <= frames.COMPLETION_BITMAP_BITS and completion_bitmap >> age - 1 & 1:
                self._apply_rank_deficit(transfer, 0)
        return sequence

    def _resume_transfer(self, entry: Entry) -> Transfer:
        """Return the transfer of `entry`, with a new sequence number if its content changes."""
        transfer = self.find_transfer(entry)
        min_sequence = self._next_sequence - frames.SEQUENCE_WINDOW // 2
        if transfer is None:
            free = self._free_transfers
            transfer = free.pop() if free else self._open_transfers.pop(0)
            self._open_transfers.append(transfer)
            transfer.entry = entry
            is_old = self._log.ring.next_number - entry.number > vitals.MAX_AGE_WINDOWS
            transfer.is_archived = is_old or entry.boot_id != self._boot_id
            transfer.reset_progress(0, self.allocate_sequence())
        elif transfer.auth_failed or transfer.sequence < min_sequence:
            transfer.reset_progress(0, self.allocate_sequence())
        elif transfer.rank_deficit == 0:
            transfer.reset_progress(transfer.part_index + 1, self.allocate_sequence())
        return transfer

    def _update_loss_counts(self, transfer: Transfer, received_count: int) -> None:
        arrived_count = max(0, received_count - transfer.received_count)
        self.reported_count += transfer.in_flight_count
        self.lost_count += max(0, transfer.in_flight_count - arrived_count)
        transfer.in_flight_count = 0
        transfer.received_count = received_count

    def _apply_rank_deficit(self, transfer: Transfer, rank_deficit: int) -> None:
        transfer.rank_deficit = rank_deficit
        if rank_deficit == 0:
            transfer.in_flight_count = 0
            if transfer.is_last_part:
                self._log.remove_entry(transfer.entry)
                self._open_transfers.remove(transfer)
                self._free_transfers.append(transfer)
