"""Fuzzes the receiver's inputs: arbitrary frames, and arbitrary authenticated generations."""

from itertools import chain

import pircore
from pirlink.emulation.loopback_link import SECRET
from pirnode.link.encoder import GenerationEncoder
from pirnode.link.session import Session
from pirnode.wire import frames
from pirnode.wire.record import MAX_RECORD_BYTES
from pirnode.wire.vitals import VITALS_BYTES
from tools.fuzz.link import FuzzedLink, InputReader, Step, run_steps


def _send_unauthenticated_frame(link: FuzzedLink, reader: InputReader) -> None:
    link.deliver_to_host(reader.read_chunk())


def _send_symbol_frame(link: FuzzedLink, reader: InputReader) -> None:
    link.deliver_to_host(reader.read_chunk().ljust(link.frame_bytes, b"\0"))


def _send_mutated_frame(link: FuzzedLink, reader: InputReader) -> None:
    link.deliver_to_host(link.mutate_frame(reader))


def _derive_session(link: FuzzedLink) -> Session:
    hello, welcome = link.find_last_frame(frames.HELLO), link.find_last_frame(frames.WELCOME)
    return Session(SECRET, hello[2:], welcome[2:])


def _send_generation(link: FuzzedLink, reader: InputReader) -> None:
    """Seal and encode input bytes, and deliver k symbols starting at an index from 0 to 3."""
    work_buffer = bytearray(MAX_RECORD_BYTES)
    encoder = GenerationEncoder(work_buffer, bytearray(pircore.SCRATCH_BYTES), lambda stage: None)
    encoder.bind_session(_derive_session(link), link.frame_bytes)
    sequence, body_type = reader.read_integer(2), reader.read_integer()
    mode, first_index = divmod(reader.read_integer(), 4)
    length = reader.read_integer(2) % encoder.max_content_bytes
    record = bytearray(reader.read_chunk().ljust(VITALS_BYTES + length, reader.read_bytes(1)))
    if mode % 2:
        work_buffer[:length] = record[:length]
        encoder.load_single_shot(sequence, length)
    else:
        encoder.load_generation(sequence, record, 0, body_type, VITALS_BYTES, length)
    for frame in chain.from_iterable(encoder.generate_burst(0, first_index, encoder.k)):
        link.deliver_to_host(bytes(frame))
    link.has_forged_generation = True


def _send_ready(link: FuzzedLink, reader: InputReader) -> None:
    frame = bytearray([frames.READY]) + reader.read_bytes(frames.MIN_FRAME_BYTES - 1)
    length = len(frame) - 1 - frames.SHORT_TAG_BYTES
    _derive_session(link).seal_buffer(frame, 1, length, frames.READY, 0, frames.SHORT_TAG_BYTES)
    link.deliver_to_host(bytes(frame))


STEPS: tuple[Step, ...] = (
    _send_unauthenticated_frame,
    _send_symbol_frame,
    _send_mutated_frame,
    _send_generation,
    _send_ready,
)


def check_input(data: bytes) -> None:
    """Assert that nothing raises, and that every received lossless waveform was submitted."""
    link = run_steps(data, STEPS)
    for event in link.received:
        if waveform := event.waveform:
            channels: list[list[int]] = [
                [] if codes is None else codes.tolist() for codes in waveform.codes
            ]
            for samples, bits in zip(channels, waveform.bits, strict=True):
                assert not samples or -1 <= min(samples) <= max(samples) < 1 << bits
            is_single_shot = waveform.beats is None
            assert link.has_forged_generation or is_single_shot or channels in link.submitted
