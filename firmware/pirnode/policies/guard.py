"""Wraps a user's policy, on every device."""

from pirnode.policies.ablation import hide_features
from pirnode.policies.base import Deliver, Policy, SendOnce, Situation

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from pirnode.wire.session_config import SessionConfig


def create_guarded_policy(
    create_instance: "Callable[[SessionConfig], Policy]",
    call_user_code: "Callable[[Callable[[], Any]], Any]",
) -> "type[Policy]":
    """Return a policy class that validates a user's plans, and applies ablations to its inputs.

    Args:
        create_instance: Constructs the user's policy.
        call_user_code: Calls a function that runs the user's code, and handles its exceptions.
    """

    class GuardedPolicy(Policy):
        def __init__(self, config: "SessionConfig") -> None:
            self.config = config
            self._policy: Policy = call_user_code(lambda: create_instance(config))

        def choose(self, situation: Situation) -> "SendOnce | Deliver":
            visible = hide_features(situation, self.config.flags)
            plan: SendOnce | Deliver = call_user_code(
                lambda: _copy_plan(self._policy.choose(visible))
            )
            return plan

        def choose_ppg_level(self, situation: Situation) -> "int | None":
            visible = hide_features(situation, self.config.flags)
            level: int | None = call_user_code(
                lambda: _check_ppg_level(self._policy.choose_ppg_level(visible))
            )
            return level

        def learn(self, reward: int) -> None:
            call_user_code(lambda: self._policy.learn(reward))

    return GuardedPolicy


def _check_ppg_level(level: "int | None") -> "int | None":
    if level not in (None, 0, 1, 2):
        raise ValueError(f"choose_ppg_level returned {level!r}, not 0, 1, 2 or None")
    return None if level is None else int(level)


def _copy_plan(plan: object) -> "SendOnce | Deliver":
    """Construct `plan` again, which validates attributes assigned after its construction."""
    if isinstance(plan, SendOnce):
        return SendOnce(str(plan.name), plan.repair, bool(plan.edge))
    if isinstance(plan, Deliver):
        return Deliver(str(plan.name), plan.spare, plan.hold_above, bool(plan.waveform))
    raise TypeError(f"choose returned {type(plan).__name__}, not a SendOnce or a Deliver")
