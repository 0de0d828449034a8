"""Operations that make arrays or move their elements, at positions known in advance."""

import math
from collections.abc import Sequence
from typing import Any

from unjax.ir import DType, Shape, Type, dtypes
from unjax.ir.sizes import count_of, maximum
from unjax.ops import spec
from unjax.ops.elementwise import shared_dtype
from unjax.ops.sharding import sharding
from unjax.ops.spec import Default, Op, Trait, require, require_axes

OUT_SHARDING = {"out_sharding": spec.optional(sharding)}
SIZE_TYPES = (dtypes.I32, dtypes.I64, dtypes.F32, dtypes.F64)


def without(shape: Shape, axes: tuple[int, ...]) -> Shape:
    require_axes(axes, len(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


def resized(shape: Shape, axis: int, size: int) -> Shape:
    require_axes([axis], len(shape))
    return (*shape[:axis], size, *shape[axis + 1 :])


def pads_nothing(config: Sequence[Sequence[int]]) -> bool:
    return all(amount == 0 for amounts in config for amount in amounts)


def _iota(*, dtype: DType, shape: Shape, dimension: int, **_: Any) -> Type:
    require_axes([dimension], len(shape))
    require(dtype.kind in "iufc", f"it cannot count in {dtype}")
    return Type(dtype, shape)


def _dim_as_value(*, dim: int, dtype: DType) -> Type:
    require(dtype in SIZE_TYPES, f"a size cannot be of type {dtype}")
    return Type(dtype)


def _broadcast_in_dim(x: Type, *, shape: Shape, broadcast_dimensions: Shape, **_: Any) -> Type:
    require_axes(broadcast_dimensions, len(shape))
    fits = all(size in (1, shape[axis]) for size, axis in zip(x.shape, broadcast_dimensions))
    require(
        fits and len(broadcast_dimensions) == x.ndim,
        f"it does not broadcast to {shape} along {broadcast_dimensions}",
    )
    return Type(x.dtype, shape)


def _reshape(x: Type, *, new_sizes: Shape, **_: Any) -> Type:
    require(math.prod(new_sizes) == x.size, f"the shape {new_sizes} has another size")
    return Type(x.dtype, new_sizes)


def _squeeze(x: Type, *, dimensions: Shape) -> Type:
    shape = without(x.shape, dimensions)
    require(all(x.shape[axis] == 1 for axis in dimensions), "only axes of size 1 can go")
    return Type(x.dtype, shape)


def _transpose(x: Type, *, permutation: Shape) -> Type:
    require(sorted(permutation) == list(range(x.ndim)), f"{permutation} does not order its axes")
    return Type(x.dtype, tuple(x.shape[axis] for axis in permutation))


def _rev(x: Type, *, dimensions: Shape) -> Type:
    require_axes(dimensions, x.ndim)
    return x.plain()


def _slice(x: Type, *, start_indices: Shape, limit_indices: Shape, strides: Shape) -> Type:
    ranks = {x.ndim, len(start_indices), len(limit_indices), len(strides)}
    inside = all(a <= b <= size for a, b, size in zip(start_indices, limit_indices, x.shape))
    require(len(ranks) == 1 and inside, "the slice does not lie inside the array")
    return Type(x.dtype, tuple(map(count_of, start_indices, limit_indices, strides)))


def _pad(x: Type, value: Type, *, padding_config: tuple[Shape, ...]) -> Type:
    require(value.ndim == 0 and len(padding_config) == x.ndim, "the padding does not fit its rank")
    require(all(between >= 0 for _, _, between in padding_config), "interior padding is negative")
    shape = tuple(
        low + high + size + between * maximum(size - 1, 0)
        for size, (low, high, between) in zip(x.shape, padding_config)
    )
    require(all(size >= 0 for size in shape), "the padding removes more than there is")
    return Type(shared_dtype([x, value]), shape)


def _concatenate(first: Type, *others: Type, dimension: int) -> Type:
    parts = (first, *others)
    require(len({without(x.shape, (dimension,)) for x in parts}) == 1, "the other axes differ")
    total = sum(x.shape[dimension] for x in parts)
    return Type(shared_dtype(parts), resized(first.shape, dimension, total))


def _stack(first: Type, *others: Type, axis: int) -> Type:
    require(axis <= first.ndim and all(map(first.matches, others)), "the arrays do not stack")
    return Type(first.dtype, (*first.shape[:axis], 1 + len(others), *first.shape[axis:]))


# Each part is a variable, so a false size in a text must not be believed.
_MOST_PARTS = 1 << 20


def _unstack(x: Type, *, axis: int) -> list[Type]:
    part = Type(x.dtype, without(x.shape, (axis,)))
    require(int(x.shape[axis]) <= _MOST_PARTS, f"it would give over {_MOST_PARTS} arrays")
    return [part] * x.shape[axis]


def _split(x: Type, *, sizes: Shape, axis: int) -> list[Type]:
    parts = [Type(x.dtype, resized(x.shape, axis, size)) for size in sizes]
    require(sum(sizes) == x.shape[axis], f"the sizes {sizes} do not add up to the axis")
    return parts


def _tile(x: Type, *, reps: Shape) -> Type:
    require(len(reps) == x.ndim, "it needs one count for each axis")
    return Type(x.dtype, tuple(size * count for size, count in zip(x.shape, reps)))


OPS = [
    # A `Size` as a scalar. Where an integer type cannot hold it, the call fails.
    Op("dim_as_value", _dim_as_value, {"dim": spec.integer, "dtype": spec.dtype}),
    Op(
        "iota",
        _iota,
        {"dtype": spec.dtype, "shape": spec.naturals, "dimension": spec.natural, **OUT_SHARDING},
    ),
    Op(
        "broadcast_in_dim",
        _broadcast_in_dim,
        {
            "shape": spec.naturals,
            "broadcast_dimensions": Default(spec.naturals, ()),
            **OUT_SHARDING,
        },
        trait=Trait.REARRANGES,
    ),
    Op("reshape", _reshape, {"new_sizes": spec.naturals, **OUT_SHARDING}, trait=Trait.REARRANGES),
    Op("squeeze", _squeeze, {"dimensions": spec.naturals}, trait=Trait.REARRANGES),
    Op("transpose", _transpose, {"permutation": spec.naturals}, trait=Trait.REARRANGES),
    Op("rev", _rev, {"dimensions": spec.naturals}, trait=Trait.SELECTS),
    Op(
        "slice",
        _slice,
        {"start_indices": spec.naturals, "limit_indices": spec.naturals, "strides": spec.positives},
        trait=Trait.SELECTS,
    ),
    Op(
        "pad",
        _pad,
        {"padding_config": spec.tuple_of(spec.tuple_of(spec.integer, 3))},
        trait=Trait.JOINS,
    ),
    Op("concatenate", _concatenate, {"dimension": spec.natural}, trait=Trait.JOINS),
    Op("stack", _stack, {"axis": spec.natural}, trait=Trait.JOINS),
    Op("unstack", _unstack, {"axis": spec.natural}, trait=Trait.SELECTS),
    Op("split", _split, {"sizes": spec.naturals, "axis": spec.natural}, trait=Trait.SELECTS),
    Op("tile", _tile, {"reps": spec.naturals}, trait=Trait.SELECTS),
]
