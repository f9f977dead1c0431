import signal

import pytest

import pirlink


def create_settings(names, windows):
    device = ",".join(f"ble:{name}" for name in names)
    return pirlink.Settings("sensors", device, windows=windows, rhythm=False)


def test_boards_record_on_one_clock_despite_a_missing_board(testbed, tmp_path):
    names = [testbed.add_board().name for _ in range(3)]
    notices = []
    settings = create_settings([*names, "pir00000"], 1)
    outcomes = pirlink.run_boards(settings, tmp_path, on_notice=notices.append)
    assert isinstance(outcomes["pir00000"], pirlink.PirlinkError)
    assert f"pir00000: {outcomes['pir00000']}" in notices
    assert not (tmp_path / "pir00000.db").exists()
    start_times_s = []
    for name in names:
        assert outcomes[name].summary.waveform_delivered == 1
        with pirlink.Run(tmp_path / f"{name}.db") as run:
            assert (run.meta["board"], run.window_count) == (name, 1)
            start_times_s.append(run.start_time.timestamp())
    assert max(start_times_s) - min(start_times_s) < 8


def test_ctrl_c_keeps_windows_of_every_board(testbed, tmp_path):
    names = [testbed.add_board().name for _ in range(2)]
    testbed.call_later(18, lambda: signal.raise_signal(signal.SIGINT))
    outcomes = pirlink.run_boards(create_settings(names, None), tmp_path)
    assert all(outcomes[name].interrupted and outcomes[name].summary.windows for name in names)


@pytest.mark.parametrize("device", ["ble:a,ble:a", "ble:a,ble"])
def test_repeated_or_unnamed_board_is_refused(tmp_path, device):
    with pytest.raises(pirlink.SettingsError, match="name each board once"):
        pirlink.run_boards(pirlink.Settings("sensors", device), tmp_path)
