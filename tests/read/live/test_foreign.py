"""Primitives from outside JAX: Diffrax, `unjax.register`, and those that cannot be expanded."""

import warnings

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.interpreters import batching

import unjax
from tests.cases.ecosystem import primitive
from tests.cases.transformed import X
from tests.support import assert_same, every_target, saved_function
from unjax.read import registry

pytestmark = pytest.mark.filterwarnings("ignore:.*symbolic_zeros:unjax.UnjaxWarning")
opaque_p = primitive("opaque", lambda x, scale, dtype: np.asarray(x) * scale)


def opaque(x):
    return opaque_p.bind(x + 1, scale=3, dtype=np.dtype("float16"))


@pytest.fixture(autouse=True)
def empty_registry():
    yield
    registry.REGISTERED.clear()


@pytest.fixture(scope="module")
def solve():
    """An adaptive solve with a cheap method, since a gradient of it is a large program."""

    def fn(y0):
        term = diffrax.ODETerm(lambda t, y, _: -y * y)
        control = diffrax.PIDController(rtol=1e-2, atol=1e-3)
        found = diffrax.diffeqsolve(
            term, diffrax.ReversibleHeun(), 0, 1, 0.1, y0, stepsize_controller=control, max_steps=40
        )
        return found.ys

    start = jnp.array([1.0, 0.5])
    gradient = jax.jit(jax.value_and_grad(lambda y: fn(y).sum()))
    return fn, start, unjax.trace(gradient, start), gradient(start)


@pytest.mark.parametrize("target", ["numpy", "c"])
def test_gradient_of_a_diffrax_solve(solve, target):
    _, start, program, expected = solve
    assert_same(program.compile(target)(np.asarray(start)), expected, 1e-3)


def test_decompiled_diffrax_solve_can_be_differentiated_and_batched(solve):
    fn, start, _, expected = solve
    generated = saved_function(unjax.trace(fn, start))
    both = jax.vmap(jax.value_and_grad(lambda y: generated(y).sum()))
    got = both(jnp.stack([start * 0.1, start]))
    assert_same(jax.tree.map(lambda x: x[1], got), expected, 1e-3)


def test_printed_diffrax_solve(solve):
    fn, start, _, (expected, _) = solve
    whole = jax.make_jaxpr(fn)(start)
    (call,) = whole.eqns
    jaxpr = call.params["jaxpr"]  # A text lacks the constants of a jaxpr inside it.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", unjax.UnjaxWarning)
        compiled = unjax.parse(str(jaxpr)).compile("numpy")
    results = dict(zip(call.outvars, compiled(*jaxpr.consts, np.asarray(start))))
    assert_same(results[whole.jaxpr.outvars[0]].sum(), expected, 1e-3)


@every_target
@pytest.mark.parametrize("from_text", [False, True])
def test_register_teaches_every_target(target, from_text):
    jaxpr = jax.make_jaxpr(opaque)(X)
    program = unjax.parse(str(jaxpr)) if from_text else unjax.from_jaxpr(jaxpr)
    with pytest.raises(unjax.UnsupportedPrimitiveError, match=r"unjax.register\('opaque'"):
        program.source(target)
    unjax.register("opaque", lambda x, scale, dtype: (x * scale).astype(dtype).astype(x.dtype))
    assert_same(
        program.compile(target)(X), ((X + 1) * 3).astype(np.float16).astype(np.float32), 1e-3
    )


@pytest.mark.parametrize("from_text", [False, True])
@pytest.mark.parametrize(
    "function", [lambda x: x, lambda x, **_: x[:2], lambda x, **params: opaque_p.bind(x, **params)]
)
def test_registered_function_that_does_not_fit_is_reported(function, from_text):
    jaxpr = jax.make_jaxpr(opaque)(X)
    unjax.register("opaque", function)
    with pytest.raises(unjax.UnjaxError, match="function that is registered for it fails"):
        (unjax.parse(str(jaxpr)) if from_text else unjax.from_jaxpr(jaxpr)).source("numpy")


def test_register_checks_its_arguments():
    with pytest.raises(unjax.UnjaxError, match="name of a primitive and a JAX function"):
        unjax.register(jnp.sin, "sin")


def test_batching_rule_that_mixes_members_is_reported():
    total_p = primitive("total", lambda x: x, lambda x: x)
    batching.primitive_batchers[total_p] = lambda xs, axes: (xs[0].sum(axes[0]), None)
    with pytest.warns(unjax.UnjaxWarning, match="batching rule of total is lost"):
        unjax.trace(total_p.bind, X).source()
