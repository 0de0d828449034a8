"""Puts loops around statements: unrolls tiny axes, and makes innermost what vectorises best.

y[i] += x[i, k], over i in 0..999 and k in 0..2
->   for i: y[i] += x[i, 0]; y[i] += x[i, 1]; y[i] += x[i, 2]
"""

import itertools
import math
from collections.abc import Mapping, Sequence

from unjax.ir import Shape, Var
from unjax.ir.sizes import is_fixed, likely
from unjax.loops import tuning
from unjax.loops.ir import index
from unjax.loops.ir.expr import Expr, strides_of, walk
from unjax.loops.ir.scalar import Substitution
from unjax.loops.ir.statements import Loop, Order, Statement
from unjax.loops.ir.uses import accesses, expressions, substituted, targets


def preferred_strides(shape: Shape) -> Shape:
    """A layout with short axes outermost, so that loops over the long ones are contiguous."""
    long = [at for at, extent in enumerate(shape) if likely(extent) >= tuning.LONG_LOOP]
    if not long:
        return strides_of(shape)
    last = long[-1] if likely(shape[long[-1]]) >= tuning.LONG_COLUMN else len(shape)

    def is_inner(at: int) -> bool:
        return not is_tiny_axis(shape[at]) and at <= last

    return strides_of(shape, sorted(range(len(shape)), key=is_inner))


def is_tiny_axis(extent: int) -> bool:
    return is_fixed(extent) and extent <= tuning.TINY_AXIS


def nest(
    variables: Sequence[Expr],
    body: Sequence[Statement],
    values: tuple[Var, ...] = (),
    orders: Mapping[Expr, Order] | None = None,
    setup: Sequence[Statement] = (),
) -> list[Statement]:
    """Runs `body` for all values of the variables, which have "any" order unless `orders` says.

    `setup` sets the accumulators: it runs once for all values of the variables not in `orders`.
    """
    orders = orders or {}
    live = [variable for variable in variables if variable.op == "symbol"]
    unrolled = _unrolled([v for v in live if orders.get(v) != "fixed"], live, body)
    looped = _best_order([v for v in live if v not in unrolled], body, orders)
    shared = next((depth for depth, v in enumerate(looped) if v in orders), len(looped))

    def inner(
        statements: Sequence[Statement], loops: list[Expr], flat: list[Expr]
    ) -> list[Statement]:
        renamed = {v: v.pool.axis(depth, v.extent) for depth, v in enumerate(loops)}
        copies: list[Statement] = []
        for point in itertools.product(*([v.pool.index(i) for i in range(v.extent)] for v in flat)):
            copies += substituted(statements, Substitution(renamed | dict(zip(flat, point))))
        return around(copies, loops, shared)

    def around(statements: list[Statement], loops: list[Expr], first: int) -> list[Statement]:
        for depth, v in reversed(list(enumerate(loops))[first:] if statements else []):
            statements = [
                Loop(v.pool.axis(depth, v.extent), statements, orders.get(v, "any"), values)
            ]
        return statements

    kept = [[v for v in group if v not in orders] for group in (looped, unrolled)]
    return around(inner(setup, *kept) + inner(body, looped, unrolled), looped[:shared], 0)


def _unrolled(movable: list[Expr], variables: list[Expr], body: Sequence[Statement]) -> list[Expr]:
    """The tiny axes to unroll. `[N, N, 3]` then has vectors along N, and shares work across 3."""
    tiny = [v for v in movable if is_tiny_axis(v.extent)]
    others = math.prod(v.likely_extent for v in variables if v not in tiny)
    if others < tuning.LONG_LOOP:
        return []
    while tiny:
        copies = math.prod(v.extent for v in tiny)
        nodes = copies * len(list(walk(expressions(body), tiny)))
        if copies <= tuning.MOST_UNROLLED_COPIES and nodes <= tuning.MOST_UNROLLED_NODES:
            break
        tiny.pop(0)
    return tiny


def _best_order(
    variables: list[Expr], body: Sequence[Statement], orders: Mapping[Expr, Order]
) -> list[Expr]:
    """The given order, but for the variable that vectorises best, which goes innermost."""
    if len(variables) < 2:
        return variables
    stored = {target for statement in body for target in targets(statement)}
    offsets = [(index.offset_of(access), access in stored) for access in accesses(body)]

    def penalty(v: Expr) -> float:
        strided = sum(1 + writes for at, writes in offsets if index.slope(at, v) not in (-1, 0, 1))
        short = max(tuning.LONG_LOOP / v.likely_extent - 1, 0)
        folding = v in orders and v.likely_extent < tuning.LONG_REDUCTION
        return strided + short + folding * tuning.SHORT_REDUCTION_PENALTY

    movable = [v for v in variables if orders.get(v) != "fixed" or v is variables[-1]]
    first, *others = variables
    if first not in orders and first.likely_extent >= tuning.MANY_ROWS:
        # Short rows stay rows: a later pass takes them in blocks, which is kinder to the cache.
        short = math.prod(v.likely_extent for v in others) <= tuning.SHORT_ROW
        movable = [v for v in movable if v is not first or not short] or [others[-1]]
    best = min(reversed(movable), key=penalty)
    return [v for v in variables if v is not best] + [best]
