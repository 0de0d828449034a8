"""The emulated boards, which other tests rely on to report failures and to count."""

import pytest

from tests.harness.boards import BOARDS, CORTEX_M4, measure


@pytest.mark.parametrize("board", BOARDS, ids=lambda board: board.name)
def test_a_program_gives_its_output_and_status(board, tmp_path):
    board.require()
    (tmp_path / "main.c").write_text(
        "#include <math.h>\n#include <stdio.h>\nvolatile float x = 2.25f;\n"
        'int main(void) { printf("%g\\n", (double)sqrtf(x)); return 7; }\n'
    )
    flags = ["-std=c11", "-pedantic-errors", "-Wall", "-Wextra", "-Werror"]
    assert board.run([tmp_path / "main.c"], tmp_path, flags) == (7, "1.5\n")


def test_a_fault_ends_the_program(tmp_path):
    CORTEX_M4.require()
    (tmp_path / "main.c").write_text("int main(void) { __builtin_trap(); }\n")
    assert CORTEX_M4.run([tmp_path / "main.c"], tmp_path) == (139, "The processor faulted.\n")


@pytest.mark.parametrize("count", [1, 2, 3, 1001])
def test_instructions_are_counted_exactly(count, tmp_path):
    CORTEX_M4.require()
    call = f'__asm__ volatile(".rept {count}\\n nop\\n .endr");'
    assert measure(call, "", [], tmp_path) == (count, 0, "")


def test_the_stack_is_measured(tmp_path):
    CORTEX_M4.require()
    cost = measure("volatile char x[4000]; x[0] = 1;", "", [], tmp_path)
    assert 4000 <= cost.stack_bytes <= 4016
