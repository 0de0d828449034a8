"""Drops statements that nothing needs, and writes a value that is used once where it is used.

t1 = x[i]; t2 = t1 * t1; unused[i] = t2; y[i] = t2   ->   t1 = x[i]; y[i] = t1 * t1
"""

from collections import Counter
from collections.abc import Iterable

from unjax.loops import tuning
from unjax.loops.ir.expr import Buffer, Expr, Leaf
from unjax.loops.ir.statements import Assign, Fail, Leave, Let, Repeat, Statement, Store, Switch
from unjax.loops.ir.uses import operands, read, written
from unjax.loops.ir.walks import bodies, everything


def drop_unused(body: list[Statement]) -> list[Statement]:
    """Keeps what the outputs depend on, and whatever can fail."""
    parents = {inner: s for s in everything(body) for block in bodies(s) for inner in block}
    writers: dict[Leaf, list[Statement]] = {}
    for s in everything(body):
        for leaf in written(s):
            writers.setdefault(leaf, []).append(s)
    pending: list[Leaf | Statement] = [s for s in everything(body) if isinstance(s, Fail)]
    pending += [leaf for leaf in writers if isinstance(leaf, Buffer) and leaf.role != "temporary"]
    needed: set[Leaf | Statement] = set()
    while pending:
        item = pending.pop()
        if item in needed:
            continue
        needed.add(item)
        if isinstance(item, Expr | Buffer):
            for s in writers.get(item, ()):
                pending += [s, *_assigned_from(s, item)]
            continue
        pending += [parents[item]] if item in parents else []
        pending += [] if isinstance(item, Assign) else read(item)
        if isinstance(item, Repeat):
            pending += [s for s in item.body if isinstance(s, Leave)]
    return _only(body, needed)


def _assigned_from(s: Statement, leaf: Leaf) -> Iterable[Leaf]:
    return s.values[leaf].needs if isinstance(s, Assign) and isinstance(leaf, Expr) else ()


def _only(body: list[Statement], needed: set[Leaf | Statement]) -> list[Statement]:
    kept = [s for s in body if s in needed]
    for s in kept:
        if isinstance(s, Assign):
            s.values = {symbol: value for symbol, value in s.values.items() if symbol in needed}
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
        return node.pool.node(node.op, node.dtype, [expand(x) for x in node.args], node.attr)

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
