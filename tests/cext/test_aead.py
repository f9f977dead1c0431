import pytest
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from hypothesis import given
from hypothesis import strategies as st

import pircore

keys = st.binary(min_size=32, max_size=32)
nonces = st.binary(min_size=12, max_size=12)
tag_sizes = st.sampled_from([8, 16])


def seal_message(message, key, nonce, header, tag_bytes):
    data = bytearray(message + bytes(tag_bytes))
    assert pircore.seal(data, 0, len(message), key, nonce, header, tag_bytes) == len(data)
    return data


@given(keys, nonces, st.binary(max_size=70), st.binary(max_size=300), tag_sizes, st.integers(0, 5))
def test_seal_matches_cryptography_at_any_offset(key, nonce, header, message, tag_bytes, start):
    size = len(message) + tag_bytes
    expected = ChaCha20Poly1305(key).encrypt(nonce, message, header)[:size]
    data = bytearray(b"<" * start + message + b">" * (tag_bytes + 3))
    assert pircore.seal(data, start, len(message), key, nonce, header, tag_bytes) == size
    assert data == b"<" * start + expected + b">>>"
    assert pircore.unseal(data, start, len(message), key, nonce, header, tag_bytes) == 1
    assert data == b"<" * start + message + expected[-tag_bytes:] + b">>>"


@pytest.mark.parametrize("tag_bytes", [8, 16])
def test_unseal_rejects_any_flipped_bit_without_modifying_data(tag_bytes):
    key, nonce, header = bytearray(range(32)), bytearray(range(12)), bytearray(b"head")
    data = seal_message(b"seventy-two bpm, steady", key, nonce, header, tag_bytes)
    for buffer in (data, key, nonce, header):
        for bit in range(8 * len(buffer)):
            buffer[bit // 8] ^= 1 << bit % 8
            before = bytes(data)
            assert not pircore.unseal(data, 0, len(data) - tag_bytes, key, nonce, header, tag_bytes)
            assert data == before
            buffer[bit // 8] ^= 1 << bit % 8


def test_seal_matches_rfc_8439_vector():
    message = (
        b"Ladies and Gentlemen of the class of '99: If I could offer you only one tip for the "
        b"future, sunscreen would be it."
    )
    nonce = bytes.fromhex("070000004041424344454647")
    header = bytes.fromhex("50515253c0c1c2c3c4c5c6c7")
    assert seal_message(message, bytes(range(0x80, 0xA0)), nonce, header, 16).hex() == (
        "d31a8d34648e60db7b86afbc53ef7ec2a4aded51296e08fea9e2b5a736ee62d63dbea45e8ca9671282fafb69"
        "da92728b1a71de0a9e060b2905d6a5b67ecd3b3692ddbd7f2d778b8c9803aee328091b58fab324e4fad67594"
        "5585808b4831d7bc3ff4def08e4b7a9de576d26586cec64b6116"
        "1ae10b594f09e26a7e902ecbd0600691"
    )


@pytest.mark.parametrize("length", [15, 16, 64, 65, 5000])
def test_poly1305_propagates_carries_for_all_ones_ciphertext(length):
    for seed in range(40):
        key, nonce, header = bytes([seed] * 32), bytes(12), b"\xff" * 48
        cipher = ChaCha20Poly1305(key)
        message = cipher.encrypt(nonce, b"\xff" * length, None)[:length]
        assert seal_message(message, key, nonce, header, 16) == cipher.encrypt(
            nonce, message, header
        )


@pytest.mark.parametrize("function", [pircore.seal, pircore.unseal])
@pytest.mark.parametrize(
    ("start", "length", "key", "nonce", "tag_bytes"),
    [
        (0, 17, 32, 12, 16),
        (-1, 4, 32, 12, 8),
        (0, 4, 31, 12, 8),
        (0, 4, 32, 8, 8),
        (0, 4, 32, 12, 4),
    ],
)
def test_invalid_sizes_raise_value_error(function, start, length, key, nonce, tag_bytes):
    with pytest.raises(ValueError, match="out of range"):
        function(bytearray(32), start, length, bytes(key), bytes(nonce), b"", tag_bytes)
