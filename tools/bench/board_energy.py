"""Writes the virtual board's energy for each set of sensors, and the PPG's accuracy by LED mode."""

import argparse
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

import pirlink
from pirlink.emulation.virtual_board.testbed import Testbed
from pirlink.sources import open_source
from pirlink.toolchain.wiring import WiringOverrides
from tools.datasets import get_dataset_directory
from tools.markdown import write_table

# The wiring file of each column.
WIRING_TEXTS = {
    "Safe mode": "safe_mode = true",
    "AD8232, MAX30102": "",
    "AD8232": 'sensors = ["ad8232"]',
    "MAX30003": 'sensors = ["max30003"]',
    "MAX30003, MAXM86161, LSM6DS3": 'sensors = ["max30003", "maxm86161", "lsm6ds3"]',
}
REFLECTANCES = (0.2, 2.0)


def write_energy_table(record: Path, window_count: int) -> None:
    columns: list[dict[str, Any]] = []
    with tempfile.TemporaryDirectory() as directory:
        wiring = Path(directory) / "wiring.toml"
        for text in WIRING_TEXTS.values():
            wiring.write_text(text)
            settings = pirlink.Settings(
                str(record), "virtual", windows=window_count, wiring=str(wiring), rhythm=False
            )
            result = pirlink.run(settings)
            assert result.summary.waveform_delivered == 1
            columns.append(dict(result.extras))
    parts = [column["board_energy_parts"] for column in columns]
    names = dict.fromkeys(name for column_parts in parts for name in column_parts)
    write_table(
        "board-energy",
        ("mJ per window", *WIRING_TEXTS),
        [
            *((name, *(f"{1000 * item.get(name, 0):.2f}" for item in parts)) for name in names),
            ("**Total**", *(f"**{1000 * column['board_energy_j']:.2f}**" for column in columns)),
            ("Days on 100 mAh", *(f"{column['battery_days']:.1f}" for column in columns)),
        ],
    )


def measure_ppg_windows(
    record: Path, window_count: int, is_safe_mode: bool, reflectance: float
) -> list[tuple[float, float]]:
    """Return each window's absolute heart-rate error (NaN without a rate) and its LED current."""
    source = open_source(str(record), windows=window_count)
    with tempfile.TemporaryDirectory() as directory, Testbed() as testbed:
        board = testbed.add_board(
            source,
            is_plugged_in=False,
            wiring=WiringOverrides(safe_mode=is_safe_mode),
            sensor_names=["max30102"],
            reflectance=reflectance,
            # The windows then stay aligned with the reference's.
            sensor_clock_ppm=0,
        )
        path = Path(directory) / "run.db"
        settings = pirlink.Settings(
            "sensors", f"ble:{board.name}", windows=window_count, rhythm=False
        )
        pirlink.run(settings, path)
        with closing(sqlite3.connect(path)) as connection:
            rows = connection.execute("SELECT hr_bpm, led_ma FROM windows").fetchall()
    return [
        (abs(rate_bpm - window.reference_bpm) if rate_bpm else np.nan, led_ma)
        for (rate_bpm, led_ma), window in zip(rows, source.windows(), strict=True)
        if window.reference_bpm
    ]


def write_ppg_table(records: list[Path], window_count: int) -> None:
    rows = []
    for reflectance in REFLECTANCES:
        for is_safe_mode in True, False:
            errors, led_ma = np.concatenate(
                [
                    np.reshape(
                        measure_ppg_windows(record, window_count, is_safe_mode, reflectance),
                        (-1, 2),
                    )
                    for record in records
                ]
            ).T
            rows.append(
                (
                    f"{reflectance:g}",
                    "1,000 Hz, fixed" if is_safe_mode else "100 Hz, automatic",
                    len(errors),
                    f"{100 * np.isfinite(errors).mean():.1f} %",
                    f"{np.nanmean(errors):.3f}",
                    f"{led_ma.mean():.1f}",
                )
            )
    header = ("Reflectance", "LED", "Windows", "Coverage", "Error (bpm)", "Mean LED pulse (mA)")
    write_table("board-ppg", header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["energy", "ppg"])
    parser.add_argument("--windows", type=int, default=60, help="windows per record")
    parser.add_argument("--step", type=int, default=1, help="use every STEP-th record for ppg")
    options = parser.parse_args()
    headers = sorted((get_dataset_directory() / "bidmc").glob("bidmc??.hea"))
    records = [header.with_suffix("") for header in headers]
    if options.table == "energy":
        write_energy_table(records[0], options.windows)
    else:
        write_ppg_table(records[:: options.step], options.windows)


if __name__ == "__main__":
    main()
