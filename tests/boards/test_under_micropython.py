"""The sampler and its drivers, minified and compiled as for a board, under the Unix port."""

import pytest

from pirlink.emulation.launcher import start_unix_port
from pirlink.toolchain.romfs import Program

# A `machine` module with one I2C sensor, whose FIFO always holds 24 entries of 0x01 bytes.
MACHINE_SOURCE = """
class Registers:
    def __setitem__(self, address, value): pass
mem8 = mem32 = Registers()
class Pin:
    IN = OUT = PULL_UP = PULL_DOWN = 0
    def __init__(self, *arguments): pass
    def value(self, level=0): return 0
class I2C:
    def __init__(self, bus, scl, sda): self.registers = {255: %d}
    def writeto_mem(self, address, register, data): self.registers[register] = data[0]
    def readfrom_mem_into(self, address, register, buffer):
        if len(buffer) == 1:
            buffer[0] = self.registers.get(register, 0)
            return
        for index in range(len(buffer)):
            buffer[index] = 1 if register == 7 else 0 if index else 24
"""
CHECK_SOURCE = """
import micropython
from pirboards.app.sampler import Sampler
from pirboards.xiao import wiring
from pirnode.window import Window
window = Window()
sampler = Sampler(wiring, window, False)
sampler.start()
_ = None  # Creating this global in the loop would allocate.
micropython.heap_lock()
for _ in range(9):
    sampler.poll_sensors()
micropython.heap_unlock()
sampler.close_window()
ppg = window.ppg
print(sampler.sensor_names["ecg"], sampler.sensor_names["ppg"], end=" ")
print(ppg.count, ppg.bits, ppg.samples[ppg.count - 1])
"""


@pytest.mark.parametrize(
    ("part_id", "expected"),
    [
        (0x15, f"ad8232 max30102 300 16 {0x010101 >> 2}"),
        (0x1E, f"max86150 max86150 150 19 {0x010101}"),
    ],
)
def test_sampler_polls_without_allocating(require_program, part_id, expected):
    require_program("micropython")
    program = Program(
        ("import check",), {"machine": MACHINE_SOURCE % part_id, "check": CHECK_SOURCE}
    )
    with start_unix_port(program) as process:
        assert process.communicate(timeout=30)[0].decode().strip() == expected
