"""Shares a loop with much work among threads, by dividing its range into chunks.

    for i: s += f(x[i])
    ->   in parallel for chunk: p[chunk] = the sum over its part of i; for chunk: s += p[chunk]

The number of chunks depends on the program alone, and their partial results are joined in order,
so no result depends on the number of threads.
"""

from dataclasses import replace

from unjax.loops import tuning
from unjax.loops.ir import index, scalar
from unjax.loops.ir.cost import Cost, work
from unjax.loops.ir.expr import INDEX, Buffer
from unjax.loops.ir.nest import nest
from unjax.loops.ir.statements import Accumulate, Loop, Statement, Store
from unjax.loops.ir.walks import local_buffers
from unjax.loops.transform.partials import Partials, carried_by


def add_threads(body: list[Statement], cost: Cost, repeated: bool) -> list[Statement]:
    result: list[Statement] = []
    for s in body:
        if isinstance(s, Loop) and _is_legal(s) and (length := _chunk_that_pays(s, cost, repeated)):
            result += _chunked(s, length)
        else:
            result.append(s)
    return result


def _is_legal(loop: Loop) -> bool:
    return loop.order != "fixed"


def _chunk_that_pays(loop: Loop, cost: Cost, repeated: bool) -> int | None:
    """The number of iterations in a chunk, or None if one thread does best."""
    total, extent = work([loop], cost), loop.variable.extent
    if total < (tuning.THREADED_WORK_IF_REPEATED if repeated else tuning.THREADED_WORK):
        return None
    shared = {target.buffer for s in carried_by(loop) for target in s.targets}
    private_bytes = sum(buffer.nbytes for buffer in (*local_buffers([loop]), *shared))
    most = min(
        tuning.MOST_CHUNKS,
        total // (tuning.WORK_PER_PARTIAL * sum(buffer.size for buffer in shared) + 1),
        max(tuning.MOST_PRIVATE_BYTES // (private_bytes + 1), 2),
    )
    step = tuning.LANES if loop.is_innermost else 1
    length = step * -(-extent // (step * (1 << max(most.bit_length() - 1, 0))))
    return length if length < extent else None


def _chunked(loop: Loop, length: int) -> list[Statement]:
    v, carried = loop.variable, carried_by(loop)
    chunk = v.pool.symbol(INDEX, "chunk", (0, (v.extent - 1) // length))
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
