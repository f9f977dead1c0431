"""A recording's accelerometer channels reach the windows in g, whatever their unit."""

import numpy as np
import pandas as pd
import pytest

from pirlink.errors import SettingsError, SourceError
from pirlink.sources import open_source
from pirlink.sources.channel_names import find_accel_axes
from pirlink.sources.recording import ChannelLabel
from pirnode.window import ACCEL_CODES_PER_G, ACCEL_ZERO


def compute_acceleration_g(times_s):
    return np.array([0.6 + 0.3 * np.sin(2 * np.pi * 2 * times_s), 0 * times_s, 0 * times_s - 0.8])


def write_recording(path, names, scale=1.0, zero=0.0, has_gravity=True):
    times_s = np.arange(1600) / 100
    values = compute_acceleration_g(times_s)
    if not has_gravity:
        values -= values.mean(axis=1, keepdims=True)
    columns = dict(zip(names, zero + scale * values, strict=True))
    pd.DataFrame({"time_s": times_s, "ppg": np.sin(7 * times_s), **columns}).to_csv(
        path, index=False
    )
    return path


@pytest.mark.parametrize(
    ("unit", "scale", "zero"),
    [
        (" [g]", 1, 0),
        (" [m/s^2]", 9.80665, 0),
        (" (mg)", 1000, 0),
        ("", 1, 0),
        ("", 9.80665, 0),
        ("", 16384, 0),
        ("", 102, 512),
    ],
)
def test_values_are_converted_to_g(tmp_path, unit, scale, zero):
    path = write_recording(tmp_path / "a.csv", [f"ACC_{axis}{unit}" for axis in "XYZ"], scale, zero)
    codes = next(open_source(path).windows()).accel
    expected = compute_acceleration_g(np.arange(200) / 25)
    actual = (codes - ACCEL_ZERO) / ACCEL_CODES_PER_G
    np.testing.assert_allclose(actual[:, 10:], expected[:, 10:], atol=0.01)


@pytest.mark.parametrize(
    "pattern", ["ACC_{}", "acc{}", "a{}", "Accelerometer {}", "{} axis accel", "Accel_LN_{}_CAL"]
)
def test_axes_are_found_by_name(pattern):
    names = ["ECG", "gyro_x", "gyro_y", "gyro_z", *(pattern.format(axis) for axis in "ZXY")]
    assert find_accel_axes([ChannelLabel(name) for name in names]) == (5, 6, 4)


def test_option_selects_or_omits_the_axes(tmp_path):
    path = write_recording(tmp_path / "a.csv", ["u", "w", "q"])
    assert not open_source(path).has_accel
    assert open_source(path, accel="u,w,q").has_accel
    with pytest.raises(SettingsError, match="three different channels"):
        open_source(path, accel="u,u,q")
    path = write_recording(tmp_path / "b.csv", ["ax", "ay", "az"])
    assert next(open_source(path, accel="none").windows()).accel is None


def test_unknown_scale_is_an_error_only_if_requested(tmp_path):
    path = write_recording(tmp_path / "a.csv", ["ax", "ay", "az"], has_gravity=False)
    source = open_source(path)
    assert not source.has_accel
    assert any("contain no gravity" in notice for notice in source.notices)
    with pytest.raises(SourceError, match="contain no gravity"):
        open_source(path, accel="ax,ay,az")
