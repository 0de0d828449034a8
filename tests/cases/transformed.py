"""What a case is, and how its output is compared with it under JAX's transformations."""

import warnings
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import unjax
from tests.support import assert_same, lowers, saved_function

ALL = ("grad", "second", "jvp", "vmap")
REVERSE = ("grad", "second", "vmap")
WEIGHTS = np.array([1.0, -0.5, 0.25, 2.0], np.float32)
X = np.array([0.0, 0.7, -1.3, 2.1], np.float32)


class Case(NamedTuple):
    fn: Any  # Takes one array like `X`.
    transforms: tuple[str, ...] = ALL  # JAX must allow these. Any other that it allows is compared.


def collector(cases):
    def case(*transforms):
        def add(fn):
            cases[fn.__name__] = Case(
                fn, ALL if transforms == () else tuple(filter(None, transforms))
            )
            return fn

        return add

    return case


def transformed(fn, transforms):
    """One function that gives the values, and the result of each transformation."""

    def total(x):
        leaves = [y for y in jax.tree.leaves(fn(x)) if jnp.issubdtype(y.dtype, jnp.floating)]
        return sum(jnp.sum((y + 1) ** 2) for y in leaves)

    def batch(x):
        return jnp.stack([x, 0.25 - x * 2])

    ways = {
        "grad": jax.grad(total),
        "second": jax.grad(lambda x: jax.grad(total)(x) @ WEIGHTS),
        "jvp": lambda x: jax.jvp(total, (x,), (WEIGHTS,)),
        "vmap": lambda x: jax.vmap(fn)(batch(x)),
        "vmap of grad": lambda x: jax.vmap(jax.grad(total))(batch(x)),
    }
    return jax.jit(lambda x: (fn(x), {name: ways[name](x) for name in transforms}))


def quietly_saved(fn, *args, target="jax"):
    """The saved output, which must come with no warning."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", unjax.UnjaxWarning)
        return saved_function(unjax.trace(fn, *args), target)


def assert_transforms_alike(generated, case, x=X, tolerance=1e-4):
    others = [name for name in ALL if name not in case.transforms]
    allowed = [name for name in others if lowers(transformed(case.fn, [name]), x)]
    got, expected = (
        transformed(fn, [*case.transforms, *allowed])(x) for fn in (generated, case.fn)
    )
    assert_same(got, expected, tolerance)
