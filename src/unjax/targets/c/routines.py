"""Writes the calls of routines: the hand-written functions in `runtime/c`.

Sorts, FFTs and factorisations use one, on dense arrays. `products.py` has those of products.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from unjax.decompose.products import is_plain_fft
from unjax.decompose.reduce import is_plain_key
from unjax.ir import Eqn, Shape, Type, dtypes
from unjax.ir.sizes import at_most, is_fixed, likely, maximum, minimum
from unjax.loops.ir.statements import Routine

_MOST_INSERTED = 64  # A larger top-k is a sort.
_LARGEST_RADIX = 31  # As in fft.h.
_LINE_BYTES = 64
_LONGEST_GROUPED_FFT = 1 << 13  # Longer rows, side by side, would not stay in the cache.
_THREADED_FFT = 1 << 15  # Elements in all rows.
_FFT_TEAMS = 8
_RANKED_BYTES = 16

_Size = Callable[[int], str]
_REAL = (dtypes.F32, dtypes.F64)
_INEXACT = (*_REAL, dtypes.C64, dtypes.C128)


def routine_call(eqn: Eqn) -> Routine | None:
    """The routine for an equation; None if it has none, or must first be decomposed to fit one."""
    routine = ROUTINES[eqn.op](eqn) if eqn.op in ROUTINES else None
    if routine is not None and all(var.type.size == 0 for var in eqn.outputs):
        return Routine(0, lambda *_: [])
    return routine


def _statement(size: _Size, function: str, *arguments: Any) -> str:
    words = (
        str(x).lower() if type(x) is bool else x if type(x) is str else size(x) for x in arguments
    )
    return f"uj_{function}({', '.join(words)});"


def _typed(function: str, eqn: Eqn) -> str:
    return f"{function}_{eqn.inputs[0].type.dtype.short}"


def _plain(eqn: Eqn, function: str, sizes: Sequence[object], scratch_bytes: int = 0) -> Routine:
    """A routine that takes sizes, operands, results and, if it needs any, the scratch."""

    def render(
        inputs: Sequence[str], outputs: Sequence[str], scratch: str, size: _Size
    ) -> list[str]:
        extra = [scratch] * (scratch_bytes != 0)
        return [_statement(size, _typed(function, eqn), *sizes, *inputs, *outputs, *extra)]

    return Routine(scratch_bytes, render)


def _around(shape: Shape, axis: int) -> tuple[int, int, int]:
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def _sort(eqn: Eqn) -> Routine | None:
    types, key_count = [x.type.dtype for x in eqn.inputs], eqn.attrs["num_keys"]
    if not all(map(is_plain_key, types[:key_count])) or any(x.kind == "k" for x in types):
        return None
    sizes = _around(eqn.inputs[0].type.shape, eqn.attrs["dimension"])

    def render(
        inputs: Sequence[str], outputs: Sequence[str], scratch: str, size: _Size
    ) -> list[str]:
        columns = (f"{{{a}, {b}, {x.numpy.itemsize}}}" for a, b, x in zip(inputs, outputs, types))
        table = f"(const uj_column[]){{{', '.join(columns)}}}"
        return [_statement(size, "sort", *sizes, key_count, len(types), table, scratch)]

    return Routine(2 * sizes[1] * _RANKED_BYTES, render)


def _top_k(eqn: Eqn) -> Routine | None:
    x, k = eqn.inputs[0].type, eqn.attrs["k"]
    if not is_plain_key(x.dtype) or not at_most(k, _MOST_INSERTED):
        return None
    return _plain(eqn, "top_k", (*_around(x.shape, eqn.attrs["axis"]), k))


def _padded_length(length: int) -> int:
    """Its own, unless it has a large prime factor. For a symbolic length, a bound on that."""
    if not is_fixed(length):
        return 4 * length
    smooth = math.factorial(_LARGEST_RADIX) ** length.bit_length() % max(length, 1) == 0
    return length if smooth else 1 << (2 * length - 2).bit_length()


def _fft(eqn: Eqn) -> Routine | None:
    x, direction = eqn.inputs[0].type, eqn.attrs["fft_type"]
    if not is_plain_fft(direction, eqn.attrs["fft_lengths"]):
        return None
    count, real = math.prod(x.shape[:-1]), "r" in direction
    length, dtype = eqn.attrs["fft_lengths"][0] // (1 + real), dtypes.complex_of(x.dtype)
    padded = _padded_length(length)
    itemsize = dtype.numpy.itemsize
    lanes = 2 * _LINE_BYTES // itemsize
    width = minimum(maximum(count, 1), lanes) if likely(padded) <= _LONGEST_GROUPED_FFT else 1
    plane = padded * width + lanes  # The gap also keeps the planes apart in the cache.
    most = 1 + (_FFT_TEAMS - 1) * minimum(count * padded // _THREADED_FFT, 1)
    teams = minimum(maximum(-(-count // (width if is_fixed(width) else lanes)), 1), most)
    sizes = (count, length, *[padded] * is_fixed(length), width, plane, teams)
    function = f"{'fft' if is_fixed(length) else 'any_fft'}_{dtype.short}"
    settings = (*sizes, direction.startswith("i"), real)

    def render(
        inputs: Sequence[str], outputs: Sequence[str], scratch: str, size: _Size
    ) -> list[str]:
        return [_statement(size, function, *settings, *inputs, *outputs, scratch)]

    return Routine((5 * padded + 2 * plane * teams) * itemsize, render)


def _each_matrix(eqn: Eqn, sizes: Sequence[object], scratch_elements: int | None = None) -> Routine:
    """A routine for one matrix, in a loop over the batch axes."""
    first = eqn.inputs[0].type
    rank, count = first.ndim - 2, math.prod(first.shape[:-2])
    scratch_bytes = (
        0 if scratch_elements is None else maximum(scratch_elements, 1) * first.dtype.bits // 8
    )
    single = _plain(eqn, eqn.op, sizes, scratch_bytes)
    absent = ["NULL"] * 2 * (eqn.op == "svd" and not eqn.attrs["compute_uv"])

    def shifted(pointers: Sequence[str], types: Iterable[Type], size: _Size) -> list[str]:
        steps = (math.prod(type.shape[rank:]) if count != 1 else 0 for type in types)
        return [x if n == 0 else f"{x} + uj_set * {size(n)}" for x, n in zip(pointers, steps)]

    def render(
        inputs: Sequence[str], outputs: Sequence[str], scratch: str, size: _Size
    ) -> list[str]:
        inputs = shifted(inputs, (x.type for x in eqn.inputs), size)
        outputs = shifted(outputs, (x.type for x in eqn.outputs), size) + absent
        (statement,) = single.render(inputs, outputs, scratch, size)
        counter = "size_t" if is_fixed(count) else "int64_t"
        loop = f"for ({counter} uj_set = 0; uj_set < {size(count)}; uj_set++)"
        return [statement] if count == 1 else [loop, f"    {statement}"]

    return Routine(scratch_bytes, render)


def _factorization(rule: Callable[[Eqn, int, int], Routine | None], eqn: Eqn) -> Routine | None:
    a = eqn.inputs[0].type
    return rule(eqn, *a.shape[-2:]) if a.dtype in _INEXACT else None


def _triangular_solve(eqn: Eqn, n: int, _: int) -> Routine | None:
    attrs, width = eqn.attrs, eqn.output.type.shape[-1]
    if not attrs["left_side"] or attrs["transpose_a"] or attrs["conjugate_a"]:
        return None
    return _each_matrix(eqn, (n, width, attrs["lower"], attrs["unit_diagonal"]))


def _householder_product(eqn: Eqn, m: int, n: int) -> Routine:
    count = eqn.inputs[1].type.shape[-1]
    return _each_matrix(eqn, (m, n, count), m * (count + 1))


def _eigh(eqn: Eqn, n: int, _: int) -> Routine | None:
    plain = eqn.attrs["lower"] and eqn.attrs["subset_by_index"] is None
    return _each_matrix(eqn, (n,), (n + 3) * n) if plain else None


def _svd(eqn: Eqn, m: int, n: int) -> Routine | None:
    if m < n or eqn.attrs["subset_by_index"] not in (None, (0, n)):
        return None
    return _each_matrix(eqn, (m, n, m if eqn.attrs["full_matrices"] else n), (m + 1) * (n + 1))


_FACTORIZATIONS: dict[str, Callable[[Eqn, int, int], Routine | None]] = {
    "cholesky": lambda eqn, n, _: _each_matrix(eqn, (n,)),
    "lu": lambda eqn, m, n: _each_matrix(eqn, (m, n)),
    "geqrf": lambda eqn, m, n: _each_matrix(eqn, (m, n), m * n),
    "householder_product": _householder_product,
    "triangular_solve": _triangular_solve,
    "eigh": _eigh,
    "svd": _svd,
}
ROUTINES: dict[str, Callable[[Eqn], Routine | None]] = {
    "sort": _sort,
    "top_k": _top_k,
    "fft": _fft,
    **{name: partial(_factorization, rule) for name, rule in _FACTORIZATIONS.items()},
}
