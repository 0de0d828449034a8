"""Gives each part of a heavy loop a loop of its own, where the symbolic extent may be just 1.

    for b: (for i: ...; for j: ...)   ->   for b: for i: ...; for b: for j: ...

Threads can then share each pair of loops, and so do not depend on the size of the batch.
"""

from dataclasses import replace
from itertools import groupby

from unjax.ir.sizes import is_fixed
from unjax.loops import tuning
from unjax.loops.ir.cost import Cost, work
from unjax.loops.ir.statements import Loop, Statement


def distribute_loops(body: list[Statement], cost: Cost) -> list[Statement]:
    result: list[Statement] = []
    for s in body:
        if isinstance(s, Loop) and _is_legal(s) and _pays(s, cost):
            parts = groupby(s.body, lambda inner: isinstance(inner, Loop) and inner)
            result += [replace(s, body=list(part)) for _, part in parts]
        else:
            result.append(s)
    return result


def _is_legal(loop: Loop) -> bool:
    return loop.order != "fixed" and not loop.locals


def _pays(loop: Loop, cost: Cost) -> bool:
    """One iteration is worth threads, and so too large for its data to stay in the cache."""
    return not is_fixed(loop.variable.extent) and work(loop.body, cost) >= tuning.HEAVY_ITERATION
