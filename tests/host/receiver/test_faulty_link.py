"""Under any frame faults, samples are correct, nonces are unique and memory is bounded."""

import random
from contextlib import contextmanager
from unittest import mock

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pirlink.receiver.reassembler import MAX_OPEN_GENERATIONS
from pirlink.receiver.session_keys import SessionKeys
from pirlink.settings import Settings
from pirnode.link.session import Session
from pirnode.wire import frames
from tests.synthetic_link import SyntheticLink

EVENTS = ["send_window"] * 6 + ["run_for", "restart_node", "restart_host", "reset_connection"]


class FaultInjector:
    """Drops, truncates, corrupts, duplicates, replays and reorders frames, each independently."""

    def __init__(self, seed, probability):
        self._rng, self._probability = random.Random(seed), probability
        self._history = []

    def __call__(self, burst):
        rng, delivered = self._rng, []
        self._history += burst
        for frame in burst:
            if self._draw_fault():
                continue
            if self._draw_fault():
                frame = frame[: rng.randrange(len(frame))]
            if frame and self._draw_fault():
                frame = self._flip_bit(frame)
            delivered += [frame] * (1 + self._draw_fault())
            if self._draw_fault():
                delivered.append(rng.choice(self._history))
        if self._draw_fault():
            rng.shuffle(delivered)
        return delivered

    def _draw_fault(self):
        return self._rng.random() < self._probability

    def _flip_bit(self, frame):
        """Flip a bit, which is in the header at least half of the time."""
        rng, corrupted = self._rng, bytearray(frame)
        header_bytes = min(frames.HEADER_BYTES, len(frame))
        offset = rng.choice([rng.randrange(len(frame)), rng.randrange(header_bytes)])
        corrupted[offset] ^= 1 << rng.randrange(8)
        return bytes(corrupted)


@contextmanager
def forbid_nonce_reuse():
    """Fail if either side seals two plaintexts with the same key and nonce."""
    plaintexts = {}
    seal_on_node, seal_on_host = Session.seal_buffer, SessionKeys.seal_bytes

    def check_plaintext(key_and_nonce, plaintext):
        assert plaintexts.setdefault(key_and_nonce, plaintext) == plaintext, "nonce reused"

    def check_node_seal(session, buffer, offset, length, domain, counter, tag_bytes):
        plaintext = bytes(buffer[offset : offset + length])
        check_plaintext((session._uplink_key, domain, counter), plaintext)
        seal_on_node(session, buffer, offset, length, domain, counter, tag_bytes)

    def check_host_seal(keys, plaintext, domain, counter, tag_bytes):
        key_fingerprint = keys._downlink_cipher.encrypt(bytes(12), b"", None)
        check_plaintext((key_fingerprint, domain, counter), plaintext)
        return seal_on_host(keys, plaintext, domain, counter, tag_bytes)

    with (
        mock.patch.object(Session, "seal_buffer", check_node_seal),
        mock.patch.object(SessionKeys, "seal_bytes", check_host_seal),
    ):
        yield
    assert plaintexts


@settings(max_examples=80)
@given(
    events=st.lists(st.sampled_from(EVENTS), min_size=4, max_size=16),
    seed=st.integers(0, 2**16),
    uplink_fault_rate=st.sampled_from([0, 0.003, 0.03, 0.3]),
    downlink_fault_rate=st.sampled_from([0, 0.1, 0.4]),
    frame_bytes=st.sampled_from([20, 68, 244]),
    bits=st.sampled_from([8, 12, 19]),
    policy=st.sampled_from(["adaptive", "adaptive", "linucb"]),
)
@example(["send_window"] * 16, 0, 0.03, 0.4, 20, 19, "adaptive")
# A corrupted header opens the generation that the last window later uses.
@example(["run_for"] + ["send_window"] * 11, 0, 0.03, 0, 20, 8, "linucb")
def test_link_recovers_from_random_faults(
    events, seed, uplink_fault_rate, downlink_fault_rate, frame_bytes, bits, policy
):
    filters = {
        "uplink": FaultInjector(seed, uplink_fault_rate),
        "downlink": FaultInjector(seed + 1, downlink_fault_rate),
    }
    run_settings = Settings(frame=frame_bytes, bits=bits, policy=policy)
    with forbid_nonce_reuse():
        # The node's clock wraps 30 s after the start.
        link = SyntheticLink(run_settings, queue_bytes=120_000, start_s=2**30 / 1000 - 30)
        for event in events:
            getattr(link, event)(**(filters if event in ("send_window", "run_for") else {}))
            if session := link.receiver.session:
                assert len(session._generations) <= MAX_OPEN_GENERATIONS
                assert len(session._record_parts) <= MAX_OPEN_GENERATIONS
        for _ in range(4):
            link.send_window()
        link.run_for(96)

    assert link.node.log.count_windows() == 0
    current_boot = [key for key in link.submitted if key[0] == link.boot_id]
    assert set(current_boot if policy == "adaptive" else current_boot[-1:]) <= set(link.waveforms)


@pytest.mark.parametrize("frame_bytes", [20, 68])
def test_window_with_corrupt_symbol_is_retransmitted(frame_bytes):
    link = SyntheticLink(Settings(frame=frame_bytes))
    link.run_for()
    corrupted_frames = []

    def corrupt_one_frame(burst):
        if not corrupted_frames and len(burst) > 3:
            corrupted_frames.append(burst[3])
            return [*burst[:3], burst[3][:-1] + bytes([burst[3][-1] ^ 1]), *burst[4:]]
        return burst

    link.send_window(corrupt_one_frame)
    link.run_for(16)
    assert corrupted_frames
    assert list(link.waveforms) == list(link.submitted)


@given(st.lists(st.binary(max_size=70), max_size=40))
def test_random_frames_do_not_affect_the_session(random_frames):
    link = SyntheticLink()
    link.run_for()
    for frame in random_frames:
        link.deliver_to_host(frame)
        link.deliver_to_node(frame)
    assert link.node.is_authenticated
    link.send_window()
    assert list(link.waveforms) == list(link.submitted)


def test_random_headers_use_bounded_memory():
    link = SyntheticLink()
    link.run_for()
    rng = random.Random(0)
    for _ in range(5000):
        link.deliver_to_host(bytes([rng.randrange(frames.CONTROL)]) + rng.randbytes(67))
    assert len(link.receiver.session._generations) <= MAX_OPEN_GENERATIONS
    assert len(link.poll_host_frames()) <= 30
    assert not link.vitals
