"""Measures the CPU time and peak memory to export a run and to read the exports as sources."""

import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pirlink
from tools.markdown import write_table

WINDOW_COUNTS = {"1 min": 8, "1 h": 450, "24 h": 10_800}
EXPORTED_TABLES = ("windows", "beats", "packets")
SIGNAL_SUFFIXES = {"CSV": ".csv", "EDF+": ".edf", "WFDB": ".hea"}

Task = Callable[[], None]


def record_run(run_path: Path, window_count: int) -> None:
    pirlink.run(pirlink.Settings(windows=window_count, rhythm=False), run_path)


def export_run(run_path: Path, output_path: Path, export_kind: str) -> None:
    pirlink.export(run_path, output_path, export_kind)


def read_source(source: Path | str, window_count: int) -> None:
    for _ in pirlink.open_source(source, windows=window_count).windows():
        pass


def measure_task(task: Task) -> tuple[float, float]:
    """Return the CPU time of `task` in seconds, and the peak memory of the process in MB."""
    start_s = time.process_time()
    task()
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return time.process_time() - start_s, peak_mb


def measure_in_subprocess(task: Task) -> tuple[float, float]:
    """Measure `task` in a new process, so that the result includes its imports."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(measure_task, (task,))


def measure_all_tasks(directory: Path, window_count: int) -> dict[str, tuple[float, float]]:
    run_path = directory / "run.db"
    measure_in_subprocess(partial(record_run, run_path, window_count))
    tasks: dict[str, Task] = {
        f"Export {kind}": partial(export_run, run_path, directory / kind, kind)
        for kind in EXPORTED_TABLES
    }
    for name, suffix in SIGNAL_SUFFIXES.items():
        output_path = directory / f"signals{suffix}"
        tasks[f"Export signals, {name}"] = partial(export_run, run_path, output_path, "signals")
        tasks[f"Read {name}"] = partial(read_source, output_path, window_count)
    for name in ("paper", "synthetic"):
        tasks[f"Generate `{name}`"] = partial(read_source, name, window_count)
    return {name: measure_in_subprocess(task) for name, task in tasks.items()}


def main() -> None:
    columns = []
    for window_count in WINDOW_COUNTS.values():
        with tempfile.TemporaryDirectory() as directory:
            columns.append(measure_all_tasks(Path(directory), window_count))
    names = sorted(columns[0])
    time_rows = [[name, *(f"{column[name][0]:.2f}" for column in columns)] for name in names]
    memory_rows = [[name, *(f"{column[name][1]:.0f}" for column in columns)] for name in names]
    write_table("files-time", ["CPU time (s)", *WINDOW_COUNTS], time_rows)
    write_table("files-memory", ["Peak memory (MB)", *WINDOW_COUNTS], memory_rows)


if __name__ == "__main__":
    main()
