"""Builds examples/firmware for each board as its guide does, and runs it there."""

import re
import shutil

import jax
import numpy as np
import pytest

from tests.harness.boards import BOARDS, CORTEX_M4
from tests.harness.standalone import require
from tests.support import ROOT, import_file, run_shell

GUIDE = ROOT / "docs" / "run-on-a-microcontroller.md"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example") / "firmware"
    ignored = shutil.ignore_patterns("robot", "build")
    shutil.copytree(ROOT / "examples" / "firmware", folder, ignore=ignored)
    import_file(folder / "generate.py").main(folder / "robot")
    return folder


@pytest.fixture(scope="module")
def first_action(folder):
    """What the loop of main.c gives in JAX."""
    example = import_file(folder / "generate.py")
    step, estimate = jax.jit(example.kalman_step), example.start(np.zeros(2, "f"))
    for count in range(1, 201):
        estimate = step(estimate, example.sense(np.float32([1 + 0.01 * count, 2])), 0.02)
    return example.policy(example.untrained_layers(), np.pad(estimate.mean, (0, 43)))[0]


@pytest.mark.parametrize("board", BOARDS, ids=lambda board: board.name)
def test_the_library_passes_its_self_test_and_tracks_the_robot(board, folder, first_action):
    board.require()
    require("cmake")
    blocks = re.findall(r"^```sh\n(.*?)^```", GUIDE.read_text(), re.S | re.M)
    (commands,) = (x for x in blocks if "--toolchain" in x)
    strict = "export CFLAGS='-std=c11 -pedantic-errors -Wall -Wextra -Werror'\n"
    output = run_shell(strict + commands.replace("cortex-m4", board.name), folder)
    assert "robot: the self-test passed (3 of 3 functions)" in output
    assert "100% tests passed" in output
    action = re.search(r"at 3\.0, 2\.0; first action (\S+)", output)
    assert float(action[1]) == pytest.approx(float(first_action), abs=2e-3)
    if board is CORTEX_M4:
        stacks = re.findall(r"(\d+) bytes of stack \(at most (\d+)\)", output)
        assert [int(used) <= int(bound) for used, bound in stacks] == [True] * 3
        symbols = run_shell("arm-none-eabi-nm -u build/cortex-m4/robot/librobot.a", folder)
        assert "sinf" in symbols and not re.search("__aeabi_d|__aeabi_f2d", symbols)
