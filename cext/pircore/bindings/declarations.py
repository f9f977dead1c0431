"""Parses the functions and constants that the C headers export to Python.

In every function here, `node=True` restricts the result to the part of the core that runs on the
node: it excludes each header with the line `/* host only */`, and the source file of the same name.
"""

import re
from dataclasses import dataclass
from pathlib import Path

CORE_DIRECTORY = Path(__file__).resolve().parent.parent / "core"


@dataclass(frozen=True)
class Span:
    """The requirements that a span type of span.h imposes on a Python buffer.

    Attributes:
        item_type: "uint8", "int16" or "int32"; None accepts any item type.
        element_size: Bytes per element, which is also the required alignment.
        writable: Whether the C function may modify the buffer.
    """

    item_type: str | None
    element_size: int
    writable: bool


SPANS = {
    "pir_bytes": Span("uint8", 1, False),
    "pir_buffer": Span("uint8", 1, True),
    "pir_shorts": Span("int16", 2, False),
    "pir_short_buffer": Span("int16", 2, True),
    "pir_ints": Span("int32", 4, False),
    "pir_int_buffer": Span("int32", 4, True),
    "pir_raw_bytes": Span(None, 1, False),
    "pir_raw_buffer": Span(None, 1, True),
    "pir_raw_word_buffer": Span(None, 4, True),
}


@dataclass(frozen=True)
class Parameter:
    """A parameter of an exported function. `c_type` is int32_t or a key of SPANS."""

    name: str
    c_type: str

    @property
    def span(self) -> Span | None:
        """The span type, or None for an integer."""
        return None if self.c_type == "int32_t" else SPANS[self.c_type]


@dataclass(frozen=True)
class Prototype:
    """An exported function. `name` has no `pir_` prefix."""

    name: str
    docstring: str
    parameters: tuple[Parameter, ...]


_PROTOTYPE = re.compile(r"/\*((?:(?!\*/).)*)\*/\s*PIR_API int32_t pir_(\w+)\(([^)]*)\);", re.DOTALL)
_COMMENT_MARGIN = re.compile(r"^ \* ?", re.MULTILINE)
_CONSTANT = re.compile(r"^#define PIR_(\w+) (\d+)\b", re.MULTILINE)
_HOST_ONLY_MARKER = "/* host only */"


def list_headers(node: bool = False) -> list[Path]:
    """Return the paths of the core's headers, sorted."""
    return [
        header
        for header in sorted(CORE_DIRECTORY.rglob("*.h"))
        if not (node and _HOST_ONLY_MARKER in header.read_text().splitlines())
    ]


def list_sources(node: bool = False) -> list[Path]:
    """Return the paths of the core's C files, sorted."""
    excluded = {header.stem for header in set(list_headers()) - set(list_headers(node))}
    return [source for source in sorted(CORE_DIRECTORY.rglob("*.c")) if source.stem not in excluded]


def generate_includes(node: bool = False) -> list[str]:
    """Return an #include line for each header, relative to CORE_DIRECTORY."""
    return [
        f'#include "{header.relative_to(CORE_DIRECTORY).as_posix()}"'
        for header in list_headers(node)
    ]


def parse_prototypes(node: bool = False) -> list[Prototype]:
    """Return every `PIR_API` prototype that directly follows a comment."""
    prototypes = []
    for header in list_headers(node):
        for comment, name, parameter_list in _PROTOTYPE.findall(header.read_text()):
            declarations = [item.split() for item in parameter_list.split(",") if item != "void"]
            parameters = tuple(Parameter(identifier, c_type) for c_type, identifier in declarations)
            prototypes.append(Prototype(name, _COMMENT_MARGIN.sub("", comment).strip(), parameters))
    return prototypes


def parse_constants(node: bool = False) -> dict[str, int]:
    """Return the value of every `#define PIR_NAME <decimal>`, keyed by NAME."""
    return {
        name: int(value)
        for header in list_headers(node)
        for name, value in _CONSTANT.findall(header.read_text())
    }
