"""Seed inputs for each fuzz target."""

import random

from pirnode.wire import record, sample_messages, serial_framing
from pirnode.wire.frames import READY
from tools.fuzz import calls, frames, link, node, receiver


def _generate_step_seeds(steps: tuple[link.Step, ...], *step_prefixes: bytes) -> list[bytes]:
    """Return the base sessions, plus inputs that run each of `steps` during a partial transfer."""
    random_bytes = random.Random(0).randbytes
    start_transfer, finish_transfer = b"\x00\x08\x00\x01\x01\xaa\xaa", b"\x01\x03\x00\x00"
    return link.SESSIONS + [
        session[:3]
        + start_transfer
        + bytes([len(link.STEPS) + step])
        + prefix
        + random_bytes(8)
        + finish_transfer
        for session in link.SESSIONS
        for step in range(len(steps))
        for prefix in step_prefixes
    ]


def _generate_frame_seeds() -> list[bytes]:
    line = serial_framing.encode_frame(serial_framing.TO_NODE, b"frame")
    short_frame = bytes([2, 0])
    samples_message = bytes([12, sample_messages.SAMPLES, 0, 0, 0])
    close_message = bytes([9, sample_messages.CLOSE, 0, 4, 12, 0, 0, 4, 12, 0])
    record_header = bytes([2, 0, record.LAST_PART, 0, 40, 0, 20])
    scripts = {
        frames.LINES: [bytes([len(line)]) + line + b"\x01\x02ab\x05"],
        frames.NODE: _generate_step_seeds(node.STEPS, short_frame, samples_message, close_message),
        frames.RECEIVER: _generate_step_seeds(
            receiver.STEPS, short_frame, record_header, bytes([READY])
        ),
    }
    return [bytes([subtarget]) + script for subtarget in scripts for script in scripts[subtarget]]


def generate_seeds(target: str) -> list[bytes]:
    """Return the seeds of `target`: "calls", "decoders" or "frames"."""
    if target == "calls":
        return calls.generate_seeds()
    if target == "decoders":
        random_bytes = random.Random(0).randbytes
        return [
            bytes([choice]) + random_bytes(length)
            for choice in range(4)
            for length in (20, 200, 2000)
        ]
    return _generate_frame_seeds()
