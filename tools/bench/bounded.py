"""Compares `--waveform bounded` with lossless coding, for docs/results/saving-energy.md."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import pirlink
from tools.bench.recordings import list_records, run_to_table
from tools.markdown import write_table

_DATASETS = ("mitdb", "bidmc")
_HIGH_PIV = 0.7
_PAPER_SEED_COUNT = 5


def compare_record(settings: pirlink.Settings, directory: Path) -> pd.DataFrame:
    """Return the windows of a bounded run, with their errors and the lossless run's columns."""
    lossless_path, bounded_path = directory / "lossless.db", directory / "bounded.db"
    lossless = run_to_table(settings, lossless_path)
    table = run_to_table(replace(settings, waveform="bounded"), bounded_path)
    table = table.join(lossless.add_suffix("_lossless"))
    table["violation_count"] = 0
    with pirlink.Run(lossless_path) as exact_run, pirlink.Run(bounded_path) as bounded_run:
        for channel in exact_run.channels:
            exact, coded = (
                pd.DataFrame(run.signal(channel)[1].reshape(len(table), -1))
                for run in (exact_run, bounded_run)
            )
            errors = (coded - exact).abs()
            is_violation = errors.gt(table[f"max_error_{channel}"] * (1 + 1e-9), axis=0)
            table["violation_count"] += (is_violation | exact.isna().ne(coded.isna())).sum(axis=1)
            rms_errors = np.sqrt((errors**2).mean(axis=1))
            table[f"prd_{channel}"] = 100 * rms_errors / exact.std(axis=1, ddof=0)
    return table


def format_dataset_row(name: str, table: pd.DataFrame) -> list[object]:
    size, lossless_size = table["payload_bytes"].mean(), table["payload_bytes_lossless"].mean()
    high_piv = table[table["piv"] >= _HIGH_PIV]
    decided = table[table["reading_lossless"] != "deferred"]
    is_changed = decided["reading"] != decided["reading_lossless"]
    return [
        name,
        len(table),
        f"{lossless_size:.0f}",
        f"{size:.0f} ({100 * size / lossless_size:.1f} %)",
        table["violation_count"].sum(),
        *(
            f"{high_piv[column].mean():.2f}" if column in table else ""
            for column in ("prd_ecg", "prd_ppg")
        ),
        f"{100 - 100 * is_changed.mean():.2f}",
        f"{100 * (is_changed & (decided['reading'] == 'deferred')).mean():.2f}",
    ]


def list_paper_rows(directory: Path) -> list[list[object]]:
    rows: list[list[object]] = []
    for waveform in ("always", "bounded"):
        settings = pirlink.Settings("paper", waveform=waveform, rhythm=False)
        table = run_to_table(settings, directory / "paper.db")
        energies_j = [table["energy_j"].mean()] + [
            pirlink.run(replace(settings, seed=seed)).summary.energy_j
            for seed in range(1, _PAPER_SEED_COUNT)
        ]
        sizes = table.groupby("regime")["payload_bytes"].mean()
        clean, degraded = sizes["both-clean"], sizes["both-degraded"]
        figures = f"{clean:.0f}", f"{degraded:.0f}", f"{degraded / clean:.2f}"
        rows.append(
            [
                f"`{waveform}`",
                *figures,
                f"{energies_j[0]:.4f}",
                f"{pd.Series(energies_j).mean():.4f}",
            ]
        )
    return rows


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        directory, rows = Path(name), []
        for dataset in _DATASETS:
            tables = [
                compare_record(pirlink.Settings(str(record), channel="none"), directory)
                for record in list_records(dataset)
            ]
            rows.append(format_dataset_row(dataset, pd.concat(tables)))
        header = ("Set", "Windows", "Lossless, bytes", "Bounded, bytes", "Samples past the bound")
        quality = ("ECG PRD, %", "PPG PRD, %", "Readings unchanged, %", "Newly deferred, %")
        write_table("bounded-recordings", header + quality, rows)
        sizes = ("`--waveform`", "Both clean, bytes", "Both degraded, bytes", "Ratio")
        energies = ("Energy with seed 0, J", f"Mean of {_PAPER_SEED_COUNT} seeds, J")
        write_table("bounded-paper", sizes + energies, list_paper_rows(directory))


if __name__ == "__main__":
    main()
