"""The saved .c and .h, built as a user would build them."""

import os
import shutil
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import unjax
from tests.support import assert_matches
from unjax.loops import tuning
from unjax.targets.c import printer
from unjax.targets.c.waiting import brief_spinning

STRICT = ["-O2", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
MAIN = """
#include <stdio.h>
#include <stdlib.h>
#include "model.h"
int main(void) {
    static float x[ENERGY_X_SIZE], gradient[ENERGY_OUT_1_SIZE], total;
    for (int i = 0; i < ENERGY_X_SIZE; i++) x[i] = (float)(i * 37 % 101) / 16;
    void *workspace = malloc(ENERGY_WORKSPACE_SIZE + 1);
    int status = energy(x, 0.5f, 7, &total, gradient, workspace);
    printf("%a\\n", total);
    for (int i = 0; i < ENERGY_OUT_1_SIZE; i++) printf("%a\\n", gradient[i]);
    free(workspace);
    return status;
}
"""
ARGS = (np.arange(1800) * 37 % 101 / 16).astype(np.float32).reshape(600, 3), np.float32(0.5), 7


@pytest.fixture(autouse=True)
def warnings_are_errors(monkeypatch):
    monkeypatch.setenv("UNJAX_CFLAGS", "-Wall -Wextra -Werror")


@jax.value_and_grad
def energy(x, scale, unused):
    x = lax.fori_loop(0, 2, lambda _, x: x + 0.1 * jnp.roll(x, 1, 0), x)
    return jnp.exp(-scale * ((x[:, None] - x[None]) ** 2).sum(-1)).mean()


def build(folder, compiler, *flags, main="main.c"):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    unjax.trace(energy, *ARGS).save(folder / "model.c", "c")
    (folder / main).write_text(MAIN)
    linker = "g++" if main.endswith(".cpp") else compiler
    for command in (
        [compiler, "-std=c11", *STRICT, *flags, "-c", "model.c"],
        [linker, *STRICT, *flags, main, "model.o", "-lm", "-o", "model"],
    ):
        subprocess.run(command, cwd=folder, check=True)


def run(folder, threads=1):
    environment = {**os.environ, "OMP_NUM_THREADS": str(threads)}
    printed = subprocess.check_output([folder / "model"], env=environment, text=True)
    return [float.fromhex(line) for line in printed.split()]


def expected():
    total, gradient = jax.jit(energy)(*ARGS)
    return [total, *np.ravel(gradient)]


@pytest.mark.parametrize(("compiler", "main"), [("gcc", "main.cpp"), ("clang", "main.c")])
def test_it_builds_without_a_warning_and_without_openmp(tmp_path, compiler, main):
    build(tmp_path, compiler, main=main)
    np.testing.assert_allclose(run(tmp_path), expected(), 1e-4, 1e-9)


def test_the_number_of_threads_changes_no_bit(tmp_path):
    build(tmp_path, "gcc", "-fopenmp")
    assert "omp parallel for" in (tmp_path / "model.c").read_text()
    assert run(tmp_path, 1) == run(tmp_path, 2) == run(tmp_path, 5)


def test_it_allocates_nothing_and_keeps_no_state(tmp_path):
    build(tmp_path, "gcc")
    symbols = subprocess.check_output(["nm", "-P", tmp_path / "model.o"], text=True).splitlines()
    kinds = dict(line.split()[:2] for line in symbols)
    assert [name for name, kind in kinds.items() if kind.upper() in "BCD" or "alloc" in name] == []
    assert [name for name, kind in kinds.items() if kind == "T"] == ["energy"]


def test_names_that_mean_something_in_c():
    def exp(int, NAN, y0, workspace, fabsf, tree):
        return {
            "a */ b": jnp.abs(int + NAN) + y0 * workspace - fabsf,
            "??/": tree["/* \\"][:, None],
        }

    x = np.linspace(0, 1, 40, dtype=np.float32)
    program = assert_matches(exp, x, x, x, x, x, {"/* \\": x}, target="c")
    command = ["gcc", "-std=c11", *STRICT, "-fsyntax-only", "-x", "c", "-"]
    subprocess.run(command, input=program.source("c", locations=True), text=True, check=True)


def test_a_file_name_that_c_cannot_include(tmp_path):
    with pytest.raises(unjax.UnjaxError, match="plainer name"):
        unjax.trace(jnp.sin, 1.0).save(tmp_path / 'a"b.c', "c")
    assert not list(tmp_path.iterdir())


def test_the_same_bytes_each_time():
    first, second = (unjax.trace(energy, *ARGS).source("c") for _ in range(2))
    assert first == second


def test_buffers_are_explained_on_request():
    program = unjax.trace(lambda x: jnp.sort(jnp.exp(x)) * 2, np.ones(1000, np.float32))
    words = " ".join(program.source("c", explain_buffers=True).split())
    assert "takes 4000 bytes: a library routine reads it" in words
    assert "takes 4000 bytes" not in program.source("c")


def test_large_constants_are_embedded_in_source_but_not_compiled_for_a_call():
    weights = np.random.default_rng(0).normal(size=2000).astype(np.float32)
    program = assert_matches(lambda x: x * weights, weights[::-1], target="c")
    assert "[2000] = {" in program.source("c")


def test_like_nests_that_make_no_loop_share_their_functions():
    def network(x, weights):
        states = [x]
        for w in weights:
            states.append(jnp.tanh(states[-1][::-1] @ w))
        return states

    weights = list(np.random.default_rng(0).normal(0, 0.1, (50, 20, 20)).astype(np.float32))
    source = assert_matches(network, weights[0][0], weights, target="c").source("c")
    assert 0 < source.count("UJ_APART void") < 8


def test_a_long_chain_of_functions_is_cut_and_calls_them(monkeypatch):
    def chain(x):
        for _ in range(20):
            x = jnp.tanh(x) + jnp.exp(-x)
        return x

    monkeypatch.setattr(tuning, "MOST_WORK", 100)
    monkeypatch.setattr(tuning, "LARGEST_FUSED_BODY", 200)
    monkeypatch.setattr(printer, "_MOST_INLINED_MATH", 100)
    source = assert_matches(chain, np.linspace(0, 3, 5000, dtype=np.float32), target="c").source(
        "c"
    )
    assert source.count("uj_apart_tanh_f32(") > 10


@pytest.mark.parametrize("chosen", [None, "77"])
def test_the_spin_count_is_set_only_while_loading_and_never_over_the_users(monkeypatch, chosen):
    environment = {} if chosen is None else {"GOMP_SPINCOUNT": chosen}
    monkeypatch.setattr(os, "environ", environment)
    with brief_spinning():
        assert environment["GOMP_SPINCOUNT"] == (chosen or "1000")
    assert environment.get("GOMP_SPINCOUNT") == chosen


@pytest.mark.parametrize(
    ("name", "expected"), [("RK4_step", "RK4_step"), ("NULL", "null"), ("read", "read_")]
)
def test_the_function_keeps_its_name_unless_c_has_taken_it(name, expected):
    program = unjax.parse("{ lambda ; a:f32[3]. let b:f32[3] = sin a in (b,) }", name=name)
    assert f"int {expected}(" in program.source("c")
