"""Generates the cffi binding: C shims that build spans, and typed Python wrappers."""

import os
import sys

from cffi import FFI

from .declarations import (
    CORE_DIRECTORY,
    Prototype,
    generate_includes,
    list_headers,
    list_sources,
    parse_constants,
    parse_prototypes,
)

_PREAMBLE = '''"""Generated from the C headers when the package is built."""

from array import array as _array
from typing import Any

from pircore._item_types import check_item_type as _check_item_type
from pircore._native import ffi as _ffi, lib as _lib

_from_buffer = _ffi.from_buffer
_CHAR_ARRAY = _ffi.typeof("char[]")
'''

# For each item type, a condition that is false for the most common valid buffers, so that they
# skip the slower inspection through a memoryview.
_NEEDS_INSPECTION = {
    "uint8": "type({0}) is not bytearray and type({0}) is not bytes",
    "int16": "type({0}) is not _array or {0}.typecode != 'h'",
    "int32": "type({0}) is not _array or {0}.typecode != 'i'",
}


def _generate_shim_signature(prototype: Prototype) -> str:
    declarations = [
        f"char *{parameter.name}, uint32_t {parameter.name}_byte_count"
        if parameter.span
        else f"int32_t {parameter.name}"
        for parameter in prototype.parameters
    ]
    return f"int32_t call_{prototype.name}({', '.join(declarations) or 'void'})"


def _generate_shim(prototype: Prototype) -> str:
    """Return a C function that checks each buffer's alignment and calls `prototype` with spans."""
    statements, arguments = [], []
    for parameter in prototype.parameters:
        name = parameter.name
        if parameter.span is None:
            arguments.append(name)
            continue
        size = parameter.span.element_size
        statements.append(
            f"if ({name}_byte_count && (uintptr_t){name} % {size}) return PIR_INVALID_ARGUMENT;"
        )
        arguments.append(f"({parameter.c_type}){{(void *){name}, {name}_byte_count / {size}}}")
    statements.append(f"return pir_{prototype.name}({', '.join(arguments)});")
    return f"static {_generate_shim_signature(prototype)} {{ {' '.join(statements)} }}"


def _generate_wrapper(prototype: Prototype) -> str:
    """Return a Python function that checks item types, calls the shim and raises on an error."""
    function_name = prototype.name
    signature, body, arguments, error_fields = [], [], [], []
    for parameter in prototype.parameters:
        name, span = parameter.name, parameter.span
        if span is None:
            signature.append(f"{name}: int")
            arguments.append(name)
            error_fields.append(f"{name}={{{name}}}")
            continue
        signature.append(f"{name}: Any")
        arguments.append(f"{name}, len({name})")
        # A buffer may hold a key or samples, so the message gives only its length.
        error_fields.append(f"{name}=<{{len({name})}} bytes>")
        if span.item_type:
            body += [
                f"if {_NEEDS_INSPECTION[span.item_type].format(name)}:",
                f"    _check_item_type({name}, {span.item_type!r}, '{function_name}: {name}')",
            ]
        body.append(f"{name} = _from_buffer(_CHAR_ARRAY, {name}, {span.writable})")
    message = (
        f"{function_name}({', '.join(error_fields)}): an argument or a buffer's content is out of "
        f"range; see help(pircore.{function_name})"
    )
    return "\n    ".join(
        [
            f"def {function_name}({', '.join(signature)}) -> int:",
            repr(prototype.docstring),
            *body,
            f"_result: int = _lib.call_{function_name}({', '.join(arguments)})",
            "if _result == -0x80000000:",
            f"    raise ValueError(f{message!r})",
            "return _result",
        ]
    )


def write_wrappers() -> None:
    """Write pircore/_calls.py, which holds the constants and the Python wrappers."""
    constants = "\n".join(f"{name} = {value}" for name, value in parse_constants().items())
    sections = [_PREAMBLE, constants, *map(_generate_wrapper, parse_prototypes())]
    (CORE_DIRECTORY.parent / "_calls.py").write_text("\n\n".join(sections) + "\n")


def create_ffi_builder() -> FFI:
    """Return the cffi builder of the extension module pircore._native."""
    prototypes = parse_prototypes()
    ffi = FFI()
    ffi.cdef("\n".join(f"{_generate_shim_signature(prototype)};" for prototype in prototypes))
    ffi.set_source(
        "pircore._native",
        "\n".join([*generate_includes(), *map(_generate_shim, prototypes)]),
        sources=[os.path.relpath(source) for source in list_sources()],
        depends=[os.path.relpath(header) for header in list_headers()],
        include_dirs=[os.path.relpath(CORE_DIRECTORY)],
        extra_compile_args=["/std:c11"] if sys.platform == "win32" else ["-O3", "-Wall"],
    )
    return ffi
