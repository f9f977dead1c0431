"""Acceleration passes from a recording through the node into the run file and its exports."""

import numpy as np
import pandas as pd
import pytest

import pirlink
from tests.host.exports.test_signals import READERS
from tests.host.sources.test_acceleration import write_recording


@pytest.mark.parametrize("suffix", ["csv", "edf", "hea"])
def test_exported_acceleration_equals_the_source(tmp_path, suffix):
    recording = write_recording(tmp_path / "in.csv", [f"ACC_{axis} [g]" for axis in "XYZ"])
    expected = np.hstack([window.accel for window in pirlink.open_source(recording).windows()])
    pirlink.run(pirlink.Settings(recording, rhythm=False), tmp_path / "run.db")
    with pirlink.Run(tmp_path / "run.db") as run:
        times_s, values_g = run.signal("accel_x")
    np.testing.assert_allclose(times_s, np.arange(400) / 25)
    np.testing.assert_array_equal(values_g, (expected[0] - 2048) / 256)

    exported = tmp_path / f"out.{suffix}"
    assert pirlink.export(tmp_path / "run.db", exported, "signals").notices == []
    if suffix == "csv":
        table = pd.read_csv(exported)
        actual_g = table[[f"accel_{axis} [g]" for axis in "xyz"]].to_numpy().T
    else:
        actual_g = np.array(READERS[suffix](exported)[1:])
    np.testing.assert_allclose(actual_g[:, ::5], (expected - 2048) / 256, atol=1e-4)
    assert pirlink.open_source(exported).has_accel
