from types import SimpleNamespace

import numpy as np

import pirlink


def test_realtime_run_publishes_each_window_when_it_would_end(tmp_path, monkeypatch):
    path, now_s, visible_counts = tmp_path / "run.db", [0.0], []

    def sleep(duration_s):
        with pirlink.Run(path) as run:
            visible_counts.append((now_s[0], len(list(run.iter_blocks("ecg")))))
        now_s[0] += duration_s

    monkeypatch.setattr(
        "pirlink.runner.run.time", SimpleNamespace(monotonic=lambda: now_s[0], sleep=sleep)
    )
    pirlink.run(pirlink.Settings(windows=3, channel="none", rhythm=False), path, realtime=True)
    assert visible_counts == [(0, 0), (8, 1), (16, 2)]


def test_follow_yields_each_windows_samples(tmp_path):
    pirlink.run(pirlink.Settings(windows=3, channel="none", rhythm=False), tmp_path / "run.db")
    with pirlink.Run(tmp_path / "run.db") as run:
        values = [row["samples"]["ppg"].values for row in run.follow(samples=True)]
        np.testing.assert_array_equal(np.concatenate(values), run.signal("ppg")[1])
