"""Shrinks a temporary buffer to the part that one iteration of a loop uses.

    for i: (for j: t[i, j] = ...; for j: ... = t[i, j])
    ->   for i: (for j: t[j] = ...; for j: ... = t[j])

This is always legal for such a buffer, and always pays.
"""

from dataclasses import replace

from unjax.ir.sizes import likely
from unjax.loops.ir import scalar
from unjax.loops.ir.expr import Buffer, Expr, Leaf, strides_of
from unjax.loops.ir.statements import Call, Copy, Loop, Statement
from unjax.loops.ir.uses import accesses, axes_indexed_by, read, substituted, written
from unjax.loops.ir.walks import blocks, bodies, everything


def shrink_buffers(body: list[Statement]) -> set[Buffer]:
    """Makes each buffer local to the deepest loop whose iterations each use a part of their own.

    Returns the buffers that gave way to smaller ones.
    """
    uses: dict[Buffer, list[tuple[tuple[Loop, ...], Expr]]] = {}
    whole: set[Leaf] = set()

    def visit(statements: list[Statement], loops: tuple[Loop, ...]) -> None:
        for access in accesses(statements):
            uses.setdefault(access.buffer, []).append((loops, access))
        for statement in statements:
            if isinstance(statement, Copy | Call):
                whole.update(read(statement), written(statement))
            for inner in bodies(statement):
                visit(inner, (*loops, statement) if isinstance(statement, Loop) else ())

    visit(body, ())
    smaller: dict[Buffer, Buffer] = {}
    for buffer, found in uses.items():
        home, kept = _home(buffer, found)
        if home is not None and buffer.role == "temporary" and buffer not in whole:
            order = sorted(kept, key=lambda axis: (-likely(buffer.strides[axis]), axis))
            smaller[buffer] = replace(buffer, strides=strides_of(buffer.shape, order))
            home.locals += (smaller[buffer],)
    for statements, _ in blocks(body):
        statements[:] = [_using(smaller, s) if isinstance(s, Loop) else s for s in statements]
    return set(smaller)


def _home(
    buffer: Buffer, uses: list[tuple[tuple[Loop, ...], Expr]]
) -> tuple[Loop | None, set[int]]:
    """The loop that a buffer can be local to, and the axes that it then still stores."""
    home, kept = None, set(range(len(buffer.shape)))
    for loop, *others in zip(*(loops for loops, _ in uses)):
        axes = set.intersection(*(axes_indexed_by(access, loop.variable) for _, access in uses))
        if not axes or any(other is not loop for other in others):
            break
        home, kept = loop, kept - axes
    return home, kept


def _using(smaller: dict[Buffer, Buffer], nest: Loop) -> Statement:
    change = scalar.Substitution({})
    for access in accesses(everything([nest])):
        if access.buffer in smaller:
            at = [change(i) for i in access.args]
            change.replace(access, scalar.load(access.pool, smaller[access.buffer], at))
    return substituted([nest], change)[0]
