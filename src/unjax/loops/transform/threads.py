"""Threads, for loops with enough work.

A loop is cut into chunks whose number depends on the program alone. Each chunk of a reduction has
its own partial result, and those are joined in order, so no result depends on the thread count.
"""

from dataclasses import replace

from unjax.loops.ir import index, scalar
from unjax.loops.ir.cost import Cost, work
from unjax.loops.ir.expr import INDEX, Buffer
from unjax.loops.ir.nest import nest
from unjax.loops.ir.queries import owned_by
from unjax.loops.ir.statements import Accumulate, Loop, Statement, Store
from unjax.loops.transform.lanes import LANES
from unjax.loops.transform.partials import Partials, carried_by

_ENOUGH_WORK = 1 << 21  # About 100 microseconds, against some 10 to wake a thread.
# A barrier in a loop over time stalls whenever the machine is busy, so it must pay much better.
_ENOUGH_IF_REPEATED = 1 << 24
_MOST_CHUNKS = 32
_MOST_PRIVATE_BYTES = 1 << 22
_WORK_PER_PARTIAL = 256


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
    v, owned, carried = loop.variable, owned_by(loop), carried_by(loop)
    shared = list({target.buffer: None for s in carried for target in s.targets})
    most = min(
        _MOST_CHUNKS,
        total // (_WORK_PER_PARTIAL * sum(buffer.size for buffer in shared) + 1),
        max(_MOST_PRIVATE_BYTES // (sum(buffer.nbytes for buffer in owned + shared) + 1), 2),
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
    partials = Partials(carried, chunk, interleaved=False)
    _accumulate_privately(outer, carried, partials)
    return [outer, *partials.join()]


def _accumulate_privately(outer: Loop, carried: list[Accumulate], partials: Partials) -> None:
    """A chunk works in buffers of its own, which no other thread's cache lines touch."""
    pool = outer.variable.pool
    private: dict[Buffer, Buffer] = {}
    for s in carried:
        for total, identity in zip((target.buffer for target in s.targets), s.reducer.identity):
            if total not in private:
                private[total] = replace(total, name=f"{total.name}_part")
                axes = pool.axes(total.shape)
                own = scalar.load(pool, private[total], axes)
                outer.body[:0] = nest(axes, [Store(own, identity)])
                outer.body += nest(axes, [Store(partials.element(total, axes), own)])
        s.targets = tuple(scalar.load(pool, private[t.buffer], t.args) for t in s.targets)
    outer.locals = tuple(private.values())
