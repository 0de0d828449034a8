"""Describes a schedule for people: what each nest computes, and why each array is stored."""

import math
from typing import NamedTuple

from unjax.ir import Eqn, Origin, Type, Var
from unjax.ir.sizes import likely
from unjax.loops import tuning
from unjax.loops.ir.expr import Buffer
from unjax.loops.ir.statements import Loop
from unjax.loops.ir.walks import blocks, loops_in
from unjax.loops.schedule import Schedule


class FusionGroup(NamedTuple):
    """One loop nest."""

    eqns: tuple[Eqn, ...]  # All that it computes. One that is recomputed is in several groups.
    extents: tuple[int, ...]  # The trip counts of its heaviest chain of loops.
    threaded: bool
    vectorised: bool


class StoredBuffer(NamedTuple):
    type: Type  # Of the whole value.
    nbytes: int  # What is held at once, which is less if fusion kept only a row.
    reason: str
    origin: Origin


def fusion_groups(schedule: Schedule) -> list[FusionGroup]:
    groups: dict[tuple[Var, ...], FusionGroup] = {}
    for statements, around in blocks(schedule.body):
        for loop in statements:
            if isinstance(loop, Loop) and loop.values and loop.values not in groups:
                simd = any(inner.simd for inner in loops_in([loop]))
                eqns = computed_by(schedule, loop)
                threaded = loop.threads or any(x.threads for x in around)
                groups[loop.values] = FusionGroup(eqns, _extents(loop), threaded, simd)
    return list(groups.values())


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
    return own + max(inner, key=lambda x: likely(math.prod(x)), default=())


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
