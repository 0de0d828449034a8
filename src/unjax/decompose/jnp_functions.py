"""Writes `ldexp` and `frexp` as operations on bits, and `searchsorted` and `nonzero` as bisections.

searchsorted(table, x)   ->   a loop that halves the range [low, high] of each element of x
"""

import math
from collections.abc import Callable, Sequence

import ml_dtypes

from unjax.decompose.arrays import full, iota, isnan, maximum, minimum, where
from unjax.decompose.blocks import fori_loop, while_loop
from unjax.decompose.rule import Decomposition
from unjax.decompose.value import Value, constant, emit, formula
from unjax.ir import DType, Shape, dtypes
from unjax.ir.sizes import is_fixed


class _Fields:
    """The sign, exponent and mantissa bits of floating-point numbers."""

    def __init__(self, x: Value) -> None:
        info = ml_dtypes.finfo(x.dtype.numpy)
        self._x, self._bits, self._width = x, x.bits(), int(info.nmant)
        self.top, self.bias = (1 << int(info.nexp)) - 1, int(info.maxexp) - 1
        self.exponent = ((self._bits >> self._width) & self.top).astype(dtypes.I32)
        self.ordinary = (self.exponent > 0) & (self.exponent < self.top)

    def with_exponent(self, exponent: Value) -> Value:
        """Zero below the range, and infinite above. Zeros, infinities and NaN stay."""
        bits = self._bits
        sign = bits & (1 << (bits.dtype.bits - 1))
        inside = (exponent > 0) & (exponent < self.top)
        mantissa = where(inside, bits & ((1 << self._width) - 1), 0)
        field = minimum(maximum(exponent, 0), self.top).astype(bits.dtype) << self._width
        special = where(self.exponent == 0, sign, bits)
        return where(self.ordinary, sign | field | mantissa, special).view(self._x.dtype)


@formula
def _ldexp(x: Value, shift: Value) -> Value:
    fields = _Fields(x)
    least, most = shift.dtype.limits
    reach = 4 * fields.top  # Further than this changes nothing, and could overflow.
    shift = minimum(maximum(shift, max(least, -reach)), min(most, reach))
    return fields.with_exponent(fields.exponent + shift.astype(dtypes.I32))


@formula
def _frexp(x: Value) -> list[Value]:
    fields = _Fields(x)
    half = fields.bias - 1
    fraction = fields.with_exponent(full(x.shape, half, dtypes.I32))
    return [fraction, where(fields.ordinary, fields.exponent - half, 0)]


def _first_true(count: int, shape: Shape, test: Callable[[Value], Value]) -> Value:
    """Bisects [0, count] for the first position at which `test` holds, in JAX's own steps."""

    def step(_: Value, low: Value, high: Value) -> list[Value]:
        middle = low + (high - low) / 2
        left = test(middle)
        return [where(left, low, middle), where(left, middle, high)]

    bounds = [full(shape, 0, dtypes.I32), full(shape, count, dtypes.I32)]
    if is_fixed(count):
        return fori_loop(count.bit_length(), step, bounds)[1] if count else bounds[0]
    return while_loop(
        lambda left, *_: left > 0,
        lambda left, *bounds: [left >> 1, *step(left, *bounds)],
        [constant(count, dtypes.I32), *bounds],
    )[2]


def _take(rows: Value, positions: Value) -> Value:
    """As `np.take_along_axis` on the last axis, with any number of positions for each row."""
    *batch, length = rows.shape
    count = math.prod(batch)
    offsets = iota((count, positions.size // count)) * length
    flat = offsets + positions.reshape(offsets.shape)
    found = emit(
        "gather",
        rows.reshape((rows.size,)),
        flat.reshape((flat.size, 1)),
        offset_dims=(),
        collapsed_slice_dims=(0,),
        start_index_map=(0,),
        slice_sizes=(1,),
        mode="clip",
    )
    return found.reshape(positions.shape)


def _precedes(a: Value, b: Value) -> Value:
    """The order of `sort`, in which NaN comes last."""
    return (a < b) | (isnan(b) & ~isnan(a)) if a.dtype.is_inexact else a < b


@formula
def _searchsorted(
    table: Value, query: Value, *, side: str, dimension: int, batch_dims: int, dtype: DType
) -> Value:
    rows = table.moveaxis(dimension, -1)
    shape = rows.shape[:-1] + query.shape[batch_dims:]
    if 0 in shape:
        return full(shape, 0, dtype)
    query = query.broadcast_to(shape, [*range(batch_dims), *range(rows.ndim - 1, len(shape))])

    def test(position: Value) -> Value:
        entry = _take(rows, position)
        return ~_precedes(entry, query) if side == "left" else _precedes(query, entry)

    return _first_true(rows.shape[-1], shape, test).astype(dtype)


@formula
def _nonzero(
    x: Value, *fills: Value, size: int, axes: Sequence[int], out_dtype: DType
) -> list[Value]:
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    extents = [x.shape[axis] for axis in sorted(axes)]
    batch, length = tuple(x.shape[axis] for axis in kept), math.prod(extents)
    shape = (*batch, size)
    blanks = [fill[..., None] for fill in fills] or [full((), 0, out_dtype)] * len(axes)
    if not x.size or not size or not axes:
        return blanks
    rows = (x != 0).transpose([*kept, *sorted(axes)]).reshape((*batch, length))
    counts = emit("cumsum", rows.astype(dtypes.I32), axis=len(batch))
    rank = iota(shape, -1)
    flat = _first_true(length, shape, lambda position: _take(counts, position) > rank)
    strides = [math.prod(extents[axis + 1 :]) for axis in range(len(extents))]
    return [
        where(flat < length, (flat / stride % extent).astype(out_dtype), blank)
        for stride, extent, blank in zip(strides, extents, blanks)
    ]


DECOMPOSITIONS: dict[str, Decomposition] = {
    "ldexp": _ldexp,
    "frexp": _frexp,
    "searchsorted": _searchsorted,
    "nonzero": _nonzero,
}
