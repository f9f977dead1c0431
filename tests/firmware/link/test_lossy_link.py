"""The link at every loss rate, frame size and sample width."""

import random

from hypothesis import example, given, settings
from hypothesis import strategies as st

from pirlink.settings import Settings
from pirnode.window import MAX_BITS, MIN_BITS
from pirnode.wire import frames, vitals
from tests.synthetic_link import SyntheticLink


@settings(max_examples=60)
@given(
    loss_percent=st.integers(0, 100),
    frame_bytes=st.integers(frames.MIN_FRAME_BYTES, frames.MAX_FRAME_BYTES),
    bits=st.integers(MIN_BITS, MAX_BITS),
    policy=st.sampled_from(["adaptive", "rule"]),
    seed=st.integers(0, 2**16),
)
# In the first two examples, a repair burst needs more symbols than there are indices.
@example(loss_percent=80, frame_bytes=20, bits=19, policy="rule", seed=0)
@example(loss_percent=80, frame_bytes=20, bits=19, policy="adaptive", seed=0)
@example(loss_percent=100, frame_bytes=244, bits=8, policy="adaptive", seed=0)
def test_every_window_is_delivered_or_marked_dropped(loss_percent, frame_bytes, bits, policy, seed):
    rng = random.Random(seed)

    def erase_frames(burst):
        return [frame for frame in burst if 100 * rng.random() >= loss_percent]

    link = SyntheticLink(Settings(frame=frame_bytes, bits=bits, policy=policy), queue_bytes=12000)
    link.run_for()
    for _ in range(10):
        link.send_window(erase_frames, erase_frames)
    link.run_for(32, erase_frames, erase_frames)
    link.run_for(32)

    assert link.node.log.count_windows() == 0
    assert link.vitals.keys() == link.submitted.keys()
    for key in link.submitted.keys() - link.waveforms.keys():
        assert link.vitals[key].waveform_status == vitals.DROPPED
