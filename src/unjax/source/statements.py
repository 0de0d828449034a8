"""Python statements as data, for `layout.py` to print."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field

from unjax.ir import Eqn
from unjax.source.expr import Binary, Bracketed, Comprehension, Expr, Name, list_of


@dataclass(slots=True)
class Simple:
    """`target operator value`, or `keyword value`. Made by the functions below."""

    keyword: str = ""
    target: Expr | None = None
    value: Expr | None = None
    sources: Sequence[Eqn] = ()  # The equations that give it its section and its place.
    # All that it computes, if they have links. Its rewritten copies share the list.
    computes: list[Eqn] = field(default_factory=list)


@dataclass(slots=True)
class Compound:
    """`keyword heads:` and a body. In a `for`, the two heads are the target and the iterable."""

    keyword: str
    heads: Sequence[Expr]
    body: Sequence["Statement"]
    sources: Sequence[Eqn] = ()
    computes: list[Eqn] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.keyword not in ("if", "elif", "else", "for", "while", "with"):
            raise ValueError(f"{self.keyword!r} does not start a compound statement")


@dataclass(slots=True)
class FunctionDef:
    name: Name
    params: Sequence[Expr]
    body: Sequence["Statement"]
    decorators: Sequence[Expr] = ()
    sources: Sequence[Eqn] = ()
    computes: list[Eqn] = field(default_factory=list)


@dataclass(slots=True)
class ClassDef:
    """It stands only at the top of a module, where nothing rewrites statements."""

    name: Name
    base: Expr
    body: Sequence["Statement"]


@dataclass(slots=True)
class Comment:
    """Any text. It is escaped and wrapped."""

    text: str
    starts_section: bool = False


@dataclass(slots=True)
class Docstring:
    """Any lines. Each is escaped and wrapped."""

    lines: Sequence[str]


@dataclass(slots=True)
class UserCode:
    """A statement that the user's own handler built. Nothing read from a program becomes one."""

    node: ast.stmt
    sources: Sequence[Eqn] = field(default=())
    computes: list[Eqn] = field(default_factory=list)


Computing = Simple | Compound | FunctionDef | UserCode
Statement = Simple | Compound | FunctionDef | ClassDef | Comment | Docstring | UserCode


def assign(target: Expr, value: Expr) -> Simple:
    return Simple("=", target, value)


def update(target: Expr, operator: str, value: Expr) -> Simple:
    """An augmented assignment such as `x += y`, for the operator "+"."""
    return Simple(Binary(target, operator, value).operator + "=", target, value)


def comprehended(before: Statement, loop: Compound) -> Simple | None:
    """`rows = []`, and a loop that only appends to it, as one statement."""
    step = loop.body[0] if len(loop.body) == 1 else None
    if not (isinstance(before, Simple) and before.target and isinstance(step, Simple)):
        return None
    call, is_empty = (
        step.value,
        before.keyword == "=" and before.value and before.value.text == "[]",
    )
    if not (is_empty and step.target is None and isinstance(call, Bracketed) and call.owner):
        return None
    if call.owner.text != f"{before.target.text}.append":
        return None
    value = list_of([Comprehension(call.items[0], *loop.heads)])
    return Simple("=", before.target, value, step.sources, step.computes)


def evaluate(value: Expr) -> Simple:
    return Simple("", None, value)


def returning(value: Expr) -> Simple:
    return Simple("return", None, value)


def raising(error: Expr) -> Simple:
    return Simple("raise", None, error)


def delete(names: Expr) -> Simple:
    return Simple("del", None, names)


def leave_loop() -> Simple:
    return Simple("break")
