"""Reading and writing at positions that are computed at run time."""

from collections.abc import Sequence
from typing import Any

from unjax.ir import Block, Const, Shape, Type
from unjax.ops import spec
from unjax.ops.elementwise import shared_dtype
from unjax.ops.shape import OUT_SHARDING, without
from unjax.ops.spec import Default, Op, Trait, require, require_axes, require_types


def _require_window(x: Type, sizes: Shape) -> None:
    fits = len(sizes) == x.ndim and all(size <= limit for size, limit in zip(sizes, x.shape))
    require(fits, f"a window of shape {sizes} does not fit")


def _require_starts(x: Type, starts: Sequence[Type]) -> None:
    scalars = all(start.ndim == 0 and start.dtype.is_integer for start in starts)
    require(len(starts) == x.ndim and scalars, "it needs one integer start for each axis")


def _dynamic_slice(x: Type, *starts: Type, slice_sizes: Shape) -> Type:
    _require_starts(x, starts)
    _require_window(x, slice_sizes)
    return Type(x.dtype, slice_sizes)


def _dynamic_update_slice(x: Type, update: Type, *starts: Type) -> Type:
    _require_starts(x, starts)
    _require_window(x, update.shape)
    return Type(shared_dtype([x, update]), x.shape)


def _require_indices(
    x: Type, indices: Type, indexed: Shape, batch: Shape, index_batch: Shape
) -> None:
    require(indices.dtype.is_integer, "the indices must be integers")
    require(indices.shape[-1:] == (len(indexed),), f"an index must have {len(indexed)} entries")
    require_axes(indexed + batch, x.ndim)
    require_axes(index_batch, indices.ndim - 1)
    require(
        [x.shape[axis] for axis in batch] == [indices.shape[axis] for axis in index_batch],
        "the batch axes of the operand and of the indices differ",
    )


def _gather(
    x: Type,
    indices: Type,
    *,
    offset_dims: Shape,
    collapsed_slice_dims: Shape,
    start_index_map: Shape,
    operand_batching_dims: Shape,
    start_indices_batching_dims: Shape,
    slice_sizes: Shape,
    fill_value: Const | None,
    **_: Any,
) -> Type:
    _require_indices(
        x, indices, start_index_map, operand_batching_dims, start_indices_batching_dims
    )
    _require_window(x, slice_sizes)
    dropped = collapsed_slice_dims + operand_batching_dims
    window, batch = without(slice_sizes, dropped), indices.shape[:-1]
    require(
        all(slice_sizes[axis] == 1 for axis in collapsed_slice_dims), "a collapsed axis is long"
    )
    require(all(slice_sizes[axis] <= 1 for axis in operand_batching_dims), "a batch axis is long")
    require(fill_value is None or fill_value.type.matches(Type(x.dtype)), "the fill does not fit")
    rank = len(window) + len(batch)
    require_axes(offset_dims, rank)
    in_order = len(offset_dims) == len(window) and list(offset_dims) == sorted(offset_dims)
    require(in_order, "offset_dims does not place the window's axes in order")
    offsets, batches = iter(window), iter(batch)
    shape = tuple(next(offsets if axis in offset_dims else batches) for axis in range(rank))
    return Type(x.dtype, shape)


def _scatter(
    x: Type,
    indices: Type,
    updates: Type,
    *,
    combine: str,
    apply: Block | None,
    update_window_dims: Shape,
    inserted_window_dims: Shape,
    scatter_dims_to_operand_dims: Shape,
    operand_batching_dims: Shape,
    scatter_indices_batching_dims: Shape,
    **_: Any,
) -> Type:
    _require_indices(
        x,
        indices,
        scatter_dims_to_operand_dims,
        operand_batching_dims,
        scatter_indices_batching_dims,
    )
    room = without(x.shape, inserted_window_dims + operand_batching_dims)
    require(
        without(updates.shape, update_window_dims) == indices.shape[:-1]
        and list(update_window_dims) == sorted(update_window_dims),
        "the updates do not match the indices",
    )
    _require_window(Type(x.dtype, room), tuple(updates.shape[a] for a in update_window_dims))
    require((combine == "apply") == (apply is not None), "only `apply` takes a function")
    if apply is not None:
        require_types(apply.param_types, [Type(x.dtype)] * 2, "the function's parameters")
        require_types(apply.result_types, [Type(x.dtype)], "the function's result")
    return Type(shared_dtype([x, updates]), x.shape)


_NONE = Default(spec.naturals, ())
# Out of range, "clip" clamps the start. "fill" fills a gathered window and drops a scattered one.
# "promise_in_bounds" does as XLA: it clamps in a gather and drops in a scatter.
_SHARED: dict[str, Any] = {
    "mode": Default(spec.choice("clip", "fill", "promise_in_bounds"), "promise_in_bounds"),
    "indices_are_sorted": spec.off,
    "unique_indices": spec.off,
    **OUT_SHARDING,
}

OPS = [
    # Starts are clamped so that the window fits; a negative one does not wrap.
    Op("dynamic_slice", _dynamic_slice, {"slice_sizes": spec.naturals}, trait=Trait.SELECTS),
    Op("dynamic_update_slice", _dynamic_update_slice, trait=Trait.INDEXES),
    Op(
        "gather",
        _gather,
        {
            "offset_dims": spec.naturals,
            "collapsed_slice_dims": spec.naturals,
            "start_index_map": spec.naturals,
            "operand_batching_dims": _NONE,
            "start_indices_batching_dims": _NONE,
            "slice_sizes": spec.naturals,
            "fill_value": spec.optional(spec.const),  # The readers give one in "fill" mode.
            **_SHARED,
        },
        trait=Trait.INDEXES,
    ),
    Op(
        "scatter",
        _scatter,
        {
            "combine": spec.choice("set", "add", "sub", "mul", "min", "max", "apply"),
            "apply": spec.optional(spec.block),  # (old element, update) -> new element
            "update_window_dims": spec.naturals,
            "inserted_window_dims": spec.naturals,
            "scatter_dims_to_operand_dims": spec.naturals,
            "operand_batching_dims": _NONE,
            "scatter_indices_batching_dims": _NONE,
            **_SHARED,
        },
    ),
]
