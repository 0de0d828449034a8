"""Builds the combining function of a reduction, and the loops that apply it to the terms.

the sum of 3 terms     ->   x[0] + x[1] + x[2]
the sum of 100 terms   ->   t = 0; for k: t += x[k]
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import ml_dtypes
import numpy as np

from unjax.decompose.precision import accumulator_type
from unjax.ir import Block, DType, Shape, dtypes
from unjax.ir.sizes import at_most, is_fixed
from unjax.loops import tuning
from unjax.loops.ir import index, scalar
from unjax.loops.ir.expr import Expr, Pool, walk
from unjax.loops.ir.statements import Accumulate, Order, Reducer, Store
from unjax.loops.lower.context import Context
from unjax.loops.lower.view import View, points

BRANCHES = 32  # At each level of a tree, as in XLA.
_LEVELS = 3  # Of a tree over a symbolic number of terms.
_ON_BOOLEANS = {"add": "or", "max": "or", "mul": "and", "min": "and"}


class Terms(NamedTuple):
    """What a reduction combines: for each index in `shape`, the terms at all those in `extents`."""

    shape: Shape
    extents: Shape
    at: Callable[[index.Index, index.Index], Sequence[Expr]]  # One value for each accumulator.
    places: Shape | None = None  # Where the reduced axes go among the result's; by default, last.
    initial: Callable[[index.Index], Sequence[Expr]] | None = None  # By default, the identity.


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
        if not x.dtype.is_inexact:
            return passes
        return scalar.apply("and", passes, scalar.compare("eq", y, y))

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


def fold_named(context: Context, op: str, dtype: DType, terms: Terms) -> View:
    """`fold` with one of the elementwise operations."""
    wide = accumulator_type(op, dtype, math.prod(terms.extents))

    def widened(at: index.Index, over: index.Index) -> list[Expr]:
        return [scalar.convert(x, wide) for x in terms.at(at, over)]

    (total,) = fold(context, named(context.pool, op, wide), terms._replace(at=widened))
    return converted(context, total, dtype)


def converted(context: Context, x: View, dtype: DType) -> View:
    if x.dtype is dtype:
        return x
    return context.tabulate(x.shape, lambda at: scalar.convert(x.at(at), dtype))


def fold(context: Context, reducer: Reducer, terms: Terms) -> list[View]:
    """Combines the terms one after another, in a loop nest unless they are few."""
    shape, extents, elements, places, initial = terms
    count, pool = math.prod(extents), context.pool
    if count == 0:
        starts = initial(pool.axes(shape)) if initial else reducer.identity
        return [View(shape, start) for start in starts]
    few = is_fixed(count) and count <= tuning.MOST_UNROLLED_TERMS
    tiny = context.is_tiny(extents) and count <= tuning.MOST_UNROLLED_TINY_TERMS
    if context.is_tiny(shape) and (few or tiny):
        return _unrolled(context, reducer, terms)
    rank = len(shape) + len(extents)
    places = tuple(range(len(shape), rank)) if places is None else places
    sizes = iter(shape), iter(extents)
    variables = pool.axes(tuple(next(sizes[axis in places]) for axis in range(rank)))
    at = [v for axis, v in enumerate(variables) if axis not in places]
    over = [variables[axis] for axis in places]
    values = tuple(elements(at, over))
    if few and count * len(list(walk(values, over))) <= tuning.MOST_UNROLLED_TERM_NODES:
        return _unrolled(context, reducer, terms)

    buffers = [context.buffer(value.dtype, shape, "it is a reduction") for value in values]
    for buffer in buffers:
        buffer.rewritten = True
    totals = tuple(scalar.load(pool, buffer, at) for buffer in buffers)
    setup = list(map(Store, totals, initial(at) if initial else reducer.identity))
    order: Order = "regroup" if reducer.merge else "fixed"
    step = Accumulate(totals, values, reducer)
    context.loop(variables, [step], orders=dict.fromkeys(over, order), setup=setup)
    return [View.of_buffer(pool, buffer) for buffer in buffers]


def fold_as_tree(context: Context, reducer: Reducer, terms: Terms, level: int = 0) -> list[View]:
    """`fold` over runs of neighbours and then over their totals, so the elements keep order.

    A wider type would not do for a user's function, which may rely on its own rounding.
    """
    shape, extents, elements, places, initial = terms
    count = math.prod(extents)
    if at_most(count, BRANCHES) or (level == _LEVELS and not is_fixed(count)):
        return fold(context, reducer, terms)
    runs, rest = divmod(count, BRANCHES)
    # The runs take the place of the last reduced axis, so the loops still follow memory.
    place = places[-1] + 1 - len(places) if places else len(shape)

    def nth(at: index.Index, position: Expr) -> Sequence[Expr]:
        return elements(at, index.unflatten(position, extents))

    def in_run(at: index.Index, offset: Expr | int) -> Sequence[Expr]:
        return nth([*at[:place], *at[place + 1 :]], at[place] * BRANCHES + offset)

    within_runs = Terms(
        (*shape[:place], runs, *shape[place:]),
        (BRANCHES - 1,),
        lambda at, over: in_run(at, over[0] + 1),
        (place + 1,),
        lambda at: in_run(at, 0),
    )
    totals = fold(context, reducer, within_runs)

    def of_run(at: index.Index, over: index.Index) -> Sequence[Expr]:
        return [total.at([*at[:place], *over, *at[place:]]) for total in totals]

    def left_over(at: index.Index, over: index.Index) -> Sequence[Expr]:
        return nth(at, over[0] + runs * BRANCHES)

    head = fold_as_tree(
        context, reducer, Terms(shape, (runs,), of_run, (place,), initial), level + 1
    )
    tail = Terms(shape, (rest,), left_over, (place,), lambda at: [total.at(at) for total in head])
    return fold(context, reducer, tail)


def _unrolled(context: Context, reducer: Reducer, terms: Terms) -> list[View]:
    @cache
    def totals(at: tuple[Expr, ...]) -> Sequence[Expr]:
        state = terms.initial(at) if terms.initial else None
        for point in points(context.pool, terms.extents):
            new = terms.at(at, point)
            state = new if state is None else reducer.combine(state, new)
        assert state is not None
        return state

    def result(position: int) -> View:
        return context.tabulate(terms.shape, lambda at: totals(tuple(at))[position])

    return [result(position) for position in range(len(reducer.old))]
