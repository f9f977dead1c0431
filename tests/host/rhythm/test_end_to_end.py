import pirlink


def run_and_read_windows(tmp_path, source, **settings):
    pirlink.run(pirlink.Settings(str(source), **settings), tmp_path / "run.db")
    with pirlink.Run(tmp_path / "run.db") as run:
        return run.windows()


def test_every_received_synthetic_window_is_classified(tmp_path):
    windows = run_and_read_windows(tmp_path, "synthetic", windows=120)
    assert (windows.waveform == "late").any()
    received = windows[windows.waveform.isin(["on_time", "late"])]
    assert received.rhythm.notna().all()
    classified = received[received.deferred == 0]
    assert len(classified) > 0.8 * len(received)
    expected_rhythms = [
        "bradycardia" if bpm < 60 else "tachycardia" if bpm > 100 else "regular"
        for bpm in classified.reference_bpm
    ]
    assert (classified.rhythm == expected_rhythms).mean() > 0.97


def test_recorded_af_is_detected_from_ppg_only(tmp_path, dataset_directory):
    record = min((dataset_directory / "mimic_perform_af").glob("mimic_perform_af_*.hea"))
    windows = run_and_read_windows(tmp_path, record, ecg="none", windows=40)
    assert (windows.rhythm == "af").mean() > 0.9
