"""The combining functions of reductions, and the loops that apply one."""

import math
from collections.abc import Callable, Sequence
from functools import cache

import ml_dtypes
import numpy as np

from unjax.ir import Block, DType, Shape, dtypes
from unjax.loops import index, scalar
from unjax.loops.context import Context
from unjax.loops.expr import Expr, Pool, walk
from unjax.loops.statements import Accumulate, Order, Reducer, Store
from unjax.loops.view import View, points

# The elements at an index of the result and an index along the reduced axes.
Elements = Callable[[index.Index, index.Index], Sequence[Expr]]

MOST_UNROLLED = 9
_MOST_UNROLLED_IF_TINY = 16
_MOST_UNROLLED_NODES = 1200
_LONG_SUM = 1 << 14  # Longer float32 sums accumulate in float64, to be as accurate as XLA's tree.
_ON_BOOLEANS = {"add": "or", "max": "or", "mul": "and", "min": "and"}


def on(op: str, dtype: DType) -> str:
    return _ON_BOOLEANS.get(op, op) if dtype is dtypes.BOOL else op


def identity(pool: Pool, op: str, dtype: DType) -> Expr:
    if op == "and":
        return pool.const(-1 if dtype.kind == "i" else dtype.limits[1], dtype)
    if op not in ("max", "min"):
        return pool.const(int(op == "mul"), dtype)
    if not dtype.is_inexact:
        return pool.const(dtype.limits[op == "min"], dtype)
    end = np.asarray(np.inf if op == "min" else -np.inf).astype(dtype.numpy)
    limits = ml_dtypes.finfo(dtype.numpy)
    return pool.const(end if np.isinf(end) else limits.max if op == "min" else limits.min, dtype)


def named(pool: Pool, op: str, dtype: DType) -> Reducer:
    old, new = pool.symbol(dtype), pool.symbol(dtype)
    step = (scalar.apply(on(op, dtype), old, new),)
    return Reducer((old,), (new,), step, step, (identity(pool, op, dtype),))


def arg_extreme(pool: Pool, op: str, dtype: DType, position: DType) -> Reducer:
    """Keeps the first greatest or least element, or the first NaN, and its position."""
    best, best_at, new, new_at = map(pool.symbol, (dtype, position, dtype, position))

    def beats(x: Expr, y: Expr) -> Expr:
        passes = scalar.apply("not", scalar.compare("le" if op == "max" else "ge", x, y))
        return (
            scalar.apply("and", passes, scalar.compare("eq", y, y))
            if x.dtype.is_inexact
            else passes
        )

    def taking(condition: Expr) -> tuple[Expr, ...]:
        return scalar.select(condition, new, best), scalar.select(condition, new_at, best_at)

    tied = scalar.apply("not", beats(best, new))
    earlier = scalar.apply("and", tied, scalar.compare("lt", new_at, best_at))
    merge = taking(scalar.apply("or", beats(new, best), earlier))
    start = identity(pool, op, dtype), pool.const(0, position)
    return Reducer((best, best_at), (new, new_at), taking(beats(new, best)), merge, start)


def of_block(context: Context, block: Block) -> Reducer:
    symbols = tuple(context.pool.symbol(param.type.dtype) for param in block.params)
    half = len(symbols) // 2
    return Reducer(symbols[:half], symbols[half:], context.inline(block, symbols))


def accumulator_type(op: str, dtype: DType, count: int) -> DType:
    return dtypes.F64 if op == "add" and dtype is dtypes.F32 and count > _LONG_SUM else dtype


def fold_named(
    context: Context,
    op: str,
    dtype: DType,
    shape: Shape,
    extents: Shape,
    element: Callable[[index.Index, index.Index], Expr],
    places: Shape | None = None,
) -> View:
    """`fold` with one of the elementwise operations."""
    wide = accumulator_type(op, dtype, math.prod(extents))

    def elements(at: index.Index, over: index.Index) -> list[Expr]:
        return [scalar.convert(element(at, over), wide)]

    (total,) = fold(context, named(context.pool, op, wide), shape, extents, elements, places)
    return converted(context, total, dtype)


def converted(context: Context, x: View, dtype: DType) -> View:
    if x.dtype is dtype:
        return x
    return context.tabulate(x.shape, lambda at: scalar.convert(x.at(at), dtype))


def fold(
    context: Context,
    reducer: Reducer,
    shape: Shape,
    extents: Shape,
    elements: Elements,
    places: Shape | None = None,
    initial: Sequence[Expr] | None = None,
) -> list[View]:
    """Reduces over `extents`. `places` puts those axes among the result's; by default, last."""
    count, pool = math.prod(extents), context.pool
    if not count:
        return [View(shape, start) for start in initial or reducer.identity]
    if context.is_tiny(shape) and count <= (
        _MOST_UNROLLED_IF_TINY if context.is_tiny(extents) else MOST_UNROLLED
    ):
        return _unrolled(context, reducer, shape, extents, elements, initial)
    rank = len(shape) + len(extents)
    places = tuple(range(len(shape), rank)) if places is None else places
    sizes = iter(shape), iter(extents)
    variables = pool.axes(tuple(next(sizes[axis in places]) for axis in range(rank)))
    at = [v for axis, v in enumerate(variables) if axis not in places]
    over = [variables[axis] for axis in places]
    values = tuple(elements(at, over))
    if count <= MOST_UNROLLED and count * len(list(walk(values, over))) <= _MOST_UNROLLED_NODES:
        return _unrolled(context, reducer, shape, extents, elements, initial)

    buffers = [context.buffer(value.dtype, shape, "it is a reduction") for value in values]
    for buffer in buffers:
        buffer.rewritten = True
    totals = tuple(scalar.load(pool, buffer, at) for buffer in buffers)
    setup = [Store(total, start) for total, start in zip(totals, initial or reducer.identity)]
    order: Order = "regroup" if reducer.merge else "fixed"
    step = Accumulate(totals, values, reducer)
    context.loop(variables, [step], orders=dict.fromkeys(over, order), setup=setup)
    return [View.of_buffer(pool, buffer) for buffer in buffers]


def _unrolled(
    context: Context,
    reducer: Reducer,
    shape: Shape,
    extents: Shape,
    elements: Elements,
    initial: Sequence[Expr] | None,
) -> list[View]:
    @cache
    def totals(at: tuple[Expr, ...]) -> Sequence[Expr]:
        state = initial
        for point in points(context.pool, extents):
            new = elements(at, point)
            state = new if state is None else reducer.combine(state, new)
        assert state is not None
        return state

    def result(position: int) -> View:
        return context.tabulate(shape, lambda at: totals(tuple(at))[position])

    return [result(position) for position in range(len(reducer.old))]
