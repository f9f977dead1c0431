"""Runs C code built for the Cortex-M4 under Unicorn, and measures the cost of a call.

    m4 = CortexM4(CORE_DIRECTORY / "copy.c")
    result = m4.call_function("pir_copy_bytes", target, 0, source, 0, 100)

Instructions are counted. Cycles are estimated from the processor's published timings, for memory
with no wait states.
"""

import re
import struct
import subprocess
import tempfile
from array import array
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import unicorn
from elftools.elf.elffile import ELFFile
from unicorn import arm_const

from pircore.bindings.declarations import CORE_DIRECTORY, parse_prototypes

Argument: TypeAlias = "int | bytes | bytearray | array[int]"

COMPILER_FLAGS = ("-O2", "-fpic", "-mthumb", "-mcpu=cortex-m4")

_CODE_ADDRESS, _RAM_ADDRESS, _REGION_BYTES = 0x10000, 0x20000000, 0x100000
_RETURN_ADDRESS = _CODE_ADDRESS + _REGION_BYTES - 4
_STACK_ADDRESS = _RAM_ADDRESS + _REGION_BYTES - 0x100
_ARGUMENT_REGISTERS = [getattr(arm_const, f"UC_ARM_REG_R{index}") for index in range(4)]
_TAKEN_BRANCH_CYCLES = 2
_DISASSEMBLY_LINE = re.compile(r"^ *([0-9a-f]+):\t(\S+)\t?(.*)$", re.MULTILINE)


@dataclass(frozen=True)
class CallResult:
    return_value: int
    instructions: int
    cycles: int
    # [instructions, cycles] of each function that was not inlined, excluding its callees.
    by_function: dict[str, list[int]] = field(default_factory=dict, compare=False)


def _estimate_cycles(mnemonic: str, operands: str, previous_mnemonic: str) -> int:
    if mnemonic.startswith(("ldm", "stm", "push", "pop")):
        return 2 + operands[operands.index("{") :].count(",")
    if mnemonic.startswith(("ldrd", "strd")):
        return 3
    if mnemonic.startswith("ldr"):
        is_pipelined = previous_mnemonic.startswith("ldr") and not previous_mnemonic.startswith(
            "ldrd"
        )
        return 1 if is_pipelined else 2
    return 7 if mnemonic.startswith(("udiv", "sdiv")) else 1


class CortexM4:
    """An emulated processor loaded with `sources`, compiled at -O2 like the native module."""

    def __init__(self, *sources: Path, flags: tuple[str, ...] = ()) -> None:
        self._cpu: Any = unicorn.Uc(  # type: ignore[attr-defined, no-untyped-call]
            unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS
        )
        self._cpu.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M4)
        self._cpu.mem_map(_CODE_ADDRESS, _REGION_BYTES)
        self._cpu.mem_map(_RAM_ADDRESS, _REGION_BYTES)
        self._cpu.hook_add(unicorn.UC_HOOK_BLOCK, self._count_block)
        self._element_sizes = {
            f"pir_{prototype.name}": [
                parameter.span.element_size for parameter in prototype.parameters if parameter.span
            ]
            for prototype in parse_prototypes()
        }
        self._block_costs: dict[tuple[int, int], tuple[str, int, int]] = {}
        self._costs: dict[str, list[int]] = {}
        self._next_address = 0
        with tempfile.TemporaryDirectory() as build_directory:
            image = Path(build_directory) / "image.elf"
            linker_flags = [
                "-nostdlib",
                f"-Wl,-Ttext={_CODE_ADDRESS:#x},--entry={_CODE_ADDRESS:#x}",
                "-o",
                str(image),
            ]
            compile_command = [
                "arm-none-eabi-gcc",
                *COMPILER_FLAGS,
                *flags,
                f"-I{CORE_DIRECTORY}",
                *map(str, sources),
                *linker_flags,
            ]
            subprocess.run(compile_command, check=True)
            self._load_image(image)

    def _load_image(self, image: Path) -> None:
        self.code_bytes = 0
        with image.open("rb") as file:
            elf: Any = ELFFile(file)
            for segment in elf.iter_segments("PT_LOAD"):
                self._cpu.mem_write(segment["p_vaddr"], segment.data())
                self.code_bytes += segment["p_filesz"]
            symbols = elf.get_section_by_name(".symtab").iter_symbols()
            self._entry_points = {
                symbol.name: symbol["st_value"]
                for symbol in symbols
                if symbol["st_info"].type == "STT_FUNC"
            }
        objdump_command = ["arm-none-eabi-objdump", "-d", "--no-show-raw-insn", str(image)]
        listing = subprocess.check_output(objdump_command, text=True)
        self._listing = {
            int(start, 16): (name, operands)
            for start, name, operands in _DISASSEMBLY_LINE.findall(listing)
        }

    def _count_block(self, _cpu: object, address: int, size: int, _data: object) -> None:
        if (address, size) not in self._block_costs:
            lines = [
                self._listing[offset]
                for offset in range(address, address + size)
                if offset in self._listing
            ]
            previous_mnemonics = ["", *(name for name, _ in lines)]
            cycles = sum(
                _estimate_cycles(*line, name)
                for line, name in zip(lines, previous_mnemonics, strict=False)
            )
            _, function = max(
                (start, name) for name, start in self._entry_points.items() if start <= address | 1
            )
            self._block_costs[address, size] = function, len(lines), cycles
        function, instructions, cycles = self._block_costs[address, size]
        cost = self._costs.setdefault(function, [0, 0])
        cost[0] += instructions
        cost[1] += cycles + (_TAKEN_BRANCH_CYCLES if address != self._next_address else 0)
        self._next_address = address + size

    def call_function(
        self, function: str, *arguments: Argument, misalignment: int = 0
    ) -> CallResult:
        """Call a C function as the bindings do: integers by value, and buffers as spans.

        Args:
            function: The C symbol, such as "pir_compress".
            arguments: Integers and buffers. Writable buffers receive the function's output.
            misalignment: Offset in bytes of read-only buffers from a word boundary.
        """
        words, outputs, next_free_address = [], [], _RAM_ADDRESS
        element_sizes = iter(self._element_sizes.get(function, ()))
        for argument in arguments:
            if isinstance(argument, int):
                words.append(argument & 0xFFFFFFFF)
                continue
            view = memoryview(argument).cast("B")
            address = next_free_address + (misalignment if view.readonly else 0)
            self._cpu.mem_write(address, bytes(view))
            words += [address, len(view) // next(element_sizes, 1)]
            if not view.readonly:
                outputs.append((address, view))
            next_free_address = (address + len(view) + 15) & ~7
        for register, word in zip(_ARGUMENT_REGISTERS, words, strict=False):
            self._cpu.reg_write(register, word)
        self._cpu.mem_write(_STACK_ADDRESS, struct.pack(f"<{len(words[4:])}I", *words[4:]))
        self._cpu.reg_write(arm_const.UC_ARM_REG_SP, _STACK_ADDRESS)
        self._cpu.reg_write(arm_const.UC_ARM_REG_LR, _RETURN_ADDRESS | 1)
        self._costs, self._next_address = {}, 0
        self._cpu.emu_start(self._entry_points[function] | 1, _RETURN_ADDRESS)
        for address, view in outputs:
            view[:] = self._cpu.mem_read(address, len(view))
        unsigned = self._cpu.reg_read(_ARGUMENT_REGISTERS[0])
        instructions, cycles = map(sum, zip(*self._costs.values(), strict=True))
        return CallResult(unsigned - (unsigned >> 31 << 32), instructions, cycles, self._costs)
