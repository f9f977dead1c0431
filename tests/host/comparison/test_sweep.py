import os
import signal

import pytest

import pirlink
from pirlink import PirlinkError, Settings

SHORT_SETTINGS = Settings("paper", windows=24, rhythm=False)
SWEEP_TOML = """
policies = ["adaptive", "fixed-rate"]
seeds = 2
frame = [20, 68]
channel.good.erasure = [0.0, 0.5]
channel.good_to_bad = 0.0
costs.packet_j = 0.001
"""


@pytest.fixture
def sweep_path(tmp_path):
    (tmp_path / "sweep.toml").write_text(SWEEP_TOML)
    return tmp_path / "sweep.toml"


def test_sweep_runs_one_comparison_per_combination(sweep_path):
    results = {
        (
            comparison.varied["frame"],
            comparison.varied["channel.good.erasure"],
        ): comparison.policies["fixed-rate"]
        for comparison in pirlink.sweep(sweep_path, SHORT_SETTINGS, jobs=1)
    }
    assert [metrics["packets"].mean for metrics in results.values()] == [160, 160, 40, 40]
    assert [metrics["waveform_delivered"].mean for metrics in results.values()] == [1, 0, 1, 0]
    assert results[68, 0]["energy_j"].mean == pytest.approx(0.0958096 - 0.040)


def test_sweep_reuses_cached_trials_until_values_change(sweep_path, tmp_path):
    cache_path, counts = tmp_path / "trials.db", []

    def interrupt_after_five(finished_count, total_count):
        if finished_count == 5:
            raise KeyboardInterrupt

    def record_progress(finished_count, total_count):
        counts.append(finished_count)

    with pytest.raises(KeyboardInterrupt):
        pirlink.sweep(
            sweep_path, SHORT_SETTINGS, jobs=1, out=cache_path, progress=interrupt_after_five
        )
    resumed = pirlink.sweep(
        sweep_path, SHORT_SETTINGS, jobs=1, out=cache_path, progress=record_progress
    )
    assert counts == list(range(5, 17))
    assert resumed == pirlink.sweep(sweep_path, SHORT_SETTINGS, jobs=1)
    sweep_path.write_text(SWEEP_TOML.replace("0.001", "0.003"))
    pirlink.sweep(sweep_path, SHORT_SETTINGS, jobs=1, out=cache_path, progress=record_progress)
    assert counts[12] == 0


def test_sweep_rejects_out_that_is_not_a_trial_cache(sweep_path):
    with pytest.raises(PirlinkError, match="choose another --out"):
        pirlink.sweep(sweep_path, SHORT_SETTINGS, out=sweep_path)
    assert sweep_path.read_text() == SWEEP_TOML


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("fram = [20]", "unknown key fram"),
        ("frame = ['big']", "frame: Expected `int`"),
        ("channel.step = ['slot']", "step must be one of window, packet, got 'slot'"),
        ("channel = ['radio']", "paper, none"),
        ("costs = ['cheap']", "paper, nrf52840"),
        ("waveform = ['often']", "always, bounded, worthwhile"),
        ("policies = ['greedy']", "linucb"),
        ("frame = []", "0 combinations"),
        ("channel.bad.snr = [1]", "snr"),
        ("channel.good_to_bad = [2]", "good_to_bad"),
        ("costs.packet_j = [-1]", "packet_j cannot be"),
        (f"frame = {list(range(20, 200))}\nwindows = {list(range(1, 200))}", "35,820 combinations"),
    ],
)
def test_sweep_rejects_invalid_file(sweep_path, text, expected_message):
    sweep_path.write_text(text)
    with pytest.raises(PirlinkError, match=expected_message):
        pirlink.sweep(sweep_path, SHORT_SETTINGS)


def test_cluster_results_survive_killed_worker(sweep_path):
    from distributed import Client, LocalCluster

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        worker_pid, _ = client.run(os.getpid).values()

        def kill_worker(finished_count, total_count):
            if finished_count == 2:
                os.kill(worker_pid, signal.SIGKILL)

        comparisons = pirlink.sweep(
            sweep_path, SHORT_SETTINGS, scheduler=cluster.scheduler_address, progress=kill_worker
        )
        assert worker_pid not in client.run(os.getpid, on_error="ignore").values()
    assert comparisons == pirlink.sweep(sweep_path, SHORT_SETTINGS, jobs=1)
