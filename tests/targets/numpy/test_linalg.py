"""Solvers and factorisations, on good, singular and empty matrices."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.lax import linalg

import unjax
from tests.harness.uniqueness import assert_equivalent
from tests.targets.numpy.checks import assert_like_jax, normal

both_kinds = pytest.mark.parametrize("dtype", [np.float32, np.complex64])

FREE_SIGNS = {
    "svd": linalg.svd,
    "eigh": linalg.eigh,
    "eig": linalg.eig,
    "qr": lambda a: linalg.qr(a, pivoting=True),
    "schur": linalg.schur,
    "lu": linalg.lu,
}


@both_kinds
@pytest.mark.parametrize("group", FREE_SIGNS)
def test_factorisations_have_their_defining_property(group, dtype):
    fn, a = FREE_SIGNS[group], normal(2, 5, 5, dtype=dtype)
    got, expected = list(unjax.trace(fn, a).compile("numpy")(a)), fn(a)
    assert_equivalent(group, [a], got, expected)
    got[0] = np.roll(got[0], 1, axis=-1)
    with pytest.raises(AssertionError):
        assert_equivalent(group, [a], got, expected)


@both_kinds
def test_triangular_solves(dtype):
    names = "left_side", "lower", "transpose_a", "conjugate_a", "unit_diagonal"
    settings = [dict(zip(names, flags)) for flags in itertools.product([False, True], repeat=5)]
    a, b = normal(2, 3, 3, dtype=dtype) + 3 * np.eye(3, dtype=dtype), normal(2, 3, 3, dtype=dtype)
    assert_like_jax(lambda a, b: [linalg.triangular_solve(a, b, **s) for s in settings], a, b)


def test_everyday_solvers_need_numpy_alone():
    def fn(a, b):
        factor = jnp.linalg.cholesky(a @ a.T)
        solved = jax.scipy.linalg.cho_solve((factor, True), b), jnp.linalg.solve(a, b)
        return solved, jnp.linalg.det(a), linalg.lu(a[:4]), linalg.lu(a[:, :4])

    source = assert_like_jax(fn, normal(7, 7) + 4 * np.eye(7, dtype=np.float32), normal(7))
    assert "scipy" not in source.lower()


def test_failure_is_nan_for_that_matrix_only():
    def fn(a, bad):
        return jnp.linalg.cholesky(a), jnp.linalg.svdvals(bad), jnp.linalg.eigvalsh(a)

    a = np.float32([[[2, 1], [1, 2]], [[1, 2], [2, 1]]])
    assert_like_jax(fn, a, np.where(a[:, :1, :1] > 1, a, np.float32(np.nan)))


def test_singular_matrices():
    assert_like_jax(lambda a: (linalg.lu(a), jnp.linalg.slogdet(a)), np.ones((3, 3), np.float32))


@pytest.mark.parametrize("shape", [(0, 3, 3), (0, 0), (1, 1)])
def test_smallest_shapes(shape):
    def fn(a):
        return linalg.lu(a), linalg.qr(a), linalg.svd(a), linalg.eigh(a), linalg.cholesky(a)

    assert_like_jax(fn, np.ones(shape, np.float32))


@both_kinds
def test_reflectors_and_bands(dtype):
    def fn(a, b):
        packed, taus = linalg.hessenberg(a)
        solved = linalg.tridiagonal_solve(b[..., 0], b[..., 1] + 5, b[..., 2], a)
        applied = linalg.ormqr(packed, taus, b, transpose=True)
        return linalg.householder_product(packed, taus), linalg.tridiagonal(a), solved, applied

    args = normal(2, 4, 4, dtype=dtype), normal(2, 4, 3, dtype=dtype, seed=1)
    assert_like_jax(fn, *args, tolerance=1e-4)
