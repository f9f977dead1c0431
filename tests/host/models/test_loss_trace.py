"""Replaying and fitting recorded loss traces."""

import numpy as np
import pytest
from click.testing import CliRunner

import pirlink
from pirlink.cli import pirlink as cli
from pirlink.models.channel import ChannelModel, ChannelState, ErasureChannel, load_channel


def draw_trace(path, model, window_count, packet_count):
    channel, lines = ErasureChannel(model, seed=1, packet_bits=512), ["window,erased"]
    for window in range(window_count):
        channel.advance_window()
        lines += [f"{window},{channel.draw_erasure(True):d}" for _ in range(packet_count)]
    path.write_text("\n".join(lines))
    return path


@pytest.mark.parametrize("policy", ["adaptive", "fixed-rate"])
def test_replaying_packets_export_repeats_run(tmp_path, policy):
    options = {"policy": policy, "windows": 60, "seed": 3, "rhythm": False}
    for name, channel in (("original", "paper"), ("replay", tmp_path / "original.csv")):
        pirlink.run(pirlink.Settings(channel=channel, **options), tmp_path / f"{name}.db")
        pirlink.export(tmp_path / f"{name}.db", tmp_path / f"{name}.csv", "packets")
    with pirlink.Run(tmp_path / "original.db") as original:
        assert original.packets()["erased"].sum() > 50
    assert (tmp_path / "replay.csv").read_text() == (tmp_path / "original.csv").read_text()


@pytest.mark.parametrize(
    "text", ["erased\n0\n1\n1\n", "Field trial\n\nn;ERASED\r\n1;0\r\n2;1\r\n\r\n3;1\r\n"]
)
def test_packet_trace_repeats_cyclically(tmp_path, text):
    (tmp_path / "trace.csv").write_text(text)
    channel = ErasureChannel(load_channel(str(tmp_path / "trace.csv")), 5, 512)
    channel.advance_window()
    assert [channel.draw_erasure(True) for _ in range(6)] == [False, True, True] * 2


def test_probability_trace_holds_each_value(tmp_path):
    (tmp_path / "trace.csv").write_text("time_s,erasure\n1000,0\n1012,1\n1030,0.25\n")
    channel, erasures = ErasureChannel(load_channel(str(tmp_path / "trace.csv")), 0, 512), []
    for _ in range(5):
        channel.advance_window()
        erasures.append(channel.condition.erasure)
    assert erasures == [0, 1, 1, 0.25, 0.25]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lost\n0\n1\n", "columns are lost"),
        ("erased\n0\n2\n", "Line 3: expected 0 or 1, got 2"),
        ("time_s,erasure\n0,0\n8,30\n", "Line 3: expected an erasure of 0 to 1, got 30"),
        ("time_s,erasure\n8,0\n0,0\n", "Line 3: expected a time no earlier"),
        ("", "trace.csv"),
    ],
)
def test_invalid_trace_is_rejected(tmp_path, text, message):
    (tmp_path / "trace.csv").write_text(text)
    with pytest.raises(pirlink.SettingsError, match=message):
        load_channel(str(tmp_path / "trace.csv"))


def test_fit_recovers_packet_chain(tmp_path):
    truth = ChannelModel(0.02, 0.1, ChannelState(erasure=0.02), ChannelState(erasure=0.7), "packet")
    trace = draw_trace(tmp_path / "trace.csv", truth, 1, 100_000)
    result = CliRunner().invoke(cli, ["channel", "fit", str(trace), "--out", f"{tmp_path}/a.toml"])
    assert result.exit_code == 0
    fit = load_channel(f"{tmp_path}/a.toml")
    assert fit.step == "packet"
    np.testing.assert_allclose(
        [fit.good_to_bad, fit.bad_to_good, fit.good.erasure, fit.bad.erasure],
        [0.02, 0.1, 0.02, 0.7],
        rtol=0.1,
    )


def test_fit_recovers_window_chain_with_snr(tmp_path):
    fit = pirlink.fit_channel(draw_trace(tmp_path / "trace.csv", ChannelModel(), 10_000, 10))
    assert fit.step == "window"
    np.testing.assert_allclose(
        [fit.good_to_bad, fit.bad_to_good, fit.bad.snr_db, fit.bad.snr_sd_db],
        [0.03, 0.08, 7, 1],
        rtol=0.1,
    )


def test_fit_of_lossless_trace_has_no_loss(tmp_path):
    (tmp_path / "trace.csv").write_text("erased\n" + "0\n" * 500)
    fit = pirlink.fit_channel(tmp_path / "trace.csv")
    assert (fit.good.erasure, fit.good_to_bad) == (0, 0)
