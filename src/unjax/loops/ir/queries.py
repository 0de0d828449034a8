"""Questions about statements."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from unjax.loops.ir.expr import Buffer, Expr, Leaf, walk
from unjax.loops.ir.scalar import Substitution
from unjax.loops.ir.statements import (
    Accumulate,
    Assign,
    Call,
    Copy,
    Fail,
    Leave,
    Let,
    Loop,
    Repeat,
    Statement,
    Store,
    Switch,
)


def bodies(statement: Statement) -> list[list[Statement]]:
    if isinstance(statement, Loop | Repeat):
        return [statement.body]
    return statement.branches if isinstance(statement, Switch) else []


def everything(body: Iterable[Statement]) -> Iterator[Statement]:
    """The statements at any depth, each before those inside it."""
    for statement in body:
        yield statement
        for inner in bodies(statement):
            yield from everything(inner)


def blocks(body: list[Statement], repeated: bool = False) -> Iterator[tuple[list[Statement], bool]]:
    """Each list of statements that is outside any `Loop`, and whether it is inside a `Repeat`."""
    for statement in body:
        if isinstance(statement, Repeat | Switch):
            for inner in bodies(statement):
                yield from blocks(inner, repeated or isinstance(statement, Repeat))
    yield body, repeated


def targets(statement: Statement) -> tuple[Expr, ...]:
    """The elements that the statement itself writes."""
    if isinstance(statement, Accumulate):
        return (*statement.targets, statement.trace) if statement.trace else statement.targets
    return (statement.target,) if isinstance(statement, Store) else ()


def stored_values(statement: Statement) -> tuple[Expr, ...]:
    if isinstance(statement, Accumulate):
        return statement.values
    return (statement.value,) if isinstance(statement, Store) else ()


def operands(statement: Statement) -> tuple[Expr, ...]:
    """The expressions that the statement itself evaluates."""
    places = tuple(i for target in targets(statement) for i in target.args)
    match statement:
        case Let(value=value) | Leave(unless=value) | Switch(choice=value) | Fail(status=value):
            return (value,)
        case Assign():
            return tuple(statement.values.values())
        case Store() | Accumulate():
            return stored_values(statement) + places
        case Loop(span=span):
            return span or ()
        case Call(inputs=inputs):
            return tuple(pointer.offset for pointer in inputs)
    return ()


def written(statement: Statement) -> list[Leaf]:
    """The buffers and symbols that the statement itself sets."""
    match statement:
        case Let():
            return [statement.symbol]
        case Assign():
            return list(statement.values)
        case Copy():
            return [statement.target]
        case Call():
            return [*statement.outputs, *filter(None, [statement.scratch])]
    return [target.buffer for target in targets(statement)]


def read(statement: Statement) -> set[Leaf]:
    """The buffers and symbols that the statement itself reads, other than its accumulators."""
    leaves: set[Leaf] = set().union(*(expr.needs for expr in operands(statement)))
    if isinstance(statement, Call):
        leaves.update(pointer.buffer for pointer in statement.inputs)
    return leaves | {statement.source} if isinstance(statement, Copy) else leaves


def touched(statement: Statement) -> set[Buffer]:
    """The buffers that a statement, or any inside it, reads or writes."""
    leaves = (leaf for s in everything([statement]) for leaf in (*read(s), *written(s)))
    return {leaf for leaf in leaves if isinstance(leaf, Buffer)}


def accesses(body: Iterable[Statement]) -> list[Expr]:
    """The elements that these statements, but not those inside them, load or store."""
    statements = list(body)
    roots = [expr for s in statements for expr in (*targets(s), *operands(s))]
    return [node for node in walk(roots) if node.op == "load"]


def substituted(
    body: Iterable[Statement], change: Substitution, buffers: Mapping[Buffer, Buffer] | None = None
) -> list[Statement]:
    """Copies of loops, stores and accumulations, with symbols and loads replaced.

    Where `change` moves the loads of a loop's own buffer to another, `buffers` gives that one.
    """
    moved = buffers or {}

    def copy(s: Statement) -> Statement:
        if isinstance(s, Loop):
            locals = tuple(moved.get(buffer, buffer) for buffer in s.locals)
            return replace(s, body=[copy(inner) for inner in s.body], locals=locals)
        if isinstance(s, Store):
            return Store(change(s.target), change(s.value))
        assert isinstance(s, Accumulate)
        places, values = tuple(map(change, s.targets)), tuple(map(change, s.values))
        return Accumulate(places, values, s.reducer, s.trace and change(s.trace))

    return [copy(statement) for statement in body]


def owned_by(loop: Loop) -> list[Buffer]:
    """The buffers that live for an iteration of this loop, or of one inside it."""
    loops = (s for s in everything([loop]) if isinstance(s, Loop))
    return list(dict.fromkeys(buffer for inner in loops for buffer in inner.locals))


def axes_indexed_by(access: Expr, variable: Expr) -> set[int]:
    return {axis for axis, i in enumerate(access.args) if i is variable}


def loop_pair(statement: Statement) -> tuple[Loop, Loop] | None:
    """A loop whose whole body is one innermost loop, if neither must keep its order."""
    if not isinstance(statement, Loop) or len(statement.body) != 1 or statement.locals:
        return None
    inner = statement.body[0]
    if not isinstance(inner, Loop) or not inner.is_innermost:
        return None
    return None if "fixed" in (statement.order, inner.order) else (statement, inner)
