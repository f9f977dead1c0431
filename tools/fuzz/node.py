"""Fuzzes the node's inputs: sample messages, and authenticated and unauthenticated frames."""

from typing import Any
from unittest.mock import patch

import pircore
from pirlink.emulation.loopback_link import SECRET
from pirlink.receiver.handshake import Handshake
from pirnode.wire import frames
from pirnode.wire.sample_messages import SampleMessageParser
from pirnode.wire.session_config import CONFIG_BYTES
from tools.fuzz.link import FuzzedLink, InputReader, Step, run_steps


def _send_sample_message(link: FuzzedLink, reader: InputReader) -> None:
    try:
        is_complete = SampleMessageParser(link.window).parse_message(reader.read_chunk())
    except ValueError:
        return
    if is_complete:
        link.submit_window(link.window)


def _send_unauthenticated_frame(link: FuzzedLink, reader: InputReader) -> None:
    node = link.node
    expected = node.pending_command, node.is_authenticated, node.log.count_windows()
    link.deliver_to_node(reader.read_chunk())
    actual = node.pending_command, node.is_authenticated, node.log.count_windows()
    assert actual == expected


def _send_mutated_frame(link: FuzzedLink, reader: InputReader) -> None:
    link.deliver_to_node(link.mutate_frame(reader))


def _send_authenticated_frame(link: FuzzedLink, reader: InputReader) -> None:
    if session := link.receiver.session:
        kind = frames.REPORT + reader.read_integer() % 4
        payload = reader.read_bytes(frames.HOST_PAYLOAD_BYTES)
        link.deliver_to_node(session.keys.build_frame(kind, payload))


def _send_mutated_config(link: FuzzedLink, reader: InputReader) -> None:
    """Run a handshake with up to six configuration bytes changed, so most inputs stay valid."""
    config = bytearray(link.packed_config)
    changes = reader.read_bytes(2 * (1 + reader.read_integer() % 6))
    for offset, value in zip(changes[::2], changes[1::2], strict=True):
        config[offset % CONFIG_BYTES] = value
    link.receiver.handshake = Handshake(SECRET, bytes(config), link.entropy, 0.04)
    link.receiver.handshake.start(link.now_s)
    link.run_round_trips(4)


STEPS: tuple[Step, ...] = (
    _send_sample_message,
    _send_unauthenticated_frame,
    _send_mutated_frame,
    _send_authenticated_frame,
    _send_mutated_config,
)


def check_input(data: bytes) -> None:
    """Assert that nothing raises, and that the node never reuses a nonce for other plaintext."""
    plaintexts: dict[bytes, bytes] = {}
    original_seal = pircore.seal

    def check_seal(
        buffer: Any, offset: int, length: int, key: bytes, nonce: Any, *args: Any
    ) -> int:
        plaintext = bytes(buffer[offset : offset + length])
        assert plaintexts.setdefault(key + nonce, plaintext) == plaintext
        return original_seal(buffer, offset, length, key, nonce, *args)

    with patch.object(pircore, "seal", check_seal):
        run_steps(data, STEPS)
