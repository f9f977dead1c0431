"""Runs the public recordings through the emulator, for the benchmarks that compare two runs."""

from pathlib import Path

import pandas as pd

import pirlink
from tools.datasets import get_dataset_directory


def list_records(dataset: str) -> list[Path]:
    """Return the waveform records of `dataset`, without bidmc's records of monitor readings."""
    headers = sorted((get_dataset_directory() / dataset).glob("*.hea"))
    return [header for header in headers if not (dataset == "bidmc" and header.stem.endswith("n"))]


def run_to_table(settings: pirlink.Settings, path: Path) -> pd.DataFrame:
    """Run into `path`, and return the windows with `reading`: a rhythm, a group or "deferred"."""
    pirlink.run(settings, path, force=True)
    with pirlink.Run(path) as run:
        table = run.windows()
    label = table["rhythm"].where(table["level"] != "coarse", table["rhythm_group"])
    return table.assign(reading=label.where(table["deferred"] == 0, "deferred"))
