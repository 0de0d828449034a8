"""Builds examples/cpp as its reader would, and runs the result with no Python in the process."""

import shutil
import sys

import jax
import numpy as np

from tests.harness.standalone import require, run
from tests.support import ROOT, import_file


def expected_rows(example):
    def step(state, _):
        force = example.controller(state, 1.0)
        row = [*state[:2], force, *example.controller_jacobian(state, 1.0)]
        return example.simulate(state, force), jax.numpy.stack(row)

    return jax.lax.scan(step, np.array([0, 0.3, 0, 0]), length=601)[1][::100]


def test_the_cart_pole_balances_as_it_does_in_jax(tmp_path, x64, monkeypatch):
    for name in ("Makefile", "generate.py", "main.cpp"):
        shutil.copy(ROOT / "examples/cpp" / name, tmp_path)
    monkeypatch.setattr(jax.config, "update", lambda *_: None)  # The fixture has turned x64 on.
    expected = expected_rows(import_file(tmp_path / "generate.py"))
    settings = [
        f"PYTHON={sys.executable}",
        *(f"{x}FLAGS=-Wall -Wextra -Werror" for x in ("C", "CXX")),
    ]
    for c, cpp in [("gcc", "g++"), ("clang", "clang++")]:
        for built in tmp_path.glob("*.o"):
            built.unlink()
        run(require("make"), f"CC={require(c)}", f"CXX={require(cpp)}", *settings, cwd=tmp_path)
        rows = np.loadtxt(run(tmp_path / "cartpole", env={}).decode().splitlines(), skiprows=1)
        np.testing.assert_allclose(rows[:, 1:], expected, atol=1e-5)
        np.testing.assert_allclose(rows[-1, 1:3], [1, 0], atol=0.01)
