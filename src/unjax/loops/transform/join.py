"""Changes the shape of a nest of two loops: joins them into one, or cuts them into tiles."""

from dataclasses import replace

from unjax.loops.ir import index, scalar
from unjax.loops.ir.queries import loop_pair, stored_values, substituted, targets
from unjax.loops.ir.statements import Loop, Statement

_SHORT_ROW = 256


def join_loops(body: list[Statement], depth: int = 0) -> list[Statement]:
    """Short rows that follow each other in memory become one long row."""
    for s in body:
        if isinstance(s, Loop):
            s.body = join_loops(s.body, depth + 1)
    return [((pair := loop_pair(s)) and _joined(*pair, depth)) or s for s in body]


def _joined(outer: Loop, inner: Loop, depth: int) -> Loop | None:
    shape = outer.variable.extent, inner.variable.extent
    if shape[1] > _SHORT_ROW or outer.order != inner.order:
        return None
    flat = outer.variable.pool.axis(depth, shape[0] * shape[1])
    digits = dict(zip((outer.variable, inner.variable), index.unflatten(flat, shape)))
    body = substituted(inner.body, scalar.Substitution(digits))
    stored = [target for s in body for target in targets(s)]
    values = [value for s in body for value in stored_values(s)]
    if any(index.divides(expr, [flat]) for expr in stored + values):
        return None
    return replace(inner, variable=flat, body=body, values=outer.values)
