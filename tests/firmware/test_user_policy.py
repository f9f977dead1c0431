"""Errors in a user's policy are reported as errors of that policy."""

import pytest

import pirlink

POLICY_TEMPLATE = """
import sys
from pirnode.policies.base import Deliver, Policy, SendOnce

{module}

class UserPolicy(Policy):
    def choose(self, situation):
        plan = Deliver("plan")
        {choose}
        return plan

    def learn(self, reward):
        {learn}
"""


@pytest.mark.parametrize(
    ("location", "statement", "expected_message"),
    [
        ("choose", "plan = Deliver('a', spare=12.5)", "spare must be an integer .* not 12.5"),
        ("choose", "plan = Deliver('a', hold_above=0.8)", "hold_above must be an integer .* 0.8"),
        ("choose", "plan = SendOnce('a', 16 / 2)", "repair must be an integer .* not 8.0"),
        ("choose", "plan.spare = 1.5", "spare must be an integer .* not 1.5"),
        ("choose", "plan.spare = -60", "from 0 to 200, not -60"),
        ("choose", "plan = 0.5", "choose returned float"),
        ("choose", "raise GeneratorExit", "GeneratorExit"),
        ("module", "sys.exit(0)", "called sys.exit"),
        ("choose", "sys.exit()", "called sys.exit"),
        ("learn", "sys.exit('done')", "called sys.exit"),
    ],
)
def test_policy_error_names_its_cause(tmp_path, location, statement, expected_message):
    statements = {"module": "pass", "choose": "pass", "learn": "pass", location: statement}
    policy_path = tmp_path / "policy.py"
    policy_path.write_text(POLICY_TEMPLATE.format(**statements))
    settings = pirlink.Settings(policy=str(policy_path), windows=2, rhythm=False)
    with pytest.raises(pirlink.PirlinkError, match=expected_message):
        pirlink.run(settings, tmp_path / "run.db")
