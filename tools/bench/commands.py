"""Wall time and peak memory of each command and its Python call, at three lengths of input."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tools.datasets import get_dataset_directory
from tools.markdown import write_table

LENGTHS = {"1 min": 8, "1 h": 450, "24 h": 10_800}
_START_UP_REPEAT_COUNT = 5
# Each job as a command and as a Python call. Later jobs read the output of earlier ones.
_JOBS = {
    "run": ("run --windows {n} --out run.db", "run(Settings(windows={n}), 'run.db')"),
    "compare, 2 policies, 1 seed": (
        "compare --windows {n} --policies adaptive,linucb --seeds 1",
        "compare(Settings('paper', windows={n}, rhythm=False), ['adaptive', 'linucb'], 1)",
    ),
    "export, windows": ("export run.db windows.csv", "export('run.db', 'windows.csv')"),
    "export, EDF+ signals": (
        "export run.db signals.edf --what signals",
        "export('run.db', 'signals.edf', 'signals')",
    ),
    "run on that EDF+, no rhythm": (
        "run signals.edf --no-rhythm --out again.db",
        "run(Settings('signals.edf', rhythm=False), 'again.db')",
    ),
    "report": ("report run.db --out run.html", "write_report('run.db', 'run.html')"),
}


def _measure_process(arguments: list[str], directory: str) -> tuple[float, float]:
    """Return the wall time in seconds, including start-up, and the peak RSS in MB."""
    start = time.perf_counter()
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(
        [sys.executable, *arguments], cwd=directory, stdout=quiet, stderr=quiet
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Command failed: {shlex.join(arguments)}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def _measure_jobs(windows: int) -> dict[str, str]:
    cells = {}
    with tempfile.TemporaryDirectory() as shell, tempfile.TemporaryDirectory() as python:
        for name, (command, call) in _JOBS.items():
            code = f"import pirlink; from pirlink import Settings; pirlink.{call.format(n=windows)}"
            command_s, command_mb = _measure_process(
                ["-m", "pirlink", *command.format(n=windows).split()], shell
            )
            call_s, call_mb = _measure_process(["-c", code], python)
            cells[name] = f"{command_s:.1f} / {call_s:.1f} s, {max(command_mb, call_mb):.0f} MB"
    return cells


def _measure_min_seconds(arguments: list[str], directory: str) -> float:
    command = ["-m", "pirlink", *arguments]
    return min(_measure_process(command, directory)[0] for _ in range(_START_UP_REPEAT_COUNT))


def _measure_start_up() -> list[tuple[str, str]]:
    first = ["--windows", "1", "--force", "--out", "run.db"]
    commands = {"--help": ["--help"], "run, first result": ["run", *first]}
    for record in (Path("bidmc", "bidmc01"), Path("mitdb", "101")):
        commands[f"run {record}, first result"] = [
            "run",
            str(get_dataset_directory().resolve() / record),
            *first,
        ]
    with tempfile.TemporaryDirectory() as directory:
        return [
            (name, f"{_measure_min_seconds(arguments, directory):.2f}")
            for name, arguments in commands.items()
        ]


def main() -> None:
    write_table("start-up", ("Command", "Wall time, s"), _measure_start_up())
    columns = [_measure_jobs(windows) for windows in LENGTHS.values()]
    rows = ([name, *(column[name] for column in columns)] for name in _JOBS)
    write_table("commands", ["Command / Python call", *LENGTHS], rows)


if __name__ == "__main__":
    main()
