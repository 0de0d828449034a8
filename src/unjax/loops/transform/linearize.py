"""Gives each operation a variable, computed as far outside its loops as it can be.

    for i: y[i] = exp(a) * x[i]   ->   t1 = exp(a); for i: t2 = x[i]; t3 = t1 * t2; y[i] = t3

Afterwards no accumulations are left, and a `load` has become a `read` at a flat offset. What a
store wrote is reused by later loads of that element, which empties most buffers of fused loops.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from unjax.loops.ir import index, scalar
from unjax.loops.ir.expr import INDEX, Expr, Leaf, Pool
from unjax.loops.ir.statements import (
    Accumulate,
    Assign,
    Call,
    Fail,
    Leave,
    Let,
    Loop,
    Pointer,
    Repeat,
    Statement,
    Store,
    Switch,
)
from unjax.loops.ir.uses import written
from unjax.loops.ir.walks import everything

_ATOMS = ("const", "symbol")


@dataclass(slots=True)
class _Scope:
    changes: set[Leaf]  # What is set here or deeper.
    floor: int  # Nothing moves further out than this: it would leave a branch.
    statements: list[Statement] = field(default_factory=list)
    known: list[Expr] = field(default_factory=list)


def linearize(pool: Pool, body: list[Statement]) -> list[Statement]:
    return _Linearizer(pool).block(body, None, False)


class _Linearizer:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._scopes: list[_Scope] = []
        self._known: dict[Expr, tuple[Expr, int]] = {}  # What stands for a value, and its level.

    def block(
        self, body: list[Statement], variable: Expr | None, loop: bool, chosen: Iterable[Leaf] = ()
    ) -> list[Statement]:
        """`chosen` are the buffers that stand for another one in each iteration."""
        changes = {leaf for s in everything(body) if not isinstance(s, Let) for leaf in written(s)}
        changes.update(chosen)
        level = len(self._scopes)
        self._scopes.append(_Scope(changes, self._scopes[-1].floor if loop else level))
        if variable is not None and variable.op == "symbol":
            self._remember(variable, variable, level)
        for statement in body:
            added = self._statement(statement)
            self._scopes[-1].statements += added
        scope = self._scopes.pop()
        for expr in scope.known:
            self._known.pop(expr, None)
        return scope.statements

    def _statement(self, s: Statement) -> list[Statement]:
        match s:
            case Let():
                self._remember(s.symbol, *self._resolve(s.value, s.symbol.attr))
                return []
            case Store():
                return [self._store(s)]
            case Accumulate():
                return self._accumulate(s)
            case Assign():
                return [self._assign(s)]
            case Loop():
                span = s.span and (self._value(s.span[0]), self._value(s.span[1]))
                return [replace(s, span=span, body=self.block(s.body, s.variable, True))]
            case Repeat():
                return [replace(s, body=self.block(s.body, s.counter, True, s.choices))]
            case Switch():
                choice = self._value(s.choice)
                return [Switch(choice, [self.block(body, None, False) for body in s.branches])]
            case Call():
                inputs = tuple(Pointer(buffer, self._value(at)) for buffer, at in s.inputs)
                return [replace(s, inputs=inputs)]
            case Leave():
                return [Leave(self._value(s.unless))]
            case Fail():
                return [Fail(self._value(s.status), s.afterwards)]
        return [s]

    def _store(self, s: Store) -> Store:
        value = self._value(s.value)
        if not s.target.buffer.rewritten and s.target.buffer.role != "reference":
            self._remember(s.target, value, len(self._scopes) - 1)
        return Store(self._place(s.target), value)

    def _accumulate(self, s: Accumulate) -> list[Statement]:
        level = len(self._scopes) - 1
        places = [self._place(target) for target in s.targets]
        old = [self._define(place, level) for place in places]
        for symbol in old:
            self._remember(symbol, symbol, level)
        new = s.reducer.combine(old, s.values)
        stores: list[Statement] = [Store(p, self._value(x)) for p, x in zip(places, new)]
        if s.trace is not None:
            stores.append(self._store(Store(s.trace, scalar.convert(new[0], s.trace.dtype))))
        return stores

    def _assign(self, s: Assign) -> Assign:
        """A value that is itself one of the variables is copied first."""
        level, values = len(self._scopes) - 1, {}
        for symbol, value in zip(s.values, map(self._value, s.values.values())):
            if value is not symbol:
                values[symbol] = self._define(value, level) if value in s.values else value
        return Assign(values, s.declares)

    def _place(self, target: Expr) -> Expr:
        offset = self._value(index.offset_of(target))
        return self._pool.node("read", target.dtype, [offset], target.buffer)

    def _value(self, root: Expr) -> Expr:
        return self._resolve(root, "")[0]

    def _resolve(self, root: Expr, name: str) -> tuple[Expr, int]:
        known, pending = self._known, [] if root.op in _ATOMS else [root]
        while pending:
            node = pending[-1]
            if node in known:
                pending.pop()
                continue
            args = [index.offset_of(node)] if node.op == "load" else node.args
            if missing := [arg for arg in args if arg not in known and arg.op not in _ATOMS]:
                pending += reversed(missing)
                continue
            leaves = [self._leaf(arg) for arg in args]
            self._compute(pending.pop(), leaves, name if node is root else "")
        return self._leaf(root)

    def _leaf(self, node: Expr) -> tuple[Expr, int]:
        if node in self._known:
            return self._known[node]
        return node, self._level_of(node) if node.op == "symbol" else 0

    def _compute(self, node: Expr, args: list[tuple[Expr, int]], name: str) -> None:
        level = max(self._scopes[-1].floor, *(level for _, level in args))
        op = node.op
        if op == "load":
            op, level = "read", max(level, self._level_of(node.buffer))
        atoms = [atom for atom, _ in args]
        flat = self._pool.node(op, node.dtype, atoms, node.attr, (node.low, node.high))
        flat.in_place_of(node)
        free = op == "affine" or (op == "read" and node.buffer.is_scalar_input)
        self._remember(node, flat if free else self._define(flat, level, name), level)

    def _level_of(self, leaf: Leaf) -> int:
        levels = reversed(range(len(self._scopes)))
        return next((level for level in levels if leaf in self._scopes[level].changes), 0)

    def _define(self, value: Expr, level: int, name: str = "") -> Expr:
        bounds = (value.low, value.high) if value.dtype is INDEX else (0, 0)
        symbol = self._pool.symbol(value.dtype, name, bounds)
        self._scopes[level].statements.append(Let(symbol, value))
        return symbol

    def _remember(self, expr: Expr, atom: Expr, level: int) -> None:
        self._known[expr] = atom, level
        self._scopes[level].known.append(expr)
