"""Describes a schedule for people: what each nest computes, and why each array is stored."""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Literal, NamedTuple

from unjax.ir import Eqn, Origin, Type, Var
from unjax.ir.links import NO_LINKS, Links
from unjax.ir.sizes import likely
from unjax.loops import tuning
from unjax.loops.ir.expr import Buffer, walk
from unjax.loops.ir.statements import Call, Copy, Loop, Repeat, Statement
from unjax.loops.ir.uses import operands, written
from unjax.loops.ir.walks import bodies, everything, loops_in
from unjax.loops.schedule import Schedule


class Nest(NamedTuple):
    """Statements that run as one piece: a loop nest, the call of a routine, a copy, or the rest."""

    kind: Literal["loops", "routine", "copy", "scalars"]
    statements: Sequence[Statement]
    links: Links  # Of all that it computes. What is computed again is in several nests.
    extents: tuple[int, ...]  # The trip counts of its heaviest chain of loops; a routine's result.
    threaded: bool
    vectorised: bool
    tiles: Repeat | None  # The loop around it, if threads take that one's iterations.


class StoredBuffer(NamedTuple):
    type: Type  # Of the whole value.
    nbytes: int  # What is held at once, which is less if fusion kept only a row.
    reason: str
    origin: Origin


def nests_in(body: Sequence[Statement], tiles: Repeat | None = None) -> list[Nest]:
    """Every statement is in one, but for the loops and branches around them."""
    nests: list[Nest] = []
    scalars: list[Statement] = []
    # A loop that was cut, or that has partial results, is several statements with the same values.
    for _, group in groupby(body, lambda s: (isinstance(s, Loop) and s.values) or s):
        first, *_ = statements = list(group)
        if isinstance(first, Loop | Call | Copy):
            nests.append(_nest(statements, tiles))
        elif any(isinstance(s, Loop | Call) for s in everything(statements)):
            around = first if isinstance(first, Repeat) and first.threads else tiles
            nests += [nest for inner in bodies(first) for nest in nests_in(inner, around)]
        else:
            scalars.append(first)
    if links := links_of(scalars):
        nests.append(Nest("scalars", scalars, links, (), bool(tiles), False, tiles))
    return nests


def _nest(statements: Sequence[Statement], tiles: Repeat | None) -> Nest:
    first, links, threaded = statements[0], links_of(statements), bool(tiles)
    if isinstance(first, Copy):
        return Nest("copy", statements, links, first.target.shape, threaded, False, tiles)
    if isinstance(first, Call):
        shape = first.outputs[0].shape if first.outputs else ()
        threaded |= first.routine.threads
        return Nest("routine", statements, links, shape, threaded, False, tiles)
    loops = loops_in(statements)
    extents = max((_extents(s) for s in statements if isinstance(s, Loop)), key=_trips)
    threaded |= any(loop.threads for loop in loops)
    return Nest(
        "loops", statements, links, extents, threaded, any(loop.simd for loop in loops), tiles
    )


def links_of(body: Iterable[Statement]) -> Links:
    """Those of the operations in these statements, and of the buffers that they write."""
    statements = list(everything(body))
    stored = (x.origin.links for s in statements for x in written(s) if isinstance(x, Buffer))
    nodes = walk(x for s in statements for x in operands(s))
    return NO_LINKS.union(*stored, *(node.links for node in nodes))


def computed_by(schedule: Schedule, loop: Loop) -> tuple[Eqn, ...]:
    """The equations of the values that a loop stores, and of those inlined into them."""
    found: dict[Eqn, None] = {}
    pending = list(loop.values)
    while pending:
        eqn = schedule.producers.get(pending.pop())
        if (
            eqn is not None
            and eqn not in found
            and eqn.op not in ("scan", "while", "cond", "tiled")
        ):
            found[eqn] = None
            arrays = [x for x in eqn.inputs if isinstance(x, Var) and x.type.shape]
            pending += [x for x in arrays if x not in schedule.stored]
    return tuple(reversed(found))


def _extents(loop: Loop) -> tuple[int, ...]:
    inner = [_extents(s) for s in loop.body if isinstance(s, Loop)]
    own = () if loop.threads else (loop.variable.extent,)
    return own + max(inner, key=_trips, default=())


def _trips(extents: tuple[int, ...]) -> int:
    return likely(math.prod(extents))


def stored_buffers(schedule: Schedule) -> dict[Buffer, StoredBuffer]:
    """The temporary arrays that are left and outgrow a vector, largest first."""
    memory = schedule.memory

    def nbytes(buffer: Buffer) -> int:
        return buffer.nbytes * (memory.copies(buffer) if buffer in memory.offsets else 1)

    homes = dict.fromkeys(memory.home.values())
    arrays = [b for b in homes if b.role == "temporary" and likely(b.size) > tuning.LANES]
    return {
        b: StoredBuffer(Type(b.dtype, b.shape), nbytes(b), _reason(b), b.origin)
        for b in sorted(arrays, key=lambda b: likely(nbytes(b)), reverse=True)
    }


def _reason(buffer: Buffer) -> str:
    if buffer.size != math.prod(buffer.shape):
        return f"{buffer.reason}; its users share a loop, so only {buffer.size} elements are kept"
    return buffer.reason
