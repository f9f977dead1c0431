"""The fuzz target `frames` on its seeds, and minimized inputs that fuzzing found."""

import pytest

from pirlink.emulation.loopback_link import SECRET
from pirlink.receiver.handshake import Handshake
from pirnode.wire import session_config
from pirnode.wire.record import BATCH
from pirnode.wire.vitals import VITALS_BYTES
from tools.fuzz import frames
from tools.fuzz.link import FuzzedLink, InputReader, submit_signals
from tools.fuzz.seeds import generate_seeds


def test_frame_parsers_pass_on_all_seeds():
    for seed in generate_seeds("frames"):
        frames.check_input(seed)


@pytest.mark.parametrize(
    ("offset", "value"),
    [(0, 15), (2, 4), (2, 255), (10, 255), (16, 0)],
    ids=["unknown policy", "short frame", "long frame", "excessive cost", "zero airtime"],
)
def test_invalid_config_opens_no_session(offset, value):
    link = FuzzedLink(InputReader(b""))
    config = bytearray(
        session_config.pack_config(
            "rule", session_config.ALWAYS, 20, 20, 0, 0, 0, 1, 1, 600, 200, 20
        )
    )
    config[offset] = value
    link.receiver.handshake = Handshake(SECRET, bytes(config), link.entropy, 0.04)
    link.reset_connection()
    link.run_round_trips(4)
    submit_signals(link, InputReader(b"\x08\x08"))
    link.run_round_trips(4)
    assert not link.node.is_authenticated
    assert link.node.log.count_windows() == 1


def test_receiver_rejects_truncated_vitals_batch():
    link = FuzzedLink(InputReader(b""))
    encoder = link.node.encoder
    encoder.load_generation(
        0, bytearray(2 * VITALS_BYTES), 0, BATCH | 9, VITALS_BYTES, VITALS_BYTES
    )
    for frame in next(encoder.generate_burst(0, 0, encoder.k)):
        link.deliver_to_host(bytes(frame))
    assert len(link.received) == 1
