"""The output has the original's values, derivatives, batching and compiler hints."""

import re
from collections import Counter
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import unjax
from tests.sharding.cases import CASES
from tests.support import assert_same, saved_function

every_case = pytest.mark.parametrize("name", CASES)


def total(fn):
    return lambda x: sum(jnp.sin(y).sum() for y in jax.tree.leaves(fn(x)))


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


@cache
def expected_of(name):
    case = CASES[name]
    with case.context():
        return jax.jit(case.fn)(case.argument())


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


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name].transforms])
def test_output_transforms_as_the_original_does(name):
    case = CASES[name]

    def transformed(fn):
        with case.context():
            every = jax.jit(lambda x: [TRANSFORMS[key](fn, x) for key in case.transforms])
            return every(case.argument())

    assert_same(transformed(output_of(name)), transformed(case.fn), tolerance=2e-3)


@pytest.mark.parametrize("name", [name for name in CASES if "grad" in CASES[name].transforms])
def test_decompiled_gradient(name):
    case = CASES[name]
    gradient, x = jax.grad(total(case.fn)), case.argument()
    with case.context():
        program, expected = unjax.trace(gradient, x), jax.jit(gradient)(x)
    for target in ("jax", "numpy"):
        assert_same(saved_function(program, target)(np.asarray(x)), expected, tolerance=2e-4)


_OPERATION = re.compile(r'= "?((?:stablehlo|chlo|sdy|func)\.\w+|call)')
_COLLECTIVE = re.compile(r"stablehlo\.(all_\w+|reduce_scatter|collective_\w+|optimization_barrier)")
_SHARDING = re.compile(
    r"sdy\.mesh .*?>|<@\w+, \[[^\]]*\][^>]*>|manual_axes=\{[^}]*\}|memory_kind = \"\w+\""
)
_ATTRIBUTES = re.compile(r"mhlo\.frontend_attributes = \{[^}]*\}")


def hints(fn, x, replicated=True):
    """From the StableHLO: how often each collective occurs, the shardings, and the tagged ops."""
    text = jax.jit(fn).lower(x).as_text()
    collectives, tagged = Counter(), set()
    for line in text.splitlines():
        if found := _COLLECTIVE.search(line):
            collectives[found[1], *re.findall(r"<\{.*?\}>", line)] += 1
        operation = _OPERATION.search(line)
        # Calls are inlined, and a literal may be spelled with or without a broadcast.
        if operation and not re.search("call$|constant|broadcast|convert", operation[1]):
            tagged.update((operation[1], found) for found in _ATTRIBUTES.findall(line))
    shardings = {found for found in _SHARDING.findall(text) if replicated or '"' in found}
    return collectives, shardings, tagged, set(_ATTRIBUTES.findall(text))


@every_case
def test_stablehlo_has_the_same_collectives_shardings_and_attributes(name):
    case = CASES[name]
    with case.context():
        x = case.argument()
        # With explicit axes every intermediate value has an annotation, even a constant that the
        # output has folded. In a gradient, so has every residual. Those are all replicated.
        replicated = case.ambient is None
        assert hints(output_of(name), x, replicated) == hints(case.fn, x, replicated)
        if "grad" in case.transforms:
            got, expected = (jax.grad(total(fn)) for fn in (output_of(name), case.fn))
            assert hints(got, x, replicated=False) == hints(expected, x, replicated=False)
