"""Several outputs in one program, and in one translation unit."""

import subprocess

import jax.numpy as jnp
import numpy as np
import pytest

import unjax
from unjax.targets.c import outlining, printer

X = np.linspace(0, 1, 32 * 32, dtype=np.float32).reshape(32, 32)
MAIN = """
#include <stdio.h>
#include "arm.c"
#include "leg.c"
int main(void) {
    static float x[ARM_X_SIZE], y, z;
    static _Alignas(16) char workspace[ARM_WORKSPACE_SIZE + LEG_WORKSPACE_SIZE + 1];
    for (int i = 0; i < ARM_X_SIZE; i++) x[i] = (float)i / (ARM_X_SIZE - 1);
    if (arm(x, &y, workspace) || leg(x, &z, workspace)) return 1;
    printf("%a %a", y, z);
}
"""


def limb(name, seed):
    weights = np.random.default_rng(seed).normal(0, 0.1, X.shape).astype(np.float32)

    def function(x):
        return jnp.exp(jnp.sort(jnp.tanh(x @ weights))[:, -seed]).sum()

    function.__name__ = name
    return function


@pytest.mark.parametrize("outlines", [False, True])
def test_two_outputs_share_a_translation_unit(tmp_path, monkeypatch, outlines):
    if outlines:
        monkeypatch.setattr(outlining, "_MOST_INLINE_NESTS", 0)
        monkeypatch.setattr(printer, "_MOST_INLINED_MATH", 0)
    functions = [limb("arm", 1), limb("leg", 2)]
    for function in functions:
        unjax.trace(function, X).save(tmp_path / f"{function.__name__}.c", "c")
    (tmp_path / "main.c").write_text(MAIN)
    command = ["cc", "-std=c11", "-Wall", "-Wextra", "-Werror", "main.c", "-lm", "-o", "main"]
    subprocess.run(command, cwd=tmp_path, check=True)
    printed = subprocess.check_output([tmp_path / "main"], text=True).split()
    np.testing.assert_allclose(list(map(float.fromhex, printed)), [f(X) for f in functions], 1e-5)


@pytest.mark.parametrize(("second", "size"), [("leg", 3), ("other/arm", 7)])
def test_two_headers_for_one_name_do_not_build(tmp_path, second, size):
    (tmp_path / "other").mkdir()
    for stem, length in (("arm", 3), (second, size)):
        unjax.trace(jnp.sin, np.ones(length, np.float32)).save(tmp_path / f"{stem}.c", "c")

    def build(*stems):
        source = "".join(f'#include "{stem}.h"\n' for stem in stems)
        command = ["cc", "-fsyntax-only", "-x", "c", "-"]
        return subprocess.run(command, input=source, cwd=tmp_path, text=True, capture_output=True)

    assert build("arm", "arm").returncode == 0
    clash = build("arm", second)
    assert clash.returncode != 0
    assert "Another header also declares sin" in clash.stderr
