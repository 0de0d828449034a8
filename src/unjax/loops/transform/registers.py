"""Sums into a short row of its own, which a compiler then keeps in registers.

    for k: for j in 0..11: y[i, j] += x[i, k] * w[k, j]
    ->   t[:] = y[i, :]; for k: for j in 0..11: t[j] += x[i, k] * w[k, j]; y[i, :] = t[:]

It cannot do that with a part of the workspace, which any load might overlap for all it knows.
"""

from dataclasses import replace

from unjax.ir.sizes import is_fixed
from unjax.loops import tuning
from unjax.loops.ir import scalar
from unjax.loops.ir.expr import Buffer, Expr
from unjax.loops.ir.statements import Accumulate, Loop, Statement, Store
from unjax.loops.ir.uses import read, written
from unjax.loops.ir.walks import everything


def sum_in_registers(body: list[Statement], in_loop: bool = False) -> list[Statement]:
    for s in body:
        if isinstance(s, Loop):
            s.body = sum_in_registers(s.body, True)
    return [_with_rows(s) if in_loop and isinstance(s, Loop) else s for s in body]


def _with_rows(outer: Loop) -> Loop:
    inner = outer.body[0]
    if len(outer.body) > 1 or not isinstance(inner, Loop) or not _is_row(inner):
        return outer
    sums = [s for s in inner.body if isinstance(s, Accumulate) and _is_legal(s, outer, inner)]
    if not sums or not _pays(sums, outer, inner):
        return outer
    v, pool = inner.variable, inner.variable.pool
    rows: dict[Expr, Expr] = {}
    for s in sums:
        (total,) = s.targets
        if total not in rows:
            name, origin = f"{total.buffer.name or 'sum'}_row", total.buffer.origin
            row = Buffer(total.dtype, (v.extent,), (1,), name=name, origin=origin, rewritten=True)
            row.reason = "it is a row of sums"
            rows[total] = scalar.load(pool, row, [v - v.low])
        s.targets = (rows[total],)
    before = replace(inner, body=[Store(row, total) for total, row in rows.items()], locals=())
    after = replace(inner, body=[Store(total, row) for total, row in rows.items()], locals=())
    locals = tuple(row.buffer for row in rows.values())
    return Loop(pool.index(0), [before, outer, after], "fixed", outer.values, locals)


def _is_row(loop: Loop) -> bool:
    v = loop.variable
    is_plain = v.op == "symbol" and is_fixed(v.low, v.high) and not loop.span
    return is_plain and loop.is_innermost and loop.order == "any"


def _is_legal(s: Accumulate, outer: Loop, inner: Loop) -> bool:
    """Its place moves with the inner loop alone, and only other sums touch its buffer."""
    if len(s.targets) > 1 or s.trace or not s.reducer.merge:
        return False
    (total,) = s.targets
    if outer.variable in total.needs or inner.variable not in total.needs:
        return False
    for other in everything([outer]):
        if total.buffer in read(other):
            return False
        if total.buffer in written(other) and not _is_alike(s, other):
            return False
    return total.buffer not in (*outer.locals, *inner.locals)


def _is_alike(s: Accumulate, other: Statement) -> bool:
    """Whether it is a copy from unrolling: into the same row, or one at another fixed index."""
    if not isinstance(other, Accumulate) or other.reducer != s.reducer or other.trace:
        return False
    pairs = zip(s.targets[0].args, other.targets[0].args)
    return all(i is j or None not in (i.known, j.known) for i, j in pairs)


def _pays(sums: list[Accumulate], outer: Loop, inner: Loop) -> bool:
    totals = {s.targets[0] for s in sums}
    size = sum(x.dtype.numpy.itemsize for x in totals) * inner.variable.extent
    is_shared = any(
        not is_fixed(x.buffer.size) or x.buffer.size > inner.variable.extent for x in totals
    )
    is_long = outer.variable.likely_extent > tuning.TINY_AXIS
    return is_shared and is_long and size <= tuning.MOST_REGISTER_BYTES
