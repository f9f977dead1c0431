"""Compares adaptive sensing with a rule and fixed duty cycles, for docs/results/saving-energy.md.

With `--virtual N`, it instead runs every Nth record on the virtual board, which is much slower.
"""

import argparse
import tempfile
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import pirlink
from pirlink.models.nrf52840_costs import NRF52840_COSTS
from pirnode.sensing import SensingController
from pirnode.window import PPG_OFF
from tools.bench.recordings import list_records, run_to_table
from tools.markdown import RESULTS_DIRECTORY, write_table

_FIGURE_PATH = RESULTS_DIRECTORY.parent / "images" / "sensing.png"
_SETTINGS = pirlink.Settings(channel="none", costs="nrf52840", frame=244)
# The length of a bidmc record, to which longer recordings are cut.
_MAX_WINDOWS = 60


class Score(NamedTuple):
    """One strategy's means over a set. Agreement and retention are against continuous sensing."""

    strategy: str
    ppg_percent: float
    energy_mj: float
    coverage_percent: float
    error_bpm: float
    agreement_percent: float
    kept_critical_count: int
    critical_count: int


def list_source_sets() -> dict[str, list[str]]:
    mimic = [str(path) for path in list_records("mimic_perform_af")]
    return {
        "bidmc": [str(path) for path in list_records("bidmc")],
        "mimic_perform_af, AF": [path for path in mimic if "_non_" not in Path(path).name],
        "mimic_perform_af, no AF": [path for path in mimic if "_non_" in Path(path).name],
        "challenge2015": [str(path) for path in list_records("challenge2015")],
        "synthetic": ["synthetic"],
    }


def switch_ppg_off(controller: SensingController, *arguments: object) -> int:
    """Replace `SensingController.select_level`, including its rules for emergencies."""
    controller.level = PPG_OFF
    return PPG_OFF


def run_strategies(source: str) -> pd.DataFrame:
    """Return the windows of `source` under each strategy, indexed by the strategy."""
    window_count = None if source == "synthetic" else _MAX_WINDOWS
    continuous = replace(_SETTINGS, source=source, windows=window_count)
    adaptive = replace(continuous, sensing="adaptive")
    with tempfile.TemporaryDirectory() as directory:
        run_path = Path(directory) / "run.db"
        tables = {
            "continuous": run_to_table(continuous, run_path),
            "LinUCB": run_to_table(adaptive, run_path),
            "rule": run_to_table(replace(adaptive, policy="rule"), run_path),
        }
        with patch.object(SensingController, "select_level", switch_ppg_off):
            tables["off"] = run_to_table(adaptive, run_path)
    return pd.concat(tables)


def mix_duty_cycle(on: pd.DataFrame, off: pd.DataFrame, duty: float) -> pd.DataFrame:
    """Take evenly spaced windows from `on`, and the others from `off`.

    This favours the duty cycle slightly, since its PPG needs no warm-up.
    """
    is_on = np.diff(np.floor(duty * np.arange(len(on) + 1))) > 0
    mixed: pd.DataFrame = pd.concat([on[is_on], off[~is_on]])
    return mixed.sort_index()


def compute_score(strategy: str, table: pd.DataFrame, continuous: pd.DataFrame) -> Score:
    """Score `table`. Without a reference in the set, the error is against continuous sensing."""
    has_reference = table["reference_bpm"].notna().any()
    reference_bpm = table["reference_bpm"] if has_reference else continuous["hr_bpm"]
    is_decided = continuous["reading"] != "deferred"
    is_critical, was_critical = (
        (rows["rhythm_group"] == "critical") & (rows["reading"] != "deferred")
        for rows in (table, continuous)
    )
    return Score(
        strategy,
        100 * (table["state_ppg"] != "off").mean(),
        1000 * table["energy_j"].mean(),
        100 * table["hr_bpm"].notna().mean(),
        (table["hr_bpm"] - reference_bpm).abs().mean(),
        100 * (table["reading"] == continuous["reading"])[is_decided].mean(),
        (is_critical & was_critical).sum(),
        was_critical.sum(),
    )


def compare_strategies(sources: list[str], executor: Executor) -> list[Score]:
    """Score continuous sensing, LinUCB, the rule, and duty cycles from the highest down."""
    windows = pd.concat(executor.map(run_strategies, sources))
    on, learner, rule, off = (
        pd.DataFrame(windows.xs(name)).reset_index(drop=True)
        for name in ("continuous", "LinUCB", "rule", "off")
    )
    on_j, learner_j, off_j = (table["energy_j"].mean() for table in (on, learner, off))
    duties = sorted([0.5, (learner_j - off_j) / (on_j - off_j), 0], reverse=True)
    tables = [("continuous", on), ("LinUCB", learner), ("rule", rule)]
    tables += [("fixed duty", mix_duty_cycle(on, off, duty)) for duty in duties]
    return [compute_score(name, table, on) for name, table in tables]


def draw_figure(scores_by_set: dict[str, list[Score]]) -> None:
    metrics: dict[str, Callable[[Score], float]] = {
        "Heart-rate coverage, %": lambda score: score.coverage_percent,
        "Heart-rate error, bpm": lambda score: score.error_bpm,
        "Rhythm agreement, %": lambda score: score.agreement_percent,
    }
    figure = Figure((13, 7), layout="constrained")
    grid = figure.subplots(len(metrics), len(scores_by_set), sharex=True)
    for column, (name, (continuous, learner, rule, *fixed)) in zip(
        grid.T, scores_by_set.items(), strict=True
    ):
        series = (
            ("fixed duty cycles", [continuous, *fixed], ".-"),
            ("LinUCB", [learner], "o"),
            ("rule", [rule], "x"),
        )
        for axes, get_value in zip(column, metrics.values(), strict=True):
            for label, scores, line_format in series:
                energies_mj = [score.energy_mj for score in scores]
                axes.plot(energies_mj, list(map(get_value, scores)), line_format, label=label)
        column[0].set_title(name)
        column[-1].set_xlabel("Modelled mJ per window")
    for axes, label in zip(grid[:, 0], metrics, strict=True):
        axes.set_ylabel(label)
    grid[0, -1].legend()
    figure.savefig(_FIGURE_PATH, dpi=80)


def write_comparison() -> None:
    # The rule and the learner's prior were tuned on the other records, and on another seed.
    with ProcessPoolExecutor() as executor:
        scores_by_set = {
            name: compare_strategies(sources[1::2] or sources, executor)
            for name, sources in list_source_sets().items()
        }
    header = ("Set", "Sensing", "PPG on, %", "Energy, mJ", "Coverage, %", "Error, bpm")
    rows = [
        [
            name,
            score.strategy,
            *(f"{value:.1f}" for value in score[1:4]),
            f"{score.error_bpm:.2f}",
            f"{score.agreement_percent:.1f}",
            f"{score.kept_critical_count} of {score.critical_count}",
        ]
        for name, scores in scores_by_set.items()
        for score in scores
    ]
    write_table("sensing", (*header, "Rhythm agreement, %", "Critical readings kept"), rows)
    draw_figure(scores_by_set)


def write_virtual_board_table(record_stride: int, run_path: Path) -> None:
    rows = []
    for name, sources in list(list_source_sets().items())[:3]:
        settings = pirlink.Settings(
            device="virtual", sensing="adaptive", windows=_MAX_WINDOWS, rhythm=False
        )
        energies_j, tables = [], []
        for source in sources[::record_stride]:
            result = pirlink.run(replace(settings, source=source), run_path, force=True)
            energies_j.append(result.extras["board_energy_j"])
            with pirlink.Run(run_path) as run:
                tables.append(run.windows())
        table, energy_j = pd.concat(tables), pd.Series(energies_j).mean()
        is_off = table["state_ppg"] == "off"
        rows.append(
            [
                name,
                len(tables),
                f"{100 * (~is_off).mean():.1f}",
                f"{1000 * energy_j:.2f}",
                f"{NRF52840_COSTS.estimate_battery_days(energy_j):.1f}",
                f"{100 * table['hr_bpm'].notna().mean():.1f}",
                *(
                    f"{1000 * table['board_j'][mask].mean():.2f}".replace("nan", "")
                    for mask in (is_off, ~is_off)
                ),
            ]
        )
    header = ("Set", "Records", "PPG on, %", "Energy, mJ", "Days on 100 mAh", "Coverage, %")
    write_table("sensing-virtual", (*header, "PPG off, mJ", "PPG on, mJ"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--virtual", type=int, metavar="N")
    record_stride = parser.parse_args().virtual
    with tempfile.TemporaryDirectory() as directory:
        if record_stride:
            write_virtual_board_table(record_stride, Path(directory) / "run.db")
        else:
            write_comparison()


if __name__ == "__main__":
    main()
