"""The factorisations that work in blocks, and those that go to LAPACK."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.lax import linalg

import unjax
from tests.harness.standalone import BUILDS, assert_sound, build_named, run_standalone
from tests.harness.uniqueness import assert_equivalent
from tests.support import assert_same
from tests.targets.numpy.checks import normal
from unjax.targets.c import blas

pytestmark = pytest.mark.usefixtures("x64")


@pytest.mark.parametrize("build", BUILDS)
def test_in_blocks(build):
    def fn(a, b):
        square = a @ a.T + jnp.eye(len(a))
        half = jnp.where(np.tri(len(a), dtype=bool), square, np.nan)
        factors = [linalg.cholesky(x, symmetrize_input=False) for x in (half, square - 1.5)]
        solved = [
            linalg.triangular_solve(square, b, left_side=True, lower=x, unit_diagonal=y)
            for x, y in [(True, False), (False, True)]
        ]
        return factors, solved, [linalg.lu(x) for x in (a, a[:50], a[:, :67], a.at[:, 20].set(0))]

    a, b = normal(149, 149, dtype=np.float64) / 20, normal(149, 75, dtype=np.float64, seed=1)
    source = unjax.trace(fn, a, b).source("c")
    assert all(f"uj_large_{x}" in source for x in ("cholesky", "triangular_solve", "lu"))
    assert_sound(fn, a, b, tolerance=1e-9, **build_named(build))


def decompositions(a):
    return (
        linalg.svd(a, full_matrices=False),
        linalg.svd(a.T),
        linalg.eigh(a[:40]),
        (linalg.svd(a, compute_uv=False), *linalg.qr(a), *linalg.qr(a.T, full_matrices=False)),
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("with_lapack", [False, True])
def test_with_and_without_lapack(dtype, with_lapack, capfd):
    a = normal(55, 40, dtype=dtype)
    program, expected = unjax.trace(decompositions, a), jax.jit(decompositions)(a)
    flat = jax.tree.leaves(program.compile("c")(a)) if with_lapack else run_standalone(program, [a])
    got = jax.tree.unflatten(jax.tree.structure(expected), flat)
    for group, ours, theirs in zip(["svd", "svd", "eigh"], got, expected):
        assert_equivalent(group, [a], ours, theirs)
    assert_same(got[-1], expected[-1], 2e-4 if dtype is np.float32 else None)
    assert capfd.readouterr() == ("", "")  # LAPACK prints what it refuses.


def test_lapack_is_what_runs():
    """Its vectors have JAX's signs, which the output's own routine does not give."""
    a = normal(55, 40, dtype=np.float64)
    assert blas.find_lapack()
    assert_same(unjax.trace(linalg.svd, a).compile("c")(a), linalg.svd(a), 1e-9)


def test_lapack_is_not_given_a_nan(capfd):
    def fn(a):
        return jnp.linalg.svdvals(a), jnp.linalg.eigvalsh(a)

    a = np.where(np.eye(40, k=-3), np.nan, 1.0)
    assert np.isnan(unjax.trace(fn, a).compile("c")(a)).all()
    assert capfd.readouterr() == ("", "")
