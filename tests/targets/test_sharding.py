"""The output has the original's values, derivatives, batching and compiler hints."""

from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import unjax
from tests.cases.sharding import CASES, expected_of
from tests.harness.hints import hints, jitted
from tests.support import assert_same, eager_targets, is_inexact, lowers, saved_function

every_case = pytest.mark.parametrize("name", CASES)
differentiable = pytest.mark.parametrize(
    "name", [x for x in CASES if "grad" in CASES[x].transforms]
)


def total(fn):
    def summed(x):
        return sum(jnp.sin(y.real).sum() for y in jax.tree.leaves(fn(x)) if is_inexact(y.dtype))

    return summed


TRANSFORMS = {
    "grad": lambda fn, x: jax.grad(total(fn))(x),
    "second": lambda fn, x: jax.grad(total(jax.grad(total(fn))))(x),
    "jvp": lambda fn, x: jax.jvp(fn, (x,), (jnp.cos(x),)),
    "vmap": lambda fn, x: jax.vmap(fn)(jnp.stack([x, 2 * x])),
}


@cache
def program_of(name):
    """Traced with the mesh set, and written without it."""
    case = CASES[name]
    with case.context():
        return unjax.trace(case.fn, case.argument())


@cache
def output_of(name):
    return saved_function(program_of(name))


@every_case
def test_jax_output_has_the_same_values_and_placement(name):
    got, expected = output_of(name)(np.asarray(CASES[name].argument())), expected_of(name)
    assert_same(got, expected)
    for x, y in zip(jax.tree.leaves(got), jax.tree.leaves(expected)):
        assert x.sharding.is_equivalent_to(y.sharding, y.ndim)


@every_case
@eager_targets
def test_eager_output_has_the_same_values(name, target):
    x = np.array(CASES[name].argument())
    x.flags.writeable = False
    assert_same(saved_function(program_of(name), target)(x), expected_of(name))


@cache
def allowed(name):
    case = CASES[name]
    with case.context():
        return [
            key
            for key, transform in TRANSFORMS.items()
            if key in case.transforms
            or lowers(jax.jit(partial(transform, case.fn)), case.argument())
        ]


@cache
def transformed(name, fn):
    """All at once, as compiling is what takes time."""
    case, keys = CASES[name], allowed(name)
    with case.context():
        every = jax.jit(lambda x: {key: TRANSFORMS[key](fn, x) for key in keys})
        return every(case.argument())


@every_case
def test_output_transforms_as_the_original_does(name):
    got, expected = (transformed(name, fn) for fn in (output_of(name), CASES[name].fn))
    assert_same(got, expected, tolerance=2e-3)


@differentiable
def test_decompiled_gradient(name):
    case, expected = CASES[name], transformed(name, CASES[name].fn)["grad"]
    gradient, x = jax.grad(total(case.fn)), case.argument()
    with case.context():
        program = unjax.trace(gradient, x)
    output = saved_function(program)
    for function in (output, saved_function(program, "numpy")):
        assert_same(function(np.asarray(x)), expected, tolerance=2e-4)
    with case.context():
        got, original = hints(output, x), hints(jitted(gradient), x)
    assert (got.collectives, got.shardings) == (original.collectives, original.shardings)
    # The two halves of a `cond` share their index, which `lax.cond` converts once for each.
    differing = (got.attributes - original.attributes) + (original.attributes - got.attributes)
    assert {key[0] for key in differing} <= {"stablehlo.convert", "stablehlo.constant"}


@every_case
def test_stablehlo_has_the_same_collectives_shardings_and_attributes(name):
    case = CASES[name]
    with case.context():
        x = case.argument()
        assert hints(output_of(name), x) == hints(jitted(case.fn), x)


@differentiable
def test_gradient_of_the_output_has_the_same_collectives_and_attributes(name):
    """Its shardings also list what JAX saves for the backward pass, which simpler code changes."""
    case = CASES[name]
    with case.context():
        got, expected = (
            hints(jax.grad(total(fn)), case.argument()) for fn in (output_of(name), jitted(case.fn))
        )
    assert (got.collectives, got.attributes) == (expected.collectives, expected.attributes)
