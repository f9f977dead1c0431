"""Measures heart-rate error on public recordings through `pirlink.run`, against other libraries."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import pandas as pd
from joblib import Memory
from matplotlib.figure import Figure

import pirlink
from pirlink.samples import Float64Array
from pirlink.sources import open_source
from pirnode.window import MISSING
from tools.beat_detector.baselines import BASELINES, compute_window_rates
from tools.beat_detector.subjects import TRAINING_NOISE_WINDOW_COUNT, is_held_out, list_records
from tools.markdown import print_table, write_table

# Windows before a method's first estimate are scored as this rate.
INITIAL_RATE_BPM = 80
TOLERANCE_BPM = 5
HIGH_CONFIDENCE = 0.8


class Case(NamedTuple):
    title: str
    collection: str
    # "ecg", "ppg" or "both". The baselines have no sensor fusion.
    sensor: str


CASES = (
    Case("mitdb", "mitdb", "ecg"),
    Case("nstdb", "nstdb", "ecg"),
    Case("wrist, ECG", "wrist", "ecg"),
    Case("wrist, both", "wrist", "both"),
    Case("bidmc, ECG", "bidmc", "ecg"),
    Case("bidmc, both", "bidmc", "both"),
    Case("bidmc, PPG", "bidmc", "ppg"),
    Case("wrist, PPG", "wrist", "ppg"),
)
# The cases that have beat annotations, with the channels that `pirlink run` selects by default.
ANNOTATED_CASES = ("mitdb", "nstdb", "wrist, both")
BASELINE_NAMES = ("NeuroKit2", "SleepECG", "WFDB XQRS", "HeartPy")
# Whether a baseline receives each window separately or the whole record.
INPUT_MODES = ("window", "record")

# A row per window. Each method has an error column, and a column that marks missing estimates.
ErrorTables = dict[str, pd.DataFrame]


def _run_pirlink(record: Path, sensor: str) -> pd.DataFrame:
    ecg, ppg = ("none" if sensor == other else None for other in ("ppg", "ecg"))
    settings = pirlink.Settings(str(record), channel="none", rhythm=False, ecg=ecg, ppg=ppg)
    with tempfile.TemporaryDirectory() as output_directory:
        pirlink.run(settings, run_path := Path(output_directory) / "run.db")
        with pirlink.Run(run_path) as run:
            return run.windows()[
                ["window", "hr_bpm", "reference_bpm", "piv", "hr_confidence"]
            ].astype(float)


def _run_baselines(record: Path, sensor: str) -> dict[str, Float64Array]:
    source = open_source(record)
    info = getattr(source, sensor)
    codes = np.array([getattr(window, sensor) for window in source.windows()])
    values = pd.Series(np.where(codes == MISSING, np.nan, codes).ravel()).ffill().bfill()
    # XQRS expects millivolts.
    physical = values.to_numpy() * info.step + info.offset
    windows = physical.reshape(codes.shape) / (1000 if info.unit == "uV" else 1)
    rates = {}
    for name, detector in BASELINES[sensor].items():
        per_window = [compute_window_rates(detector, window) for window in windows]
        rates[f"{name}, window"] = np.concatenate(per_window)
        rates[f"{name}, record"] = compute_window_rates(detector, windows.ravel())
    return rates


def _compute_errors(case: Case, cache: Memory) -> pd.DataFrame:
    """Score each method on the windows with a reference; a missing estimate repeats the last."""
    tables = []
    for record in list_records(case.collection):
        table = _run_pirlink(record, case.sensor)
        estimates = {"pirlink": table.hr_bpm.to_numpy()}
        if case.sensor in BASELINES:
            estimates |= cache.cache(_run_baselines)(record, case.sensor)
        for method, rates_bpm in estimates.items():
            filled_bpm = pd.Series(rates_bpm).ffill().fillna(INITIAL_RATE_BPM)
            table[method] = (filled_bpm - table.reference_bpm).abs()
            table[f"{method} missing"] = np.isnan(rates_bpm)
        has_unseen_noise = case.collection != "nstdb" or table.window >= TRAINING_NOISE_WINDOW_COUNT
        table["is_held_out"] = is_held_out(record) & has_unseen_noise
        tables.append(table.dropna(subset="reference_bpm"))
    return pd.concat(tables)


def _build_error_table(tables: ErrorTables, mode: str) -> tuple[list[str], list[list[object]]]:
    methods = ("pirlink", *(f"{name}, {mode}" for name in BASELINE_NAMES))
    rows: list[list[object]] = [
        [title, len(table), *(f"{table[m].mean():.2f}" if m in table else "" for m in methods)]
        for title, table in tables.items()
    ]
    return ["Data set", "Windows", "pirlink", *BASELINE_NAMES], rows


def _write_missing_table(name: str, tables: ErrorTables) -> None:
    methods = ("pirlink", *(f"{name}, {mode}" for name in BASELINE_NAMES for mode in INPUT_MODES))
    rows = [
        (title, method, f"{percent:.1f} %")
        for title, table in tables.items()
        for method in methods
        if method in table and (percent := 100 * table[f"{method} missing"].mean()) >= 0.05
    ]
    write_table(name, ("Data set", "Method", "Windows without an estimate"), rows)


def _write_confidence_table(tables: ErrorTables) -> None:
    rows = []
    for title, table in tables.items():
        is_confident = table.hr_confidence >= HIGH_CONFIDENCE
        is_correct = table.pirlink[is_confident] <= TOLERANCE_BPM
        rows.append(
            (title, f"{100 * is_confident.mean():.1f} %", f"{100 * is_correct.mean():.1f} %")
        )
    header = ("Data set", "`hr_confidence` of 0.8 or more", "Of those, within 5 bpm")
    write_table("heart-rate-confidence", header, rows)


def _plot_error_against_piv(table: pd.DataFrame, path: Path) -> None:
    estimated = table[~table["pirlink missing"]]
    figure = Figure((7, 3.6), layout="constrained")
    axes = figure.subplots()
    # PIV is quantized to hundredths; jitter within one step shows the density.
    jitter = np.random.default_rng(0).uniform(-0.005, 0.005, len(estimated))
    errors = estimated.pirlink.clip(lower=0.01)
    axes.plot(estimated.piv + jitter, errors, ".", ms=2.5, alpha=0.35, label="A window")
    bins = estimated.groupby(pd.cut(estimated.piv, [0, 0.4, 0.5, 0.6, 0.65, 0.7, 0.73, 0.75]))
    axes.plot(bins.piv.mean(), bins.pirlink.mean(), "o-", label="Mean error")
    axes.axhline(TOLERANCE_BPM, color="grey", lw=0.8, ls="--", label="5 bpm")
    axes.set(xlabel="PIV", ylabel="Heart-rate error, bpm", yscale="log")
    axes.legend(loc="lower left")
    figure.savefig(path, dpi=110)


@click.command(help=__doc__)
@click.option("--cache", "cache_directory", type=Path, help="Cache the baselines' estimates here.")
@click.option("--plot", "plot_path", type=Path, help="Write a plot of error against PIV.")
def main(cache_directory: Path | None, plot_path: Path | None) -> None:
    cache = Memory(cache_directory, verbose=0)
    tables = {case.title: _compute_errors(case, cache) for case in CASES}
    held_out = {title: table[table.is_held_out] for title, table in tables.items()}
    for subjects, subset in ("all", tables), ("held-out", held_out):
        for mode in INPUT_MODES:
            print(f"Mean absolute error in bpm, {subjects} subjects, baseline input: {mode}\n")
            write_table(f"heart-rate-{subjects}-{mode}", *_build_error_table(subset, mode))
        _write_missing_table(f"heart-rate-{subjects}-missing", subset)
    print("Mean absolute error in bpm, only windows for which pirlink has an estimate\n")
    estimated = {title: table[~table["pirlink missing"]] for title, table in tables.items()}
    print_table(*_build_error_table(estimated, "window"))
    annotated = {title: tables[title] for title in ANNOTATED_CASES}
    pooled = pd.concat(annotated.values())
    _write_confidence_table(
        annotated
        | {"Those three, held out": pooled[pooled.is_held_out]}
        | {"wrist, PPG": tables["wrist, PPG"]}
    )
    if plot_path:
        _plot_error_against_piv(pooled, plot_path)


if __name__ == "__main__":
    main()
