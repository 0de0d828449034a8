"""Drops statements that nothing needs, and writes a value that is used once where it is used.

t1 = x[i]; t2 = t1 * t1; unused[i] = t2; y[i] = t2   ->   t1 = x[i]; y[i] = t1 * t1
"""

from collections import Counter
from collections.abc import Iterable, Mapping

from unjax.ir.links import Removal, note_removal
from unjax.loops import tuning
from unjax.loops.ir.expr import Buffer, Expr, Leaf
from unjax.loops.ir.statements import (
    Assign,
    Fail,
    Leave,
    Let,
    Loop,
    Repeat,
    Statement,
    Store,
    Switch,
)
from unjax.loops.ir.uses import operands, read, written
from unjax.loops.ir.walks import bodies, everything

# A symbol or a buffer, with the loop that has it as a local. The pieces of a cut loop share their
# locals, and one piece may never read what another does.
_Place = tuple[Leaf, Loop | None]


def drop_unused(body: list[Statement]) -> list[Statement]:
    """Keeps what the outputs depend on, and whatever can fail."""
    parents = {inner: s for s in everything(body) for block in bodies(s) for inner in block}

    def places(leaves: Iterable[Leaf], s: Statement) -> list[_Place]:
        return [(leaf, _owner(leaf, s, parents)) for leaf in leaves]

    writers: dict[_Place, list[Statement]] = {}
    for s in everything(body):
        for place in places(written(s), s):
            writers.setdefault(place, []).append(s)
    pending: list[_Place | Statement] = [s for s in everything(body) if isinstance(s, Fail)]
    pending += [x for x in writers if isinstance(x[0], Buffer) and x[0].role != "temporary"]
    needed: set[_Place | Statement] = set()
    while pending:
        item = pending.pop()
        if item in needed:
            continue
        needed.add(item)
        if isinstance(item, tuple):
            for s in writers.get(item, ()):
                pending += [s, *places(_assigned_from(s, item[0]), s)]
            continue
        pending += [parents[item]] if item in parents else []
        pending += [] if isinstance(item, Assign) else places(read(item), item)
        if isinstance(item, Repeat):
            pending += [s for s in item.body if isinstance(s, Leave)]
    return _only(body, needed)


def _owner(leaf: Leaf, s: Statement, parents: Mapping[Statement, Statement]) -> Loop | None:
    while isinstance(leaf, Buffer) and s in parents:
        s = parents[s]
        if isinstance(s, Loop) and leaf in s.locals:
            return s
    return None


def _assigned_from(s: Statement, leaf: Leaf) -> Iterable[Leaf]:
    return s.values[leaf].needs if isinstance(s, Assign) and isinstance(leaf, Expr) else ()


def _only(body: list[Statement], needed: set[_Place | Statement]) -> list[Statement]:
    kept = [s for s in body if s in needed]
    for s in everything(s for s in body if s not in needed):
        if isinstance(s, Let):
            note_removal(s.value.links, Removal.UNUSED)
    for s in kept:
        if isinstance(s, Assign):
            s.values = {x: value for x, value in s.values.items() if (x, None) in needed}
        elif isinstance(s, Loop):
            s.locals = tuple(buffer for buffer in s.locals if (buffer, s) in needed)
        for inner in bodies(s):
            inner[:] = _only(inner, needed)
    return kept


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
    """Moves each value into its one user, but never past a statement that may change its inputs."""
    result: list[Statement] = []
    waiting: dict[Expr, Expr] = {}

    def expand(node: Expr) -> Expr:
        if node.op == "symbol" or not node.args:
            return waiting.pop(node, node)
        args = [expand(x) for x in node.args]
        return node.pool.node(node.op, node.dtype, args, node.attr).in_place_of(node)

    for s in body:
        if isinstance(s, Let):
            value = expand(s.value)
            plain = (
                not s.symbol.attr and value.op != "table" and _size(value) <= tuning.LARGEST_NESTED
            )
            if uses[s.symbol] == 1 and plain:
                waiting[s.symbol] = value
            else:
                result.append(Let(s.symbol, value))
            continue
        if isinstance(s, Store):
            s = Store(expand(s.target), expand(s.value))
        elif isinstance(s, Assign):
            assigned = set[Leaf]()
            for symbol, value in s.values.items():
                if assigned.isdisjoint(waiting.get(value, value).needs):
                    s.values[symbol] = expand(value)
                assigned.add(symbol)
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
    return (node.op not in ("const", "symbol")) + sum(map(_size, node.args))
