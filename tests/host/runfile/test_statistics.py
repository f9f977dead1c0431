from contextlib import closing

from pirlink.runfile.writer import RunWriter


def test_window_without_on_time_rate_is_scored_with_last_rate():
    rows = [("on_time", 70, 71), ("late", 105, 105), ("on_time", None, 50), ("on_time", 55, 55)]
    with closing(RunWriter.create_temporary()) as writer:
        for index, (vitals_status, hr_bpm, reference_bpm) in enumerate(rows):
            columns = {"vitals": vitals_status, "hr_bpm": hr_bpm, "reference_bpm": reference_bpm}
            writer.update_window(index, columns | {"energy_j": 1.0})
        summary = writer.statistics.compute_summary()
    assert summary.hr_mae_bpm == (1 + 35 + 20 + 0) / 4
    assert summary.event_f1 == 0.5
