"""Reductions over axes and windows, cumulative operations and sorting."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from unjax.ir import Block, DType, Shape, Type, dtypes
from unjax.ir.sizes import maximum
from unjax.ops import spec
from unjax.ops.elementwise import ANY, BITS, NUMBER, shared_dtype
from unjax.ops.shape import OUT_SHARDING, resized, without
from unjax.ops.spec import Default, Op, require, require_axes, require_types

Padding = tuple[tuple[int, int], ...]
padding = spec.tuple_of(spec.tuple_of(spec.integer, 2))

# Each named reduction, with the elementwise operation that it repeats and the kinds that it takes.
REDUCTIONS = {
    "reduce_sum": ("add", NUMBER),
    "reduce_prod": ("mul", NUMBER),
    "reduce_max": ("max", ANY),
    "reduce_min": ("min", ANY),
    "reduce_and": ("and", BITS),
    "reduce_or": ("or", BITS),
    "reduce_xor": ("xor", BITS),
}
CUMULATIVE = ("cumsum", "cumprod", "cummax", "cummin", "cumlogsumexp")


def _reduction(kinds: str, x: Type, *, axes: Shape, **_: Any) -> Type:
    return Type(shared_dtype([x], kinds), without(x.shape, axes))


def _arg_extreme(x: Type, *, axes: Shape, index_dtype: DType) -> Type:
    shape = without(x.shape, axes)
    shared_dtype([x], ANY)
    require(len(axes) == 1 and x.shape[axes[0]] > 0, "it needs one axis that is not empty")
    require(index_dtype.is_integer, "the index type must be an integer")
    return Type(index_dtype, shape)


def _reduced_together(operands: Sequence[Type], body: Block) -> Sequence[Type]:
    """Checks arrays followed by their initial values, and gives the arrays."""
    arrays, initial = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    require(len({x.shape for x in arrays}) == 1, "the arrays must share one shape")
    scalars = [Type(x.dtype) for x in arrays]
    require_types(initial, scalars, "the initial values")
    require_types(body.param_types, scalars * 2, "the reducer's parameters")
    require_types(body.result_types, scalars, "the reducer's results")
    return arrays


def _reduce(*operands: Type, dimensions: Shape, body: Block) -> list[Type]:
    return [Type(x.dtype, without(x.shape, dimensions)) for x in _reduced_together(operands, body)]


def _cumulative(x: Type, *, axis: int, reverse: bool) -> Type:
    require_axes([axis], x.ndim)
    return Type(shared_dtype([x], ANY), x.shape)


def windowed_shape(
    shape: Shape,
    *,
    window_dimensions: Shape,
    window_strides: Shape,
    padding: Padding,
    base_dilation: Shape | None = None,
    window_dilation: Shape | None = None,
    **_: Any,
) -> Shape:
    """How many positions a window takes along each axis."""
    ones = (1,) * len(shape)
    settings = (window_dimensions, window_strides, padding, base_dilation or ones)
    settings_ranks = {len(setting) for setting in (*settings, window_dilation or ones)}
    require(settings_ranks == {len(shape)}, "the window's settings do not fit its rank")

    def count(size: int, window: int, stride: int, pad: Shape, base: int, dilation: int) -> int:
        room = _dilated(size, base) + sum(pad) - _dilated(window, dilation)
        return maximum(room // stride + 1, 0)

    return tuple(count(*axis) for axis in zip(shape, *settings, window_dilation or ones))


def _dilated(size: int, factor: int) -> int:
    return maximum((size - 1) * factor + 1, 0)


def _window_reduction(x: Type, **window: Any) -> Type:
    return Type(shared_dtype([x], ANY), windowed_shape(x.shape, **window))


def _reduce_window(*operands: Type, body: Block, **window: Any) -> list[Type]:
    return [_window_reduction(x, **window) for x in _reduced_together(operands, body)]


def _select_and_scatter_add(source: Type, x: Type, **window: Any) -> Type:
    require_types([source], [_window_reduction(x, **window)], "the source")
    return x.plain()


def _select_and_gather_add(tangents: Type, x: Type, **window: Any) -> Type:
    require_types([tangents], [x], "the tangents")
    return _window_reduction(x, **window)


def _sort(first: Type, *others: Type, dimension: int, num_keys: int, **_: Any) -> list[Type]:
    require_axes([dimension], first.ndim)
    require(all(x.shape == first.shape for x in others), "the arrays must share one shape")
    require(num_keys <= 1 + len(others), "there are more keys than arrays")
    return [x.plain() for x in (first, *others)]


def _top_k(x: Type, *, k: int, axis: int, **_: Any) -> list[Type]:
    shape = resized(x.shape, axis, k)
    require(k <= x.shape[axis], f"there are fewer than {k} elements")
    return [Type(shared_dtype([x], "biuf"), shape), Type(dtypes.I32, shape)]


def _approx_top_k(
    x: Type,
    *,
    k: int,
    reduction_dimension: int,
    recall_target: float,
    reduction_input_size_override: int,
    aggregate_to_topk: bool,
    **_: Any,
) -> list[Type]:
    require_axes([reduction_dimension], x.ndim)
    require(0 < recall_target <= 1, "the recall target must lie in (0, 1]")
    if not aggregate_to_topk:
        size = x.shape[reduction_dimension]
        k = _candidate_count(size, x.ndim, k, recall_target, reduction_input_size_override)
    return _top_k(x, k=k, axis=reduction_dimension)


def _candidate_count(size: int, rank: int, k: int, recall: float, override: int) -> int:
    """How many candidates XLA keeps: whole tiles, one per bin, with enough bins for the recall."""
    tile = 1024 if rank == 1 else 128
    if size <= tile or (recall == 1 and k > 1):
        return size
    if k == 1:
        return tile
    logical = override if override >= 0 else size
    bins = min(max(int((1 - k) / math.log(recall)), tile), size)
    halvings = (logical // bins).bit_length() - 1
    if halvings <= 0:
        return size
    tiles = -(-size // tile)
    return -(-tiles // (1 << min(halvings, (size // tile - 1).bit_length()))) * tile


_WINDOW = {"window_dimensions": spec.naturals, "window_strides": spec.positives, "padding": padding}
_DILATED = {**_WINDOW, "base_dilation": spec.positives, "window_dilation": spec.positives}
# "ge" picks the first maximum of a window, and "le" its first minimum.
_SELECT = {"select_prim": spec.choice("ge", "le")}
_ARG = {"axes": spec.naturals, "index_dtype": spec.dtype}

OPS = [
    *(
        Op(name, partial(_reduction, kinds), {"axes": spec.naturals, **OUT_SHARDING})
        for name, (_, kinds) in REDUCTIONS.items()
    ),
    Op("argmax", _arg_extreme, _ARG),
    Op("argmin", _arg_extreme, _ARG),
    # Operands: the arrays, then their initial values. Body: (*accumulated, *elements) -> new.
    Op("reduce", _reduce, {"dimensions": spec.naturals, "body": spec.block}),
    *(Op(name, _cumulative, {"axis": spec.natural, "reverse": spec.off}) for name in CUMULATIVE),
    *(Op(f"reduce_window_{name}", _window_reduction, _DILATED) for name in ("sum", "max", "min")),
    Op("reduce_window", _reduce_window, {**_DILATED, "body": spec.block}),
    Op("select_and_scatter_add", _select_and_scatter_add, {**_SELECT, **_WINDOW}),
    Op("select_and_gather_add", _select_and_gather_add, {**_SELECT, **_DILATED}),
    Op(
        "sort",
        _sort,
        {"dimension": spec.natural, "is_stable": spec.on, "num_keys": Default(spec.positive, 1)},
    ),
    Op("top_k", _top_k, {"k": spec.natural, "axis": spec.natural, "is_stable": spec.on}),
    # On a CPU this is exact: the best elements in order, as many as the result's axis holds.
    Op(
        "approx_top_k",
        _approx_top_k,
        {
            "k": spec.positive,
            "reduction_dimension": spec.natural,
            "recall_target": spec.real,
            "is_max_k": spec.flag,
            "reduction_input_size_override": Default(spec.integer, -1),
            "aggregate_to_topk": spec.on,
        },
    ),
]
