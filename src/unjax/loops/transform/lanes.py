"""Vectorising: marks innermost loops, and gives each reduction one partial result for each lane.

The lanes are spelled out rather than left to the compiler, so any combining function works, and
the order of a sum is the same on every machine.
"""

from dataclasses import replace

from unjax.loops.ir import scalar
from unjax.loops.ir.expr import Buffer, Expr
from unjax.loops.ir.queries import everything, substituted
from unjax.loops.ir.statements import Accumulate, Loop, Statement, Store

LANES = 16
_FEW_LANES = 8
_SHORT_ROW = 2048  # The lanes of a shorter row are joined by halves, as that time then counts.
_SHORTEST_VECTOR_LOOP = 4


def spread_reductions(
    body: list[Statement], parent: Loop | None = None, depth: int = 0
) -> list[Statement]:
    result: list[Statement] = []
    for statement in body:
        if not isinstance(statement, Loop):
            result.append(statement)
        elif not statement.is_innermost:
            statement.body = spread_reductions(statement.body, statement, depth + 1)
            result.append(statement)
        elif statement.order == "regroup" and statement.variable.extent >= 2 * _FEW_LANES:
            result += _in_lanes(statement, parent, depth)
        else:
            result.append(statement)
    return result


def _in_lanes(loop: Loop, parent: Loop | None, depth: int) -> list[Statement]:
    v, pool = loop.variable, loop.variable.pool
    count = LANES if v.extent >= 2 * LANES else _FEW_LANES
    lane = pool.axis(depth + 1, count)
    body: list[Statement] = []
    setup: list[Statement] = []
    merges: list[Statement] = []
    for s in loop.body:
        if not isinstance(s, Accumulate) or v in s.targets[0].needs:
            body.append(s)
            continue
        buffers = tuple(_lanes_for(target.buffer, count) for target in s.targets)
        partial = tuple(scalar.load(pool, buffer, [lane]) for buffer in buffers)
        setup += map(Store, partial, s.reducer.identity)
        body.append(replace(s, targets=partial))
        merges.append(Accumulate(s.targets, partial, s.reducer.merging()))
        if parent is not None:
            parent.locals += buffers

    def run(start: Expr, width: int) -> Loop:
        part = pool.axis(depth + 1, width)
        copies = substituted(body, scalar.Substitution({v: start + part, lane: part}))
        return Loop(part, copies, "any", loop.values, loop.locals)

    whole, rest = divmod(v.extent, count)
    block = pool.axis(depth, whole)
    main = Loop(block, [run(block * count + v.low, count)], "regroup", loop.values)
    tail = [run(pool.index(v.high + 1 - rest), rest)] if rest else []
    halve = parent is not None and v.extent < _SHORT_ROW
    return [Loop(lane, setup), main, *tail, *_joined(merges, lane, depth + 1, halve)]


def _lanes_for(total: Buffer, count: int) -> Buffer:
    name, reason = f"{total.name}_lanes", "it holds a partial result for each lane"
    return Buffer(total.dtype, (count,), (1,), "temporary", name, reason, total.origin, None, True)


def _joined(merges: list[Statement], lane: Expr, depth: int, halve: bool) -> list[Statement]:
    def values_at(merge: Accumulate, position: Expr) -> tuple[Expr, ...]:
        return tuple(map(scalar.Substitution({lane: position}), merge.values))

    steps: list[Statement] = []
    left = lane
    while halve and left.extent > _SHORTEST_VECTOR_LOOP:
        left = lane.pool.axis(depth, left.extent // 2)
        halves: list[Statement] = [
            Accumulate(values_at(m, left), values_at(m, left + left.extent), m.reducer)
            for m in merges
            if isinstance(m, Accumulate)
        ]
        steps.append(Loop(left, halves))
    return [*steps, Loop(left, substituted(merges, scalar.Substitution({lane: left})), "fixed")]


def mark_vector_loops(body: list[Statement]) -> None:
    for loop in everything(body):
        if isinstance(loop, Loop) and loop.order == "any" and loop.is_innermost:
            loop.simd = loop.variable.extent >= _SHORTEST_VECTOR_LOOP
