"""Cuts a loop into pieces where a test of its variable changes, so that the pieces need no test.

for i in 0..99: y[i] = 0 if i < 10 else x[i - 10]
->   for i in 0..9: y[i] = 0; for i in 10..99: y[i] = x[i - 10]
"""

from dataclasses import replace
from itertools import pairwise

from unjax.ir.sizes import in_order, is_fixed, likely
from unjax.loops import tuning
from unjax.loops.ir import index
from unjax.loops.ir.expr import Expr, walk
from unjax.loops.ir.scalar import Substitution
from unjax.loops.ir.statements import Loop, Statement
from unjax.loops.ir.uses import expressions, substituted, targets


def cut_loops(body: list[Statement], depth: int = 0) -> list[Statement]:
    result: list[Statement] = []
    for statement in body:
        for piece in _pieces(statement, depth) if isinstance(statement, Loop) else [statement]:
            if isinstance(piece, Loop):
                piece.body = cut_loops(piece.body, depth + 1)
            result.append(piece)
    return result


def _pieces(loop: Loop, depth: int) -> list[Statement]:
    """Any cut is legal, as the pieces run in the order of the whole."""
    v, cuts = loop.variable, _cuts_that_pay(loop)
    if not cuts:
        return [loop]
    pieces: list[Statement] = []
    for start, stop in pairwise([v.low, *cuts, v.high + 1]):
        part = v.pool.axis(depth, stop - start, start)
        body = substituted(loop.body, Substitution({v: part}))
        pieces.append(replace(loop, variable=part, body=body))
    return pieces


def _cuts_that_pay(loop: Loop) -> list[int]:
    v = loop.variable
    if v.likely_extent < tuning.SHORTEST_CUT_LOOP:
        return []
    nodes = list(walk(expressions(loop.body), [v]))
    cuts = _inside(v, [cut for node in nodes for cut in _changes(node, v)])
    budget = tuning.MOST_CUT_INNER_NODES if loop.is_innermost else tuning.MOST_CUT_OUTER_NODES
    if not 0 < len(cuts) < tuning.MOST_PIECES or len(cuts) * len(nodes) > budget:
        return []
    if loop.is_innermost and _rows_are_aligned(loop, tuning.LANES):
        # Stores that straddle cache lines are slow, so a long piece gets a short one before it.
        for start, stop in pairwise([v.low, *cuts, v.high + 1]):
            if likely(stop - start) >= tuning.SHORTEST_ALIGNED_PIECE:
                cuts.append(start + -start % tuning.LANES)
    return _inside(v, cuts)


def _inside(v: Expr, cuts: list[int]) -> list[int]:
    """Those that are in the loop's range and in this order, whatever the sizes."""
    kept = [v.low]
    for cut in sorted(dict.fromkeys(cuts), key=likely):
        if cut not in (kept[-1], v.high + 1) and in_order(kept[-1], cut, v.high + 1):
            kept.append(cut)
    return kept[1:]


def _rows_are_aligned(loop: Loop, width: int) -> bool:
    stores = [index.offset_of(target) for s in loop.body for target in targets(s)]
    starts = [(offset - loop.variable).terms() for offset in stores]
    return all(n % width == 0 for terms, at in starts for n in (at, *(n for n, _ in terms)))


def _changes(node: Expr, v: Expr) -> list[int]:
    """The values of `v` at which a test or a clamp changes its answer."""
    if node.op in ("negative", "zero"):
        tested = node.args[0]
    elif node.op in ("least", "greatest"):
        tested = node.args[0] - node.args[1]
    else:
        return []
    terms, offset = tested.terms()
    if len(terms) != 1 or terms[0][1] is not v or not is_fixed(terms[0][0]):
        return []
    slope = terms[0][0]
    if node.op == "zero":
        return [] if offset % slope != 0 else [-offset // slope, -offset // slope + 1]
    if node.op == "least":  # Where both are equal, either will do: cut where a pad's test does.
        offset -= 1
    return [-(offset // slope) if slope > 0 else offset // -slope + 1]
