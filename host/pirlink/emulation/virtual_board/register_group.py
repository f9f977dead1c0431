"""Fast access to a Unicorn engine's 32-bit registers.

Unicorn's Python methods take several microseconds per register, which dominates an interrupt or an
SVC. These call its C functions with arguments that are prepared once.
"""

import ctypes
from collections.abc import Sequence
from typing import Any

from unicorn.unicorn_py3.unicorn import uclib


class RegisterGroup:
    """Reads or writes the registers with the given UC_ARM_REG_* numbers, in one call."""

    def __init__(self, engine: Any, *register_ids: int) -> None:
        count = len(register_ids)
        self._values: Any
        self._values = values = (ctypes.c_uint32 * count)()
        addresses = (ctypes.addressof(values) + 4 * index for index in range(count))
        self._arguments = (
            engine._uch,
            (ctypes.c_int * count)(*register_ids),
            (ctypes.c_void_p * count)(*addresses),
            count,
        )

    def read_values(self) -> list[int]:
        uclib.uc_reg_read_batch(*self._arguments)
        values: list[int] = self._values[:]
        return values

    def write_values(self, values: Sequence[int]) -> None:
        self._values[:] = values
        uclib.uc_reg_write_batch(*self._arguments)
