"""Shares a loop with much work among threads, by dividing its range into chunks.

    for i: s += f(x[i])
    ->   in parallel for chunk: p[chunk] = the sum over its part of i; for chunk: s += p[chunk]

The number of chunks depends on the program and its sizes alone, and their partial results are
joined in order, so no result depends on the number of threads.
"""

import math
from dataclasses import replace

from unjax.ir.sizes import Size, is_fixed, likely, maximum, minimum, size_of
from unjax.loops import tuning
from unjax.loops.ir import index, scalar
from unjax.loops.ir.cost import Cost, work
from unjax.loops.ir.expr import INDEX, Buffer, Expr, Pool
from unjax.loops.ir.nest import nest
from unjax.loops.ir.statements import Accumulate, Loop, Statement, Store
from unjax.loops.ir.walks import local_buffers
from unjax.loops.transform.partials import Partials, carried_by


def add_threads(body: list[Statement], cost: Cost, repeated: bool) -> list[Statement]:
    enough = tuning.THREADED_WORK_IF_REPEATED if repeated else tuning.THREADED_WORK
    return [x for s in body for x in (isinstance(s, Loop) and _threaded(s, cost, enough)) or [s]]


def _is_legal(loop: Loop) -> bool:
    return loop.order != "fixed"


def _threaded(loop: Loop, cost: Cost, enough: int) -> list[Statement] | None:
    total = work([loop], cost, lambda extent: extent) if _is_legal(loop) else 0
    # With symbolic sizes the test is made on each call, so only a hopeless loop goes without.
    if likely(total) * (1 if is_fixed(total) else tuning.UNLIKELY_WORK) < enough:
        return None
    carried, shared = carried_by(loop), _shared_loops(loop)
    partial = sum(likely(x.size) for x in {y.buffer for s in carried for y in s.targets})
    count = math.prod(_steps(x) for x in shared)
    step = tuning.LANES if shared[-1].is_innermost else 1
    most = _most_chunks(loop, carried)
    if isinstance(count, Size):
        least = max(enough // tuning.MOST_CHUNKS, tuning.WORK_PER_PARTIAL * partial)
        fewest = -(-least * max(likely(count), 1) // (step * max(likely(total), 1)))
        length = step * (count // (step * most) + fewest)
    else:
        most = min(most, likely(total) // (tuning.WORK_PER_PARTIAL * partial + 1))
        length = step * -(-count // (step * (1 << max(most.bit_length() - 1, 0))))
        if length >= count:
            return None
        most = (count - 1) // length + 1
    outer = _chunked(shared, most, length)
    if isinstance(total, Size):
        outer.threads_pay = _reaches(outer.variable.pool, total, enough)
    partials = Partials(carried, outer.variable, interleaved=False)
    _accumulate_privately(outer, carried, partials)
    return [outer, *partials.join(outer.span[1].attr if outer.span else most)]


def _shared_loops(loop: Loop) -> list[Loop]:
    """A symbolic extent may be too short for threads, so the loop inside is divided with it."""
    inner = loop.body[0]
    if is_fixed(loop.variable.extent) or len(loop.body) > 1 or loop.locals:
        return [loop]
    if not isinstance(inner, Loop) or inner.span or not _is_legal(inner):
        return [loop]
    is_short = inner.is_innermost and is_fixed(inner.variable.extent)
    is_short &= inner.variable.likely_extent < tuning.SHORTEST_SHARED_ROW
    return [loop] if is_short or set(carried_by(inner)) - set(carried_by(loop)) else [loop, inner]


def _steps(loop: Loop) -> int:
    return maximum(loop.variable.extent, 1)


def _most_chunks(loop: Loop, carried: list[Accumulate]) -> int:
    shared = {target.buffer for s in carried for target in s.targets}
    private_bytes = sum(likely(buffer.nbytes) for buffer in (*local_buffers([loop]), *shared))
    return min(tuning.MOST_CHUNKS, max(tuning.MOST_PRIVATE_BYTES // (private_bytes + 1), 2))


def _reaches(pool: Pool, total: Size, enough: int) -> Expr:
    """Whether the largest term of the work is enough."""
    terms = [(size_of(((factors, 1),), total.scope), times) for factors, times in total.terms]
    size, times = max(terms, key=lambda term: (not is_fixed(term[0]), likely(term[0]) * term[1]))
    rest = sum(x * n for x, n in terms if is_fixed(x))
    return index.negative(pool.index((enough - rest) // max(times, 1) - size))


def _chunked(shared: list[Loop], most: int, length: int) -> Loop:
    """A chunk is `length` iterations of the last of the loops."""
    loop, v = shared[0], shared[0].variable
    chunk = v.pool.symbol(INDEX, "chunk", (0, most - 1))
    start = chunk * length
    if len(shared) == 1:
        loop.span = start + v.low, index.least(start + v.low + length, v.high + 1)
    else:
        inner, row = shared[1], _steps(shared[1])
        first, last = (index.quotient(x, row) + v.low for x in (start, start + (length - 1)))
        loop.span = first, index.least(last + 1, v.high + 1)
        w = inner.variable
        begin = start - (v - v.low) * row + w.low
        inner.span = index.greatest(begin, w.low), index.least(begin + length, w.high + 1)
    outer = Loop(chunk, [loop], "any", loop.values, threads=True)
    count = math.prod(map(_steps, shared))
    if not is_fixed(count):
        used = minimum((count - 1) // length + 1, most)
        outer.span = v.pool.index(0), v.pool.index(used)
    return outer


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
