"""Prints comparisons, studies and the paper's reproduction as tables or JSON."""

import json
from collections.abc import Mapping, Sequence

import msgspec

from pirlink import choices
from pirlink.cli._console import print_table, stdout_console
from pirlink.cli._run_display import build_json_document
from pirlink.comparison.estimates import Estimate, Estimates, estimate_metrics
from pirlink.comparison.reproduction import Reproduction
from pirlink.comparison.results import Comparison
from pirlink.comparison.study import Study
from pirlink.models.costs import describe_energy_origin
from pirlink.presentation.metrics import METRIC_FORMATS, MetricFormat

_COLUMN_TITLES = {
    "reward": "Reward",
    "regret": "Regret",
    "energy_j": "Energy",
    "latency_ms": "Latency",
    "packets": "Packets",
    "vitals_on_time": "Vitals",
    "waveform_delivered": "Waveforms",
    "hr_mae_bpm": "HR error",
    "deferred": "Deferred",
}
_FORMATS = METRIC_FORMATS | {"regret": METRIC_FORMATS["reward"]}
_NO_ESTIMATE = Estimate(None, None)
_JSON_FIELDS = (
    *("policies", "baseline", "differences", "ablations", "regimes", "seeds", "varied"),
    *("regret", "recordings", "subject_count", "failures", "curves", "curve_windows"),
)


def print_comparisons(comparisons: Sequence[Comparison], is_sweep: bool, as_json: bool) -> None:
    if as_json:
        documents = [_build_json_document(comparison) for comparison in comparisons]
        print(json.dumps({"sweep": documents} if is_sweep else documents[0], indent=2))
        return
    for comparison in comparisons:
        _print_comparison(comparison, show_recordings=not is_sweep)
    origins = sorted({_get_energy_origin(comparison) for comparison in comparisons})
    stdout_console.print(
        f"Means and 95 % intervals over {comparisons[0].interval_basis}, from the "
        f"second half of each run. Energy is {' or '.join(origins)}.\n"
        "Vitals: received on time. Waveforms: delivered by the end of the run.",
        soft_wrap=True,
    )


def print_study(study: Study, output_directory: object, as_json: bool) -> None:
    if as_json:
        document = {
            "recordings": {
                name: build_json_document(result) for name, result in study.recordings.items()
            },
            "pooled": msgspec.to_builtins(study.pooled),
            "subject_count": study.subject_count,
            "failures": study.failures,
        }
        print(json.dumps(document, indent=2))
    elif study.recordings:
        rows = {
            name: estimate_metrics([result.summary], [name])
            for name, result in study.recordings.items()
        }
        _print_estimates("Recording", rows | {"Pooled": study.pooled}, show_sign=False)
        first_result = next(iter(study.recordings.values()))
        stdout_console.print(
            f"Pooled: the mean and 95 % interval over {study.subject_count} subjects. Energy is "
            f"{first_result.energy_origin}. The channel model is {first_result.channel}.\n"
            f"The runs are in {output_directory}.",
            soft_wrap=True,
        )


def print_reproduction(reproduction: Reproduction, as_json: bool) -> None:
    comparison = reproduction.comparison
    if as_json:
        names = ("published", "published_regimes", "explanations")
        published = {name: msgspec.to_builtins(getattr(reproduction, name)) for name in names}
        print(json.dumps(_build_json_document(comparison) | published, indent=2))
        return
    formats = {
        "hr_mae_bpm": MetricFormat("HR error", "bpm", 2),
        "energy_j": MetricFormat("Energy", "J", 3),
        "reward": MetricFormat("Reward", "", 3),
    }
    _print_paired_table("Table 1", formats, comparison.policies, reproduction.published)
    del formats["energy_j"]
    published_regimes = {
        regime: {key: Estimate(value, None) for key, value in values.items()}
        for regime, values in reproduction.published_regimes.items()
    }
    formats["piv"] = METRIC_FORMATS["piv"]
    _print_paired_table("Regime, linucb", formats, comparison.regimes["linucb"], published_regimes)
    stdout_console.print(
        f"Means and 95 % intervals over {comparison.interval_basis}, from the second half of each "
        "run. Energy is modelled.\n\nWhy they differ:"
    )
    for explanation in reproduction.explanations:
        stdout_console.print(f"- {explanation}")


def _print_paired_table(
    title: str,
    formats: Mapping[str, MetricFormat],
    rows: Mapping[str, Estimates],
    published: Mapping[str, Estimates],
) -> None:
    """Print each metric of `rows` beside its published value."""
    origins = {"pirlink": rows, "paper": published}
    columns = [(key, origin) for key in formats for origin in origins]
    print_table(
        [
            title,
            *(f"{formats[key].label} {formats[key].unit}\n{origin}" for key, origin in columns),
        ],
        (
            [
                name,
                *(
                    _format_estimate(
                        formats[key], origins[origin].get(name, {}).get(key, _NO_ESTIMATE), False
                    )
                    for key, origin in columns
                ),
            ]
            for name in rows
        ),
    )
    print()


def describe_cache_use(comparisons: Sequence[Comparison], cache_path: object, resume: bool) -> str:
    """Return a message that states how many trials came from the cache at `cache_path`."""
    reused_count = sum(comparison.reused_trial_count for comparison in comparisons)
    trial_count = sum(comparison.trial_count for comparison in comparisons)
    message = f"Reused {reused_count:,} of {trial_count:,} trials from {cache_path}."
    if not resume and any(policy not in choices.POLICIES for policy in comparisons[0].policies):
        message += " Trials of your own policies are reused only with --resume."
    return message


def _get_energy_origin(comparison: Comparison) -> str:
    return describe_energy_origin(comparison.settings.cost_table.origin)


def _build_json_document(comparison: Comparison) -> dict[str, object]:
    document = {name: getattr(comparison, name) for name in _JSON_FIELDS}
    return dict(msgspec.to_builtins(document), energy_origin=_get_energy_origin(comparison))


def _print_comparison(comparison: Comparison, show_recordings: bool) -> None:
    if comparison.varied:
        assignments = (f"{key} = {value}" for key, value in comparison.varied.items())
        stdout_console.print(", ".join(assignments))
    if show_recordings:
        rows = {
            f"{name}, {policy}": estimates
            for name, policies in comparison.recordings.items()
            for policy, estimates in policies.items()
        }
        _print_estimates("Recording, policy", rows, show_sign=False)
    rows = {
        policy: estimates | {"regret": comparison.regret.get(policy, _NO_ESTIMATE)}
        for policy, estimates in comparison.policies.items()
    }
    _print_estimates("Policy", rows, show_sign=False)
    _print_estimates(f"Minus {comparison.baseline}", comparison.differences, show_sign=True)
    for policy, differences in comparison.ablations.items():
        _print_estimates(f"{policy} without", differences, show_sign=True)


def _print_estimates(title: str, rows: Mapping[str, Estimates], show_sign: bool) -> None:
    """Print one table, omitting the metrics that no row has."""
    if not rows:
        return
    keys = [
        key
        for key in _COLUMN_TITLES
        if any(row.get(key, _NO_ESTIMATE).mean is not None for row in rows.values())
    ]
    print_table(
        [title, *(f"{_COLUMN_TITLES[key]}\n{_FORMATS[key].unit}" for key in keys)],
        (
            [name, *(_format_estimate(_FORMATS[key], row[key], show_sign) for key in keys)]
            for name, row in rows.items()
        ),
    )
    print()


def _format_estimate(metric_format: MetricFormat, estimate: Estimate, show_sign: bool) -> str:
    if estimate.mean is None:
        return "-"
    sign = "+" if show_sign and estimate.mean > 0 else ""
    margin = "" if estimate.ci95 is None else f"±{metric_format.format_number(estimate.ci95)}"
    return f"{sign}{metric_format.format_number(estimate.mean)}{margin}"
