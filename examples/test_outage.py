from pathlib import Path

POLICY = Path(__file__).with_name("policy.py")


def test_policy_loses_no_sample_through_outage(pirlink_board):
    pirlink_board.schedule_outage(start_s=20, duration_s=60)
    pirlink_board.run(policy=POLICY, windows=12)
    assert pirlink_board.count_missing_samples("ecg") == 0
    assert pirlink_board.count_missing_samples("ppg") == 0
