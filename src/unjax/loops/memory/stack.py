"""Finds the arrays on the stack, and which of them a small stack gives up to the workspace."""

from collections.abc import Iterable, Iterator

from unjax.loops import tuning
from unjax.loops.ir.expr import Buffer
from unjax.loops.ir.statements import Loop, Statement
from unjax.loops.ir.walks import blocks, local_buffers, loops_in


def nests_of(body: list[Statement]) -> list[Loop]:
    return [s for statements, _ in blocks(body) for s in statements if isinstance(s, Loop)]


def smallest(candidates: Iterable[Buffer], largest: int, room: int) -> Iterator[Buffer]:
    """Those of at most `largest` bytes that fit in the room together, and all scalars."""
    for position, buffer in enumerate(sorted(candidates, key=lambda buffer: buffer.nbytes)):
        room -= buffer.nbytes
        fits = buffer.nbytes <= largest and room >= 0 and position < tuning.MOST_STACK_ARRAYS
        if fits or buffer.size <= 1:
            yield buffer


def given_up(body: list[Statement], stack: list[Buffer]) -> set[Buffer]:
    """The locals of a vectorised loop stay, as each lane needs its own."""
    present, largest = set(stack), tuning.LARGEST_SMALL_STACK_BYTES
    owned = [[x for x in local_buffers([nest]) if x in present] for nest in nests_of(body)]
    outside = present.difference(*owned)
    kept = set(smallest((x for x in stack if x in outside), largest, tuning.SMALL_STACK_BYTES))
    for own in owned:
        kept.update(smallest(own, largest, tuning.SMALL_NEST_STACK_BYTES))
    kept.update(x for loop in loops_in(body) if loop.simd for x in loop.locals)
    return present - kept
