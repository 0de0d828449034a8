"""Takes expressions and statements apart, and puts them together again around other parts."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from unjax.source.expr import (
    Attribute,
    Binary,
    Bracketed,
    Comprehension,
    Conditional,
    Element,
    Expr,
    Formatted,
    Name,
    Prefixed,
    Slice,
)
from unjax.source.statements import Compound, FunctionDef, Simple, Statement


def parts_of(expr: Expr) -> tuple[Any, Sequence[Expr]]:
    """What tells it from other expressions with the same parts, and those."""
    match expr:
        case Bracketed(owner=None):
            return (expr.brackets, expr.comma, len(expr.items)), expr.items
        case Bracketed(owner=Expr() as owner):
            return (expr.brackets, len(expr.items)), [owner, *expr.items]
        case Attribute():
            return f".{expr.name}", [expr.owner]
        case Binary():
            return expr.operator, [expr.left, expr.right]
        case Prefixed():
            return (expr.prefix,), [expr.operand]
        case Slice():
            return (":", *(x is None for x in expr.bounds)), list(filter(None, expr.bounds))
        case Conditional():
            return "if", [expr.test, expr.then, expr.otherwise]
        case Formatted():
            return ("f", expr.before, expr.after), [expr.value]
        case Comprehension():
            return "for", [expr.item, expr.target, expr.iterable]
    return expr.text, ()


def with_parts(expr: Expr, parts: Sequence[Expr]) -> Expr:
    match expr:
        case Element():
            return Element(parts[0], parts[1], expr.length)
        case Bracketed(owner=None):
            return Bracketed(None, expr.brackets, parts, expr.comma)
        case Bracketed():
            return Bracketed(parts[0], expr.brackets, parts[1:])
        case Attribute():
            return Attribute(parts[0], expr.name)
        case Binary():
            return Binary(parts[0], expr.operator, parts[1])
        case Prefixed():
            return expr.around(parts[0])
        case Slice():
            remaining = iter(parts)
            return Slice(*(bound and next(remaining) for bound in expr.bounds))
        case Formatted():
            return Formatted(expr.before, parts[0], expr.after)
    kind: Any = type(expr)
    return kind(*parts)  # type: ignore[no-any-return]


def replaced(expr: Expr, change: Callable[[Expr], Expr | None]) -> Expr:
    """`change` sees each part before the parts inside it, and gives None to go on into those."""
    changed = change(expr)
    if changed is not None:
        return changed
    old = parts_of(expr)[1]
    new = [replaced(part, change) for part in old]
    return expr if all(x is y for x, y in zip(new, old)) else with_parts(expr, new)


def is_lambda(expr: Expr) -> bool:
    return isinstance(expr, Prefixed) and re.match("lambda[ :]", expr.prefix) is not None


def variables_in(expr: Expr) -> list[str]:
    found, pending = [], [expr]
    while pending:
        part = pending.pop()
        if type(part) is Name:
            found.append(part.text)
        else:
            pending += parts_of(part)[1]
    return found


def expressions_of(statement: Statement) -> Sequence[Expr]:
    """Its own, without those of its body."""
    if isinstance(statement, Simple):
        return [x for x in (statement.target, statement.value) if x is not None]
    if isinstance(statement, FunctionDef):
        return [*statement.decorators, statement.name, *statement.params]
    return statement.heads if isinstance(statement, Compound) else []


def items_of(expr: Expr) -> Sequence[Expr]:
    """Those of a tuple, or else itself."""
    return expr.items if isinstance(expr, Bracketed) and expr.is_tuple else [expr]


def assigned_by(statement: Statement) -> list[str]:
    if not isinstance(statement, Simple) or statement.keyword != "=" or statement.target is None:
        return []
    return [x.text for x in items_of(statement.target) if type(x) is Name]


def mentions(statement: Statement) -> list[str]:
    """The variables in it and in its body, with repeats."""
    inside = flattened([statement])
    return [name for x in inside for expr in expressions_of(x) for name in variables_in(expr)]


def captured_variables(body: Sequence[Statement]) -> set[str]:
    """Those in closures, which may run at any later time."""
    found: set[str] = set()

    def note(expr: Expr) -> Expr | None:
        if is_lambda(expr):
            found.update(re.findall(r"\w+", expr.text))
        return None if "lambda" in expr.text else expr

    for statement in flattened(body):
        if isinstance(statement, FunctionDef):
            found.update(mentions(statement))
        for expr in expressions_of(statement):
            replaced(expr, note)
    return found


def flattened(body: Sequence[Statement]) -> Iterator[Statement]:
    """Each statement, and after it those of its body."""
    for statement in body:
        yield statement
        if isinstance(statement, Compound | FunctionDef):
            yield from flattened(statement.body)


def rewritten(statement: Statement, change: Callable[[Expr], Expr]) -> Statement:
    """A copy with each expression changed, in the order of `flattened` and `expressions_of`."""
    if isinstance(statement, Simple):
        target, value = (x and change(x) for x in (statement.target, statement.value))
        return Simple(statement.keyword, target, value, statement.sources, statement.computes)
    if not isinstance(statement, Compound | FunctionDef):
        return statement
    own = list(map(change, expressions_of(statement)))
    body = [rewritten(inner, change) for inner in statement.body]
    if isinstance(statement, Compound):
        return dataclasses.replace(statement, heads=own, body=body)
    count = len(statement.decorators)
    name, params = Name(own[count].text), own[count + 1 :]
    return FunctionDef(name, params, body, own[:count], statement.sources, statement.computes)
