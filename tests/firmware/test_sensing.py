"""The sensing controller's rules, and what the learner makes of its rewards."""

from unittest.mock import patch

import pytest

from pirnode.assessment import GOOD, LEAD_OFF, Assessment
from pirnode.policies.base import Policy, Situation
from pirnode.sensing import EMERGENCY_HOLD_WINDOWS, SensingController
from pirnode.window import PPG_FULL, PPG_LOW, PPG_OFF, Window
from pirnode.wire import session_config


class AlwaysOff(Policy):
    def choose_ppg_level(self, situation):
        return PPG_OFF


class ScriptedNode:
    """Feeds a controller with windows whose analysis the test dictates."""

    def __init__(self, policy_class=Policy, is_adaptive=True, low_uj=16_600, full_uj=17_400):
        fields = "adaptive", 0, 20, 20, 0, 0, 0, 1, 1, 150, 100, 20, is_adaptive, low_uj, full_uj
        self.config = session_config.SessionConfig(session_config.pack_config(*fields))
        self.policy, self.situation = policy_class(self.config), Situation(int)
        self.controller, self.window = SensingController(), Window()

    def submit_window(self, ppg_count=1000, battery_percent=100, **overrides):
        window, assessment = self.window, Assessment()
        window.ppg.count, window.ppg_level = ppg_count, PPG_FULL
        self.controller.mask_window(window)
        defaults = {"hr": 700, "state_ecg": GOOD, "sqi_ecg": 98, "confidence_ecg": 100}
        vars(assessment).update(defaults | {"confidence_ppg": 99} | overrides)
        if not window.ppg.count:
            assessment.confidence_ppg = 0
        self.situation.set_assessment(assessment, battery_percent)
        self.situation.set_board_status(window)
        return self.controller.select_level(window, self.situation, self.policy, self.config)

    def measure_duty(self, window_count=600, **overrides):
        return sum(self.submit_window(**overrides) > 0 for _ in range(window_count)) / window_count


def test_continuous_sensing_ignores_the_policy():
    assert ScriptedNode(AlwaysOff, is_adaptive=False).measure_duty(5) == 1


def test_no_policy_can_switch_the_ppg_off_during_or_after_an_emergency():
    node = ScriptedNode(AlwaysOff)
    levels = [node.submit_window(), node.submit_window(hr=1800, emergency=True)]
    levels += [node.submit_window() for _ in range(EMERGENCY_HOLD_WINDOWS)]
    assert levels == [PPG_OFF, *[PPG_FULL] * EMERGENCY_HOLD_WINDOWS, PPG_OFF]


def test_ppg_starts_when_the_ecg_fails():
    node = ScriptedNode(AlwaysOff)
    assert node.submit_window() == PPG_OFF
    assert node.submit_window(hr=0, state_ecg=LEAD_OFF, confidence_ecg=0) > PPG_OFF
    assert node.window.ppg.count == 0


def test_ppg_that_is_not_fitted_is_never_reported_as_off():
    assert ScriptedNode(AlwaysOff).submit_window(ppg_count=0) == PPG_FULL


def test_clean_ecg_needs_only_rare_cross_checks():
    assert 0.005 < ScriptedNode().measure_duty() < 0.05


@pytest.mark.parametrize(
    "overrides", [{"hr": 1400}, {"confidence_ecg": 70}], ids=["extreme rate", "doubtful ECG"]
)
def test_duty_rises_with_the_value_of_the_ppg(overrides):
    assert ScriptedNode().measure_duty(**overrides) > 2 * ScriptedNode().measure_duty()


def test_duty_falls_with_the_battery():
    full, empty = (
        ScriptedNode().measure_duty(confidence_ecg=88, battery_percent=percent)
        for percent in (100, 5)
    )
    assert empty < full / 2


def test_learner_stops_using_a_ppg_that_gives_no_rate():
    node = ScriptedNode()
    assert node.measure_duty(5, confidence_ecg=70, confidence_ppg=0) == 1
    node.measure_duty(200, confidence_ecg=70, confidence_ppg=0)
    assert node.measure_duty(200, confidence_ecg=70, confidence_ppg=0) < 0.2


def test_learner_prefers_a_low_level_that_is_much_cheaper():
    node = ScriptedNode(low_uj=3000, full_uj=17_400)
    levels = [node.submit_window(confidence_ecg=90) for _ in range(100)]
    assert levels.count(PPG_LOW) > 80


def test_ppg_keeps_running_until_the_learner_can_be_allocated():
    node = ScriptedNode()
    with patch("pirnode.policies.sensing_learner.Bandit", side_effect=MemoryError):
        assert node.submit_window() == PPG_FULL
    assert node.submit_window() == PPG_OFF
