"""Binds the values of `--param` to a policy's constructor arguments and class attributes."""

import ast
import inspect
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from pirlink.errors import SettingsError
from pirnode.policies.base import Policy

# pirlink sets these on every policy.
_RESERVED_NAMES = ("config", "rng")


class PolicySignature(NamedTuple):
    """What a policy class accepts.

    Attributes:
        arguments: For each argument of `__init__` after `self`, whether it has a default.
        attributes: The public class attributes that are not methods.
    """

    arguments: dict[str, bool]
    attributes: tuple[str, ...]

    @property
    def parameter_names(self) -> list[str]:
        names = dict.fromkeys([*self.arguments, *self.attributes])
        return [name for name in names if name not in _RESERVED_NAMES and name[0] != "_"]


class BoundParameters(NamedTuple):
    """How to construct a policy. With `passes_config`, the session's configuration comes first."""

    passes_config: bool
    arguments: dict[str, object]
    attributes: dict[str, object]


def parse_assignments(assignments: Iterable[str]) -> dict[str, object]:
    """Parse NAME=VALUE pairs. A value is a Python literal, true or false, or otherwise a string."""
    parameters: dict[str, object] = {}
    for assignment in assignments:
        name, separator, text = (part.strip() for part in assignment.partition("="))
        if not separator or not name.isidentifier():
            raise SettingsError(f"--param must be NAME=VALUE, not {assignment!r}.")
        parameters[name] = {"true": True, "false": False}.get(text, text)
        with suppress(ValueError, SyntaxError):
            parameters[name] = ast.literal_eval(text)
    return parameters


def inspect_signature(policy: type[Policy] | Policy) -> PolicySignature:
    """Return the signature of a class, or of an instance, which has only attributes."""
    attributes = tuple(
        name for name, value in inspect.getmembers_static(policy) if not hasattr(value, "__get__")
    )
    if not isinstance(policy, type):
        return PolicySignature({}, attributes)
    arguments = {
        name: argument.default is not argument.empty
        for name, argument in inspect.signature(policy).parameters.items()
        if argument.kind not in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD)
    }
    return PolicySignature(arguments, attributes)


def bind_parameters(
    policy_name: str, signature: PolicySignature, parameters: Mapping[str, object]
) -> BoundParameters:
    """Split `parameters` into constructor arguments and attributes.

    The first argument receives the session's configuration if it is named `config`, or if it has
    neither a default nor a value in `parameters`.

    Raises:
        SettingsError: The policy has no such parameter.
    """
    check_parameter_names(policy_name, parameters, signature.parameter_names)
    first_name, has_default = next(iter(signature.arguments.items()), ("", True))
    return BoundParameters(
        passes_config=first_name == "config" or not (has_default or first_name in parameters),
        arguments={name: parameters[name] for name in parameters if name in signature.arguments},
        attributes={
            name: parameters[name] for name in parameters if name not in signature.arguments
        },
    )


def check_parameter_names(
    policy_name: str, names: Iterable[str], valid_names: Collection[str]
) -> None:
    for name in names:
        if name not in valid_names:
            hint = f"use {', '.join(valid_names)}" if valid_names else "it has none"
            raise SettingsError(f"--param {name} is not a parameter of {policy_name}; {hint}.")
