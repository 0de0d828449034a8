"""The output computes what was traced, whatever JAX's settings are then and where it runs."""

from contextlib import contextmanager, nullcontext
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, random

import unjax
from tests.cases import normal
from tests.support import TARGETS, assert_same, saved_function


@jax.custom_vjp
def shifted(x, b):
    return x + b[None, :]


shifted.defvjp(lambda x, b: (x - b[None, :], b), lambda b, g: (g * b[None, :], g.sum(0)))


@jax.custom_jvp
def scaled(x, b):
    return x * b[None, :]


@scaled.defjvp
def scaled_jvp(primals, tangents):
    noise = random.uniform(random.key(7, impl="threefry2x32"), (3, 4), jnp.float32)
    return scaled(*primals), tangents[0] * noise + tangents[1][None, :]


def arithmetic(x, b, n):
    rows = jnp.arange(3, dtype=jnp.int32)
    picked = x[rows[:, None], rows[None, :]]
    chosen = jnp.where(b[None, :] > 0, x, b[None, :])
    layer = jax.nn.softmax(jnp.maximum(x + b[None, :], b[None, :]))
    return layer @ b, picked, chosen, rows[:, None] % (rows[None, :] + n), x.astype(jnp.bfloat16)


def loops(x, b, n):
    def step(i, total):
        i = jnp.int32(i)
        return total + (i * 2**30 // 7).astype(jnp.float32)  # It wraps in 32 bits.

    stacked = lax.scan(lambda carry, row: (carry + row, carry), b, x)
    branch = lax.cond(n > 0, jnp.sin, jnp.cos, b)
    return lax.fori_loop(1, 4, step, b), lax.fori_loop(jnp.int32(0), n, step, b), stacked, branch


def draws(x, b, n):
    first, second, third = random.split(random.key(n), 3)
    keys = jax.vmap(random.key)(jnp.arange(3, dtype=jnp.int32) + n)
    data = random.key_data(keys), random.key_data(random.key(2**31 - 1 - 5))
    samples = random.normal(first, (5,), jnp.float32), random.gumbel(second, (5,), jnp.float32)
    return samples, random.bits(third, (3,), jnp.uint32), data


def rules(x, b, n):
    return jnp.sum(shifted(x, b) * scaled(x, b))


PROGRAMS = (arithmetic, loops, draws, rules)
ARGS = normal(3, 4), normal(4), np.int32(3)


class Row(NamedTuple):
    flags: dict  # Those that the installed JAX lacks are left out.
    holds_where_it_runs: bool = True


SETTINGS = {
    "rank promotion": Row({"jax_numpy_rank_promotion": "raise"}),
    "dtype promotion": Row({"jax_numpy_dtype_promotion": "strict"}),
    "no jit": Row({"jax_disable_jit": True}),
    "x64": Row({"jax_enable_x64": True}),
    "seed offset": Row({"jax_random_seed_offset": 5}),
    "generator": Row({"jax_default_prng_impl": "rbg"}),
    "threefry mode": Row({"jax_threefry_partitionable": False}),
    "key style": Row({"jax_legacy_prng_key": "error", "jax_enable_custom_prng": True}),
    "precision": Row({"jax_default_matmul_precision": "highest"}),
    "rules": Row(
        {"jax_softmax_custom_jvp": not jax.config.jax_softmax_custom_jvp}
        | dict.fromkeys(("jax_custom_jvp3", "jax_custom_vjp3", "jax_remat3"), True)
    ),
    "checks": Row(
        {"jax_explicit_x64_dtypes": "error", "jax_allow_f16_reductions": False}
        | dict.fromkeys(("jax_debug_nans", "jax_debug_infs", "jax_debug_key_reuse"), True)
        | dict.fromkeys(("jax_enable_checks", "jax_check_static_indices"), True)
    ),
    # A call of `jax.random.normal` in the output follows these, as the original's does.
    "samplers": Row(
        {
            "jax_high_dynamic_range_gumbel": True,
            "jax_random_normal_mode": "high",
            "jax_legacy_random_uniform": False,
        },
        holds_where_it_runs=False,
    ),
}


@contextmanager
def settings(name):
    flags = SETTINGS[name].flags
    before = {flag: value for flag, value in jax.config.values.items() if flag in flags}
    for flag in before:
        jax.config.update(flag, flags[flag])
    try:
        yield
    finally:
        for flag, value in before.items():
            jax.config.update(flag, value)


def everything(*args):
    return [fn(*args) for fn in PROGRAMS]


def fresh(fn):
    """JAX does not trace a function again after every change of a setting."""
    return lambda *args: fn(*args)


@pytest.fixture(scope="module")
def usual():
    return unjax.trace(everything, *ARGS), jax.jit(everything)(*ARGS)


@pytest.mark.parametrize("name", SETTINGS)
def test_the_output_computes_what_was_traced(name, usual):
    usual_program, usual_results = usual
    with settings(name):
        program = unjax.trace(fresh(everything), *ARGS)
        expected = jax.jit(fresh(everything))(*ARGS)
        for target in TARGETS:
            assert_same(saved_function(program, target)(*ARGS), expected)
        if SETTINGS[name].holds_where_it_runs:
            assert_same(saved_function(usual_program)(*ARGS), usual_results)
    assert_same(saved_function(program)(*ARGS), expected)


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("name", ["rank promotion", "seed offset", "threefry mode"])
def test_derivative_rules_keep_their_settings(name, optimize):
    expected = jax.jit(jax.grad(rules, (0, 1)))(*ARGS)
    output = saved_function(unjax.trace(rules, *ARGS), optimize=optimize)
    with settings(name):
        assert_same(jax.jit(jax.grad(output, (0, 1)))(*ARGS), expected)


def test_a_64_bit_rule_is_exact_outside_64_bit_mode():
    @jax.custom_jvp
    def double(x):
        return x * 2

    tiny = 2.0**-40
    double.defjvps(lambda t, _, x: t * ((x.astype(jnp.float64) + tiny) - x).astype(jnp.float32))
    with jax.enable_x64(True):
        output = saved_function(unjax.trace(double, np.float32(1)))
    assert jax.grad(output)(np.float32(1)) == tiny


@pytest.mark.parametrize(
    ("fn", "pinned"),
    [
        (lambda x, b: jnp.tanh(x @ b) * 2, False),
        (lambda x, b: x - x.max(1, keepdims=True), False),
        (lambda x, b: jax.nn.softmax(x), False),
        (lambda x, b: x + b, True),
        (lambda x, b: jnp.logaddexp(x, b), False),
        (lambda x, b: x % b, True),
    ],
)
def test_rank_promotion_is_pinned_only_where_it_is_used(fn, pinned):
    program, expected = unjax.trace(fn, *ARGS[:2]), fn(*ARGS[:2])
    assert ("rank_promotion" in program.source()) == pinned
    with jax.numpy_rank_promotion("raise"):
        assert_same(saved_function(program)(*ARGS[:2]), expected)


@pytest.mark.parametrize("traced", [None, "default", "highest"])
def test_only_a_precision_that_was_left_open_follows_the_caller(traced):
    with jax.default_matmul_precision(traced) if traced else nullcontext():
        output = saved_function(unjax.trace(fresh(jnp.matmul), *ARGS[:2]))
    with jax.default_matmul_precision("high"):
        jaxpr = str(jax.make_jaxpr(output)(*ARGS[:2]))
    assert ("Precision.HIGH," in jaxpr) == (traced is None)
