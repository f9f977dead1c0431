"""Generates dispatch.h for calls.c, and seed inputs recorded from loopback sessions."""

import struct
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import pircore
from pircore.bindings.declarations import (
    Prototype,
    generate_includes,
    list_headers,
    parse_prototypes,
)
from tools.fuzz import link

_FILL_OPCODE = 0xFF
_SLOT_COUNT = 32
_MAX_CALLS_PER_SEED = 24


def generate_dispatch_source() -> str:
    """Return a C function that reads the arguments for an opcode and calls that core function."""
    lines = generate_includes()
    lines.append("static void dispatch_call(fuzz_input *input, uint32_t opcode) {")
    for opcode, prototype in enumerate(parse_prototypes()):
        reads = (
            f"READ_SPAN({parameter.c_type}, {parameter.name}_)"
            if parameter.span
            else f"READ_INTEGER({parameter.name}_)"
            for parameter in prototype.parameters
        )
        arguments = ", ".join(f"{parameter.name}_" for parameter in prototype.parameters)
        lines.append(
            f"if (opcode == {opcode}) {{ {' '.join(reads)} pir_{prototype.name}({arguments}); }}"
        )
    return "\n".join([*lines, "}\n"])


class _CallRecorder:
    """Records the first calls of one header's functions in the input format of calls.c."""

    def __init__(self) -> None:
        self.script = bytearray()
        self._call_count = 0
        self._slots: dict[int, int] = {}
        self._contents: dict[int, bytes] = {}

    def wrap_function(self, opcode: int, prototype: Prototype) -> Callable[..., Any]:
        original = getattr(pircore, prototype.name)

        def record_call(*arguments: Any) -> Any:
            self._call_count += 1
            if self._call_count > _MAX_CALLS_PER_SEED:
                return original(*arguments)
            pairs = list(zip(prototype.parameters, arguments, strict=True))
            encoded_arguments = [
                self._encode_buffer(value) if parameter.span else struct.pack("<i", value)
                for parameter, value in pairs
            ]
            self.script += b"".join([bytes([opcode]), *encoded_arguments])
            result = original(*arguments)
            self._contents |= {
                self._slots[id(value)]: bytes(value) for parameter, value in pairs if parameter.span
            }
            return result

        return record_call

    def _encode_buffer(self, buffer: Any) -> bytes:
        """Return the buffer's slot index, after emitting a fill command if its contents changed."""
        slot = self._slots.setdefault(id(buffer), len(self._slots) % _SLOT_COUNT)
        contents = bytes(buffer)
        if self._contents.get(slot) != contents:
            prefix = contents.rstrip(b"\0")
            self.script += (
                struct.pack("<BBHH", _FILL_OPCODE, slot, len(contents), len(prefix)) + prefix
            )
        return bytes([slot])


def generate_seeds() -> list[bytes]:
    """Return one input for each header and session."""
    scripts = []
    for session in link.SESSIONS:
        recorders = {header.read_text(): _CallRecorder() for header in list_headers()}
        with ExitStack() as patches:
            for opcode, prototype in enumerate(parse_prototypes()):
                recorder = next(
                    candidate
                    for text, candidate in recorders.items()
                    if f"pir_{prototype.name}(" in text
                )
                patches.enter_context(
                    patch.object(pircore, prototype.name, recorder.wrap_function(opcode, prototype))
                )
            link.run_steps(session, ())
        scripts += [bytes(recorder.script) for recorder in recorders.values()]
    return scripts
