"""Joins two nested loops into one long loop, where short rows follow each other in memory.

for i in 0..99: for j in 0..5: y[6 * i + j] = 2 * x[6 * i + j]
->   for i in 0..599: y[i] = 2 * x[i]
"""

from dataclasses import replace

from unjax.ir.sizes import is_fixed, may_be_empty
from unjax.loops import tuning
from unjax.loops.ir import index, scalar
from unjax.loops.ir.statements import Loop, Statement
from unjax.loops.ir.uses import stored_values, substituted, targets
from unjax.loops.ir.walks import loop_pair


def join_loops(body: list[Statement], depth: int = 0) -> list[Statement]:
    for s in body:
        if isinstance(s, Loop):
            s.body = join_loops(s.body, depth + 1)
    return [_joined_if_better(s, depth) for s in body]


def _joined_if_better(s: Statement, depth: int) -> Statement:
    if (pair := loop_pair(s)) and _is_legal(*pair) and _may_pay(pair[1]):
        joined = _joined(*pair, depth)
        return joined if _pays(joined) else s
    return s


def _is_legal(outer: Loop, inner: Loop) -> bool:
    extents = outer.variable.extent, inner.variable.extent
    return outer.order == inner.order != "fixed" and not may_be_empty(extents)


def _may_pay(inner: Loop) -> bool:
    length = inner.variable.extent
    return not is_fixed(length) or length <= tuning.LONGEST_JOINED_ROW


def _pays(joined: Loop) -> bool:
    """The rows follow each other in memory, so that no index needs a division."""
    used = [expr for s in joined.body for expr in targets(s)]
    used += [expr for s in joined.body for expr in stored_values(s)]
    return not any(index.divides(expr, [joined.variable]) for expr in used)


def _joined(outer: Loop, inner: Loop, depth: int) -> Loop:
    shape = outer.variable.extent, inner.variable.extent
    flat = outer.variable.pool.axis(depth, shape[0] * shape[1])
    digits = dict(zip((outer.variable, inner.variable), index.unflatten(flat, shape)))
    body = substituted(inner.body, scalar.Substitution(digits))
    return replace(inner, variable=flat, body=body, values=outer.values)
