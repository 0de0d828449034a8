"""Vectorises innermost loops. A reduction first gets one partial result for each lane.

    for i in 0..63: s += x[i]
    ->   p[:] = 0; for i in 0..3: for j in 0..15: p[j] += x[16 * i + j]; for j in 0..15: s += p[j]

The lanes are spelled out rather than left to the compiler, so any combining function works, and
the order of a sum is the same on every machine.
"""

from dataclasses import replace

from unjax.loops import tuning
from unjax.loops.ir import index, scalar
from unjax.loops.ir.cost import Cost, cost_of_node
from unjax.loops.ir.expr import Buffer, Expr, walk
from unjax.loops.ir.statements import Accumulate, Loop, Statement, Store
from unjax.loops.ir.uses import accesses, expressions, substituted
from unjax.loops.ir.walks import loops_in


def spread_reductions(
    body: list[Statement], parent: Loop | None = None, depth: int = 0
) -> list[Statement]:
    result: list[Statement] = []
    for s in body:
        if isinstance(s, Loop) and _is_legal(s) and (count := _lanes_that_pay(s)):
            result += _in_lanes(s, count, parent, depth)
            continue
        if isinstance(s, Loop):
            s.body = spread_reductions(s.body, s, depth + 1)
        result.append(s)
    return result


def _is_legal(loop: Loop) -> bool:
    return loop.is_innermost and loop.order == "regroup"


def _lanes_that_pay(loop: Loop) -> int:
    """As many as the loop fills twice; 0 for none."""
    length = loop.variable.likely_extent
    return next((n for n in (tuning.LANES, tuning.FEW_LANES) if length >= 2 * n), 0)


def _lanes_after_halving(loop: Loop, count: int, parent: Loop | None) -> int:
    """Joining lanes by halves pays where it is done again and again, for short rows."""
    often = parent is not None and loop.variable.likely_extent < tuning.LONG_FOLDED_ROW
    return tuning.SHORTEST_VECTOR_LOOP if often else count


def _in_lanes(loop: Loop, count: int, parent: Loop | None, depth: int) -> list[Statement]:
    v, pool = loop.variable, loop.variable.pool
    lane = pool.axis(depth + 1, count)
    body: list[Statement] = []
    setup: list[Statement] = []
    merges: list[Accumulate] = []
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
    tail = [run(pool.index(v.high + 1 - rest), rest)] if rest != 0 else []
    fewest = _lanes_after_halving(loop, count, parent)
    return [Loop(lane, setup), main, *tail, *_joined(merges, lane, depth + 1, fewest)]


def _lanes_for(total: Buffer, count: int) -> Buffer:
    name, reason = f"{total.name}_lanes", "it holds a partial result for each lane"
    return Buffer(total.dtype, (count,), (1,), "temporary", name, reason, total.origin, None, True)


def _joined(merges: list[Accumulate], lane: Expr, depth: int, fewest: int) -> list[Statement]:
    def values_at(merge: Accumulate, position: Expr) -> tuple[Expr, ...]:
        return tuple(map(scalar.Substitution({lane: position}), merge.values))

    steps: list[Statement] = []
    left = lane
    while left.extent > fewest:
        left = lane.pool.axis(depth, left.extent // 2)
        halves: list[Statement] = [
            Accumulate(values_at(m, left), values_at(m, left + left.extent), m.reducer)
            for m in merges
        ]
        steps.append(Loop(left, halves))
    return [*steps, Loop(left, substituted(merges, scalar.Substitution({lane: left})), "fixed")]


def mark_vector_loops(body: list[Statement], cost: Cost) -> None:
    for loop in loops_in(body):
        if loop.order == "any" and loop.is_innermost:
            loop.simd = _is_worth_vectors(loop, cost) and not _skips_complex_numbers(loop)


def _is_worth_vectors(loop: Loop, cost: Cost) -> bool:
    """A short loop that reads with gaps is better unrolled, unless it has costly functions."""
    v = loop.variable
    if not tuning.SHORTEST_VECTOR_LOOP <= v.likely_extent < tuning.FEW_LANES:
        return v.likely_extent >= tuning.FEW_LANES
    costs = [cost_of_node(x, cost) for x in walk(expressions(loop.body), [v])]
    if len(costs) * v.likely_extent > tuning.MOST_UNROLLED_NODES:
        return True
    steps = {index.slope(index.offset_of(x), v) for x in accesses(loop.body)}
    return steps <= {0, 1} or max(costs, default=0) > tuning.CHEAP


def _skips_complex_numbers(loop: Loop) -> bool:
    """To vectorise that, gcc would load all that lies between them too."""
    offsets = (index.offset_of(x) for x in accesses(loop.body) if x.dtype.kind == "c")
    return any(abs(index.likely_slope(x, loop.variable) or 0) > tuning.LANES for x in offsets)
