"""A policy that is given from Python as a class or an instance, instead of as a file."""

import hashlib
import pickle
from typing import Self

from pirlink.errors import PolicyError
from pirnode.policies.base import Policy


class PolicyObject(str):
    """The name of a policy, together with its class or instance.

    `Settings` and `compare` wrap a class or an instance in this automatically. Create one yourself
    to choose the name under which results appear.

    Args:
        value: A subclass of `pirnode.policies.base.Policy`, or an instance of one.
        name: By default the class's name.
    """

    value: type[Policy] | Policy

    def __new__(cls, value: type[Policy] | Policy, name: str | None = None) -> Self:
        policy_class = value if isinstance(value, type) else type(value)
        if not issubclass(policy_class, Policy):
            raise PolicyError(
                f"The policy {policy_class.__name__} must derive from pirnode.policies.base.Policy."
            )
        instance = super().__new__(cls, name or policy_class.__name__)
        instance.value = value
        return instance

    def __reduce__(self) -> tuple[object, ...]:
        return _unpickle_policy, (self._pickle_value(), str(self))

    def compute_digest(self) -> str:
        """Return a SHA-256 digest of the class and of the instance's state."""
        return hashlib.sha256(self._pickle_value()).hexdigest()

    def create_copy(self) -> "PolicyObject":
        """Return a copy whose instance shares no state with this one."""
        if isinstance(self.value, type):
            return self
        return _unpickle_policy(self._pickle_value(), str(self))

    def _pickle_value(self) -> bytes:
        # Imported here, since a run needs it only to copy an instance.
        import cloudpickle

        try:
            return bytes(cloudpickle.dumps(self.value))
        except (pickle.PicklingError, TypeError) as error:
            raise PolicyError(
                f"The policy {self} cannot be copied for each trial ({error}); pass its class "
                "instead, and create such attributes in __init__."
            ) from error


def _unpickle_policy(pickled_value: bytes, name: str) -> PolicyObject:
    return PolicyObject(pickle.loads(pickled_value), name)
