"""Which loops are worth writing as loops."""

from collections.abc import Sequence

from unjax.analysis.likeness import Likeness
from unjax.ir import Eqn, Var
from unjax.passes.structure.loops import Column, Loop
from unjax.passes.structure.runs import Link, source_of

_CALL = 4  # What a call counts as, in steps: it mostly takes a line of its own.
_LOOP = 4  # The same for the `for` statement, with what it carries.
_LIST = 3  # And for a list that it fills.
_ITEMS_PER_STEP = 2  # In a tuple that has to be spelled out for it.


def reads_better(loop: Loop, likeness: Likeness) -> bool:
    """For Python: whether the loop is clearly shorter, and loses none of the user's names."""
    iterations, carried = loop.run.iterations, len(loop.run.initial)
    steps = sum(_CALL if eqn.op == "call" else likeness.weight(eqn) for eqn in iterations[0])
    saved = (len(iterations) - 1) * steps - _LOOP - max(carried - 1, 0)
    if saved <= 0 or (not carried and len(iterations) < 4):
        return False
    if not iterations[0][0].origin.backward and any(_has_own_names(loop, x) for x in loop.escaping):
        return False
    lists = len({link.step for link in loop.escaping})
    spelled = sum(not _is_at_hand(loop, column) for column in loop.columns)
    cost = _LIST * min(lists, 2) + spelled * len(iterations) / _ITEMS_PER_STEP
    # Lines that the author wrote apart are a loop only if they are a plain chain, as layers are.
    return saved > cost and (not cost or _is_one_source(iterations))


def _has_own_names(loop: Loop, link: Link) -> bool:
    """As the stages `k1` to `k4` of a solver have, which a list would lose."""
    return len({x.name for x in loop.series(link) if isinstance(x, Var) and x.chosen}) > 1


def _is_at_hand(loop: Loop, column: Column) -> bool:
    """Whether they will probably lie in a container: as arguments, or from a loop or calls."""
    producers = [loop.producer(x) for x in column]
    if all(eqn is None or eqn.op == "call" for eqn in producers):
        return True
    return len({eqn and source_of(eqn) for eqn in producers}) <= 2 and all(
        eqn is None or eqn.origin.frames for eqn in producers
    )


def _is_one_source(iterations: Sequence[Sequence[Eqn]]) -> bool:
    return len({source_of(eqns[-1]) for eqns in iterations}) == 1
