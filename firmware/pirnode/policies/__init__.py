"""Policies choose how each window is sent. See docs/guide/policies.md."""

from pirnode.policies.base import Policy
from pirnode.wire.session_config import SessionConfig


def create_policy(config: SessionConfig, user_policy: "type[Policy] | None") -> Policy | None:
    """Return the policy that `config` selects, or None if it is unavailable.

    Only the selected policy's module is imported, to save heap.
    """
    if not config.policy:
        return None
    if config.policy == "user":
        return user_policy(config) if user_policy else None
    if config.policy in ("adaptive", "rule"):
        from pirnode.policies import adaptive

        return adaptive.Adaptive(config) if config.policy == "adaptive" else adaptive.Rule(config)
    from pirnode.policies import paper

    return paper.POLICY_CLASSES[config.policy](config)
