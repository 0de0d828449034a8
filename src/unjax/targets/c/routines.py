"""Writes the calls of routines: the hand-written functions in `runtime/c`.

Sorts and factorisations use one, on dense arrays. See also `products.py` and `fourier.py`.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from unjax.decompose.reduce import is_plain_key
from unjax.ir import Eqn, Shape, Type, dtypes
from unjax.ir.sizes import at_most, is_fixed, likely, maximum
from unjax.loops.ir.statements import Routine

_MOST_INSERTED = 64  # A larger top-k is a sort.
_BLOCKED_FROM = 48  # Rows of a real matrix, for the routines of blocked.h.
_FEWEST_BLOCKED_COLUMNS = 4  # Of a right-hand side.
_LAPACK_FROM = 32  # The shorter side of a real matrix, for those of lapack.h.
_LAPACK_BLOCK = 80  # Room for this many rows and columns lets it use its own products.
_RANKED_BYTES = 16

WriteSize = Callable[[int], str]
_REAL = (dtypes.F32, dtypes.F64)
_INEXACT = (*_REAL, dtypes.C64, dtypes.C128)


def routine_call(eqn: Eqn) -> Routine | None:
    """The routine for an equation; None if it has none, or must first be decomposed to fit one."""
    routine = ROUTINES[eqn.op](eqn) if eqn.op in ROUTINES else None
    if routine is not None and all(var.type.size == 0 for var in eqn.outputs):
        return Routine(0, lambda *_: [])
    return routine


def statement(size: WriteSize, function: str, *arguments: Any) -> str:
    words = (
        str(x).lower() if type(x) is bool else x if type(x) is str else size(x) for x in arguments
    )
    return f"uj_{function}({', '.join(words)});"


def _typed(function: str, eqn: Eqn) -> str:
    return f"{function}_{eqn.inputs[0].type.dtype.short}"


def _plain(eqn: Eqn, function: str, sizes: Sequence[object], scratch_bytes: int = 0) -> Routine:
    """A routine that takes sizes, operands, results and, if it needs any, the scratch."""

    def render(
        inputs: Sequence[str], outputs: Sequence[str], scratch: str, size: WriteSize
    ) -> list[str]:
        extra = [scratch] * (scratch_bytes != 0)
        return [statement(size, _typed(function, eqn), *sizes, *inputs, *outputs, *extra)]

    return Routine(scratch_bytes, render)


def _around(shape: Shape, axis: int) -> tuple[int, int, int]:
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def _sort(eqn: Eqn) -> Routine | None:
    types, key_count = [x.type.dtype for x in eqn.inputs], eqn.attrs["num_keys"]
    if not all(map(is_plain_key, types[:key_count])) or any(x.kind == "k" for x in types):
        return None
    sizes = _around(eqn.inputs[0].type.shape, eqn.attrs["dimension"])

    def render(
        inputs: Sequence[str], outputs: Sequence[str], scratch: str, size: WriteSize
    ) -> list[str]:
        columns = (f"{{{a}, {b}, {x.numpy.itemsize}}}" for a, b, x in zip(inputs, outputs, types))
        table = f"const uj_column uj_columns[] = {{{', '.join(columns)}}};"
        call = statement(size, "sort", *sizes, key_count, len(types), "uj_columns", scratch)
        return ["{", f"    {table}", f"    {call}", "}"]

    return Routine(2 * sizes[1] * _RANKED_BYTES, render)


def _top_k(eqn: Eqn) -> Routine | None:
    x, k = eqn.inputs[0].type, eqn.attrs["k"]
    if not is_plain_key(x.dtype) or not at_most(k, _MOST_INSERTED):
        return None
    return _plain(eqn, "top_k", (*_around(x.shape, eqn.attrs["axis"]), k))


def _each_matrix(
    eqn: Eqn, sizes: Sequence[object], scratch_elements: int | None = None, large: bool = False
) -> Routine:
    """A routine for one matrix, in a loop over the batch axes."""
    first = eqn.inputs[0].type
    rank, count = first.ndim - 2, math.prod(first.shape[:-2])
    scratch_bytes = (
        0 if scratch_elements is None else maximum(scratch_elements, 1) * first.dtype.bits // 8
    )
    single = _plain(eqn, "large_" * large + eqn.op, sizes, scratch_bytes)
    absent = ["NULL"] * 2 * (eqn.op == "svd" and not eqn.attrs["compute_uv"])

    def shifted(pointers: Sequence[str], types: Iterable[Type], size: WriteSize) -> list[str]:
        steps = (math.prod(type.shape[rank:]) if count != 1 else 0 for type in types)
        return [x if n == 0 else f"{x} + uj_set * {size(n)}" for x, n in zip(pointers, steps)]

    def render(
        inputs: Sequence[str], outputs: Sequence[str], scratch: str, size: WriteSize
    ) -> list[str]:
        inputs = shifted(inputs, (x.type for x in eqn.inputs), size)
        outputs = shifted(outputs, (x.type for x in eqn.outputs), size) + absent
        (call,) = single.render(inputs, outputs, scratch, size)
        counter = "size_t" if is_fixed(count) else "int64_t"
        loop = f"for ({counter} uj_set = 0; uj_set < {size(count)}; uj_set++)"
        return [call] if count == 1 else [loop, f"    {call}"]

    return Routine(scratch_bytes, render)


def _factorization(rule: Callable[[Eqn, int, int], Routine | None], eqn: Eqn) -> Routine | None:
    a = eqn.inputs[0].type
    return rule(eqn, *a.shape[-2:]) if a.dtype in _INEXACT else None


def _is_blocked(eqn: Eqn, *sizes: int) -> bool:
    return eqn.inputs[0].type.dtype in _REAL and min(map(likely, sizes)) >= _BLOCKED_FROM


def _suits_lapack(eqn: Eqn, m: int, n: int) -> bool:
    """Its sizes, and that of the room that it works in, must fit an int."""
    is_real = eqn.inputs[0].type.dtype in _REAL
    return is_real and is_fixed(m, n) and min(m, n) >= _LAPACK_FROM and 8 * m * n < 2**31


def _cholesky(eqn: Eqn, n: int, _: int) -> Routine:
    large = _is_blocked(eqn, n)
    return _each_matrix(eqn, (n,), n * n if large else None, large)


def _geqrf(eqn: Eqn, m: int, n: int) -> Routine:
    if not _suits_lapack(eqn, m, n):
        return _each_matrix(eqn, (m, n), m * n)
    return _each_matrix(eqn, (m, n, _LAPACK_BLOCK * n), (m + _LAPACK_BLOCK) * n, large=True)


def _triangular_solve(eqn: Eqn, n: int, _: int) -> Routine | None:
    attrs, width = eqn.attrs, eqn.output.type.shape[-1]
    if not attrs["left_side"] or attrs["transpose_a"] or attrs["conjugate_a"]:
        return None
    large = _is_blocked(eqn, n) and likely(width) > _FEWEST_BLOCKED_COLUMNS
    return _each_matrix(eqn, (n, width, attrs["lower"], attrs["unit_diagonal"]), large=large)


def _householder_product(eqn: Eqn, m: int, n: int) -> Routine:
    count = eqn.inputs[1].type.shape[-1]
    if not (_suits_lapack(eqn, m, n) and is_fixed(count) and m >= n >= count):
        return _each_matrix(eqn, (m, n, count), m * (count + 1))
    room = _LAPACK_BLOCK * n
    return _each_matrix(eqn, (m, n, count, room), m * (n + 1) + room, large=True)


def _eigh(eqn: Eqn, n: int, _: int) -> Routine | None:
    if not eqn.attrs["lower"] or eqn.attrs["subset_by_index"] is not None:
        return None
    if not _suits_lapack(eqn, n, n):
        return _each_matrix(eqn, (n,), (n + 3) * n)
    room = (2 * n + _LAPACK_BLOCK) * n
    return _each_matrix(eqn, (n, room), n * n + room + 5 * n + 3, large=True)


def _svd(eqn: Eqn, m: int, n: int) -> Routine | None:
    if m < n or eqn.attrs["subset_by_index"] not in (None, (0, n)):
        return None
    width = m if eqn.attrs["full_matrices"] else n
    if not _suits_lapack(eqn, m, n) or (eqn.attrs["compute_uv"] and m * width >= 2**31):
        return _each_matrix(eqn, (m, n, width), (m + 1) * (n + 1))
    room = 4 * n * n + _LAPACK_BLOCK * min(m + n, 2**22) + m
    vectors = (m * width + n * n) * eqn.attrs["compute_uv"]
    return _each_matrix(eqn, (m, n, width, room), m * n + vectors + room + 8 * n, large=True)


_FACTORIZATIONS: dict[str, Callable[[Eqn, int, int], Routine | None]] = {
    "cholesky": _cholesky,
    "lu": lambda eqn, m, n: _each_matrix(eqn, (m, n), large=_is_blocked(eqn, m, n)),
    "geqrf": _geqrf,
    "householder_product": _householder_product,
    "triangular_solve": _triangular_solve,
    "eigh": _eigh,
    "svd": _svd,
}
ROUTINES: dict[str, Callable[[Eqn], Routine | None]] = {
    "sort": _sort,
    "top_k": _top_k,
    **{name: partial(_factorization, rule) for name, rule in _FACTORIZATIONS.items()},
}
