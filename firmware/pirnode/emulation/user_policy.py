"""Loads a user's policy from source text, and separates its errors from the firmware's."""

import io
import sys

from pirnode.policies.base import Policy
from pirnode.policies.guard import create_guarded_policy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


_FILE_NAME = "user_policy.py"


class UserPolicyError(Exception):
    """A user's policy failed to load, raised an exception or returned an invalid plan."""


def load_user_policy(source: str) -> "type[Policy]":
    """Execute `source` under MicroPython, and return its UserPolicy, guarded.

    Raises:
        UserPolicyError: `source` raises an exception, or does not define UserPolicy. The returned
            class's methods raise only this error too.
    """
    namespace: dict[str, object] = {"__name__": "user_policy"}
    _call_user_code(lambda: exec(compile(source, _FILE_NAME, "exec"), namespace))
    policy_class = namespace.get("UserPolicy")
    if not (isinstance(policy_class, type) and issubclass(policy_class, Policy)):
        raise UserPolicyError("it defines no class UserPolicy derived from Policy")
    return create_guarded_policy(policy_class, _call_user_code)


def _call_user_code(function: "Callable[[], Any]") -> "Any":
    """Call `function`, and convert whatever it raises, except Ctrl-C, to a UserPolicyError."""
    try:
        return function()
    except KeyboardInterrupt:
        raise
    except SystemExit as error:
        cause = "it called sys.exit, but a policy must return a plan"
        raise UserPolicyError(_format_line_number(error) + cause)
    except BaseException as error:
        raise UserPolicyError(f"{_format_line_number(error)}{type(error).__name__}: {error}")


def _format_line_number(error: BaseException) -> str:
    """Return "line N: " for the innermost frame in the policy's file, if there is one."""
    traceback = io.StringIO()
    # Only MicroPython has this function, and CPython's type checker also reads this module.
    getattr(sys, "print_exception")(error, traceback)  # noqa: B009
    _, marker, location = traceback.getvalue().rpartition(f'"{_FILE_NAME}", line ')
    return f"line {location.split()[0].rstrip(',')}: " if marker else ""
