"""Measures the SQI and PIV against noise, and on clean arrhythmias, through `pirlink.run`."""

import tempfile
from pathlib import Path

import pandas as pd

import pirlink
from tools.beat_detector.subjects import list_records
from tools.datasets import get_dataset_directory
from tools.markdown import write_table

NSTDB_RECORDS = {24: "118e24", 18: "118e18", 12: "118e12", 6: "118e06", 0: "118e00", -6: "118e_6"}
# After 5 minutes, nstdb's noise is on for 2 minutes in every 4.
NOISE_START_S = 300
NOISE_PERIOD_S = 240
MITDB_RHYTHMS = {"201": "Atrial fibrillation and pauses", "119": "Ventricular bigeminy"}
HIGH_PIV = 0.6


def _read_windows(source: str | Path, window_count: int | None = None) -> pd.DataFrame:
    settings = pirlink.Settings(str(source), channel="none", rhythm=False, windows=window_count)
    with tempfile.TemporaryDirectory() as output_directory:
        pirlink.run(settings, run_path := Path(output_directory) / "run.db")
        with pirlink.Run(run_path) as run:
            return run.windows()


def _write_regime_table() -> None:
    windows = _read_windows("paper", 1200)
    rows = [
        (regime, *(f"{table[name].mean():.3f}" for name in ("sqi_ecg", "sqi_ppg", "piv")))
        for regime, table in (*windows.groupby("regime"), ("All", windows))
    ]
    write_table("quality-regimes", ("Regime", "ECG SQI", "PPG SQI", "PIV"), rows)


def _write_noise_table() -> None:
    rows = []
    for snr_db, name in NSTDB_RECORDS.items():
        windows = _read_windows(get_dataset_directory() / "nstdb" / name)
        elapsed_s = windows.start_s - NOISE_START_S
        noisy = windows[(elapsed_s >= 0) & (elapsed_s % NOISE_PERIOD_S + 8 <= NOISE_PERIOD_S / 2)]
        rows.append((snr_db, f"{noisy.sqi_ecg.mean():.2f}", f"{noisy.hr_confidence.mean():.2f}"))
    write_table("quality-noise", ("SNR, dB", "SQI", "`hr_confidence`"), rows)


def _write_arrhythmia_table() -> None:
    tables = {
        f"{rhythm} (mitdb {name})": _read_windows(get_dataset_directory() / "mitdb" / name)
        for name, rhythm in MITDB_RHYTHMS.items()
    }
    tables["Atrial fibrillation (mimic_perform_af)"] = pd.concat(
        _read_windows(record)
        for record in list_records("mimic_perform_af")
        if "non_af" not in record.name
    )
    rows = [
        (title, f"{table.piv.mean():.2f}", f"{100 * (table.piv >= HIGH_PIV).mean():.1f} %")
        for title, table in tables.items()
    ]
    write_table("quality-arrhythmias", ("Rhythm", "Mean PIV", "PIV of 0.6 or more"), rows)


def main() -> None:
    _write_regime_table()
    _write_noise_table()
    _write_arrhythmia_table()


if __name__ == "__main__":
    main()
