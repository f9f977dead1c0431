"""Key derivation, the handshake and replay protection."""

import hmac

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pirlink.emulation.loopback_link import drop_all_frames
from pirlink.errors import DeviceError
from pirnode.link.session import compute_hmac
from pirnode.wire import frames
from tests.synthetic_link import SyntheticLink

WRONG_SECRET = bytes(32)


def get_symbols(sent_frames):
    return {frame[frames.HEADER_BYTES :] for frame in sent_frames if frame[0] < frames.CONTROL}


@given(st.binary(max_size=64), st.binary(max_size=200))
def test_node_hmac_matches_the_standard_library(key, message):
    assert compute_hmac(key, message) == hmac.digest(key, message, "sha256")


def test_host_with_wrong_key_receives_only_handshake_frames():
    link = SyntheticLink(host_secret=WRONG_SECRET)
    for _ in range(3):
        link.send_window()
    kinds = {frame[0] for frame in link.node_frames}
    assert kinds <= {frames.BEACON, frames.WELCOME, frames.REJECT}
    assert not link.node.is_authenticated
    assert link.node.log.count_windows() == 3
    assert "key" in link.receiver.handshake.rejection_reason


def test_establish_session_requires_the_right_key():
    link = SyntheticLink()
    link.deliver_to_node(link.establish_session().build_frame(frames.COMMAND, b"command 1"))
    assert link.node.pending_command == b"command 1"
    with pytest.raises(DeviceError, match="handshake failed"):
        SyntheticLink(host_secret=WRONG_SECRET).establish_session()


def test_handshake_with_wrong_key_does_not_end_the_current_session():
    link, other_link = SyntheticLink(), SyntheticLink(host_secret=WRONG_SECRET)
    link.run_for()
    other_link.node = link.node
    other_link.run_for()
    assert link.node.is_authenticated
    link.send_window()
    assert list(link.waveforms) == list(link.submitted)


@pytest.mark.parametrize("is_disconnected", [False, True])
def test_replayed_host_frames_acknowledge_nothing(is_disconnected):
    link = SyntheticLink()
    link.run_for()
    for _ in range(3):
        link.send_window()
    recorded_frames = list(link.host_frames)
    if is_disconnected:
        link.node.handle_disconnect()
    link.send_window(uplink=drop_all_frames)
    for frame in recorded_frames:
        link.deliver_to_node(frame)
    assert [entry.number for entry in link.node.log.ready_entries] == [3]
    assert link.node.is_authenticated != is_disconnected


def test_each_connection_uses_new_keys():
    link = SyntheticLink()
    link.run_for()
    link.send_window(downlink=drop_all_frames)
    first_symbols = get_symbols(link.node_frames)
    link.node_frames.clear()
    link.reset_connection()
    link.run_for()
    second_symbols = get_symbols(link.node_frames)
    assert min(len(first_symbols), len(second_symbols)) > 10
    assert not first_symbols & second_symbols


def test_rejection_reason_names_an_unsupported_wire_version():
    def increment_version(burst):
        return [bytes([frame[0], frames.VERSION + 1]) + frame[2:] for frame in burst]

    link = SyntheticLink()
    link.run_for(uplink=increment_version)
    assert f"wire format {frames.VERSION + 1}" in link.receiver.handshake.rejection_reason
