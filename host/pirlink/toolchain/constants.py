"""Inlines the firmware's constants. Every other name, and every line number, is unchanged.

MicroPython's `const` works only within a module. Elsewhere a constant costs a dictionary entry in
each module that imports it, and a lookup at each use. A constant is a module-level name in upper
case, bound once, to an integer expression or a string.
"""

import ast
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from pirlink.toolchain.sources import get_module_name

Constants = dict[str, int | str]
# A node, and the source text that replaces it.
_Edit = tuple[ast.stmt | ast.expr, str]
_CONSTANT_NAME = re.compile(r"_?[A-Z][A-Z0-9_]*")


def inline_constants(
    sources: Mapping[str, str], native_constants: Mapping[str, int], other_sources: Iterable[str]
) -> tuple[dict[str, str], set[str]]:
    """Replace each use of a constant by its value, and remove the definitions that become unused.

    Args:
        sources: The firmware's modules, by path.
        native_constants: The constants of `pircore`.
        other_sources: Code that is not rewritten. A constant that it mentions stays defined.

    Returns:
        The rewritten sources by path, and the names that are still looked up at run time.
    """
    program = _Program(sources, native_constants)
    used_names = {word for text in other_sources for word in re.findall(r"\w+", text)}
    edits = {name: list(module.inline_uses(used_names)) for name, module in program.modules.items()}
    rewritten = {}
    for path, source in sources.items():
        name = get_module_name(path)
        removals = program.modules[name].remove_definitions(used_names)
        rewritten[path] = _apply_edits(source, [*edits[name], *removals])
    return rewritten, used_names


class _Program:
    def __init__(self, sources: Mapping[str, str], native_constants: Mapping[str, int]) -> None:
        trees = {get_module_name(path): ast.parse(text) for path, text in sources.items()}
        self.assigned_attributes = {
            node.attr
            for tree in trees.values()
            for node in ast.walk(tree)
            if isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load)
        }
        self._constants: dict[str, Constants] = {"pircore": dict(native_constants)}
        self.modules = {name: _Module(self, tree) for name, tree in trees.items()}
        for name in trees:
            self.get_constants(name)

    def get_constants(self, module_name: str) -> Constants:
        if module_name not in self._constants and module_name in self.modules:
            module = self.modules[module_name]
            # Stored before it is filled, so that a circular import terminates.
            self._constants[module_name] = module.constants
            module.find_constants()
        return self._constants.get(module_name, {})


class _Module:
    def __init__(self, program: _Program, tree: ast.Module) -> None:
        self.constants: Constants = {}
        self._program = program
        self._tree = tree
        self._binding_counts = Counter(_iter_bindings(tree))
        # The dotted name behind each imported name that no scope rebinds.
        self._imports: dict[str, str] = {}
        self._definitions: dict[ast.stmt, str] = {}

    def find_constants(self) -> None:
        for statement in self._tree.body:
            match statement:
                case ast.Import() | ast.ImportFrom():
                    self._add_imports(statement)
                case (
                    ast.Assign(targets=[ast.Name(id=name)], value=value)
                    | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
                ):
                    if self._add_constant(name, self._evaluate_expression(value)):
                        self._definitions[statement] = name

    def inline_uses(self, used_names: set[str]) -> Iterator[_Edit]:
        """Yield an edit for each constant expression, and add other names to `used_names`."""
        pending: list[ast.AST] = [node for node in self._tree.body if node not in self._definitions]
        while pending:
            node = pending.pop()
            if isinstance(node, ast.JoinedStr):
                # Python 3.11 has no reliable positions within an f-string.
                used_names.update(re.findall(r"\w+", ast.unparse(node)))
            elif isinstance(node, ast.Constant):
                # The string may be an argument of `getattr`.
                used_names.add(str(node.value))
            elif (
                isinstance(node, ast.expr)
                and (value := self._evaluate_expression(node)) is not None
            ):
                yield node, repr(value)
            else:
                if isinstance(node, ast.Name | ast.Attribute):
                    used_names.add(node.id if isinstance(node, ast.Name) else node.attr)
                elif isinstance(node, ast.alias) and node.asname:
                    used_names.add(node.name)
                pending += ast.iter_child_nodes(node)

    def remove_definitions(self, used_names: set[str]) -> Iterator[_Edit]:
        """Yield edits that remove the assignments and imports of constants not in `used_names`."""
        unused_names = {*self.constants, "const"} - used_names
        for statement in self._tree.body:
            if name := self._definitions.get(statement):
                assignment = f"{name} = {self.constants[name]!r}"
                yield statement, "pass" if name in unused_names else assignment
            elif isinstance(statement, ast.ImportFrom):
                aliases = [alias for alias in statement.names if alias.name not in unused_names]
                reduced = ast.ImportFrom(statement.module, aliases, statement.level)
                yield statement, ast.unparse(reduced) if aliases else "pass"

    def _add_imports(self, statement: ast.Import | ast.ImportFrom) -> None:
        for alias in statement.names:
            name = alias.asname or alias.name
            parent = statement.module if isinstance(statement, ast.ImportFrom) else None
            if parent and _CONSTANT_NAME.fullmatch(alias.name):
                self._add_constant(name, self._program.get_constants(parent).get(alias.name))
            elif self._binding_counts[name] == 1:
                self._imports[name] = f"{parent}.{alias.name}" if parent else alias.name

    def _add_constant(self, name: str, value: int | str | None) -> bool:
        is_fixed = self._binding_counts[name] == 1 and name not in self._program.assigned_attributes
        if is_fixed and value is not None and _CONSTANT_NAME.fullmatch(name):
            self.constants[name] = value
        return name in self.constants

    def _evaluate_expression(self, node: ast.expr) -> int | str | None:
        """Return the value of `node`, or None if it is not constant."""
        match node:
            case ast.Constant(value=int() | str() as value):
                return value
            case ast.Name(id=name):
                return self.constants.get(name)
            case ast.Attribute(value=ast.Name(id=name), attr=attribute) if name in self._imports:
                return self._program.get_constants(self._imports[name]).get(attribute)
            case ast.Call(func=ast.Name(id="const"), args=[argument]):
                return self._evaluate_expression(argument)
            case ast.UnaryOp(op=unary_operator, operand=operand):
                if isinstance(number := self._evaluate_expression(operand), int):
                    return _evaluate_operation(ast.UnaryOp(unary_operator, ast.Constant(number)))
            case ast.BinOp(left=left, op=operator, right=right):
                first, second = self._evaluate_expression(left), self._evaluate_expression(right)
                if isinstance(first, int) and isinstance(second, int):
                    operation = ast.BinOp(ast.Constant(first), operator, ast.Constant(second))
                    return _evaluate_operation(operation)
        return None


def _evaluate_operation(node: ast.expr) -> int | None:
    try:
        value = eval(compile(ast.fix_missing_locations(ast.Expression(node)), "<constant>", "eval"))
    except (ArithmeticError, ValueError):
        return None
    return value if isinstance(value, int) else None


def _iter_bindings(tree: ast.Module) -> Iterator[str]:
    """Yield a name each time that any scope of `tree` binds it."""
    for node in ast.walk(tree):
        match node:
            case (
                ast.Name(id=name, ctx=ast.Store() | ast.Del())
                | ast.arg(arg=name)
                | ast.ExceptHandler(name=str(name))
                | ast.FunctionDef(name=name)
                | ast.ClassDef(name=name)
            ):
                yield name
            case ast.alias():
                yield node.asname or node.name.partition(".")[0]


def _apply_edits(source: str, edits: list[_Edit]) -> str:
    """Apply non-overlapping `edits`, padding each to the number of lines that it replaces."""
    # The AST's columns count UTF-8 bytes.
    text = bytearray(source.encode())
    line_offsets = [0, 0, *itertools.accumulate(map(len, text.splitlines(keepends=True)))]
    edits.sort(key=lambda edit: (edit[0].lineno, edit[0].col_offset), reverse=True)
    for node, replacement in edits:
        assert node.end_lineno is not None and node.end_col_offset is not None
        padded = replacement + "\n" * (node.end_lineno - node.lineno)
        start = line_offsets[node.lineno] + node.col_offset
        end = line_offsets[node.end_lineno] + node.end_col_offset
        text[start:end] = (f"({padded})" if isinstance(node, ast.expr) else padded).encode()
    return text.decode()
