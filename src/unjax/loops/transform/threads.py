"""Shares a loop with much work among threads, by dividing its range into chunks.

    for i: s += f(x[i])
    ->   in parallel for chunk: p[chunk] = the sum over its part of i; for chunk: s += p[chunk]

The number of chunks depends on the program and its sizes alone, and their partial results are
joined in order, so no result depends on the number of threads.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from unjax.ir.sizes import Size, is_fixed, likely, maximum, minimum, size_of
from unjax.loops import tuning
from unjax.loops.ir import index, scalar
from unjax.loops.ir.cost import Cost, work
from unjax.loops.ir.expr import INDEX, Buffer
from unjax.loops.ir.nest import nest
from unjax.loops.ir.statements import Accumulate, Call, Loop, Repeat, Statement, Store
from unjax.loops.ir.walks import local_buffers
from unjax.loops.transform.partials import Partials, carried_by


def add_threads(body: list[Statement], cost: Cost, around: Sequence[Repeat]) -> list[Statement]:
    if any(loop.threads for loop in around):
        return body
    steps = math.prod(x.counter.likely_extent if x.counter else tuning.MANY_STEPS for x in around)
    result: list[Statement] = []
    are_awake = False
    for s in body:
        threaded = _with_threads(s, cost, steps, are_awake) if isinstance(s, Loop) else None
        if isinstance(s, Call | Repeat):
            are_awake = s.routine.threads if isinstance(s, Call) else s.threads
        are_awake |= bool(threaded)
        result += threaded or [s]
    return result


def _with_threads(loop: Loop, cost: Cost, steps: int, are_awake: bool) -> list[Statement] | None:
    """Just after threads have run, they are still spinning, and hold the data in their caches."""
    total = work([loop], cost, lambda extent: extent) if _is_legal(loop) else 0
    enough = tuning.threaded_work(steps, is_fixed(total))
    is_brief = are_awake and is_fixed(total) and total < enough and steps < tuning.MANY_STEPS
    threaded = _threaded(loop, total, tuning.THREADED_WORK_IF_AWAKE if is_brief else enough)
    if threaded and isinstance(outer := threaded[0], Loop):
        outer.is_brief, outer.is_paced = is_brief, is_fixed(total) and tuning.is_paced(steps, total)
    return threaded


def _is_legal(loop: Loop) -> bool:
    return loop.order != "fixed"


def _threaded(loop: Loop, total: int, enough: int) -> list[Statement] | None:
    # With symbolic sizes each call decides, so only a hopeless loop goes without.
    if likely(total) * (1 if is_fixed(total) else tuning.UNLIKELY_WORK) < enough:
        return None
    carried = carried_by(loop)
    shared = {target.buffer for s in carried for target in s.targets}
    private_bytes = sum(likely(buffer.nbytes) for buffer in (*local_buffers([loop]), *shared))
    most = min(tuning.MOST_CHUNKS, max(tuning.MOST_PRIVATE_BYTES // (private_bytes + 1), 2))
    per_chunk = tuning.WORK_PER_PARTIAL * sum(likely(buffer.size) for buffer in shared) + 1
    if isinstance(total, Size):
        outer = _chunked_by_sizes(loop, total, max(enough, 2 * per_chunk), most, per_chunk)
    else:
        outer = _chunked(loop, min(most, total // per_chunk))
    if outer is None:
        return None
    partials = Partials(carried, outer.variable, interleaved=False)
    _accumulate_privately(outer, carried, partials)
    return [outer, *partials.join(outer.span)]


def _chunked(loop: Loop, most: int) -> Loop | None:
    v, step = loop.variable, tuning.LANES if loop.is_innermost else 1
    length = step * -(-v.extent // (step * (1 << max(most.bit_length() - 1, 0))))
    if length >= v.extent:
        return None
    chunk = v.pool.symbol(INDEX, "chunk", (0, (v.extent - 1) // length))
    start = chunk * length + v.low
    loop.span = start, index.least(start + length, v.high + 1)
    return Loop(chunk, [loop], "any", loop.values, threads=True)


def _chunked_by_sizes(loop: Loop, total: Size, enough: int, most: int, least: int) -> Loop | None:
    """One chunk, unless the work is `enough`. Then up to `most`, with `least` work in each."""
    v, inner = loop.variable, _divided_with(loop)
    if is_fixed(v.extent) and v.extent <= 1:
        return None
    pool, row = v.pool, maximum(inner.variable.extent, 1) if inner else 1
    step = tuning.LANES if (inner or loop).is_innermost else 1
    steps = -(-v.extent * row // step)
    most = min(most, max(steps, 2)) if is_fixed(steps) else most
    rate = max(min(enough // least, most) - 1, 1)
    count = minimum(1 + rate * _multiples(total, enough), most)
    chunk = pool.symbol(INDEX, "chunk", (0, most - 1))
    start, stop = (index.quotient(x * steps, count) * step for x in (chunk, chunk + 1))
    if inner:
        w, before = inner.variable, (v - v.low) * row
        first, last = (x - before + w.low for x in (start, stop))
        inner.span = index.greatest(first, w.low), index.least(last, w.high + 1)
        start, stop = index.quotient(start, row), index.quotient(stop + (row - 1), row)
    loop.span = start + v.low, index.least(stop + v.low, v.high + 1)
    span = pool.index(0), pool.index(count)
    return Loop(chunk, [loop], "any", loop.values, span=span, threads=True)


def _multiples(total: Size, unit: int) -> int:
    """About `total // unit`, from its largest term alone."""
    terms = [(size_of(((x, 1),), total.scope), times) for x, times in total.terms if x]
    size, times = max(terms, key=lambda term: likely(term[0]) * term[1])
    return maximum(size, 0) // max(unit // max(times, 1), 1)


def _divided_with(loop: Loop) -> Loop | None:
    """A symbolic extent may be too short for threads, so the chunks divide the loop inside too."""
    inner = loop.body[0]
    if is_fixed(loop.variable.extent) or len(loop.body) > 1 or loop.locals:
        return None
    if not isinstance(inner, Loop) or inner.span or not _is_legal(inner):
        return None
    if inner.variable.op != "symbol":  # A single iteration, which has no span.
        return None
    is_short = inner.is_innermost and is_fixed(inner.variable.extent)
    is_short &= inner.variable.likely_extent < tuning.SHORTEST_SHARED_ROW
    return None if is_short or set(carried_by(inner)) - set(carried_by(loop)) else inner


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
