"""Framing on a serial line."""

from hypothesis import given
from hypothesis import strategies as st

from pirnode.wire.serial_framing import (
    MAX_PAYLOAD_BYTES,
    TO_HOST,
    TO_NODE,
    FrameDecoder,
    encode_frame,
)

payloads = st.binary(max_size=MAX_PAYLOAD_BYTES)


@given(st.lists(st.tuples(st.binary(max_size=900), payloads), max_size=5), st.integers(1, 300))
def test_decoder_finds_frames_after_noise_for_any_chunk_size(segments, chunk_bytes):
    stream = b"".join(noise + encode_frame(TO_NODE, payload) for noise, payload in segments)
    chunk_decoder, byte_decoder = FrameDecoder(TO_NODE), FrameDecoder(TO_NODE)
    from_chunks = []
    for offset in range(0, len(stream), chunk_bytes):
        from_chunks += chunk_decoder.feed_bytes(stream[offset : offset + chunk_bytes])
    from_bytes = [payload for payload in map(byte_decoder.push_byte, stream) if payload is not None]
    assert from_chunks == from_bytes == [payload for _, payload in segments]


@given(payloads, st.integers(0), st.integers(0, 7))
def test_bit_error_never_yields_a_different_payload(payload, offset, bit):
    line = bytearray(encode_frame(TO_NODE, payload))
    line[offset % len(line)] ^= 1 << bit
    assert FrameDecoder(TO_NODE).feed_bytes(line) in ([], [payload])


@given(payloads)
def test_frame_is_printable_and_its_echo_is_ignored(payload):
    line = encode_frame(TO_NODE, payload)
    assert line[:-1].decode().isprintable()
    assert FrameDecoder(TO_HOST).feed_bytes(line) == []
