"""Padding of generations, which limits what the cleartext symbol count reveals."""

from pirlink.settings import Settings
from pirnode.wire import frames
from tests.synthetic_link import SyntheticLink

SIZE_CLASSES = [
    *range(1, 17),
    *range(18, 33, 2),
    *range(36, 65, 4),
    *range(72, 129, 8),
    *range(144, 257, 16),
]


def get_symbol_headers(window_count):
    link = SyntheticLink(Settings(frame=20))
    link.run_for()
    for _ in range(window_count):
        link.send_window()
    assert link.waveforms.keys() == link.submitted.keys()
    return [frames.read_header(frame) for frame in link.node_frames if frame[0] < frames.CONTROL]


def test_symbol_count_rounds_up_to_the_next_size_class():
    for symbol_count in range(1, 256):
        expected = min(size for size in SIZE_CLASSES if size >= symbol_count)
        assert frames.round_up_to_size_class(symbol_count) == expected


def test_headers_reveal_only_size_classes():
    assert {k for *_, k in get_symbol_headers(40)} <= set(SIZE_CLASSES)


def test_padding_adds_at_most_five_percent_of_frames(monkeypatch):
    padded_count = len(get_symbol_headers(200))
    monkeypatch.setattr(frames, "round_up_to_size_class", lambda symbol_count: symbol_count)
    unpadded_count = len(get_symbol_headers(200))
    assert unpadded_count < padded_count <= 1.05 * unpadded_count
