"""Factorisations that only SciPy offers. Leading axes are a batch."""

from typing import Any

import numpy as np

from unjax.runtime.numpy.aliases import Array, ArrayFunction


def each_matrix(function: ArrayFunction, a: Array, *others: Array, **options: Any) -> list[Array]:
    """Stacks the results of a function of single matrices. The batch must not be empty."""
    if a.ndim == 2:
        return list(function(a, *others, **options))
    each = [each_matrix(function, *matrices, **options) for matrices in zip(a, *others)]
    return [np.stack(parts) for parts in zip(*each)]


def lapack_routine(name: str, a: Array, complex_name: str = "") -> Any:
    from scipy.linalg import get_lapack_funcs

    return get_lapack_funcs(complex_name if complex_name and a.dtype.kind == "c" else name, (a,))


def nan_unless(ok: bool, *results: Array) -> list[Array]:
    return [x if ok else x * np.nan for x in results]


def pivoted_qr(a: Array, full_matrices: bool) -> tuple[Array, Array, Array]:
    from scipy import linalg

    mode = "full" if full_matrices else "economic"
    q, r, order = linalg.qr(a, mode=mode, pivoting=True, check_finite=False)
    return q, r, order.astype(np.int32)


def eig_both_sides(a: Array, right: bool) -> list[Array]:
    """Eigenvalues, left eigenvectors and, if wanted, right ones."""
    from scipy import linalg

    finite = bool(np.isfinite(a).all())
    results = linalg.eig(a if finite else np.zeros_like(a), left=True, right=right)
    return nan_unless(finite, *(x.astype(np.result_type(a, np.complex64)) for x in results))


def schur(a: Array, vectors: bool) -> list[Array]:
    from scipy import linalg

    finite = bool(np.isfinite(a).all())
    return nan_unless(finite, *linalg.schur(a if finite else np.zeros_like(a)))[: 1 + vectors]


def geqrf(a: Array) -> list[Array]:
    return list(lapack_routine("geqrf", a)(a)[:2])


def householder_product(a: Array, taus: Array) -> list[Array]:
    return [lapack_routine("orgqr", a, "ungqr")(a, taus)[0]]


def ormqr(a: Array, taus: Array, c: Array, left: bool, transpose: bool) -> list[Array]:
    form = "N" if not transpose else "C" if a.dtype.kind == "c" else "T"
    multiply = lapack_routine("ormqr", a, "unmqr")
    return [multiply("L" if left else "R", form, a[:, : len(taus)], taus, c, 64 * max(c.shape))[0]]


def hessenberg(a: Array) -> list[Array]:
    *results, info = lapack_routine("gehrd", a)(a)
    return nan_unless(info == 0, *results)


def tridiagonal(a: Array, lower: bool) -> list[Array]:
    *results, info = lapack_routine("sytrd", a, "hetrd")(a, lower=lower)
    return nan_unless(info == 0, *results)


def tridiagonal_solve(b: Array, lower: Array, middle: Array, upper: Array) -> list[Array]:
    if len(middle) == 1:
        return nan_unless(middle[0] != 0, b / middle)
    *_, x, info = lapack_routine("gtsv", b)(lower[1:], middle, upper[:-1], b)
    return nan_unless(info == 0, x)
