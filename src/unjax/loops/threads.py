"""Threads, for loops with enough work.

A loop is cut into chunks whose number depends on the program alone. Each chunk of a reduction has
its own partial result, and those are joined in order, so no result depends on the thread count.
"""

from dataclasses import replace

from unjax.loops import index, scalar
from unjax.loops.expr import INDEX, Buffer, Expr
from unjax.loops.lanes import LANES
from unjax.loops.nest import nest
from unjax.loops.statements import (
    Accumulate,
    Cost,
    Loop,
    Reducer,
    Statement,
    Store,
    everything,
    work,
)

_ENOUGH_WORK = 1 << 21  # About 100 microseconds, against some 10 to wake a thread.
# A barrier in a loop over time stalls whenever the machine is busy, so it must pay much better.
_ENOUGH_IF_REPEATED = 1 << 24
_MOST_CHUNKS = 32
_MOST_PRIVATE_BYTES = 1 << 23
_WORK_PER_PARTIAL = 32


def add_threads(body: list[Statement], cost: Cost, repeated: bool) -> list[Statement]:
    result: list[Statement] = []
    for statement in body:
        total = work([statement], cost) if isinstance(statement, Loop) else 0
        enough = total >= (_ENOUGH_IF_REPEATED if repeated else _ENOUGH_WORK)
        if isinstance(statement, Loop) and enough and statement.order != "fixed":
            result += _chunked(statement, total)
        else:
            result.append(statement)
    return result


def _chunked(loop: Loop, total: int) -> list[Statement]:
    v, inside = loop.variable, list(everything([loop]))
    owned = {b for inner in inside if isinstance(inner, Loop) for b in inner.locals}
    carried = [
        s
        for s in inside
        if isinstance(s, Accumulate) and loop.order == "regroup"
        if v not in s.targets[0].needs and s.targets[0].buffer not in owned
    ]
    totals = {tuple(target.buffer for target in s.targets): s.reducer for s in carried}
    shared = [buffer for buffers in totals for buffer in buffers]
    most = min(
        _MOST_CHUNKS,
        total // (_WORK_PER_PARTIAL * sum(buffer.size for buffer in shared) + 1),
        max(_MOST_PRIVATE_BYTES // (sum(buffer.nbytes for buffer in [*owned, *shared]) + 1), 2),
    )
    step = LANES if loop.is_innermost else 1
    length = step * -(-v.extent // (step * (1 << max(most.bit_length() - 1, 0))))
    count = -(-v.extent // length)
    if count < 2:
        return [loop]

    chunk = v.pool.symbol(INDEX, "chunk", (0, count - 1))
    start = chunk * length + v.low
    loop.span = start, index.least(start + length, v.high + 1)
    outer = Loop(chunk, [loop], "any", loop.values, threads=True)
    private = {buffer: replace(buffer, name=f"{buffer.name}_part") for buffer in shared}
    for s in carried:
        s.targets = tuple(scalar.load(v.pool, private[t.buffer], t.args) for t in s.targets)
    outer.locals = tuple(private.values())
    for buffer in [*owned, *outer.locals]:
        buffer.copies = max(buffer.copies, count)
    joins: list[Statement] = []
    for buffers, reducer in totals.items():
        joins += _partial_results(outer, buffers, [private[b] for b in buffers], reducer)
    return [outer, *joins]


def _partial_results(
    outer: Loop, totals: tuple[Buffer, ...], private: list[Buffer], reducer: Reducer
) -> list[Statement]:
    """Has each chunk start and hand over its partial results; gives the loop that joins them."""
    chunk, pool = outer.variable, outer.variable.pool
    shape = totals[0].shape
    axes = pool.axes(shape)

    def element(buffer: Buffer, *first: Expr) -> Expr:
        return scalar.load(pool, buffer, (*first, *axes))

    reason = "it holds a partial result for each chunk of a threaded loop"
    parts = [
        replace(
            b,
            shape=(chunk.extent, *shape),
            strides=(b.size, *b.strides),
            name=f"{b.name}_parts",
            reason=reason,
        )
        for b in totals
    ]
    starts = [Store(element(b), start) for b, start in zip(private, reducer.identity)]
    handed = [Store(element(part, chunk), element(b)) for part, b in zip(parts, private)]
    outer.body = [*nest(axes, starts), *outer.body, *nest(axes, handed)]
    values = tuple(element(part, chunk) for part in parts)
    join = Accumulate(tuple(map(element, totals)), values, reducer.merging())
    return nest([chunk, *axes], [join], orders={chunk: "fixed"})
