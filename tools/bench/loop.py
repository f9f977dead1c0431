"""The emulated loop, against NeuroKit2's cleaning and peak detection on the same windows."""

import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import neurokit2

import pirlink
from pirlink.sources import open_source
from pirnode.window import RATE_HZ
from tools.datasets import get_dataset_directory
from tools.markdown import write_table

_REPEAT_COUNT = 3
_BASELINE_WINDOW_COUNT = 150


def _measure_min_seconds(function: Callable[[], object]) -> float:
    def measure_once() -> float:
        start = time.perf_counter()
        function()
        return time.perf_counter() - start

    return min(measure_once() for _ in range(_REPEAT_COUNT))


def _measure_baseline_ms(source: str) -> float:
    windows = open_source(source, windows=_BASELINE_WINDOW_COUNT).windows()
    pairs = [(w.ecg / 1.0, w.ppg / 1.0) for w in windows if w.ecg is not None and w.ppg is not None]

    def detect_peaks() -> None:
        for ecg, ppg in pairs:
            neurokit2.ecg_findpeaks(neurokit2.ecg_clean(ecg, RATE_HZ), RATE_HZ)
            neurokit2.ppg_findpeaks(neurokit2.ppg_clean(ppg, RATE_HZ), RATE_HZ)

    return 1000 * _measure_min_seconds(detect_peaks) / len(pairs)


def _measure_pirlink_ms(settings: pirlink.Settings, out: Path | None) -> float:
    windows = pirlink.run(settings).summary.windows
    return 1000 * _measure_min_seconds(lambda: pirlink.run(settings, out, force=True)) / windows


def main() -> None:
    warnings.simplefilter("ignore")
    record = get_dataset_directory() / "mimic_perform_af"
    sources = ("paper", "synthetic", str(min(record.rglob("*.hea")).with_suffix("")))
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        for source in sources:
            baseline_ms = _measure_baseline_ms(source)
            settings = pirlink.Settings(source, rhythm=False)
            pirlink_ms = [
                _measure_pirlink_ms(settings, out) for out in (None, Path(directory) / "run.db")
            ]
            cells = (f"{ms:.2f} ({baseline_ms / ms:.1f} times faster)" for ms in pirlink_ms)
            rows.append((Path(source).name, f"{baseline_ms:.2f}", *cells))
    write_table("loop", ("Source", "NeuroKit2, ms", "pirlink, ms", "With a run file, ms"), rows)


if __name__ == "__main__":
    main()
