from itertools import pairwise

import pytest

from pirlink.errors import SettingsError
from pirlink.models.channel import (
    ChannelModel,
    ChannelState,
    ErasureChannel,
    compute_erasure_probability,
    load_channel,
)


def test_erasure_probability_matches_bpsk():
    assert compute_erasure_probability(7, 512) == pytest.approx(0.3268, abs=1e-3)
    assert compute_erasure_probability(18, 512) < 1e-20


def test_paper_channel_matches_stationary_distribution_and_mean_duration():
    channel, states = ErasureChannel(ChannelModel(), 0, 512), []
    for _ in range(60_000):
        channel.advance_window()
        states.append(channel.condition.is_bad)
    bad_period_count = sum(current and not previous for previous, current in pairwise(states))
    assert sum(states) / len(states) == pytest.approx(3 / 11, abs=0.02)
    assert sum(states) / bad_period_count == pytest.approx(12.5, rel=0.08)


def test_erasures_are_independent_of_previous_window_traffic():
    model = ChannelModel(0.0, 1.0, ChannelState(erasure=0.5))
    erasure_patterns = []
    for previous_packet_count in (3, 40):
        channel = ErasureChannel(model, 1, 512)
        for packet_count in (previous_packet_count, 30):
            channel.advance_window()
            erased = [channel.draw_erasure(to_host=True) for _ in range(packet_count)]
        erasure_patterns.append(erased)
    assert erasure_patterns[0] == erasure_patterns[1]
    assert 5 < sum(erasure_patterns[0]) < 25


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("step = 'slot'", "one of window, packet, got 'slot'"),
        ("good_to_bad = 2", "good_to_bad"),
        ("[bad]\nsnr = 3", "snr"),
        ("step = ", "line 1|end of"),
    ],
)
def test_load_channel_rejects_invalid_file(tmp_path, text, expected_message):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(SettingsError, match=expected_message):
        load_channel(str(tmp_path / "c.toml"))
