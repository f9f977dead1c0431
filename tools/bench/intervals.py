"""Compares the exported inter-beat intervals with the MIT-BIH reference annotations.

python -m tools.bench.intervals
"""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import wfdb

import pirlink
from pirlink.sources.formats.wfdb_record import BEAT_SYMBOLS
from tools.datasets import get_dataset_directory
from tools.markdown import write_table

# The records on which the thresholds of pirlink.exports.missed_beats were chosen.
TUNING_RECORDS = ("106", "108", "114", "116", "118", "119", "201", "203", "207", "208")
MITDB_RATE_HZ = 360
FLUTTER_WAVE_SYMBOL = "!"
# A reference beat within this time of a detected beat is the same beat.
MATCH_TOLERANCE_S = 0.15
MIN_PAUSE_S = 2


def count_intervals(record: Path) -> dict[str, int]:
    """Run `record` without packet loss, and count its intervals by category."""
    annotations = wfdb.read_annotations(record.with_suffix(".atr"))
    is_beat = np.isin(annotations.symbol, [*BEAT_SYMBOLS, FLUTTER_WAVE_SYMBOL])
    reference_s = annotations.sample[is_beat] / MITDB_RATE_HZ
    with tempfile.TemporaryDirectory() as run_directory:
        run_path = Path(run_directory) / "run.db"
        pirlink.run(pirlink.Settings(str(record), channel="none", rhythm=False), run_path)
        with pirlink.Run(run_path) as run:
            beats = pirlink.beat_intervals(run)
    times_s, is_exported = beats.time_s.to_numpy(), beats.interval_ms.notna().to_numpy()[1:]
    first_indices = reference_s.searchsorted(times_s[:-1] + MATCH_TOLERANCE_S)
    has_missed_beat = reference_s.searchsorted(times_s[1:] - MATCH_TOLERANCE_S) > first_indices
    is_pause = np.diff(times_s) >= MIN_PAUSE_S
    masks = {
        "Intervals between detected beats": np.ones_like(is_exported),
        "With a missed beat": has_missed_beat,
        "With a missed beat, exported": has_missed_beat & is_exported,
        "Without a missed beat, left empty": ~has_missed_beat & ~is_exported,
        "False pauses": is_pause & has_missed_beat,
        "False pauses, exported": is_pause & has_missed_beat & is_exported,
        "True pauses": is_pause & ~has_missed_beat,
        "True pauses, exported": is_pause & ~has_missed_beat & is_exported,
    }
    return {"Records": 1} | {name: int(mask.sum()) for name, mask in masks.items()}


def main() -> None:
    tuning_counts: Counter[str] = Counter()
    other_counts: Counter[str] = Counter()
    for header in sorted((get_dataset_directory() / "mitdb").glob("*.hea")):
        counts = tuning_counts if header.stem in TUNING_RECORDS else other_counts
        counts.update(count_intervals(header.with_suffix("")))
    rows = [
        (name, f"{count:,}", f"{other_counts[name]:,}") for name, count in tuning_counts.items()
    ]
    write_table("intervals", ("Count", "Tuning records", "Other records"), rows)


if __name__ == "__main__":
    main()
