"""Merges versions of some code that differ only in their literals, and in their variables' names.

    x.reshape(4) * 2.0  and  y.reshape(6) * 2.0   ->   x.reshape(size) * 2.0

The merged code means what each version does once the literals are put back, whatever they stood
for. So one function can serve several sizes, and one loop body all its iterations.
"""

import re
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

from unjax.source.expr import Binary, Constant, Element, Expr, Name, Prefixed, Window
from unjax.source.parts import (
    expressions_of,
    flattened,
    is_lambda,
    parts_of,
    replaced,
    rewritten,
)
from unjax.source.statements import Comment, Compound, FunctionDef, Simple, Statement


class Hole(NamedTuple):
    """A literal, with what is around it."""

    literal: Expr
    parent: Expr | None
    keyword: str  # Of the argument that it is in, if that has one.
    statement: Statement


class Template:
    """`own` are the variables that the code defines. `data` are names that count as literals."""

    def __init__(
        self, statements: Sequence[Statement], own: Container[str], data: Container[str] = ()
    ) -> None:
        self.statements, self._own, self._data = statements, own, data
        self.holes: list[Hole] = []
        self._numbers: dict[str, int] = {}
        self._tokens: list[Any] = []
        for statement in flattened(statements):
            self._tokens.append(_label(statement))
            for expr in expressions_of(statement):
                self._visit(expr, None, "", statement)
        self.key = tuple(self._tokens)  # Equal for the versions that can be merged.

    def _is_hole(self, expr: Expr) -> bool:
        if type(expr) is Constant:
            # The subscripts of `einsum` say what the code does.
            return type(expr.value) in (int, float, str) and "->" not in expr.text
        return type(expr) is Window or (type(expr) is Name and expr.text in self._data)

    def _variable(self, name: str) -> int | str:
        return self._numbers.setdefault(name, len(self._numbers)) if name in self._own else name

    def _visit(self, expr: Expr, parent: Expr | None, keyword: str, statement: Statement) -> None:
        if self._is_hole(expr):
            self.holes.append(Hole(expr, parent, keyword, statement))
            self._tokens.append((type(expr), type(getattr(expr, "value", None))))
            return
        if type(expr) is Name:
            self._tokens.append(self._variable(expr.text))
            return
        label, parts = parts_of(expr)
        if isinstance(expr, Prefixed):
            if is_lambda(expr):
                label = tuple(map(self._variable, re.split(r"(\w+)", expr.prefix)))
            keyword = expr.prefix[:-1] if expr.prefix.endswith("=") else keyword
        self._tokens.append(label)
        for part in parts:
            self._visit(part, expr, keyword, statement)

    def filled(self, literals: Sequence[Expr]) -> list[Statement]:
        """The code with these in its holes. One for the key of an `Element` may be a `Whole`."""
        remaining = iter(literals)

        def change(expr: Expr) -> Expr | None:
            if type(expr) is Element and self._is_hole(expr.key):
                container, key = replaced(expr.container, change), next(remaining)
                return key.item if isinstance(key, Whole) else Element(container, key, expr.length)
            return next(remaining) if self._is_hole(expr) else None

        return [rewritten(x, lambda expr: replaced(expr, change)) for x in self.statements]

    def is_shared(self, expr: Expr) -> bool:
        """Whether it reads none of the code's own variables."""
        is_own = type(expr) is Name and expr.text in self._own
        return not is_own and all(map(self.is_shared, parts_of(expr)[1]))


class Whole(Expr):
    """Stands for `container[key]` as a whole."""

    __slots__ = ("item",)

    def __init__(self, item: Expr) -> None:
        self.item, self.text, self.precedence = item, item.text, item.precedence


def _label(statement: Statement) -> Any:
    if isinstance(statement, Simple):
        return statement.keyword, statement.target is None, statement.value is None
    if isinstance(statement, Compound):
        return statement.keyword, len(statement.heads), len(statement.body)
    if isinstance(statement, FunctionDef):
        return len(statement.decorators), len(statement.params), len(statement.body)
    return statement.text if isinstance(statement, Comment) else object()


Column = Sequence[Hole]  # One hole, in each version.


def merged(versions: Sequence[Template], explain: Callable[[Column], Expr]) -> list[Statement]:
    """`explain` gives what stands for the literals that differ. The versions have equal keys."""
    columns = zip(*(version.holes for version in versions))
    literals = [explain(x) if differs(x) else x[0].literal for x in columns]
    statements = versions[0].filled(literals)
    others = [flattened(x.statements) for x in dict.fromkeys(versions) if x is not versions[0]]
    for statement, *twins in zip(flattened(statements), *others):
        if isinstance(statement, Simple | Compound | FunctionDef):
            sources = (eqn for twin in twins for eqn in getattr(twin, "sources", ()))
            statement.sources = [*sources, *statement.sources]
            statement.computes = [
                x for y in (statement, *twins) for x in getattr(y, "computes", ())
            ]
    return statements


def differs(column: Column) -> bool:
    first = column[0].literal.text
    return any(hole.literal.text != first for hole in column)


def hint_for_literal(hole: Hole) -> str:
    literal, parent = hole.literal, hole.parent
    if hole.keyword:
        return hole.keyword.removesuffix("s").rpartition("_")[2] or "option"
    if not isinstance(literal, Constant):
        word = literal.text.rstrip("_0123456789").rpartition("_")[2].lower()
        return word if isinstance(literal, Name) else "start"
    if isinstance(literal.value, str):
        return "name"
    if isinstance(parent, Binary) and parent.operator in _BY_OPERATOR:
        return _BY_OPERATOR[parent.operator]
    if isinstance(literal.value, float):
        return "constant"
    return "index" if getattr(parent, "brackets", "") == "[]" else "size"


_BY_OPERATOR = {"*": "scale", "/": "divisor", "+": "offset", "-": "offset", "**": "power"}
