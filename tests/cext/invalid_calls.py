"""Calls the C core with invalid arguments, under CPython or MicroPython. See test_bindings.py."""

import builtins
import json
import struct
from array import array
from binascii import a2b_base64

import pircore

GUARD = b"\xa5" * 64
TYPECODES = "BhHiIqfd"
ARGUMENT_ERRORS = (
    ValueError,
    TypeError,
    OverflowError,
    getattr(builtins, "BufferError", TypeError),
)


def call_with_argument(case, index, value):
    """Make the valid call of `case`, with argument `index` replaced by `value`."""
    name, valid_arguments, typecodes = case
    arguments = [
        argument if isinstance(argument, int) else array(typecodes[position], argument)
        for position, argument in enumerate(valid_arguments)
    ]
    arguments[index] = value
    try:
        getattr(pircore, name)(*arguments)
    except ARGUMENT_ERRORS:
        return "rejected"
    return "accepted"


def call_with_guards(case, index, content, typecode, offset=0):
    """Pass the whole items of `content` between two guard regions, and check the regions."""
    item_bytes = struct.calcsize(typecode)
    content = content[: len(content) // item_bytes * item_bytes]
    memory = array(typecode, bytes(offset) + GUARD + content + GUARD)
    start = offset + len(GUARD)
    end = start + len(content)
    view = memoryview(memory)[start // item_bytes : end // item_bytes]
    result = call_with_argument(case, index, view)
    after = bytes(memory)
    return result if after[offset:start] == GUARD and after[end:] == GUARD else "overrun"


def run_invalid_calls(cases_path):
    """Yield [function name, argument index, {invalid input: result}] for every argument.

    Each line of `cases_path` holds a function name, valid arguments and their array typecodes.
    """
    with open(cases_path) as file:
        for line in file:
            name, arguments, typecodes = json.loads(line)
            arguments = [a if isinstance(a, int) else a2b_base64(a) for a in arguments]
            case = name, arguments, typecodes
            for index, valid in enumerate(arguments):
                results = {"none": call_with_argument(case, index, None)}
                if isinstance(valid, int):
                    results["huge"] = call_with_argument(case, index, valid + (1 << 32))
                    results["float"] = call_with_argument(case, index, 1.5)
                else:
                    typecode, size = typecodes[index], len(valid)
                    results["whole"] = call_with_guards(case, index, valid, typecode)
                    results["number"] = call_with_argument(case, index, 4096)
                    results["read-only"] = call_with_argument(case, index, valid)
                    results["odd address"] = call_with_guards(case, index, valid, "B", 1)
                    for length in 0, 4, size // 2, size - 4, size - 1:
                        content = valid[:length]
                        results[str(length)] = call_with_guards(case, index, content, typecode)
                    for code in TYPECODES:
                        results["typecode " + code] = call_with_guards(case, index, valid, code)
                yield [name, index, results]
