"""Measures the time of `pirlink report` and the size of its output, for a run of 24 hours.

python -m tools.bench.report
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pirlink
from tools.markdown import write_table

WINDOW_COUNT = 10800


def main() -> None:
    with tempfile.TemporaryDirectory() as run_directory:
        run_path = Path(run_directory) / "run.db"
        pirlink.run(pirlink.Settings(windows=WINDOW_COUNT), run_path)
        command = [sys.executable, "-m", "pirlink", "report", str(run_path)]
        start_s = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        elapsed_s = time.perf_counter() - start_s
        size_mb = run_path.with_suffix(".html").stat().st_size / 1e6
    rows = [("Elapsed time", f"{elapsed_s:.1f} s"), ("File size", f"{size_mb:.1f} MB")]
    write_table("report", ("Metric", "24 h run"), rows)


if __name__ == "__main__":
    main()
