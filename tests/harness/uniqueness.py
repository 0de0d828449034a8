"""Checks, by their defining properties, results that more than one answer is right for.

Eigenvectors and singular vectors have a free sign or phase, eigenvalues of a general matrix a free
order, and ties among pivots or top elements a free choice. Arguments and results are flat lists.
"""

import numpy as np


def assert_equivalent(group, args, got, expected):
    """`got` solves the same problem as JAX's `expected`, in the same dtypes and shapes."""
    got, expected = [np.asarray(x) for x in got], [np.asarray(x) for x in expected]
    assert [(x.dtype, x.shape) for x in got] == [(x.dtype, x.shape) for x in expected]
    if any(x.size for x in got):
        CHECKS[group]([np.asarray(x) for x in args], got, expected)


def _close(got, expected, like):
    """Equal but for the rounding of a backward-stable algorithm in the precision of `like`."""
    scale = np.abs(expected).max(initial=1.0)
    tolerance = 20 * np.finfo(like.dtype).eps * np.sqrt(max(like.shape[-2:])) * scale
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance)


def _exact(x):
    return x.astype(np.complex128)


def _adjoint(x):
    return _exact(x).conj().mT


def _orthonormal_columns(q):
    product = _adjoint(q) @ q
    _close(product, np.broadcast_to(np.eye(q.shape[-1]), product.shape), q)


def _svd(_, got, expected):
    def parts(results):
        return sorted(results, key=np.ndim)

    def rebuilt(s, u, vh):
        return _exact(u[..., : s.shape[-1]]) * s[..., None, :] @ vh[..., : s.shape[-1], :]

    got, expected = parts(got), parts(expected)
    _close(got[0], expected[0], got[-1])
    if len(got) > 1:
        _orthonormal_columns(got[1])
        _orthonormal_columns(got[2].mT)
        _close(rebuilt(*got), rebuilt(*expected), got[1])


def _eigh(_, got, expected):
    def rebuilt(w, v):
        return v * w[..., None, :] @ _adjoint(v)

    got, expected = sorted(got, key=np.ndim), sorted(expected, key=np.ndim)
    _close(got[0], expected[0], got[1])
    _orthonormal_columns(got[1])
    _close(rebuilt(*got), rebuilt(*expected), got[1])


def _qr(args, got, _):
    q, r, *order = got
    a = np.take_along_axis(args[0], order[0][..., None, :], -1) if order else args[0]
    _orthonormal_columns(q)
    np.testing.assert_array_equal(r, np.triu(r))
    _close(_exact(q) @ r, a, q)


def _same_spectrum(got, expected, like):
    """Pairs each eigenvalue with the nearest that is left."""
    size = got.shape[-1]
    for ours, theirs in zip(got.reshape(-1, size), expected.reshape(-1, size)):
        left = list(ours)
        paired = [left.pop(np.argmin(np.abs(np.array(left) - value))) for value in theirs]
        _close(paired, theirs, like)


def _eig(args, got, expected):
    a = _exact(args[0])

    def residuals(w, v):
        """As right and as left eigenvectors."""
        w = w[..., None, :]
        return a @ v - v * w, _adjoint(a) @ v - v * w.conj()

    _same_spectrum(got[0], expected[0], args[0])
    for ours, theirs in zip(got[1:], expected[1:]):
        side = np.argmin([np.abs(x).max() for x in residuals(expected[0], theirs)])
        _close(a + residuals(got[0], ours)[side], a, ours)
        _close(np.linalg.norm(ours, axis=-2), np.ones(got[0].shape), ours)


def _schur(args, got, expected):
    form = got[0]
    np.testing.assert_array_equal(form, np.triu(form, 0 if form.dtype.kind == "c" else -1))
    _same_spectrum(np.linalg.eigvals(form), np.linalg.eigvals(expected[0]), form)
    for vectors in got[1:]:
        _orthonormal_columns(vectors)
        _close(_exact(vectors) @ form @ _adjoint(vectors), args[0], form)


def _lu(args, got, _):
    factors, pivots, order = got
    rows, rank = factors.shape[-2], pivots.shape[-1]
    lower = np.tril(_exact(factors), -1)[..., :rank] + np.eye(rows, rank)
    permuted = np.take_along_axis(args[0], order[..., None], -2)
    _close(lower @ np.triu(factors)[..., :rank, :], permuted, factors)
    # LAPACK compares complex pivots by |re| + |im|.
    assert np.abs(lower).max() <= (np.sqrt(2) if factors.dtype.kind == "c" else 1) + 1e-6
    for swaps, permutation in zip(pivots.reshape(-1, rank), order.reshape(-1, rows)):
        swapped = list(range(rows))
        for row, other in enumerate(swaps):
            swapped[row], swapped[other] = swapped[other], swapped[row]
        assert swapped == list(permutation)


def _approx_top_k(_, got, expected):
    """Positions may differ only where the values are tied, which the last one may be unseen."""
    values = got[0].astype(np.float64)
    np.testing.assert_array_equal(values, expected[0].astype(np.float64))
    for row, ours, theirs in zip(
        *(x.reshape(-1, x.shape[-1]) for x in (values, got[1], expected[1]))
    ):
        assert len(set(ours)) == len(ours)
        for value in set(row) - {row[-1]}:
            assert set(ours[row == value]) == set(theirs[row == value])


def _unstable_sort(_, got, expected):
    """Rows with equal keys may come in any order. Keys are the arrays by which JAX's is sorted."""
    ours, theirs = (list(zip(*side)) for side in (got, expected))
    assert sorted(ours) == sorted(theirs)
    for count in range(1, len(got) + 1):
        if (keys := [row[:count] for row in theirs]) == sorted(keys):
            assert [row[:count] for row in ours] == keys


CHECKS = {
    "svd": _svd,
    "eigh": _eigh,
    "eig": _eig,
    "qr": _qr,
    "schur": _schur,
    "lu": _lu,
    "approx_top_k": _approx_top_k,
    "unstable_sort": _unstable_sort,
}


def property_group(case):
    """The key of `CHECKS` for one of JAX's cases, or None if it has one right answer."""
    if case.name.startswith("sort_multiple_arrays") and "isstable_False" in case.name:
        return "unstable_sort"
    return case.group if case.group in CHECKS else None
