"""Loads a user's policy under CPython, where it may use NumPy and import its sibling modules."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType

import numpy as np

from pirlink.errors import PolicyError
from pirlink.policies.executor import PolicyExecutor
from pirlink.policies.parameters import bind_parameters, inspect_signature
from pirlink.policies.policy_object import PolicyObject
from pirnode.policies.base import Policy
from pirnode.policies.guard import create_guarded_policy
from pirnode.wire.session_config import SessionConfig

# Loading may import a large library.
_LOAD_TIMEOUT_S = 30.0
_DEFAULT_CALL_TIMEOUT_S = 10.0
_MODULE_NAME = "user_policy"


@contextmanager
def open_policy(
    policy: str, source: str, parameters: Mapping[str, object], seed: int
) -> Iterator[type[Policy]]:
    """Yield a class for the node to instantiate, whose methods raise only PolicyError.

    Args:
        policy: The path of a policy file, "neuralucb", or a PolicyObject.
        source: The content of the policy file.
        parameters: The values of `--param`.
        seed: The seed of the policy's `rng`.
    """
    with _load_definition(policy, source) as (definition, executor):
        bound = bind_parameters(policy, inspect_signature(definition), parameters)
        timeout_s = getattr(definition, "timeout_s", _DEFAULT_CALL_TIMEOUT_S)

        def create_instance(config: SessionConfig) -> Policy:
            instance = object.__new__(definition) if isinstance(definition, type) else definition
            provided = {"config": config, "rng": np.random.default_rng(seed)}
            attributes = {name: provided[name] for name in provided if name not in vars(instance)}
            # Set before __init__, which may use them. This also works on a frozen dataclass.
            vars(instance).update(attributes | bound.attributes)
            if isinstance(definition, type):
                initialize: Callable[..., None] = definition.__init__
                initialize(instance, *[config] * bound.passes_config, **bound.arguments)
            return instance

        yield create_guarded_policy(
            create_instance, lambda function: executor.call_function(function, timeout_s)
        )


def list_parameter_names(policy: str, source: str) -> list[str]:
    """Return the names that `--param` can set. The arguments are those of `open_policy`."""
    with redirect_stdout(sys.stderr), _load_definition(policy, source) as (definition, _):
        return inspect_signature(definition).parameter_names


@contextmanager
def _load_definition(
    policy: str, source: str
) -> Iterator[tuple[type[Policy] | Policy, PolicyExecutor]]:
    with ExitStack() as stack:
        executor = stack.enter_context(closing(PolicyExecutor(policy)))
        if isinstance(policy, PolicyObject):
            yield policy.value, executor
        elif policy == "neuralucb":
            from pirlink.policies.neural_ucb import NeuralUcb

            yield NeuralUcb, executor
        else:
            path = Path(policy).absolute()
            module = stack.enter_context(_create_module(path))
            executor.call_function(
                lambda: exec(compile(source, path, "exec"), vars(module)), _LOAD_TIMEOUT_S
            )
            definition = getattr(module, "UserPolicy", None)
            if not (isinstance(definition, type) and issubclass(definition, Policy)):
                raise PolicyError(
                    f"The policy {policy} defines no class UserPolicy derived from Policy; add one."
                )
            yield definition, executor


@contextmanager
def _create_module(path: Path) -> Iterator[ModuleType]:
    """Yield an empty module for `path`, whose directory is importable until the context exits.

    Sibling modules are then unloaded, so that the next run sees their changes, and so that two
    policies can have siblings of the same name.
    """
    module = ModuleType(_MODULE_NAME)
    module.__file__ = str(path)
    loaded_packages = set(sys.modules)
    # The dataclass decorator looks up a class's module here.
    sys.modules[_MODULE_NAME] = module
    # Appended, so that a sibling cannot shadow a library that pirlink imports later.
    sys.path.append(str(path.parent))
    try:
        yield module
    finally:
        del sys.path[len(sys.path) - 1 - sys.path[::-1].index(str(path.parent))]
        for name in sys.modules.keys() - loaded_packages:
            package = name.partition(".")[0]
            file = Path(getattr(sys.modules[name], "__file__", None) or "")
            is_sibling = file.parent == path.parent or file.is_relative_to(path.parent / package)
            if is_sibling and package not in loaded_packages:
                del sys.modules[name]
