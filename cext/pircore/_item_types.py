"""Checks the item type of the buffers that the generated cffi wrappers receive."""

import sys
from typing import Any

_NATIVE_BYTE_ORDER_PREFIXES = "@=<" if sys.byteorder == "little" else "@=>!"
# Item type: the valid `struct` format characters, the item size in bytes, and valid containers.
_ITEM_TYPES = {
    "uint8": (("B", "b", "c"), 1, "bytes, a bytearray or a NumPy uint8 array"),
    "int16": (("h",), 2, 'array("h", ...) or a NumPy int16 array'),
    "int32": (("i", "l"), 4, 'array("i", ...) or a NumPy int32 array'),
}


def check_item_type(buffer: Any, item_type: str, parameter_name: str) -> None:
    """Raise TypeError unless `buffer` holds items of `item_type` in native byte order."""
    formats, item_bytes, hint = _ITEM_TYPES[item_type]
    try:
        view = memoryview(buffer)
    except TypeError:
        raise TypeError(
            f"{parameter_name} must be a buffer, got {type(buffer).__name__}; pass {hint}"
        ) from None
    if (
        view.itemsize != item_bytes
        or view.format.lstrip(_NATIVE_BYTE_ORDER_PREFIXES) not in formats
    ):
        raise TypeError(
            f"{parameter_name} must hold {item_type} items, got format {view.format!r} "
            f"with itemsize {view.itemsize}; pass {hint}"
        )
