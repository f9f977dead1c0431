"""Runs the user's policy on a board, and replaces it with the default policy if it fails."""

from pirboards import recovery
from pirnode.policies.adaptive import Adaptive
from pirnode.policies.base import Policy
from pirnode.policies.guard import create_guarded_policy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from pirnode.policies.base import Deliver, SendOnce, Situation
    from pirnode.wire.session_config import SessionConfig


def _call_user_code(function: "Callable[[], Any]") -> "Any":
    """Return the result of `function`, or record whatever it raises and return None."""
    try:
        return function()
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        recovery.record_failure(recovery.POLICY_CAUSE, error)
        return None


def _call_learn(policy: Policy, reward: int) -> bool:
    policy.learn(reward)
    return True


def load_guarded_policy(is_safe_mode: bool) -> "type[Policy]":
    """Return a policy class that cannot fail. In safe mode the user's code is not run at all."""
    recovery.enter_step("policy")
    user_class = None
    if not is_safe_mode:
        user_class = _call_user_code(lambda: __import__("user_policy").UserPolicy)
    if user_class is None:
        return Adaptive
    validated_class = create_guarded_policy(user_class, lambda function: function())

    class FallbackPolicy(Policy):
        def __init__(self, config: "SessionConfig") -> None:
            self.config = config
            self._user_policy: Policy | None = _call_user_code(lambda: validated_class(config))
            self._default_policy = Adaptive(config)
            self._has_default_chosen = False

        def choose(self, situation: "Situation") -> "SendOnce | Deliver":
            if policy := self._user_policy:
                plan: SendOnce | Deliver | None = _call_user_code(lambda: policy.choose(situation))
                if plan:
                    return plan
                self._user_policy = None
            self._has_default_chosen = True
            return self._default_policy.choose(situation)

        def choose_ppg_level(self, situation: "Situation") -> "int | None":
            if policy := self._user_policy:
                # The tuple distinguishes a result of None from a failure.
                if result := _call_user_code(lambda: (policy.choose_ppg_level(situation),)):
                    level: int | None = result[0]
                    return level
                self._user_policy = None
            return self._default_policy.choose_ppg_level(situation)

        def learn(self, reward: int) -> None:
            if policy := self._user_policy:
                if not _call_user_code(lambda: _call_learn(policy, reward)):
                    self._user_policy = None
            elif self._has_default_chosen:
                self._default_policy.learn(reward)

    return FallbackPolicy
