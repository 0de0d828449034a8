"""Cuts loops where a test of their variable changes, so that edges need no tests or clamps."""

from dataclasses import replace
from itertools import pairwise

from unjax.loops.ir import index
from unjax.loops.ir.expr import Expr, walk
from unjax.loops.ir.queries import everything, operands, substituted, targets
from unjax.loops.ir.scalar import Substitution
from unjax.loops.ir.statements import Loop, Statement
from unjax.loops.transform.lanes import LANES

_MOST_PIECES = 7
_MOST_INNER_NODES = 3000
_MOST_OUTER_NODES = 200  # An outer test is only a mask in the inner loop, so less is gained.
_SHORTEST = 16
_WORTH_ALIGNING = 400


def cut_loops(body: list[Statement], depth: int = 0) -> list[Statement]:
    result: list[Statement] = []
    for statement in body:
        for piece in _pieces(statement, depth) if isinstance(statement, Loop) else [statement]:
            if isinstance(piece, Loop):
                piece.body = cut_loops(piece.body, depth + 1)
            result.append(piece)
    return result


def _pieces(loop: Loop, depth: int) -> list[Statement]:
    v = loop.variable
    if v.extent < _SHORTEST:
        return [loop]
    nodes = list(walk([expr for s in everything(loop.body) for expr in operands(s)], [v]))
    cuts = {cut for node in nodes for cut in _cuts(node, v) if v.low < cut <= v.high}
    budget = _MOST_INNER_NODES if loop.is_innermost else _MOST_OUTER_NODES
    if not 0 < len(cuts) < _MOST_PIECES or len(cuts) * len(nodes) > budget:
        return [loop]
    ends = [v.low, *sorted(cuts), v.high + 1]
    if loop.is_innermost and _rows_are_aligned(loop):
        # Stores that straddle cache lines are slow, so a long piece gets a short one before it.
        long = [start for start, stop in pairwise(ends) if stop - start >= _WORTH_ALIGNING]
        ends = sorted({*ends, *(start + -start % LANES for start in long)})
    pieces: list[Statement] = []
    for start, stop in pairwise(ends):
        part = v.pool.axis(depth, stop - start, start)
        body = substituted(loop.body, Substitution({v: part}))
        pieces.append(replace(loop, variable=part, body=body))
    return pieces


def _rows_are_aligned(loop: Loop) -> bool:
    stores = [index.offset_of(target) for s in loop.body for target in targets(s)]
    starts = [(offset - loop.variable).terms() for offset in stores]
    return all(n % LANES == 0 for terms, at in starts for n in (at, *(n for n, _ in terms)))


def _cuts(node: Expr, v: Expr) -> list[int]:
    """The values of `v` from which on the node takes another course."""
    if node.op in ("negative", "zero"):
        tested = node.args[0]
    elif node.op in ("least", "greatest"):
        tested = node.args[0] - node.args[1]
    else:
        return []
    terms, offset = tested.terms()
    if len(terms) != 1 or terms[0][1] is not v:
        return []
    slope = terms[0][0]
    if node.op == "zero":
        return [] if offset % slope else [-offset // slope, -offset // slope + 1]
    if node.op == "least":  # Where both are equal, either will do: cut where a pad's test does.
        offset -= 1
    return [-(offset // slope) if slope > 0 else offset // -slope + 1]
