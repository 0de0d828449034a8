"""Moves the columns of a matrix out of a heavy vector loop, into short loops that copy them.

    for i: y[i, 0] = f(x[i, 0], ..., x[i, 11]); ...
    ->   for i: a[i] = x[i, 0]; ...; for i: b[i] = f(a[i], ...); ...; for i: y[i, 0] = b[i]; ...

gcc gives up on a loop that takes rows of 12 apart, and is slow with any long rows. A column that
stays the same in the loop around is copied once, before that.
"""

from collections import Counter

from unjax.loops import tuning
from unjax.loops.ir import index, scalar
from unjax.loops.ir.cost import Cost, work
from unjax.loops.ir.expr import Buffer, Expr
from unjax.loops.ir.statements import Loop, Statement, Store
from unjax.loops.ir.uses import accesses, all_written, read, substituted


def copy_columns(body: list[Statement], cost: Cost, parent: Loop | None = None) -> list[Statement]:
    result: list[Statement] = []
    for s in body:
        if not isinstance(s, Loop):
            result.append(s)
        elif s.is_innermost:
            result += _with_copies(s, cost, parent)
        else:
            result += [*_unchanging_copies(s, cost, parent), s]
            s.body = copy_columns(s.body, cost, s)
    return result


def _is_legal(loop: Loop) -> bool:
    is_plain = all(isinstance(s, Store) for s in loop.body)
    return is_plain and loop.order == "any" and loop.variable.op == "symbol"


def _columns_that_pay(loop: Loop, cost: Cost) -> list[Expr]:
    """Each is of a matrix that the loop only reads, or only stores."""
    v = loop.variable
    if not _is_legal(loop) or v.likely_extent < tuning.FEW_LANES:
        return []
    written = all_written(loop.body).union(loop.locals)
    both = written & set().union(*map(read, loop.body))
    spaced = [
        x
        for x in accesses(loop.body)
        if abs(index.likely_slope(index.offset_of(x), v) or 0) > tuning.TINY_AXIS
        and not (x.buffer in both or x.buffer in loop.locals)
        and not (x.buffer in written and x.buffer.rewritten)
        and all(written.isdisjoint(i.needs) for i in x.args)
    ]
    is_wide = max(Counter(x.buffer for x in spaced).values(), default=0) >= tuning.FEWEST_COLUMNS
    return (
        spaced if is_wide and work(loop.body, cost) >= tuning.WORK_PER_COLUMN * len(spaced) else []
    )


def _redirected(loop: Loop, columns: list[Expr], owner: Loop | None) -> dict[Expr, Expr]:
    """Has the loop use a copy in place of each column."""
    v, change = loop.variable, scalar.Substitution({})
    copies = {}
    for x in columns:
        reason = "a long loop takes it without gaps"
        buffer = Buffer(x.dtype, (v.extent,), (1,), "temporary", "column", reason, x.buffer.origin)
        copies[x] = scalar.load(v.pool, buffer, [v - v.low])
        change.replace(x, copies[x])
        if owner is not None:
            owner.locals += (buffer,)
    loop.body = substituted(loop.body, change)
    return copies


def _with_copies(loop: Loop, cost: Cost, parent: Loop | None) -> list[Statement]:
    if not (columns := _columns_that_pay(loop, cost)):
        return [loop]
    written, copies = all_written(loop.body), _redirected(loop, columns, parent).items()
    before: list[Statement] = [Store(y, x) for x, y in copies if x.buffer not in written]
    after: list[Statement] = [Store(x, y) for x, y in copies if x.buffer in written]
    parts = Loop(loop.variable, before), loop, Loop(loop.variable, after)
    return [x for x in parts if x.body]


def _unchanging_copies(outer: Loop, cost: Cost, parent: Loop | None) -> list[Statement]:
    changing = all_written(outer.body).union(outer.locals, [outer.variable])
    copies: list[Statement] = []
    for loop in outer.body:
        columns = _columns_that_pay(loop, cost) if isinstance(loop, Loop) else []
        if columns := [x for x in columns if changing.isdisjoint(x.needs)]:
            assert isinstance(loop, Loop)
            pairs = _redirected(loop, columns, parent).items()
            copies.append(Loop(loop.variable, [Store(y, x) for x, y in pairs]))
    return copies
