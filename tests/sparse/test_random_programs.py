"""No derivative has a nonzero outside its pattern. Set UNJAX_RANDOM_PROGRAMS to try more."""

import itertools
import os
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import unjax
from tests.cases.random_programs import Pool
from tests.harness.cases import cases
from tests.sparse.checks import as_dense, dense_jacobian, redrawn

COUNT = int(os.environ.get("UNJAX_RANDOM_PROGRAMS", "16"))


def mixed(pool, x):
    """Steps that the exact random programs lack, with constants that have zeros."""
    rng = pool.rng
    x = jnp.atleast_1d(x)
    y = jnp.broadcast_to(jnp.nan_to_num(pool.like(x), posinf=2, neginf=-2), x.shape)
    axis, n = pool.axis(x), x.shape[-1]
    matrix = np.array([rng.choice([0, 0, 1, 0.3]) for _ in range(n * n)], x.dtype).reshape(n, n)
    place = x.at[pool.key(x)]
    return rng.choice(
        [
            lambda: jnp.arctan(x) * y,
            lambda: x @ matrix,
            lambda: x * matrix[0],
            lambda: jnp.tensordot(x, y, (axis, axis)).reshape(-1)[:20],
            lambda: (x * y).sum(axis),
            lambda: jnp.cumsum(x, axis),
            lambda: place.add(place.get(mode="clip") ** 2),
            lambda: jnp.convolve(x.ravel(), matrix[0], "same"),
            lambda: jnp.linalg.solve(matrix + 9 * np.eye(n, dtype=x.dtype), x[..., None]),
        ]
    )()[..., None].squeeze(-1)


def differentiable_program(seed):
    rng = random.Random(seed)
    sizes = [rng.randint(2, 4) for _ in range(3)]
    floats = [np.zeros(shape, np.float32) for shape in (sizes[:2], sizes[1:2], sizes)]

    def fn(floats, *indices):
        pool = Pool(random.Random(seed + 1), [*indices, *floats])
        for _ in range(7):
            pool.grow(1)
            x = pool.rng.choice([x for x in pool.values if x.dtype == np.float32][-4:])
            if (new := mixed(pool, x)).ndim <= 4:
                pool.values.append(new)
        return [x for x in pool.values if x.dtype == np.float32][-4:]

    return fn, (floats, np.full(sizes[0], 4, np.int32), np.int32(3))


def assert_covers(program, fn, points, part=lambda x: x):
    """Where JAX's entry is finite. A NaN or an infinity spreads to entries that are really 0."""
    run, pattern = program.compile("numpy"), as_dense(program)
    # At an index out of range JAX's two modes differ, and JAX 0.10 can miscompile an update.
    ways = [(jax.jacfwd, jax.jit), (jax.jacfwd, lambda x: x), (jax.jacrev, jax.jit)]
    oracles = [dense_jacobian(fn, points[0][0], *way) for way in ways]
    for point in points:
        expected, got = part(oracles[0](*point)), as_dense(program, run(*point))
        assert not expected[np.isfinite(expected) & ~pattern].any()
        if np.isfinite(expected).all() and np.isfinite(got).all():
            tolerances = 1e-2, 1e-3 * max(abs(expected).max(initial=0), 1)
            is_close = (np.isclose(got, part(oracle(*point)), *tolerances) for oracle in oracles)
            assert any(x.all() for x in itertools.accumulate(is_close, np.logical_or))


@pytest.mark.parametrize("seed", range(COUNT))
def test_random_program(seed):
    fn, args = differentiable_program(seed)
    points = [redrawn(args, np.random.default_rng(at)) for at in range(6)]
    if seed % 4:
        assert_covers(unjax.sparse_jacobian(fn, *args), fn, points)
        return

    def total(*args):
        return sum(jnp.arctan(x).sum() for x in fn(*args))

    try:
        gradient = jax.grad(total)
        jax.eval_shape(gradient, *args)
    except ValueError:  # It has a `while`.
        gradient = jax.jacfwd(total)
    assert_covers(unjax.sparse_hessian(total, *args), gradient, points, np.triu)


def test_the_primitive_cases_of_jax():
    tried = 0
    for case in cases(COUNT * 4):
        first = case.args[0] if case.args else None
        if getattr(first, "dtype", None) != np.float32 or not 0 < first.size <= 200:
            continue
        results = jax.tree.leaves(jax.eval_shape(case.fn, *case.args))
        if any(x.dtype != np.float32 or x.size > 1000 for x in results):
            continue
        try:
            dense_jacobian(case.fn, first)(*case.args)
        except Exception:
            continue
        assert_covers(unjax.sparse_jacobian(case.fn, *case.args), case.fn, [case.args])
        tried += 1
    assert tried
