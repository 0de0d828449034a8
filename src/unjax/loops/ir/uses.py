"""Finds what statements read and write, and copies statements with some of that replaced."""

from collections.abc import Iterable, Mapping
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
from unjax.loops.ir.walks import everything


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


def expressions(body: Iterable[Statement]) -> list[Expr]:
    """The expressions that statements evaluate, at any depth."""
    return [expr for s in everything(body) for expr in operands(s)]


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


def all_written(body: Iterable[Statement]) -> set[Leaf]:
    """The buffers and symbols that statements set, at any depth."""
    return {leaf for s in everything(body) for leaf in written(s)}


def declared_in(body: Iterable[Statement]) -> set[Expr]:
    """The symbols that come into being in these statements, at any depth."""
    symbols: set[Expr] = set()
    for s in everything(body):
        if isinstance(s, Loop):
            symbols.add(s.variable)
        elif isinstance(s, Repeat) and s.counter is not None:
            symbols.add(s.counter)
        elif isinstance(s, Let) or (isinstance(s, Assign) and s.declares):
            symbols.update(x for x in written(s) if isinstance(x, Expr))
    return symbols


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


def axes_indexed_by(access: Expr, variable: Expr) -> set[int]:
    return {axis for axis, i in enumerate(access.args) if i is variable}
