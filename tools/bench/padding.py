"""Counts the source symbols that padding to size classes adds."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

import pirlink
from pirlink.runner.sample_messages import encode_window_messages
from pirnode.node import Node
from pirnode.window import Window
from pirnode.wire import frames, vitals
from pirnode.wire.sample_messages import SampleMessageParser
from tools.datasets import get_dataset_directory
from tools.markdown import write_table

_DATABASES = ("bidmc", "mitdb", "mimic_perform_af", "wrist")
_RECORDINGS_PER_DATABASE = 12
_WINDOW_COUNT = 30
_FRAME_SIZES = (20, 68, 244)


def _list_recordings() -> Iterator[str]:
    for database in _DATABASES:
        headers = sorted((get_dataset_directory() / database).glob("*.hea"))
        # In bidmc, a name that ends in "n" is a record of numerics, with no waveform.
        names = [str(path.with_suffix("")) for path in headers if not path.stem.endswith("n")]
        yield from names[:_RECORDINGS_PER_DATABASE]


def _measure_generation_bytes(recording: str) -> NDArray[np.int64]:
    """Return the unpadded generation size of each window."""
    source = pirlink.open_source(recording, windows=_WINDOW_COUNT)
    node, parser = Node(bytes(32), bytes(32)), SampleMessageParser(Window())
    generation_sizes = []
    for window in source.windows():
        for message in encode_window_messages(source, window, True, 100, 8192):
            parser.parse_message(message)
        node.submit_window(parser.window, 0)
        assert node.log.newest
        content_bytes = node.log.newest.size - vitals.VITALS_BYTES
        generation_sizes.append(content_bytes + frames.GENERATION_OVERHEAD_BYTES)
    return np.array(generation_sizes, np.int64)


def _summarize_padding(sizes: list[NDArray[np.int64]], frame_bytes: int) -> list[str]:
    unpadded = [(-(-size // (frame_bytes - frames.HEADER_BYTES))).tolist() for size in sizes]
    padded = [list(map(frames.round_up_to_size_class, counts)) for counts in unpadded]
    unpadded_totals, padded_totals = np.array([list(map(sum, unpadded)), list(map(sum, padded))])
    return [
        f"{100 * (padded_totals.sum() / unpadded_totals.sum() - 1):.1f}",
        f"{100 * (padded_totals / unpadded_totals - 1).max():.1f}",
        f"{np.mean([len(set(counts)) for counts in unpadded]):.1f}",
        f"{np.mean([len(set(counts)) for counts in padded]):.1f}",
    ]


def main() -> None:
    sizes = [_measure_generation_bytes(recording) for recording in _list_recordings()]
    labels = (
        "Added symbols over all recordings, %",
        "Added symbols in the worst recording, %",
        "Distinct values of k per recording, unpadded",
        "Distinct values of k per recording, padded",
    )
    columns = [_summarize_padding(sizes, frame_bytes) for frame_bytes in _FRAME_SIZES]
    header = [f"{len(sizes)} recordings", *(f"{size}-byte frames" for size in _FRAME_SIZES)]
    write_table("padding", header, zip(labels, *columns, strict=True))


if __name__ == "__main__":
    main()
