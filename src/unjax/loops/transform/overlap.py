"""Runs a short, heavy loop in whole vectors, of which the last overlaps the one before.

    for i in 0..29: y[i] = f(x[i])   ->   for start in 0, 14: for i in start..start + 15: ...

A compiler would finish it one element at a time, and each of those takes as long as a vector. It
comes after `linearize`, when a loop no longer loads what it has just stored.
"""

from dataclasses import replace

from unjax.ir.sizes import is_fixed
from unjax.loops import tuning
from unjax.loops.ir import index
from unjax.loops.ir.cost import Cost, cost_of_node, work
from unjax.loops.ir.expr import INDEX, Buffer, walk
from unjax.loops.ir.statements import Let, Loop, Statement, Store
from unjax.loops.ir.uses import all_written, expressions, read, targets
from unjax.loops.ir.walks import bodies


def overlap_last_vectors(body: list[Statement], cost: Cost) -> None:
    for at, s in enumerate(body):
        if isinstance(s, Loop) and _is_legal(s) and (width := _width_that_pays(s, cost)):
            body[at] = _in_vectors(s, width)
            continue
        for inner in bodies(s):
            overlap_last_vectors(inner, cost)


def _is_legal(loop: Loop) -> bool:
    """An iteration that runs again stores the same."""
    v = loop.variable
    if not loop.simd or loop.span or loop.threads or not is_fixed(v.low, v.high):
        return False
    stored = {x for x in all_written(loop.body) if isinstance(x, Buffer)}
    is_plain = all(isinstance(s, Let | Store) for s in loop.body)
    return is_plain and all(stored.isdisjoint(read(s)) for s in loop.body)


def _width_that_pays(loop: Loop, cost: Cost) -> int:
    """As many elements as fill a cache line of the narrowest array; 0 to leave the loop alone."""
    v = loop.variable
    stores = (x for s in loop.body for x in targets(s))
    nodes = list(walk(expressions(loop.body)))
    moving = [x for x in (*stores, *nodes) if x.op == "read"]
    narrowest = min((x.dtype.numpy.itemsize for x in moving), default=1)
    width = tuning.CACHE_LINE_BYTES // narrowest
    if any(cost_of_node(x, cost) >= tuning.LONG_FUNCTION for x in nodes):
        width = max(width, tuning.LANES)  # Such as `sin`, which has narrower numbers inside.
    repeated = -v.extent % width
    is_close = (
        0 < repeated * tuning.OVERLAP_SHARE <= v.extent < tuning.MOST_OVERLAPPED_VECTORS * width
    )
    return (
        width
        if is_close and v.extent > width and work(loop.body, cost) >= tuning.LEAST_OVERLAPPED_WORK
        else 0
    )


def _in_vectors(loop: Loop, width: int) -> Loop:
    v = loop.variable
    for buffer in all_written(loop.body):
        if isinstance(buffer, Buffer):
            buffer.rewritten = True  # So it does not take the place of what the loop reads.
    vector = v.pool.symbol(INDEX, "vector", (0, v.extent // width))
    start = index.least(vector * width + v.low, v.high + 1 - width)
    return Loop(vector, [replace(loop, span=(start, start + width))], "fixed", loop.values)
