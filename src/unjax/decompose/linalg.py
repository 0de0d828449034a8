"""Writes factorisations and solves in terms of plainer ones, or of loops.

u, s, vt = svd(a), for a wide a   ->   p, s, q = svd(a.T); u, vt = q.T, p.T
"""

from typing import Any

from unjax.decompose import arrays as xp
from unjax.decompose.arrays import where
from unjax.decompose.blocks import fori_loop, scan
from unjax.decompose.products import matmul
from unjax.decompose.value import Value, emit, emit_all, formulas
from unjax.errors import CannotExpress
from unjax.ir import Shape
from unjax.ir.sizes import minimum


def magnitude(x: Value) -> Value:
    """The measure by which LAPACK chooses pivots."""
    return abs(emit("real", x)) + abs(emit("imag", x)) if x.dtype.kind == "c" else abs(x)


def _adjoint(a: Value) -> Value:
    return xp.conj(a.mT)


def _triangular_solve(
    a: Value,
    b: Value,
    *,
    left_side: bool,
    lower: bool,
    transpose_a: bool,
    conjugate_a: bool,
    unit_diagonal: bool,
) -> Value | None:
    """Reduces every variant to the plain one, a x = b."""
    if left_side and not transpose_a and not conjugate_a:
        return None
    a = xp.conj(a) if conjugate_a else a
    if transpose_a == left_side:
        a, lower = a.mT, not lower
    settings = {"left_side": True, "lower": lower, "unit_diagonal": unit_diagonal}
    x = emit("triangular_solve", a, b if left_side else b.mT, **settings)
    return x if left_side else x.mT


def _pivots_to_permutation(pivots: Value, *, permutation_size: int) -> Value:
    places = xp.iota((*pivots.shape[:-1], permutation_size), -1)

    def swap(row: Value, order: Value) -> list[Value]:
        here, there = places == row, places == xp.dynamic_index(pivots, row, -1)[..., None]
        first, second = (where(at, order, 0).reduce("sum", -1)[..., None] for at in (here, there))
        return [where(here, second, where(there, first, order))]

    return fori_loop(pivots.shape[-1], swap, [places])[0] if pivots.size != 0 else places


def _reflected(a: Value, taus: Value, columns: int) -> Value:
    """The first columns of the product of the reflectors in `a`."""
    widths = [(0, 0, 0)] * (a.ndim - 1) + [(0, columns - a.shape[-1], 0)]
    return emit("householder_product", xp.pad(a, 0, widths), taus)


def _qr(a: Value, *, full_matrices: bool, pivoting: bool) -> list[Value]:
    if pivoting:
        raise CannotExpress("this target has no QR with column pivoting", "Use the NumPy target.")
    packed, taus = emit_all("geqrf", a)
    size = a.shape[-2] if full_matrices else taus.shape[-1]
    r = where(xp.iota(a.shape, -2) <= xp.iota(a.shape, -1), packed, 0)
    return [_reflected(packed, taus, size), r[..., :size, :]]


def _ormqr(a: Value, taus: Value, c: Value, *, left: bool, transpose: bool) -> Value:
    q = _reflected(a, taus, a.shape[-2])
    q = _adjoint(q) if transpose else q
    return matmul(q, c) if left else matmul(c, q)


def _eigh(a: Value, *, lower: bool, subset_by_index: Shape | None, **_: Any) -> list[Value] | None:
    """Reduces every variant to one that gives all eigenvalues, from the lower triangle."""
    if lower and subset_by_index is None:
        return None
    chosen = slice(*subset_by_index or [None])
    return [x[..., chosen] for x in emit_all("eigh", a if lower else _adjoint(a))]


def _svd(a: Value, *, subset_by_index: Shape | None, **attrs: Any) -> list[Value] | None:
    """Transposes a matrix that is wider than it is tall."""
    rows, columns = a.shape[-2:]
    if subset_by_index not in (None, (0, minimum(rows, columns))):
        raise CannotExpress("JAX has no partial SVD on a CPU", "Leave out `subset_by_index`.")
    if rows >= columns:
        return None
    values, *vectors = emit_all("svd", a.mT, **attrs)
    return [values, *(x.mT for x in reversed(vectors))]


def _tridiagonal_solve(
    lower: Value, middle: Value, upper: Value, b: Value, *, perturb_singular: bool
) -> Value:
    """Gaussian elimination with row exchanges, as LAPACK's gtsv."""
    if perturb_singular:
        raise CannotExpress("this target cannot perturb a singular system", "Leave that out.")
    size = b.shape[-2]
    if not size:
        return b
    upper = where(xp.iota(upper.shape, -1) < size - 1, upper, 0)
    below, on, above = (x.moveaxis(-1, 0)[..., None] for x in (lower, middle, upper))
    sides, zero = b.moveaxis(-2, 0), xp.full_like(on[0], 0)

    def eliminate(first: Value, second: Value, side: Value, *incoming: Value) -> list[Value]:
        held = first, second, zero, side
        swap = magnitude(first) < magnitude(incoming[0])
        pivot = [where(swap, new, old) for old, new in zip(held, incoming)]
        other = [where(swap, old, new) for old, new in zip(held, incoming)]
        factor = other[0] / pivot[0]
        return [x - factor * y for x, y in zip(other[1:], pivot[1:])] + pivot

    def substitute(x1: Value, x2: Value, *row: Value) -> list[Value]:
        x = (row[3] - row[1] * x1 - row[2] * x2) / row[0]
        return [x, x1, x]

    rest = [x[1:] for x in (below, on, above, sides)]
    last, _, side, *rows = scan(eliminate, [on[0], above[0], sides[0]], rest, size - 1)
    end = side / last
    *_, others = scan(substitute, [end, xp.full_like(end, 0)], rows, size - 1, reverse=True)
    return xp.concatenate([others, end[None]]).moveaxis(0, -2)


def _cholesky_update(r: Value, w: Value) -> Value:
    """One Givens rotation for each row."""
    columns = xp.iota(w.shape, -1)

    def rotate(k: Value, w: Value, row: Value) -> list[Value]:
        a, b = (xp.dynamic_index(x, k, -1)[..., None] for x in (row, w))
        scale = xp.maximum(abs(a), abs(b)).astype(a.dtype)
        length = xp.sqrt((a / scale) ** 2 + (b / scale) ** 2) * scale
        cosine, sine = where(b == 0, 1, a / length), where(b == 0, 0, b / length)
        rotated = where(columns >= k, cosine * row + sine * w, row)
        return [k + 1, where(columns >= k, cosine * w - sine * row, w), rotated]

    start = [xp.full((), 0, columns.dtype), w]
    return scan(rotate, start, [r.moveaxis(-2, 0)], w.shape[-1])[-1].moveaxis(0, -2)


DECOMPOSITIONS = formulas(
    {
        "triangular_solve": _triangular_solve,
        "lu_pivots_to_permutation": _pivots_to_permutation,
        "qr": _qr,
        "ormqr": _ormqr,
        "eigh": _eigh,
        "svd": _svd,
        "tridiagonal_solve": _tridiagonal_solve,
        "cholesky_update": _cholesky_update,
        "symmetric_product": lambda a, c, alpha, beta: alpha * matmul(a, a.mT) + beta * c,
    }
)
