"""Measures the desktop CPU time of ECG beat detection, with SleepECG as the baseline."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sleepecg.heartbeats import detect_heartbeats

import pircore
from pirlink.sources import open_source
from pirnode.analysis import WindowAnalyzer
from pirnode.window import MISSING, NOMINAL_SAMPLES, RATE_HZ, Window
from tools.datasets import get_dataset_directory
from tools.markdown import write_table

RECORDS = ("mitdb/109", "mitdb/203", "nstdb/118e00", "wrist/s5_run", "bidmc/bidmc01")
REPEAT_COUNT = 7


def _measure_record_us(record: Path) -> tuple[float, float]:
    """Return pirlink's and SleepECG's CPU time per window: the minimum of alternating repeats."""
    ecg_windows = (window.ecg for window in open_source(record, ppg="none").windows())
    code_windows = [codes for codes in ecg_windows if codes is not None and MISSING not in codes]
    float_windows = [codes.astype(float) for codes in code_windows]
    window = Window()
    window.ecg.count = NOMINAL_SAMPLES
    samples = np.frombuffer(window.ecg.samples, np.int32)[:NOMINAL_SAMPLES]

    def run_pirlink() -> None:
        analyzer = WindowAnalyzer(bytearray(pircore.SCRATCH_BYTES))
        for codes in code_windows:
            samples[:] = codes
            analyzer.analyze_window(window)

    def run_sleepecg() -> None:
        for values in float_windows:
            detect_heartbeats(values, RATE_HZ)

    def measure_us(function: Callable[[], None]) -> float:
        start_s = time.process_time()
        function()
        return 1e6 * (time.process_time() - start_s) / len(code_windows)

    repeats = [(measure_us(run_pirlink), measure_us(run_sleepecg)) for _ in range(REPEAT_COUNT)]
    pirlink_us, sleepecg_us = np.min(repeats, axis=0)
    return pirlink_us, sleepecg_us


def main() -> None:
    times_us = np.array([_measure_record_us(get_dataset_directory() / name) for name in RECORDS])
    rows = [
        (method, f"{column.min():.0f}", f"{column.max():.0f}")
        for method, column in zip(("pirlink", "SleepECG"), times_us.T, strict=True)
    ]
    write_table("beat-detector-time", ("Method", "Fastest record, µs", "Slowest record, µs"), rows)


if __name__ == "__main__":
    main()
