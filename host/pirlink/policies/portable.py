"""Checks that a policy file can run under MicroPython, and appends its parameters to it."""

import ast
from collections.abc import Iterator, Mapping
from pathlib import Path

from pirlink.errors import PolicyError
from pirlink.policies.parameters import BoundParameters, PolicySignature, bind_parameters

MAX_POLICY_BYTES = 16384
# The modules of MicroPython's nRF52840 images, and the firmware's own.
_AVAILABLE_MODULES = frozenset(
    """array asyncio binascii ble board builtins collections deflate errno gc hashlib heapq io json
    machine math micropython nrf os pirboards pircore pirnode platform random re select struct sys
    time ubluepy uctypes vfs""".split()  # noqa: SIM905
)
_HINT = "a board, --device micropython and --device qemu run one file of MicroPython"


def render_portable_source(policy: str, source: str, parameters: Mapping[str, object]) -> str:
    """Return `source` with code that applies `parameters`. Its line numbers are unchanged.

    The file is analyzed without being executed, since it may import modules of MicroPython.

    Args:
        policy: The path of the policy file, for messages.
        source: Its content.
        parameters: The values of `--param`.

    Raises:
        PolicyError: The file is too large, is invalid, or uses a feature that a board lacks.
    """
    if (size := len(source.encode())) > MAX_POLICY_BYTES:
        raise PolicyError(
            f"The policy {policy} has {size:,} bytes; {_HINT}, of at most {MAX_POLICY_BYTES:,}."
        )
    tree = _parse_source(policy, source)
    for line_number, feature in _find_unsupported_features(tree):
        raise PolicyError(f"{Path(policy).name}, line {line_number} uses {feature}; {_HINT}.")
    bound = bind_parameters(policy, read_signature(policy, source), parameters)
    uses_rng = any(
        isinstance(node, ast.Attribute) and node.attr == "rng" for node in ast.walk(tree)
    )
    if bound.passes_config and not parameters and not uses_rng:
        return source
    return f"{source}\n{_render_constructor(bound, uses_rng)}"


def _parse_source(policy: str, source: str) -> ast.Module:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError) as error:
        raise PolicyError(
            f"The policy {policy} failed in {Path(policy).name}, line "
            f"{getattr(error, 'lineno', 1)} (SyntaxError: {getattr(error, 'msg', error)}); "
            "correct it."
        ) from error


def _find_unsupported_features(node: ast.AST) -> Iterator[tuple[int, str]]:
    children = list(ast.iter_child_nodes(node))
    modules = []
    match node:
        case ast.Import():
            modules = [alias.name for alias in node.names]
        case ast.ImportFrom():
            modules = ["." * node.level + (node.module or "")]
        case ast.Match():
            yield node.lineno, "a match statement"
        case ast.If(test=ast.Name(id="TYPE_CHECKING")):
            children = [*node.orelse]
        case ast.Try(handlers=[_, *_]):
            # The policy may handle the ImportError itself.
            children = [child for child in children if child not in node.body]
    for module in modules:
        package = module.partition(".")[0]
        # MicroPython also accepts its built-in modules with the prefix "u".
        if _AVAILABLE_MODULES.isdisjoint({package, package.removeprefix("u")}):
            yield getattr(node, "lineno", 1), f"the module {module}"
    for child in children:
        yield from _find_unsupported_features(child)


def read_signature(policy: str, source: str) -> PolicySignature:
    """Return the signature of UserPolicy, following its base classes within the file."""
    tree = _parse_source(policy, source)
    classes = {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}
    arguments: dict[str, bool] | None = None
    attributes: list[str] = []
    pending = ["UserPolicy"]
    while pending:
        if (definition := classes.pop(pending.pop(0), None)) is None:
            continue
        pending += [ast.unparse(base) for base in definition.bases]
        for statement in definition.body:
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(ast.Name(id=name)):
                    attributes.append(name)
                case ast.FunctionDef(name="__init__", args=declared) if arguments is None:
                    positional = [argument.arg for argument in declared.args]
                    required = positional[: len(positional) - len(declared.defaults)]
                    names = [*positional[1:], *(argument.arg for argument in declared.kwonlyargs)]
                    arguments = {name: name not in required for name in names}
    return PolicySignature({"config": True} if arguments is None else arguments, tuple(attributes))


def _render_constructor(bound: BoundParameters, uses_rng: bool) -> str:
    """Return code that adapts UserPolicy.__init__ to the node's call, `UserPolicy(config)`."""
    arguments = ["self", *["config"] * bound.passes_config]
    arguments += [f"{name}={value!r}" for name, value in bound.arguments.items()]
    statements = ["self.config = config"]
    if uses_rng:
        statements += ["import random", "random.seed(config.seed)", "self.rng = random"]
    statements += [f"self.{name} = {value!r}" for name, value in bound.attributes.items()]
    statements.append(f"initialize({', '.join(arguments)})")
    body = "".join(f"    {statement}\n" for statement in statements)
    return (
        f"def _apply_parameters(self, config, initialize=UserPolicy.__init__):\n{body}"
        "UserPolicy.__init__ = _apply_parameters\n"
    )
