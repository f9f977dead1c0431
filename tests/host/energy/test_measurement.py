import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import pirlink
from pirlink import Settings
from pirlink.cli.energy import command
from pirlink.energy.fit import fit_costs
from pirlink.energy.simulated.circuit import TrueCosts
from pirlink.energy.trace_analysis import analyze_trace
from pirlink.energy.traces.markers import EnergyTrial
from pirlink.errors import OutputError
from pirlink.models.cost_table import load_costs, write_cost_table
from pirnode import energy_trials

SHORT_TRACE_CSV = "t (s),I (mA)\n0,1\n1,3\n"


def run_energy_command(*arguments):
    return CliRunner().invoke(command, map(str, arguments), catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("measurement")


@pytest.fixture(scope="module")
def measurement(output_directory):
    """The JSON of a simulated measurement, which also writes its files to `output_directory`."""
    files = "--out", output_directory / "costs.toml", "--trace", output_directory / "trace.ppk2"
    options = "--meter", "simulated", "--rounds", 4, "--json"
    return json.loads(run_energy_command("measure", *options, *files))


@pytest.fixture(scope="module")
def imported_analysis(measurement, output_directory):
    return pirlink.import_trace(output_directory / "trace.ppk2")


def test_fit_recovers_simulated_costs(measurement, output_directory):
    table, true_costs = measurement["table"], TrueCosts.from_seed(0)
    expected_values = true_costs.compute_expected_fit()
    assert table["packet_j"]["value"] == pytest.approx(expected_values["packet_j"], rel=0.03)
    for name, expected in expected_values.items():
        low, high = table[name]["ci95"]
        assert low < table[name]["value"] < high
        assert table[name]["value"] == pytest.approx(expected, rel=0.12)
        assert table[name]["origin"] == "simulated"
    radio = measurement["radio"]
    assert radio["interval_s"] == pytest.approx(true_costs.interval_s)
    assert radio["empty_event_j"] == pytest.approx(true_costs.empty_event_j, rel=0.05)
    assert measurement["lost_samples"] > 0
    assert (output_directory / "costs.png").read_bytes().startswith(b"\x89PNG")


def test_saved_trace_imports_to_same_table(measurement, imported_analysis):
    assert imported_analysis.origin == "simulated"
    assert imported_analysis.energy_j == pytest.approx(measurement["energy_j"])
    for name, estimate in imported_analysis.table.get_estimates().items():
        assert estimate.value == pytest.approx(measurement["table"][name]["value"], rel=1e-4)


def test_run_with_fitted_table_matches_meter(measurement, output_directory):
    costs_path = output_directory / "costs.toml"
    settings = Settings(frame=20, windows=3, rhythm=False, costs=costs_path, meter="simulated")
    result = pirlink.run(settings)
    assert result.summary.meter_j == pytest.approx(result.summary.energy_j, rel=0.01)
    assert result.meter_origin == "simulated"
    assert result.energy_origin == "modelled from simulated costs"


def test_unusable_trials_give_notice_instead_of_fit(imported_analysis):
    def analyze_trials(trials):
        return analyze_trace(replace(imported_analysis.trace, trials=trials), 3.3, "measured", 100)

    trials = imported_analysis.trace.trials
    truncated = analyze_trials(trials[:12])
    assert truncated.table is None and "too few complete trials" in truncated.notices[-1]

    # With USB connected, only a leakage current passes through the meter.
    usb_powered = analyze_trials(
        [
            replace(trial, charge_c=trial.duration_s * (1 + index % 3) * 1e-6)
            for index, trial in enumerate(trials)
        ]
    )
    assert usb_powered.table is None and "disconnect the board's USB" in usb_powered.notices[-1]

    without_seal = analyze_trials([trial for trial in trials if trial.marker != energy_trials.SEAL])
    assert without_seal.table.seal_byte_j.origin == "modelled"


def test_interval_coverage_is_near_95_percent():
    rng, is_covered = np.random.default_rng(0), []
    for _ in range(400):
        trials = []
        for marker in [*range(energy_trials.CONNECTED, energy_trials.FIRST_FEEDBACK)] * 6:
            count, duration_s = energy_trials.REPEAT_COUNTS[marker], rng.uniform(0.6, 1.2)
            energy_j = 8e-3 * duration_s + 15e-6 * count + rng.normal(0, 50e-6 + 2e-6 * count)
            trials.append(EnergyTrial(marker, 0, duration_s, energy_j / 3, None))
        low, high = fit_costs(trials, 3, "simulated")["packet_j"].ci95
        is_covered.append(low < 15e-6 < high)
    assert 0.92 < np.mean(is_covered) < 0.985


@pytest.mark.parametrize(("option", "name"), [("--out", "costs.toml"), ("--trace", "trace.ppk2")])
def test_measure_requires_force_to_overwrite(tmp_path, option, name):
    (tmp_path / name).touch()
    with pytest.raises(OutputError, match="add --force"):
        run_energy_command("measure", "--meter", "simulated", option, tmp_path / name)


def test_import_never_overwrites_its_trace(tmp_path):
    trace_path, link_path = tmp_path / "trace.csv", tmp_path / "plot.png"
    trace_path.write_text(SHORT_TRACE_CSV)
    link_path.symlink_to(trace_path)
    with pytest.raises(OutputError, match="would overwrite the input"):
        run_energy_command("import", trace_path, "--volts", 3, "--plot", link_path, "--force")


def test_import_reports_totals_for_trace_without_trials(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "trace.csv").write_text(SHORT_TRACE_CSV)
    arguments = "import", "trace.csv", "--volts", 3
    totals = json.loads(run_energy_command(*arguments, "--json"))
    assert [totals[key] for key in ("duration_s", "mean_current_a", "energy_j")] == [2, 2e-3, 12e-3]
    assert "12.00 mJ" in run_energy_command(*arguments)
    assert [path.name for path in tmp_path.iterdir()] == ["trace.csv"]
    with pytest.raises(OutputError, match="No cost table"):
        run_energy_command(*arguments, "--out", "costs.toml")


def test_measurement_accepts_numpy_and_path_arguments(tmp_path):
    analysis = pirlink.measure_energy(
        "simulated",
        volts=np.float32(3.0),
        rounds=np.int64(3),
        seed=np.int64(0),
        battery_mah=np.float64(50),
        trace=tmp_path / "trace.ppk2",
    )
    write_cost_table(analysis.table, tmp_path / "costs.toml")
    costs = load_costs(tmp_path / "costs.toml")
    assert (costs.volts, costs.battery_mah) == pytest.approx((3.0, 50))
