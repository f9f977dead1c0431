"""Measures the rhythm reader's CPU time per window, load time and memory growth over a week."""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import cycle, islice

import numpy as np

from pirlink.rhythm import RhythmReader
from pirlink.rhythm.host_analyzer import WindowSamples, assess_windows
from pirlink.rhythm.reader import DEFAULT_MODEL_PATH
from pirlink.sources import open_source
from tools.datasets import get_dataset_directory
from tools.markdown import print_table, write_table

_WINDOWS_PER_HOUR = 450
_WINDOWS_PER_WEEK = 7 * 24 * _WINDOWS_PER_HOUR
_MEASURED_WINDOW_COUNT = 2000
_LOAD_TIME_SCRIPT = """
import time, numpy, pirlink.runner.run
start_s = time.process_time()
from pirlink.rhythm import RhythmReader
RhythmReader()
print(time.process_time() - start_s)
"""


def _measure_readings(source: str, window_count: int) -> Iterator[tuple[float, int]]:
    """Yield each reading's CPU time in ms and its explanation's size in bytes."""
    reader = RhythmReader()
    samples = [WindowSamples(item.ecg, item.ppg, 12, 12) for item in open_source(source).windows()]
    windows = cycle(list(zip(samples, assess_windows(samples), strict=True)))
    for index, (window, vitals) in enumerate(islice(windows, window_count)):
        start_s = time.thread_time()
        reading = reader.read(
            index, window.ecg, window.ppg, ecg_bits=12, ppg_bits=12, vitals=vitals
        )
        explanation = json.dumps(reading.explanation, separators=(",", ":"))
        yield 1000 * (time.thread_time() - start_s), len(explanation)


def main() -> None:
    rows, detail_rows, explanation_sizes = [], [], []
    for name, collection in ("ECG only", "mitdb"), ("ECG and PPG", "mimic_perform_af"):
        record = min((get_dataset_directory() / collection).glob("*.hea"))
        times_ms, sizes = np.array(list(_measure_readings(str(record), _MEASURED_WINDOW_COUNT))).T
        rows.append((f"Mean CPU time per reading, {name}", f"{times_ms.mean():.1f} ms"))
        detail_rows.append((f"99th percentile, {name}", f"{np.percentile(times_ms, 99):.2f} ms"))
        explanation_sizes.append(sizes.mean())
    load_time_s = float(subprocess.check_output([sys.executable, "-c", _LOAD_TIME_SCRIPT]))
    rows += [
        ("Explanation per window, rounded", f"{round(np.mean(explanation_sizes), -2):.0f} bytes"),
        ("Model file", f"{DEFAULT_MODEL_PATH.stat().st_size / 1000:.0f} kB"),
        ("Import and load time", f"{load_time_s:.1f} s"),
    ]
    write_table("rhythm-cost", ("Metric", "Value"), rows)

    readings = _measure_readings("synthetic", _WINDOWS_PER_WEEK)
    hourly_peaks_kb = [
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        for _ in islice(readings, _WINDOWS_PER_HOUR - 1, None, _WINDOWS_PER_HOUR)
    ]
    growth_kb = hourly_peaks_kb[-1] - hourly_peaks_kb[0]
    print_table(("Metric", "Value"), [*detail_rows, ("Memory growth in a week", f"{growth_kb} kB")])


if __name__ == "__main__":
    main()
