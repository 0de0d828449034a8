"""Operations on mutable references, such as those of `jax.new_ref` and of Pallas kernels.

`get` takes a reference; `swap` and `addupdate` take a reference and a value. Their other operands
are the indices in `views` that are computed at run time, in order.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from unjax.errors import IllTypedError
from unjax.ir import DType, Shape, Type
from unjax.ir.sizes import maximum
from unjax.ops import spec
from unjax.ops.spec import Default, Op, require, require_types


class Index(NamedTuple):
    """What is taken along one axis: a slice, or with no `size` an integer or an array of them."""

    start: int | None = None  # None takes the next operand.
    size: int | None = None
    stride: int = 1


class View(NamedTuple):
    """A step from a reference to the part that is read or written."""

    kind: Literal["index", "reshape", "transpose", "bitcast"]
    how: Any  # One `Index` for each axis; a shape; a permutation; a `DType`.


def picks_axis(indices: Sequence[Index]) -> int:
    """Where the axes of the index arrays stand in the result, by NumPy's rule."""
    picked = [axis for axis, index in enumerate(indices) if index.size is None]
    adjacent = picked and picked[-1] - picked[0] == len(picked) - 1
    return picked[0] if adjacent else 0


def viewed(array: Type, view: View, operands: Iterator[Type]) -> Type:
    """The type after one step, which takes the operands that it needs."""
    if view.kind == "index":
        return Type(array.dtype, _indexed(array.shape, view.how, operands))
    if view.kind == "reshape":
        require(math.prod(view.how) == array.size, f"{array} cannot be viewed as {view.how}")
        return Type(array.dtype, view.how)
    if view.kind == "transpose":
        require(sorted(view.how) == list(range(array.ndim)), f"{view.how} is not a permutation")
        return Type(array.dtype, tuple(array.shape[axis] for axis in view.how))
    return _bitcast(array, view.how)


def _indexed(shape: Shape, indices: Sequence[Index], operands: Iterator[Type]) -> Shape:
    require(len(indices) == len(shape), f"there should be {len(shape)} indices")
    picks = []
    for (start, size, stride), extent in zip(indices, shape):
        if start is None:
            operand = next(operands, None)
            if operand is None or operand.ref or not operand.dtype.is_integer:
                raise IllTypedError("an index is missing, or is not an integer")
            require(size is None or not operand.shape, "a slice should start at a scalar")
            picks.append(operand.shape)
        if size is not None and size != 0:
            last = maximum(0 if start is None else start, 0) + (size - 1) * stride
            require(last < extent, f"a slice does not fit an axis of size {extent}")
    try:
        picked = np.broadcast_shapes(*picks)
    except ValueError:
        raise IllTypedError("the index arrays do not broadcast") from None
    sliced = tuple(index.size for index in indices if index.size is not None)
    at = picks_axis(indices)
    return sliced[:at] + picked + sliced[at:]


def _bitcast(array: Type, dtype: DType) -> Type:
    """A change of width packs or unpacks the second last axis, as on a TPU."""
    require(array.dtype.kind in "iuf" and dtype.kind in "iuf", "only real numbers can be bitcast")
    if dtype.bits == array.dtype.bits:
        return Type(dtype, array.shape)
    require(array.ndim >= 2, "a change of width needs two axes")
    *batch, rows, columns = array.shape
    require(rows * array.dtype.bits % dtype.bits == 0, f"{array} cannot be viewed as {dtype}")
    return Type(dtype, (*batch, rows * array.dtype.bits // dtype.bits, columns))


def _contents(ref: Type) -> Type:
    require(ref.ref, f"{ref} is not a reference")
    return ref.plain()


def _get(ref: Type, *indices: Type, views: Sequence[View]) -> Type:
    part, operands = _contents(ref), iter(indices)
    for view in views:
        part = viewed(part, view, operands)
    require(next(operands, None) is None, "there are too many indices")
    return part


def _swap(ref: Type, value: Type, *indices: Type, views: Sequence[View]) -> Type:
    part = _get(ref, *indices, views=views)
    require_types([value], [part], "the value")
    return part


def _addupdate(ref: Type, value: Type, *indices: Type, views: Sequence[View]) -> Sequence[Type]:
    _swap(ref, value, *indices, views=views)
    return ()


def reference_to(array: Type) -> Type:
    require(not array.ref, "a reference cannot hold a reference")
    return Type(array.dtype, array.shape, ref=True)


def _new_ref(array: Type, **_: bool) -> Type:
    return reference_to(array)


def _free_ref(ref: Type) -> Sequence[Type]:
    _contents(ref)
    return ()


def _index(value: object) -> Index:
    start, size, stride = spec.instance(Index)(value)
    return Index(
        None if start is None else spec.integer(start),
        None if size is None else spec.natural(size),
        spec.positive(stride),
    )


def _view(value: object) -> View:
    kind, how = spec.instance(View)(value)
    kinds = {"index": spec.tuple_of(_index), "bitcast": spec.dtype}
    return View(kind, kinds.get(kind, spec.naturals)(how))


_VIEWS = {"views": Default(spec.tuple_of(_view), ())}

OPS = [
    # Without `grad` it stops gradients. With `reread`, a checkpoint saves no copy of it.
    Op("new_ref", _new_ref, {"grad": spec.on, "reread": spec.off}, effectful=True),
    Op("get", _get, _VIEWS, effectful=True),
    Op("swap", _swap, _VIEWS, effectful=True),  # Gives the old value.
    Op("addupdate", _addupdate, _VIEWS, effectful=True),
    Op("freeze", _contents, effectful=True),
    Op("free_ref", _free_ref, effectful=True),
]
