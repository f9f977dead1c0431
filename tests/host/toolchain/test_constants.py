import ast

from pircore.bindings.declarations import parse_constants
from pirlink.toolchain.constants import inline_constants
from pirlink.toolchain.sources import collect_sources, sort_imports

LIMITS = """\
from micropython import const
LOW = const(
    -3
)
HIGH: int = LOW + 10  # ±
KEPT = HIGH * 2
CHANGED = 1
"""
USER = """\
import pircore
from package import limits
from package.limits import (
    HIGH,
    LOW,
)
limits.CHANGED = 2
def compute(value):
    return "±", LOW ** 2, value - (HIGH
        + pircore.SIZE), limits.CHANGED, f"{HIGH}"
def shadow(limits):
    return limits.LOW
"""


def inline_example(*other_sources):
    sources = {"package/limits.py": LIMITS, "user.py": USER}
    return inline_constants(sources, {"SIZE": 100}, other_sources)[0]


def list_definitions(source):
    nodes = ast.walk(ast.parse(source))
    return [(n.name, n.lineno, n.end_lineno) for n in nodes if isinstance(n, ast.FunctionDef)]


def test_constants_are_inlined_only_where_they_are_fixed():
    returned = [
        node
        for node in ast.walk(ast.parse(inline_example()["user.py"]))
        if isinstance(node, ast.Return)
    ]
    assert list(map(ast.unparse, returned)) == [
        "return ('±', 9, value - 107, limits.CHANGED, f'{HIGH}')",
        "return limits.LOW",
    ]


def test_constant_stays_defined_while_other_code_mentions_it():
    for other_source, expected in ("", None), ("print(limits.KEPT)", 14):
        namespace = {}
        exec(inline_example(other_source)["package/limits.py"], namespace)
        assert (namespace.get("KEPT"), namespace["HIGH"], namespace["LOW"]) == (expected, 7, -3)


def test_firmware_keeps_every_function_name_and_line_number():
    sources = collect_sources(["import pirboards.startup"], {})
    rewritten = inline_constants(sources, parse_constants(node=True), [])[0]
    assert rewritten != sources
    for path, source in sources.items():
        assert list_definitions(rewritten[path]) == list_definitions(source), path


def test_modules_are_preloaded_after_their_dependencies():
    sources = {
        "a.py": "import b, c\ndef f():\n import d",
        "b.py": "import c",
        "c.py": "",
        "d.py": "",
    }
    assert sort_imports(["a"], sources) == ["c", "b", "a"]
