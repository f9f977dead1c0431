"""Compares the policies in emulation, and writes the tables of docs/results/policies.md."""

from dataclasses import replace
from pathlib import Path

import pirlink
from pirlink.comparison import Comparison, Estimate
from tools.datasets import get_dataset_directory
from tools.markdown import write_table

_EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"
# Rhythm classification affects none of these metrics.
_SETTINGS = pirlink.Settings(source="paper", rhythm=False)
_ALL_POLICIES = (
    *("adaptive", "rule", "oracle", "heuristic", "linucb", "thompson"),
    *("fixed-rate", "always-edge", "always-local"),
)
_MAIN_POLICIES = ("adaptive", "rule", "linucb", "heuristic")
# The number of seeds for each channel file.
_CHANNELS = {"fading": 5, "flicker": 5, "far": 5, "steady": 10}
_RECORDINGS = ("bidmc/bidmc01", "mitdb/101", "mimic_perform_af/mimic_perform_af_002")
# Each metric's label, summary key, scale and number format.
_METRICS = (
    ("Energy, mJ", "energy_j", 1000, ".1f"),
    ("Latency, ms", "latency_ms", 1, ".0f"),
    ("Packets", "packets", 1, ".1f"),
    ("Vitals on time, %", "vitals_on_time", 100, ".1f"),
    ("Waveforms delivered, %", "waveform_delivered", 100, ".1f"),
    ("Heart-rate error, bpm", "hr_mae_bpm", 1, ".2f"),
)


def _format_mean(estimate: Estimate, scale: int = 1, number_format: str = ".3f") -> str:
    return "" if estimate.mean is None else format(scale * estimate.mean, number_format)


def _format_interval(estimate: Estimate) -> str:
    return f"{estimate.mean:.3f} ± {estimate.ci95:.3f}"


def _format_reward_row(label: str, comparison: Comparison) -> list[str]:
    rewards = [_format_mean(comparison.policies[name]["reward"]) for name in _MAIN_POLICIES]
    return [label, *rewards, _format_interval(comparison.differences["adaptive"]["reward"])]


def _write_paper_table() -> None:
    reproduction = pirlink.reproduce()
    labels = {"energy_j": "Energy, J", "reward": "Reward", "hr_mae_bpm": "Heart-rate error, bpm"}
    origins = {"pirlink": reproduction.comparison.policies, "published": reproduction.published}
    rows = (
        [f"{label}, {origin}", *(_format_interval(row[key]) for row in policies.values())]
        for key, label in labels.items()
        for origin, policies in origins.items()
    )
    write_table("paper-table-1", ["Metric", *(f"`{name}`" for name in origins["published"])], rows)


def _write_metric_table(comparison: Comparison) -> None:
    columns = [comparison.policies[name] for name in _ALL_POLICIES]
    rows = [["Reward", *(_format_interval(column["reward"]) for column in columns)]]
    for label, key, scale, number_format in _METRICS:
        rows.append(
            [label, *(_format_mean(column[key], scale, number_format) for column in columns)]
        )
    write_table("policies", ["Per window", *(f"`{name}`" for name in _ALL_POLICIES)], rows)


def _write_reward_table(paper_comparison: Comparison) -> None:
    rows = [_format_reward_row("Channel `paper`", paper_comparison)]
    for channel, seed_count in _CHANNELS.items():
        settings = replace(_SETTINGS, channel=str(_EXAMPLES_DIRECTORY / f"{channel}.toml"))
        comparison = pirlink.compare(settings, _MAIN_POLICIES, seed_count, baseline="rule")
        rows.append(_format_reward_row(f"Channel `{channel}`", comparison))
    for recording in _RECORDINGS:
        settings = replace(_SETTINGS, source=str(get_dataset_directory() / recording))
        comparison = pirlink.compare(settings, _MAIN_POLICIES, 5, baseline="rule")
        rows.append(_format_reward_row(f"Recording `{recording}`", comparison))
    header = ["Reward on", *(f"`{name}`" for name in _MAIN_POLICIES), "`adaptive` minus `rule`"]
    write_table("policy-rewards", header, rows)


def _write_small_frame_table() -> None:
    policies = pirlink.compare(replace(_SETTINGS, frame=20), ["adaptive", "linucb"], 2).policies
    packets = [_format_mean(metrics["packets"], 1, ".0f") for metrics in policies.values()]
    header = ["Per window", *(f"`{name}`" for name in policies)]
    write_table("policy-small-frames", header, [["Packets", *packets]])


def _write_ablation_table() -> None:
    ablations = pirlink.compare(_SETTINGS, ["adaptive"], 5, ablate=True).ablations["adaptive"]
    rows = [
        [f"`{group}`", _format_interval(change["reward"])] for group, change in ablations.items()
    ]
    write_table("policy-ablations", ["Hidden feature group", "Change in reward"], rows)


def main() -> None:
    _write_paper_table()
    comparison = pirlink.compare(_SETTINGS, _ALL_POLICIES, 10, baseline="rule")
    _write_metric_table(comparison)
    _write_small_frame_table()
    _write_reward_table(comparison)
    _write_ablation_table()


if __name__ == "__main__":
    main()
