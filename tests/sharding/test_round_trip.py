"""The output has the original's values, derivatives, batching and compiler hints."""

import re
from collections import Counter
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import unjax
from tests.sharding.cases import CASES, expected_of
from tests.support import assert_same, is_inexact, lowers, saved_function

every_case = pytest.mark.parametrize("name", CASES)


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
def test_numpy_output_has_the_same_values(name):
    x = np.array(CASES[name].argument())
    x.flags.writeable = False
    assert_same(saved_function(program_of(name), "numpy")(x), expected_of(name))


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


@pytest.mark.parametrize("name", [name for name in CASES if "grad" in CASES[name].transforms])
def test_decompiled_gradient(name):
    case, expected = CASES[name], transformed(name, CASES[name].fn)["grad"]
    with case.context():
        program = unjax.trace(jax.grad(total(case.fn)), case.argument())
    for target in ("jax", "numpy"):
        got = saved_function(program, target)(np.asarray(case.argument()))
        assert_same(got, expected, tolerance=2e-4)


_OPERATION = re.compile(r'= "?((?:stablehlo|chlo|sdy|func)\.\w+|call)')
_COLLECTIVE = re.compile(r"stablehlo\.(all_\w+|reduce_scatter|collective_\w+|optimization_barrier)")
_SHARDING = re.compile(
    r"sdy\.mesh .*?>|<@\w+, \[[^\]]*\][^>]*>|manual_axes=\{[^}]*\}|memory_kind = \"\w+\""
)
_ATTRIBUTES = re.compile(r"mhlo\.frontend_attributes = \{[^}]*\}")


def hints(fn, x, unstable=()):
    """From the StableHLO: how often each collective occurs, the shardings, and the tagged ops."""
    text = jax.jit(fn).lower(x).as_text()
    collectives, shardings, tagged = Counter(), set(), set()
    for line in text.splitlines():
        if found := _COLLECTIVE.search(line):
            collectives[found[1], *re.findall(r"<\{.*?\}>", line)] += 1
        if not any(re.search(pattern, line) for pattern in unstable):
            shardings.update(_SHARDING.findall(line))
        operation = _OPERATION.search(line)
        # Calls are inlined, and a literal may be spelled with or without a broadcast.
        if operation and not re.search("call$|constant|broadcast|convert", operation[1]):
            tagged.update((operation[1], found) for found in _ATTRIBUTES.findall(line))
    return collectives, shardings, tagged, set(_ATTRIBUTES.findall(text))


# With explicit axes every value has an annotation, even a constant that the output has folded.
REPLICATED = r"sharding_constraint %\S+ <@\w+, \[[{}, ]*\]>"
# JAX hands the backward shard_map whatever the forward one computed, folded constants included.
RESIDUALS = r"sdy\.manual_computation"


@every_case
def test_stablehlo_has_the_same_collectives_shardings_and_attributes(name):
    case, output = CASES[name], output_of(name)
    with case.context():
        x, unstable = case.argument(), [REPLICATED] * (case.ambient is not None)
        assert hints(output, x, unstable) == hints(case.fn, x, unstable)
        if "grad" in case.transforms:
            got, expected = (jax.grad(total(fn)) for fn in (output, case.fn))
            assert hints(got, x, [*unstable, RESIDUALS]) == hints(
                expected, x, [*unstable, RESIDUALS]
            )
