"""Making arrays and moving their elements, in NumPy. A key's data axis simply stays last."""

import itertools
from collections.abc import Sequence

import numpy as np

from unjax.evaluate.terms import (
    Rule,
    Stop,
    Term,
    attribute,
    bare,
    call,
    cast,
    dtype_of,
    is_scalar,
    item,
    method,
    unless,
)
from unjax.ir import Const, Eqn, Shape, Type, dtypes
from unjax.ir.sizes import Size, at_most, is_fixed, may_be_empty
from unjax.ops.shape import resized
from unjax.runtime.numpy.shape import pad

EVERYTHING = slice(None)


def shape_term(shape: Shape) -> Term:
    return shape[0] if len(shape) == 1 else shape


def axis_term(axes: Sequence[int]) -> Term:
    return axes[0] if len(axes) == 1 else tuple(axes)


def slice_term(start: int, stop: int, step: int, size: int) -> slice:
    return (
        EVERYTHING if (start, stop, step) == (0, size, 1) else slice(start, Stop(stop, size), step)
    )


def brief_position(position: int, size: int) -> int:
    """Counted from the end, if only that makes it a number."""
    return position - size if not is_fixed(position) and is_fixed(position - size) else position


def brief_shape(shape: Shape) -> Shape:
    """For a reshape: with -1 for the size that would take the most arithmetic."""
    compound = [x for x in shape if isinstance(x, Size) and not x.name]
    # JAX cannot divide sizes that have an extreme in them.
    if not compound or may_be_empty(shape) or any(x.has("positive") for x in compound):
        return shape
    return resized(shape, shape.index(max(compound, key=lambda x: len(str(x)))), -1)


def is_plain_padding(config: Sequence[Shape]) -> bool:
    return all(at_most(0, low) and at_most(0, high) and gap == 0 for low, high, gap in config)


def without_whole_tail(index: Sequence[Term]) -> list[Term]:
    """Whole axes at the end of an index need no mention."""
    kept = list(index)
    while kept and kept[-1] == EVERYTHING:
        kept.pop()
    return kept


def subscript(x: Term, index: Sequence[Term]) -> Term:
    """Indexes the leading axes. `x[None, :]` says more than `x[None]`."""
    index = index if None in index else without_whole_tail(index)
    return item(x, *index) if index else x


def transposed(x: Term, order: Sequence[int]) -> Term:
    rank = len(order)
    if list(order) == sorted(order):
        return x
    if list(order) == [*range(rank - 2), rank - 1, rank - 2]:
        return attribute(x, "T" if rank == 2 else "mT")
    return method(x, "transpose", *order)


def filled(value: Term, type: Type) -> Term:
    shape = shape_term(type.storage_shape)
    if is_scalar(value) and not any(value.value.tobytes()):
        return call(np.zeros, shape, type.dtype)
    if is_scalar(value) and value == Const.of(1, type.dtype):
        return call(np.ones, shape, type.dtype)
    return call(np.full, shape, bare(value), type.dtype)


def _stretched(x: Term, sizes: Shape, axes: Sequence[int], result: Type) -> Term:
    """Broadcasts an array of the given sizes, whose axes become these, in increasing order."""
    placed = dict(zip(axes, sizes))
    aligned = tuple(placed.get(axis, 1) for axis in range(result.ndim))
    first = 0 if aligned == result.shape else min(axes, default=result.ndim)
    index = [EVERYTHING if axis in placed else None for axis in range(first, result.ndim)]
    x = subscript(x, index)
    return x if aligned == result.shape else call(np.broadcast_to, x, result.storage_shape)


def _iota(eqn: Eqn) -> Term:
    result, axis = eqn.output.type, eqn.attrs["dimension"]
    size, dtype = result.shape[axis], result.dtype
    if dtype.is_native and (dtype.bits >= 32 or at_most(size, 127)):
        counts = call(np.arange, size, dtype=dtype)
    else:
        counts = cast(call(np.arange, size), dtypes.I64, dtype)
    return _stretched(counts, (size,), [axis], result)


def _broadcast_in_dim(eqn: Eqn, x: Term) -> Term:
    result, axes = eqn.output.type, eqn.attrs["broadcast_dimensions"]
    if is_scalar(x):
        return filled(x, result)
    order = sorted(range(len(axes)), key=axes.__getitem__)
    sizes = tuple(x.type.shape[axis] for axis in order)
    return _stretched(_transposed_values(x, order), sizes, sorted(axes), result)


def _transposed_values(x: Term, order: Sequence[int]) -> Term:
    return transposed(x, [*order, *range(len(order), len(x.type.storage_shape))])


def _reshape(eqn: Eqn, x: Term) -> Term:
    shape = eqn.output.type.storage_shape
    return method(x, "reshape", *brief_shape(shape)) if shape else subscript(x, [0] * x.type.ndim)


def _rev(eqn: Eqn, x: Term) -> Term:
    flipped = eqn.attrs["dimensions"]
    return subscript(x, [slice(None, None, -1 if a in flipped else None) for a in _axes(x)])


def _axes(x: Term) -> range:
    return range(x.type.ndim)


def _slice(eqn: Eqn, x: Term) -> Term:
    attrs = eqn.attrs
    bounds = attrs["start_indices"], attrs["limit_indices"], attrs["strides"], x.type.shape
    return subscript(x, list(map(slice_term, *bounds)))


def _pad(eqn: Eqn, x: Term, value: Term) -> Term:
    config = eqn.attrs["padding_config"]
    if not config:
        return x
    if is_plain_padding(config) and is_scalar(value) and not any(value.value.tobytes()):
        return call(np.pad, x, tuple((low, high) for low, high, _ in config))
    return call(pad, x, bare(value), config)


def _unstack(eqn: Eqn, x: Term) -> Term:
    axis = eqn.attrs["axis"]
    if len(eqn.outputs) == 1:
        return subscript(x, [EVERYTHING] * axis + [0])
    return call(np.moveaxis, x, axis, 0) if axis else x


def _split(eqn: Eqn, x: Term) -> Term:
    sizes = eqn.attrs["sizes"]
    if len(sizes) == 1:
        return x
    cuts = len(sizes) if len(set(sizes)) == 1 else list(itertools.accumulate(sizes[:-1]))
    return call(np.split, x, cuts, axis=unless(eqn.attrs["axis"], 0))


def _tile(eqn: Eqn, x: Term) -> Term:
    return call(np.tile, x, eqn.attrs["reps"] + (1,) * len(dtype_of(x).key_shape))


RULES: dict[str, Rule] = {
    "dim_as_value": lambda eqn: call(eqn.attrs["dtype"].numpy.type, eqn.attrs["dim"]),
    "iota": _iota,
    "broadcast_in_dim": _broadcast_in_dim,
    "reshape": _reshape,
    "squeeze": lambda eqn, x: subscript(
        x, [0 if axis in eqn.attrs["dimensions"] else EVERYTHING for axis in _axes(x)]
    ),
    "transpose": lambda eqn, x: _transposed_values(x, eqn.attrs["permutation"]),
    "rev": _rev,
    "slice": _slice,
    "pad": _pad,
    "concatenate": lambda eqn, *xs: call(
        np.concatenate, list(xs), axis=unless(eqn.attrs["dimension"], 0)
    ),
    "stack": lambda eqn, *xs: call(np.stack, list(xs), axis=unless(eqn.attrs["axis"], 0)),
    "unstack": _unstack,
    "split": _split,
    "tile": _tile,
}
