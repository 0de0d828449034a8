"""Keeps track of the loops that are being lowered, so that work can move to before them."""

from collections.abc import Hashable, Sequence, Set
from itertools import takewhile
from typing import NamedTuple

from unjax.loops.ir.expr import Buffer, Leaf
from unjax.loops.ir.statements import Statement


class OpenLoop(NamedTuple):
    outside: list[Statement]  # The statements that it will follow.
    unchanging: set[Leaf]
    in_time: bool  # Its steps follow one another, as opposed to being tiles of an array.
    made: dict[Hashable, Buffer]  # What was moved to just before it.


def outermost_unchanging(loops: Sequence[OpenLoop], leaves: Set[Leaf]) -> list[OpenLoop]:
    """The last of the nested loops, as far out as none of them changes these leaves."""
    varying = {x for x in leaves if not (isinstance(x, Buffer) and x.role == "constant")}
    return list(takewhile(lambda loop: varying <= loop.unchanging, reversed(loops)))[::-1]
