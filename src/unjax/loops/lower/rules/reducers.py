"""The combining functions of reductions, and the loops that apply one."""

import math
from collections.abc import Callable, Sequence
from functools import cache

import ml_dtypes
import numpy as np

from unjax.decompose.precision import accumulator_type
from unjax.ir import Block, DType, Shape, dtypes
from unjax.loops.ir import index, scalar
from unjax.loops.ir.expr import Expr, Pool, walk
from unjax.loops.ir.statements import Accumulate, Order, Reducer, Store
from unjax.loops.lower.context import Context
from unjax.loops.lower.view import View, points

# The elements at an index of the result and an index along the reduced axes.
Elements = Callable[[index.Index, index.Index], Sequence[Expr]]
# What the totals at an index of the result start from.
Initial = Callable[[index.Index], Sequence[Expr]]

MOST_UNROLLED = 9
_MOST_UNROLLED_IF_TINY = 16
_MOST_UNROLLED_NODES = 1200
BRANCHES = 32  # At each level of a tree, as in XLA.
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
    initial: Initial | None = None,
) -> list[View]:
    """Reduces over `extents`. `places` puts those axes among the result's; by default, last."""
    count, pool = math.prod(extents), context.pool
    if not count:
        starts = initial(pool.axes(shape)) if initial else reducer.identity
        return [View(shape, start) for start in starts]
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
    setup = list(map(Store, totals, initial(at) if initial else reducer.identity))
    order: Order = "regroup" if reducer.merge else "fixed"
    step = Accumulate(totals, values, reducer)
    context.loop(variables, [step], orders=dict.fromkeys(over, order), setup=setup)
    return [View.of_buffer(pool, buffer) for buffer in buffers]


def fold_as_tree(
    context: Context,
    reducer: Reducer,
    shape: Shape,
    extents: Shape,
    elements: Elements,
    places: Shape | None = None,
    initial: Initial | None = None,
) -> list[View]:
    """`fold` over runs of neighbours and then over their totals, so the elements keep order.

    A wider type would not do for a user's function, which may rely on its own rounding.
    """
    count = math.prod(extents)
    if count <= BRANCHES:
        return fold(context, reducer, shape, extents, elements, places, initial)
    runs, rest = divmod(count, BRANCHES)
    # The runs take the place of the last reduced axis, so the loops still follow memory.
    place = places[-1] + 1 - len(places) if places else len(shape)

    def nth(at: index.Index, position: Expr) -> Sequence[Expr]:
        return elements(at, index.unflatten(position, extents))

    def in_run(at: index.Index, offset: Expr | int) -> Sequence[Expr]:
        return nth([*at[:place], *at[place + 1 :]], at[place] * BRANCHES + offset)

    totals = fold(
        context,
        reducer,
        (*shape[:place], runs, *shape[place:]),
        (BRANCHES - 1,),
        lambda at, over: in_run(at, over[0] + 1),
        (place + 1,),
        lambda at: in_run(at, 0),
    )
    head = fold_as_tree(
        context,
        reducer,
        shape,
        (runs,),
        lambda at, over: [total.at([*at[:place], *over, *at[place:]]) for total in totals],
        (place,),
        initial,
    )
    return fold(
        context,
        reducer,
        shape,
        (rest,),
        lambda at, over: nth(at, over[0] + runs * BRANCHES),
        (place,),
        lambda at: [total.at(at) for total in head],
    )


def _unrolled(
    context: Context,
    reducer: Reducer,
    shape: Shape,
    extents: Shape,
    elements: Elements,
    initial: Initial | None,
) -> list[View]:
    @cache
    def totals(at: tuple[Expr, ...]) -> Sequence[Expr]:
        state = initial(at) if initial else None
        for point in points(context.pool, extents):
            new = elements(at, point)
            state = new if state is None else reducer.combine(state, new)
        assert state is not None
        return state

    def result(position: int) -> View:
        return context.tabulate(shape, lambda at: totals(tuple(at))[position])

    return [result(position) for position in range(len(reducer.old))]
