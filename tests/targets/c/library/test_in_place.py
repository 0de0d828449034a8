"""Results that are the same objects as arguments. The self-test makes both kinds of call."""

import os
import random
import re

import jax
import jax.numpy as jnp
import pytest
from jax import lax

import unjax
from tests.targets.c.library.building import (
    SANITIZED,
    output_of,
    require_passing,
    run,
    saved,
    succeed,
)

UNARY = [
    lambda x: x,
    lambda x: 2 * x + 1,
    lambda x: x[::-1],
    lambda x: x.T,
    lambda x: jnp.roll(x, 1, 1),
    lambda x: x - x.mean(0),
    lambda x: x * x[0, 0],
    lambda x: x.at[1].set(x[0]),
    lambda x: x.at[0, 1].add(1.0),
    lambda x: jnp.cumsum(x, 0),
    lambda x: jnp.sort(x, 1),
    lambda x: lax.fori_loop(0, 3, lambda _, y: y.T + x, x),
    lambda x: lax.cond(x[0, 0] > 0, lambda: x, lambda: x[:, ::-1]),
    lambda x: lax.scan(lambda carry, row: (row, carry), x[-1], x)[1],
]
BINARY = [jnp.add, jnp.matmul, lambda x, y: y, lambda x, y: x.at[0].set(y[1])]


def random_step(seed):
    rng = random.Random(seed)
    plans = {
        key: (rng.choice(UNARY), rng.choice(BINARY + [None] * 4), rng.choice([key, key, "a", "c"]))
        for key in "abc"
    }

    def step(state):
        return {
            key: binary(unary(state[key]), state[other]) if binary else unary(state[other])
            for key, (unary, binary, other) in plans.items()
        }

    size = rng.choice([2, 3, 7, 18, 33])
    return unjax.trace(step, dict.fromkeys("abc", jax.ShapeDtypeStruct((size, size), "float32")))


def test_random_updates(tmp_path):
    count = int(os.environ.get("UNJAX_RANDOM_PROGRAMS", 14))
    for start in range(0, count, 50):
        seeds = range(start, min(start + 50, count))
        folder = saved(tmp_path, {f"step{seed}": random_step(seed) for seed in seeds})
        require_passing(folder, len(seeds), flags=["-O2", "-fopenmp-simd"])


def test_a_small_stack_is_for_all_files_or_none(tmp_path):
    program = unjax.trace(lambda x, w: jnp.tanh(x @ w) @ w, jnp.zeros(100), jnp.zeros((100, 100)))
    folder = saved(tmp_path, {"f": program})
    require_passing(folder, 1, flags=["-O1", "-DUNJAX_SMALL_STACK", *SANITIZED])
    succeed(["gcc", "-c", "-DUNJAX_SMALL_STACK", "lib.c"], folder)
    status, output = run(["gcc", "-DLIB_SELF_TEST_MAIN", "lib_self_test.c", "lib.o", "-lm"], folder)
    assert status != 0 and "lib_f" in output


def workspace_of(folder, function):
    found = re.search(
        rf"LIB_{function.upper()}_WORKSPACE_SIZE (\d+)", (folder / "lib.h").read_text()
    )
    return int(found[1])


def test_safe_updates_need_no_copy(tmp_path):
    def write(state, at, row):
        return {**state, "cache": lax.dynamic_update_slice(state["cache"], row[None], (at, 0))}

    large = jax.ShapeDtypeStruct((1000, 1000), "float32")
    programs = {
        "write": unjax.trace(write, {"cache": large, "table": large}, 1, jnp.ones(1000)),
        "scale": unjax.trace(lambda x: 2 * x, large),
        "flip": unjax.trace(lambda x: x[::-1], large),
    }
    folder = saved(tmp_path, programs)
    assert [workspace_of(folder, key) for key in programs] == [0, 0, 4_000_000]
    source = (folder / "lib.c").read_text()
    for name in ("cache", "table"):
        assert f"if (out_{name} != state_{name}) memcpy(out_{name}, state_{name}," in source
    require_passing(folder, 3, flags=["-O2", "-fopenmp"])


@pytest.mark.parametrize("size", [3, 50])
def test_a_result_may_be_any_argument_of_its_type_or_a_field(tmp_path, size):
    x = jnp.ones(size)
    programs = {
        "mix": unjax.trace(lambda a, b: {"v": a["v"][::-1] - b["v"][::-1]}, {"v": x}, {"v": x}),
        "take": unjax.trace(lambda a: a["v"][::-1], {"v": x}),
        "put": unjax.trace(lambda v: {"v": v[::-1]}, x),
    }
    statements = """
        lib_a a = {{5, 0, 0}}, b = {{1, 0, 0}};
        const int last = sizeof a.v / sizeof a.v[0] - 1;
        lib_mix(&a, &b, &b, &workspace);
        printf("%g %g ", b.v[0], b.v[last]);
        lib_take(&b, b.v, &workspace);
        printf("%g %g ", b.v[0], b.v[last]);
        lib_put(b.v, &b, &workspace);
        printf("%g %g", b.v[0], b.v[last]);
    """
    assert output_of(saved(tmp_path, programs), statements, SANITIZED) == "0 4 4 0 0 4"
