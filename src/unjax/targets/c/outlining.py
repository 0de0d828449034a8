"""Decides whether each loop nest of a program becomes a function of its own."""

from unjax.loops.ir.walks import loops_in
from unjax.loops.memory.stack import nests_of
from unjax.loops.schedule import Schedule

# A compiler's time grows faster than a function does. Beyond this many loop nests each becomes a
# function, and those that are alike, as the layers of a network are, become the same one.
_MOST_INLINE_NESTS = 64
_MOST_INLINE_STATEMENTS = 1500  # The same, for the statements in all of them.


def has_nests_apart(schedule: Schedule) -> bool:
    statements = sum(len(loop.body) for loop in loops_in(schedule.body))
    return len(nests_of(schedule.body)) > _MOST_INLINE_NESTS or statements > _MOST_INLINE_STATEMENTS
