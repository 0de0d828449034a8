"""The N-body step: short JAX source, and C with no N x N array however the step is spelled."""

import ast

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import unjax
from tests.support import ROOT, SHARED, assert_same, needs_shared
from unjax.program import loaded_of
from unjax.targets import c

TEXTS = [
    ROOT / "examples/nbody.jaxpr",
    pytest.param(SHARED / "examples/nbody.txt", marks=needs_shared),
]


def workspace_bytes(program):
    return c.explain(loaded_of(program).function()).workspace_bytes


@pytest.mark.parametrize("path", TEXTS)
def test_the_text_becomes_a_short_function_and_one_loop_nest(path):
    program = unjax.parse(path.read_text())
    (function,) = [
        x for x in ast.parse(program.source()).body if getattr(x, "name", "") == program.name
    ]
    assert len(function.body) <= 14
    assert workspace_bytes(program) < 1 << 20


def with_where(x, y, z, mass):
    eye = jnp.eye(len(x), dtype=bool)
    dx, dy, dz = (p[:, None] - p[None, :] for p in (x, y, z))
    r2 = jnp.where(eye, 1.0, dx**2 + dy**2 + dz**2)
    pull = jnp.where(eye, 0.0, mass / (r2 * jnp.sqrt(r2)))
    return [(pull * d).sum(1) for d in (dx, dy, dz)]


def with_one_array(positions, mass):
    offsets = positions[:, None] - positions[None]
    r2 = (offsets**2).sum(-1) + jnp.eye(len(mass))
    return (offsets * (mass * r2**-1.5)[..., None]).sum(1)


@pytest.mark.parametrize(("fn", "shapes"), [(with_where, [()] * 4), (with_one_array, [(3,), ()])])
def test_other_spellings_store_no_matrix(fn, shapes, x64):
    rng, n = np.random.default_rng(0), 600
    args = [rng.normal(size=(n, *shape)) for shape in shapes]
    program = unjax.trace(fn, *args)
    assert workspace_bytes(program) < n * n
    assert_same(program.compile("c")(*args), jax.jit(fn)(*args), 1e-9)
