"""Writes factorisations and solves of tiny matrices as straight-line arithmetic on their elements.

    triangular_solve(a, b), lower, 2 x 2   ->   x0 = b0 / a00; x1 = (b1 - a10 * x0) / a11

It fuses with what surrounds it and stays in registers; over a batch of matrices it vectorises.
"""

import math
from collections.abc import Sequence
from typing import Any

from unjax.decompose import arrays as xp
from unjax.decompose.arrays import where
from unjax.decompose.linalg import magnitude
from unjax.decompose.value import Value, constant, formulas
from unjax.ir import Eqn, dtypes
from unjax.ir.sizes import is_fixed

_LARGEST = 4


def is_tiny(eqn: Eqn) -> bool:
    """Whether this module has a rule for the equation, and its matrices are small enough."""
    if eqn.op not in DECOMPOSITIONS:
        return False
    return all(is_fixed(size) and 0 < size <= _LARGEST for size in eqn.inputs[0].type.shape[-2:])


def _elements(a: Value) -> list[list[Value]]:
    return [[a[..., i, j] for j in range(a.shape[-1])] for i in range(a.shape[-2])]


def _matrix(rows: Sequence[Sequence[Value]]) -> Value:
    flat = xp.stack([x for row in rows for x in row], -1)
    return flat.reshape((*flat.shape[:-1], len(rows), len(rows[0])))


def _cholesky(a: Value) -> Value:
    rows, positive = _elements(a), constant(True, dtypes.BOOL)
    for j, row in enumerate(rows):
        for i in range(j, len(rows)):
            for k in range(j):
                rows[i][j] = rows[i][j] - rows[i][k] * xp.conj(row[k])
        positive = positive & (xp.real(row[j]) > 0)
        row[j] = xp.sqrt(xp.real(row[j])).astype(a.dtype)
        for i in range(j + 1, len(rows)):
            rows[i][j] = rows[i][j] / row[j]
    failed = complex(math.nan, math.nan) if a.dtype.kind == "c" else math.nan
    return where(positive[..., None, None], _matrix(rows), failed)


def _lu(a: Value) -> list[Value]:
    # Each row carries its first position along as one more element.
    rows = [[*row, constant(i, dtypes.I32)] for i, row in enumerate(_elements(a))]
    pivots = []
    for j in range(min(a.shape[-2:])):
        pivot, largest = constant(j, dtypes.I32), magnitude(rows[j][j])
        for i in range(j + 1, len(rows)):
            larger = magnitude(rows[i][j]) > largest
            pivot, largest = where(larger, i, pivot), where(larger, magnitude(rows[i][j]), largest)
        pivots.append(pivot)
        for i in range(j + 1, len(rows)):
            swap, pairs = pivot == i, list(zip(rows[i], rows[j]))
            rows[j] = [where(swap, x, y) for x, y in pairs]
            rows[i] = [where(swap, y, x) for x, y in pairs]
        for row in rows[j + 1 :]:
            row[j] = where(rows[j][j] == 0, row[j], row[j] / rows[j][j])
            row[j + 1 : -1] = [x - row[j] * y for x, y in zip(row[j + 1 : -1], rows[j][j + 1 :])]
    order = [row.pop() for row in rows]
    return [_matrix(rows), xp.stack(pivots, -1), xp.stack(order, -1)]


def _triangular_solve(a: Value, b: Value, *, lower: bool, unit_diagonal: bool, **_: Any) -> Value:
    """For the form a x = b."""
    solved: dict[int, Value] = {}
    for i in range(a.shape[-1])[:: 1 if lower else -1]:
        row = b[..., i, :]
        for j, known in solved.items():
            row = row - a[..., i, j, None] * known
        solved[i] = row if unit_diagonal else row / a[..., i, i, None]
    return xp.stack([solved[i] for i in sorted(solved)], -2)


DECOMPOSITIONS = formulas({"cholesky": _cholesky, "lu": _lu, "triangular_solve": _triangular_solve})
