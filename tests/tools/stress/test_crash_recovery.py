from tools.stress.crash_recovery import run_crash_test


def test_killed_host_loses_no_acknowledged_window(tmp_path):
    result = run_crash_test(tmp_path, crash_count=2)
    assert (result.lost_count, result.is_contiguous) == (0, True)
    assert result.window_count > 4
