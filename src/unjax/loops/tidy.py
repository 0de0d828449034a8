"""Cleans up linear code: drops what nothing reads, and nests single-use values into their users."""

from collections import Counter
from dataclasses import replace

from unjax.loops.expr import Expr, Leaf
from unjax.loops.statements import (
    Assign,
    Leave,
    Let,
    Loop,
    Statement,
    Store,
    Switch,
    bodies,
    everything,
    operands,
    read,
)

_LARGEST_NESTED = 6  # Operations in an expression that may still go inside another.


def drop_unused(body: list[Statement], live: set[Leaf]) -> list[Statement]:
    """`live` holds what later statements read, and receives what these do."""
    kept: list[Statement] = []
    for s in reversed(body):
        for inner in bodies(s):
            inner[:] = drop_unused(inner, live)
        if _is_needed(s, live):
            live |= read(s)
            kept.append(s)
    return kept[::-1]


def _is_needed(s: Statement, live: set[Leaf]) -> bool:
    match s:
        case Let():
            return s.symbol in live
        case Store(target=target):
            buffer = target.buffer
            return buffer in live or buffer.role != "temporary" or buffer.rewritten
        case Loop():
            return bool(s.body)
    return True


def drop_unread_variables(body: list[Statement]) -> bool:
    """Drops the assignments to variables that nothing reads; says whether there were any."""
    live: set[Leaf] = set().union(*map(read, everything(body)))
    found = False
    for s in everything(body):
        if isinstance(s, Assign) and not live.issuperset(s.symbols):
            s.values = tuple(value for x, value in zip(s.symbols, s.values) if x in live)
            s.symbols, found = tuple(x for x in s.symbols if x in live), True
    return found


def nest_expressions(body: list[Statement]) -> list[Statement]:
    uses: Counter[Expr] = Counter()
    for statement in everything(body):
        pending = list(operands(statement))
        while pending:
            node = pending.pop()
            uses[node] += 1
            pending += node.args
    return _nested(body, uses)


def _nested(body: list[Statement], uses: Counter[Expr]) -> list[Statement]:
    """A value waits for its user only until the next statement that may change what it reads."""
    result: list[Statement] = []
    waiting: dict[Expr, Expr] = {}

    def expand(node: Expr) -> Expr:
        if node.op == "symbol" or not node.args:
            return waiting.pop(node, node)
        return node.pool.node(node.op, node.dtype, [expand(x) for x in node.args], node.attr)

    for s in body:
        if isinstance(s, Let):
            value = expand(s.value)
            plain = not s.symbol.attr and value.op != "table" and _size(value) <= _LARGEST_NESTED
            if uses[s.symbol] == 1 and plain:
                waiting[s.symbol] = value
            else:
                result.append(Let(s.symbol, value))
            continue
        if isinstance(s, Store):
            s = Store(expand(s.target), expand(s.value), s.guard and expand(s.guard))
        elif isinstance(s, Assign):
            values, assigned = [], set[Leaf]()
            for symbol, value in zip(s.symbols, s.values):
                values.append(
                    expand(value) if assigned.isdisjoint(waiting.get(value, value).needs) else value
                )
                assigned.add(symbol)
            s = replace(s, values=tuple(values))
        elif isinstance(s, Switch):
            s.choice = expand(s.choice)
        elif isinstance(s, Leave):
            s.unless = expand(s.unless)
        for inner in bodies(s):
            inner[:] = _nested(inner, uses)
        result += [*map(Let, waiting, waiting.values()), s]
        waiting.clear()
    return result + list(map(Let, waiting, waiting.values()))


def _size(node: Expr) -> int:
    return (node.op not in ("const", "symbol", "affine")) + sum(map(_size, node.args))
