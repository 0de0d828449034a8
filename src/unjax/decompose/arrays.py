"""NumPy-style functions, such as `where` and `stack`, with which decompositions are written."""

import functools
from collections.abc import Callable, Sequence

from unjax.decompose.value import Operand, Value, apply, constant, emit, typed
from unjax.ir import DType, Type, dtypes
from unjax.ops.elementwise import broadcast_shape
from unjax.ops.shape import pads_nothing


def _elementwise(op: str) -> Callable[..., Value]:
    return functools.partial(apply, op)


exp, expm1, log, log1p = map(_elementwise, ("exp", "expm1", "log", "log1p"))
sin, sqrt, floor, sign = map(_elementwise, ("sin", "sqrt", "floor", "sign"))
maximum, minimum, isfinite = map(_elementwise, ("max", "min", "is_finite"))
lgamma, digamma = map(_elementwise, ("lgamma", "digamma"))


def is_whole(x: Value) -> Value:
    return x == floor(x)


def isnan(x: Value) -> Value:
    return x != x


def rint(x: Value) -> Value:
    return emit("round", x, rounding_method="to_nearest_even")


def conj(x: Value) -> Value:
    return emit("conj", x) if x.dtype.kind == "c" else x


def real(x: Value) -> Value:
    return emit("real", x) if x.dtype.kind == "c" else x


def copysign(x: Value, source: Value) -> Value:
    top = 1 << (x.dtype.bits - 1)
    return ((x.bits() & (top - 1)) | (source.bits() & top)).view(x.dtype)


def polyval(coefficients: Sequence[Operand], x: Value) -> Value:
    """Horner's rule, from the highest power down."""
    total, *rest = typed(x, *coefficients)[1:]
    for coefficient in rest:
        total = total * x + coefficient
    return total


def broadcast_arrays(*values: Value) -> list[Value]:
    ndim = max(x.ndim for x in values)
    shape = broadcast_shape([Type(x.dtype, (1,) * (ndim - x.ndim) + x.shape) for x in values])
    return [x.broadcast_to(shape) for x in values]


def where(condition: Value, yes: Operand, no: Operand) -> Value:
    """At least one of `yes` and `no` must be a value, to give the type."""
    return apply("select_n", condition, *typed(no, yes))


def full(shape: Sequence[int], fill: complex, dtype: DType) -> Value:
    return constant(fill, dtype).broadcast_to(shape)


def full_like(x: Value, fill: complex) -> Value:
    return full(x.shape, fill, x.dtype)


def iota(shape: Sequence[int], axis: int = 0, dtype: DType = dtypes.I32) -> Value:
    return emit("iota", dtype=dtype, shape=tuple(shape), dimension=axis % len(shape))


def concatenate(values: Sequence[Value], axis: int = 0) -> Value:
    if len(values) == 1:
        return values[0]
    return emit("concatenate", *values, dimension=axis % values[0].ndim)


def stack(values: Sequence[Value], axis: int = 0) -> Value:
    parts = broadcast_arrays(*values)
    shape = list(parts[0].shape)
    shape.insert(axis % (len(shape) + 1), 1)
    return concatenate([x.reshape(shape) for x in parts], axis)


def flip(x: Value, *axes: int) -> Value:
    return emit("rev", x, dimensions=tuple(axis % x.ndim for axis in axes)) if axes else x


def pad(x: Value, fill: Operand, config: Sequence[tuple[int, int, int]]) -> Value:
    """`config` has the padding before, after and between the elements of each axis."""
    if pads_nothing(config):
        return x
    return emit("pad", *typed(x, fill), padding_config=tuple(config))


def dynamic_index(x: Value, index: Value, axis: int = 0) -> Value:
    """The slice at a scalar index, which is clamped, without that axis."""
    axis %= x.ndim
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    starts = [index if i == axis else constant(0, index.dtype) for i in range(x.ndim)]
    part = emit("dynamic_slice", x, *starts, slice_sizes=(*before, 1, *after))
    return part.reshape(before + after)
