"""Finds the firmware's modules that a program needs, in a checkout or an installed wheel."""

import ast
import contextlib
import functools
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import pirboards
import pirnode

BOARDS_DIRECTORY = Path(pirboards.__path__[0])
_PACKAGES = {"pirboards": BOARDS_DIRECTORY, "pirnode": Path(pirnode.__path__[0])}


def get_module_name(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def iter_imports(node: ast.AST) -> Iterator[str]:
    """Yield every dotted name that `node` may import at run time, each after its parents."""
    names: list[str] = []
    children = list(ast.iter_child_nodes(node))
    match node:
        case ast.Import():
            names = [alias.name for alias in node.names]
        case ast.ImportFrom(level=0):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        case ast.If(test=ast.Name(id="TYPE_CHECKING")):
            children = [*node.orelse]
    for parts in (name.split(".") for name in names):
        yield from (".".join(parts[: end + 1]) for end in range(len(parts)))
    for child in children:
        if not isinstance(child, ast.expr):
            yield from iter_imports(child)


@functools.lru_cache(maxsize=512)
def _parse_imports(text: str) -> tuple[str, ...]:
    return tuple(iter_imports(ast.parse(text)))


def list_entry_imports(entry_sources: Iterable[str]) -> list[str]:
    """Return the dotted names that `entry_sources` import."""
    names: list[str] = []
    for text in entry_sources:
        # A syntax error in a user's code is reported when that code is compiled.
        with contextlib.suppress(SyntaxError):
            names += _parse_imports(text)
    return names


def collect_sources(entry_sources: Iterable[str], overrides: Mapping[str, str]) -> dict[str, str]:
    """Return, by path, the firmware sources that `entry_sources` import transitively."""
    sources: dict[str, str] = {}
    pending = list_entry_imports(entry_sources)
    while pending:
        package, *inner = parts = pending.pop().split(".")
        if package not in _PACKAGES:
            continue
        stem = _PACKAGES[package].joinpath(*inner)
        suffix = "/__init__.py" if stem.is_dir() else ".py"
        path, file = "/".join(parts) + suffix, Path(f"{stem}{suffix}")
        # On a case-insensitive file system, the class name Node would match node.py.
        if path not in sources and path.islower() and file.is_file():
            sources[path] = (
                overrides[path] if path in overrides else file.read_text(encoding="utf-8")
            )
            pending += _parse_imports(sources[path])
    return dict(sorted(sources.items()))


def sort_imports(module_names: Iterable[str], sources: Mapping[str, str]) -> list[str]:
    """Return the modules that importing `module_names` loads, each after its dependencies."""
    unvisited = {get_module_name(path): text for path, text in sources.items()}
    order: list[str] = []

    def visit_module(name: str) -> None:
        if name in unvisited:
            for statement in ast.parse(unvisited.pop(name)).body:
                if isinstance(statement, ast.Import | ast.ImportFrom):
                    for dependency in iter_imports(statement):
                        visit_module(dependency)
            order.append(name)

    for module_name in module_names:
        visit_module(module_name)
    return order
