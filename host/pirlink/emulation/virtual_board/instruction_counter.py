"""Attaches the native hook of boards/virtual/instruction_counter.c to a Unicorn engine."""

import ctypes
from typing import Any

import unicorn
from unicorn.unicorn_py3.unicorn import UcError, uclib

from pirlink.toolchain.virtual_board import build_instruction_counter

STOPPED_AT_LIMIT, STOPPED_AT_ADDRESS = 1, 2


class InstructionCounter(ctypes.Structure):
    """The hook's state. instruction_counter.c documents the fields."""

    _fields_ = (
        ("count", ctypes.c_int64),
        ("limit", ctypes.c_int64),
        ("stop_address", ctypes.c_uint32),
        ("stop_reason", ctypes.c_uint32),
        ("flash", ctypes.c_void_p),
        ("ram", ctypes.c_void_p),
        ("ram_address", ctypes.c_uint32),
        ("stop_emulation", ctypes.c_void_p),
    )

    def attach_hook(self, engine: Any) -> None:
        """Count the instructions that `engine` executes. Its Python API takes no native hook."""
        self.stop_emulation = ctypes.cast(uclib.uc_emu_stop, ctypes.c_void_p)
        hook_handle = ctypes.c_size_t()
        # A range that begins after its end selects every address.
        address_range = ctypes.c_uint64(1), ctypes.c_uint64(0)
        status = uclib.uc_hook_add(
            engine._uch,
            ctypes.byref(hook_handle),
            unicorn.UC_HOOK_BLOCK,
            ctypes.cast(ctypes.CDLL(str(build_instruction_counter())).count_block, ctypes.c_void_p),
            ctypes.c_void_p(ctypes.addressof(self)),
            *address_range,
        )
        if status != unicorn.UC_ERR_OK:
            raise UcError(status)
