import pytest

from tools.cortex_m4 import CallResult, CortexM4

LOOP_SOURCE = r"""
__attribute__((naked)) int count_down(int iterations) {
    __asm__("1: subs r0, #1\n it eq\n moveq r1, #7\n bne 1b\n negs r0, r1\n bx lr");
}
"""


@pytest.mark.parametrize("iterations", [1, 10])
def test_instruction_and_cycle_counts_match_known_loop(iterations, tmp_path, require_program):
    require_program("arm-none-eabi-gcc")
    (tmp_path / "loop.c").write_text(LOOP_SOURCE)
    instructions = 4 * iterations + 2
    result = CortexM4(tmp_path / "loop.c").call_function("count_down", iterations)
    assert result == CallResult(-7, instructions, instructions + 2 * iterations)
