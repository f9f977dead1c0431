"""The test vectors in the wire format's reference page."""

from pathlib import Path

import numpy as np

from pirlink.settings import Settings
from pirlink.sources import SourceWindow
from pirnode.wire import frames
from tests.synthetic_link import SyntheticLink

PAGE_PATH = Path(__file__).parents[1] / "docs" / "reference" / "protocol" / "wire-format.md"


def record_session():
    link, lines = SyntheticLink(Settings(frame=20)), []

    def erase_symbol_1(burst):
        delivered = [frame for frame in burst if frame[0] >= frames.CONTROL or frame[2] != 1]
        for frame in burst:
            lines.append(f"{'node' if frame in delivered else 'lost'} {frame.hex(' ')}")
        return delivered

    def log_host_frames(burst):
        lines.extend(f"host {frame.hex(' ')}" for frame in dict.fromkeys(burst))
        return burst

    link.run_for(uplink=erase_symbol_1, downlink=log_host_frames)
    window = SourceWindow(2000 + np.arange(24, dtype=np.int32) ** 2, None)
    link.send_window(erase_symbol_1, log_host_frames, window)
    assert list(link.waveforms) == list(link.submitted)
    return "\n".join(lines)


def test_documented_vectors_match_the_transmitted_frames():
    assert f"```text\n{record_session()}\n```" in PAGE_PATH.read_text()
