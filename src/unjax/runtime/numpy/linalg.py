"""Products, solvers and factorisations that need NumPy alone. Leading axes are a batch."""

import math
from typing import Any

import numpy as np

from unjax.runtime.numpy.aliases import Array, ArrayFunction, Ints


def dot_general(
    x: Array,
    y: Array,
    axes: tuple[Ints, Ints],
    batch: tuple[Ints, Ints],
    matmul: ArrayFunction = np.matmul,
) -> Array:
    """np.tensordot over `axes`, for each position along the `batch` axes, which come first."""
    rank, count = len(batch[0]), len(axes[0])
    x = np.moveaxis(x, (*batch[0], *axes[0]), (*range(rank), *range(-count, 0)))
    y = np.moveaxis(y, (*batch[1], *axes[1]), range(rank + count))
    lead, rows, columns = x.shape[:rank], x.shape[rank : x.ndim - count], y.shape[rank + count :]
    inner = math.prod(y.shape[rank : rank + count])
    x, y = x.reshape(*lead, math.prod(rows), inner), y.reshape(*lead, inner, math.prod(columns))
    return np.reshape(matmul(x, y), lead + rows + columns)


def long_matmul(x: Array, y: Array, block: int = 256) -> Array:
    """x @ y a block of terms at a time, so that the rounding errors of long sums stay small."""
    count = x.shape[-1] // block
    end = count * block
    left = x[..., :end].reshape(*x.shape[:-1], count, block).swapaxes(-2, -3)
    right = y[..., :end, :].reshape(*y.shape[:-2], count, block, y.shape[-1])
    total = np.sum(left @ right, axis=-3, dtype=np.result_type(x, np.float64))
    return np.asarray(total + x[..., end:] @ y[..., end:, :], x.dtype)


def nan_on_failure(factor: ArrayFunction, a: Array, **options: Any) -> list[Array]:
    """The results of a function of np.linalg, with NaN for each matrix on which it fails."""
    try:
        results = factor(a, **options)
    except np.linalg.LinAlgError:
        if a.ndim > 2:
            each = [nan_on_failure(factor, matrix, **options) for matrix in a]
            return [np.stack(parts) for parts in zip(*each)]
        harmless = np.eye(len(a), a.shape[1], dtype=a.dtype)
        return [x * np.nan for x in nan_on_failure(factor, harmless, **options)]
    return list(results) if isinstance(results, tuple) else [results]


def cholesky(a: Array) -> Array:
    """The factor, in the lower triangle. As in LAPACK, the upper one stays as it was."""

    def factor(a: Array) -> Array:
        return np.where(np.tri(a.shape[-1], dtype=bool), np.linalg.cholesky(a), a)

    return nan_on_failure(factor, a)[0]


def eigh(a: Array, lower: bool = True) -> tuple[Array, Array]:
    values, vectors = nan_on_failure(np.linalg.eigh, a, UPLO="L" if lower else "U")
    return vectors, values


def eig(a: Array) -> list[Array]:
    """Eigenvalues and right eigenvectors, always complex."""
    dtype = np.result_type(a, np.complex64)
    return [x.astype(dtype) for x in nan_on_failure(np.linalg.eig, a)]


def svd(a: Array, full_matrices: bool = True, compute_uv: bool = True) -> list[Array]:
    """The singular values, and then the vectors."""
    # LAPACK may never return from an infinity, whereas it rejects NaN.
    a = np.where(np.isfinite(a), a, np.nan)
    results = nan_on_failure(np.linalg.svd, a, full_matrices=full_matrices, compute_uv=compute_uv)
    return [results[1], results[0], results[2]] if compute_uv else results


def substitute_into(b: Array, a: Array, lower: bool, unit_diagonal: bool) -> None:
    """Solves a triangular system half by half, so that matrix products do most of the work."""
    size = a.shape[-1]
    if size > 1:
        first, second = (slice(size // 2), slice(size // 2, size))[:: 1 if lower else -1]
        substitute_into(b[..., first, :], a[..., first, first], lower, unit_diagonal)
        b[..., second, :] -= a[..., second, first] @ b[..., first, :]
        substitute_into(b[..., second, :], a[..., second, second], lower, unit_diagonal)
    elif size and not unit_diagonal:
        b /= a


def solve_triangular(a: Array, b: Array, lower: bool, unit_diagonal: bool = False) -> Array:
    """The x for which a @ x is b. The other triangle of a is not read."""
    x = np.array(b, order="C")
    substitute_into(x, a, lower, unit_diagonal)
    return x


def eliminate_into(a: Array, pivots: Array, start: int, stop: int) -> None:
    """Factors some columns of a stack of matrices, half by half, with partial pivoting."""
    if stop - start > 1:
        middle = (start + stop) // 2
        left, right = slice(start, middle), slice(middle, stop)
        eliminate_into(a, pivots, start, middle)
        substitute_into(a[:, left, right], a[:, left, left], True, True)
        a[:, middle:, right] -= a[:, middle:, left] @ a[:, left, right]
        eliminate_into(a, pivots, middle, stop)
    elif stop > start:
        column, each = a[:, start:, start], np.arange(len(a))
        rows = pivots[:, start] = start + np.argmax(abs(column.real) + abs(column.imag), axis=1)
        a[each, rows], a[:, start] = a[:, start].copy(), a[each, rows]
        column[:, 1:] /= np.where(column[:, :1] == 0, 1, column[:, :1])


def pivots_to_permutation(pivots: Array, size: int) -> Array:
    swaps = pivots.reshape(math.prod(pivots.shape[:-1]), pivots.shape[-1])
    order, each = np.tile(np.arange(size, dtype=np.int32), (len(swaps), 1)), np.arange(len(swaps))
    for row, other in enumerate(swaps.T[:size]):
        other = np.where(other < 0, other + size, other)
        found, inside = order[each, np.clip(other, 0, size - 1)], (other >= 0) & (other < size)
        order[each[inside], other[inside]] = order[inside, row]
        order[:, row] = np.where(other == row, order[:, row], found)
    return order.reshape((*pivots.shape[:-1], size))


def lu(a: Array) -> tuple[Array, Array, Array]:
    """Both triangular factors in one matrix, the row swaps, and the permutation they make."""
    *batch, rows, columns = a.shape
    rank = min(rows, columns)
    factors = np.array(a, order="C").reshape(math.prod(batch), rows, columns)
    pivots = np.empty((len(factors), rank), np.int32)
    eliminate_into(factors, pivots, 0, rank)
    if columns > rank:
        substitute_into(factors[:, :, rank:], factors[:, :, :rank], True, True)
    pivots = pivots.reshape((*batch, rank))
    return factors.reshape(a.shape), pivots, pivots_to_permutation(pivots, rows)
