"""Finds the statements, loops and local buffers that are nested in other statements."""

from collections.abc import Iterable, Iterator
from itertools import chain

from unjax.loops.ir.expr import Buffer
from unjax.loops.ir.statements import Loop, Repeat, Statement, Switch

_NESTING = frozenset([Loop, Repeat, Switch])


def bodies(statement: Statement) -> list[list[Statement]]:
    if isinstance(statement, Loop | Repeat):
        return [statement.body]
    return statement.branches if isinstance(statement, Switch) else []


def everything(body: Iterable[Statement]) -> Iterator[Statement]:
    """The statements at any depth, each before those inside it."""
    open_lists = [iter(body)]
    while open_lists:
        for statement in open_lists[-1]:
            yield statement
            if type(statement) in _NESTING:
                open_lists.append(chain(*bodies(statement)))
                break
        else:
            open_lists.pop()


def loops_in(body: Iterable[Statement]) -> list[Loop]:
    """The loops at any depth."""
    return [s for s in everything(body) if isinstance(s, Loop)]


def blocks(
    body: list[Statement], around: tuple[Repeat, ...] = ()
) -> Iterator[tuple[list[Statement], tuple[Repeat, ...]]]:
    """Each list of statements that is outside any `Loop`, and the `Repeat`s that it is inside."""
    for statement in body:
        if isinstance(statement, Repeat | Switch):
            for inner in bodies(statement):
                yield from blocks(
                    inner, (*around, statement) if isinstance(statement, Repeat) else around
                )
    yield body, around


def local_buffers(body: Iterable[Statement]) -> list[Buffer]:
    """The buffers that live for one iteration of a loop, at any depth."""
    loops = (s for s in everything(body) if isinstance(s, Loop | Repeat))
    return list(dict.fromkeys(buffer for loop in loops for buffer in loop.locals))


def loop_pair(statement: Statement) -> tuple[Loop, Loop] | None:
    """A loop and the one innermost loop that is all of its body."""
    if not isinstance(statement, Loop) or len(statement.body) != 1 or statement.locals:
        return None
    inner = statement.body[0]
    return (statement, inner) if isinstance(inner, Loop) and inner.is_innermost else None
