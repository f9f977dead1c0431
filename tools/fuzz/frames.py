"""The fuzz target for all frame parsers. An input's first byte selects the parser."""

from pirnode.wire.serial_framing import TO_NODE, FrameDecoder, encode_frame
from tools.fuzz import node, receiver
from tools.fuzz.link import InputReader

LINES, NODE, RECEIVER = range(3)


def _check_serial_framing(data: bytes) -> None:
    """Assert that both decoder interfaces find a frame after any noise and any chunk boundary."""
    reader = InputReader(data)
    noise, payload = reader.read_chunk() * (1 + reader.read_integer() % 8), reader.read_chunk()
    stream, split = noise + encode_frame(TO_NODE, payload), reader.read_integer()
    chunk_decoder, byte_decoder = FrameDecoder(TO_NODE), FrameDecoder(TO_NODE)
    payloads = chunk_decoder.feed_bytes(stream[:split]) + chunk_decoder.feed_bytes(stream[split:])
    assert payloads[-1] == payload
    assert [byte_decoder.push_byte(byte) for byte in stream][-1] == payload


def check_input(data: bytes) -> None:
    if data:
        (_check_serial_framing, node.check_input, receiver.check_input)[data[0] % 3](data[1:])
